//! What the checks do when threads synchronise.

use super::{BlockChecks, Checks, enrol};
use crate::alu::Value;
use crate::checks::barriers::{BarrierArrivals, Mbarrier};
use crate::checks::copies::Batch;
use crate::kernel::{Dependency, Fence, MbarrierOp, ProxyFence, Scope};
use crate::lanes::{self, ALL, Lanes};
use crate::memory::SharedMemory;
use crate::report::Misuse;
use crate::shadow::history::{AccessContext, AccessEvent};
use crate::shadow::vector_clock::{Proxy, VectorClock};

/// How some lanes of one warp synchronise.
pub(crate) enum Sync {
    Fence(Fence),
    Dependency {
        dependency: Dependency,
        alive: Lanes,
    },
    WarpBarrier {
        alive: Lanes,
    },
    CommitCopies {
        bulk: bool,
    },
    /// For all but the latest `spared` groups.
    WaitForCopies {
        bulk: bool,
        spared: u16,
        only_reads: bool,
    },
}

impl Checks<'_> {
    #[inline(always)]
    pub fn on_sync(&mut self, sync: Sync, active: Lanes) {
        match sync {
            Sync::Fence(fence) => {
                self.block.reaches_system |= fence.releases && fence.scope == Scope::System;
                self.warp.order.fence(&mut self.block.order, active, fence);
            }
            Sync::Dependency { dependency: Dependency::LaunchDependents, .. } => {
                self.block.has_triggered = true
            }
            Sync::Dependency { dependency: Dependency::Wait, alive } => {
                self.block.waits_first |= !self.block.has_triggered;
                match alive & !active {
                    0 => self.warp.order.acquire_warp(&self.block.prerequisites),
                    _ => lanes::each(active)
                        .for_each(|lane| self.warp.order.acquire_lane(lane, &self.block.prerequisites)),
                }
            }
            Sync::WarpBarrier { alive } => self.warp.order.warp_barrier(&mut self.block.order, active, alive),
            Sync::CommitCopies { bulk } => {
                let committed = &mut self.warp.committed[usize::from(bulk)];
                lanes::each(active).for_each(|lane| committed[lane] = committed[lane].wrapping_add(1));
            }
            Sync::WaitForCopies { bulk, spared, only_reads } => {
                let (actor, committed) = (self.warp.order.actor, self.warp.committed[usize::from(bulk)]);
                self.land(|batch| {
                    let is_ours = batch.event.actor == actor && batch.due.bulk_group == Some(bulk);
                    if !is_ours || only_reads && batch.event.kind.writes() {
                        return 0;
                    }
                    let is_due =
                        |lane: usize| committed[lane].wrapping_sub(batch.groups[lane]) > spared.into();
                    active & lanes::select(is_due)
                });
            }
        }
    }

    /// A thread launches a kernel. Returns what that comes after.
    pub fn on_child(&mut self, lane: usize) -> VectorClock {
        let mut vector_clock = self.warp.order.release_lane(&mut self.block.order, lane);
        vector_clock.raise(self.block.actors.launch_key(), 1);
        vector_clock
    }

    /// `map` is the address that an acquire names.
    pub fn on_proxy_fence(&mut self, fence: ProxyFence, map: u64, active: Lanes) {
        let file = |known: VectorClock| match fence {
            ProxyFence::Shared => known.filed_under(Proxy::SHARED),
            ProxyFence::Global => known.filed_under(Proxy::GLOBAL),
            ProxyFence::ReleaseMaps => known.filed_under(Proxy::MAPS),
            ProxyFence::AcquireMap => known.through(Proxy::MAPS).filed_under(Proxy::map(map)),
        };
        let (block, warp) = (&mut self.block.order, &mut self.warp.order);
        if active == ALL {
            let fenced = file(warp.release_warp(block));
            return warp.acquire_warp(&fenced);
        }
        for lane in lanes::each(active) {
            let fenced = file(warp.release_lane(block, lane));
            warp.acquire_lane(lane, &fenced);
        }
    }

    pub fn is_mbarrier(&self, address: u32) -> bool {
        self.block.mbarriers.contains_key(&address)
    }

    /// An object's state is opaque, so it is kept here and not in shared memory. Returns the operation's
    /// result, and the rule of PTX that it breaks. Only a test can be made by several lanes.
    pub fn on_mbarrier(
        &mut self,
        operation: MbarrierOp,
        alike: Lanes,
        address: u32,
        value: u32,
    ) -> (u64, Option<Misuse>) {
        let (block, order, lane) = (&mut *self.block, &mut self.warp.order, lanes::first(alike));
        let barrier = block.mbarriers.entry(address).or_default();
        let (phase, state) = (barrier.phase, u64::join(barrier.phase, barrier.pending as u32));
        let misuse = barrier.objection(operation, value);
        match operation {
            MbarrierOp::Initialise => *barrier = Mbarrier::new(value),
            MbarrierOp::Invalidate => _ = block.mbarriers.remove(&address),
            MbarrierOp::Arrive { releases, drops, .. } => {
                if releases {
                    barrier.barrier_arrivals.join(&order.release_lane(&mut block.order, lane));
                }
                barrier.expected -= if drops { i64::from(value) } else { 0 };
                barrier.arrive(value);
            }
            MbarrierOp::ExpectBytes => {
                barrier.bytes += i64::from(value as i32);
                barrier.arrive(0);
            }
            MbarrierOp::TrackCopies { arrives } => {
                block.order.add_copies(&mut barrier.barrier_arrivals, order.actor, lane);
                barrier.arrive(arrives.into());
                let is_ours = |it: &Batch| it.event.actor == order.actor && it.due.bulk_group == Some(false);
                for mut batch in block.pending_copies.take(|it| u32::from(is_ours(it)) << lane) {
                    batch.due.phases.push((address, phase));
                    for pending_copy in &batch.pending_copies {
                        block.pending_copies.begin(
                            batch.event,
                            (&batch.due, &batch.groups),
                            pending_copy.page,
                            &pending_copy.span(),
                        );
                    }
                }
            }
            MbarrierOp::Test { by_parity, .. } if !barrier.has_passed(value, by_parity) => return (0, None),
            MbarrierOp::Test { acquires, .. } => {
                barrier.is_unseen = false;
                block.cluster.iter_mut().for_each(|cluster| cluster.note_wait(address));
                let is_over =
                    |it: &Batch| it.due.phases.iter().any(|&(at, due)| at == address && due != phase);
                self.land(|batch| if is_over(batch) { ALL } else { 0 });
                if acquires {
                    self.warp.order.acquire_lanes(alike, &self.block.mbarriers[&address].complete);
                }
                return (u32::MAX.into(), None);
            }
        }
        (state, misuse)
    }

    /// Ends the chosen threads' part of each batch. What an `mbarrier` tracks is known only through it, and a
    /// product only through the vector clock that this returns.
    pub(super) fn land(&mut self, choose: impl Fn(&Batch) -> Lanes) -> VectorClock {
        let (block, warp, mut landed) = (&mut *self.block, &mut self.warp.order, VectorClock::default());
        for Batch { event: AccessEvent { actor, site, time, kind, .. }, due, pending_copies, .. } in
            block.pending_copies.take(choose)
        {
            let mut context = AccessContext::new(block.actors, &block.order, warp, (site, time), kind);
            if !due.phases.is_empty() || due.product_group.is_some() {
                let (mut vector_clock, threads) =
                    (VectorClock::default(), pending_copies.iter().fold(0, |all, it| all | it.threads()));
                context = context.detached(actor, block.order.now());
                lanes::each(threads)
                    .for_each(|lane| block.order.add_copies(&mut vector_clock, actor, kind.channel(lane)));
                for (address, _) in &due.phases {
                    block
                        .mbarriers
                        .entry(*address)
                        .and_modify(|barrier| barrier.complete.join(&vector_clock));
                }
                if actor == warp.actor && due.bulk_group.is_some() {
                    lanes::each(threads).for_each(|lane| warp.acquire_lane(lane, &vector_clock));
                }
                landed.join(&vector_clock);
            }
            for pending_copy in &pending_copies {
                let (page, history, _) =
                    enrol(&mut self.global, (self.shared, &mut block.history), pending_copy.page);
                history.record(page.history_index, &pending_copy.span(), &context);
                if let (Some(writes), true) =
                    (&mut block.ordinary_writes, kind.writes() && !kind.is_asynchronous())
                {
                    writes.note(pending_copy.page, &pending_copy.span(), context.event);
                }
            }
        }
        landed
    }
}

impl BlockChecks {
    /// A warp comes to a barrier and goes on without waiting.
    pub fn on_arrive(&mut self, barrier_arrivals: &mut BarrierArrivals, warp: usize) {
        barrier_arrivals.vector_clock.join(&self.warps[warp].order.release_warp(&mut self.common.order));
    }

    /// The warps that wait at a barrier go through it. `alive` has the lanes of each warp of the block.
    pub fn on_barrier(
        &mut self,
        mut barrier_arrivals: BarrierArrivals,
        alive: &[Lanes],
        shared: &mut SharedMemory,
    ) {
        let (common, waiting) = (&mut self.common, barrier_arrivals.waiting);
        if (0..alive.len()).any(|warp| alive[warp] != 0 && waiting >> warp & 1 == 0) {
            lanes::each(waiting).for_each(|it| {
                barrier_arrivals.vector_clock.join(&self.warps[it].order.release_warp(&mut common.order))
            });
            lanes::each(waiting)
                .for_each(|it| self.warps[it].order.acquire_warp(&barrier_arrivals.vector_clock));
            return;
        }
        if self.warps.iter().zip(alive).any(|(warp, &alive)| warp.present != alive) {
            common.exited_writes.adopt(shared, &common.history, |event, lane| {
                let warp = event.actor.wrapping_sub(common.order.first_actor) as usize;
                if warp >= alive.len() || event.stamp <= common.order.floor {
                    return false;
                }
                let (order, alive) = (&self.warps[warp].order, alive[warp]);
                !lanes::contains(alive, lane) && !order.has_told(alive, lane, event.stamp)
            });
            self.warps.iter_mut().zip(alive).for_each(|(warp, &alive)| warp.present = alive);
        }
        common
            .order
            .barrier(self.warps.iter_mut().map(|warp| &mut warp.order), &barrier_arrivals.vector_clock);
        if !common.history.is_of_cluster() {
            common.history.clear();
        }
        common.releases.clear();
    }
}
