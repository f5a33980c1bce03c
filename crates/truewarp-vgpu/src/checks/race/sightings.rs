//! The latest strong loads of each warp of a block.
//!
//! In PTX's causality order, a strong write precedes whatever follows a load that has observed it, at that
//! address. So a thread that has polled a flag may read it again or reset it, with no acquire.

use super::{Conflict, Event, Observer, Span};
use crate::lanes::{self, Lanes, Plane};
use crate::memory::PageId;

#[derive(Clone, Copy)]
struct Sighting {
    event: Event,
    page: PageId,
    offsets: Plane,
    lanes: Lanes,
    bytes: u32,
}

/// By warp, the latest at each of two sites.
#[derive(Default)]
pub(crate) struct Sightings(Vec<[Option<Sighting>; 2]>);

impl Sightings {
    #[inline(never)]
    pub fn note(&mut self, warp: u32, event: Event, page: PageId, span: &Span<'_>) {
        self.0.resize(self.0.len().max(warp as usize + 1), [None; 2]);
        let [latest, before] = &mut self.0[warp as usize];
        if latest.as_ref().is_some_and(|it| it.event.site != event.site) {
            *before = *latest;
        }
        *latest =
            Some(Sighting { event, page, offsets: *span.offsets, lanes: span.lanes, bytes: span.bytes });
    }

    /// Whether a thread is ordered after a load that observed the earlier side of a conflict.
    pub fn cover(&self, page: PageId, conflict: &Conflict, by: &Observer<'_>, thread: usize) -> bool {
        let (write, byte) = (&conflict.earlier, conflict.bytes.start as u32);
        let has_observed = |it: &&Sighting| {
            it.page == page
                && it.event.is_later_than(write)
                && by.standpoint.are_morally_strong(&it.event, write)
        };
        self.0.iter().flatten().flatten().filter(has_observed).any(|it| {
            let readers = it.lanes & lanes::select(|lane| byte.wrapping_sub(it.offsets[lane]) < it.bytes);
            lanes::each(readers).any(|reader| by.is_after(thread, &it.event, reader))
        })
    }
}
