//! Reports what the threads of a stuck launch are waiting for.

use super::block::Block;
use crate::checks::log::Cause;
use crate::exec::state::Run;
use crate::exec::state::paths::State;
use crate::kernel::{Code, Trace};
use crate::lanes;
use crate::modules::Ending;
use crate::report::{Defect, Wait};
use rustc_hash::FxHashSet;

const MAX_WAITS_SHOWN: usize = 8;

pub(super) fn report<'b>(run: &mut Run<'_>, blocks: impl Iterator<Item = &'b Block>, unstarted: usize) {
    let launch = run.launch;
    let mut waits = Vec::new();
    for block in blocks {
        for (warp, path) in block.paths() {
            let here = (warp.frames[path.frame].trace, path.pc);
            let (wait, (trace, pc)) = match (path.state, warp.polls.latest(run.progress_count)) {
                (State::AtBarrier, _) => (Wait::Barrier, here),
                (State::AtCollective, _) => (Wait::Collective, here),
                (State::Ready | State::Yielded, Some(poll)) => {
                    match launch.kernel.ops[poll.1 as usize].code {
                        Code::ClusterBarrier(_) => (Wait::Cluster, poll),
                        Code::Warpgroup(_) => (Wait::Warpgroup, poll),
                        Code::Mbarrier(_) if let Some(bytes) = block.miscounted_bytes() => {
                            (Wait::Bytes(bytes), poll)
                        }
                        _ => (Wait::Memory, poll),
                    }
                }
                (State::Ready | State::Yielded, None) => (Wait::Loop, here),
            };
            let [place, site] = [Trace::default(), trace].map(|it| launch.kernel.sites.number(it, pc));
            let thread = (block.state.coordinates, warp.index, lanes::first(path.lanes));
            waits.push((place, thread, site, wait));
        }
    }
    // One thread for each site. Sites within calls are numbered by whichever thread meets them first.
    waits.sort_by_key(|&(place, thread, ..)| (place, thread));
    let mut sites = FxHashSet::default();
    waits.retain(|&(.., site, _)| sites.insert(site));
    let cause = Cause::Halt(launch.work(), waits.first().map_or(0, |&(.., site, _)| site));
    let shown = waits.into_iter().take(MAX_WAITS_SHOWN);
    let waits = shown
        .map(|(_, (block, warp, lane), site, wait)| (launch.thread(block, warp, lane, site), wait))
        .collect();
    run.machine.log().record(cause, 1, || Defect::Deadlock { waits, unstarted_blocks: unstarted as u64 });
    run.ending = Some(Ok(Ending::Deadlock));
}
