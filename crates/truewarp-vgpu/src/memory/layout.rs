//! The address space. Each allocation and each shared array sits alone in the middle of a wide
//! window, and no window is reused, so even a stray address says which object it came from.

const GLOBAL_WINDOW_BITS: u32 = 38;
const SHARED_WINDOW_BITS: u32 = 22;
/// Puts every device address above those of the host.
const FIRST_GLOBAL_WINDOW: u64 = 1 << 10;

pub(crate) const MAX_ALLOCATION_BYTES: u64 = 1 << (GLOBAL_WINDOW_BITS - 1);
/// The generic address of shared address 0.
pub(crate) const SHARED_WINDOW: u64 = 1 << 47;

/// A thread's local memory, as on every card.
pub(crate) const MAX_STACK_BYTES: u32 = 512 << 10;
const FUNCTION_WINDOW: u64 = 3 << 46;

pub(crate) fn function_address(program: usize, index: usize) -> u64 {
    FUNCTION_WINDOW + ((program as u64 % (1 << 14)) << 32) + 16 * index as u64
}

pub(crate) fn global_address(index: usize) -> Option<u64> {
    let window = (index as u64 + FIRST_GLOBAL_WINDOW).checked_mul(1 << GLOBAL_WINDOW_BITS)?;
    Some(window + MAX_ALLOCATION_BYTES)
}

pub(crate) fn shared_address(index: usize) -> Option<u64> {
    let address = ((index as u64 + 1) << SHARED_WINDOW_BITS) + (1 << (SHARED_WINDOW_BITS - 1));
    (address < 1 << 32).then_some(address)
}

/// The index of the allocation that would own this address, and the offset from its start.
#[inline]
pub(crate) fn split_global(address: u64) -> (usize, i64) {
    split(address, GLOBAL_WINDOW_BITS, FIRST_GLOBAL_WINDOW)
}

/// The index of the shared array that would own this address, and the offset from its start.
#[inline]
pub(crate) fn split_shared(address: u32) -> (usize, i64) {
    split(address.into(), SHARED_WINDOW_BITS, 1)
}

#[inline]
fn split(address: u64, bits: u32, first: u64) -> (usize, i64) {
    ((address >> bits).wrapping_sub(first) as usize, (address % (1 << bits)) as i64 - (1 << (bits - 1)))
}
