//! Gives each allocation a window of addresses, with the allocation in its middle.
//!
//! Addresses have 47 bits, as on a card, so the windows cannot all be wide. The first are as wide as the
//! largest allocation needs, and are found by a shift. Later ones have margins that shrink as their number
//! grows. Their spacing is irregular, so an index that wraps at a power of two does not land in a
//! neighbour. Only when all addresses have been used do freed allocations give up their windows.

use std::collections::BTreeMap;

use crate::address::PAGE_BYTES;
use crate::address::layout::{MAX_ALLOCATION_BYTES, NARROW_WINDOWS, WIDE_WINDOWS};

const WIDE_BYTES: u64 = 2 * MAX_ALLOCATION_BYTES;
const WIDE_COUNT: usize = ((WIDE_WINDOWS.end - WIDE_WINDOWS.start) / WIDE_BYTES) as usize;
const LEAST_MARGIN: u64 = 64 << 10;
const MOST_ALIGNMENT: u64 = 1 << 30;

struct NarrowWindow {
    end: u64,
    /// The address of the allocation.
    base: u64,
    allocation: usize,
}

#[derive(Default)]
pub(crate) struct Windows {
    /// The allocation in each.
    wide: Vec<usize>,
    /// By their first addresses.
    narrow: BTreeMap<u64, NarrowWindow>,
    /// Where the search for room goes on.
    next: u64,
    narrow_made: u64,
}

impl Windows {
    /// Returns the allocation's address. `is_freed` says which others may lose their windows.
    pub fn place(&mut self, allocation: usize, bytes: u64, is_freed: impl Fn(usize) -> bool) -> Option<u64> {
        if self.wide.len() < WIDE_COUNT {
            self.wide.push(allocation);
            return Some(WIDE_WINDOWS.start + self.wide.len() as u64 * WIDE_BYTES - MAX_ALLOCATION_BYTES);
        }
        let margin = (WIDE_BYTES / (self.narrow_made + 16)).max(LEAST_MARGIN);
        let alignment = bytes.next_power_of_two().clamp(PAGE_BYTES as u64, MOST_ALIGNMENT);
        let (mut start, mut has_wrapped) = (self.next.max(NARROW_WINDOWS.start), false);
        loop {
            let base = (start + margin).next_multiple_of(alignment);
            let end = base + bytes + margin;
            if end > NARROW_WINDOWS.end {
                if std::mem::replace(&mut has_wrapped, true) {
                    return None;
                }
                start = NARROW_WINDOWS.start;
                continue;
            }
            match self.narrow.range(start..end).next() {
                Some((&old, window)) if is_freed(window.allocation) => _ = self.narrow.remove(&old),
                Some((_, live)) => start = live.end,
                None => {
                    self.narrow.insert(start, NarrowWindow { end, base, allocation });
                    (self.next, self.narrow_made) = (end, self.narrow_made + 1);
                    return Some(base);
                }
            }
        }
    }

    /// Returns whether the allocation now has no window. The wide ones are kept for good.
    pub fn remove(&mut self, allocation: usize, address: u64) -> bool {
        let window = self.narrow.range(..=address).next_back().filter(|it| it.1.allocation == allocation);
        if let Some((&start, _)) = window {
            self.narrow.remove(&start);
        }
        !WIDE_WINDOWS.contains(&address)
    }

    /// The allocation whose window holds an address, and the offset from its start.
    #[inline(always)]
    pub fn locate(&self, address: u64) -> Option<(usize, i64)> {
        match self.wide.get((address.wrapping_sub(WIDE_WINDOWS.start) / WIDE_BYTES) as usize) {
            Some(&allocation) => {
                Some((allocation, (address % WIDE_BYTES) as i64 - MAX_ALLOCATION_BYTES as i64))
            }
            None => self.locate_narrow(address),
        }
    }

    #[inline(never)]
    fn locate_narrow(&self, address: u64) -> Option<(usize, i64)> {
        let (_, window) = self.narrow.range(..=address).next_back()?;
        (address < window.end).then(|| (window.allocation, address.wrapping_sub(window.base) as i64))
    }
}

#[cfg(test)]
mod tests {
    use super::{MAX_ALLOCATION_BYTES, Windows};

    #[test]
    fn live_allocations_keep_their_windows_when_the_addresses_run_out() {
        let (mut windows, mut random) = (Windows::default(), fastrand::Rng::with_seed(3));
        let (is_freed, mut live) = (|allocation: usize| !allocation.is_multiple_of(97), Vec::new());
        for allocation in 0..5000 {
            let bytes = MAX_ALLOCATION_BYTES >> if is_freed(allocation) { random.u32(..8) } else { 10 };
            let address = windows.place(allocation, bytes, is_freed).unwrap();
            assert!(address + bytes < 1 << 47);
            live.extend((!is_freed(allocation)).then_some((allocation, address, bytes)));
        }
        for (allocation, address, bytes) in live {
            for offset in [-4096, 0, bytes as i64 + 4096] {
                assert_eq!(windows.locate(address.wrapping_add_signed(offset)), Some((allocation, offset)));
            }
        }
    }
}
