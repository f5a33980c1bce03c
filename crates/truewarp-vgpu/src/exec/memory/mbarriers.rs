//! `mbarrier` objects. The checks keep their state, and shared memory holds only a mark.

use super::access::page_of;
use super::addressing::Portion;
use super::{access, addressing};
use crate::address::layout::CLUSTER_WINDOW;
use crate::alu::Value;
use crate::checks::copies::Phase;
use crate::exec::state::paths::State;
use crate::exec::state::request::{Group, Request};
use crate::exec::state::{Next, WarpContext};
use crate::kernel::{MbarrierOp, Op, Scope, Space, Transfer};
use crate::lanes::{self, ALL, Lanes};
use crate::report::{Action, Decision, Misuse};

const OBJECT_BYTES: u8 = 8;
/// What an object's memory holds, until something else is stored there.
const MARK: &[u8; OBJECT_BYTES as usize] = b"mbarrier";

/// How an operation on the object counts in the race check.
fn access(operation: MbarrierOp) -> (Transfer, Action) {
    let plain = Transfer::plain(Space::Generic, OBJECT_BYTES);
    match operation {
        MbarrierOp::Initialise => (plain, Action::Write),
        MbarrierOp::Test { .. } => (Transfer { scope: Some(Scope::Cluster), ..plain }, Action::Read),
        _ => (Transfer { scope: Some(Scope::Cluster), ..plain }, Action::Atomic),
    }
}

#[inline(never)]
pub(in crate::exec) fn execute(
    cx: &mut WarpContext<'_, '_>,
    operation: MbarrierOp,
    op: &Op,
    pc: u32,
    active: Lanes,
) -> Next {
    cx.require_defined(&op.inputs[2..3], pc, active, Decision::Barrier);
    let ((transfer, action), values) = (access(operation), *cx.warp.registers.read(op.inputs[2]));
    let request = addressing::request(cx, op, pc, transfer, action, active);
    // A wait on an object that was refused ends at once, so that one mistake is one finding.
    let mut results = [[!0; 32], [0; 32]];
    // A whole warp mostly makes the same test, and then acquires as one.
    let is_one_test = matches!(operation, MbarrierOp::Test { .. })
        && active == ALL
        && (0..32).all(|lane| (request.address(lane), values[lane]) == (request.address(0), values[0]));
    each_object(cx, request, operation, |cx, lane, address| {
        [results[0][lane], results[1][lane]] = match (is_one_test, lane) {
            (true, 0) => operate(cx, operation, pc, ALL, address, values[0]).split(),
            (true, _) => [results[0][0], 0],
            _ => operate(cx, operation, pc, 1 << lane, address, values[lane]).split(),
        };
    });
    cx.warp.registers.write_outputs(op, &results, active);
    if matches!(operation, MbarrierOp::Test { .. }) && lanes::each(active).any(|lane| results[0][lane] == 0) {
        cx.warp.polls.poll((cx.trace, pc), cx.run.progress_count);
        return Next::Pause(State::Yielded);
    }
    Next::Continue
}

/// Checks the accesses, and visits each lane whose object is sound.
fn each_object(
    cx: &mut WarpContext<'_, '_>,
    mut request: Request<'_>,
    operation: MbarrierOp,
    mut visit: impl FnMut(&mut WarpContext<'_, '_>, usize, u32),
) {
    (request.transfer.space, request.is_mbarrier, request.time) = (Space::Shared, true, cx.run.time());
    for (column, word) in cx.run.staging.iter_mut().zip(MARK.as_chunks().0) {
        (column.values, column.undefined) = ([u32::from_le_bytes(*word); 32], 0);
    }
    while let Some(Portion::Paged(group)) = addressing::next_portion(cx, &mut request) {
        access::track(cx, &request, group);
        for lane in lanes::each(group.lanes) {
            let (address, offset) = (request.address(lane) as u32, request.offsets[lane] as usize);
            let bytes = offset..offset + MARK.len();
            let page = page_of(&mut cx.run.machine, cx.block, group.page);
            let is_intact = page.words.as_flattened()[bytes.clone()] == *MARK;
            if operation == MbarrierOp::Initialise {
                page.words.as_flattened_mut()[bytes.clone()].copy_from_slice(MARK);
                page.shadow.define_range(bytes);
            } else if !cx.checks().is_mbarrier(address) {
                report_uninitialised(cx, request.pc, group, lane);
                continue;
            } else if !is_intact {
                cx.report_misuse(request.pc, lane, Misuse::Overwritten);
            }
            visit(cx, lane, address);
        }
    }
}

#[cold]
fn report_uninitialised(cx: &mut WarpContext<'_, '_>, pc: u32, group: Group, lane: usize) {
    let origin = cx.unwritten_origin(pc, group.object, 8);
    cx.report_use(origin, pc, 1 << lane, Decision::Phase);
}

fn operate(
    cx: &mut WarpContext<'_, '_>,
    operation: MbarrierOp,
    pc: u32,
    alike: Lanes,
    address: u32,
    value: u32,
) -> u64 {
    let lane = lanes::first(alike);
    if !cx.block.owner.is_own(address)
        && !matches!(operation, MbarrierOp::Arrive { .. } | MbarrierOp::ExpectBytes)
    {
        cx.report_misuse(pc, lane, Misuse::RemoteWait);
    }
    cx.run.progress_count.advance_if(!matches!(operation, MbarrierOp::Test { .. }));
    let (result, misuse) = cx.checks().on_mbarrier(operation, alike, address, value);
    misuse.into_iter().for_each(|misuse| cx.report_misuse(pc, lane, misuse));
    result
}

/// Counts a bulk copy's bytes as having arrived, and returns the phase that they belong to.
pub(in crate::exec) fn deliver_bytes(
    cx: &mut WarpContext<'_, '_>,
    pc: u32,
    lane: usize,
    address: u32,
    bytes: u32,
) -> Option<Phase> {
    let ((transfer, action), mut due) = (access(MbarrierOp::ExpectBytes), None);
    each_object(
        cx,
        Request::single(pc, transfer, action, lane, CLUSTER_WINDOW + u64::from(address)),
        MbarrierOp::ExpectBytes,
        |cx, lane, at| {
            due = Some((
                at,
                operate(cx, MbarrierOp::ExpectBytes, pc, 1 << lane, at, bytes.wrapping_neg()) as u32,
            ));
        },
    );
    due
}
