//! The registers of a warp, with their undefined bits.

use std::sync::Arc;

use crate::checks::definedness::{Origin, Shadow};
use crate::checks::propagation::Tracked;
use crate::kernel::{Kernel, Slot};
use crate::lanes::{self, ALL, Lanes, Plane};

/// Undefined bits on their way to one lane of an operation's output.
#[derive(Clone, Copy)]
pub(super) struct Taint {
    pub output: usize,
    pub lane: usize,
    pub shadow: Shadow,
}

#[derive(Default)]
pub(super) struct Registers {
    values: Vec<Plane>,
    constants: Arc<[Plane]>,
    /// The lanes of each slot that have any undefined bit. Usually none, which is the fast path.
    undefined: Vec<Lanes>,
    /// Meaningful only for those lanes.
    shadows: Vec<[Shadow; 32]>,
}

impl Registers {
    /// Only slots that can be read before they are written need a first state.
    pub fn reset(&mut self, kernel: &Kernel) {
        self.values.resize(kernel.slots, [0; 32]);
        self.undefined.resize(kernel.slots, 0);
        if self.shadows.len() < kernel.slots {
            self.shadows.resize(kernel.slots, [Shadow::default(); 32]);
        }
        self.constants = kernel.constants.clone();
        for &slot in &kernel.unwritten_slots {
            self.values[slot as usize] = [0xa5a5_a5a5; 32];
            self.undefined[slot as usize] = ALL;
            self.shadows[slot as usize] = [Shadow::whole(Origin::REGISTER); 32];
        }
    }

    #[inline(always)]
    pub fn read(&self, slot: Slot) -> &Plane {
        match self.values.get(slot as usize) {
            Some(plane) => plane,
            None => self.constants.get(slot as usize - self.values.len()).unwrap_or(&[0; 32]),
        }
    }

    #[inline(always)]
    pub fn is_constant(&self, slot: Slot) -> bool {
        slot as usize >= self.values.len()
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
        if let Some(values) = self.values.get_mut(slot as usize) {
            lanes::blend(values, plane, active);
            self.trust(slot, active);
        }
    }

    #[inline(always)]
    pub fn undefined(&self, slot: Slot) -> Lanes {
        self.undefined.get(slot as usize).copied().unwrap_or(0)
    }

    #[inline(always)]
    pub fn undefined_in(&self, slots: &[Slot]) -> Lanes {
        slots.iter().fold(0, |lanes, &slot| lanes | self.undefined(slot))
    }

    /// Counts these lanes as defined.
    #[inline(always)]
    pub fn trust(&mut self, slot: Slot, trusted: Lanes) {
        if let Some(undefined) = self.undefined.get_mut(slot as usize) {
            *undefined &= !trusted;
        }
    }

    #[inline(always)]
    pub fn shadow(&self, slot: Slot, lane: usize) -> Shadow {
        if lanes::contains(self.undefined(slot), lane) {
            self.shadows[slot as usize][lane]
        } else {
            Shadow::default()
        }
    }

    /// One lane of the operand with this index.
    #[inline(always)]
    pub fn operand(&self, inputs: &[Slot; 8], index: usize, lane: usize) -> Tracked {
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
                (&mut operands[lane][index], self.shadows[slot as usize][lane]);
            operand.origin = if operand.undefined == 0 { origin } else { operand.origin.or(origin) };
            operand.undefined |= u64::from(bits) << shift;
        }
    }

    #[inline(always)]
    pub fn taint(&mut self, slot: Slot, lane: usize, shadow: Shadow) {
        if shadow.bits != 0 && !self.is_constant(slot) {
            self.undefined[slot as usize] |= 1 << lane;
            self.shadows[slot as usize][lane] = shadow;
        }
    }

    /// Empties `taints` into outputs that have just been written.
    #[inline(never)]
    pub fn apply(&mut self, outputs: &[Slot; 4], taints: &mut Vec<Taint>) {
        for Taint { output, lane, shadow } in taints.drain(..) {
            self.taint(outputs[output], lane, shadow);
        }
    }
}
