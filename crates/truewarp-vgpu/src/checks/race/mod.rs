//! Data races within a launch, in global and shared memory.
//!
//! # The model
//!
//! This follows the PTX memory consistency model. Two accesses conflict if they share a byte and one
//! writes. They race unless one happens before the other (see `ordering`) or they are *morally
//! strong*: both atomic, volatile or relaxed, of the same size, each within the other's scope.
//! Running in lockstep orders nothing, and neither do shuffles or votes.
//!
//! As in FastTrack (Flanagan and Freund), an access stands in for those that it is ordered after. Of
//! the rest, memory keeps two *witnesses* for each direction and strength: the latest, and the one
//! farthest from it. Tiles, warps and blocks nest, so a barrier that orders those two orders them all.
//!
//! A page is divided into granules as small as its smallest access, and a witness takes four bytes.
//! A warp that goes through memory in order needs only one for 32 granules.
//!
//! # What it can miss
//!
//! - Races on paths that this schedule did not take, or that its order of atomics happened to hide.
//! - An access that releases and acquires have ordered after both witnesses, but not after a third.
//! - A barrier counts threads that have exited as having taken part.
//! - Loads always see the latest store, so what only a stale relaxed value would cause never happens,
//!   and every fence is as strong as `fence.acq_rel`.
//!
//! It is stricter than the model in one way: a relaxed *load* that observes a relaxed store does not
//! order a later plain access to that same word. An `atom` that observes it does.

mod event;
mod row;

use crate::lanes::{self, Lanes, Plane};
use crate::memory::PAGE_BYTES;
use event::{CLASSES, Relation, STRONG_READ, STRONG_WRITE, WEAK_READ, WEAK_WRITE};
pub(crate) use event::{Event, Manner, Observer, Standpoint};
use row::{LINE, Row, Witness};

const MAX_DEFERRED: usize = 256;
const FIRST_COLLECTION: usize = 1 << 18;
/// Leaves room below what a witness can number for one round of the scheduler.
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

/// The bytes of one page that an access touches.
#[derive(Clone, Copy)]
pub(crate) struct Span<'a> {
    pub offsets: &'a Plane,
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
    pub earlier: Event,
    pub earlier_lane: usize,
    pub lane: usize,
    /// The bytes of the page that both touch.
    pub bytes: std::ops::Range<usize>,
}

/// An access that nothing on its page could race with. Most are never looked at again.
struct Deferred {
    standpoint: Standpoint,
    offsets: Plane,
    lanes: Lanes,
    bytes: u32,
    layout: Layout,
}

/// The accesses to one page.
#[derive(Default)]
struct Tracks {
    /// A bit for each class that has any.
    present: u8,
    /// The logarithm of the size of a granule.
    shift: u32,
    rows: [[Row; 2]; CLASSES],
    deferred: [Vec<Deferred>; CLASSES],
    /// The first strong access, and whether another might not be morally strong with the rest.
    strong: Option<Manner>,
    is_mixed: bool,
    has_releases: bool,
}

/// Where a page's tracks are, until its history is cleared.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ticket {
    generation: u64,
    index: u32,
}

/// The accesses to global memory in a launch, or to a block's shared memory since its last barrier.
pub(crate) struct History {
    is_shared: bool,
    generation: u64,
    events: Vec<Event>,
    collect_at: usize,
    /// Those past `pages_in_use` are kept only for their capacity.
    pages: Vec<Tracks>,
    pages_in_use: usize,
}

impl History {
    pub fn new(is_shared: bool) -> Self {
        let events = vec![Event::default()];
        Self {
            is_shared,
            generation: 1,
            events,
            collect_at: FIRST_COLLECTION,
            pages: Vec::new(),
            pages_in_use: 0,
        }
    }

    pub fn clear(&mut self) {
        self.events.truncate(1);
        (self.generation, self.pages_in_use, self.collect_at) = (self.generation + 1, 0, FIRST_COLLECTION);
    }

    pub fn is_full(&self) -> bool {
        self.events.len() >= MAX_EVENTS
    }

    /// Makes a page's ticket valid, and returns whether the page is new to this history.
    #[inline(always)]
    pub fn enrol(&mut self, ticket: &mut Ticket) -> bool {
        let is_new = ticket.generation != self.generation;
        if is_new {
            *ticket = self.add_page();
        }
        is_new
    }

    #[inline(never)]
    fn add_page(&mut self) -> Ticket {
        if self.pages_in_use == self.pages.len() {
            self.pages.push(Tracks::default());
        }
        let tracks = &mut self.pages[self.pages_in_use];
        for class in lanes::each(std::mem::take(&mut tracks.present).into()) {
            tracks.rows[class].iter_mut().for_each(Row::clear);
            tracks.deferred[class].clear();
        }
        (tracks.shift, tracks.strong, tracks.is_mixed, tracks.has_releases) = (4, None, false, false);
        self.pages_in_use += 1;
        Ticket { generation: self.generation, index: self.pages_in_use as u32 - 1 }
    }

    /// Whether anything has been released at an address in the page.
    #[inline(always)]
    pub fn has_releases(&mut self, ticket: Ticket) -> &mut bool {
        &mut self.pages[ticket.index as usize].has_releases
    }

    /// Records an access, and adds at most one race for each of its lanes to `conflicts`.
    #[inline(always)]
    pub fn access(
        &mut self,
        ticket: Ticket,
        span: &Span<'_>,
        by: &Observer<'_>,
        conflicts: &mut Vec<Conflict>,
    ) {
        let (tracks, standpoint) = (&mut self.pages[ticket.index as usize], by.standpoint);
        let (rivals, class) =
            (tracks.rivals(standpoint.event.manner, self.is_shared), standpoint.event.manner.class());
        let can_wait = self.is_shared && rivals == 0 && class != WEAK_WRITE && span.sole.is_none();
        if can_wait && tracks.deferred[class].len() < MAX_DEFERRED {
            let &Span { offsets, lanes, bytes, layout, .. } = span;
            tracks.present |= 1 << class;
            return tracks.deferred[class].push(Deferred {
                standpoint,
                offsets: *offsets,
                lanes,
                bytes,
                layout,
            });
        }
        self.check_and_record(ticket, rivals, span, by, conflicts);
    }

    #[inline(never)]
    fn check_and_record(
        &mut self,
        ticket: Ticket,
        rivals: u8,
        span: &Span<'_>,
        by: &Observer<'_>,
        conflicts: &mut Vec<Conflict>,
    ) {
        self.make_room();
        let (tracks, events) = (&mut self.pages[ticket.index as usize], &mut self.events);
        let mut innocent = span.lanes;
        if rivals != 0 {
            lanes::each(rivals.into()).for_each(|class| tracks.catch_up(class, events));
            tracks.refine(span.bytes);
            // Of two races by one lane, that with a plain write says most.
            for class in [WEAK_WRITE, STRONG_WRITE, WEAK_READ, STRONG_READ] {
                for row in tracks.rows[class].iter().filter(|row| rivals >> class & 1 != 0 && !row.is_empty())
                {
                    innocent =
                        check(row, tracks.shift, events, &Span { lanes: innocent, ..*span }, by, conflicts);
                }
            }
        }
        tracks.record(events, span, &by.standpoint, innocent, conflicts);
    }

    /// Records the end of an asynchronous copy, which was checked when it began and while it ran.
    pub fn record(&mut self, ticket: Ticket, span: &Span<'_>, standpoint: &Standpoint) {
        self.make_room();
        self.pages[ticket.index as usize].record(&mut self.events, span, standpoint, 0, &mut Vec::new());
    }

    #[inline(always)]
    fn make_room(&mut self) {
        if self.events.len() >= self.collect_at {
            self.collect();
        }
    }

    /// Drops the events that no witness names, so that memory does not grow with time.
    #[cold]
    fn collect(&mut self) {
        fn witnesses(pages: &mut [Tracks]) -> impl Iterator<Item = &mut Witness> {
            pages.iter_mut().flat_map(|tracks| tracks.rows.as_flattened_mut()).flat_map(Row::witnesses)
        }
        let (pages, mut moved_to) = (&mut self.pages[..self.pages_in_use], vec![0; self.events.len()]);
        let scanned = witnesses(pages).map(|witness| moved_to[*witness as usize / 32] = 1).count();
        let mut kept = 0;
        for (index, slot) in
            moved_to.iter_mut().enumerate().filter(|(index, slot)| *index == 0 || **slot == 1)
        {
            (self.events[kept], *slot) = (self.events[index], kept as u32);
            kept += 1;
        }
        self.events.truncate(kept);
        witnesses(pages).for_each(|witness| *witness = 32 * moved_to[*witness as usize / 32] + *witness % 32);
        self.collect_at = (2 * kept + scanned / 16).clamp(FIRST_COLLECTION, MAX_EVENTS + FIRST_COLLECTION);
    }
}

/// Returns the lanes that race with nothing in the row.
#[inline(always)]
fn check(
    row: &Row,
    shift: u32,
    events: &[Event],
    span: &Span<'_>,
    by: &Observer<'_>,
    conflicts: &mut Vec<Conflict>,
) -> Lanes {
    let relation = |witness: Witness| match row::is_some(witness) {
        true => by.standpoint.relation(&events[witness as usize / 32]),
        false => Relation::Harmless,
    };
    if span.line(shift).and_then(|line| row.line(line)).is_some_and(|it| relation(it) != Relation::Unknown) {
        return span.lanes;
    }
    let (mut innocent, mut latest) = (span.lanes, (0, Relation::Harmless));
    for lane in lanes::each(span.lanes) {
        let (first, thread) = ((span.offsets[lane] >> shift) as usize, span.thread(lane));
        for granule in first..first + (span.bytes >> shift) as usize {
            let witness = row.get(granule);
            if witness / 32 != latest.0 {
                latest = (witness / 32, relation(witness));
            }
            let earlier_lane = witness as usize % 32;
            if latest.1 == Relation::Harmless || latest.1 == Relation::SameWarp && earlier_lane == thread {
                continue;
            }
            let earlier = events[witness as usize / 32];
            if !by.knows(thread, &earlier, earlier_lane) {
                conflicts.push(Conflict {
                    earlier,
                    earlier_lane,
                    lane,
                    bytes: granule << shift..(granule + 1) << shift,
                });
                innocent &= !(1 << lane);
                break;
            }
        }
    }
    innocent
}

impl Tracks {
    /// The classes on this page that may race with an access.
    #[inline(always)]
    fn rivals(&mut self, manner: Manner, is_shared: bool) -> u8 {
        let class = manner.class();
        let mut rivals = if manner.writes() { 15 } else { 1 << WEAK_WRITE | 1 << STRONG_WRITE };
        if class >= STRONG_READ {
            let first = *self.strong.get_or_insert(manner);
            self.is_mixed |= !first.has_size_of(manner) || !is_shared && !manner.reaches_device();
            rivals &= if self.is_mixed { 15 } else { 1 << WEAK_READ | 1 << WEAK_WRITE };
        }
        rivals & self.present
    }

    #[inline(always)]
    fn refine(&mut self, bytes: u32) {
        let shift = bytes.trailing_zeros();
        if shift < self.shift {
            self.rows.as_flattened_mut().iter_mut().for_each(|row| row.refine(self.shift - shift));
            self.shift = shift;
        }
    }

    #[inline(always)]
    fn catch_up(&mut self, class: usize, events: &mut Vec<Event>) {
        if !self.deferred[class].is_empty() {
            self.replay(class, events);
        }
    }

    #[inline(never)]
    fn replay(&mut self, class: usize, events: &mut Vec<Event>) {
        let mut deferred = std::mem::take(&mut self.deferred[class]);
        for Deferred { standpoint, ref offsets, lanes, bytes, layout } in deferred.drain(..) {
            self.record(
                events,
                &Span { offsets, lanes, bytes, layout, sole: None },
                &standpoint,
                0,
                &mut Vec::new(),
            );
        }
        self.deferred[class] = deferred;
    }

    /// Those of the `innocent` lanes of a plain store that overlap one another are added to `conflicts`.
    #[inline(never)]
    fn record(
        &mut self,
        events: &mut Vec<Event>,
        span: &Span<'_>,
        by: &Standpoint,
        innocent: Lanes,
        conflicts: &mut Vec<Conflict>,
    ) {
        let (class, observes) = (by.event.manner.class(), by.event.manner.observes());
        self.catch_up(class, events);
        self.refine(span.bytes);
        self.present |= 1 << class;
        events.push(by.event);
        let (shift, new) = (self.shift, 32 * (events.len() as u32 - 1));
        let ([latest, farthest], granules) = (&mut self.rows[class], PAGE_BYTES >> shift);
        latest.prepare(granules);
        let worth = |old: Witness, lane: usize| match row::is_some(old) {
            true => by.worth(&events[old as usize / 32], old % 32, lane as u32),
            false => 0,
        };
        // What the second witness should become, if it should change.
        let second = |old: Witness, older: Witness, lane: usize| match (worth(old, lane), worth(older, lane))
        {
            (0, 0) => row::is_some(older).then_some(0),
            (old_worth, older_worth) => (old_worth >= older_worth).then_some(old),
        };
        if let Some(line) = span.line(shift)
            && let (Some(old), Some(older)) = (latest.line(line), farthest.line(line))
        {
            latest.set_line(line, new);
            if let Some(witness) = second(old, older, 0) {
                farthest.prepare(granules);
                farthest.set_line(line, witness);
            }
            return;
        }
        let ends = 1 << lanes::first(span.lanes) | 1 << (31 - span.lanes.leading_zeros());
        let chosen = if span.layout == Layout::Same && class != WEAK_WRITE { ends } else { span.lanes };
        let mut suspects = if class == WEAK_WRITE && span.sole.is_none() { innocent } else { 0 };
        for lane in lanes::each(chosen) {
            let (first, thread) = ((span.offsets[lane] >> shift) as usize, span.thread(lane));
            for granule in first..first + (span.bytes >> shift) as usize {
                let old = std::mem::replace(latest.get_mut(granule), new | thread as u32);
                if !row::is_some(old) || !observes && worth(old, thread) == 0 {
                    continue;
                }
                if old / 32 == new / 32 && lanes::contains(suspects, lane) {
                    let bytes = span.offsets[lane] as usize..(span.offsets[lane] + span.bytes) as usize;
                    conflicts.push(Conflict {
                        earlier: by.event,
                        earlier_lane: old as usize % 32,
                        lane,
                        bytes,
                    });
                    suspects &= !(1 << lane);
                }
                if let Some(witness) = second(old, farthest.get(granule), thread) {
                    farthest.prepare(granules);
                    *farthest.get_mut(granule) = witness;
                }
            }
        }
    }
}
