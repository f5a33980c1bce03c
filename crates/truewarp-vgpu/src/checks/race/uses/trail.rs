//! A record of the operations that a warp has run, from which the flow of a value can be worked out later.
//!
//! It holds no values: only which lanes ran what, which way each select went, and the addresses.

use crate::address::layout;
use crate::checks::race::keys::key_of;
use crate::kernel::Trace;
use crate::lanes::{self, LaneVector, Lanes};

/// One operation, or a run of arithmetic with no guard and no select.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    /// How many instructions the launch had run at its end.
    pub time: u32,
    pub pc: u32,
    pub count: u32,
    /// Where the function's slots start.
    pub base: u32,
    /// Those on the path, and those that the guard lets through.
    pub lanes: Lanes,
    pub active: Lanes,
    /// For a select, the lanes that chose the first operand. Otherwise the number of its addresses.
    pub detail: u32,
}

pub(crate) struct Addresses {
    /// As [`key_of`] gives them.
    pub keys: LaneVector,
    /// The lanes whose addresses are in their stacks.
    pub local: Lanes,
    /// The stamp of the block's last barrier.
    pub floor: u32,
    pub trace: Trace,
}

impl Addresses {
    #[inline(always)]
    pub fn new([low, high]: &[LaneVector; 2], floor: u32, trace: Trace) -> Self {
        let local = lanes::select(|lane| layout::is_local(high[lane]));
        let mut keys = lanes::lane_vector(|lane| key_of(low[lane], high[lane]));
        if local != 0 {
            lanes::blend(
                &mut keys,
                &lanes::lane_vector(|lane| layout::LocalAddress::unpack(low[lane].into()).at as u32),
                local,
            );
        }
        Self { keys, local, floor, trace }
    }
}

#[derive(Default)]
pub(crate) struct Trail {
    pub(super) steps: Vec<Step>,
    addresses: Vec<Addresses>,
    /// How many addresses have been dropped from the front.
    dropped: u32,
}

impl Trail {
    /// The detail of a step that has no addresses.
    pub const NO_DETAIL: u32 = u32::MAX;

    #[inline(always)]
    pub fn push(&mut self, step: Step) {
        self.steps.push(step);
    }

    /// Returns the detail for their step.
    #[inline(always)]
    pub fn push_addresses(&mut self, addresses: Addresses) -> u32 {
        self.addresses.push(addresses);
        self.dropped.wrapping_add(self.addresses.len() as u32 - 1)
    }

    pub(super) fn addresses(&self, step: &Step) -> Option<&Addresses> {
        self.addresses
            .get(step.detail.wrapping_sub(self.dropped) as usize)
            .filter(|_| step.detail != Self::NO_DETAIL)
    }

    /// How many of its steps had ended by this time.
    pub(super) fn steps_until(&self, time: u32) -> usize {
        self.steps.partition_point(|step| step.time.wrapping_sub(time) as i32 <= 0)
    }

    /// The index of the step that ended at this time.
    pub(super) fn find(&self, time: u32) -> Option<usize> {
        self.steps_until(time).checked_sub(1).filter(|&index| self.steps[index].time == time)
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.steps[..]) + size_of_val(&self.addresses[..])
    }

    pub(super) fn drop_older_half(&mut self) {
        let dropped = self.addresses.len() / 2;
        self.steps.drain(..self.steps.len() / 2);
        self.addresses.drain(..dropped);
        self.dropped = self.dropped.wrapping_add(dropped as u32);
    }

    pub(super) fn clear(&mut self) {
        self.steps.clear();
        self.addresses.clear();
    }
}
