//! The address space. An address says which object it was derived from, so provenance survives
//! arithmetic, casts and trips through memory, and needs no shadow.
//!
//! Each allocation, heap block and shared array sits alone in the middle of a wide window, and no
//! window is reused. The address of a local variable holds the variable's own bounds.

const GLOBAL_WINDOW_BITS: u32 = 38;
const SHARED_WINDOW_BITS: u32 = 22;
const HEAP_WINDOW_BITS: u32 = 32;
/// Puts every device address above those of the host.
const FIRST_GLOBAL_WINDOW: u64 = 1 << 10;

pub(crate) const MAX_ALLOCATION_BYTES: u64 = 1 << (GLOBAL_WINDOW_BITS - 1);
pub(crate) const MAX_HEAP_BLOCK_BYTES: u64 = 1 << (HEAP_WINDOW_BITS - 2);
/// A thread's local memory, as on every card.
pub(crate) const MAX_STACK_BYTES: u32 = 512 << 10;

/// The generic address of shared address 0.
pub(crate) const SHARED_WINDOW: u64 = 1 << 47;
const PARAMETER_WINDOW: u64 = SHARED_WINDOW + (1 << 32);
/// The address of a kernel's first parameter.
pub(crate) const PARAMETERS: u64 = PARAMETER_WINDOW + (1 << 31);
const FUNCTION_WINDOW: u64 = 3 << 46;
const HEAP_WINDOWS: u64 = 1 << 62;
const LOCAL_WINDOWS: u64 = 1 << 63;

/// What the high word of an address says of it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Window {
    Shared,
    Parameters,
    Local,
    Heap,
    /// An allocation, or nothing.
    Other,
}

#[inline(always)]
pub(crate) fn window(high: u32) -> Window {
    match u64::from(high) << 32 {
        SHARED_WINDOW => Window::Shared,
        PARAMETER_WINDOW => Window::Parameters,
        LOCAL_WINDOWS.. => Window::Local,
        HEAP_WINDOWS.. => Window::Heap,
        _ => Window::Other,
    }
}

pub(crate) fn function_address(program: usize, index: usize) -> u64 {
    FUNCTION_WINDOW + ((program as u64 % (1 << 14)) << 32) + 16 * index as u64
}

pub(crate) fn global_address(index: usize) -> Option<u64> {
    let window = (index as u64 + FIRST_GLOBAL_WINDOW).checked_mul(1 << GLOBAL_WINDOW_BITS)?;
    (window < HEAP_WINDOWS).then_some(window + MAX_ALLOCATION_BYTES)
}

pub(crate) fn shared_address(index: usize) -> Option<u64> {
    let address = ((index as u64 + 1) << SHARED_WINDOW_BITS) + (1 << (SHARED_WINDOW_BITS - 1));
    (address < 1 << 32).then_some(address)
}

/// The address of the first page of a heap block.
pub(crate) fn heap_address(index: usize) -> Option<u64> {
    let window = HEAP_WINDOWS + ((index as u64) << HEAP_WINDOW_BITS);
    (window < LOCAL_WINDOWS).then_some(window + (1 << (HEAP_WINDOW_BITS - 1)))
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

/// The index of the heap block that would own this address, and the offset from its first page.
#[inline]
pub(crate) fn split_heap(address: u64) -> (usize, i64) {
    split(address, HEAP_WINDOW_BITS, HEAP_WINDOWS >> HEAP_WINDOW_BITS)
}

#[inline]
fn split(address: u64, bits: u32, first: u64) -> (usize, i64) {
    ((address >> bits).wrapping_sub(first) as usize, (address % (1 << bits)) as i64 - (1 << (bits - 1)))
}

/// A place in a thread's stack, and the variable that it was derived from.
#[derive(Clone, Copy)]
pub(crate) struct LocalAddress {
    /// 19 bits.
    pub start: u32,
    /// 20 bits.
    pub bytes: u32,
    /// 24 bits, from the bottom of the stack.
    pub at: i32,
}

impl LocalAddress {
    const BIAS: i32 = 1 << 23;

    #[inline(always)]
    pub fn pack(self) -> u64 {
        LOCAL_WINDOWS
            | u64::from(self.start) << 44
            | u64::from(self.bytes) << 24
            | (self.at + Self::BIAS) as u64
    }

    #[inline(always)]
    pub fn unpack(address: u64) -> Self {
        let field = |shift: u32, bits: u32| (address >> shift) as u32 % (1 << bits);
        Self { start: field(44, 19), bytes: field(24, 20), at: field(0, 24) as i32 - Self::BIAS }
    }

    /// What to add to the address of a variable of `whole` bytes, to get that of a part of it.
    pub fn narrowing(whole: u32, offset: u32, bytes: u32) -> u64 {
        let part = Self { start: offset, bytes, at: offset as i32 };
        part.pack().wrapping_sub(Self { start: 0, bytes: whole, at: 0 }.pack())
    }
}
