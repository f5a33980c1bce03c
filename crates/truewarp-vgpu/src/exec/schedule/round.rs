//! One round of a block, in which each of its warps takes a turn.

use super::block::Block;
use super::deadlock;
use crate::checks::progress::ProgressCount;
use crate::exec::interpreter;
use crate::exec::state::warp::BlockState;
use crate::exec::state::{Run, WarpContext};

/// More blocks than this become resident only when the others are all waiting.
pub(in crate::exec) const USUAL_BLOCKS: usize = 32;
pub(super) const MOST_SLOWNESS: u8 = 8;

pub(in crate::exec) struct Resident {
    pub block: Block,
    /// It runs in one round out of this many, on average.
    pub slowness: u8,
    /// How often it had spun, and at which progress count, after its last round.
    pub spins: (ProgressCount, u32),
}

impl Resident {
    pub fn slowness(&self) -> u8 {
        if self.spins.1 > 0 { MOST_SLOWNESS } else { self.slowness }
    }
}

/// Those that take a turn in a round.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::exec) enum Warps {
    All,
    /// Those that could run no further ahead.
    Held,
}

/// Gives warps of a block one turn each, and returns whether any then went through a barrier.
pub(in crate::exec) fn run_block(
    run: &mut Run<'_>,
    resident: &mut Resident,
    unstarted: usize,
    warps: Warps,
) -> bool {
    let Resident { block, spins, .. } = resident;
    block.in_cluster(|block| give_turns(run, block, spins, unstarted, warps))
}

fn give_turns(
    run: &mut Run<'_>,
    block: &mut Block,
    spun: &mut (ProgressCount, u32),
    unstarted: usize,
    warps: Warps,
) -> bool {
    let first = run.random.usize(..block.warps.len());
    let (before, after) = block.warps.split_at_mut(first);
    for warp in after.iter_mut().chain(before).filter(|warp| warp.runnable() != 0) {
        if !std::mem::take(&mut warp.is_held) && warps == Warps::Held {
            continue;
        }
        // Short turns let the warps that yield at once be seen as well as those that do not.
        let quantum = if run.detector.is_some() { 16 } else { 256 << run.random.u8(..5) };
        let mut cx = WarpContext { run, block: &mut block.state, warp, frame: 0, trace: Default::default() };
        interpreter::run_turn(&mut cx, quantum);
        check_room(run, &block.state);
        if run.ending.is_some() {
            return false;
        }
    }
    // Warps at a barrier may be in a loop with one that polls for them all.
    let spins =
        || block.warps.iter().map(|warp| (warp.runnable() != 0, warp.polls.spins(run.progress_count)));
    let running = spins().filter_map(|(can_run, spins)| can_run.then_some(spins)).min();
    *spun = (run.progress_count, running.or_else(|| spins().map(|(_, spins)| spins).max()).unwrap_or(0));
    let moved = block.advance_barriers(run);
    if !moved && running.is_none() && !block.has_ended() {
        deadlock::report(run, [&*block].into_iter(), unstarted);
    }
    moved
}

pub(in crate::exec) fn check_room(run: &mut Run<'_>, block: &BlockState) {
    run.spend_on_instructions();
    if run.machine.checks.as_ref().is_some_and(|it| it.is_full()) || block.checks.is_full() {
        run.give_up("the race check has no room for more accesses");
    }
}
