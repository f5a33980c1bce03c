//! The registers of a warp, with their undefined bits.

use std::sync::Arc;

use crate::checks::definedness::{Origin, Shadow};
use crate::checks::propagation::Tracked;
use crate::kernel::{FIRST_CONSTANT, Kernel, Routine, Slot};
use crate::lanes::{self, ALL, Lanes, Plane};
use crate::memory::stack::Column;

/// Undefined bits on their way to one lane of an operation's output.
#[derive(Clone, Copy)]
pub(super) struct Taint {
    pub output: usize,
    pub lane: usize,
    pub shadow: Shadow,
}

#[derive(Default)]
pub(super) struct Registers {
    /// Where the slots of the running function start. It is 0 while no path runs.
    pub base: usize,
    values: Vec<Plane>,
    constants: Arc<[Plane]>,
    /// The lanes of each slot that have any undefined bit. Usually none, which is the fast path.
    undefined: Vec<Lanes>,
    /// Meaningful only for those lanes, and only as long as they need.
    shadows: Vec<[Shadow; 32]>,
}

impl Registers {
    pub fn reset(&mut self, kernel: &Kernel) {
        self.constants = kernel.constants.clone();
        self.base = 0;
        self.enter(0, &kernel.routines[0], ALL);
    }

    /// Readies a function's slots. Only those that can be read before they are written need a state.
    #[inline(always)]
    pub fn enter(&mut self, base: usize, routine: &Routine, callers: Lanes) {
        let end = base + routine.reach as usize;
        if self.values.len() < end {
            self.values.resize(end, [0; 32]);
            self.undefined.resize(end, 0);
        }
        for index in routine.unwritten_slots.iter().map(|&slot| base + slot as usize) {
            lanes::blend(&mut self.values[index], &[0xa5a5_a5a5; 32], callers);
            self.taint_lanes(index, callers, &[Shadow::whole(Origin::REGISTER); 32]);
        }
    }

    #[inline(always)]
    fn index(&self, slot: Slot) -> usize {
        self.base + slot as usize
    }

    #[inline(always)]
    pub fn read(&self, slot: Slot) -> &Plane {
        match self.values.get(self.index(slot)) {
            Some(plane) => plane,
            None => self.constants.get(slot.wrapping_sub(FIRST_CONSTANT) as usize).unwrap_or(&[0; 32]),
        }
    }

    /// The lanes in which a predicate holds.
    #[inline(always)]
    pub fn truth(&self, slot: Slot) -> Lanes {
        let plane = self.read(slot);
        lanes::select(|lane| plane[lane] != 0)
    }

    /// Writes defined values.
    #[inline(always)]
    pub fn write(&mut self, slot: Slot, plane: &Plane, active: Lanes) {
        let index = self.index(slot);
        if let Some(values) = self.values.get_mut(index) {
            lanes::blend(values, plane, active);
            self.undefined[index] &= !active;
        }
    }

    #[inline(always)]
    pub fn copy(&mut self, to: Slot, from: Slot, active: Lanes) {
        let (plane, undefined) = (*self.read(from), self.undefined(from) & active);
        self.write(to, &plane, active);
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
            self.shadows[self.index(slot)][lane]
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

    /// Adds one plane of an operand to the `affected` lanes of `operands`.
    #[inline(always)]
    pub fn load_plane(&self, slot: Slot, input: usize, affected: Lanes, operands: &mut [[Tracked; 4]; 32]) {
        let (values, index, shift) = (self.read(slot), input / 2, input % 2 * 32);
        for lane in lanes::each(affected) {
            operands[lane][index].value |= u64::from(values[lane]) << shift;
        }
        for lane in lanes::each(self.undefined(slot) & affected) {
            let (operand, Shadow { bits, origin }) =
                (&mut operands[lane][index], self.shadows[self.index(slot)][lane]);
            operand.origin = if operand.undefined == 0 { origin } else { operand.origin.or(origin) };
            operand.undefined |= u64::from(bits) << shift;
        }
    }

    #[inline(always)]
    fn shadows_mut(&mut self, index: usize) -> &mut [Shadow; 32] {
        if self.shadows.len() <= index {
            self.shadows.resize(index + 1, [Shadow::default(); 32]);
        }
        &mut self.shadows[index]
    }

    #[inline(always)]
    pub fn taint(&mut self, slot: Slot, lane: usize, shadow: Shadow) {
        if shadow.bits != 0 && slot < FIRST_CONSTANT {
            let index = self.index(slot);
            self.undefined[index] |= 1 << lane;
            self.shadows_mut(index)[lane] = shadow;
        }
    }

    #[inline(never)]
    fn taint_lanes(&mut self, index: usize, tainted: Lanes, shadows: &[Shadow; 32]) {
        self.undefined[index] |= tainted;
        let (is_all, own) = (self.undefined[index] == tainted, self.shadows_mut(index));
        if is_all { *own = *shadows } else { lanes::each(tainted).for_each(|lane| own[lane] = shadows[lane]) }
    }

    /// Empties `taints` into outputs that have just been written.
    #[inline(never)]
    pub fn apply(&mut self, outputs: &[Slot; 4], taints: &mut Vec<Taint>) {
        for Taint { output, lane, shadow } in taints.drain(..) {
            self.taint(outputs[output], lane, shadow);
        }
    }
}
