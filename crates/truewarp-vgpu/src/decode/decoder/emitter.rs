//! Collects operations, and hands out the temporaries and constants that they use.
//!
//! A value narrower than 32 bits has junk above it, so whoever needs those bits extends it first.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use truewarp_ptx::Instruction;

use super::types::Type;
use super::wgmma::WgmmaRegisters;
use super::{FIRST_OUTGOING, Pair, ZERO};
use crate::alu::Alu;
use crate::kernel::{Code, Collective, FIRST_CONSTANT, NONE, Op, RegisterUse, Slot, Special, Warpgroup};
use crate::lanes::Aligned;

/// The operations of one function, before its lane vectors have slots.
#[derive(Default)]
pub(crate) struct FunctionCode {
    /// A branch holds the index of an instruction.
    pub ops: Vec<Op>,
    pub lane_vectors: Slot,
    /// The most words that one of its calls passes and gets back.
    pub outgoing_words: u32,
}

/// Serves all the functions of a kernel in turn, since they share its constants.
pub(crate) struct Emitter {
    function: FunctionCode,
    /// The index of the instruction.
    index: usize,
    guard: Slot,
    guard_negated: bool,
    constants: FxHashMap<u32, Slot>,
    wgmma_registers: WgmmaRegisters,
    register_uses: Vec<RegisterUse>,
    is_profiled: bool,
}

impl Emitter {
    pub fn new(is_profiled: bool) -> Self {
        Self {
            function: FunctionCode::default(),
            index: 0,
            guard: NONE,
            guard_negated: false,
            constants: FxHashMap::default(),
            wgmma_registers: WgmmaRegisters::default(),
            register_uses: Vec::new(),
            is_profiled,
        }
    }

    pub fn begin_function(&mut self, instructions: &[Instruction<'_>], is_debug: bool) {
        self.function.ops.reserve(instructions.len() * 5 / 4);
        // With `-G` the assembler waits for each product at once, so nothing can go wrong.
        if !is_debug {
            self.wgmma_registers.number(instructions);
        }
    }

    pub fn begin_instruction(&mut self, index: usize) {
        self.index = index;
        self.clear_guard();
    }

    pub fn end_function(&mut self) -> FunctionCode {
        self.wgmma_registers.end_function();
        std::mem::take(&mut self.function)
    }

    /// The kernel's constants, and what its [`Warpgroup::Track`] operations refer to.
    pub fn finish(self) -> (Arc<[Aligned]>, Vec<RegisterUse>) {
        let mut constants = vec![Aligned::default(); self.constants.len()];
        for (value, slot) in self.constants {
            constants[(slot - FIRST_CONSTANT) as usize] = Aligned([value; 32]);
        }
        (constants.into(), self.register_uses)
    }

    pub fn is_profiled(&self) -> bool {
        self.is_profiled
    }

    /// How many operations the function has so far.
    pub fn op_count(&self) -> usize {
        self.function.ops.len()
    }

    /// How many lane vectors the function has so far.
    pub fn lane_vectors(&self) -> Slot {
        self.function.lane_vectors
    }

    /// Takes consecutive lane vectors, and returns the first.
    pub(super) fn reserve(&mut self, count: u32) -> Slot {
        self.function.lane_vectors += count;
        self.function.lane_vectors - count
    }

    pub fn temporary(&mut self) -> Slot {
        self.reserve(1)
    }

    pub fn wide_temporary(&mut self) -> Pair {
        [self.temporary(), self.temporary()]
    }

    pub fn constant(&mut self, value: u64) -> Pair {
        [value as u32, (value >> 32) as u32].map(|word| {
            let next = FIRST_CONSTANT + self.constants.len() as Slot;
            if word == 0 { NONE } else { *self.constants.entry(word).or_insert(next) }
        })
    }

    /// Predicates the operations that follow.
    pub fn set_guard(&mut self, predicate: Slot, negated: bool) {
        (self.guard, self.guard_negated) = (predicate, negated);
    }

    pub fn clear_guard(&mut self) {
        self.set_guard(NONE, false);
    }

    pub fn is_guarded(&self) -> bool {
        self.guard != NONE
    }

    /// Turns the guard into a branch over the rest of the instruction.
    pub fn guard_to_branch(&mut self) {
        if self.is_guarded() {
            self.guard_negated ^= true;
            self.emit(Code::Branch(self.index as u32 + 1), &[], &[]);
            self.clear_guard();
        }
    }

    pub fn emit(&mut self, code: Code, outputs: &[Slot], inputs: &[Slot]) {
        if let Some(register_use) = self.wgmma_registers.use_by(code, outputs, inputs) {
            self.track(register_use);
        }
        self.emit_untracked(code, outputs, inputs);
    }

    /// Emits an operation whose operands the checks of `wgmma` do not see.
    pub fn emit_untracked(&mut self, code: Code, outputs: &[Slot], inputs: &[Slot]) {
        let Self { guard, guard_negated, .. } = *self;
        let mut op =
            Op { code, reach: code.reach(), guard, guard_negated, outputs: [NONE; _], inputs: [NONE; _] };
        op.outputs[..outputs.len()].copy_from_slice(outputs);
        op.inputs[..inputs.len()].copy_from_slice(inputs);
        self.function.ops.push(op);
    }

    /// Tells the checks that a `wgmma` starts on these registers.
    pub fn track_product(&mut self, sums: &[Slot], factors: &[Slot]) {
        self.track(self.wgmma_registers.product(sums, factors));
    }

    fn track(&mut self, register_use: RegisterUse) {
        let index = self.register_uses.len() as u32;
        self.register_uses.push(register_use);
        self.emit_untracked(Code::Warpgroup(Warpgroup::Track(index)), &[], &[]);
    }

    pub fn alu(&mut self, alu: Alu, output: Pair, inputs: &[Pair]) {
        self.emit(Code::Alu(alu), &output, inputs.as_flattened());
    }

    /// Applies a 32-bit operation to each lane vector of the output by itself.
    pub fn alu_per_word(&mut self, alu: Alu, output: Pair, inputs: &[Pair]) {
        for half in (0..2).filter(|&half| output[half] != NONE) {
            let halves = [0, 1, 2].map(|index| [inputs.get(index).map_or(NONE, |input| input[half]), NONE]);
            self.alu(alu, [output[half], NONE], &halves);
        }
    }

    /// Moves lane vectors one by one, as far as the shorter list goes.
    pub fn copy(&mut self, to: &[Slot], from: &[Slot]) {
        for (&to, &from) in to.iter().zip(from) {
            self.alu_per_word(Alu::Move, [to, NONE], &[[from, NONE]]);
        }
    }

    /// Computes a temporary as wide as the operation's result.
    pub fn compute(&mut self, alu: Alu, inputs: &[Pair]) -> Pair {
        let output = if alu.is_wide() { self.wide_temporary() } else { [self.temporary(), NONE] };
        self.alu(alu, output, inputs);
        output
    }

    pub fn compute_with(&mut self, alu: Alu, value: Pair, constant: u64) -> Pair {
        let constant = self.constant(constant);
        self.compute(alu, &[value, constant])
    }

    pub fn compute_with_two(&mut self, alu: Alu, value: Pair, constants: [u32; 2]) -> Pair {
        let [a, b] = constants.map(|it| self.constant(it.into()));
        self.compute(alu, &[value, a, b])
    }

    /// A field of a word, extended to a word.
    pub fn extract(&mut self, word: Pair, at: u32, bits: u32, signed: bool) -> Pair {
        self.compute_with_two(if signed { Alu::ExtractS32 } else { Alu::ExtractU32 }, word, [at, bits])
    }

    pub fn insert(&mut self, field: Pair, word: Pair, at: u32, bits: u32) -> Pair {
        let inputs = [field, word, self.constant(at.into()), self.constant(bits.into())];
        self.compute(Alu::Insert32, &inputs)
    }

    /// Writes a value to all of `output`, extended as its type says.
    pub fn extend(&mut self, output: Pair, value: Pair, of: Type) {
        let low = [output[0], NONE];
        match (of.bits, of.is_signed()) {
            (64, _) => return self.copy(&output, &value),
            (32, _) if output[0] == value[0] => {}
            (32, _) => self.copy(&low, &value),
            (bits, true) => {
                let length = self.constant(bits.into());
                self.alu(Alu::ExtractS32, low, &[value, ZERO, length]);
            }
            (bits, false) => {
                let mask = self.constant((1 << bits) - 1);
                self.alu(Alu::And, low, &[value, mask]);
            }
        }
        if output[1] != NONE {
            let (sign, shift) = (if of.is_signed() { low } else { ZERO }, self.constant(31));
            self.alu(Alu::ShrS32, [output[1], NONE], &[sign, shift]);
        }
    }

    /// A value extended to at least 32 bits.
    pub fn widen(&mut self, value: Pair, of: Type) -> Pair {
        if of.bits >= 32 {
            return value;
        }
        let output = [self.temporary(), NONE];
        self.extend(output, value, of);
        output
    }

    pub fn widen_to_64(&mut self, value: Pair, of: Type) -> Pair {
        let output = self.wide_temporary();
        self.extend(output, value, of);
        output
    }

    /// Limits a 64-bit integer to the range of a type.
    pub fn saturate(&mut self, value: Pair, from: Type, to: Type) -> Pair {
        let most = u64::MAX >> (64 - to.bits + u32::from(to.is_signed()));
        if !from.is_signed() {
            return self.compute_with(Alu::MinU64, value, most);
        }
        let capped = self.compute_with(Alu::MinS64, value, most.min(i64::MAX as u64));
        self.compute_with(Alu::MaxS64, capped, if to.is_signed() { !most } else { 0 })
    }

    pub fn special(&mut self, special: Special) -> Pair {
        let output = [self.temporary(), NONE];
        self.emit(Code::Special(special), &output, &[]);
        output
    }

    pub fn wide_special(&mut self, special: Special) -> Pair {
        let output = self.wide_temporary();
        self.emit(Code::Special(special), &output, &[]);
        output
    }

    /// Makes all 32 lanes meet at a collective.
    pub fn converge(&mut self, collective: Collective) {
        let all = self.constant(u32::MAX.into());
        self.emit(Code::Collective(collective), &[], &all);
    }

    /// Emits a call, between the moves that pass its arguments and fetch its results.
    pub fn call(&mut self, code: Code, inputs: &[Slot], results: &[Slot], arguments: &[Slot]) {
        let words = (results.len() + arguments.len()) as u32;
        let window: Vec<_> = (FIRST_OUTGOING..FIRST_OUTGOING + words).collect();
        self.function.outgoing_words = self.function.outgoing_words.max(words);
        self.copy(&window[results.len()..], arguments);
        self.emit(code, &[], inputs);
        self.copy(results, &window);
    }
}
