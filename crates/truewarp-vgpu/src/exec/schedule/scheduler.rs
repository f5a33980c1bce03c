//! Decides which blocks are resident and whose turn it is, from the seed alone.
//!
//! Blocks start in ascending order, a cluster at a time. Those that can observe one another run together at different
//! paces, so that protocols such as look-back meet unfinished neighbours. Others run one at a time,
//! which is kinder to the cache and hides no race, since races are judged by ordering and not by luck.
//! Once a launch has proved long, it goes on in the steps of `ahead`, with several blocks of either sort.
//!
//! A launch pauses only when it polls global memory in vain, so most run to their end at once.

use std::ops::Range;

use smallvec::SmallVec;

use super::ahead::ParallelismHeuristic;
use super::block::Block;
use super::round::{MOST_SLOWNESS, Resident, USUAL_BLOCKS, Warps};
use super::workers::WorkerPool;
use super::{ahead, deadlock, round};
use crate::checks::livelock::LivelockDetector;
use crate::checks::progress::{LivelockTimer, ProgressCount, Stage};
use crate::exec::state::Run;
use crate::modules::{Ending, KernelError};

/// More threads or registers than this become resident only when the others are all waiting.
const USUAL_THREADS: usize = 4096;
const USUAL_REGISTERS: usize = 1 << 25;
/// The words of registers and local variables in blocks that are resident only to keep threads busy.
const BATCH_WORDS: u64 = 1 << 22;
const LONGEST_BURST: u8 = 16;
/// A launch returns to its caller this often, so that findings and progress are seen as they come.
const SLICE_INSTRUCTIONS: u64 = 1 << 20;
/// How many instructions it spins for before it pauses, by [`SpinLimit`].
const SPINS: [u64; 3] = [1 << 8, 1 << 12, 1 << 19];
/// A launch that keeps changing memory is preempted if no block ends for this many instructions, and it has
/// meanwhile read unchanged flags this often. One that polls the host must answer it sooner.
const LONGEST_RUN: u64 = 1 << 23;
const LONGEST_RUN_FOR_HOST: u64 = 1 << 16;
const REPEATED_READS: u64 = 64;

/// Why a slice has ended.
#[derive(Clone, PartialEq)]
pub(crate) enum Status {
    /// Its time was over. Nothing else may run before the next.
    Running,
    /// It keeps polling flags while it works, so it may never end unless something else runs.
    Preempted,
    /// All its warps poll, though they might give up of their own accord.
    Spinning,
    /// They never will.
    Stuck,
    Done(Result<Ending, KernelError>),
}

/// How long a launch spins before it pauses.
#[derive(Clone, Copy)]
pub(crate) enum SpinLimit {
    /// It has paused before, and other work has changed memory since.
    Brief,
    Short,
    /// Nothing else can run.
    Long,
}

/// The blocks of a launch, between two slices.
pub(in crate::exec) struct Residency {
    residents: Vec<Resident>,
    unstarted: Range<u32>,
    /// How many may be resident: at most, by choice, and to keep threads busy.
    capacity: usize,
    wanted: usize,
    batch: usize,
    timer: LivelockTimer,
    heuristic: ParallelismHeuristic,
    workers: Option<WorkerPool>,
    /// The progress count, with the counts of instructions and of polls when it was first seen.
    quiet_since: (ProgressCount, u64, u64),
    /// The counts of instructions and of repeated polls when a block last ended.
    busy_since: (u64, u64),
}

impl Residency {
    pub fn blocks_done(&self) -> u32 {
        self.unstarted.start - self.residents.len() as u32
    }
}

pub(in crate::exec) fn residency(run: &mut Run<'_>) -> Residency {
    let launch = run.launch;
    let shared_bytes = launch.kernel.static_shared_bytes() as u32 + launch.shape.dynamic_shared_bytes;
    let capacity = run.machine.config.resident_blocks(launch.threads(), shared_bytes);
    let threads = USUAL_THREADS.min(USUAL_REGISTERS / launch.kernel.routines[0].reach.max(1) as usize);
    let usual = capacity.min(USUAL_BLOCKS).min(threads / launch.threads() as usize);
    let wanted = match (launch.cooperative, launch.kernel.blocks_communicate) {
        (true, _) => capacity,
        (false, true) => run.random.usize(usual.div_ceil(2)..=usual),
        (false, false) => 1,
    };
    let words = u64::from(launch.kernel.routines[0].reach.max(1)) + launch.kernel.local_bytes / 4;
    Residency {
        residents: Vec::new(),
        unstarted: 0..run.actors.count / run.actors.per_block,
        capacity,
        wanted: wanted.max(launch.cluster_size() as usize),
        batch: capacity.min(USUAL_BLOCKS).min((BATCH_WORDS / words / u64::from(launch.threads())) as usize),
        timer: LivelockTimer::new(run.progress_count, 0),
        heuristic: ParallelismHeuristic::new(),
        workers: None,
        quiet_since: Default::default(),
        busy_since: Default::default(),
    }
}

/// Runs one slice of the launch. Gives nothing if that has ended it.
pub(in crate::exec) fn run_slice(
    run: &mut Run<'_>,
    blocks: &mut Residency,
    spin_limit: SpinLimit,
) -> Option<Status> {
    let end = run.instructions + SLICE_INSTRUCTIONS;
    while run.ending.is_none() && run_residents(run, blocks) {
        if let Some(status) = reason_to_pause(run, blocks, spin_limit).filter(|_| run.ending.is_none()) {
            // A process that forks meanwhile must lose no threads.
            blocks.workers = None;
            blocks.quiet_since = (run.progress_count, run.instructions, run.polled.reads);
            blocks.busy_since = (run.instructions, run.polled.repeats);
            return Some(status);
        }
        if run.instructions >= end && run.ending.is_none() {
            return Some(Status::Running);
        }
    }
    blocks.residents.drain(..).for_each(|it| it.block.retire(run));
    None
}

/// Starts blocks while there is room, and gives each a chance to run. Returns false if none could.
fn run_residents(run: &mut Run<'_>, blocks: &mut Residency) -> bool {
    let &mut Residency { capacity, wanted, batch, .. } = blocks;
    let Residency { residents, unstarted, heuristic, workers, busy_since, .. } = blocks;
    let takes_step = run.detector.is_none() && heuristic.is_good(run.instructions) && !run.launch.has_peers();
    let room = if takes_step { wanted.max(batch) } else { wanted };
    let size = run.launch.cluster_size();
    while !Range::is_empty(unstarted) && residents.len() + size as usize <= room {
        let index = unstarted.start;
        // Later blocks reuse the registers of earlier ones.
        if (index as usize) < capacity {
            (0..size).for_each(|_| run.spend_on_block());
        }
        if run.ending.is_some() {
            break;
        }
        unstarted.start += size;
        for block in Block::start_cluster(run, index..index + size) {
            let slowness = if wanted == 1 { 1 } else { MOST_SLOWNESS >> run.random.u8(..4) };
            residents.push(Resident { block, slowness, spins: (run.progress_count, 0) });
        }
    }
    if residents.is_empty() || run.ending.is_some() {
        return false;
    }
    if wanted > 1 {
        run.random.shuffle(residents);
    }
    if takes_step && residents.len() > 1 {
        let workers =
            workers.get_or_insert_with(|| WorkerPool::new(run.machine.config.threads, residents.len()));
        ahead::step(run, residents, unstarted.len(), workers, heuristic);
    } else {
        residents.iter_mut().for_each(|resident| run_burst(run, resident, unstarted.len()));
    }
    for ended in residents.extract_if(.., |it| it.block.has_ended()) {
        ended.block.retire(run);
        *busy_since = (run.instructions, run.polled.repeats);
    }
    review_races(run, residents);
    true
}

/// Looks for a wait that the resident blocks cannot end. More blocks may, or else other work.
fn reason_to_pause(run: &mut Run<'_>, blocks: &mut Residency, spin_limit: SpinLimit) -> Option<Status> {
    let spins = |it: &Resident| if it.spins.0 == run.progress_count { it.spins.1 } else { 0 };
    let all_spin = blocks.residents.iter().map(spins).min().unwrap_or(0) > 1;
    let stuck = watch_for_livelock(run, &mut blocks.timer, &blocks.residents);
    if blocks.quiet_since.0 != run.progress_count {
        blocks.quiet_since = (run.progress_count, run.instructions, run.polled.reads);
    }
    let ((_, quiet, reads), (busy, repeats)) = (blocks.quiet_since, blocks.busy_since);
    let longest_run = if run.polled.host_pages.is_empty() { LONGEST_RUN } else { LONGEST_RUN_FOR_HOST };
    if (all_spin || stuck.is_some()) && blocks.wanted < blocks.capacity && !blocks.unstarted.is_empty() {
        blocks.wanted = blocks.capacity.min(2 * blocks.wanted);
        (blocks.timer, run.detector) = (LivelockTimer::new(run.progress_count, run.instructions), None);
    } else if stuck.as_ref().is_some_and(|detector| detector.polls_global) {
        return Some(Status::Stuck);
    } else if stuck.is_some() {
        give_up_waiting(run, blocks);
    } else if all_spin && run.polled.reads > reads && run.instructions - quiet >= SPINS[spin_limit as usize] {
        return Some(Status::Spinning);
    } else if run.instructions - busy >= longest_run && run.polled.repeats - repeats >= REPEATED_READS {
        return Some(Status::Preempted);
    }
    None
}

/// Ends the launch as deadlocked.
pub(in crate::exec) fn give_up_waiting(run: &mut Run<'_>, blocks: &Residency) {
    deadlock::report(run, blocks.residents.iter().map(|it| &it.block), blocks.unstarted.len());
}

fn review_races(run: &mut Run<'_>, residents: &mut [Resident]) {
    let mut blocks: SmallVec<[_; USUAL_BLOCKS]> =
        residents.iter_mut().map(|it| &mut it.block.state.checks).collect();
    let races = run.machine.alone().checks().on_round(run.launch.kernel, &mut blocks, run.instructions);
    run.report_races(races);
}

/// A block that is going from barrier to barrier stays in the cache for a while.
fn run_burst(run: &mut Run<'_>, resident: &mut Resident, unstarted: usize) {
    let is_due = run.detector.is_some() || run.random.u8(..resident.slowness()) == 0;
    let rounds = if is_due { run.random.u8(1..=LONGEST_BURST) } else { 0 };
    _ = (0..rounds).all(|_| run.ending.is_none() && round::run_block(run, resident, unstarted, Warps::All));
}

/// Moves the livelock detector along, and returns it if it has found the residents stuck.
fn watch_for_livelock(
    run: &mut Run<'_>,
    timer: &mut LivelockTimer,
    residents: &[Resident],
) -> Option<LivelockDetector> {
    match timer.advance(run.progress_count, run.instructions) {
        Stage::Resting => run.detector = None,
        Stage::Learning => _ = run.detector.get_or_insert_default(),
        Stage::Judging => run.detector.get_or_insert_default().is_judging = true,
        Stage::Verdict => {
            let warps = residents
                .iter()
                .flat_map(|it| it.block.warps.iter().map(|warp| (it.block.state.index, warp)));
            let runnable = warps
                .map(|(block, warp)| (run.actors.of(block, warp.index), warp.runnable()))
                .filter(|it| it.1 != 0);
            return run.detector.take().filter(|detector| detector.is_stuck(run.launch.kernel, runnable));
        }
    }
    None
}
