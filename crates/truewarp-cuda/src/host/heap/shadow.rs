//! One byte of marks for every 16 bytes of the host's addresses, as in AddressSanitizer.
//!
//! Only the two ends of a live block are marked, so a large one costs no more than a small one. No two blocks
//! share a granule, so `malloc` takes no lock, and stays safe across `fork`.

use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

pub const GRANULE: usize = 16;
/// In a block's last granule, how many of its bytes the block has.
pub const END: u8 = 0x1f;
/// A graph keeps the address of the block that starts here.
pub const LEASED: u8 = 0x20;
pub const FREED: u8 = 0x40;
pub const START: u8 = 0x80;

const LEAF_BITS: u32 = 27;
const LEAF_SPAN: usize = 1 << LEAF_BITS;
const LEAF_BYTES: usize = LEAF_SPAN / GRANULE;
const LEAF_COUNT: usize = 1 << (47 - LEAF_BITS);
/// Searches skip this many unmarked granules at a time.
const STRIDE: usize = 256;

static LEAVES: [AtomicPtr<u8>; LEAF_COUNT] = [const { AtomicPtr::new(null_mut()) }; LEAF_COUNT];

/// The mark of an address, if its leaf exists.
fn slot(address: usize) -> Option<*mut u8> {
    if address >> LEAF_BITS >= LEAF_COUNT {
        return None;
    }
    let leaf = LEAVES[address >> LEAF_BITS].load(Ordering::Acquire);
    if leaf.is_null() { None } else { Some(leaf.wrapping_add(address % LEAF_SPAN / GRANULE)) }
}

#[cold]
fn make_slot(address: usize) -> Option<*mut u8> {
    let entry = LEAVES.get(address >> LEAF_BITS)?;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: the system picks addresses that nothing uses, and they are given back only if nobody has seen them.
    unsafe {
        let leaf = libc::mmap(null_mut(), LEAF_BYTES, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        if leaf != libc::MAP_FAILED
            && entry.compare_exchange(null_mut(), leaf.cast(), Ordering::AcqRel, Ordering::Acquire).is_err()
        {
            libc::munmap(leaf, LEAF_BYTES);
        }
    }
    slot(address)
}

pub fn get(address: usize) -> u8 {
    // SAFETY: a leaf is never unmapped.
    slot(address).map_or(0, |slot| unsafe { slot.read_volatile() })
}

/// Adds to a granule's marks. Returns whether there was room.
pub fn add(address: usize, marks: u8) -> bool {
    let Some(slot) = slot(address).or_else(|| make_slot(address)) else { return false };
    // SAFETY: a leaf is never unmapped, and only a block's owner changes its marks.
    unsafe { *slot |= marks };
    true
}

/// Marks the ends of a block that is not empty. Returns whether there was room.
pub fn mark(block: usize, bytes: usize, flags: u8) -> bool {
    add(block, START | flags) && add(block + bytes - 1, ((bytes - 1) % GRANULE + 1) as u8)
}

/// Sets every granule that the addresses touch, as far as leaves exist.
pub fn fill(Range { mut start, end }: Range<usize>, marks: u8) {
    while start < end {
        let last = (end - 1).min(start | (LEAF_SPAN - 1));
        if let Some(slot) = slot(start) {
            // SAFETY: the granules lie in one leaf, and are those of the caller's block.
            unsafe { slot.write_bytes(marks, last / GRANULE - start / GRANULE + 1) };
        }
        start = last + 1;
    }
}

/// The addresses around this one that are known to have no marks: its leaf, its stride, or its granule.
fn blank_span(address: usize, may_stride: bool) -> usize {
    static ZEROS: [u8; STRIDE] = [0; STRIDE];
    let Some(first) = slot(address - address % (STRIDE * GRANULE)) else { return LEAF_SPAN };
    // SAFETY: the stride lies in one leaf. A neighbour's marks may change meanwhile, and decide nothing.
    let is_blank = may_stride && unsafe { libc::memcmp(first.cast(), ZEROS.as_ptr().cast(), STRIDE) } == 0;
    if is_blank { STRIDE * GRANULE } else { GRANULE }
}

/// The first marked granule that the addresses touch, and its marks.
pub fn first_mark(addresses: Range<usize>) -> Option<(usize, u8)> {
    let mut granule = addresses.start - addresses.start % GRANULE;
    while granule < addresses.end.min(LEAF_COUNT * LEAF_SPAN) {
        if let marks @ 1.. = get(granule) {
            return Some((granule, marks));
        }
        granule = (granule | (blank_span(granule, granule.is_multiple_of(STRIDE * GRANULE)) - 1)) + 1;
    }
    None
}

/// The last one.
pub fn last_mark(addresses: Range<usize>) -> Option<(usize, u8)> {
    let mut end = addresses.end;
    while end > addresses.start {
        let granule = (end - 1) & !(GRANULE - 1);
        if let marks @ 1.. = get(granule) {
            return Some((granule, marks));
        }
        end = granule & !(blank_span(granule, end.is_multiple_of(STRIDE * GRANULE)) - 1);
    }
    None
}
