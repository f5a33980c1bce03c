//! The factors of a matrix product, gathered from a warp's registers or from shared memory.

use super::registers::Registers;
use crate::alu::{Element, Factor, Panel, Product};
use crate::kernel::Slot;
use crate::lanes::{self, vectorised};
use crate::shadow::definedness::UninitOrigin;

/// Eight rows of A or columns of B.
#[derive(Clone, Default)]
pub(in crate::exec) struct Lines {
    pub factor: Factor,
    /// For each line, where its undefined bits came from.
    pub undefined: [Option<UninitOrigin>; 8],
}

/// The operands of the multiplication that a warp is running.
#[derive(Default)]
pub(in crate::exec) struct MatrixOperands {
    pub rows: [Lines; 2],
    pub columns: Lines,
    /// All of a `wgmma`'s B.
    pub panels: Vec<Fetched>,
}

/// Eight rows of A or columns of B, as they come from shared memory.
#[derive(Clone, Copy, Default)]
pub(in crate::exec) struct Fetched {
    pub words: Panel,
    pub undefined: [Option<UninitOrigin>; 8],
}

impl Lines {
    pub fn take(&mut self, fetched: &Fetched) {
        (self.factor.words, self.undefined) = (fetched.words, fetched.undefined);
    }

    /// Each slot holds four words of every line.
    #[inline(always)]
    pub fn gather(&mut self, registers: &Registers, slots: [Slot; 2], of: Element) {
        self.undefined = [None; 8];
        for (words, slot) in self.factor.words.as_chunks_mut::<4>().0.iter_mut().zip(slots) {
            let lane_vector = registers.read(slot);
            for lane in 0..32 {
                words[lane % 4][lane / 4] = lane_vector[lane];
            }
            for lane in lanes::each(registers.undefined(slot)) {
                let (shadow, line) = (registers.shadow(slot, lane), &mut self.undefined[lane / 4]);
                *line = line.or((shadow.bits & of.mask() != 0).then_some(shadow.origin));
            }
        }
    }

    #[inline(never)]
    pub fn unpack(&mut self, product: &Product, side: usize) {
        vectorised(
            #[inline(always)]
            || self.factor.unpack(product, side),
        );
    }
}
