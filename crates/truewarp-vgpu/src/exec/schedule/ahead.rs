//! Runs the blocks of a long launch on several threads, to the same effect as on one.
//!
//! The launch advances in *steps*. First every resident block *runs ahead*, with the machine shared
//! and unchanging, until it needs more than its own state and its journal. Then the journals are
//! replayed, a page to a thread, and the warps that were held up take turns on the launch's own.
//!
//! A block that runs ahead cannot acquire anything from another. So a store that it does not see, for
//! being in another's journal, races with its load, and the replay says so.
//!
//! The steps depend on the seed and on counts of instructions, and never on the number of threads.

use super::round::{Resident, Warps};
use super::workers::WorkerPool;
use super::{replay, round};
use crate::checks::progress::ProgressCount;
use crate::exec::state::Run;
use crate::exec::state::journal::Journal;
use crate::exec::state::machine_access::MachineAccess;
use crate::kernel::Reach;
use crate::modules::{Ending, KernelError};

/// A launch runs this many instructions, or about a millisecond, before its first step.
const FIRST_TRY: u64 = 1 << 16;
/// A block stops running ahead after this many, so that the others are not left waiting.
const LONGEST_SPECULATION: u64 = 1 << 16;
/// Held warps get up to this many turns, so that an exchange such as a look-back takes few steps.
const SWEEPS: usize = 8;
/// A held block takes at least one sweep in this many, on average, since a look-back waits for the slowest.
const HELD_SLOWNESS: u8 = 2;
/// What a step, and an access in a journal, cost the launch's own thread, in instructions.
const STEP_COST: u64 = 2048;
const ACCESS_COST: u64 = 7;
/// What it is spared by each check of shared memory that runs ahead.
const CHECK_GAIN: u64 = 8;
/// Fewer accesses than this are replayed sooner than other threads wake.
const FEWEST_SHARED: usize = 256;
const FIRST_CREDIT: u64 = 4 * STEP_COST;
const MOST_CREDIT: u64 = 64 * STEP_COST;

/// Says when to take steps. A kernel that does little but access global memory is quicker without.
pub(in crate::exec) struct ParallelismHeuristic {
    /// The count of instructions from which steps are taken.
    from: u64,
    /// How far what has run ahead lately exceeds its cost.
    credit: u64,
}

impl ParallelismHeuristic {
    pub fn new() -> Self {
        Self { from: FIRST_TRY, credit: FIRST_CREDIT }
    }

    pub fn is_good(&self, instructions: u64) -> bool {
        instructions >= self.from
    }

    fn settle(&mut self, gain: u64, cost: u64, instructions: u64) {
        *self = match (self.credit + gain).checked_sub(cost) {
            Some(credit) => Self { credit: credit.min(MOST_CREDIT), ..*self },
            None => Self { from: instructions.saturating_mul(4), credit: FIRST_CREDIT },
        };
    }
}

/// A block's part in a step.
struct Speculation<'r> {
    resident: &'r mut Resident,
    journal: Box<Journal>,
    seed: u64,
    /// The launch's own, as this block alone has moved them on.
    instructions: u64,
    progress_count: ProgressCount,
    ending: Option<Result<Ending, KernelError>>,
    tracked: u64,
}

pub(in crate::exec) fn step(
    run: &mut Run<'_>,
    residents: &mut [Resident],
    unstarted: usize,
    workers: &WorkerPool,
    heuristic: &mut ParallelismHeuristic,
) {
    let (instructions, progress_count) = (run.instructions, run.progress_count);
    let mut speculations: Vec<_> = (residents.iter_mut())
        .map(|resident| {
            let journal =
                run.machine.alone().spare_journals.pop().unwrap_or_else(|| Box::new(Journal::new()));
            Speculation {
                resident,
                journal,
                seed: run.random.u64(..),
                instructions,
                progress_count,
                ending: None,
                tracked: 0,
            }
        })
        .collect();
    let (machine, launch, workspace) = (&*run.machine, run.launch, run.workspace);
    workers.for_each(&mut speculations, |speculation| {
        speculation.journal.clear();
        let access = MachineAccess::Ahead(machine, &mut speculation.journal);
        let fresh = Run::new(access, launch, workspace, fastrand::Rng::with_seed(speculation.seed));
        let mut run = Run { instructions, progress_count, ..fresh };
        run_ahead(&mut run, speculation.resident, unstarted);
        let Run { instructions, progress_count, ending, tracked, sites, .. } = run;
        (speculation.instructions, speculation.progress_count, speculation.ending, speculation.tracked) =
            (instructions, progress_count, ending, tracked);
        let summary = speculation.resident.block.state.checks.summary();
        speculation.journal.index(summary, |trace, pc| sites.number(&launch.kernel.sites, trace, pc));
    });

    let accesses: usize = speculations.iter().map(|speculation| speculation.journal.accesses()).sum();
    let is_worth_sharing = accesses >= FEWEST_SHARED && run.machine.config.shortcuts;
    let mut left = (is_worth_sharing && speculations.iter().all(|speculation| speculation.ending.is_none()))
        .then(|| {
            let journals = speculations.iter().map(|speculation| {
                (&*speculation.journal, speculation.resident.block.state.checks.summary())
            });
            replay::replay_by_page(run, &Vec::from_iter(journals), workers).into_iter()
        });
    let (mut gain, mut cost) = (0, STEP_COST);
    for mut speculation in speculations {
        gain += speculation.instructions - instructions + CHECK_GAIN * speculation.tracked;
        cost += ACCESS_COST * speculation.journal.accesses() as u64;
        run.instructions += speculation.instructions - instructions;
        run.progress_count.advance_as(progress_count, speculation.progress_count);
        // Blocks that have run on past the end of the launch are not heard.
        if run.ending.is_none() {
            run.machine.log().take_over(&mut speculation.journal.log);
            run.machine.profile().take_over(&mut speculation.journal.profile);
            let (all, block) = (0..speculation.journal.accesses(), &mut speculation.resident.block);
            match left.as_mut().and_then(Iterator::next) {
                Some(groups) => replay::replay(run, &mut speculation.journal, groups, block),
                None => replay::replay(run, &mut speculation.journal, all, block),
            }
            run.machine.alone().spare_journals.push(speculation.journal);
            run.ending = run.ending.take().or(speculation.ending);
            round::check_room(run, &speculation.resident.block.state);
        }
    }
    heuristic.settle(gain, cost, run.instructions);
    run.runs_held_warps = true;
    (0..SWEEPS).for_each(|_| run_held(run, residents, unstarted));
    run.runs_held_warps = false;
}

fn run_held(run: &mut Run<'_>, residents: &mut [Resident], unstarted: usize) {
    for resident in residents.iter_mut().filter(|it| it.block.is_held()) {
        if run.ending.is_none() && run.random.u8(..resident.slowness().min(HELD_SLOWNESS)) == 0 {
            round::run_block(run, resident, unstarted, Warps::Held);
        }
    }
}

fn run_ahead(run: &mut Run<'_>, resident: &mut Resident, unstarted: usize) {
    let end = run.instructions + LONGEST_SPECULATION;
    loop {
        round::run_block(run, resident, unstarted, Warps::All);
        let is_stopped = resident.block.is_held() || !run.machine.permits(Reach::Journal);
        let is_over = run.ending.is_some() || resident.block.has_ended();
        if is_stopped || is_over || run.instructions >= end {
            return;
        }
    }
}
