//! Short keys for addresses, which the race check keeps for each lane.

use crate::address::layout;

/// An address in 32 bits. Bytes that follow one another in an object have keys that do.
#[inline(always)]
pub(crate) fn key(address: u64) -> u32 {
    key_of(address as u32, (address >> 32) as u32)
}

#[inline(always)]
pub(crate) fn key_of(low: u32, high: u32) -> u32 {
    low.wrapping_add(if layout::is_shared(high) { 0 } else { high.wrapping_mul(0x9e37_79b0) })
}
