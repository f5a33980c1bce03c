//! Random nests of assignments, branches and loops, traced and also interpreted on the host. They
//! exercise predication, the reuse of values and the optimiser.

use fastrand::Rng;
use truewarp::kernel::{Ptr, Target, Val, Var, if_else, repeat, thread, when};
use truewarp::{Device, DeviceKind};

use crate::harness::launch;
use crate::operands::random_words;

const VARIABLES: usize = 3;
const THREADS: usize = 64;
const PROGRAMS_PER_KERNEL: usize = 10;

#[derive(Debug)]
enum Expression {
    Constant(u32),
    Variable(usize),
    /// A value that an enclosing block has kept, modulo their number.
    Kept(usize),
    Memory,
    Add(Box<[Expression; 2]>),
    Subtract(Box<[Expression; 2]>),
    Mix(Box<[Expression; 2]>),
    If(Box<Condition>, Box<[(Vec<Statement>, Expression); 2]>),
}

#[derive(Debug)]
enum Condition {
    Flag,
    Odd(Expression),
    Less(Expression, Expression),
    And(Box<[Condition; 2]>),
}

#[derive(Debug)]
enum Statement {
    Assign(usize, Expression),
    Keep(Expression),
    SetFlag(Condition),
    Store(Expression),
    If(Condition, Vec<Statement>, Vec<Statement>),
    /// The number of rounds is taken modulo 4.
    Loop(Expression, Vec<Statement>),
    Break,
}

fn expression(rng: &mut Rng, depth: u32) -> Expression {
    let operands = |rng: &mut Rng| Box::new([(); 2].map(|()| expression(rng, depth - 1)));
    match rng.u32(..if depth == 0 { 8 } else { 13 }) {
        0 => Expression::Constant(rng.u32(..4)),
        1..=4 => Expression::Variable(rng.usize(..VARIABLES)),
        5 | 6 => Expression::Kept(rng.usize(..8)),
        7 => Expression::Memory,
        8 | 9 => Expression::Add(operands(rng)),
        10 => Expression::Subtract(operands(rng)),
        11 => Expression::Mix(operands(rng)),
        _ => {
            let arms = [(); 2].map(|()| (block(rng, 0, false), expression(rng, depth - 1)));
            Expression::If(Box::new(condition(rng, depth - 1)), Box::new(arms))
        }
    }
}

fn condition(rng: &mut Rng, depth: u32) -> Condition {
    match rng.u32(..if depth == 0 { 3 } else { 4 }) {
        0 => Condition::Flag,
        1 => Condition::Odd(expression(rng, depth)),
        2 => Condition::Less(expression(rng, depth), expression(rng, depth)),
        _ => Condition::And(Box::new([(); 2].map(|()| condition(rng, depth - 1)))),
    }
}

fn block(rng: &mut Rng, depth: u32, in_loop: bool) -> Vec<Statement> {
    let len = rng.u32(depth.saturating_sub(1)..3 + depth);
    let statement = |_| match rng.u32(..if depth == 0 { 8 } else { 13 }) {
        0 if in_loop => Statement::Break,
        0..=3 => Statement::Assign(rng.usize(..VARIABLES), expression(rng, depth.min(2))),
        4 | 5 => Statement::Keep(expression(rng, depth.min(1))),
        6 => Statement::SetFlag(condition(rng, depth.min(1))),
        7 => Statement::Store(expression(rng, depth.min(1))),
        8..=10 => Statement::If(condition(rng, 1), block(rng, depth - 1, in_loop), block(rng, 0, in_loop)),
        _ => Statement::Loop(expression(rng, 0), block(rng, depth - 1, true)),
    };
    (0..len).map(statement).collect()
}

struct Interpreter {
    variables: [u32; VARIABLES],
    flag: bool,
    memory: u32,
}

impl Interpreter {
    fn value(&mut self, expression: &Expression, kept: &[u32]) -> u32 {
        match expression {
            Expression::Constant(value) => *value,
            Expression::Variable(index) => self.variables[*index],
            Expression::Kept(index) => kept[index % kept.len()],
            Expression::Memory => self.memory,
            Expression::Add(pair) => self.value(&pair[0], kept).wrapping_add(self.value(&pair[1], kept)),
            Expression::Subtract(pair) => self.value(&pair[0], kept).wrapping_sub(self.value(&pair[1], kept)),
            Expression::Mix(pair) => self.value(&pair[0], kept).rotate_left(5) ^ self.value(&pair[1], kept),
            Expression::If(condition, arms) => {
                let (statements, result) = &arms[usize::from(!self.holds(condition, kept))];
                let kept = self.run(statements, kept).expect("an arm with a value has no `break`");
                self.value(result, &kept)
            }
        }
    }

    fn holds(&mut self, condition: &Condition, kept: &[u32]) -> bool {
        match condition {
            Condition::Flag => self.flag,
            Condition::Odd(value) => self.value(value, kept) & 1 == 1,
            Condition::Less(a, b) => self.value(a, kept) < self.value(b, kept),
            Condition::And(pair) => self.holds(&pair[0], kept) && self.holds(&pair[1], kept),
        }
    }

    /// The values kept at the end, or `None` after a `break`.
    fn run(&mut self, statements: &[Statement], kept: &[u32]) -> Option<Vec<u32>> {
        let mut kept = kept.to_vec();
        for statement in statements {
            match statement {
                Statement::Assign(index, value) => self.variables[*index] = self.value(value, &kept),
                Statement::Keep(value) => kept.push(self.value(value, &kept)),
                Statement::SetFlag(condition) => self.flag = self.holds(condition, &kept),
                Statement::Store(value) => self.memory = self.value(value, &kept),
                Statement::If(condition, if_true, if_false) => {
                    let taken = if self.holds(condition, &kept) { if_true } else { if_false };
                    self.run(taken, &kept)?;
                }
                Statement::Loop(rounds, body) => {
                    (0..self.value(rounds, &kept) % 4).find(|_| self.run(body, &kept).is_none());
                }
                Statement::Break => return None,
            }
        }
        Some(kept)
    }
}

struct Tracer {
    variables: [Var<Val<u32>>; VARIABLES],
    flag: Var<Val<bool>>,
    memory: Ptr<u32>,
}

impl Tracer {
    fn value(&self, expression: &Expression, kept: &[Val<u32>]) -> Val<u32> {
        match expression {
            Expression::Constant(value) => Val::new(*value),
            Expression::Variable(index) => self.variables[*index].get(),
            Expression::Kept(index) => kept[index % kept.len()],
            Expression::Memory => self.memory.load(),
            Expression::Add(pair) => self.value(&pair[0], kept) + self.value(&pair[1], kept),
            Expression::Subtract(pair) => self.value(&pair[0], kept) - self.value(&pair[1], kept),
            Expression::Mix(pair) => self.value(&pair[0], kept).rotate_left(5) ^ self.value(&pair[1], kept),
            Expression::If(condition, arms) => {
                let arm = |side: usize| self.value(&arms[side].1, &self.run(&arms[side].0, kept, None));
                if_else(self.holds(condition, kept), || arm(0), || arm(1))
            }
        }
    }

    fn holds(&self, condition: &Condition, kept: &[Val<u32>]) -> Val<bool> {
        match condition {
            Condition::Flag => self.flag.get(),
            Condition::Odd(value) => (self.value(value, kept) & 1).eq(1),
            Condition::Less(a, b) => self.value(a, kept).lt(self.value(b, kept)),
            Condition::And(pair) => {
                if_else(self.holds(&pair[0], kept), || self.holds(&pair[1], kept), || false)
            }
        }
    }

    fn run(&self, statements: &[Statement], kept: &[Val<u32>], end: Option<Target>) -> Vec<Val<u32>> {
        let mut kept = kept.to_vec();
        for statement in statements {
            match statement {
                Statement::Assign(index, value) => self.variables[*index].set(self.value(value, &kept)),
                Statement::Keep(value) => kept.push(self.value(value, &kept)),
                Statement::SetFlag(condition) => self.flag.set(self.holds(condition, &kept)),
                Statement::Store(value) => self.memory.store(self.value(value, &kept)),
                Statement::If(condition, if_true, if_false) => if_else(
                    self.holds(condition, &kept),
                    || drop(self.run(if_true, &kept, end)),
                    || drop(self.run(if_false, &kept, end)),
                ),
                Statement::Loop(rounds, body) => {
                    let left = Var::new(self.value(rounds, &kept) % 4);
                    repeat(|end| {
                        when(left.get().eq(0), || end.jump());
                        left.set(left.get() - 1);
                        self.run(body, &kept, Some(end));
                    });
                }
                Statement::Break => end.expect("`break` is made only in loops").jump(),
            }
        }
        kept
    }
}

/// Each thread's state for each program: its variables, its memory and its flag.
type State = ([u32; VARIABLES], u32, bool);

fn agree_with_an_interpreter(device: &Device) {
    let initial: Vec<State> = random_words(4 * THREADS * PROGRAMS_PER_KERNEL)
        .chunks(4)
        .map(|words| ([words[0], words[1] % 8, words[2]], words[3], words[3] & 2 == 0))
        .collect();
    for seed in 0..if device.kind() == DeviceKind::Cuda { 40 } else { 400 } {
        let mut rng = Rng::with_seed(seed);
        let programs = [(); PROGRAMS_PER_KERNEL].map(|()| block(&mut rng, 3, false));
        let (states, memory) = (device.upload(&initial).unwrap(), device.zeros::<u32>(THREADS).unwrap());
        let arguments = (states.as_device_ptr(), memory.as_device_ptr());
        let body = |(states, memory): (Ptr<State>, Ptr<u32>)| {
            for (index, program) in programs.iter().enumerate() {
                let (state, memory) =
                    (states.at(index * THREADS).at(thread::index()), memory.at(thread::index()));
                let (variables, word, flag) = state.load();
                memory.store(word);
                let tracer = Tracer { variables: variables.map(Var::new), flag: Var::new(flag), memory };
                tracer.run(program, &[word], None);
                state.store((
                    tracer.variables.map(|variable| variable.get()),
                    memory.load(),
                    tracer.flag.get(),
                ));
            }
        };
        // The check for hidden state takes many traces, and is left out for a closure that is not `Copy`.
        match seed % 10 {
            0 => launch(device, 1, THREADS as u32, arguments, body),
            _ => launch(device, 1, THREADS as u32, arguments, Box::new(body)),
        }
        for (index, (found, &(variables, memory, flag))) in
            states.to_vec().unwrap().iter().zip(&initial).enumerate()
        {
            let (program, mut host) = (&programs[index / THREADS], Interpreter { variables, flag, memory });
            host.run(program, &[memory]);
            assert_eq!(*found, (host.variables, host.memory, host.flag), "seed {seed}: {program:?}");
        }
    }
}

on_gpus!(agree_with_an_interpreter);
