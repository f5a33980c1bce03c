//! Ordinary writes that reach a bulk copy, a `wgmma` or a tensor map's reader with no proxy fence on the way.
//!
//! PTX asks for a fence that comes after the write and before the other access, in whichever thread. So a fence
//! files what its thread then knows under the proxy (see `VectorClock::filed_under`), and that travels with the rest of
//! the vector clock. A shared array's history ends at each barrier, so its latest ordinary writes are kept here.
//!
//! # What it can miss
//!
//! - A copy that overwrites what has been read in the ordinary way. PTX wants a fence there too, but CUTLASS and
//!   most other pipelines have none.
//! - A copy that overwrites an ordinary write to global memory.
//! - Of several writes to 16 bytes of shared memory, all but the last.

use rustc_hash::FxHashMap;

use super::{AccessEvent, Conflict, History, HistoryIndex, Observer, Reason, Span};
use crate::address::{PAGE_BYTES, PageId};
use crate::lanes;
use crate::shadow::vector_clock::Proxy;

const CHUNK_BYTES: usize = 16;

#[derive(Clone, Copy)]
struct Write {
    event: AccessEvent,
    lane: u8,
    is_read: bool,
}

/// By page of shared memory, the last write to each chunk, if it was an ordinary one.
#[derive(Default)]
pub(crate) struct OrdinaryWrites(FxHashMap<PageId, Box<[Option<Write>; PAGE_BYTES / CHUNK_BYTES]>>);

fn chunk(span: &Span<'_>, lane: usize) -> usize {
    span.offsets[lane] as usize % PAGE_BYTES / CHUNK_BYTES
}

/// Judges the writes that one access meets. Its lanes mostly meet the same.
struct ProxyCheck<'i> {
    span: &'i Span<'i>,
    by: &'i Observer<'i>,
    conflicts: &'i mut Vec<Conflict>,
    /// An event whose whole warp is known through the proxy.
    fenced: Option<AccessEvent>,
}

impl ProxyCheck<'_> {
    #[inline(always)]
    fn meet(&mut self, lane: usize, (earlier, earlier_lane): (AccessEvent, usize), proxy: Proxy) {
        let (by, thread) = (self.by, self.span.thread(lane));
        if self.fenced == Some(earlier) {
            return;
        }
        if by.knows_through(proxy, thread, &earlier, None) {
            self.fenced = Some(earlier);
        // A write that is not even ordered before the access is an ordinary race.
        } else if !by.knows_through(proxy, thread, &earlier, Some(earlier_lane))
            && by.is_after(thread, &earlier, earlier_lane)
        {
            let bytes =
                self.span.offsets[lane] as usize..(self.span.offsets[lane] + self.span.bytes) as usize;
            self.conflicts.push(Conflict { earlier, earlier_lane, lane, bytes, reason: Reason::Unfenced });
        }
    }
}

impl OrdinaryWrites {
    pub fn note(&mut self, page: PageId, span: &Span<'_>, event: AccessEvent) {
        let writes = self.0.entry(page).or_insert_with(|| Box::new([None; _]));
        for lane in lanes::each(span.lanes) {
            writes[chunk(span, lane)] = Some(Write { event, lane: span.thread(lane) as u8, is_read: false });
        }
    }

    /// Notes an ordinary access to shared memory, or checks one through the asynchronous proxy.
    #[inline(never)]
    pub fn meet(&mut self, page: PageId, span: &Span<'_>, by: &Observer<'_>, conflicts: &mut Vec<Conflict>) {
        let event = by.context.event;
        let (is_asynchronous, overwrites) = (event.kind.is_asynchronous(), event.kind.writes());
        if overwrites && !is_asynchronous {
            return self.note(page, span, event);
        }
        let Some(writes) = self.0.get_mut(&page) else { return };
        let mut proxy_check = ProxyCheck { span, by, conflicts, fenced: None };
        for lane in lanes::each(span.lanes) {
            let entry = &mut writes[chunk(span, lane)];
            let Some(write) = entry else { continue };
            if !is_asynchronous {
                write.is_read = true;
            } else if !(overwrites && write.is_read && !event.kind.is_atomic()) {
                proxy_check.meet(lane, (write.event, write.lane.into()), Proxy::SHARED);
            }
            if overwrites {
                *entry = None;
            }
        }
    }
}

impl History {
    /// Checks a read or a reduction of global memory through a proxy. Call this before it is recorded.
    #[inline(never)]
    pub fn meet_through(
        &self,
        proxy: Proxy,
        history_index: HistoryIndex,
        span: &Span<'_>,
        by: &Observer<'_>,
        conflicts: &mut Vec<Conflict>,
    ) {
        let mut proxy_check = ProxyCheck { span, by, conflicts, fenced: None };
        self.pages[history_index.index as usize].latest_writes(span, |lane, last_access| {
            let earlier = self.events[last_access as usize / 32];
            if !earlier.kind.is_asynchronous() {
                proxy_check.meet(lane, (earlier, last_access as usize % 32), proxy);
            }
        });
    }
}
