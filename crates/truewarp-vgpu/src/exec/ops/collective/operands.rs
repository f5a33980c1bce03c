//! Lanes may meet from different instructions of the same kind, so each operand is gathered from the instruction
//! that each lane stands at.

use crate::checks::propagation::Tracked;
use crate::exec::state::registers::Registers;
use crate::kernel::{Op, Trace};
use crate::lanes::{self, LaneVector, Lanes};
use crate::shadow::definedness::Shadow;

/// Lanes at one instruction.
#[derive(Clone, Copy)]
pub(super) struct LaneGroup<'o> {
    pub op: &'o Op,
    pub trace: Trace,
    pub pc: u32,
    pub lanes: Lanes,
}

/// Indices in an operation's inputs.
pub(super) const MASK: usize = 0;
pub(super) const VALUE: usize = 2;
pub(super) const SOURCE_LANE: usize = 4;
pub(super) const LIMITS: usize = 6;

pub(super) fn group_of<'o>(groups: &[LaneGroup<'o>], lane: usize) -> LaneGroup<'o> {
    *groups.iter().find(|group| lanes::contains(group.lanes, lane)).unwrap_or(&groups[0])
}

pub(super) fn predicate(holds: bool) -> u32 {
    u32::from(holds).wrapping_neg()
}

#[derive(Clone, Copy)]
pub(super) struct Operands<'a> {
    pub registers: &'a Registers,
    pub groups: &'a [LaneGroup<'a>],
}

impl Operands<'_> {
    #[inline(always)]
    pub fn gather(&self, input: usize) -> LaneVector {
        let mut lane_vector = *self.registers.read(self.groups[0].op.inputs[input]);
        for group in &self.groups[1..] {
            lanes::blend(&mut lane_vector, self.registers.read(group.op.inputs[input]), group.lanes);
        }
        lane_vector
    }

    #[inline(always)]
    pub fn undefined(&self, input: usize) -> Lanes {
        self.groups
            .iter()
            .fold(0, |lanes, group| lanes | self.registers.undefined(group.op.inputs[input]) & group.lanes)
    }

    pub fn shadow(&self, input: usize, lane: usize) -> Shadow {
        self.registers.shadow(group_of(self.groups, lane).op.inputs[input], lane)
    }

    pub fn value(&self, lane: usize) -> Tracked {
        self.registers.operand(&group_of(self.groups, lane).op.inputs, VALUE / 2, lane)
    }
}
