//! Bounds, lifetime and alignment.
//!
//! An address names its object by the window that it lies in (see `memory::layout`), so an overrun
//! cannot land in a neighbour unless it is 2 MiB long in shared memory, or 128 GiB in global memory.

use crate::lanes::{self, Lanes, Plane};
use crate::memory::{Memory, PAGE_BYTES};
use crate::report::{Place, Violation};

/// The lanes whose access of `bytes` is aligned and ends within the first `limit` bytes of its page.
#[inline(always)]
pub(crate) fn permitted(offsets: &Plane, bytes: u32, limit: u32) -> Lanes {
    lanes::select(|lane| (offsets[lane] + bytes <= limit) & (offsets[lane] & (bytes - 1) == 0))
}

/// How much of the page that starts at this offset belongs to an object of `object_bytes`.
#[inline(always)]
pub(crate) fn page_limit(page_start: i64, object_bytes: u64) -> u32 {
    u64::try_from(page_start)
        .map_or(0, |start| object_bytes.saturating_sub(start).min(PAGE_BYTES as u64) as u32)
}

/// Why an access that was not permitted is wrong.
pub(crate) fn violation(place: &Place, bytes: u64, freed: bool) -> Violation {
    match place {
        _ if freed => Violation::Freed,
        Place::Within(target, offset) if fits(*offset, bytes, target.bytes()) => Violation::Misaligned,
        _ => Violation::Outside,
    }
}

pub(crate) fn fits(offset: i64, bytes: u64, object_bytes: u64) -> bool {
    u64::try_from(offset)
        .ok()
        .and_then(|start| start.checked_add(bytes))
        .is_some_and(|end| end <= object_bytes)
}

/// What a global address points at or near, and whether that has been freed.
pub(crate) fn global_place(memory: &Memory, address: u64) -> (Place, bool) {
    let (index, offset) = memory.locate(address);
    match memory.allocations.get(index) {
        Some(allocation) => (Place::Within(allocation.target(index), offset), allocation.freed),
        None => (Place::Wild(address), false),
    }
}

/// The allocation and offset of a range that a copy or fill may use.
pub(crate) fn global_range(
    memory: &Memory,
    address: u64,
    bytes: u64,
) -> Result<(usize, usize), (Violation, Place)> {
    let (index, offset) = memory.locate(address);
    match memory.allocations.get(index) {
        Some(found) if !found.freed && fits(offset, bytes, found.region.bytes) => {
            Ok((index, offset as usize))
        }
        _ => {
            let (place, freed) = global_place(memory, address);
            Err((violation(&place, bytes, freed), place))
        }
    }
}

/// The live allocation that starts at this address.
pub(crate) fn live_allocation(memory: &Memory, address: u64) -> Option<usize> {
    let (index, offset) = memory.locate(address);
    memory.allocations.get(index).is_some_and(|found| offset == 0 && !found.freed).then_some(index)
}
