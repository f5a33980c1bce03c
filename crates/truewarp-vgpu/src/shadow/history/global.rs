//! A launch's accesses to global memory, which it can put down and take up again.
//!
//! A page holds the history index of only the launch that touched it last, so one that resumes finds its own by the page's name.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{AccessEvent, History, HistoryIndex, Observer, Span, Tracks};
use crate::address::PageId;

pub(crate) struct GlobalHistory {
    pub history: History,
    /// By the index in their tickets.
    pages: Vec<PageId>,
    /// The other way round, for as many as have been asked about.
    indices: FxHashMap<PageId, u32>,
}

impl Default for GlobalHistory {
    fn default() -> Self {
        Self { history: History::new(false), pages: Vec::new(), indices: FxHashMap::default() }
    }
}

impl GlobalHistory {
    pub fn clear(&mut self) {
        self.history.clear();
        self.pages.clear();
        self.indices = FxHashMap::default();
    }

    pub fn is_used(&self) -> bool {
        self.pages.capacity() > 0
    }

    /// Makes every history index stale. No history has had this number before.
    pub fn resume(&mut self, generation: u64) {
        self.history.generation = generation;
        self.index();
    }

    fn index(&mut self) {
        let known = self.indices.len();
        self.indices.extend(self.pages[known..].iter().copied().zip(known as u32..));
    }

    /// Makes a page's history index valid, and returns whether it was stale.
    #[inline(always)]
    pub fn enrol(&mut self, id: PageId, history_index: &mut HistoryIndex) -> bool {
        let is_stale = history_index.generation != self.history.generation;
        if is_stale {
            *history_index = self.find_or_add(id);
        }
        is_stale
    }

    #[inline(never)]
    fn find_or_add(&mut self, id: PageId) -> HistoryIndex {
        if let Some(&index) = self.indices.get(&id) {
            return HistoryIndex { generation: self.history.generation, index };
        }
        self.pages.push(id);
        self.history.add_page()
    }

    /// Returns the first number of each list. They hold until the next access that is checked in the ordinary way.
    pub fn number<'e>(&mut self, lists: impl Iterator<Item = &'e [AccessEvent]>) -> Vec<u32> {
        self.history.make_room();
        let events = &mut self.history.events;
        let add = |list| {
            let first = events.len() as u32;
            events.extend_from_slice(list);
            first
        };
        lists.map(add).collect()
    }

    /// Takes a page's tracks out, or puts them back.
    pub fn swap_tracks(&mut self, history_index: HistoryIndex, tracks: &mut Tracks) {
        std::mem::swap(&mut self.history.pages[history_index.index as usize], tracks);
    }

    /// As [`Tracks::record_if_quiet`], on tracks that have been taken out.
    #[inline(always)]
    pub fn record_if_quiet(
        &self,
        tracks: &mut Tracks,
        number: u32,
        span: &Span<'_>,
        by: &Observer<'_>,
    ) -> bool {
        let concurrent_uses = tracks.concurrent_uses(by.context.event.kind, self.history.users);
        tracks.record_if_quiet((&self.history.events, number), concurrent_uses, span, by)
    }

    /// The accesses that are remembered for these bytes, each with its lane.
    pub fn last_accesses(
        &mut self,
        id: PageId,
        bytes: Range<usize>,
    ) -> impl Iterator<Item = (AccessEvent, usize)> {
        self.index();
        let History { pages, events, .. } = &self.history;
        let tracks = self.indices.get(&id).map(|&index| &pages[index as usize]);
        let last_accesses = tracks.into_iter().flat_map(move |tracks| tracks.last_accesses_at(bytes.clone()));
        last_accesses.map(|last_access| (events[last_access as usize / 32], last_access as usize % 32))
    }
}
