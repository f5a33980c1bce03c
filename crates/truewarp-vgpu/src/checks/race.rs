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

use super::ordering::{Actors, BlockOrder, WarpOrder};
use crate::kernel::{Scope, Transfer};
use crate::lanes::{self, Lanes};
use crate::memory::PAGE_WORDS;

const WITNESSES: usize = 4;

/// What an access did to a word: its place, bytes, direction, size and scope.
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

    #[inline(always)]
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

    #[inline(always)]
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

    /// Whether one thread is working through the bytes of the word.
    #[inline(always)]
    fn is_widened_by(&self, other: &Record) -> bool {
        (self.actor, self.stamp, self.lanes) == (other.actor, other.stamp, other.lanes)
            && self.manner.agrees(other.manner, !Manner::BYTES)
    }
}

#[derive(Clone, Copy, Default)]
struct Cell {
    write: Record,
    read: Record,
}

impl Cell {
    /// Records an access that plainly races with nothing and needs no list. Returns whether it did.
    #[inline(always)]
    fn absorb<const WRITES: bool>(&mut self, new: Record, by: &Observer<'_>) -> bool {
        let (own, other) = if WRITES { (&mut self.write, &self.read) } else { (&mut self.read, &self.write) };
        let is_record = |old: &Record| !old.manner.has(Manner::SPILLED);
        if !by.is_dead(other)
            && !(is_record(other)
                && (by.plainly_follows(other, new.lanes) || by.is_morally_strong(other, new.manner)))
        {
            return false;
        }
        if by.is_dead(own) || is_record(own) && by.replaces(own, &new) {
            *own = new;
        } else if own.continues(&new) && (!WRITES || new.manner.has(Manner::STRONG)) {
            own.lanes |= new.lanes;
        } else if own.is_widened_by(&new) {
            own.manner = own.manner.on(new.manner.bytes());
        } else {
            return false;
        }
        true
    }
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
    /// Copies of the present actor, the block's first, and their floors, for the quick tests.
    actor: u32,
    first_in_block: u32,
    warp_floor: u32,
    block_floor: u32,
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
        let (actor, warp_floor, first_in_block, block_floor) =
            (warp.actor, warp.floor, block.first_actor, block.floor);
        Self { actors, block, warp, live, expired, actor, first_in_block, warp_floor, block_floor, observes }
    }

    #[inline(always)]
    fn record(&self, lanes: Lanes, manner: Manner) -> Record {
        Record { actor: self.actor, stamp: self.warp.stamp, lanes, manner }
    }

    #[inline(always)]
    fn is_dead(&self, old: &Record) -> bool {
        old.actor.wrapping_sub(self.live.0) >= self.live.1 || old.stamp <= self.expired
    }

    #[inline(always)]
    fn shares_block(&self, old: &Record) -> bool {
        old.actor.wrapping_sub(self.first_in_block) < self.actors.per_block
    }

    /// The quick part of the ordering test.
    #[inline(always)]
    fn plainly_follows(&self, old: &Record, lanes: Lanes) -> bool {
        old.actor == self.actor && (lanes::is_single(old.lanes | lanes) || old.stamp <= self.warp_floor)
            || old.stamp <= self.block_floor && self.shares_block(old)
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

    /// For accesses that share a byte.
    #[inline(always)]
    fn may_race(&self, old: &Record, new: &Record) -> bool {
        (old.manner.writes() || new.manner.writes())
            && !self.is_morally_strong(old, new.manner)
            && !self.plainly_follows(old, new.lanes)
    }

    /// The full ordering test. Returns whether the accesses are ordered, and adds a conflict if not.
    #[inline(never)]
    fn judge(&self, old: &Record, new: &Record, word: usize, conflicts: &mut Vec<Conflict>) -> bool {
        for lane in lanes::each(new.lanes) {
            let is_unknown = |&other: &usize| {
                !self.warp.knows(self.block, self.actors, lane, (old.actor, other, old.stamp))
            };
            if let Some(other) = lanes::each(old.lanes).find(is_unknown) {
                let (earlier, later) =
                    (Record { lanes: 1 << other, ..*old }, Record { lanes: 1 << lane, ..*new });
                conflicts.push(Conflict { earlier, later, word });
                return false;
            }
        }
        true
    }
}

/// The records of a page. They are never cleared: actor numbers tell old ones from new.
pub(crate) struct Tracks {
    cells: [Cell; PAGE_WORDS],
    /// For each word, one more than the index of its list, or 0.
    list_of: [u16; PAGE_WORDS],
    lists: Vec<Vec<Record>>,
    /// The rest are kept only for their capacity.
    lists_in_use: u16,
    /// Whether anything has been released at an address in this page.
    pub has_releases: bool,
}

impl Tracks {
    pub fn new() -> Box<Self> {
        let cells = [Cell::default(); PAGE_WORDS];
        Box::new(Self {
            cells,
            list_of: [0; PAGE_WORDS],
            lists: Vec::new(),
            lists_in_use: 0,
            has_releases: false,
        })
    }

    /// Readies the tracks for another page.
    pub fn retire(&mut self) {
        self.has_releases = false;
        if std::mem::take(&mut self.lists_in_use) != 0 {
            self.list_of.fill(0);
        }
    }

    /// Records an access to `WORDS` words, and adds the races that it completes to `conflicts`.
    #[inline(always)]
    pub fn access<const WORDS: usize, const WRITES: bool>(
        &mut self,
        first: usize,
        lanes: Lanes,
        manner: Manner,
        by: &Observer<'_>,
        conflicts: &mut Vec<Conflict>,
    ) {
        for word in first..first + WORDS {
            if !self.cells[word].absorb::<WRITES>(by.record(lanes, manner), by) {
                self.access_in_list(word, lanes, manner, by, conflicts);
            }
        }
    }

    #[inline(never)]
    fn access_in_list(
        &mut self,
        word: usize,
        lanes: Lanes,
        manner: Manner,
        by: &Observer<'_>,
        conflicts: &mut Vec<Conflict>,
    ) {
        let new = by.record(lanes, manner);
        if self.list_of[word] == 0 {
            self.lists_in_use += 1;
            self.list_of[word] = self.lists_in_use;
            if self.lists.len() < self.lists_in_use.into() {
                self.lists.push(Vec::new());
            }
        }
        let (cell, list) = (&mut self.cells[word], &mut self.lists[usize::from(self.list_of[word]) - 1]);
        let mut latest = new.stamp;
        if !cell.read.manner.has(Manner::SPILLED) || by.is_dead(&cell.read) {
            list.clear();
            list.extend_from_slice(&[cell.write, cell.read]);
        }

        // A full list drops a record of the same warp if it can, to keep witnesses from several.
        let (mut kept, mut alike, mut merged, mut dropped, mut drops_own) = (0, 0, false, 0, false);
        for index in 0..list.len() {
            let mut old = list[index];
            if by.is_dead(&old) {
                continue;
            }
            if old.manner.bytes() & new.manner.bytes() != 0 {
                if by.replaces(&old, &new) {
                    continue;
                }
                if by.may_race(&old, &new)
                    && by.judge(&old, &new, word, conflicts)
                    && new.manner.covers(old.manner)
                {
                    continue;
                }
                if old.manner.agrees(new.manner, (1 << Manner::PC_SHIFT) - 1) {
                    alike += 1;
                    if old.continues(&new) {
                        (old.lanes, merged) = (old.lanes | new.lanes, true);
                    } else if !drops_own {
                        (dropped, drops_own) = (kept, old.actor == new.actor);
                    }
                }
            }
            (list[kept], latest) = (old, latest.max(old.stamp));
            kept += 1;
        }
        list.truncate(kept);
        if !merged {
            if alike < WITNESSES { list.push(new) } else { list[dropped] = new }
        }

        *cell = match list[..] {
            [only] if only.manner.writes() => Cell { write: only, read: Record::default() },
            [write, read] | [read, write] if write.manner.writes() && !read.manner.writes() => {
                Cell { write, read }
            }
            _ => {
                let mark =
                    Record { actor: new.actor, stamp: latest, lanes: 0, manner: Manner(Manner::SPILLED) };
                Cell { write: Record::default(), read: mark }
            }
        };
    }
}
