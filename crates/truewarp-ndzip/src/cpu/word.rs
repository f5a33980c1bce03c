use std::ops::{BitAnd, BitOr, BitXor, Shl, Shr};

use bytemuck::Pod;

/// The bits of one value. Arithmetic wraps.
pub trait Word:
    Pod
    + Send
    + Sync
    + Eq
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shl<usize, Output = Self>
    + Shr<usize, Output = Self>
{
    const BYTES: usize = size_of::<Self>();
    const BITS: usize = 8 * Self::BYTES;
    const ZERO: Self;
    const ONES: Self;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn widened(self) -> u64;

    #[inline(always)]
    fn ones(self) -> usize {
        self.widened().count_ones() as usize
    }

    /// Word number `index` of bytes that need not be aligned.
    #[inline(always)]
    fn read(bytes: &[u8], index: usize) -> Self {
        bytemuck::pod_read_unaligned(&bytes[index * Self::BYTES..][..Self::BYTES])
    }

    #[inline(always)]
    fn write(self, bytes: &mut [u8], index: usize) {
        bytes[index * Self::BYTES..][..Self::BYTES].copy_from_slice(bytemuck::bytes_of(&self));
    }
}

macro_rules! word {
    ($type:ty) => {
        impl Word for $type {
            const ZERO: Self = 0;
            const ONES: Self = !0;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }
            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }
            #[inline(always)]
            fn widened(self) -> u64 {
                self.into()
            }
        }
    };
}

word!(u32);
word!(u64);
