//! The rules of a cluster: its barrier, and when one block may use another's shared memory.
//!
//! A peer is known to have started once a cluster barrier has completed. It is known to be alive during an access
//! if it cannot exit until after it: one of its threads is ordered after the access, or waits at a barrier that
//! the access's thread reaches only later. So neither fault depends on the schedule.

use rustc_hash::FxHashMap;

use crate::address::layout::MAX_RANKS;
use crate::lanes::{self, Lanes};
use crate::report::Misuse;
use crate::shadow::history::AccessEvent;
use crate::shadow::ordering::{Actors, Releases};
use crate::shadow::vector_clock::VectorClock;

#[derive(Clone, Copy, Default)]
struct WarpAccesses {
    alive: Lanes,
    /// Those that have arrived in the present phase, and those that have not waited since they last arrived.
    arrived: Lanes,
    owing: Lanes,
}

/// A warp's latest access to one peer.
struct PeerAccess {
    event: AccessEvent,
    threads: Lanes,
    /// The first phase of the barrier at which its threads arrive after it.
    phase: u32,
}

pub(crate) struct Cluster {
    actors: Actors,
    /// Its blocks share a clock, since one of them stamps the end of another's copy.
    pub now: u32,
    pub releases: Releases,
    /// By actor, from the cluster's first.
    warps: Vec<WarpAccesses>,
    phase: u32,
    /// What has been released to the present phase, and to those that are complete.
    barrier_arrivals: VectorClock,
    pub complete: VectorClock,
    /// By rank, how many phases any thread of the block has waited for.
    waited: [u32; MAX_RANKS as usize],
    exited: u32,
    /// By the peer's rank, the visitor, and the address if it is that of an `mbarrier`.
    visits: FxHashMap<(u32, u32, Option<u32>), PeerAccess>,
}

impl Cluster {
    /// `threads` gives the lanes of each warp of one block.
    pub fn new(actors: Actors, threads: impl Iterator<Item = Lanes>) -> Self {
        let block: Vec<_> = threads.map(|alive| WarpAccesses { alive, ..WarpAccesses::default() }).collect();
        let (releases, barrier_arrivals, complete, waited, visits) = Default::default();
        let warps = block.repeat((actors.per_cluster / actors.per_block) as usize);
        Self {
            actors,
            now: 0,
            releases,
            warps,
            phase: 0,
            barrier_arrivals,
            complete,
            waited,
            exited: 0,
            visits,
        }
    }

    fn warp(&mut self, actor: u32) -> &mut WarpAccesses {
        &mut self.warps[(actor % self.actors.per_cluster) as usize]
    }

    pub fn arrive(&mut self, actor: u32, active: Lanes, released: &VectorClock) -> Option<Misuse> {
        self.barrier_arrivals.join(released);
        let warp = self.warp(actor);
        let is_repeated = warp.owing & active != 0;
        (warp.arrived, warp.owing) = (warp.arrived | active, warp.owing | active);
        self.advance();
        is_repeated.then_some(Misuse::UnpairedClusterBarrier)
    }

    /// The barrier does not wait for threads that have exited.
    pub fn exit(&mut self, actor: u32, active: Lanes) {
        self.warp(actor).alive &= !active;
        self.advance();
    }

    fn advance(&mut self) {
        if self.warps.iter().all(|it| it.alive & !it.arrived == 0) {
            self.warps.iter_mut().for_each(|it| it.arrived = 0);
            self.phase += 1;
            self.complete.join(&std::mem::take(&mut self.barrier_arrivals));
        }
    }

    /// Returns whether the lanes may go on.
    pub fn wait(&mut self, actor: u32, active: Lanes) -> Result<bool, Misuse> {
        let warp = self.warp(actor);
        if active & !warp.owing != 0 {
            return Err(Misuse::UnpairedClusterBarrier);
        }
        let is_over = warp.arrived & active == 0;
        if is_over {
            warp.owing &= !active;
            self.waited[self.actors.rank(actor) as usize] = self.phase;
        }
        Ok(is_over)
    }

    /// The rule that an access to another block breaks. `has_heard` says whether it is ordered after one of that
    /// block's barriers.
    pub fn admit(&self, actor: u32, rank: u32, has_heard: impl FnOnce() -> bool) -> Option<Misuse> {
        if self.waited[self.actors.rank(actor) as usize] == 0 && !has_heard() {
            Some(Misuse::PeerNotStarted(rank))
        } else {
            (self.exited >> rank & 1 != 0).then_some(Misuse::PeerExits(rank))
        }
    }

    pub fn note_visit(&mut self, rank: u32, (event, threads): (AccessEvent, Lanes), mbarrier: Option<u32>) {
        let phase = self.phase + u32::from(self.warp(event.actor).arrived & threads != 0);
        self.visits.insert((rank, event.actor, mbarrier), PeerAccess { event, threads, phase });
    }

    /// A wait at an `mbarrier` has ended, so the peers' operations on it have come, even the relaxed ones.
    pub fn note_wait(&mut self, mbarrier: u32) {
        self.visits.retain(|key, _| key.2 != Some(mbarrier));
    }

    /// A block ends, whose threads have between them acquired `known`. Returns the accesses that it may not
    /// outlive, each with a lane.
    pub fn end_block(&mut self, rank: u32, known: &VectorClock) -> Vec<(AccessEvent, usize)> {
        self.exited |= 1 << rank;
        let (actors, waited) = (self.actors, self.waited[rank as usize]);
        let unordered = |PeerAccess { event, threads, phase }| {
            let is_known = |lane| event.keys(actors, lane).iter().any(|&key| event.stamp <= known.get(key));
            lanes::each(threads).find(|&lane| waited <= phase && !is_known(lane)).map(|lane| (event, lane))
        };
        let mut found: Vec<_> =
            self.visits.extract_if(|key, _| key.0 == rank).filter_map(|it| unordered(it.1)).collect();
        found.sort_by_key(|it| (it.0.actor, it.0.site));
        found
    }
}
