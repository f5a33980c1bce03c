//! Asynchronous copies that a block has begun and not yet waited for.
//!
//! A copy moves its bytes at once, and is checked then as an access by its thread. Until it is waited
//! for, any conflicting access by the block races with it, whatever barriers lie between. It is then
//! recorded again, as having happened at that time.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::race::{Conflict, Event, Layout, Reason, Span};
use crate::lanes::{self, Lanes, Plane};
use crate::memory::{PAGE_WORDS, PageId};

/// The address of an `mbarrier` object, and one of its phases.
pub(crate) type Phase = (u32, u32);

/// What can show that a copy is complete.
#[derive(Clone, Default)]
pub(crate) struct Due {
    /// Whether it is in its thread's bulk groups or its ordinary ones, if in either.
    pub bulk_group: Option<bool>,
    pub phases: SmallVec<[Phase; 2]>,
}

/// One side of the copies that a warp began on one page.
#[derive(Clone)]
pub(crate) struct Flight {
    pub event: Event,
    pub page: PageId,
    pub offsets: Plane,
    pub lanes: Lanes,
    pub bytes: u32,
    pub layout: Layout,
    pub sole: Option<usize>,
    pub due: Due,
    /// How many groups each thread had committed.
    pub groups: Plane,
}

impl Flight {
    pub fn new(event: Event, page: PageId, span: &Span<'_>, due: &Due, groups: Plane) -> Self {
        let &Span { offsets, lanes, bytes, layout, sole } = span;
        Self { event, page, offsets: *offsets, lanes, bytes, layout, sole, due: due.clone(), groups }
    }

    pub fn span(&self) -> Span<'_> {
        Span {
            offsets: &self.offsets,
            lanes: self.lanes,
            bytes: self.bytes,
            layout: self.layout,
            sole: self.sole,
        }
    }

    /// Those of its lanes that belong to these threads.
    pub fn lanes_of(&self, threads: Lanes) -> Lanes {
        self.lanes
            & self.sole.map_or(threads, |thread| u32::from(lanes::contains(threads, thread)).wrapping_neg())
    }

    fn words(&self) -> impl Iterator<Item = usize> {
        lanes::each(self.lanes).flat_map(|lane| words(self.offsets[lane], self.bytes))
    }
}

fn words(offset: u32, bytes: u32) -> Range<usize> {
    offset as usize / 4..(offset + bytes).div_ceil(4) as usize
}

struct Marks {
    flights: usize,
    /// For each word, how many lanes are reading it and writing it.
    counts: [[u32; 2]; PAGE_WORDS],
}

#[derive(Default)]
pub(crate) struct Flights {
    all: Vec<Flight>,
    marks: FxHashMap<PageId, Box<Marks>>,
}

impl Flights {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn begin(&mut self, flight: Flight) {
        let empty = || Box::new(Marks { flights: 0, counts: [[0; 2]; PAGE_WORDS] });
        let marks = self.marks.entry(flight.page).or_insert_with(empty);
        flight.words().for_each(|word| marks.counts[word][usize::from(flight.event.manner.writes())] += 1);
        marks.flights += 1;
        self.all.push(flight);
    }

    /// Removes and returns the lanes of each flight that `choose` gives.
    pub fn take(&mut self, choose: impl Fn(&Flight) -> Lanes) -> Vec<Flight> {
        let mut taken = Vec::new();
        self.all.retain_mut(|flight| {
            let lanes = choose(flight) & flight.lanes;
            let Some(marks) = self.marks.get_mut(&flight.page).filter(|_| lanes != 0) else { return true };
            flight.layout = if lanes == flight.lanes { flight.layout } else { Layout::Scattered };
            let part = Flight { lanes, ..flight.clone() };
            part.words().for_each(|word| marks.counts[word][usize::from(part.event.manner.writes())] -= 1);
            taken.push(part);
            flight.lanes &= !lanes;
            marks.flights -= usize::from(flight.lanes == 0);
            if marks.flights == 0 {
                self.marks.remove(&flight.page);
            }
            flight.lanes != 0
        });
        taken
    }

    /// A bulk copy that is still to read or write shared memory, and its thread. The card waits for the others.
    pub fn bulk_in_shared(&self) -> Option<(Event, usize)> {
        let flight = self.all.iter().find(|it| it.page.shared && it.due.bulk_group != Some(false))?;
        Some((flight.event, flight.span().thread(lanes::first(flight.lanes))))
    }

    /// Adds a conflict for each lane of an access that meets a copy.
    #[inline(never)]
    pub fn meet(&self, page: PageId, span: &Span<'_>, writes: bool, conflicts: &mut Vec<Conflict>) {
        let Some(marks) = self.marks.get(&page) else { return };
        let is_marked = |&word: &usize| marks.counts[word][1] != 0 || writes && marks.counts[word][0] != 0;
        let culprit = |lane: usize| {
            let word = words(span.offsets[lane], span.bytes).find(is_marked)?;
            let mut rivals =
                self.all.iter().filter(|it| it.page == page && (writes || it.event.manner.writes()));
            rivals.find_map(|flight| {
                let piece = lanes::each(flight.lanes)
                    .find(|&it| words(flight.offsets[it], flight.bytes).contains(&word))?;
                let start = flight.offsets[piece].max(span.offsets[lane]) as usize;
                // The rest of the access may meet other pieces.
                let bytes = start..(span.offsets[lane] + span.bytes) as usize;
                let (earlier, earlier_lane) = (flight.event, flight.span().thread(piece));
                let shares_bytes =
                    !bytes.is_empty() && start < (flight.offsets[piece] + flight.bytes) as usize;
                shares_bytes.then_some(Conflict {
                    earlier,
                    earlier_lane,
                    lane,
                    bytes,
                    reason: Reason::InFlight,
                })
            })
        };
        conflicts.extend(lanes::each(span.lanes).filter_map(culprit));
    }
}
