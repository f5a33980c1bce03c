//! What the checks do for the blocks of a cluster.

use std::mem::swap;

use rustc_hash::FxHashMap;

use super::{BlockChecks, Checks};
use crate::address::layout::ARRAYS_PER_RANK;
use crate::checks::access::Access;
use crate::checks::barriers::Mbarrier;
use crate::checks::clusters::Cluster;
use crate::checks::copies::PendingCopies;
use crate::checks::race::exits::ExitedWrites;
use crate::kernel::Scope;
use crate::lanes::{self, ALL, Lanes};
use crate::report::Misuse;
use crate::shadow::history::proxies::OrdinaryWrites;
use crate::shadow::history::{AccessEvent, History, Observer};
use crate::shadow::vector_clock::VectorClock;

/// What the checks know of a cluster's shared memory. The block that is running holds it in place of its own.
pub(crate) struct ClusterChecks {
    history: History,
    mbarriers: FxHashMap<u32, Mbarrier>,
    pending_copies: PendingCopies,
    exited_writes: ExitedWrites,
    ordinary_writes: Option<OrdinaryWrites>,
    cluster: Option<Box<Cluster>>,
}

impl ClusterChecks {
    pub fn miscounted_bytes(&self) -> Option<i64> {
        miscounted_bytes(&self.mbarriers)
    }
}

fn miscounted_bytes(mbarriers: &FxHashMap<u32, Mbarrier>) -> Option<i64> {
    let stuck = mbarriers.iter().filter(|(_, it)| it.pending == 0 && it.bytes != 0);
    stuck.min_by_key(|it| it.0).map(|it| it.1.bytes)
}

impl BlockChecks {
    /// Call this on a cluster's first block, before it runs.
    pub fn found_cluster(&mut self) -> ClusterChecks {
        let (mbarriers, pending_copies, exited_writes) = Default::default();
        let (ordinary_writes, cluster) = (self.common.ordinary_writes.take(), self.common.cluster.take());
        ClusterChecks {
            history: History::of_cluster(),
            mbarriers,
            pending_copies,
            exited_writes,
            ordinary_writes,
            cluster,
        }
    }

    /// Takes up the cluster's state, or puts it down again.
    pub fn exchange(&mut self, other: &mut ClusterChecks) {
        let own = &mut self.common;
        for cluster in [&mut own.cluster, &mut other.cluster].into_iter().flatten() {
            cluster.now = own.order.catch_up(cluster.now);
        }
        swap(&mut own.history, &mut other.history);
        swap(&mut own.mbarriers, &mut other.mbarriers);
        swap(&mut own.pending_copies, &mut other.pending_copies);
        swap(&mut own.exited_writes, &mut other.exited_writes);
        swap(&mut own.ordinary_writes, &mut other.ordinary_writes);
        swap(&mut own.cluster, &mut other.cluster);
    }

    /// The bytes that an `mbarrier` with all its arrivals still expects, which may be negative.
    pub fn miscounted_bytes(&self) -> Option<i64> {
        miscounted_bytes(&self.common.mbarriers)
    }

    /// Every thread has exited. Returns the accesses that may yet reach the block's shared memory, with their lanes.
    pub fn on_exit(&mut self) -> Vec<(AccessEvent, usize, Misuse)> {
        let (common, mut found) = (&mut self.common, Vec::new());
        let rank = common.actors.rank(common.order.first_actor);
        let is_own = |region: usize| common.cluster.is_none() || region / ARRAYS_PER_RANK == rank as usize;
        found.extend(
            common
                .pending_copies
                .bulk_in_shared(is_own)
                .map(|(copy, lane)| (copy, lane, Misuse::CopyOutlivesBlock)),
        );
        if let Some(cluster) = &mut common.cluster {
            let mut known = VectorClock::default();
            self.warps.iter_mut().for_each(|warp| known.join(&warp.order.release_warp(&mut common.order)));
            let visits = cluster.end_block(rank, &known).into_iter();
            found.extend(visits.map(|(event, lane)| (event, lane, Misuse::PeerExits(rank))));
        }
        found
    }
}

/// Checks an access to shared memory, in case it is to another block's.
#[inline(never)]
pub(super) fn visit(cluster: &mut Cluster, access: &Access<'_>, by: &Observer<'_>) -> Option<Misuse> {
    let (rank, event, span) = ((access.page.region / ARRAYS_PER_RANK) as u32, by.context.event, &access.span);
    if rank == by.actors.rank(event.actor) {
        return None;
    }
    // A copy stays in flight until its own block has waited for it.
    if access.due.is_none() {
        for lane in lanes::each(if access.is_mbarrier { span.lanes } else { 1 }) {
            let mbarrier = access.is_mbarrier.then(|| access.page_address as u32 + span.offsets[lane]);
            let threads =
                if access.is_mbarrier { 1 << lane } else { span.sole.map_or(span.lanes, |it| 1 << it) };
            cluster.note_visit(rank, (event, threads), mbarrier);
        }
    }
    let (key, thread) = (by.actors.key_of_peer(event.actor, rank), span.thread(lanes::first(span.lanes)));
    cluster.admit(event.actor, rank, || by.warp.has_acquired(by.block, thread, &[key], 1))
}

impl Checks<'_> {
    fn cluster(&mut self) -> &mut Cluster {
        self.block.cluster.as_mut().expect("the kernel names ranks")
    }

    /// A relaxed arrival releases only what a fence has.
    pub fn on_cluster_arrival(&mut self, active: Lanes, releases: bool) -> Option<Misuse> {
        let (block, warp, mut released) =
            (&mut self.block.order, &mut self.warp.order, VectorClock::default());
        match (releases, active) {
            (true, ALL) => released = warp.release_warp(block),
            (true, _) => lanes::each(active).for_each(|lane| released.join(&warp.release_lane(block, lane))),
            (false, _) => warp.add_fenced(active, Scope::Cluster, &mut released),
        }
        let actor = warp.actor;
        self.cluster().arrive(actor, active, &released)
    }

    /// Returns whether the lanes may go on.
    pub fn on_cluster_wait(&mut self, active: Lanes) -> Result<bool, Misuse> {
        let actor = self.warp.order.actor;
        let is_over = self.cluster().wait(actor, active)?;
        if is_over {
            let complete = self.cluster().complete.clone();
            self.warp.order.acquire_lanes(active, &complete);
        }
        Ok(is_over)
    }

    pub fn on_cluster_exit(&mut self, active: Lanes) {
        let actor = self.warp.order.actor;
        self.cluster().exit(actor, active);
    }
}
