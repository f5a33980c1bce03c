//! The one seam between execution and the checks that watch it.
//!
//! Execution owns a [`LaunchChecks`], and a [`BlockChecks`] for each resident block, and sees into neither.
//! For one warp's operation it borrows them as [`Checks`], and says what happens:
//!
//! | Event | Method |
//! | --- | --- |
//! | A warp is about to touch a page | [`Checks::on_access`], or its shortcut [`BlockChecks::on_quiet_read`] |
//! | A strong read or any write has been done | [`Checks::on_observe`], [`Checks::on_publish`] |
//! | A fence, a warp barrier, or a wait for copies | [`Checks::on_sync`] |
//! | An operation on an `mbarrier` object | [`Checks::on_mbarrier`] |
//! | Warps meet at a block's barrier | [`BlockChecks::on_arrive`], [`BlockChecks::on_barrier`] |
//! | The scheduler has been round its blocks | [`LaunchChecks::on_round`] |
//! | A block or the launch ends | [`LaunchChecks::on_block_end`], [`LaunchChecks::on_launch_end`] |
//!
//! Races come back as data from the last three, since most wait to see what becomes of a value.

mod access;
mod sync;

use rustc_hash::FxHashMap;

use super::barriers::PhasedBarrier;
use super::copies::Flights;
pub(crate) use super::ordering::Actors;
use super::ordering::{BlockOrder, Release, Releases, WarpOrder};
use super::race::exits::Orphans;
use super::race::sightings::Sightings;
use super::race::uses::{Judge, Trail, Verdict};
use super::race::{Conflict, Event, History, Tallies};
use crate::kernel::Kernel;
use crate::lanes::{Lanes, Plane};
use crate::memory::{Memory, Page, PageId, SharedMemory};
pub(crate) use access::Access;
pub(crate) use sync::Sync;

/// What the checks know of the running launch. It is kept between launches only for its capacity.
pub(crate) struct LaunchChecks {
    /// Of global memory.
    history: History,
    releases: Releases,
    /// The allocation and index of each global page that the launch has touched.
    touched: Vec<(usize, usize)>,
    judge: Judge,
    spare_histories: Vec<History>,
}

pub(crate) struct BlockChecks {
    common: Common,
    warps: Vec<WarpChecks>,
    /// By warp.
    trails: Vec<Trail>,
    is_recording: bool,
}

/// What belongs to no one warp of a block.
struct Common {
    actors: Actors,
    /// Of shared memory.
    history: History,
    order: BlockOrder,
    releases: Releases,
    /// By shared address.
    phased: FxHashMap<u32, PhasedBarrier>,
    flights: Flights,
    orphans: Orphans,
    sightings: Sightings,
    /// Scratch for one access.
    conflicts: Vec<Conflict>,
    races: Tallies,
}

struct WarpChecks {
    order: WarpOrder,
    /// How many groups of ordinary and of bulk copies each lane has committed.
    committed: [Plane; 2],
    /// Those that were alive at the block's last barrier.
    present: Lanes,
}

/// The checks, for one warp's operation.
pub(crate) struct Checks<'c> {
    /// Absent while the block runs ahead, when it touches only shared memory.
    global: Option<(&'c mut Memory, &'c mut LaunchChecks)>,
    shared: &'c mut SharedMemory,
    block: &'c mut Common,
    warp: &'c mut WarpChecks,
}

/// What a warp was ordered after at some moment, for checking a plain access of that moment later.
pub(crate) struct Knowledge(BlockOrder, WarpOrder);

impl Knowledge {
    /// Whether it has a table for each lane.
    pub fn is_large(&self) -> bool {
        !self.1.is_alike_in_all_lanes()
    }
}

impl LaunchChecks {
    pub fn new() -> Self {
        let (releases, touched, judge, spare_histories) = Default::default();
        Self { history: History::new(false), releases, touched, judge, spare_histories }
    }

    /// `threads` gives the lanes of each warp, and `instructions` how many the launch has run.
    pub fn on_block_start(
        &mut self,
        kernel: &Kernel,
        (actors, index): (Actors, u32),
        threads: impl Iterator<Item = Lanes>,
        instructions: u64,
    ) -> BlockChecks {
        let first_actor = index * actors.per_block;
        let warp =
            |(actor, present)| WarpChecks { order: WarpOrder::new(actor), committed: [[0; 32]; 2], present };
        let common = Common {
            actors,
            history: self.spare_histories.pop().unwrap_or_else(|| History::new(true)),
            order: BlockOrder::new(first_actor),
            releases: Releases::default(),
            phased: FxHashMap::default(),
            flights: Flights::default(),
            orphans: Orphans::default(),
            sightings: Sightings::default(),
            conflicts: Vec::new(),
            races: Tallies::default(),
        };
        let warps = (first_actor..).zip(threads).map(warp).collect();
        let mut block = BlockChecks { common, warps, trails: Vec::new(), is_recording: false };
        self.choose_recording(&mut block, kernel, instructions);
        block
    }

    /// Returns the races that can now be judged.
    pub fn on_round(
        &mut self,
        kernel: &Kernel,
        blocks: &mut [&mut BlockChecks],
        instructions: u64,
    ) -> Vec<Verdict> {
        for block in blocks.iter_mut() {
            self.judge.receive(std::mem::take(&mut block.common.races), block.common.actors);
        }
        let count = blocks.len();
        for block in blocks.iter_mut() {
            self.judge.review(kernel, block.index(), &mut block.trails, count);
        }
        self.judge.review_ended(kernel, |index| blocks.iter().any(|block| block.index() == index));
        blocks.iter_mut().for_each(|block| self.choose_recording(block, kernel, instructions));
        self.judge.take_verdicts()
    }

    fn choose_recording(&mut self, block: &mut BlockChecks, kernel: &Kernel, instructions: u64) {
        let is_wanted = self.judge.wants_trails(kernel, block.index(), instructions);
        if is_wanted && !block.is_recording {
            self.judge.start_trails(&mut block.trails, block.warps.len());
        }
        block.is_recording = is_wanted;
    }

    /// Returns a bulk copy that still uses the block's shared memory, with its lane.
    pub fn on_block_end(&mut self, kernel: &Kernel, block: BlockChecks) -> Option<(Event, usize)> {
        let (index, BlockChecks { mut common, trails, .. }) = (block.index(), block);
        self.judge.receive(common.races, common.actors);
        self.judge.keep_trails(kernel, index, trails);
        common.history.clear();
        self.spare_histories.push(common.history);
        common.flights.bulk_in_shared()
    }

    /// Returns the remaining races, and the pages that were touched.
    pub fn on_launch_end(&mut self, kernel: &Kernel) -> (Vec<Verdict>, Vec<(usize, usize)>) {
        self.history.clear();
        self.releases = Releases::default();
        (self.judge.finish(kernel), std::mem::take(&mut self.touched))
    }

    pub fn is_full(&self) -> bool {
        self.history.is_full()
    }

    pub fn touched_pages(&self) -> usize {
        self.touched.len()
    }

    /// The bytes that its tables take when they next double. A hash table keeps its old entries meanwhile.
    pub fn growth(&self) -> usize {
        self.history.growth() + 3 * self.releases.capacity() * size_of::<(u64, Release)>()
    }

    /// Frees what is kept between launches only for speed.
    pub fn shed(&mut self) {
        self.history.release();
        (self.judge, self.spare_histories) = Default::default();
    }
}

impl BlockChecks {
    #[inline(always)]
    pub fn for_warp<'c>(
        &'c mut self,
        warp: u32,
        shared: &'c mut SharedMemory,
        global: Option<(&'c mut Memory, &'c mut LaunchChecks)>,
    ) -> Checks<'c> {
        Checks { global, shared, block: &mut self.common, warp: &mut self.warps[warp as usize] }
    }

    fn index(&self) -> u32 {
        self.common.actors.locate(self.common.order.first_actor).0
    }

    /// Where a warp must record the operations that it runs, if it must.
    #[inline(always)]
    pub fn trail(&mut self, warp: u32) -> Option<&mut Trail> {
        self.is_recording.then(|| &mut self.trails[warp as usize])
    }

    /// The stamp of the block's last barrier.
    #[inline(always)]
    pub fn floor(&self) -> u32 {
        self.common.order.floor
    }

    pub fn knowledge(&self, warp: u32) -> Knowledge {
        Knowledge(self.common.order.clone(), self.warps[warp as usize].order.knowledge())
    }

    /// Takes a warp back to an earlier moment, or forward again.
    pub fn swap_knowledge(&mut self, warp: u32, other: &mut Knowledge) {
        std::mem::swap(&mut self.common.order, &mut other.0);
        std::mem::swap(&mut self.warps[warp as usize].order, &mut other.1);
    }

    pub fn is_full(&self) -> bool {
        self.common.order.is_nearly_spent()
    }

    /// How many asynchronous copies have not been waited for.
    pub fn pending_copies(&self) -> usize {
        self.common.flights.len()
    }
}

/// A page, and the history that its accesses go in.
#[inline(always)]
fn page_and_history<'p>(
    global: &'p mut Option<(&mut Memory, &mut LaunchChecks)>,
    (shared, history): (&'p mut SharedMemory, &'p mut History),
    id: PageId,
) -> (&'p mut Page, &'p mut History) {
    if id.shared {
        return (shared.page(id.region, id.index), history);
    }
    let (memory, launch) = global.as_mut().expect("global memory is checked while nothing runs ahead");
    (memory.page(id.region, id.index), &mut launch.history)
}
