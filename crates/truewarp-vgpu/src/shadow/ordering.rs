//! What each thread knows to have happened before it: the happens-before half of the race check.
//!
//! Every warp of a launch is an *actor* with a number of its own. A block has a clock that ticks
//! at each synchronising operation, and an access is stamped from it. Knowledge then takes the form
//! "all that these threads did up to this stamp". Barriers raise a *floor* for a block or a warp;
//! what releases and acquires carry further is a [`VectorClock`] of such floors and of single threads.
//!
//! The PTX model wants a fence and its flag in one thread. CUDA's own definition of `__threadfence`
//! also lets every thread fence, and one raise the flag after a barrier. Both count here.

use rustc_hash::FxHashMap;

use super::vector_clock::{Proxy, VectorClock};
use crate::kernel::{Fence, Scope, Transfer};
use crate::lanes::{self, Lanes};

/// The actors of one launch.
#[derive(Clone, Copy)]
pub(crate) struct Actors {
    /// The launch's number, which keeps its keys apart from those of others.
    pub launch: u32,
    pub count: u32,
    pub per_block: u32,
    pub per_cluster: u32,
}

impl Actors {
    pub fn of(self, block: u32, warp: u32) -> u32 {
        block * self.per_block + warp
    }

    /// The index of an actor's block, and its own within that.
    pub fn locate(self, actor: u32) -> (u32, u32) {
        (actor / self.per_block, actor % self.per_block)
    }

    /// Which block of its cluster an actor is in.
    pub fn rank(self, actor: u32) -> u32 {
        actor % self.per_cluster / self.per_block
    }

    /// The key under which a vector clock knows of the barriers of a block in an actor's cluster.
    pub fn key_of_peer(self, actor: u32, rank: u32) -> u64 {
        key(self.launch, actor - actor % self.per_cluster + rank * self.per_block, WHOLE_BLOCK)
    }

    /// The key under which a vector clock holds that it knows something of this launch.
    pub fn launch_key(self) -> u64 {
        key(self.launch, 0, ANYTHING)
    }

    /// The keys under which a vector clock can know of a thread's access.
    pub(super) fn keys_of(self, actor: u32, lane: usize) -> [u64; 3] {
        [(actor - self.locate(actor).1, WHOLE_BLOCK), (actor, WHOLE_WARP), (actor, lane)]
            .map(|(actor, part)| key(self.launch, actor, part))
    }

    /// The same for the end of its asynchronous copy.
    pub(super) fn keys_of_copy(self, actor: u32, lane: usize) -> [u64; 3] {
        let [block, ..] = self.keys_of(actor, lane);
        [block, block, key(self.launch, actor, COPIES + lane)]
    }
}

/// Keys of a vector clock, beside the lanes 0 to 31. A block is filed under its first actor.
const WHOLE_WARP: usize = 32;
const WHOLE_BLOCK: usize = 33;
/// Plus a lane: those of its copies that have ended. Past the lanes are the warp's products.
const COPIES: usize = 64;
const ANYTHING: usize = 127;

/// Launches that lie 2^24 apart share keys, and the top bit is left for streams and proxies.
fn key(launch: u32, actor: u32, part: usize) -> u64 {
    u64::from(launch % (1 << 24)) << 39 | u64::from(actor) << 7 | part as u64
}

#[derive(Clone, Default)]
pub(crate) struct BlockOrder {
    launch: u32,
    pub first_actor: u32,
    pub floor: u32,
    now: u32,
    /// What all its threads have acquired.
    vector_clock: VectorClock,
    /// What any of them had fenced for the device before the last barrier, which all can now release.
    fenced: VectorClock,
    /// What any of them had seen released before the last barrier, but not acquired.
    seen: VectorClock,
}

impl BlockOrder {
    /// `vector_clock` is what the thread that launched it knew.
    pub fn new(launch: u32, first_actor: u32, vector_clock: VectorClock) -> Self {
        Self { launch, first_actor, vector_clock, now: 1, ..Self::default() }
    }

    /// Closes the present stamp and returns it.
    fn tick(&mut self) -> u32 {
        self.now += 1;
        self.now - 1
    }

    /// Leaves room for one more turn of a warp.
    pub fn is_nearly_spent(&self) -> bool {
        self.now > u32::MAX - (1 << 27)
    }

    pub fn now(&self) -> u32 {
        self.now
    }

    /// Moves its clock on to another's, and returns the later of the two.
    pub fn catch_up(&mut self, other: u32) -> u32 {
        self.now = self.now.max(other);
        self.now
    }

    /// Adds the copies of one thread that have ended so far to a vector clock.
    pub fn add_copies(&mut self, vector_clock: &mut VectorClock, actor: u32, lane: usize) {
        vector_clock.raise(key(self.launch, actor, COPIES + lane), self.tick());
    }

    /// `brought` is what warps that came without waiting had acquired.
    pub fn barrier<'w>(&mut self, warps: impl Iterator<Item = &'w mut WarpOrder>, brought: &VectorClock) {
        self.floor = self.tick();
        self.vector_clock.join(brought);
        for warp in warps {
            self.vector_clock.join(&std::mem::take(&mut warp.vector_clock));
            warp.stamp = self.now;
            warp.pairs = None;
            warp.lane_clocks.drain(..).for_each(|vector_clock| self.vector_clock.join(&vector_clock));
            self.fenced.join(&std::mem::take(&mut warp.fenced));
            if warp.has_pending {
                warp.threads.iter().for_each(|thread| self.seen.join(&thread.pending[Scope::Device.level()]));
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct WarpOrder {
    launch: u32,
    pub actor: u32,
    /// What its accesses are stamped with now.
    pub stamp: u32,
    pub floor: u32,
    /// After barriers of part of the warp: up to which stamp each lane knows each other lane.
    pairs: Option<Box<[[u32; 32]; 32]>>,
    /// What all its lanes have acquired.
    vector_clock: VectorClock,
    /// What each has besides. Empty while none has anything.
    lane_clocks: Vec<VectorClock>,
    has_fenced: bool,
    has_released: bool,
    /// What any lane has fenced for the device since the block's last barrier, and as of the warp's.
    fenced: VectorClock,
    fenced_by_all: VectorClock,
    /// Whether a relaxed load has ever seen a release.
    has_pending: bool,
    /// Empty until the warp first fences or observes a release.
    threads: Vec<ThreadOrder>,
}

/// The arrays are indexed by [`Scope::level`].
#[derive(Clone, Default)]
struct ThreadOrder {
    /// What its relaxed loads have seen, and its next fence will acquire.
    pending: [VectorClock; 3],
    /// What it knew at its last fence, and its relaxed stores will release.
    fenced: [Release; 3],
    /// Its latest releasing writes. A later strong write to the same address carries one on.
    released: Recent,
    /// What its latest relaxed loads have seen. A later acquire of the same address takes it too.
    observed: Recent,
}

/// Releases at a few addresses, each with its scope. The latest is last.
#[derive(Clone, Default)]
struct Recent(Vec<(u64, usize, Release)>);

impl Recent {
    const ROOM: usize = 4;

    fn remember(&mut self, address: u64, scope: usize, release: &Release) {
        let known = self.0.iter().position(|it| (it.0, it.1) == (address, scope));
        if let Some(index) = known.or((self.0.len() == Self::ROOM).then_some(0)) {
            self.0.remove(index);
        }
        self.0.push((address, scope, release.clone()));
    }

    fn at(&self, address: u64) -> impl Iterator<Item = (usize, &Release)> {
        self.0.iter().filter(move |it| it.0 == address).map(|it| (it.1, &it.2))
    }
}

/// What has been released to one scope. Most are never acquired, so the releasing thread's own entry
/// is kept beside the vector clock, which can then be shared.
#[derive(Clone, Default)]
pub(crate) struct Release {
    vector_clock: VectorClock,
    key: u64,
    /// 0 if the vector clock holds all that has been released.
    stamp: u32,
}

impl Release {
    pub fn add_to(&self, vector_clock: &mut VectorClock) {
        vector_clock.join(&self.vector_clock);
        vector_clock.raise(self.key, self.stamp);
    }

    fn extend(&mut self, other: &Release) {
        if self.stamp == 0 && self.vector_clock.is_empty() {
            *self = other.clone()
        } else {
            other.add_to(&mut self.vector_clock)
        }
    }
}

/// By address. The launch has one for device scope, and each cluster and block one for its own.
pub(crate) type Releases = FxHashMap<u64, Release>;

impl WarpOrder {
    pub fn new(launch: u32, actor: u32) -> Self {
        Self { launch, actor, stamp: 1, ..Self::default() }
    }

    pub fn is_alike_in_all_lanes(&self) -> bool {
        self.pairs.is_none() && self.lane_clocks.is_empty() && !self.has_pending
    }

    /// A copy for judging a plain access later. It may lack what the lanes would release.
    pub fn knowledge(&self) -> Self {
        let (pairs, vector_clock, lane_clocks) =
            (self.pairs.clone(), self.vector_clock.clone(), self.lane_clocks.clone());
        let threads = if self.has_pending { self.threads.clone() } else { Vec::new() };
        let (fenced, fenced_by_all) = Default::default();
        Self { pairs, vector_clock, lane_clocks, threads, fenced, fenced_by_all, ..*self }
    }

    /// Whether `lane` is ordered after an access, by means other than the two floors.
    pub fn knows(&self, block: &BlockOrder, actors: Actors, lane: usize, access: (u32, usize, u32)) -> bool {
        let (actor, other, stamp) = access;
        if actor == self.actor
            && (lane == other || self.pairs.as_ref().is_some_and(|it| stamp <= it[lane][other]))
        {
            return true;
        }
        self.has_acquired(block, lane, &actors.keys_of(actor, other), stamp)
    }

    /// Whether this warp or its block has read a flag that released an access, even with no acquire.
    pub fn has_seen_release(
        &self,
        block: &BlockOrder,
        actors: Actors,
        access: (u32, usize, u32),
        narrowest: Scope,
    ) -> bool {
        let (actor, other, stamp) = access;
        self.has_seen_within(block, &actors.keys_of(actor, other), stamp, narrowest)
    }

    /// The same, for what other work has released.
    pub fn has_seen(&self, block: &BlockOrder, keys: &[u64], stamp: u32) -> bool {
        self.has_seen_within(block, keys, stamp, Scope::Device)
    }

    fn has_seen_within(&self, block: &BlockOrder, keys: &[u64], stamp: u32, narrowest: Scope) -> bool {
        let covers = |vector_clock: &VectorClock| keys.iter().any(|&key| stamp <= vector_clock.get(key));
        covers(&block.seen)
            || self.threads.iter().any(|it| it.pending[narrowest.level()..].iter().any(covers))
    }

    /// Whether it is plain that every lane has acquired an entry.
    pub fn all_know(&self, block: &BlockOrder, key: u64, stamp: u32) -> bool {
        stamp <= self.vector_clock.get(key) || stamp <= block.vector_clock.get(key)
    }

    /// Whether a warp barrier has ordered any of these lanes after another's access.
    pub fn has_told(&self, listeners: Lanes, lane: usize, stamp: u32) -> bool {
        let has_paired = |listener: usize| self.pairs.as_ref().is_some_and(|it| stamp <= it[listener][lane]);
        lanes::each(listeners).any(|listener| stamp <= self.floor || has_paired(listener))
    }

    /// As [`Self::knows`], for the end of an asynchronous copy.
    pub fn knows_copy(
        &self,
        block: &BlockOrder,
        actors: Actors,
        lane: usize,
        access: (u32, usize, u32),
    ) -> bool {
        let (actor, other, stamp) = access;
        self.has_acquired(block, lane, &actors.keys_of_copy(actor, other)[1..], stamp)
    }

    /// Whether a proxy fence lies between an access and `lane`. With no lane of its own, the access stands for
    /// its whole warp's.
    pub fn knows_through(
        &self,
        proxy: Proxy,
        (block, actors, lane): (&BlockOrder, Actors, usize),
        (actor, other, stamp): (u32, Option<usize>, u32),
        is_copy: bool,
    ) -> bool {
        let [block_key, warp_key, _] = actors.keys_of(actor, 0);
        let own_key =
            other.map(|other| key(self.launch, actor, if is_copy { COPIES + other } else { other }));
        let keys = [Some(block_key), Some(warp_key).filter(|_| !is_copy), own_key];
        let vector_clocks =
            [&self.vector_clock, &block.vector_clock].into_iter().chain(self.lane_clocks.get(lane));
        vector_clocks
            .map(|vector_clock| vector_clock.through(proxy))
            .any(|vector_clock| keys.iter().flatten().any(|&key| stamp <= vector_clock.get(key)))
    }

    pub fn has_acquired(&self, block: &BlockOrder, lane: usize, keys: &[u64], stamp: u32) -> bool {
        let covers = |vector_clock: &VectorClock| {
            !vector_clock.is_empty() && keys.iter().any(|&key| stamp <= vector_clock.get(key))
        };
        covers(&block.vector_clock)
            || covers(&self.vector_clock)
            || self.lane_clocks.get(lane).is_some_and(covers)
    }

    /// All that the warp has done and acquired.
    pub fn release_warp(&mut self, block: &mut BlockOrder) -> VectorClock {
        let (closed, mut vector_clock) = (self.tick(block), self.common_clock(block));
        vector_clock.raise(key(self.launch, self.actor, WHOLE_WARP), closed);
        self.lane_clocks.iter().for_each(|own| vector_clock.join(own));
        vector_clock
    }

    pub fn release_lane(&mut self, block: &mut BlockOrder, lane: usize) -> VectorClock {
        let closed = self.tick(block);
        let mut vector_clock = VectorClock::default();
        self.snapshot(self.common_clock(block), lane, closed).add_to(&mut vector_clock);
        vector_clock
    }

    pub fn acquire_warp(&mut self, vector_clock: &VectorClock) {
        self.vector_clock.join(vector_clock);
    }

    pub fn acquire_lane(&mut self, lane: usize, vector_clock: &VectorClock) {
        if !vector_clock.is_empty() {
            self.lane_clock(lane).join(vector_clock);
        }
    }

    pub fn acquire_lanes(&mut self, active: Lanes, vector_clock: &VectorClock) {
        match active {
            lanes::ALL => self.acquire_warp(vector_clock),
            _ => lanes::each(active).for_each(|lane| self.acquire_lane(lane, vector_clock)),
        }
    }

    /// Adds what these lanes knew at their last fences of a scope.
    pub fn add_fenced(&self, active: Lanes, scope: Scope, vector_clock: &mut VectorClock) {
        let threads = lanes::each(active).filter_map(|lane| self.threads.get(lane));
        threads.for_each(|thread| thread.fenced[scope.level()].add_to(vector_clock));
    }

    pub fn warp_barrier(&mut self, block: &mut BlockOrder, members: Lanes, alive: Lanes) {
        let closed = self.tick(block);
        if alive & !members == 0 {
            (self.floor, self.pairs) = (closed, None);
            self.fenced_by_all.join(&self.fenced);
        } else {
            let pairs = self.pairs.get_or_insert_default();
            let latest = |other| lanes::each(members).map(|lane| pairs[lane][other]).max().unwrap_or(0);
            let shared =
                lanes::lane_vector(
                    |other| if lanes::contains(members, other) { closed } else { latest(other) },
                );
            lanes::each(members).for_each(|lane| pairs[lane] = shared);
        }
        if !self.lane_clocks.is_empty() {
            let mut shared = VectorClock::default();
            lanes::each(members).for_each(|lane| shared.join(&self.lane_clocks[lane]));
            if members == lanes::ALL {
                self.lane_clocks.clear();
                return self.vector_clock.join(&shared);
            }
            lanes::each(members).for_each(|lane| self.lane_clocks[lane] = shared.clone());
        }
    }

    pub fn fence(&mut self, block: &mut BlockOrder, active: Lanes, fence: Fence) {
        let Fence { scope, acquires, releases } = fence;
        self.has_fenced |= releases;
        let (closed, common) = (self.tick(block), self.common_clock(block));
        for lane in lanes::each(active) {
            for narrower in (0..=scope.level()).filter(|_| acquires) {
                let pending = std::mem::take(&mut self.thread(lane).pending[narrower]);
                self.acquire_lane(lane, &pending);
            }
            if !releases {
                continue;
            }
            let known = self.snapshot(common.clone(), lane, closed);
            if scope >= Scope::Device {
                self.fenced.join(&known.vector_clock);
                self.fenced.raise(
                    key(self.launch, self.actor, if active == lanes::ALL { WHOLE_WARP } else { lane }),
                    closed,
                );
            }
            self.thread(lane).fenced[..=scope.level()].fill(known);
        }
    }

    /// A strong read of an address. `releases` are by [`Scope::level`].
    pub fn observe(
        &mut self,
        lane: usize,
        transfer: Transfer,
        address: u64,
        releases: [Option<&Releases>; 3],
    ) {
        let widest = transfer.scope.map_or(0, Scope::level);
        for (scope, releases) in releases[..=widest].iter().enumerate() {
            releases
                .and_then(|it| it.get(&address))
                .inspect(|seen| self.see(lane, transfer, (address, scope), seen));
        }
        if transfer.acquire && self.has_pending {
            let mut earlier = VectorClock::default();
            let observed = self.threads[lane].observed.at(address);
            observed.filter(|it| it.0 <= widest).for_each(|it| it.1.add_to(&mut earlier));
            self.acquire_lane(lane, &earlier);
        }
    }

    /// A strong read of an address at which other work has released this.
    pub fn observe_outside(
        &mut self,
        lane: usize,
        transfer: Transfer,
        address: u64,
        vector_clock: VectorClock,
    ) {
        if !vector_clock.is_empty() {
            self.see(
                lane,
                transfer,
                (address, Scope::Device.level()),
                &Release { vector_clock, ..Release::default() },
            );
        }
    }

    fn see(&mut self, lane: usize, transfer: Transfer, (address, scope): (u64, usize), seen: &Release) {
        if transfer.acquire {
            return seen.add_to(self.lane_clock(lane));
        }
        self.has_pending = true;
        seen.add_to(&mut self.thread(lane).pending[scope]);
        self.threads[lane].observed.remember(address, scope, seen);
    }

    /// Whether a write by this warp could release anything. An atomic erases no release, so it need carry none on.
    #[inline(always)]
    pub fn may_release(&self, block: &BlockOrder, transfer: Transfer, is_store: bool) -> bool {
        let has_fenced = self.has_fenced || !block.fenced.is_empty();
        transfer.release || transfer.scope.is_some() && (has_fenced || is_store && self.has_released)
    }

    /// A strong write, which adds to what its address holds.
    pub fn publish(
        &mut self,
        block: &mut BlockOrder,
        lane: usize,
        transfer: Transfer,
        address: u64,
        releases: [Option<&mut Releases>; 3],
    ) {
        let now = transfer.release.then(|| {
            let closed = self.tick(block);
            self.snapshot(self.common_clock(block), lane, closed)
        });
        let widest = transfer.scope.map_or(0, Scope::level);
        for (scope, releases) in releases.into_iter().enumerate().take(widest + 1) {
            let Some(releases) = releases else { continue };
            let thread = self.thread(lane);
            let carried =
                thread.released.at(address).filter(|it| it.0 >= scope && now.is_none()).map(|it| it.1);
            for known in
                carried.chain([now.as_ref().unwrap_or(&thread.fenced[scope])]).filter(|it| it.stamp != 0)
            {
                releases.entry(address).or_default().extend(known);
            }
            if scope > Scope::Block.level() {
                for fenced in [&block.fenced, &self.fenced_by_all].into_iter().filter(|it| !it.is_empty()) {
                    releases.entry(address).or_default().vector_clock.join(fenced);
                }
            }
        }
        if let Some(now) = now {
            self.has_released = true;
            self.thread(lane).released.remember(address, widest, &now);
        }
    }

    fn tick(&mut self, block: &mut BlockOrder) -> u32 {
        let closed = block.tick();
        self.stamp = block.now;
        closed
    }

    fn thread(&mut self, lane: usize) -> &mut ThreadOrder {
        self.threads.resize_with(32, ThreadOrder::default);
        &mut self.threads[lane]
    }

    fn lane_clock(&mut self, lane: usize) -> &mut VectorClock {
        self.lane_clocks.resize_with(32, VectorClock::default);
        &mut self.lane_clocks[lane]
    }

    /// What every lane knows.
    fn common_clock(&self, block: &BlockOrder) -> VectorClock {
        let mut vector_clock = block.vector_clock.clone();
        vector_clock.join(&self.vector_clock);
        vector_clock.raise(key(self.launch, block.first_actor, WHOLE_BLOCK), block.floor);
        if self.floor > block.floor {
            vector_clock.raise(key(self.launch, self.actor, WHOLE_WARP), self.floor);
        }
        vector_clock
    }

    fn snapshot(&self, mut vector_clock: VectorClock, lane: usize, closed: u32) -> Release {
        if let Some(own) = self.lane_clocks.get(lane) {
            vector_clock.join(own);
        }
        for (other, &stamp) in self.pairs.iter().flat_map(|pairs| pairs[lane].iter().enumerate()) {
            vector_clock.raise(key(self.launch, self.actor, other), stamp);
        }
        Release { vector_clock, key: key(self.launch, self.actor, lane), stamp: closed }
    }
}
