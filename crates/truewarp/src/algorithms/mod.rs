//! One folder for each algorithm: its API in `mod.rs`, its kernels in `gpu.rs`, and its
//! CPU form in `cpu.rs`.
//!
//! The functions in `gpu.rs` and `cpu.rs` are `unsafe` for one reason, which the API checks: each source
//! and output must hold the given number of items on that device, and be borrowed for the call.

pub(crate) mod accumulate;
mod adjacent;
mod along;
mod axis;
mod bounds;
mod destination;
mod exact_sum;
mod expand;
mod fold;
mod for_each;
mod group_by;
mod histogram;
mod key_sort;
mod lines;
mod merge;
mod reduce;
mod runs;
mod scan;
mod scatter;
mod search;
mod search_sorted;
mod segmented_reduce;
mod segmented_scan;
mod segments;
mod select;
mod sets;
mod sort;
mod top;
mod transform;

pub(crate) use adjacent::{LEFT, RIGHT};
pub use along::Along;
pub use histogram::Bins;
pub use search_sorted::Side;
pub use segments::Segments;
pub use sets::Combined;

use crate::caller::Caller;
use crate::kernel::kind::Kind;
use crate::{Element, Error, Integer, Op, Result, op};

pub(crate) fn identity<T: Element>() -> impl Op<(T,), Output = T> {
    op!(|item: T| item)
}

pub(crate) fn key_of<K: Element, V: Element>() -> impl Op<((K, V),), Output = K> {
    op!(|(key, _): (K, V)| key)
}

/// Takes any integer to `u64`. One that is negative or too large becomes `u64::MAX`, which is past every end.
pub(crate) fn as_index<I: Integer>() -> impl Op<(I,), Output = u64> {
    op!(|index: I| if (index as u128 >> 64) as u64 == 0 { index as u64 } else { u64::MAX })
}

/// The kind of `T`, if that is one scalar with no padding, aligned to its size.
#[inline(always)]
fn only_scalar<T: Element>() -> Option<Kind> {
    let (mut scalars, mut last) = (0, None);
    T::fields(0, &mut |_, kind| (scalars, last) = (scalars + 1, Some(kind)));
    last.filter(|_| scalars == 1 && [T::SCALAR_BYTES, align_of::<T>()] == [size_of::<T>(); 2])
}

/// The largest item that sorts and filters take. They pass a tile of them through shared memory.
const MAX_STAGED_ITEM_BYTES: usize = 192;

/// The limit holds on the CPU too, so that a program that works there works everywhere. The error names the user's
/// line, so each public function that leads here enters a [`Caller`].
pub(crate) fn require_stageable<T>(algorithm: &str) -> Result<()> {
    let bytes = size_of::<T>();
    if bytes <= MAX_STAGED_ITEM_BYTES {
        return Ok(());
    }
    Err(Error::Unsupported(format!(
        "{}: {algorithm} takes items of up to {MAX_STAGED_ITEM_BYTES} bytes, not {bytes}: work on indices, then `gather`",
        Caller::location()
    )))
}

/// The most 32-bit registers in an item of a reduction or a scan. Each warp of a block keeps two such items in shared
/// memory, and the smallest block on the smallest GPU has room for this many.
const MAX_COMBINED_ITEM_WORDS: u32 = 1000;

/// As [`require_stageable`], for the algorithms that only combine items. The error names the user's line, so
/// each function on the way has `track_caller`, and checks before it enters a closure.
#[track_caller]
pub(crate) fn require_combinable<T: Element>(algorithm: &str) -> Result<()> {
    let mut words = 0;
    T::fields(0, &mut |_, kind| words += kind.bits.div_ceil(u32::BITS));
    if words <= MAX_COMBINED_ITEM_WORDS {
        return Ok(());
    }
    Err(Error::Unsupported(format!(
        "{}: {algorithm} takes items of up to {MAX_COMBINED_ITEM_WORDS} words, not {words}, where a word is four bytes \
         or one smaller scalar: split the items",
        Caller::location()
    )))
}
