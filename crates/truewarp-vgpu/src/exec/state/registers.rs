//! The registers of a warp, with their undefined bits.

use std::sync::Arc;

use super::matrix_operands::MatrixOperands;
use crate::alu::Alu;
use crate::checks::propagation::{RecentSums, Terms, Tracked, WarpOperands};
use crate::kernel::{FIRST_CONSTANT, Kernel, Op, Routine, Slot};
use crate::lanes::{self, ALL, Aligned, LaneVector, Lanes};
use crate::memory::stack::Column;
use crate::shadow::definedness::{Shadow, Shadows};

/// Undefined bits on their way to one lane of an operation's output.
#[derive(Clone, Copy)]
pub(in crate::exec) struct Taint {
    pub output: usize,
    pub lane: usize,
    pub shadow: Shadow,
}

#[derive(Default)]
pub(in crate::exec) struct Registers {
    /// Where the slots of the running function start. It is 0 while no path runs.
    pub base: usize,
    values: Vec<Aligned>,
    constants: Arc<[Aligned]>,
    /// The lanes of each slot that have any undefined bit. Usually none, which is the fast path.
    undefined: Vec<Lanes>,
    /// Meaningful only for those lanes, and only as long as they need.
    shadows: Vec<Shadows>,
    sums: RecentSums,
    /// Scratch for matrix operations, made at the first.
    pub operands: Option<Box<MatrixOperands>>,
}

/// The slots of the running function, for work on defined values.
pub(in crate::exec) struct Slots<'r> {
    values: &'r mut [Aligned],
    undefined: &'r mut [Lanes],
    constants: &'r [Aligned],
}

#[inline(always)]
fn constant(constants: &[Aligned], slot: Slot) -> &LaneVector {
    &constants.get(slot.wrapping_sub(FIRST_CONSTANT) as usize).unwrap_or(&Aligned([0; 32])).0
}

impl Slots<'_> {
    /// Adds the lanes that have undefined bits to `undefined`.
    #[inline(always)]
    pub fn read(&self, slot: Slot, undefined: &mut Lanes) -> &LaneVector {
        let Some(lane_vector) = self.values.get(slot as usize) else { return constant(self.constants, slot) };
        *undefined |= self.undefined[slot as usize];
        &lane_vector.0
    }

    #[inline(always)]
    pub fn write(&mut self, slot: Slot, lane_vector: &LaneVector, active: Lanes) {
        if let Some(values) = self.values.get_mut(slot as usize) {
            lanes::blend(&mut values.0, lane_vector, active);
            self.undefined[slot as usize] &= !active;
        }
    }
}

impl Registers {
    pub fn reset(&mut self, kernel: &Kernel) {
        self.constants = kernel.constants.clone();
        self.base = 0;
        self.sums.clear();
        self.enter(0, &kernel.routines[0], ALL);
    }

    /// Readies a function's slots. Only those that can be read before they are written need a state.
    #[inline(always)]
    pub fn enter(&mut self, base: usize, routine: &Routine, callers: Lanes) {
        let end = base + routine.reach as usize;
        if self.values.len() < end {
            self.values.resize(end, Aligned::default());
            self.undefined.resize(end, 0);
        }
        for index in routine.unwritten_slots.iter().map(|&slot| base + slot as usize) {
            lanes::blend(&mut self.values[index].0, &[0xa5a5_a5a5; 32], callers);
            self.taint_lanes(index, callers, &Shadows::UNWRITTEN_REGISTER);
        }
    }

    #[inline(always)]
    fn index(&self, slot: Slot) -> usize {
        self.base + slot as usize
    }

    #[inline(always)]
    pub fn read(&self, slot: Slot) -> &LaneVector {
        match self.values.get(self.index(slot)) {
            Some(lane_vector) => &lane_vector.0,
            None => constant(&self.constants, slot),
        }
    }

    #[inline(always)]
    pub fn slots(&mut self) -> Slots<'_> {
        let values = &mut self.values[self.base..];
        Slots {
            undefined: &mut self.undefined[self.base..][..values.len()],
            values,
            constants: &self.constants,
        }
    }

    /// The lanes in which a predicate holds.
    #[inline(always)]
    pub fn truth(&self, slot: Slot) -> Lanes {
        let lane_vector = self.read(slot);
        lanes::select(|lane| lane_vector[lane] != 0)
    }

    /// Writes defined values.
    #[inline(always)]
    pub fn write(&mut self, slot: Slot, lane_vector: &LaneVector, active: Lanes) {
        self.write_tainted(slot, lane_vector, active, 0);
    }

    /// Writes defined values to each of an operation's outputs.
    #[inline(always)]
    pub fn write_outputs(&mut self, op: &Op, results: &[LaneVector], active: Lanes) {
        op.outputs
            .iter()
            .zip(results)
            .for_each(|(&output, lane_vector)| self.write(output, lane_vector, active));
    }

    /// Writes values, of which those in the `tainted` lanes already have their shadows.
    #[inline(always)]
    pub fn write_tainted(&mut self, slot: Slot, lane_vector: &LaneVector, active: Lanes, tainted: Lanes) {
        let index = self.index(slot);
        if let (Some(values), Some(undefined)) = (self.values.get_mut(index), self.undefined.get_mut(index)) {
            lanes::blend(&mut values.0, lane_vector, active);
            *undefined = *undefined & !active | tainted;
        }
    }

    #[inline(always)]
    pub fn copy(&mut self, to: Slot, from: Slot, active: Lanes) {
        let (lane_vector, undefined) = (*self.read(from), self.undefined(from) & active);
        self.write(to, &lane_vector, active);
        if undefined != 0 && to < FIRST_CONSTANT {
            let shadows = self.shadows[self.index(from)];
            self.taint_lanes(self.index(to), undefined, &shadows);
        }
    }

    #[inline(always)]
    pub fn load_column(&self, slot: Slot, column: &mut Column) {
        (column.values, column.undefined) = (*self.read(slot), self.undefined(slot));
        if column.undefined != 0 {
            column.shadows = self.shadows[self.index(slot)];
        }
    }

    #[inline(always)]
    pub fn store_column(&mut self, slot: Slot, column: &Column, active: Lanes) {
        self.write(slot, &column.values, active);
        if column.undefined & active != 0 && slot < FIRST_CONSTANT {
            self.taint_lanes(self.index(slot), column.undefined & active, &column.shadows);
        }
    }

    #[inline(always)]
    pub fn undefined(&self, slot: Slot) -> Lanes {
        self.undefined.get(self.index(slot)).copied().unwrap_or(0)
    }

    #[inline(always)]
    pub fn undefined_in(&self, slots: &[Slot]) -> Lanes {
        slots.iter().fold(0, |lanes, &slot| lanes | self.undefined(slot))
    }

    #[inline(always)]
    pub fn shadow(&self, slot: Slot, lane: usize) -> Shadow {
        if lanes::contains(self.undefined(slot), lane) {
            self.shadows[self.index(slot)].get(lane)
        } else {
            Shadow::default()
        }
    }

    /// One lane of the operand with this index.
    #[inline(always)]
    pub fn operand(&self, inputs: &[Slot], index: usize, lane: usize) -> Tracked {
        let (low, high) = (inputs[2 * index], inputs[2 * index + 1]);
        Tracked::join(
            [self.read(low)[lane], self.read(high)[lane]],
            [self.shadow(low, lane), self.shadow(high, lane)],
        )
    }

    /// The low and high lane vectors of an operation's inputs. `words` is as [`Alu::words`] gives it.
    #[inline(always)]
    pub fn lane_vectors(&self, op: &Op, words: [usize; 5]) -> [&LaneVector; 8] {
        let mut lane_vectors = [&[0; 32]; 8];
        for (index, lane_vector) in lane_vectors.iter_mut().enumerate() {
            if index % 2 < words[index / 2] {
                *lane_vector = self.read(op.inputs[index]);
            }
        }
        lane_vectors
    }

    /// Sets the shadows of an operation's outputs in the lanes whose inputs have undefined bits.
    /// Returns, for [`Self::write_tainted`], the lanes in which each output has some.
    #[inline(never)]
    pub fn propagate(&mut self, alu: Alu, op: &Op, affected: Lanes) -> [Lanes; 2] {
        lanes::vectorised(
            #[inline(always)]
            || {
                let cancelled = self.follow_sums(alu, op, affected);
                self.propagate_inline(alu, op, affected).map(|tainted| tainted & !cancelled)
            },
        )
    }

    /// Remembers a sum, or returns the lanes in which a difference leaves no undefined term.
    #[inline(always)]
    fn follow_sums(&mut self, alu: Alu, op: &Op, affected: Lanes) -> Lanes {
        let words = match alu {
            Alu::Add32 | Alu::Sub32 => 1,
            Alu::Add64 | Alu::Sub64 => 2,
            _ => return 0,
        };
        let [a_low, a_high, b_low, b_high, ..] = self.lane_vectors(op, [words, words, 0, 0, words]);
        let undefined = [0, 2].map(|first| self.undefined_in(&op.inputs[first..first + words]));
        let values = [[*a_low, *a_high], [*b_low, *b_high]];
        let terms = Terms { values, undefined, affected, is_wide: words == 2 };
        if matches!(alu, Alu::Add32 | Alu::Add64) {
            self.sums.remember(terms);
            return 0;
        }
        // All unwritten memory holds one value, so only their origins tell two such terms apart.
        let origin = |index, lane| self.operand(&op.inputs, index, lane).origin.index();
        lanes::each(affected & undefined[0] & undefined[1])
            .filter(|&lane| origin(0, lane) == origin(1, lane) && self.sums.cancels(&terms, lane))
            .fold(0, |cancelled, lane| cancelled | 1 << lane)
    }

    #[inline(always)]
    fn propagate_inline(&mut self, alu: Alu, op: &Op, affected: Lanes) -> [Lanes; 2] {
        let (words, mut tainted_lane_vectors) = (alu.words(), 0);
        for (lane_vector, &slot) in op.inputs[..8].iter().enumerate() {
            let undefined = if lane_vector % 2 < words[lane_vector / 2] { self.undefined(slot) } else { 0 };
            if undefined & affected != 0 {
                tainted_lane_vectors |= 1 << lane_vector;
                // The bits of defined lanes may be stale.
                if affected & !undefined != 0 {
                    lanes::blend(&mut self.shadows_mut(self.index(slot)).bits, &[0; 32], !undefined);
                }
            }
        }
        let mut operands = WarpOperands { values: self.lane_vectors(op, words), shadows: [None; 8] };
        for lane_vector in lanes::each(tainted_lane_vectors) {
            operands.shadows[lane_vector] = Some(&self.shadows[self.index(op.inputs[lane_vector])]);
        }
        let (result_shadow, mut tainted) = (operands.spoil(alu, words.contains(&2)), [0; 2]);
        for (half, bits) in result_shadow.bits[..words[4]].iter().enumerate() {
            let slot = op.outputs[half];
            if slot >= FIRST_CONSTANT {
                continue;
            }
            let (kept, shadows) = (self.undefined(slot) & !affected, self.shadows_mut(self.index(slot)));
            if kept == 0 {
                *shadows = Shadows { bits: *bits, origins: result_shadow.origins };
            } else {
                lanes::each(affected).for_each(|lane| {
                    shadows.set(lane, Shadow { bits: bits[lane], origin: result_shadow.origins[lane] })
                });
            }
            tainted[half] = affected & lanes::select(|lane| bits[lane] != 0);
        }
        tainted
    }

    #[inline(always)]
    fn shadows_mut(&mut self, index: usize) -> &mut Shadows {
        if self.shadows.len() <= index {
            self.shadows.resize(index + 1, Shadows::DEFINED);
        }
        &mut self.shadows[index]
    }

    #[inline(always)]
    pub fn taint(&mut self, slot: Slot, lane: usize, shadow: Shadow) {
        if shadow.bits != 0 && slot < FIRST_CONSTANT {
            let index = self.index(slot);
            self.undefined[index] |= 1 << lane;
            self.shadows_mut(index).set(lane, shadow);
        }
    }

    #[inline(never)]
    fn taint_lanes(&mut self, index: usize, tainted: Lanes, shadows: &Shadows) {
        self.undefined[index] |= tainted;
        let (is_all, own) = (self.undefined[index] == tainted, self.shadows_mut(index));
        if is_all {
            *own = *shadows
        } else {
            lanes::each(tainted).for_each(|lane| own.set(lane, shadows.get(lane)))
        }
    }
}
