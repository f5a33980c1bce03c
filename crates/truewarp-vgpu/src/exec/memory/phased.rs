//! `mbarrier` objects. Their state is opaque, so it is kept beside shared memory and not in it.

use super::access::page_of;
use super::request::{Group, Portion, Request};
use crate::alu::Value;
use crate::checks::barriers::PhasedBarrier;
use crate::checks::copies::{Flight, Phase};
use crate::exec::Turn;
use crate::exec::interpreter::Next;
use crate::exec::schedule::paths::State;
use crate::kernel::{Op, Phased, Scope, Space, Transfer};
use crate::lanes::{self, Lanes};
use crate::report::{Action, Decision};

const OBJECT_BYTES: u8 = 8;

/// How an operation on the object counts in the race check.
fn access(phased: Phased) -> (Transfer, Action) {
    let plain = Transfer::plain(Space::Generic, OBJECT_BYTES);
    match phased {
        Phased::Initialise => (plain, Action::Write),
        Phased::Test { .. } => (Transfer { scope: Some(Scope::Block), ..plain }, Action::Read),
        _ => (Transfer { scope: Some(Scope::Block), ..plain }, Action::Atomic),
    }
}

impl Turn<'_, '_> {
    #[inline(never)]
    pub(in crate::exec) fn phased(&mut self, phased: Phased, op: &Op, pc: u32, active: Lanes) -> Next {
        self.require_defined(&op.inputs[2..3], pc, active, Decision::Barrier);
        let ((transfer, action), values) = (access(phased), *self.warp.registers.read(op.inputs[2]));
        let request = self.request(op, pc, transfer, action, active);
        // A wait on an object that was refused ends at once, so that one mistake is one finding.
        let mut results = [[!0; 32], [0; 32]];
        self.each_object(request, phased, |turn, lane, address| {
            [results[0][lane], results[1][lane]] = turn.operate(phased, lane, address, values[lane]).split();
        });
        self.warp.registers.write_outputs(op, &results, active);
        if matches!(phased, Phased::Test { .. }) && lanes::each(active).any(|lane| results[0][lane] == 0) {
            self.warp.polls.poll((self.trace, pc), self.run.epoch);
            return Next::Pause(State::Yielded);
        }
        Next::Continue
    }

    /// Checks the accesses, and visits each lane whose object is sound.
    fn each_object(
        &mut self,
        mut request: Request<'_>,
        phased: Phased,
        mut visit: impl FnMut(&mut Self, usize, u32),
    ) {
        request.transfer.space = Space::Shared;
        self.run.cargo[..2].fill(Default::default());
        while let Some(Portion::Paged(group)) = self.next_portion(&mut request) {
            self.track(&request, group);
            for lane in lanes::each(group.lanes) {
                let (address, offset) = (request.address(lane) as u32, request.offsets[lane] as usize);
                if phased == Phased::Initialise {
                    let page = page_of(&mut self.run.machine, self.block, group.page).0;
                    page.shadow.define_range(offset..offset + usize::from(OBJECT_BYTES));
                } else if !self.block.phased.contains_key(&address) {
                    self.report_uninitialised(request.pc, group, lane);
                    continue;
                }
                visit(self, lane, address);
            }
        }
    }

    #[cold]
    fn report_uninitialised(&mut self, pc: u32, group: Group, lane: usize) {
        let origin = self.unwritten_origin(pc, group.object, 8);
        self.report_use(origin, pc, 1 << lane, Decision::Phase);
    }

    fn operate(&mut self, phased: Phased, lane: usize, address: u32, value: u32) -> u64 {
        let (block, order) = (&mut *self.block, &mut self.warp.order);
        self.run.epoch.advance_if(!matches!(phased, Phased::Test { .. }));
        let barrier = block.phased.entry(address).or_default();
        let (phase, state) = (barrier.phase, u64::join(barrier.phase, barrier.pending as u32));
        match phased {
            Phased::Initialise => *barrier = PhasedBarrier::new(value),
            Phased::Invalidate => _ = block.phased.remove(&address),
            Phased::Arrive { releases, drops } => {
                if releases {
                    barrier.gathering.join(&order.release_lane(&mut block.order, lane));
                }
                barrier.expected -= if drops { i64::from(value) } else { 0 };
                barrier.pending -= i64::from(value);
                barrier.advance();
            }
            Phased::ExpectBytes => {
                barrier.bytes += i64::from(value as i32);
                barrier.advance();
            }
            Phased::TrackCopies { arrives } => {
                block.order.add_copies(&mut barrier.gathering, order.actor, lane);
                barrier.pending -= i64::from(arrives);
                barrier.advance();
                let is_ours = |it: &Flight| it.event.actor == order.actor && it.due.bulk_group == Some(false);
                for mut flight in block.flights.take(|it| u32::from(is_ours(it)) << lane) {
                    flight.due.phases.push((address, phase));
                    block.flights.begin(flight);
                }
            }
            Phased::Test { by_parity, .. } if !barrier.has_passed(value, by_parity) => return 0,
            Phased::Test { acquires, .. } => {
                let is_over =
                    |it: &Flight| it.due.phases.iter().any(|&(at, due)| at == address && due != phase);
                self.land(|flight| u32::from(is_over(flight)).wrapping_neg());
                if acquires {
                    self.warp.order.acquire_lane(lane, &self.block.phased[&address].complete);
                }
                return u32::MAX.into();
            }
        }
        state
    }

    /// Counts a bulk copy's bytes as having arrived, and returns the phase that they belong to.
    pub(in crate::exec) fn deliver_bytes(
        &mut self,
        pc: u32,
        lane: usize,
        address: u64,
        bytes: u32,
    ) -> Option<Phase> {
        let ((transfer, action), mut due) = (access(Phased::ExpectBytes), None);
        self.each_object(
            Request::single(pc, transfer, action, lane, address),
            Phased::ExpectBytes,
            |turn, lane, at| {
                due = Some((at, turn.operate(Phased::ExpectBytes, lane, at, bytes.wrapping_neg()) as u32));
            },
        );
        due
    }
}
