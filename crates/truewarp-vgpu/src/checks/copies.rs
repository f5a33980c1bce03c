//! Asynchronous copies and products that a block has begun and not yet waited for.
//!
//! A copy moves its bytes at once, and is checked then as an access by its thread. Until it is waited
//! for, any conflicting access by the block races with it, whatever barriers lie between. It is then
//! recorded again, as having happened at that time. Other blocks learn of a bulk store to global memory
//! from its first record, which nothing is ordered after.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::address::{PAGE_WORDS, PageId};
use crate::lanes::{self, LaneVector, Lanes};
use crate::shadow::history::{AccessEvent, AccessKind, Conflict, Layout, Reason, Span};

/// The address of an `mbarrier` object, and one of its phases.
pub(crate) type Phase = (u32, u32);

/// What can show that a copy or a product is complete.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Completion {
    /// Whether it is in its thread's bulk groups or its ordinary ones, if in either.
    pub bulk_group: Option<bool>,
    pub phases: SmallVec<[Phase; 2]>,
    /// Its group of `wgmma`s, counting from 1.
    pub product_group: Option<u32>,
}

/// The reads or the writes of the copies that a warp began in one operation.
pub(crate) struct Batch {
    pub event: AccessEvent,
    pub due: Completion,
    /// How many groups each thread had committed.
    pub groups: LaneVector,
    pub pending_copies: Vec<PendingCopy>,
}

/// The part of a batch on one page.
#[derive(Clone, Copy)]
pub(crate) struct PendingCopy {
    pub page: PageId,
    offsets: LaneVector,
    lanes: Lanes,
    bytes: u32,
    layout: Layout,
    sole: Option<usize>,
}

impl PendingCopy {
    pub fn span(&self) -> Span<'_> {
        let &PendingCopy { ref offsets, lanes, bytes, layout, sole, .. } = self;
        Span { offsets, lanes, bytes, layout, sole }
    }

    /// The threads that it belongs to.
    pub fn threads(&self) -> Lanes {
        self.sole.map_or(self.lanes, |thread| 1 << thread)
    }

    /// Removes and returns the part that belongs to these threads.
    fn split_off(&mut self, threads: Lanes) -> Option<PendingCopy> {
        let lanes = if self.threads() & !threads == 0 { self.lanes } else { self.threads() & threads };
        if lanes == 0 {
            return None;
        }
        self.layout = if lanes == self.lanes { self.layout } else { Layout::Scattered };
        self.lanes &= !lanes;
        Some(PendingCopy { lanes, ..*self })
    }
}

fn words(offset: u32, bytes: u32) -> Range<usize> {
    offset as usize / 4..(offset + bytes).div_ceil(4) as usize
}

/// Where the pending copies on one page are.
struct PendingWords {
    lanes: u32,
    /// How many of those write.
    writers: u32,
    /// For reads and for writes, how many lanes are on each word.
    counts: [[u32; PAGE_WORDS]; 2],
}

impl PendingWords {
    /// `step` is 1 or -1.
    fn count(&mut self, pending_copy: &PendingCopy, writes: bool, step: i32) {
        let (counts, lanes) =
            (&mut self.counts[usize::from(writes)], pending_copy.lanes.count_ones() as i32 * step);
        for offset in lanes::each(pending_copy.lanes).map(|lane| pending_copy.offsets[lane]) {
            let add = |count: &mut u32| *count = count.wrapping_add_signed(step);
            match pending_copy.bytes {
                16 => counts.as_chunks_mut::<4>().0[offset as usize / 16].iter_mut().for_each(add),
                bytes => counts[words(offset, bytes)].iter_mut().for_each(add),
            }
        }
        self.lanes = self.lanes.wrapping_add_signed(lanes);
        self.writers = self.writers.wrapping_add_signed(if writes { lanes } else { 0 });
    }
}

#[derive(Default)]
pub(crate) struct PendingCopies {
    batches: Vec<Batch>,
    marks: FxHashMap<PageId, Box<PendingWords>>,
    /// Their counts are all zero again.
    #[allow(clippy::vec_box, reason = "the boxes are what is being reused")]
    spare_marks: Vec<Box<PendingWords>>,
}

impl PendingCopies {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    pub fn len(&self) -> usize {
        self.batches.len()
    }

    pub fn begin(
        &mut self,
        event: AccessEvent,
        (due, groups): (&Completion, &LaneVector),
        page: PageId,
        span: &Span<'_>,
    ) {
        let &Span { offsets, lanes, bytes, layout, sole } = span;
        let pending_copy = PendingCopy { page, offsets: *offsets, lanes, bytes, layout, sole };
        let empty = || Box::new(PendingWords { lanes: 0, writers: 0, counts: [[0; PAGE_WORDS]; 2] });
        let marks = self.marks.entry(page).or_insert_with(|| self.spare_marks.pop().unwrap_or_else(empty));
        marks.count(&pending_copy, event.kind.writes(), 1);
        // A copy reads and writes by turns, and a multicast writes to several blocks.
        let mut latest = self.batches.iter_mut().rev().take_while(|it| it.event.time == event.time);
        match latest.find(|it| it.event == event && it.due == *due) {
            Some(batch) => batch.pending_copies.push(pending_copy),
            None => self.batches.push(Batch {
                event,
                due: due.clone(),
                groups: *groups,
                pending_copies: vec![pending_copy],
            }),
        }
    }

    /// Removes and returns the part of each batch that belongs to the threads that `choose` gives.
    pub fn take(&mut self, choose: impl Fn(&Batch) -> Lanes) -> Vec<Batch> {
        let mut taken = Vec::new();
        self.batches.retain_mut(|batch| {
            let threads = choose(batch);
            if threads == 0 {
                return true;
            }
            let pending_copies: Vec<_> =
                batch.pending_copies.iter_mut().filter_map(|it| it.split_off(threads)).collect();
            for pending_copy in &pending_copies {
                let marks = self.marks.get_mut(&pending_copy.page).expect("a flight has marks");
                marks.count(pending_copy, batch.event.kind.writes(), -1);
                if marks.lanes == 0 {
                    self.spare_marks.extend(self.marks.remove(&pending_copy.page));
                }
            }
            if !pending_copies.is_empty() {
                taken.push(Batch { due: batch.due.clone(), pending_copies, ..*batch });
            }
            batch.pending_copies.retain(|it| it.lanes != 0);
            !batch.pending_copies.is_empty()
        });
        taken
    }

    fn all(&self) -> impl Iterator<Item = (&Batch, &PendingCopy)> {
        self.batches
            .iter()
            .flat_map(|batch| batch.pending_copies.iter().map(move |pending_copy| (batch, pending_copy)))
    }

    /// A bulk copy that is still to read or write shared memory, and its thread. The card waits for the others.
    pub fn bulk_in_shared(&self, is_own: impl Fn(usize) -> bool) -> Option<(AccessEvent, usize)> {
        let is_bulk = |due: &Completion| due.bulk_group != Some(false) && due.product_group.is_none();
        let (batch, pending_copy) = self.all().find(|(batch, pending_copy)| {
            pending_copy.page.shared && is_own(pending_copy.page.region) && is_bulk(&batch.due)
        })?;
        Some((batch.event, lanes::first(pending_copy.threads())))
    }

    /// Adds a conflict for each lane of an access that meets a copy. Reductions are atomic, and may meet their like.
    #[inline(never)]
    pub fn meet(&self, page: PageId, span: &Span<'_>, kind: AccessKind, conflicts: &mut Vec<Conflict>) {
        let writes = kind.writes();
        let Some(marks) = self.marks.get(&page).filter(|it| writes || it.writers != 0) else { return };
        let is_marked = |&word: &usize| marks.counts[1][word] != 0 || writes && marks.counts[0][word] != 0;
        let is_concurrent = |other: AccessKind| {
            (writes || other.writes()) && !(kind.is_strong() && other.is_strong() && kind.has_size_of(other))
        };
        let culprit = |lane: usize| {
            let word = words(span.offsets[lane], span.bytes).find(is_marked)?;
            let batches = self.batches.iter().filter(|it| is_concurrent(it.event.kind));
            let pending_copies =
                batches.flat_map(|batch| batch.pending_copies.iter().map(move |it| (batch.event, it)));
            pending_copies.filter(|it| it.1.page == page).find_map(|(earlier, pending_copy)| {
                let piece = lanes::each(pending_copy.lanes)
                    .find(|&it| words(pending_copy.offsets[it], pending_copy.bytes).contains(&word))?;
                let start = pending_copy.offsets[piece].max(span.offsets[lane]) as usize;
                // The rest of the access may meet other pieces.
                let bytes = start..(span.offsets[lane] + span.bytes) as usize;
                let (earlier_lane, reason) = (pending_copy.span().thread(piece), Reason::InFlight);
                let shares_bytes =
                    !bytes.is_empty() && start < (pending_copy.offsets[piece] + pending_copy.bytes) as usize;
                shares_bytes.then_some(Conflict { earlier, earlier_lane, lane, bytes, reason })
            })
        };
        conflicts.extend(lanes::each(span.lanes).filter_map(culprit));
    }
}
