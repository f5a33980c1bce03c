//! Variables, branches and loops of the running kernel. `#[device]` and `op!` expand to these.

use std::panic::Location;

use crate::record::{self, Class, ControlRegion, Instruction, Label, Register, SideEffect, Word, emit};
use crate::value::element::{assemble, words};
use crate::value::select;
use crate::{Lift, Traced, Val};

/// A branch of up to this many instructions runs under a predicate instead of a jump.
const MAX_PREDICATED: usize = 12;

/// A traced value that can be assigned, also under a branch or in a loop.
///
/// Inside `#[device]`, a `let mut` that is assigned becomes one of these.
#[derive(Clone, Copy, Debug)]
pub struct Var<V>(V);

impl<V: Traced> Var<V> {
    /// Declares a variable.
    #[track_caller]
    pub fn new(initial: impl Lift<Lifted = V>) -> Var<V> {
        Var(copied(&initial.lift(), SideEffect::WriteVariable))
    }

    /// Its registers, from which a [`part`](Self::part) can be taken.
    #[doc(hidden)]
    pub fn registers(&self) -> &V {
        &self.0
    }

    /// The variable that is a field or an item of another.
    #[doc(hidden)]
    pub fn part(registers: &V) -> Var<V> {
        Var(registers.clone())
    }

    /// Its present value.
    #[track_caller]
    pub fn get(&self) -> V {
        copied(&self.0, SideEffect::ReadVariable)
    }

    /// Assigns it.
    #[track_caller]
    #[inline(never)]
    pub fn set(&self, value: impl Lift<Lifted = V>) {
        let (targets, sources) = (words(&self.0), words(&value.lift()));
        if targets.len() != sources.len() {
            record::fail("this assigns a vector of another length");
        }
        for (target, source) in targets.into_iter().filter_map(Word::as_register).zip(sources) {
            emit(Instruction::copy(target, source, SideEffect::WriteVariable));
        }
    }
}

#[track_caller]
fn fresh(class: Class) -> Register {
    record::with(|trace| trace.register(class))
}

#[track_caller]
#[inline(never)]
fn copied<V: Traced>(value: &V, effect: SideEffect) -> V {
    let mut copies = Vec::new();
    for word in words(value) {
        let copy = fresh(word.class());
        emit(Instruction::copy(copy, word, effect));
        copies.push(copy.into());
    }
    assemble(value, copies)
}

/// Appends instructions whose operands were checked when they were first recorded.
pub(crate) fn splice(instructions: impl IntoIterator<Item = Instruction>) {
    let instructions: Vec<_> = instructions.into_iter().collect();
    record::with(|trace| trace.recording.body.extend(instructions));
}

#[track_caller]
fn require(words: &[Word]) {
    let location = Location::caller();
    record::with(|trace| words.iter().for_each(|&word| trace.require(word, location)));
}

/// The value of a region whose code is not to run.
#[inline(never)]
fn skip<V: Traced>(region: &mut ControlRegion) -> Option<V> {
    if region.is_outlined() {
        let Some(like) = V::with_lengths(&mut [].iter()) else {
            region.run_whole();
            return None;
        };
        let unknown = words(&like).into_iter().map(|word| fresh(word.class()).into());
        return Some(assemble(&like, unknown.collect()));
    }
    let logged = region.take_skipped()?;
    let value = assemble(&V::with_lengths(&mut logged.lengths.iter())?, logged.result.clone());
    region.replay(&logged);
    Some(value)
}

/// Gives a region's instructions. The registers of its value stay behind, unless they are from outside.
fn close(region: ControlRegion, value: &impl Traced) -> Vec<Instruction> {
    region.close(&|| {
        let mut lengths = Vec::new();
        value.lengths(&mut lengths);
        (lengths, words(value))
    })
}

/// One side of an `if`, recorded apart.
struct Arm {
    result: Vec<Word>,
    body: Vec<Instruction>,
}

impl Arm {
    #[track_caller]
    #[inline(never)]
    fn close<V: Traced>(region: ControlRegion, mut value: V) -> (V, Arm) {
        // Visiting a pointer folds its offset into its base, which is possible only inside the arm.
        let mut result = Vec::new();
        value.visit(&mut |word| result.push(*word));
        require(&result);
        let body = close(region, &value);
        (value, Arm { result, body })
    }

    /// Whether it can run in every thread, with only its effects under a predicate.
    fn can_be_predicated(&self) -> bool {
        self.body.iter().all(|instruction| match instruction.effect {
            SideEffect::None => {
                !["div", "rem", "sqrt"].iter().any(|slow| instruction.opcode.starts_with(slow))
            }
            SideEffect::ReadVariable => true,
            SideEffect::WriteVariable | SideEffect::Jump(_) => instruction.guard.is_none(),
            SideEffect::Visible => instruction.guard.is_none() && instruction.outputs.is_empty(),
            SideEffect::Load | SideEffect::Collective | SideEffect::Label(_) => false,
        })
    }

    fn predicated(self, condition: Val<bool>, wanted: bool) -> Vec<Word> {
        record::with(|trace| self.body.iter().for_each(|instruction| trace.forget(instruction)));
        splice(self.body.into_iter().map(|mut instruction| {
            if !matches!(instruction.effect, SideEffect::None | SideEffect::ReadVariable) {
                instruction.guard = Some((condition.word(), wanted));
            }
            instruction
        }));
        record::with(|trace| self.result.iter().for_each(|&word| trace.bring_into_scope(word)));
        self.result
    }
}

/// Runs one of two bodies in each thread, and gives its value.
#[track_caller]
pub fn if_else<V: Traced, A: Lift<Lifted = V>, B: Lift<Lifted = V>>(
    condition: Val<bool>,
    if_true: impl FnOnce() -> A,
    if_false: impl FnOnce() -> B,
) -> V {
    // This body is compiled again for every `if` of every kernel, so the rest is kept out of it.
    match condition.as_constant() {
        Some(true) => return if_true().lift(),
        Some(false) => return if_false().lift(),
        None => {}
    }
    let mut region = ControlRegion::open();
    let value = if let Some(logged) = skip(&mut region) { logged } else { if_true().lift() };
    let (shape, first) = Arm::close(region, value);
    region = ControlRegion::open();
    let value: V = if let Some(logged) = skip(&mut region) { logged } else { if_false().lift() };
    let (_, second) = Arm::close(region, value);
    merge(condition, shape, first, second)
}

#[track_caller]
#[inline(never)]
fn merge<V: Traced>(condition: Val<bool>, shape: V, mut first: Arm, mut second: Arm) -> V {
    if first.result.len() != second.result.len() {
        record::fail("the two branches give vectors of different lengths");
    }

    let work = first.body.iter().chain(&second.body).filter(|step| step.effect != SideEffect::ReadVariable);
    if work.count() <= MAX_PREDICATED && first.can_be_predicated() && second.can_be_predicated() {
        require(&[condition.word()]);
        let if_true = assemble(&shape, first.predicated(condition, true));
        return select(condition, if_true, assemble(&shape, second.predicated(condition, false)));
    }

    let mut merged = first.result.clone();
    for (word, &other) in merged.iter_mut().zip(&second.result) {
        if *word != other {
            let register = fresh(word.class());
            first.body.push(Instruction::copy(register, *word, SideEffect::WriteVariable));
            second.body.push(Instruction::copy(register, other, SideEffect::WriteVariable));
            *word = register.into();
        }
    }
    let (otherwise, end) = (Target::new(), Target::new());
    otherwise.jump_unless(condition);
    splice(first.body);
    if second.body.is_empty() {
        otherwise.place();
    } else {
        end.jump();
        otherwise.place();
        splice(second.body);
        end.place();
    }
    assemble(&shape, merged)
}

/// Runs `body` in the threads where `condition` holds.
#[track_caller]
pub fn when(condition: Val<bool>, body: impl FnOnce()) {
    if_else::<(), _, _>(condition, body, || ());
}

/// A place to jump to: the end of a block, or the next round of a loop.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub(crate) label: Label,
    /// Never read by the kernel. It is in scope for as long as the jump is possible.
    witness: Word,
}

impl Target {
    fn new() -> Target {
        Target { label: record::with(|trace| trace.label()), witness: fresh(Class::Predicate).into() }
    }

    /// Jumps there.
    #[track_caller]
    pub fn jump(self) {
        if !record::with(|trace| trace.in_scope(self.witness)) {
            record::fail("this jumps to the end of a loop that has ended");
        }
        record::with(|trace| trace.jumps.push((self.label, trace.scope())));
        emit(Instruction::new("bra", SideEffect::Jump(self.label)));
    }

    /// Whether the code so far has jumped there under no condition of its own.
    pub(crate) fn is_surely_taken(self) -> bool {
        record::with(|trace| trace.jumps.contains(&(self.label, trace.scope())))
    }

    /// As [`is_surely_taken`](Self::is_surely_taken), and no jump to `other` can pass it by.
    pub(crate) fn is_surely_taken_before(self, other: Target) -> bool {
        record::with(|trace| {
            let mut before_other = trace.jumps.iter().take_while(|&&(label, _)| label != other.label);
            before_other.any(|&jump| jump == (self.label, trace.scope()))
        })
    }

    #[track_caller]
    fn jump_unless(self, condition: Val<bool>) {
        emit(Instruction {
            guard: Some((condition.word(), false)),
            ..Instruction::new("bra", SideEffect::Jump(self.label))
        });
    }

    fn place(self) {
        emit(Instruction::new("", SideEffect::Label(self.label)));
    }
}

/// Runs `body`, which may jump to its own end.
#[track_caller]
pub fn escapable(body: impl FnOnce(Target)) {
    escapable_giving(body);
}

/// As [`escapable`], for a body that gives constants, or registers from outside it.
#[track_caller]
pub(crate) fn escapable_giving<V: Traced>(body: impl FnOnce(Target) -> V) -> V {
    let end = Target::new();
    let mut region = ControlRegion::open();
    let value = match skip(&mut region) {
        Some(logged) => logged,
        None => body(Target { witness: fresh(Class::Predicate).into(), ..end }),
    };
    end_escapable(close(region, &value), end);
    value
}

fn end_escapable(instructions: Vec<Instruction>, end: Target) {
    let escapes = instructions.iter().any(|instruction| instruction.effect == SideEffect::Jump(end.label));
    splice(instructions);
    if escapes {
        end.place();
    }
}

/// Runs `body` again and again, until it jumps to the target that it is given.
#[track_caller]
pub fn repeat(mut body: impl FnMut(Target)) {
    let location = Location::caller();
    unchecked_repeat(|end| each_round_alike(location, &mut || body(end)));
}

/// Records one round of the loop at `location`, and fails if the next would differ.
pub(crate) fn each_round_alike(location: &'static Location<'static>, round: &mut dyn FnMut()) {
    if !record::same_each_time(round) {
        record::fail_at(
            location,
            "this loop changes state that the kernel cannot see, such as a `Cell`, so every round would \
             repeat the first; keep the value in a `Var`, or in a `let mut` that is assigned",
        );
    }
}

/// As [`repeat`], for a body that is known to change nothing on the host.
#[track_caller]
pub(crate) fn unchecked_repeat(body: impl FnOnce(Target)) {
    let start = Target::new();
    let again = Instruction::new("bra", SideEffect::Jump(start.label));
    escapable(|end| {
        start.place();
        body(end);
        emit(again);
    });
}
