//! What the codec does to 32 bytes of words at a time, and a way to do it on any processor.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::word::Word;

pub const VECTOR_BYTES: usize = 32;

/// The vectors in a group of 64-bit words.
pub const MAX_GROUP: usize = 16;

/// One set of instructions. The first methods work on each word of a vector alone.
pub trait Vectors: Copy {
    type Vector: Pod;

    fn plus<W: Word>(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn minus<W: Word>(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn rotated_left<W: Word>(self, words: Self::Vector) -> Self::Vector;
    fn rotated_right<W: Word>(self, words: Self::Vector) -> Self::Vector;
    /// Where the top bit is set, inverts all others. It is its own inverse.
    fn folded<W: Word>(self, words: Self::Vector) -> Self::Vector;

    /// The word before each of `words`, which for the first is the last of `earlier`.
    fn preceding<W: Word>(self, earlier: Self::Vector, words: Self::Vector) -> Self::Vector;

    /// The running sums of `words`, and their total in every word.
    fn running_sums<W: Word>(self, words: Self::Vector) -> [Self::Vector; 2];

    /// Writes a group's kept planes, and gives its mask. `planes` has room for all, and any of it may change.
    fn pack<W: Word>(self, group: &[Self::Vector], planes: &mut [u8]) -> W;

    /// The reverse. `planes` is as long, and what follows the kept ones is ignored.
    fn unpack<W: Word>(self, planes: &[u8], mask: W, group: &mut [Self::Vector]);
}

#[inline(always)]
pub fn load<V: Pod>(bytes: &[u8], index: usize) -> V {
    bytemuck::pod_read_unaligned(&bytes[VECTOR_BYTES * index..][..VECTOR_BYTES])
}

#[inline(always)]
pub fn store<V: Pod>(vector: V, bytes: &mut [u8], index: usize) {
    bytes[VECTOR_BYTES * index..][..VECTOR_BYTES].copy_from_slice(bytemuck::bytes_of(&vector));
}

/// Plain Rust, for the compiler to vectorise as it can.
#[derive(Clone, Copy)]
pub struct Portable;

type Plain = [u64; 4];

#[inline(always)]
fn each<W: Word>(mut a: Plain, b: Plain, mut change: impl FnMut(W, W) -> W) -> Plain {
    cast_slice_mut(&mut a).iter_mut().zip(cast_slice(&b)).for_each(|(a, &b)| *a = change(*a, b));
    a
}

impl Vectors for Portable {
    type Vector = Plain;

    #[inline(always)]
    fn plus<W: Word>(self, a: Plain, b: Plain) -> Plain {
        each(a, b, W::plus)
    }

    #[inline(always)]
    fn minus<W: Word>(self, a: Plain, b: Plain) -> Plain {
        each(a, b, W::minus)
    }

    #[inline(always)]
    fn rotated_left<W: Word>(self, words: Plain) -> Plain {
        each(words, words, |word: W, _| word << 1 | word >> (W::BITS - 1))
    }

    #[inline(always)]
    fn rotated_right<W: Word>(self, words: Plain) -> Plain {
        each(words, words, |word: W, _| word >> 1 | word << (W::BITS - 1))
    }

    #[inline(always)]
    fn folded<W: Word>(self, words: Plain) -> Plain {
        each(words, words, |word: W, _| word ^ W::ZERO.minus(word >> (W::BITS - 1)) >> 1)
    }

    #[inline(always)]
    fn preceding<W: Word>(self, earlier: Plain, words: Plain) -> Plain {
        let mut before: W = cast_slice(&earlier)[VECTOR_BYTES / W::BYTES - 1];
        each(words, words, |word, _| std::mem::replace(&mut before, word))
    }

    #[inline(always)]
    fn running_sums<W: Word>(self, words: Plain) -> [Plain; 2] {
        let mut sum = W::ZERO;
        let sums = each(words, words, |word, _| {
            sum = sum.plus(word);
            sum
        });
        [sums, each(words, words, |_, _| sum)]
    }

    #[inline(always)]
    fn pack<W: Word>(self, group: &[Plain], planes: &mut [u8]) -> W {
        let (rows, mut kept) = (&mut [W::ZERO; 64][..W::BITS], 0);
        rows.copy_from_slice(cast_slice(group));
        let mask = rows.iter().fold(W::ZERO, |mask, &residual| mask | residual);
        transpose(rows);
        for row in rows {
            row.write(planes, kept);
            kept += usize::from(*row != W::ZERO);
        }
        mask
    }

    #[inline(always)]
    fn unpack<W: Word>(self, planes: &[u8], mask: W, group: &mut [Plain]) {
        let (rows, mut kept) = (cast_slice_mut::<_, W>(group), 0);
        for (number, row) in rows.iter_mut().enumerate() {
            let is_kept = (mask << number) >> (W::BITS - 1);
            *row = W::read(planes, kept) & W::ZERO.minus(is_kept);
            kept += is_kept.widened() as usize;
        }
        transpose(rows);
    }
}

/// Transposes a square of bits whose first column is the top bit, by swapping ever smaller corners.
#[inline(always)]
fn transpose<W: Word>(rows: &mut [W]) {
    let (mut distance, mut low) = (W::BITS / 2, W::ONES >> (W::BITS / 2));
    while distance > 0 {
        for square in rows[..W::BITS].chunks_exact_mut(2 * distance) {
            let (upper, lower) = square.split_at_mut(distance);
            for (upper, lower) in upper.iter_mut().zip(lower) {
                let swapped = (*upper ^ (*lower >> distance)) & low;
                (*upper, *lower) = (*upper ^ swapped, *lower ^ (swapped << distance));
            }
        }
        distance /= 2;
        low = low ^ (low << distance);
    }
}
