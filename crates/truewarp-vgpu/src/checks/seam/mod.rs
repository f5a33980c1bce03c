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
//! | A proxy fence, or a step of a `wgmma` | [`Checks::on_proxy_fence`], and the methods in `warpgroups` |
//! | A cluster's barrier, or the exit of a block's last thread | The methods in `clusters` |
//! | Warps meet at a block's barrier | [`BlockChecks::on_arrive`], [`BlockChecks::on_barrier`] |
//! | The scheduler has been round its blocks | [`LaunchChecks::on_round`] |
//! | A block or the launch ends | [`LaunchChecks::on_block_end`], [`LaunchChecks::on_launch_end`] |
//! | Postponed accesses are checked on several threads | The methods in `by_page` |
//! | The launch pauses, or goes on | [`LaunchChecks::on_pause`], [`LaunchChecks::on_resume`] |
//!
//! Races come back as data from a round or an end, since most wait to see what becomes of a value.

mod access;
mod by_page;
mod clusters;
mod sync;
mod warpgroups;

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::barriers::Mbarrier;
use super::clusters::Cluster;
use super::copies::PendingCopies;
use super::overlap::{LaunchOrder, Overlap};
use super::race::RaceCounts;
use super::race::exits::ExitedWrites;
use super::race::observed_writes::ObservedWrites;
use super::race::uses::{Trail, UseAnalysis, Verdict};
use super::warpgroups::WarpgroupState;
use crate::address::PageId;
use crate::kernel::Kernel;
use crate::lanes::{LaneVector, Lanes};
use crate::memory::{Memory, Page, SharedMemory};
use crate::shadow::history::global::GlobalHistory;
use crate::shadow::history::proxies::OrdinaryWrites;
use crate::shadow::history::{Conflict, History};
pub(crate) use crate::shadow::ordering::Actors;
use crate::shadow::ordering::{BlockOrder, Release, Releases, WarpOrder};
use crate::shadow::streams::StreamConflict;
use crate::shadow::vector_clock::VectorClock;
pub(crate) use by_page::{BlockSummary, LentPage};
pub(crate) use clusters::ClusterChecks;
pub(crate) use sync::Sync;
pub(crate) use warpgroups::GroupArrival;

/// What the checks know of one launch.
pub(crate) struct LaunchChecks {
    global: GlobalHistory,
    releases: Releases,
    /// The allocation and index of each global page that it has touched since it last paused.
    touched: Vec<(usize, usize)>,
    overlap: Overlap,
    /// What `griddepcontrol.wait` acquires.
    prerequisites: VectorClock,
    judge: UseAnalysis,
    spare_histories: Vec<History>,
}

/// What one launch leaves to the next, only for its capacity.
#[derive(Default)]
pub(crate) struct SpareChecks {
    pub global: Option<GlobalHistory>,
    judge: UseAnalysis,
    histories: Vec<History>,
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
    mbarriers: FxHashMap<u32, Mbarrier>,
    pending_copies: PendingCopies,
    exited_writes: ExitedWrites,
    /// Only for a kernel that uses the asynchronous proxy.
    ordinary_writes: Option<OrdinaryWrites>,
    /// Empty until a warp needs its own.
    warpgroups: Vec<WarpgroupState>,
    /// Only for a kernel that names ranks.
    cluster: Option<Box<Cluster>>,
    observed_writes: ObservedWrites,
    /// Scratch for one access.
    conflicts: Vec<Conflict>,
    races: RaceCounts,
    prerequisites: VectorClock,
    /// Whether it has let dependent launches start, and whether it had waited for its own prerequisites by then.
    has_triggered: bool,
    waits_first: bool,
    reaches_system: bool,
}

struct WarpChecks {
    order: WarpOrder,
    /// How many groups of ordinary and of bulk copies each lane has committed.
    committed: [LaneVector; 2],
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
pub(crate) struct OrderSnapshot(BlockOrder, WarpOrder);

impl OrderSnapshot {
    /// Whether it has a table for each lane.
    pub fn is_large(&self) -> bool {
        !self.1.is_alike_in_all_lanes()
    }
}

impl LaunchChecks {
    pub fn new(launch_order: LaunchOrder, spare: SpareChecks) -> Self {
        let mut global = spare.global.unwrap_or_default();
        global.clear();
        Self {
            global,
            releases: Releases::default(),
            touched: Vec::new(),
            prerequisites: launch_order.full.clock_beyond(&launch_order.start),
            overlap: Overlap { launch_order, stream_conflicts: Vec::new() },
            judge: spare.judge,
            spare_histories: spare.histories,
        }
    }

    #[inline(always)]
    fn enrol(&mut self, id: PageId, page: &mut Page) -> bool {
        let is_new = self.global.enrol(id, &mut page.history_index);
        if is_new {
            self.touched.push((id.region, id.index));
            page.uses.contest(|other| self.overlap.launch_order.is_concurrent(other));
        }
        is_new
    }

    pub fn launch_order(&mut self) -> &mut LaunchOrder {
        &mut self.overlap.launch_order
    }

    /// Call this before it first runs, too. No launch has had this `generation`.
    pub fn on_resume(&mut self, generation: u64) {
        if let Some(publication) = &self.overlap.launch_order.segment.publication {
            let published = &mut *publication.state.lock();
            if let (Some(global), Some(releases)) = (published.history.take(), published.releases.take()) {
                (self.global, self.releases) = (global, releases);
            }
        }
        self.global.resume(generation);
    }

    /// Hands its history to whatever may synchronise with it, if `is_needed` or it has released something.
    /// Returns the pages that it has touched since it last paused.
    pub fn on_pause(&mut self, is_needed: bool) -> Vec<(usize, usize)> {
        let LaunchOrder { segment, learned, reaches_system, .. } = &self.overlap.launch_order;
        if let Some(publication) = &segment.publication {
            let published = &mut *publication.state.lock();
            published.learned.join(learned);
            published.reaches_system = *reaches_system;
            published.history =
                (is_needed || !self.releases.is_empty()).then(|| std::mem::take(&mut self.global));
            published.releases = Some(std::mem::take(&mut self.releases));
        }
        std::mem::take(&mut self.touched)
    }

    /// The races with other work since this was last called.
    pub fn take_stream_conflicts(&mut self) -> Vec<(PageId, StreamConflict)> {
        std::mem::take(&mut self.overlap.stream_conflicts)
    }

    pub fn into_spare(self) -> SpareChecks {
        let global = Some(self.global).filter(GlobalHistory::is_used);
        SpareChecks { global, judge: self.judge, histories: self.spare_histories }
    }

    /// `threads` gives the lanes of each warp, and `instructions` how many the launch has run.
    pub fn on_block_start(
        &mut self,
        kernel: &Kernel,
        (actors, index): (Actors, u32),
        threads: impl Iterator<Item = Lanes> + Clone,
        instructions: u64,
    ) -> BlockChecks {
        let first_actor = index * actors.per_block;
        let warp = |(actor, present)| WarpChecks {
            order: WarpOrder::new(actors.launch, actor),
            committed: [[0; 32]; 2],
            present,
        };
        let common = Common {
            actors,
            history: self.spare_histories.pop().unwrap_or_else(|| History::new(true)),
            order: BlockOrder::new(actors.launch, first_actor, self.overlap.launch_order.inherited.clone()),
            releases: Releases::default(),
            mbarriers: FxHashMap::default(),
            pending_copies: PendingCopies::default(),
            exited_writes: ExitedWrites::default(),
            ordinary_writes: kernel.features.proxies.then(OrdinaryWrites::default),
            warpgroups: Vec::new(),
            cluster: (kernel.features.ranks && actors.rank(first_actor) == 0)
                .then(|| Box::new(Cluster::new(actors, threads.clone()))),
            observed_writes: ObservedWrites::default(),
            conflicts: Vec::new(),
            races: RaceCounts::default(),
            prerequisites: self.prerequisites.clone(),
            has_triggered: false,
            waits_first: false,
            reaches_system: false,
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
            self.overlap.launch_order.reaches_system |= block.common.reaches_system;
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

    pub fn on_block_end(&mut self, kernel: &Kernel, block: BlockChecks) {
        let (index, BlockChecks { mut common, trails, .. }) = (block.index(), block);
        self.judge.receive(common.races, common.actors);
        self.judge.keep_trails(kernel, index, trails);
        self.overlap.launch_order.waits_first |= common.waits_first;
        self.overlap.launch_order.reaches_system |= common.reaches_system;
        common.history.clear();
        self.spare_histories.push(common.history);
    }

    /// Returns the remaining races.
    pub fn on_launch_end(&mut self, kernel: &Kernel) -> Vec<Verdict> {
        self.judge.finish(kernel)
    }

    pub fn is_full(&self) -> bool {
        self.global.history.is_full()
    }

    /// Since it last paused.
    pub fn touched_allocations(&self) -> Vec<usize> {
        BTreeSet::from_iter(self.touched.iter().map(|&(allocation, _)| allocation)).into_iter().collect()
    }

    pub fn touched_pages(&self) -> usize {
        self.touched.len()
    }

    /// The bytes that its tables take when they next double. A hash table keeps its old entries meanwhile.
    pub fn growth(&self) -> usize {
        self.global.history.growth() + 3 * self.releases.capacity() * size_of::<(u64, Release)>()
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

    pub fn knowledge(&self, warp: u32) -> OrderSnapshot {
        OrderSnapshot(self.common.order.clone(), self.warps[warp as usize].order.knowledge())
    }

    /// Takes a warp back to an earlier moment, or forward again.
    pub fn swap_knowledge(&mut self, warp: u32, other: &mut OrderSnapshot) {
        std::mem::swap(&mut self.common.order, &mut other.0);
        std::mem::swap(&mut self.warps[warp as usize].order, &mut other.1);
    }

    pub fn is_full(&self) -> bool {
        self.common.order.is_nearly_spent()
    }

    /// How many asynchronous copies have not been waited for.
    pub fn pending_copies(&self) -> usize {
        self.common.pending_copies.len()
    }
}

/// A page with a valid history index, the history that its accesses go in, and whether it is a global page that the
/// launch has not touched since it last paused.
#[inline(always)]
fn enrol<'p>(
    global: &'p mut Option<(&mut Memory, &mut LaunchChecks)>,
    (shared, history): (&'p mut SharedMemory, &'p mut History),
    id: PageId,
) -> (&'p mut Page, &'p mut History, bool) {
    if id.shared {
        let page = shared.page(id.region, id.index);
        history.enrol(&mut page.history_index);
        return (page, history, false);
    }
    let (memory, launch) = global.as_mut().expect("global memory is checked while nothing runs ahead");
    let page = memory.page(id.region, id.index);
    let is_new = launch.enrol(id, page);
    (page, &mut launch.global.history, is_new)
}
