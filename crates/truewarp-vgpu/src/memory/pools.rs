//! Parts of allocations that the program's own allocator hands out, as it declares through NVTX.
//!
//! Addresses in a pool carry no provenance, so an access is judged by where it lands: an overrun that
//! stays wholly inside a live neighbour is missed.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::address::PAGE_BYTES;
use crate::lanes::{self, LaneVector, Lanes};
use crate::report::{MemoryObject, Place};

/// By the index of the allocation that holds them. A pool comes after any that it lies in.
#[derive(Default)]
pub(crate) struct Pools(pub FxHashMap<usize, Vec<Pool>>);

/// Its ranges are offsets in the allocation.
pub(crate) struct Pool {
    pub id: usize,
    pub bytes: Range<i64>,
    /// By their starts. A freed one stays until its bytes are handed out again.
    pub parts: BTreeMap<i64, Suballocation>,
}

pub(crate) struct Suballocation {
    /// From the same series as the numbers of allocations.
    pub number: usize,
    pub bytes: Range<i64>,
    pub freed: bool,
}

impl Pool {
    pub fn insert(&mut self, part: Suballocation) {
        let Range { start, end } = part.bytes;
        while let Some((&old, _)) = self.parts.range(..end).next_back().filter(|it| it.1.bytes.end > start) {
            self.parts.remove(&old);
        }
        self.parts.insert(start, part);
    }

    fn part_at(&self, offset: i64) -> Option<&Suballocation> {
        self.parts.range(..=offset).next_back().map(|(_, part)| part).filter(|part| offset < part.bytes.end)
    }

    fn allows(&self, offset: i64, bytes: u64) -> bool {
        self.part_at(offset).is_some_and(|part| part.holds(offset, bytes))
    }

    /// The live part that an access outside all parts most likely left.
    fn nearest(&self, offset: i64) -> Option<&Suballocation> {
        let before = self.parts.range(..=offset).rev().find(|(_, part)| !part.freed);
        let after = self.parts.range(offset..).find(|(_, part)| !part.freed);
        let distance = |part: &&Suballocation| (offset - part.bytes.end).max(part.bytes.start - offset);
        before.into_iter().chain(after).map(|(_, part)| part).min_by_key(distance)
    }
}

impl Suballocation {
    fn holds(&self, offset: i64, bytes: u64) -> bool {
        !self.freed && bytes <= (self.bytes.end - offset) as u64
    }
}

impl Pools {
    fn innermost(&self, allocation: usize, offset: i64) -> Option<&Pool> {
        self.0.get(&allocation)?.iter().rfind(|pool| pool.bytes.contains(&offset))
    }

    /// The lanes whose access to the page at `page_start` is in a live part, or in no pool.
    #[cold]
    pub fn permitted(&self, allocation: usize, page_start: i64, offsets: &LaneVector, bytes: u8) -> Lanes {
        let page_end = page_start + PAGE_BYTES as i64;
        let overlaps = |pool: &&Pool| pool.bytes.start < page_end && page_start < pool.bytes.end;
        let top = self.0.get(&allocation).and_then(|pools| pools.iter().rfind(overlaps));
        if top.is_none_or(|pool| pool.allows(page_start, PAGE_BYTES as u64)) {
            return lanes::ALL;
        }
        lanes::select(|lane| {
            let offset = page_start + i64::from(offsets[lane]);
            self.innermost(allocation, offset).is_none_or(|pool| pool.allows(offset, bytes.into()))
        })
    }

    /// A copy or fill that covers a whole pool, or starts in none of its parts, is the allocator's own.
    pub fn permits_transfer(&self, allocation: usize, offset: i64, bytes: u64) -> bool {
        self.innermost(allocation, offset).is_none_or(|pool| {
            let is_whole = offset == pool.bytes.start && bytes >= (pool.bytes.end - offset) as u64;
            is_whole || pool.part_at(offset).is_none_or(|part| part.holds(offset, bytes))
        })
    }

    /// The part that an offset is in or near, and whether that has been freed.
    pub fn place(&self, allocation: usize, offset: i64) -> Option<(Place, bool)> {
        let pool = self.innermost(allocation, offset)?;
        let Suballocation { number, bytes, freed } = pool.part_at(offset).or_else(|| pool.nearest(offset))?;
        let target = MemoryObject::Allocation { number: *number, bytes: (bytes.end - bytes.start) as u64 };
        Some((Place::Within(target, offset - bytes.start), *freed))
    }
}
