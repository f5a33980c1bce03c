//! A cluster's barrier, and the stores that signal a peer's `mbarrier`.

use super::{bulk, mbarriers};
use crate::address::layout::CLUSTER_WINDOW;
use crate::alu::Alu;
use crate::checks::copies::Completion;
use crate::exec::state::request::Request;
use crate::exec::state::{Next, WarpContext};
use crate::kernel::{ClusterBarrier, Op, Scope, Space, Transfer};
use crate::lanes::{self, Lanes};
use crate::report::{Action, Misuse};

#[inline(never)]
pub(in crate::exec) fn cluster_barrier(
    cx: &mut WarpContext<'_, '_>,
    step: ClusterBarrier,
    pc: u32,
    active: Lanes,
) -> Next {
    let misuse = match step {
        ClusterBarrier::Arrive { releases } => {
            cx.run.progress_count.advance_if(true);
            cx.checks().on_cluster_arrival(active, releases)
        }
        ClusterBarrier::Wait => match cx.checks().on_cluster_wait(active) {
            Ok(false) => return Next::Wait(active),
            outcome => outcome.err(),
        },
    };
    misuse.into_iter().for_each(|misuse| cx.report_misuse(pc, lanes::first(active), misuse));
    Next::Continue
}

/// Tells the checks that wait for whole warpgroups or clusters.
#[cold]
pub(in crate::exec) fn note_exit(cx: &mut WarpContext<'_, '_>, active: Lanes) {
    let features = cx.run.launch.kernel.features;
    if features.proxies && cx.warp.alive == 0 {
        cx.checks().on_warp_exit();
    }
    if features.ranks {
        cx.checks().on_cluster_exit(active);
    }
}

/// One lane's `st.async` or `red.async`.
pub(super) fn store(
    cx: &mut WarpContext<'_, '_>,
    (bytes, update): (u8, Option<Alu>),
    op: &Op,
    pc: u32,
    lane: usize,
) {
    let [address, barrier] = [0, 1].map(|index| cx.warp.registers.read(op.inputs[index])[lane]);
    if cx.block.owner.rank_of(address) != cx.block.owner.rank_of(barrier) {
        cx.report_misuse(pc, lane, Misuse::BarrierElsewhere);
    }
    let phases = mbarriers::deliver_bytes(cx, pc, lane, barrier, bytes.into()).into_iter().collect();
    let due = Completion { phases, ..Completion::default() };
    for (&input, column) in op.inputs[2..].iter().zip(&mut cx.run.staging) {
        cx.warp.registers.load_column(input, column);
    }
    let transfer =
        Transfer { scope: update.map(|_| Scope::Cluster), ..Transfer::plain(Space::Shared, bytes) };
    let action = if update.is_some() { Action::Atomic } else { Action::Write };
    let mut request = Request::single(pc, transfer, action, lane, CLUSTER_WINDOW + u64::from(address));
    request.due = Some(&due).filter(|due| !due.phases.is_empty());
    bulk::deposit(cx, request, update);
}
