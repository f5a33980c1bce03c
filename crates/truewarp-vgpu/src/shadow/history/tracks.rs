//! The last-access records of one page: how an access is checked against them, and how it joins them.

use super::event::{CLASSES, Relation, STRONG_READ, STRONG_WRITE, WEAK_READ, WEAK_WRITE};
use super::row::{self, LastAccess, Row};
use super::{AccessContext, AccessEvent, AccessKind, Claims, Conflict, Layout, Observer, Reason, Span};
use crate::address::{PAGE_BYTES, PAGE_WORDS};
use crate::kernel::Scope;
use crate::lanes::{self, LaneVector, Lanes, vectorised};

const MAX_DEFERRED: usize = 256;

/// An access that nothing on its page could race with. Most are never looked at again.
struct Deferred {
    context: AccessContext,
    offsets: LaneVector,
    lanes: Lanes,
    bytes: u32,
    layout: Layout,
}

/// The accesses to one page.
#[derive(Default)]
pub(crate) struct Tracks {
    /// A bit for each class that has any.
    present: u8,
    /// The logarithm of the size of a granule.
    shift: u32,
    rows: [[Row; 2]; CLASSES],
    deferred: [Vec<Deferred>; CLASSES],
    /// The first strong access, and whether another might not be morally strong with the rest.
    strong: Option<AccessKind>,
    is_mixed: bool,
    pub has_releases: bool,
    /// By word. Empty until the page's first compare-and-swap.
    pub claims: Vec<Claims>,
}

/// Returns the lanes that race with nothing in the row.
#[inline(always)]
fn check(
    row: &Row,
    shift: u32,
    events: &[AccessEvent],
    span: &Span<'_>,
    by: &Observer<'_>,
    conflicts: &mut Vec<Conflict>,
) -> Lanes {
    let relation = |last_access: LastAccess| match row::is_some(last_access) {
        true => by.context.relation(&events[last_access as usize / 32]),
        false => Relation::Harmless,
    };
    if span.line(shift).and_then(|line| row.line(line)).is_some_and(|it| relation(it) != Relation::Unknown) {
        return span.lanes;
    }
    // Lanes mostly meet the same event, so the latest of each relation is remembered.
    let (mut innocent, mut harmless, mut own) = (span.lanes, 0, 0);
    // The pieces of a copy mostly meet one last-access record too, and are all one thread's.
    let mut known = (0, 0);
    for part in 0..span.bytes >> shift {
        let mut remaining = span.lanes;
        while let Some((lane, last_access)) =
            row.next_met(span.offsets, (shift, part), &mut remaining, harmless)
        {
            let (granule, thread) = (((span.offsets[lane] >> shift) + part) as usize, span.thread(lane));
            if last_access == own | thread as u32 || (last_access, thread) == known {
                continue;
            }
            let (earlier, earlier_lane) = (events[last_access as usize / 32], last_access as usize % 32);
            match by.context.relation(&earlier) {
                Relation::Harmless => harmless = last_access / 32,
                Relation::SameWarp if earlier_lane == thread => own = last_access & !31,
                _ if !by.context.event.kind.is_non_coherent() && by.knows(thread, &earlier, earlier_lane) => {
                    known = (last_access, thread)
                }
                _ => {
                    conflicts.push(Conflict {
                        earlier,
                        earlier_lane,
                        lane,
                        bytes: granule << shift..(granule + 1) << shift,
                        reason: Reason::Unordered,
                    });
                    innocent &= !(1 << lane);
                }
            }
        }
    }
    innocent
}

impl Tracks {
    pub fn clear(&mut self) {
        for class in lanes::each(std::mem::take(&mut self.present).into()) {
            self.rows[class].iter_mut().for_each(Row::clear);
            self.deferred[class].clear();
        }
        (self.shift, self.strong, self.is_mixed, self.has_releases) = (4, None, false, false);
        self.claims.clear();
    }

    /// `swaps` are the lanes of a compare-and-swap that would succeed, of which one does for each word.
    pub fn note_claims(&mut self, span: &Span<'_>, swaps: Lanes) {
        self.claims.resize(PAGE_WORDS, Claims::None);
        let before: [Claims; 32] =
            std::array::from_fn(|lane| self.claims[span.offsets[lane] as usize / 4 % PAGE_WORDS]);
        for lane in lanes::each(span.lanes) {
            let after = match (lanes::contains(swaps, lane), before[lane]) {
                (false, _) => Claims::Tried,
                (true, Claims::None | Claims::Tried) => Claims::ChangedOnce,
                (true, _) => Claims::ChangedOften,
            };
            self.claims[span.words(lane).0].iter_mut().for_each(|claims| *claims = after.max(*claims));
        }
    }

    /// The bytes of each granule that has a plain write, and the latest.
    pub fn plain_writes(&self) -> impl Iterator<Item = (std::ops::Range<usize>, LastAccess)> {
        let (row, shift) = (&self.rows[WEAK_WRITE][0], self.shift);
        let granules = if row.is_empty() { 0 } else { PAGE_BYTES >> shift };
        (0..granules)
            .map(move |it| (it << shift..(it + 1) << shift, row.get(it)))
            .filter(|it| row::is_some(it.1))
    }

    pub fn last_accesses_at(&self, bytes: std::ops::Range<usize>) -> impl Iterator<Item = LastAccess> {
        let granules = bytes.start >> self.shift..bytes.end.div_ceil(1 << self.shift);
        let rows = self.rows.as_flattened().iter().filter(|row| !row.is_empty());
        rows.flat_map(move |row| granules.clone().map(|granule| row.get(granule)))
            .filter(|&it| row::is_some(it))
    }

    /// Visits the latest writes to each lane's bytes. None may be deferred.
    #[inline(always)]
    pub fn latest_writes(&self, span: &Span<'_>, mut visit: impl FnMut(usize, LastAccess)) {
        for row in
            [WEAK_WRITE, STRONG_WRITE].map(|class| &self.rows[class][0]).iter().filter(|it| !it.is_empty())
        {
            for part in 0..(span.bytes >> self.shift).max(1) {
                let mut remaining = span.lanes;
                while let Some((lane, last_access)) =
                    row.next_met(span.offsets, (self.shift, part), &mut remaining, 0)
                {
                    visit(lane, last_access);
                }
            }
        }
    }

    pub fn last_accesses(&mut self) -> impl Iterator<Item = &mut LastAccess> {
        self.rows.as_flattened_mut().iter_mut().flat_map(Row::last_accesses)
    }

    /// Puts off recording an access that conflicts with nothing, and returns whether it could.
    #[inline(always)]
    pub fn defer(&mut self, span: &Span<'_>, by: &AccessContext) -> bool {
        let (class, &Span { offsets, lanes, bytes, layout, sole }) = (by.event.kind.class(), span);
        let can_wait = class != WEAK_WRITE && sole.is_none() && self.deferred[class].len() < MAX_DEFERRED;
        if can_wait {
            self.present |= 1 << class;
            self.deferred[class].push(Deferred { context: *by, offsets: *offsets, lanes, bytes, layout });
        }
        can_wait
    }

    #[inline(always)]
    pub fn check_and_record(
        &mut self,
        events: &mut Vec<AccessEvent>,
        concurrent_uses: u8,
        span: &Span<'_>,
        by: &Observer<'_>,
        conflicts: &mut Vec<Conflict>,
    ) {
        let mut innocent = span.lanes;
        // Of two races by one lane, that with a write says most.
        let writes = concurrent_uses & (1 << WEAK_WRITE | 1 << STRONG_WRITE);
        for class in lanes::each(u32::from(concurrent_uses & !writes) << CLASSES | u32::from(writes))
            .map(|it| it % CLASSES)
        {
            self.catch_up(class, events);
            self.refine(span.bytes);
            let span = Span { lanes: innocent, ..*span };
            for row in self.rows[class].iter().take_while(|row| !row.is_empty()) {
                innocent &= check(row, self.shift, events, &span, by, conflicts);
            }
        }
        self.record(events, span, &by.context, innocent, conflicts);
    }

    /// The classes on this page that may race with an access. `users` is the scope of all who can reach it.
    #[inline(always)]
    pub fn concurrent_uses(&mut self, kind: AccessKind, users: Scope) -> u8 {
        let class = kind.class();
        let mut concurrent_uses = if kind.writes() { 15 } else { 1 << WEAK_WRITE | 1 << STRONG_WRITE };
        if class >= STRONG_READ {
            let first = *self.strong.get_or_insert(kind);
            self.is_mixed |= !first.has_size_of(kind) || !kind.reaches(users) || kind.is_volatile_read();
            concurrent_uses &= if self.is_mixed { 15 } else { 1 << WEAK_READ | 1 << WEAK_WRITE };
        }
        concurrent_uses & self.present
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
    fn catch_up(&mut self, class: usize, events: &mut Vec<AccessEvent>) {
        if !self.deferred[class].is_empty() {
            self.replay(class, events);
        }
    }

    #[inline(never)]
    fn replay(&mut self, class: usize, events: &mut Vec<AccessEvent>) {
        let mut deferred = std::mem::take(&mut self.deferred[class]);
        for Deferred { context, ref offsets, lanes, bytes, layout } in deferred.drain(..) {
            self.record(
                events,
                &Span { offsets, lanes, bytes, layout, sole: None },
                &context,
                0,
                &mut Vec::new(),
            );
        }
        self.deferred[class] = deferred;
    }

    /// Those of the `innocent` lanes of a plain store that overlap one another are added to `conflicts`.
    #[inline(always)]
    pub fn record(
        &mut self,
        events: &mut Vec<AccessEvent>,
        span: &Span<'_>,
        by: &AccessContext,
        innocent: Lanes,
        conflicts: &mut Vec<Conflict>,
    ) {
        self.catch_up(by.event.kind.class(), events);
        events.push(by.event);
        self.record_as((events, events.len() as u32 - 1), span, by, innocent, conflicts);
    }

    /// Records an access whose event has its number, unless it races. None may be deferred, and its lanes are apart.
    #[inline(always)]
    pub fn record_if_quiet(
        &mut self,
        event: (&[AccessEvent], u32),
        concurrent_uses: u8,
        span: &Span<'_>,
        by: &Observer<'_>,
    ) -> bool {
        let conflicts = &mut Vec::new();
        self.refine(span.bytes);
        for class in lanes::each(concurrent_uses.into()) {
            for row in self.rows[class].iter().take_while(|row| !row.is_empty()) {
                if check(row, self.shift, event.0, span, by, conflicts) != span.lanes {
                    return false;
                }
            }
        }
        self.record_as(event, span, &by.context, 0, conflicts);
        true
    }

    #[inline(always)]
    fn record_as(
        &mut self,
        event: (&[AccessEvent], u32),
        span: &Span<'_>,
        by: &AccessContext,
        innocent: Lanes,
        conflicts: &mut Vec<Conflict>,
    ) {
        vectorised(
            #[inline(always)]
            move || self.add_last_accesses(event, span, by, innocent, conflicts),
        );
    }

    #[inline(always)]
    fn add_last_accesses(
        &mut self,
        (events, index): (&[AccessEvent], u32),
        span: &Span<'_>,
        by: &AccessContext,
        innocent: Lanes,
        conflicts: &mut Vec<Conflict>,
    ) {
        let class = by.event.kind.class();
        self.refine(span.bytes);
        self.present |= 1 << class;
        let (shift, new) = (self.shift, 32 * index);
        let ([latest, farthest], granules) = (&mut self.rows[class], PAGE_BYTES >> shift);
        latest.prepare(granules);
        let worth = |old: LastAccess, lane: usize| match row::is_some(old) {
            true => by.worth(&events[old as usize / 32], old % 32, lane as u32),
            false => 0,
        };
        // What the second last-access record should become, if it should change.
        let second =
            |old: LastAccess, older: LastAccess, lane: usize| match (worth(old, lane), worth(older, lane)) {
                (0, 0) => row::is_some(older).then_some(0),
                (old_worth, older_worth) => (old_worth >= older_worth).then_some(old),
            };
        if let Some(line) = span.line(shift)
            && let (Some(old), Some(older)) = (latest.line(line), farthest.line(line))
        {
            latest.set_line(line, new);
            if let Some(last_access) = second(old, older, 0) {
                farthest.prepare(granules);
                farthest.set_line(line, last_access);
            }
            return;
        }
        let ends = 1 << lanes::first(span.lanes) | 1 << (31 - span.lanes.leading_zeros());
        let chosen = if span.layout == Layout::Same && class != WEAK_WRITE { ends } else { span.lanes };
        let mut suspects = if class == WEAK_WRITE && span.sole.is_none() { innocent } else { 0 };
        // Lanes mostly meet the same two events, and only the warp's own are worth more in some lanes.
        let mut settled = ((0, 0), false);
        let (mut olds, threads) = ([0; 32], lanes::lane_vector(|lane| new | span.thread(lane) as u32));
        for part in 0..span.bytes >> shift {
            let places = lanes::lane_vector(|lane| (span.offsets[lane] >> shift) + part);
            for lane in lanes::each(latest.exchange(&places, chosen, &threads, &mut olds)) {
                let (granule, thread, old) = (places[lane] as usize, span.thread(lane), olds[lane]);
                if old / 32 == new / 32 && old % 32 != thread as u32 && lanes::contains(suspects, lane) {
                    let bytes = span.offsets[lane] as usize..(span.offsets[lane] + span.bytes) as usize;
                    conflicts.push(Conflict {
                        earlier: by.event,
                        earlier_lane: old as usize % 32,
                        lane,
                        bytes,
                        reason: Reason::Unordered,
                    });
                    suspects &= !(1 << lane);
                }
                let older = farthest.get(granule);
                let last_access = if settled.0 == (old / 32, older / 32) {
                    settled.1.then_some(old)
                } else {
                    let last_access = second(old, older, thread);
                    let is_own =
                        |it: LastAccess| row::is_some(it) && by.depends_on_lane(&events[it as usize / 32]);
                    if !is_own(old) && !is_own(older) && last_access != Some(0) {
                        settled = ((old / 32, older / 32), last_access.is_some());
                    }
                    last_access
                };
                if let Some(last_access) = last_access {
                    farthest.prepare(granules);
                    *farthest.get_mut(granule) = last_access;
                }
            }
        }
    }
}
