//! What is remembered of an access, and the quick tests of its order against another.

use crate::kernel::{Flavour, Scope, Transfer};
use crate::shadow::ordering::{Actors, BlockOrder, WarpOrder};
use crate::shadow::vector_clock::Proxy;

/// The direction, strength, scope and size of an access.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct AccessKind(u32);

/// Accesses are kept apart by direction and strength, which are the low bits of a kind.
pub(super) const CLASSES: usize = 4;
pub(super) const WEAK_READ: usize = 0;
pub(super) const WEAK_WRITE: usize = 1;
pub(super) const STRONG_READ: usize = 2;
pub(super) const STRONG_WRITE: usize = 3;

impl AccessKind {
    const WRITE: u32 = 1;
    const STRONG: u32 = 1 << 1;
    const DEVICE: u32 = 1 << 2;
    const SIZE: u32 = 7 << 3;
    const ATOMIC: u32 = 1 << 6;
    /// An atomic that returns what it found.
    const OBSERVES: u32 = 1 << 7;
    /// The end of an asynchronous copy, which its own thread is not ordered after.
    const DETACHED: u32 = 1 << 8;
    /// A compare-and-swap.
    const SWAPS: u32 = 1 << 9;
    const VOLATILE_READ: u32 = 1 << 10;
    const NON_COHERENT: u32 = 1 << 11;
    const CLUSTER: u32 = 1 << 12;
    /// Through the asynchronous proxy, and by a `wgmma` in particular.
    const ASYNCHRONOUS: u32 = 1 << 16;
    const PRODUCT: u32 = 1 << 17;

    #[inline(always)]
    pub fn new(transfer: Transfer, writes: bool) -> Self {
        let scope = match transfer.scope {
            None => 0,
            Some(Scope::Block) => Self::STRONG,
            Some(Scope::Cluster) => Self::STRONG | Self::CLUSTER,
            Some(Scope::Device | Scope::System) => Self::STRONG | Self::CLUSTER | Self::DEVICE,
        };
        let flavour = match transfer.flavour {
            Flavour::Volatile if !writes => Self::VOLATILE_READ,
            Flavour::NonCoherent => Self::NON_COHERENT,
            Flavour::Asynchronous => Self::ASYNCHRONOUS,
            Flavour::Product => Self::ASYNCHRONOUS | Self::PRODUCT,
            _ => 0,
        };
        Self(u32::from(writes) | scope | flavour | transfer.element_bytes.trailing_zeros() << 3)
    }

    #[inline(always)]
    pub fn atomic(self, observes: bool, swaps: bool) -> Self {
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        Self(self.0 | Self::ATOMIC | flag(observes, Self::OBSERVES) | flag(swaps, Self::SWAPS))
    }

    /// A volatile read, as a relaxed one.
    pub fn relaxed(self) -> Self {
        Self(self.0 & !Self::VOLATILE_READ)
    }

    pub fn is_swap(self) -> bool {
        self.has(Self::SWAPS)
    }

    #[inline(always)]
    pub fn is_volatile_read(self) -> bool {
        self.has(Self::VOLATILE_READ)
    }

    #[inline(always)]
    pub fn is_non_coherent(self) -> bool {
        self.has(Self::NON_COHERENT)
    }

    #[inline(always)]
    pub fn writes(self) -> bool {
        self.has(Self::WRITE)
    }

    pub fn is_detached(self) -> bool {
        self.has(Self::DETACHED)
    }

    #[inline(always)]
    pub fn is_asynchronous(self) -> bool {
        self.has(Self::ASYNCHRONOUS)
    }

    pub fn is_product(self) -> bool {
        self.has(Self::PRODUCT)
    }

    /// What the end of a lane's asynchronous access is filed under. Products end apart from copies.
    pub fn channel(self, lane: usize) -> usize {
        if self.is_product() { 32 } else { lane }
    }

    pub fn is_atomic(self) -> bool {
        self.has(Self::ATOMIC)
    }

    #[inline(always)]
    pub fn is_strong(self) -> bool {
        self.has(Self::STRONG)
    }

    #[inline(always)]
    pub fn has_size_of(self, other: Self) -> bool {
        self.agrees(other, Self::SIZE)
    }

    #[inline(always)]
    pub(super) fn class(self) -> usize {
        self.0 as usize % CLASSES
    }

    #[inline(always)]
    fn observes(self) -> bool {
        self.has(Self::OBSERVES)
    }

    #[inline(always)]
    pub fn reaches_device(self) -> bool {
        self.has(Self::DEVICE)
    }

    /// Whether a strong access has at least this scope.
    #[inline(always)]
    pub(super) fn reaches(self, scope: Scope) -> bool {
        self.has([0, Self::CLUSTER, Self::DEVICE][scope.level()])
    }

    #[inline(always)]
    fn has(self, flags: u32) -> bool {
        self.0 & flags == flags
    }

    #[inline(always)]
    fn agrees(self, other: Self, fields: u32) -> bool {
        (self.0 ^ other.0) & fields == 0
    }
}

/// One access by a warp.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct AccessEvent {
    pub actor: u32,
    pub stamp: u32,
    pub site: u32,
    /// How many instructions the launch had run. It wraps, and blocks that run ahead each count by themselves.
    pub time: u32,
    pub kind: AccessKind,
}

impl AccessEvent {
    /// The stamp of a bulk store to global memory that has not been waited for. Nothing is ordered after it.
    pub const UNFINISHED: u32 = u32::MAX;

    /// The keys under which a vector clock can hold one lane's part in it.
    pub fn keys(&self, actors: Actors, lane: usize) -> [u64; 3] {
        if self.kind.is_detached() {
            actors.keys_of_copy(self.actor, self.kind.channel(lane))
        } else {
            actors.keys_of(self.actor, lane)
        }
    }

    /// For two strong accesses to one address.
    pub fn is_later_than(&self, other: &AccessEvent) -> bool {
        self.time.wrapping_sub(other.time) as i32 > 0
    }
}

/// What barriers alone say of an earlier event.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Relation {
    /// It cannot race with the present one, whatever the lanes.
    Harmless,
    /// It is the same warp's, so each lane is ordered after its own part.
    SameWarp,
    Unknown,
}

/// An event, with the barriers that its warp had passed.
#[derive(Clone, Copy)]
pub(crate) struct AccessContext {
    pub event: AccessEvent,
    first_in_block: u32,
    per_block: u32,
    per_cluster: u32,
    warp_floor: u32,
    block_floor: u32,
}

impl AccessContext {
    #[inline(always)]
    pub fn new(
        actors: Actors,
        block: &BlockOrder,
        warp: &WarpOrder,
        (site, time): (u32, u32),
        kind: AccessKind,
    ) -> Self {
        Self {
            event: AccessEvent { actor: warp.actor, stamp: warp.stamp, site, time, kind },
            first_in_block: block.first_actor,
            per_block: actors.per_block,
            per_cluster: actors.per_cluster,
            warp_floor: warp.floor,
            block_floor: block.floor,
        }
    }

    /// The end of a copy that another warp of the cluster may have begun.
    pub fn detached(self, actor: u32, stamp: u32) -> Self {
        let kind = AccessKind(self.event.kind.0 | AccessKind::DETACHED);
        Self { event: AccessEvent { actor, stamp, kind, ..self.event }, warp_floor: 0, ..self }
    }

    #[inline(always)]
    pub fn shares_block(&self, old: &AccessEvent) -> bool {
        old.actor.wrapping_sub(self.first_in_block) < self.per_block
    }

    #[inline(always)]
    fn shares_cluster(&self, old: &AccessEvent) -> bool {
        old.actor / self.per_cluster == self.event.actor / self.per_cluster
    }

    #[inline(always)]
    fn shares_warp(&self, old: &AccessEvent) -> bool {
        old.actor == self.event.actor && !old.kind.has(AccessKind::DETACHED)
    }

    #[inline(always)]
    fn is_past_barrier(&self, old: &AccessEvent) -> bool {
        self.shares_block(old) && old.stamp <= self.block_floor
            || self.shares_warp(old) && old.stamp <= self.warp_floor
    }

    /// `own` is by this block.
    #[inline(always)]
    pub fn are_morally_strong(&self, own: &AccessEvent, old: &AccessEvent) -> bool {
        let both = AccessKind(old.kind.0 & own.kind.0);
        both.has(AccessKind::STRONG)
            && old.kind.has_size_of(own.kind)
            && (both.has(AccessKind::DEVICE)
                || self.shares_block(old)
                || both.has(AccessKind::CLUSTER) && self.shares_cluster(old))
    }

    #[inline(always)]
    pub(super) fn relation(&self, old: &AccessEvent) -> Relation {
        // PTX lets a volatile read race, but that is right only for a flag.
        let is_volatile = AccessKind(old.kind.0 | self.event.kind.0).is_volatile_read();
        if self.event.kind.is_non_coherent() {
            Relation::Unknown
        } else if self.is_past_barrier(old) || self.are_morally_strong(&self.event, old) && !is_volatile {
            Relation::Harmless
        } else if self.shares_warp(old) {
            Relation::SameWarp
        } else {
            Relation::Unknown
        }
    }

    /// Whether [`Self::worth`] does.
    #[inline(always)]
    pub(super) fn depends_on_lane(&self, old: &AccessEvent) -> bool {
        self.shares_warp(old) && old.stamp > self.warp_floor
    }

    /// The worth of keeping an earlier access of the same class beside this one: 0 if this one stands
    /// in for it, and otherwise the more, the wider the barrier that would be needed to order them.
    #[inline(always)]
    pub(super) fn worth(&self, old: &AccessEvent, old_lane: u32, lane: u32) -> u32 {
        let (kind, width) = (self.event.kind, |a: u32, b: u32| 32 - (a ^ b).leading_zeros());
        if kind.is_asynchronous() && old.stamp == AccessEvent::UNFINISHED && old.actor == self.event.actor {
            return 0;
        }
        let distance =
            if self.is_past_barrier(old) || kind.observes() && self.are_morally_strong(&self.event, old) {
                0
            } else if self.shares_warp(old) {
                width(old_lane, lane)
            } else if self.shares_block(old) {
                6 + width(old.actor - self.first_in_block, self.event.actor - self.first_in_block)
            } else {
                12
            };
        let is_alike = !kind.has(AccessKind::STRONG)
            || kind.agrees(
                old.kind,
                AccessKind::CLUSTER | AccessKind::DEVICE | AccessKind::SIZE | AccessKind::VOLATILE_READ,
            );
        if is_alike { distance } else { distance + 13 }
    }
}

/// A warp that is making an access, with all that it knows.
pub(crate) struct Observer<'a> {
    pub context: AccessContext,
    pub actors: Actors,
    pub block: &'a BlockOrder,
    pub warp: &'a WarpOrder,
}

impl Observer<'_> {
    /// Whether a lane is ordered after another's part in an event.
    pub fn is_after(&self, lane: usize, old: &AccessEvent, old_lane: usize) -> bool {
        self.context.is_past_barrier(old) || self.knows(lane, old, old_lane)
    }

    /// Whether a fence for the proxy lies between the two. With no `old_lane`, that must hold for its whole warp.
    pub(super) fn knows_through(
        &self,
        proxy: Proxy,
        lane: usize,
        old: &AccessEvent,
        old_lane: Option<usize>,
    ) -> bool {
        let (access, is_copy) = ((old.actor, old_lane, old.stamp), old.kind.has(AccessKind::DETACHED));
        self.warp.knows_through(proxy, (self.block, self.actors, lane), access, is_copy)
    }

    /// Whether this warp or its block has read a flag that released the event, even with no acquire.
    pub fn has_seen_release(&self, old: &AccessEvent, old_lane: usize, narrowest: Scope) -> bool {
        self.warp.has_seen_release(self.block, self.actors, (old.actor, old_lane, old.stamp), narrowest)
    }

    /// Whether a lane is ordered after another's part in an event, by means other than whole barriers.
    #[inline(never)]
    pub fn knows(&self, lane: usize, old: &AccessEvent, old_lane: usize) -> bool {
        match old.kind.has(AccessKind::DETACHED) {
            true => {
                let access = (old.actor, old.kind.channel(old_lane), old.stamp);
                self.warp.knows_copy(self.block, self.actors, lane, access)
            }
            false => self.warp.knows(self.block, self.actors, lane, (old.actor, old_lane, old.stamp)),
        }
    }
}
