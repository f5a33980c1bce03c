//! Writes to shared memory by threads that then exit.
//!
//! A barrier does not wait for a thread that has exited, and orders only the threads that reach it. A
//! block's history starts afresh at each barrier, so such writes are kept here.

use rustc_hash::FxHashMap;

use crate::address::PageId;
use crate::lanes;
use crate::memory::SharedMemory;
use crate::shadow::definedness::words_of;
use crate::shadow::history::{AccessEvent, Conflict, History, Observer, Reason, Span};

/// By page and word: the write, its lane, and a mask of its bytes.
#[derive(Default)]
pub(crate) struct ExitedWrites(FxHashMap<(PageId, usize), (AccessEvent, usize, u8)>);

impl ExitedWrites {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes over the plain writes of a history that the coming barrier does not order.
    #[cold]
    pub fn adopt(
        &mut self,
        shared: &mut SharedMemory,
        history: &History,
        is_orphan: impl Fn(&AccessEvent, usize) -> bool,
    ) {
        for (region, array) in shared.arrays.iter_mut().enumerate() {
            for (index, page) in array.touched_pages() {
                let id = PageId { shared: true, region, index };
                for (bytes, event, lane) in
                    history.plain_writes(page.history_index).filter(|it| is_orphan(&it.1, it.2))
                {
                    for (word, mask) in words_of(bytes) {
                        self.0.entry((id, word)).or_insert((event, lane, 0)).2 |= mask;
                    }
                }
            }
        }
    }

    /// A read of such bytes conflicts with their write. A later write takes its place.
    #[inline(never)]
    pub fn meet(&mut self, page: PageId, span: &Span<'_>, by: &Observer<'_>, conflicts: &mut Vec<Conflict>) {
        for lane in lanes::each(span.lanes) {
            let (words, bytes) = span.words(lane);
            for word in words {
                let Some((earlier, earlier_lane, mask)) = self.0.get_mut(&(page, word)) else { continue };
                if by.context.event.kind.writes() {
                    *mask &= !bytes;
                } else if *mask & bytes != 0 && !by.knows(span.thread(lane), earlier, *earlier_lane) {
                    let start = 4 * word + (*mask & bytes).trailing_zeros() as usize;
                    let (earlier, earlier_lane, bytes) = (*earlier, *earlier_lane, start..start + 1);
                    conflicts.push(Conflict { earlier, earlier_lane, lane, bytes, reason: Reason::Exited });
                }
            }
        }
    }
}
