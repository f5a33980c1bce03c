//! What each thread knows to have happened before it: the happens-before half of the race check.
//!
//! Every warp of every launch is an *actor* with a number of its own. A block has a clock that ticks
//! at each synchronising operation, and an access is stamped from it. Knowledge then takes the form
//! "all that these threads did up to this stamp". Barriers raise a *floor* for a block or a warp;
//! what releases and acquires carry further is a [`View`] of such floors and of single threads.

use rustc_hash::FxHashMap;

use super::view::View;
use crate::kernel::{Scope, Transfer};
use crate::lanes::{self, Lanes};

/// The actors of one launch.
#[derive(Clone, Copy)]
pub(crate) struct Actors {
    pub first: u32,
    pub count: u32,
    pub per_block: u32,
}

impl Actors {
    /// The index of an actor's block, and its own within that.
    pub fn locate(self, actor: u32) -> (u32, u32) {
        ((actor - self.first) / self.per_block, (actor - self.first) % self.per_block)
    }
}

/// Keys of a view, beside the lanes 0 to 31. A block is filed under its first actor.
const WHOLE_WARP: usize = 32;
const WHOLE_BLOCK: usize = 33;

fn key(actor: u32, part: usize) -> u64 {
    u64::from(actor) << 6 | part as u64
}

pub(crate) struct BlockOrder {
    pub first_actor: u32,
    pub floor: u32,
    now: u32,
    /// What all its threads have acquired.
    view: View,
}

impl BlockOrder {
    pub fn new(first_actor: u32) -> Self {
        Self { first_actor, floor: 0, now: 1, view: View::default() }
    }

    /// Closes the present stamp and returns it.
    fn tick(&mut self) -> u32 {
        self.now += 1;
        self.now - 1
    }

    pub fn barrier<'w>(&mut self, warps: impl Iterator<Item = &'w mut WarpOrder>) {
        self.floor = self.tick();
        for warp in warps {
            warp.stamp = self.now;
            warp.pairs = None;
            for thread in &mut warp.threads {
                self.view.join(&std::mem::take(&mut thread.view));
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct WarpOrder {
    pub actor: u32,
    /// What its accesses are stamped with now.
    pub stamp: u32,
    pub floor: u32,
    /// After barriers of part of the warp: up to which stamp each lane knows each other lane.
    pairs: Option<Box<[[u32; 32]; 32]>>,
    /// Empty until the warp first fences or acquires.
    threads: Vec<ThreadOrder>,
}

/// The arrays are indexed by [`Scope`].
#[derive(Clone, Default)]
struct ThreadOrder {
    view: View,
    /// What its relaxed loads have seen, and its next fence will acquire.
    pending: [View; 2],
    /// What it knew at its last fence, and its relaxed stores will release.
    fenced: [View; 2],
}

/// What has been released at one address.
#[derive(Default)]
pub(crate) struct Release {
    to_device: View,
    /// By the block's first actor.
    to_block: FxHashMap<u32, View>,
}

pub(crate) type Releases = FxHashMap<u64, Release>;

impl WarpOrder {
    pub fn new(actor: u32) -> Self {
        Self { actor, stamp: 1, ..Self::default() }
    }

    /// Whether `lane` is ordered after an access, by means other than the two floors.
    pub fn knows(&self, block: &BlockOrder, actors: Actors, lane: usize, access: (u32, usize, u32)) -> bool {
        let (actor, other, stamp) = access;
        if actor == self.actor
            && (lane == other || self.pairs.as_ref().is_some_and(|it| stamp <= it[lane][other]))
        {
            return true;
        }
        let covers = |view: &View| {
            let keys = || {
                [key(actor - actors.locate(actor).1, WHOLE_BLOCK), key(actor, WHOLE_WARP), key(actor, other)]
            };
            !view.is_empty() && keys().into_iter().any(|key| stamp <= view.get(key))
        };
        covers(&block.view) || self.threads.get(lane).is_some_and(|thread| covers(&thread.view))
    }

    pub fn warp_barrier(&mut self, block: &mut BlockOrder, members: Lanes, alive: Lanes) {
        let closed = self.tick(block);
        if alive & !members == 0 {
            (self.floor, self.pairs) = (closed, None);
        } else {
            let pairs = self.pairs.get_or_insert_default();
            let latest = |other| lanes::each(members).map(|lane| pairs[lane][other]).max().unwrap_or(0);
            let shared =
                lanes::plane(|other| if lanes::contains(members, other) { closed } else { latest(other) });
            lanes::each(members).for_each(|lane| pairs[lane] = shared);
        }
        if !self.threads.is_empty() {
            let mut shared = View::default();
            lanes::each(members).for_each(|lane| shared.join(&self.threads[lane].view));
            lanes::each(members).for_each(|lane| self.threads[lane].view = shared.clone());
        }
    }

    pub fn fence(&mut self, block: &mut BlockOrder, active: Lanes, scope: Scope) {
        let (closed, common) = (self.tick(block), self.common_view(block));
        for lane in lanes::each(active) {
            let thread = self.thread(lane);
            for pending in &mut thread.pending[..=scope as usize] {
                thread.view.join(&std::mem::take(pending));
            }
            let known = self.snapshot(common.clone(), lane, closed);
            self.threads[lane].fenced[..=scope as usize].fill(known);
        }
    }

    /// A strong read of an address that holds `release`.
    pub fn observe(&mut self, block: &BlockOrder, lane: usize, transfer: Transfer, release: &Release) {
        let from_device = (transfer.scope == Some(Scope::Device)).then_some(&release.to_device);
        let thread = self.thread(lane);
        for (scope, seen) in [release.to_block.get(&block.first_actor), from_device].into_iter().enumerate() {
            if let Some(seen) = seen {
                if transfer.acquire { &mut thread.view } else { &mut thread.pending[scope] }.join(seen);
            }
        }
    }

    /// Whether a strong write by this warp could release anything.
    pub fn may_release(&self, transfer: Transfer) -> bool {
        transfer.release || !self.threads.is_empty()
    }

    /// A strong write, which adds to what its address holds.
    pub fn publish(
        &mut self,
        block: &mut BlockOrder,
        lane: usize,
        transfer: Transfer,
        release: &mut Release,
    ) {
        let [to_block, to_device] = if transfer.release {
            let closed = self.tick(block);
            let known = self.snapshot(self.common_view(block), lane, closed);
            [known.clone(), known]
        } else {
            self.thread(lane).fenced.clone()
        };
        release.to_block.entry(block.first_actor).or_default().join(&to_block);
        if transfer.scope == Some(Scope::Device) {
            release.to_device.join(&to_device);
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

    /// What every lane knows.
    fn common_view(&self, block: &BlockOrder) -> View {
        let mut view = block.view.clone();
        view.raise(key(block.first_actor, WHOLE_BLOCK), block.floor);
        if self.floor > block.floor {
            view.raise(key(self.actor, WHOLE_WARP), self.floor);
        }
        view
    }

    fn snapshot(&self, mut view: View, lane: usize, closed: u32) -> View {
        if let Some(thread) = self.threads.get(lane) {
            view.join(&thread.view);
        }
        for (other, &stamp) in self.pairs.iter().flat_map(|pairs| pairs[lane].iter().enumerate()) {
            view.raise(key(self.actor, other), stamp);
        }
        view.raise(key(self.actor, lane), closed);
        view
    }
}
