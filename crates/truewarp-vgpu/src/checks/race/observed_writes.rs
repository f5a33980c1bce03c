//! The latest strong loads of each thread of a block.
//!
//! In PTX's causality order, a strong write precedes whatever follows a load that has observed it, at that
//! address. So a thread that has polled a flag may read it again or reset it, with no acquire.

use super::keys::key;
use crate::checks::access::Access;
use crate::lanes::{self, LaneVector};
use crate::shadow::history::{AccessEvent, Observer};

/// How many addresses each thread remembers.
const ROOM: usize = 4;

/// By entry and lane. An entry that is not in use has no bytes.
#[derive(Default)]
struct OfWarp {
    keys: [LaneVector; ROOM],
    events: [[AccessEvent; 32]; ROOM],
    bytes: [[u8; 32]; ROOM],
    latest: [u8; 32],
}

#[derive(Default)]
pub(crate) struct ObservedWrites(Vec<Option<Box<OfWarp>>>);

impl ObservedWrites {
    #[inline(never)]
    pub fn note(&mut self, warp: u32, event: AccessEvent, access: &Access<'_>) {
        self.0.resize_with(self.0.len().max(warp as usize + 1), || None);
        let (own, page) = (self.0[warp as usize].get_or_insert_default(), key(access.page_address));
        for lane in lanes::each(access.span.lanes) {
            let (key, latest) = (page.wrapping_add(access.span.offsets[lane]), usize::from(own.latest[lane]));
            let entry = (latest + usize::from(own.keys[latest % ROOM][lane] != key)) % ROOM;
            (own.keys[entry][lane], own.events[entry][lane], own.latest[lane]) = (key, event, entry as u8);
            own.bytes[entry][lane] = access.transfer.bytes;
        }
    }

    /// Whether a thread is ordered after a load that observed a write to this address.
    pub fn cover(&self, write: &AccessEvent, address: u64, by: &Observer<'_>, thread: usize) -> bool {
        let key = key(address);
        let mut entries = self.0.iter().flatten().flat_map(|warp| (0..ROOM).map(move |entry| (warp, entry)));
        write.kind.is_strong()
            && entries.any(|(warp, entry)| {
                let holds =
                    |lane: usize| key.wrapping_sub(warp.keys[entry][lane]) < warp.bytes[entry][lane].into();
                lanes::each(lanes::select(holds)).any(|lane| {
                    let load = &warp.events[entry][lane];
                    load.is_later_than(write)
                        && by.context.are_morally_strong(load, write)
                        && by.is_after(thread, load, lane)
                })
            })
    }
}
