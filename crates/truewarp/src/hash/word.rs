//! The arithmetic of hashing, over plain and traced integers alike, so that each hash is written once.

use crate::kernel::Val;

/// A `T` or a `Val<T>`. Everything wraps.
pub(crate) trait Word<T>: Copy + From<T> {
    fn plus(self, other: impl Into<Self>) -> Self;
    fn times(self, other: impl Into<Self>) -> Self;
    fn xor(self, other: impl Into<Self>) -> Self;
    fn rotated(self, bits: u32) -> Self;
    /// `self ^ self >> bits`.
    fn folded(self, bits: u32) -> Self;
}

macro_rules! words {
    ($($Word:ty: $T:ty),*) => {$(
        impl Word<$T> for $Word {
            #[inline(always)]
            fn plus(self, other: impl Into<Self>) -> Self {
                self.wrapping_add(other.into())
            }

            #[inline(always)]
            fn times(self, other: impl Into<Self>) -> Self {
                self.wrapping_mul(other.into())
            }

            #[inline(always)]
            fn xor(self, other: impl Into<Self>) -> Self {
                self ^ other.into()
            }

            #[inline(always)]
            fn rotated(self, bits: u32) -> Self {
                self.rotate_left(bits)
            }

            #[inline(always)]
            fn folded(self, bits: u32) -> Self {
                self ^ self >> bits
            }
        }
    )*};
}

words!(u32: u32, u64: u64, Val<u32>: u32, Val<u64>: u64);

/// A 32-bit word, and its way to other widths.
pub(super) trait Narrow: Word<u32> {
    type Wide: Word<u64>;

    fn below(self, high: Self) -> Self::Wide;
    fn byte_at(self, index: u32) -> Self;
}

impl Narrow for u32 {
    type Wide = u64;

    #[inline(always)]
    fn below(self, high: u32) -> u64 {
        u64::from(high) << 32 | u64::from(self)
    }

    #[inline(always)]
    fn byte_at(self, index: u32) -> u32 {
        self >> (8 * index) & 0xff
    }
}

impl Narrow for Val<u32> {
    type Wide = Val<u64>;

    fn below(self, high: Val<u32>) -> Val<u64> {
        Val::join(self, high)
    }

    fn byte_at(self, index: u32) -> Val<u32> {
        self.byte(index)
    }
}

/// `len` bytes in little-endian words, with zeros after them.
#[derive(Clone, Copy)]
pub(super) struct Bytes<'a, W> {
    pub words: &'a [W],
    pub len: usize,
}

impl<'a, W: Narrow> Bytes<'a, W> {
    /// The words that are full.
    #[inline(always)]
    pub fn whole(self) -> &'a [W] {
        &self.words[..self.len / 4]
    }

    /// The up to three bytes after those.
    #[inline(always)]
    pub fn tail(self) -> impl Iterator<Item = W> {
        (0..self.len as u32 % 4).map(move |index| self.words[self.len / 4].byte_at(index))
    }
}
