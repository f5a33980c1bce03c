//! Follows the blocks of the host's heap, so that a copy can be held to the one that it starts in.

mod leases;
mod shadow;
mod wrappers;

use std::ops::Range;

pub use leases::Lease;
use shadow::{END, FREED, GRANULE, START};
use wrappers::is_following;

/// How far before an address the start of its block is looked for.
const MAX_OFFSET: usize = 1 << 32;

/// What is wrong with a range of the host's ordinary memory.
pub enum Misuse {
    /// It runs past the end of this block.
    Overrun(Range<u64>),
    Freed,
}

pub fn check(address: u64, bytes: u64) -> Option<Misuse> {
    let (address, end) = (address as usize, address.saturating_add(bytes) as usize);
    let (granule, mark) = shadow::first_mark(address..end).filter(|_| is_following())?;
    let is_first = granule <= address;
    if mark == FREED {
        return is_first.then_some(Misuse::Freed);
    }
    let (last, mark) = match mark & END {
        0 if is_first => shadow::first_mark(granule + GRANULE..end)?,
        _ if mark & START != 0 && !is_first => return None,
        _ => (granule, mark),
    };
    let block_end = Some(last + usize::from(mark & END)).filter(|&it| mark & END != 0 && it < end)?;
    Some(Misuse::Overrun(start_of(address.min(last))? as u64..block_end as u64))
}

/// The start of the live block that holds this address.
fn start_of(address: usize) -> Option<usize> {
    let own = address - address % GRANULE;
    if shadow::get(own) & START != 0 {
        return Some(own);
    }
    let (start, mark) = shadow::last_mark(own.saturating_sub(MAX_OFFSET)..own)?;
    (mark & (START | END) == START).then_some(start)
}
