//! The accesses that memory remembers within a launch, and the conflicts of a new one with them.
//!
//! As in FastTrack (Flanagan and Freund), an access stands in for those that it is ordered after. Of
//! the rest, memory keeps two *last-access records* for each direction and strength: the latest, and the one
//! farthest from it. Tiles, warps and blocks nest, so a barrier that orders those two orders them all.
//!
//! A page is divided into granules as small as its smallest access, and a last-access record takes four bytes.
//! A warp that goes through memory in order needs only one for 32 granules.

mod event;
pub(crate) mod global;
pub(crate) mod proxies;
mod row;
mod tracks;

use std::ops::Range;

use crate::kernel::Scope;
use crate::lanes::{self, ALL, LaneVector, Lanes};
pub(crate) use event::{AccessContext, AccessEvent, AccessKind, Observer};
use row::{LINE, LastAccess};
pub(crate) use tracks::Tracks;

const FIRST_COLLECTION: usize = 1 << 18;
/// Leaves room below what a last-access record can number for one round of the scheduler.
const MAX_EVENTS: usize = 3 << 25;

/// How the lanes of an access lie.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    /// All 32, one after another.
    Run,
    /// All at one address.
    Same,
    Scattered,
}

impl Layout {
    #[inline(always)]
    pub fn of(offsets: &LaneVector, lanes: Lanes, bytes: u32) -> Layout {
        let (first, last) =
            (offsets[lanes::first(lanes)], offsets[lanes.checked_ilog2().unwrap_or(0) as usize]);
        let shift = bytes.trailing_zeros() % 8;
        if lanes == ALL
            && last == first + (31 << shift)
            && lanes::all_zero(|lane| offsets[lane] ^ (first + ((lane as u32) << shift)))
        {
            Layout::Run
        } else if last == first && lanes & lanes::select(|lane| offsets[lane] != first) == 0 {
            Layout::Same
        } else {
            Layout::Scattered
        }
    }
}

/// The bytes of one page that an access touches.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    pub offsets: &'a LaneVector,
    pub lanes: Lanes,
    pub bytes: u32,
    pub layout: Layout,
    /// The one thread that makes the access, if the lanes are only pieces of its copy.
    pub sole: Option<usize>,
}

impl Span<'_> {
    #[inline(always)]
    pub fn thread(&self, lane: usize) -> usize {
        self.sole.unwrap_or(lane)
    }

    /// The words that a lane touches, and a mask of the bytes in each.
    #[inline(always)]
    pub fn words(&self, lane: usize) -> (Range<usize>, u8) {
        let offset = self.offsets[lane];
        let bytes = (((1 << self.bytes.min(4)) - 1) << (offset % 4)) as u8;
        (offset as usize / 4..(offset + self.bytes).div_ceil(4) as usize, bytes)
    }

    /// Whether two lanes have one address.
    #[inline(always)]
    pub fn has_twins(&self) -> bool {
        let twins = |lane: usize| {
            self.lanes & lanes::select(|other| self.offsets[other] == self.offsets[lane]) != 1 << lane
        };
        // Lanes mostly ascend with no gap.
        let ascending =
            lanes::select(|lane| self.offsets[lane] > self.offsets[lane.saturating_sub(1)]) & self.lanes << 1;
        self.layout != Layout::Run
            && (self.lanes & !ascending).count_ones() > 1
            && lanes::each(self.lanes).any(twins)
    }

    /// The line that it covers exactly, if any.
    #[inline(always)]
    fn line(&self, shift: u32) -> Option<usize> {
        let first = (self.offsets[0] >> shift) as usize;
        let is_whole = self.layout == Layout::Run && self.bytes == 1 << shift && self.sole.is_none();
        (is_whole && first.is_multiple_of(LINE)).then_some(first / LINE)
    }
}

/// An earlier access that races with one lane of the present one.
pub(crate) struct Conflict {
    pub earlier: AccessEvent,
    pub earlier_lane: usize,
    pub lane: usize,
    /// The bytes of the page that both touch.
    pub bytes: Range<usize>,
    pub reason: Reason,
}

#[derive(Clone, Copy)]
pub(crate) enum Reason {
    Unordered,
    /// The earlier access is a copy that nobody has waited for.
    InFlight,
    /// Its thread exited before the barrier that lies between the two.
    Exited,
    /// The two are ordered, but no fence for the later one's proxy lies between them.
    Unfenced,
}

/// What compare-and-swap has done to a word.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Claims {
    None,
    Tried,
    ChangedOnce,
    ChangedOften,
}

/// Where a page's tracks are, until its history is cleared.
#[derive(Clone, Copy, Default)]
pub(crate) struct HistoryIndex {
    generation: u64,
    index: u32,
}

/// The accesses to global memory in a launch, or to a block's shared memory since its last barrier.
pub(crate) struct History {
    /// The scope of the threads that can reach the memory.
    users: Scope,
    generation: u64,
    events: Vec<AccessEvent>,
    collect_at: usize,
    /// Those past `pages_in_use` are kept only for their capacity.
    pages: Vec<Tracks>,
    pages_in_use: usize,
}

impl History {
    pub fn new(is_shared: bool) -> Self {
        let events = vec![AccessEvent::default()];
        Self {
            users: if is_shared { Scope::Block } else { Scope::Device },
            generation: 1,
            events,
            collect_at: FIRST_COLLECTION,
            pages: Vec::new(),
            pages_in_use: 0,
        }
    }

    /// That of a cluster's shared memory, which no one block's barrier can clear.
    pub fn of_cluster() -> Self {
        Self { users: Scope::Cluster, ..Self::new(true) }
    }

    pub fn is_of_cluster(&self) -> bool {
        self.users == Scope::Cluster
    }

    pub fn clear(&mut self) {
        self.events.truncate(1);
        (self.generation, self.pages_in_use, self.collect_at) = (self.generation + 1, 0, FIRST_COLLECTION);
    }

    /// The bytes that its vectors take when they next double.
    pub fn growth(&self) -> usize {
        self.events.capacity() * size_of::<AccessEvent>() + self.pages.capacity() * size_of::<Tracks>()
    }

    pub fn is_full(&self) -> bool {
        self.events.len() >= MAX_EVENTS
    }

    /// Makes a shared page's history index valid.
    #[inline(always)]
    pub fn enrol(&mut self, history_index: &mut HistoryIndex) {
        if history_index.generation != self.generation {
            *history_index = self.add_page();
        }
    }

    #[inline(never)]
    fn add_page(&mut self) -> HistoryIndex {
        if self.pages_in_use == self.pages.len() {
            self.pages.push(Tracks::default());
        }
        self.pages[self.pages_in_use].clear();
        self.pages_in_use += 1;
        HistoryIndex { generation: self.generation, index: self.pages_in_use as u32 - 1 }
    }

    /// Whether anything has been released at an address in the page.
    #[inline(always)]
    pub fn has_releases(&mut self, history_index: HistoryIndex) -> &mut bool {
        &mut self.pages[history_index.index as usize].has_releases
    }

    #[inline(never)]
    pub fn note_claims(&mut self, history_index: HistoryIndex, span: &Span<'_>, swaps: Lanes) {
        self.pages[history_index.index as usize].note_claims(span, swaps);
    }

    pub fn claims(&self, history_index: HistoryIndex, bytes: Range<usize>) -> Claims {
        let words =
            self.pages[history_index.index as usize].claims.get(bytes.start / 4..bytes.end.div_ceil(4));
        words.into_iter().flatten().copied().max().unwrap_or(Claims::None)
    }

    /// The latest plain writes to a page, each with its bytes and its lane.
    pub fn plain_writes(
        &self,
        history_index: HistoryIndex,
    ) -> impl Iterator<Item = (Range<usize>, AccessEvent, usize)> {
        let tracks = self
            .pages
            .get(history_index.index as usize)
            .filter(|_| history_index.generation == self.generation);
        let writes = tracks.into_iter().flat_map(Tracks::plain_writes);
        writes.map(|(bytes, last_access)| {
            (bytes, self.events[last_access as usize / 32], last_access as usize % 32)
        })
    }

    /// Records an access. For each lane, adds to `conflicts` its races with the first class that has any.
    #[inline(always)]
    pub fn access(
        &mut self,
        history_index: HistoryIndex,
        span: &Span<'_>,
        by: &Observer<'_>,
        conflicts: &mut Vec<Conflict>,
    ) {
        let tracks = &mut self.pages[history_index.index as usize];
        let concurrent_uses = tracks.concurrent_uses(by.context.event.kind, self.users);
        if !(self.users != Scope::Device && concurrent_uses == 0 && tracks.defer(span, &by.context)) {
            self.make_room();
            self.pages[history_index.index as usize].check_and_record(
                &mut self.events,
                concurrent_uses,
                span,
                by,
                conflicts,
            );
        }
    }

    /// Records a read of shared memory that has nothing to be checked against. Returns whether it did.
    #[inline(always)]
    pub fn defer(&mut self, history_index: HistoryIndex, span: &Span<'_>, by: &AccessContext) -> bool {
        let tracks = &mut self.pages[history_index.index as usize];
        tracks.concurrent_uses(by.event.kind, self.users) == 0 && tracks.defer(span, by)
    }

    /// Records the end of an asynchronous copy, which was checked when it began and while it ran.
    pub fn record(&mut self, history_index: HistoryIndex, span: &Span<'_>, context: &AccessContext) {
        self.make_room();
        self.pages[history_index.index as usize].record(&mut self.events, span, context, 0, &mut Vec::new());
    }

    #[inline(always)]
    fn make_room(&mut self) {
        if self.events.len() >= self.collect_at {
            self.collect();
        }
    }

    /// Drops the events that no last-access record names, so that memory does not grow with time.
    #[cold]
    fn collect(&mut self) {
        fn last_accesses(pages: &mut [Tracks]) -> impl Iterator<Item = &mut LastAccess> {
            pages.iter_mut().flat_map(Tracks::last_accesses)
        }
        let (pages, mut moved_to) = (&mut self.pages[..self.pages_in_use], vec![0; self.events.len()]);
        let scanned =
            last_accesses(pages).map(|last_access| moved_to[*last_access as usize / 32] = 1).count();
        let mut kept = 0;
        for (index, slot) in
            moved_to.iter_mut().enumerate().filter(|(index, slot)| *index == 0 || **slot == 1)
        {
            (self.events[kept], *slot) = (self.events[index], kept as u32);
            kept += 1;
        }
        self.events.truncate(kept);
        last_accesses(pages).for_each(|last_access| {
            *last_access = 32 * moved_to[*last_access as usize / 32] + *last_access % 32
        });
        self.collect_at = (2 * kept + scanned / 16).clamp(FIRST_COLLECTION, MAX_EVENTS + FIRST_COLLECTION);
    }
}
