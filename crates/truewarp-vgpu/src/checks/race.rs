//! Data races within a launch, in global and shared memory.
//!
//! # The model
//!
//! This follows the PTX memory consistency model. Two accesses conflict if they share a byte and one
//! writes. They race unless one happens before the other (see `ordering`) or they are *morally
//! strong*: both atomic, volatile or relaxed, of the same size, each within the other's scope.
//! Running in lockstep orders nothing, and neither do shuffles or votes.
//!
//! As in FastTrack (Flanagan and Freund), a word usually needs to remember just one write and one
//! read, because an access stands in for those that it is ordered after. When that is not enough,
//! the word's records spill into a list.
//!
//! # What it can miss
//!
//! - Races on paths that this schedule did not take, or that its order of atomics happened to hide.
//! - A word keeps [`WITNESSES`] unordered records of each kind. An access that is ordered after all of
//!   those, but not after one that was dropped, goes unreported.
//! - A barrier counts threads that have exited as having taken part.
//! - Loads always see the latest store, so what only a stale relaxed value would cause never happens,
//!   and `fence.sc` is no stronger than `fence.acq_rel`.
//!
//! It is stricter than the model in one way: a relaxed *load* that observes a relaxed store does not
//! order a later plain access to that same word. An `atom` that observes it does.

use smallvec::SmallVec;

use super::ordering::{Actors, BlockOrder, WarpOrder};
use crate::kernel::{Scope, Transfer};
use crate::lanes::{self, Lanes};
use crate::memory::PAGE_WORDS;

const WITNESSES: usize = 4;

/// What an access did to a word: its operation, bytes, direction, size and scope.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Manner(u32);

impl Manner {
    const BYTES: u32 = 0xf;
    const WRITE: u32 = 1 << 4;
    const ATOMIC: u32 = 1 << 5;
    const STRONG: u32 = 1 << 6;
    const DEVICE: u32 = 1 << 7;
    const SIZE: u32 = 7 << 8;
    /// Marks the read of a cell whose records are all in a list.
    const SPILLED: u32 = 1 << 11;
    const PC_SHIFT: u32 = 12;

    #[inline(always)]
    pub fn new(pc: u32, transfer: Transfer, writes: bool, atomic: bool) -> Self {
        let flag = |set: bool, bit: u32| if set { bit } else { 0 };
        let strength = flag(transfer.scope.is_some(), Self::STRONG)
            | flag(transfer.scope == Some(Scope::Device), Self::DEVICE);
        let size = transfer.element_bytes.trailing_zeros() << 8;
        Self(pc << Self::PC_SHIFT | size | strength | flag(writes, Self::WRITE) | flag(atomic, Self::ATOMIC))
    }

    #[inline(always)]
    pub fn on(self, bytes: u8) -> Self {
        Self(self.0 | u32::from(bytes))
    }

    pub fn pc(self) -> u32 {
        self.0 >> Self::PC_SHIFT
    }

    pub fn bytes(self) -> u8 {
        (self.0 & Self::BYTES) as u8
    }

    #[inline(always)]
    pub fn writes(self) -> bool {
        self.has(Self::WRITE)
    }

    pub fn is_atomic(self) -> bool {
        self.has(Self::ATOMIC)
    }

    pub fn is_strong(self) -> bool {
        self.has(Self::STRONG)
    }

    pub fn has_size_of(self, other: Self) -> bool {
        self.agrees(other, Self::SIZE)
    }

    #[inline(always)]
    fn has(self, flags: u32) -> bool {
        self.0 & flags == flags
    }

    #[inline(always)]
    fn agrees(self, other: Self, fields: u32) -> bool {
        (self.0 ^ other.0) & fields == 0
    }

    /// Whether whatever conflicts with `old` also conflicts with this.
    #[inline(always)]
    fn covers(self, old: Self) -> bool {
        old.0 & !self.0 & (Self::BYTES | Self::WRITE) == 0
            && (!self.has(Self::STRONG) || self.agrees(old, Self::STRONG | Self::DEVICE | Self::SIZE))
    }
}

/// An access to one word by some lanes of a warp.
#[derive(Clone, Copy, Default)]
pub(crate) struct Record {
    pub actor: u32,
    pub stamp: u32,
    pub lanes: Lanes,
    pub manner: Manner,
}

impl Record {
    #[inline(always)]
    fn continues(&self, other: &Record) -> bool {
        self.actor == other.actor && self.stamp == other.stamp && self.manner == other.manner
    }
}

#[derive(Clone, Copy, Default)]
struct Cell {
    write: Record,
    read: Record,
}

/// Two accesses that race, each narrowed to one lane.
pub(crate) struct Conflict {
    pub earlier: Record,
    pub later: Record,
    pub word: usize,
}

/// The warp that is making an access, with what it knows.
pub(crate) struct Observer<'a> {
    actors: Actors,
    block: &'a BlockOrder,
    warp: &'a WarpOrder,
    /// The first and number of the actors whose records count. Others are left from earlier uses.
    live: (u32, u32),
    /// No thread that can reach this memory is unordered with a record stamped this early.
    expired: u32,
    /// Whether the access is an atomic that returns what it found.
    observes: bool,
}

impl<'a> Observer<'a> {
    #[inline(always)]
    pub fn new(
        actors: Actors,
        block: &'a BlockOrder,
        warp: &'a WarpOrder,
        shared: bool,
        observes: bool,
    ) -> Self {
        let (live, expired) = if shared {
            ((block.first_actor, actors.per_block), block.floor)
        } else {
            ((actors.first, actors.count), 0)
        };
        Self { actors, block, warp, live, expired, observes }
    }

    #[inline(always)]
    fn is_dead(&self, old: &Record) -> bool {
        old.actor.wrapping_sub(self.live.0) >= self.live.1 || old.stamp <= self.expired
    }

    #[inline(always)]
    fn shares_block(&self, old: &Record) -> bool {
        old.actor.wrapping_sub(self.block.first_actor) < self.actors.per_block
    }

    /// The quick part of the ordering test.
    #[inline(always)]
    fn plainly_follows(&self, old: &Record, lanes: Lanes) -> bool {
        old.actor == self.warp.actor
            && ((old.lanes | lanes).is_power_of_two() || old.stamp <= self.warp.floor)
            || old.stamp <= self.block.floor && self.shares_block(old)
    }

    #[inline(always)]
    fn is_morally_strong(&self, old: &Record, new: Manner) -> bool {
        let both = Manner(old.manner.0 & new.0);
        both.has(Manner::STRONG)
            && old.manner.has_size_of(new)
            && (both.has(Manner::DEVICE) || self.shares_block(old))
    }

    /// Whether `old` is of no more use once `new` is recorded.
    #[inline(always)]
    fn replaces(&self, old: &Record, new: &Record) -> bool {
        new.manner.covers(old.manner)
            && (self.plainly_follows(old, new.lanes)
                || self.observes && old.manner.writes() && self.is_morally_strong(old, new.manner))
    }

    /// A lane of `old` and one of `lanes` that nothing orders.
    fn unordered(&self, old: &Record, lanes: Lanes) -> Option<(usize, usize)> {
        let mut pairs =
            lanes::each(lanes).flat_map(|lane| lanes::each(old.lanes).map(move |other| (other, lane)));
        pairs.find(|&(other, lane)| {
            !self.warp.knows(self.block, self.actors, lane, (old.actor, other, old.stamp))
        })
    }
}

type Records = SmallVec<[Record; WITNESSES]>;

/// The records of a page. They are never cleared: actor numbers tell old ones from new.
pub(crate) struct Tracks {
    cells: [Cell; PAGE_WORDS],
    /// For each word, one more than the index of its list, or 0.
    list_of: [u16; PAGE_WORDS],
    lists: Vec<Records>,
    /// Whether anything has been released at an address in this page.
    pub has_releases: bool,
}

impl Tracks {
    pub fn new() -> Box<Self> {
        let cells = [Cell::default(); PAGE_WORDS];
        Box::new(Self { cells, list_of: [0; PAGE_WORDS], lists: Vec::new(), has_releases: false })
    }

    /// Readies the tracks for another page.
    pub fn retire(&mut self) {
        self.has_releases = false;
        if !self.lists.is_empty() {
            self.lists.clear();
            self.list_of.fill(0);
        }
    }

    /// Records an access to a word, and adds the races that it completes to `conflicts`.
    #[inline(always)]
    pub fn access(
        &mut self,
        word: usize,
        lanes: Lanes,
        manner: Manner,
        by: &Observer<'_>,
        conflicts: &mut Vec<Conflict>,
    ) {
        let new = Record { actor: by.warp.actor, stamp: by.warp.stamp, lanes, manner };
        let Cell { write, read } = &mut self.cells[word];
        let (own, other) = if manner.writes() { (write, read) } else { (read, write) };
        let is_harmless = |old: &Record| {
            !old.manner.has(Manner::SPILLED)
                && (by.plainly_follows(old, lanes) || by.is_morally_strong(old, manner))
        };
        if by.is_dead(other) || is_harmless(other) {
            if by.is_dead(own) || !own.manner.has(Manner::SPILLED) && by.replaces(own, &new) {
                *own = new;
                return;
            }
            if own.continues(&new) && (!manner.writes() || manner.has(Manner::STRONG)) {
                own.lanes |= lanes;
                return;
            }
        }
        self.access_in_list(word, new, by, conflicts);
    }

    #[inline(never)]
    fn access_in_list(&mut self, word: usize, new: Record, by: &Observer<'_>, conflicts: &mut Vec<Conflict>) {
        if self.list_of[word] == 0 {
            self.lists.push(Records::new());
            self.list_of[word] = self.lists.len() as u16;
        }
        let (cell, list) = (&mut self.cells[word], &mut self.lists[usize::from(self.list_of[word]) - 1]);
        if !cell.read.manner.has(Manner::SPILLED) || by.is_dead(&cell.read) {
            list.clear();
            list.extend([cell.write, cell.read]);
        }

        let (mut merged, mut alike, mut latest) = (false, 0, new.stamp);
        let is_alike = |old: &Record| old.manner.agrees(new.manner, (1 << Manner::PC_SHIFT) - 1);
        list.retain(|old| {
            if by.is_dead(old) || by.replaces(old, &new) {
                return false;
            }
            let overlaps = old.manner.bytes() & new.manner.bytes() != 0;
            if overlaps
                && (old.manner.writes() || new.manner.writes())
                && !by.is_morally_strong(old, new.manner)
                && !by.plainly_follows(old, new.lanes)
            {
                if let Some((other, lane)) = by.unordered(old, new.lanes) {
                    let (earlier, later) =
                        (Record { lanes: 1 << other, ..*old }, Record { lanes: 1 << lane, ..new });
                    conflicts.push(Conflict { earlier, later, word });
                } else if new.manner.covers(old.manner) {
                    return false;
                }
            }
            if old.continues(&new) {
                old.lanes |= new.lanes;
                merged = true;
            }
            alike += usize::from(is_alike(old));
            latest = latest.max(old.stamp);
            true
        });
        if !merged {
            if alike >= WITNESSES {
                // The more warps the witnesses come from, the likelier one is to be unordered with a later access.
                let repeats = |index: usize| {
                    list[index + 1..].iter().chain([&new]).any(|it| it.actor == list[index].actor)
                };
                let candidates = || (0..list.len()).filter(|&index| is_alike(&list[index]));
                let dropped = candidates().find(|&index| repeats(index)).or_else(|| candidates().next_back());
                dropped.map(|index| list.remove(index));
            }
            list.push(new);
        }

        *cell = match list[..] {
            [only] if only.manner.writes() => Cell { write: only, read: Record::default() },
            [write, read] if write.manner.writes() && !read.manner.writes() => Cell { write, read },
            _ => {
                let mark =
                    Record { actor: new.actor, stamp: latest, lanes: 0, manner: Manner(Manner::SPILLED) };
                Cell { write: Record::default(), read: mark }
            }
        };
    }
}
