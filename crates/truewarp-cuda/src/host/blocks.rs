//! Where pinned and managed memory lies.
//!
//! A block is best off with pages of its own between unmapped margins: every byte can be watched, and the
//! host faults if it leaves them. But that costs 8 KiB and two of the 65,000 mappings that Linux allows, so
//! past a number of live blocks, further ones are packed into the C library's heap.

use std::collections::BTreeSet;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;

use parking_lot::Mutex;

use super::pages::{self, PAGE_BYTES};
use super::{allocator, faults, watch};

const MAX_MAPPED_SMALL: usize = 256;
const MAX_MAPPED: usize = 8192;
const SMALL_BYTES: u64 = 64 << 10;
/// As CUDA promises.
const ALIGNMENT: usize = 256;
/// After a packed block, so that a kernel's overrun names its source.
const RED_ZONE: u64 = 64;

struct Mapped {
    /// Those that are freed but not yet released too.
    addresses: BTreeSet<u64>,
    /// How many large and small ones are live.
    live: [usize; 2],
}

static MAPPED: Mutex<Mapped> = Mutex::new(Mapped { addresses: BTreeSet::new(), live: [0; 2] });

fn class(bytes: u64) -> usize {
    usize::from(bytes <= SMALL_BYTES)
}

/// Returns the block's address, and all the addresses that nothing else uses while it lasts.
pub fn allocate(bytes: u64, is_zeroed: bool) -> (u64, Range<u64>) {
    faults::install();
    let mapped = &mut *MAPPED.lock();
    let has_room = mapped.live[class(bytes)] < [MAX_MAPPED, MAX_MAPPED_SMALL][class(bytes)];
    if let Some(address) = has_room.then(|| pages::map(bytes)).flatten() {
        mapped.addresses.insert(address);
        mapped.live[class(bytes)] += 1;
        watch::admit(address..address + bytes.next_multiple_of(PAGE_BYTES));
        return (address, pages::with_margins(address, bytes));
    }
    // SAFETY: the alignment is a power of two.
    let block = unsafe { libc::memalign(ALIGNMENT, (bytes + RED_ZONE) as usize) };
    if block.is_null() {
        allocator::run_out(bytes as usize);
    }
    if is_zeroed {
        // SAFETY: the block has this many bytes.
        unsafe { block.write_bytes(0, bytes as usize) };
    }
    let address = block.expose_provenance() as u64;
    watch::admit(address..address + bytes);
    (address, address..address + bytes + RED_ZONE)
}

/// Gives the memory back but keeps the addresses, so that a stale pointer is known for one.
///
/// # Safety
/// The block must come from [`allocate`], and be live.
pub unsafe fn free(address: u64, bytes: u64) {
    watch::dismiss(address..address + bytes);
    let mapped = &mut *MAPPED.lock();
    // SAFETY: the caller vouches for the block.
    unsafe {
        if mapped.addresses.contains(&address) {
            mapped.live[class(bytes)] -= 1;
            pages::retire(address, bytes);
        } else {
            pages::discard(address..address + bytes);
        }
    }
}

/// Gives the addresses back too, and returns the first of them.
///
/// # Safety
/// The block must have been passed to [`free`].
pub unsafe fn release(address: u64, bytes: u64) -> u64 {
    // SAFETY: the caller vouches for the block.
    unsafe {
        if MAPPED.lock().addresses.remove(&address) {
            pages::unmap(address, bytes);
            return pages::with_margins(address, bytes).start;
        }
        libc::free(with_exposed_provenance_mut(address as usize));
    }
    address
}
