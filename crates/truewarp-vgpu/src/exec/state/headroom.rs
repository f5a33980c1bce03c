//! What a launch is estimated to allocate, and how it stops when the host has no more.

use super::{Machine, Run};
use crate::memory::headroom::USE_COST;

/// For each access to a page, its event and last-access records.
const ACCESS_COST: u64 = 1 << 10;
/// For each instruction, such as one that touches a new word of local memory.
const INSTRUCTION_COST: u64 = 64;
/// For each register of a thread, its value and shadow.
const REGISTER_COST: usize = 12;
/// More instructions than any turn has.
const PAST_ANY_TURN: u64 = 1 << 13;

impl Run<'_> {
    /// Notes an allocation, and ends the launch if the host is running out.
    #[inline(always)]
    pub(in crate::exec) fn spend(&mut self, bytes: usize) {
        if self.machine.alone().memory.headroom.spend(bytes) {
            self.probe(bytes);
        }
    }

    #[cold]
    fn probe(&mut self, bytes: usize) {
        if self.ending.is_some() {
            return;
        }
        let Machine { memory, checks: Some(checks), printed, .. } = self.machine.alone() else { return };
        let growth = checks.growth() + printed.capacity() + USE_COST * checks.touched_pages();
        if let Err(shortage) = memory.probe(bytes + growth) {
            self.ending = Some(Err(shortage.into()));
            // The running warp then stops at its next backward branch, with no test on the quick path.
            self.instructions += PAST_ANY_TURN;
        }
    }

    /// Accounts for the instructions since the last call. Blocks that run ahead do so after their step.
    pub(in crate::exec) fn spend_on_instructions(&mut self) {
        if !self.machine.is_ahead() {
            let cost = ACCESS_COST * self.tracked + INSTRUCTION_COST * self.instructions;
            let earlier = std::mem::replace(&mut self.cost, cost);
            self.spend((cost - earlier) as usize);
        }
    }

    pub(in crate::exec) fn spend_on_block(&mut self) {
        self.spend(
            REGISTER_COST * self.launch.threads() as usize * self.launch.kernel.routines[0].reach as usize,
        );
    }
}
