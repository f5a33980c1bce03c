//! From groups to planes and back, with AVX2. A square of 32 by 32 bits is four vectors, and a group of
//! 64-bit words makes four squares.

use std::arch::x86_64::*;

use crate::cpu::vectors::{load, store};

#[inline]
#[target_feature(enable = "avx2,popcnt")]
pub fn pack32(group: &[__m256i], mask: u32, planes: &mut [u8]) {
    let (square, mut at) = (transpose([group[0], group[1], group[2], group[3]]), 0);
    for (eight, kept) in square.into_iter().zip(mask.to_be_bytes()) {
        store(compact(eight, kept), &mut planes[at..], 0);
        at += 4 * kept.count_ones() as usize;
    }
}

#[inline]
#[target_feature(enable = "avx2,popcnt")]
pub fn unpack32(planes: &[u8], mask: u32, group: &mut [__m256i]) {
    let (mut square, mut at) = ([_mm256_setzero_si256(); 4], 0);
    for (eight, kept) in square.iter_mut().zip(mask.to_be_bytes()) {
        *eight = expand(load(&planes[at..], 0), kept);
        at += 4 * kept.count_ones() as usize;
    }
    group.copy_from_slice(&transpose(square));
}

/// The squares of 64 words of 64 bits.
type Squares = [[[__m256i; 4]; 2]; 2];

#[inline]
#[target_feature(enable = "avx2,popcnt")]
pub fn pack64(group: &[__m256i], mask: u64, planes: &mut [u8]) {
    let ([mut high, mut low], mut at): (Squares, _) = ([[[_mm256_setzero_si256(); 4]; 2]; 2], 0);
    for index in 0..8 {
        [high[index / 4][index % 4], low[index / 4][index % 4]] =
            split([group[2 * index], group[2 * index + 1]]);
    }
    for ([first, last], mask) in [(high, (mask >> 32) as u32), (low, mask as u32)] {
        let (first, last) = (transpose(first), transpose(last));
        for (index, kept) in mask.to_be_bytes().into_iter().enumerate() {
            let [four, more] = join([compact(first[index], kept), compact(last[index], kept)]);
            store(four, &mut planes[at..], 0);
            store(more, &mut planes[at..], 1);
            at += 8 * kept.count_ones() as usize;
        }
    }
}

#[inline]
#[target_feature(enable = "avx2,popcnt")]
pub fn unpack64(planes: &[u8], mask: u64, group: &mut [__m256i]) {
    let ([mut first, mut last], mut at): (Squares, _) = ([[[_mm256_setzero_si256(); 4]; 2]; 2], 0);
    for (index, kept) in mask.to_be_bytes().into_iter().enumerate() {
        let [high, low] = split([load(&planes[at..], 0), load(&planes[at..], 1)]);
        (first[index / 4][index % 4], last[index / 4][index % 4]) = (expand(high, kept), expand(low, kept));
        at += 8 * kept.count_ones() as usize;
    }
    for ([high, low], words) in [first, last].into_iter().zip(group.chunks_exact_mut(8)) {
        let (high, low) = (transpose(high), transpose(low));
        for index in 0..4 {
            [words[2 * index], words[2 * index + 1]] = join([high[index], low[index]]);
        }
    }
}

/// Transposes 32 words, with the top bit as the first column.
///
/// That exchanges the five bits of a word's index with the five of a column's. Interleaving moves the top
/// two; each of the others is first made to choose between two vectors, which then swap bits.
#[inline]
#[target_feature(enable = "avx2")]
fn transpose([a, b, c, d]: [__m256i; 4]) -> [__m256i; 4] {
    let ([a, c], [b, d]) = (interleave_bytes(c, a), interleave_bytes(d, b));
    let ([a, b], [c, d]) = (interleave_bytes(b, a), interleave_bytes(d, c));
    let ([a, c], [b, d]) = (swap_bits::<2>([a, c]), swap_bits::<2>([b, d]));
    let ([a, b], [c, d]) = (swap_bits::<1>([a, b]), swap_bits::<1>([c, d]));
    let ([c, a], [d, b]) = (interleave_words(a, c), interleave_words(b, d));
    let ([b, a], [d, c]) = (interleave_words(a, b), interleave_words(c, d));
    let [a, b] = swap_lanes(swap_bits::<4>(swap_lanes([a, b])));
    let [c, d] = swap_lanes(swap_bits::<4>(swap_lanes([c, d])));
    [a, b, c, d]
}

#[inline]
#[target_feature(enable = "avx2")]
fn interleave_bytes(even: __m256i, odd: __m256i) -> [__m256i; 2] {
    [_mm256_unpacklo_epi8(even, odd), _mm256_unpackhi_epi8(even, odd)]
}

#[inline]
#[target_feature(enable = "avx2")]
fn interleave_words(even: __m256i, odd: __m256i) -> [__m256i; 2] {
    [_mm256_unpacklo_epi32(even, odd), _mm256_unpackhi_epi32(even, odd)]
}

/// Both low lanes of 128 bits, and both high ones.
#[inline]
#[target_feature(enable = "avx2")]
fn swap_lanes([a, b]: [__m256i; 2]) -> [__m256i; 2] {
    [_mm256_permute2x128_si256::<0x20>(a, b), _mm256_permute2x128_si256::<0x31>(a, b)]
}

/// In each field of twice `BITS` bits, swaps the low half in `a` with the high half in `b`.
#[inline]
#[target_feature(enable = "avx2")]
fn swap_bits<const BITS: i32>([a, b]: [__m256i; 2]) -> [__m256i; 2] {
    let low = _mm256_set1_epi32((u32::MAX / ((1 << BITS) + 1)) as i32);
    let swapped = _mm256_and_si256(_mm256_xor_si256(a, _mm256_srli_epi32::<BITS>(b)), low);
    [_mm256_xor_si256(a, swapped), _mm256_xor_si256(b, _mm256_slli_epi32::<BITS>(swapped))]
}

#[repr(align(32))]
struct Permutations {
    /// For each mask of eight planes, the plane in each place.
    compacting: [[u32; 8]; 256],
    /// The place of each plane plus 8, which a permutation ignores, or 0 if it is not kept.
    expanding: [[u32; 8]; 256],
}

static PERMUTATIONS: Permutations = {
    let (mut compacting, mut expanding, mut entry) = ([[0; 8]; 256], [[0; 8]; 256], 0usize);
    while entry < 256 * 8 {
        let (mask, plane) = (entry / 8, entry % 8);
        if mask & (0x80 >> plane) != 0 {
            let place = (mask >> (8 - plane)).count_ones();
            (compacting[mask][place as usize], expanding[mask][plane]) = (plane as u32, place + 8);
        }
        entry += 1;
    }
    Permutations { compacting, expanding }
};

#[inline]
#[target_feature(enable = "avx2")]
fn compact(planes: __m256i, mask: u8) -> __m256i {
    _mm256_permutevar8x32_epi32(planes, bytemuck::cast(PERMUTATIONS.compacting[usize::from(mask)]))
}

#[inline]
#[target_feature(enable = "avx2")]
fn expand(kept: __m256i, mask: u8) -> __m256i {
    let places = bytemuck::cast(PERMUTATIONS.expanding[usize::from(mask)]);
    _mm256_sign_epi32(_mm256_permutevar8x32_epi32(kept, places), places)
}

/// The high and the low halves of eight 64-bit words.
#[inline]
#[target_feature(enable = "avx2")]
fn split(words: [__m256i; 2]) -> [__m256i; 2] {
    let [a, b] = swap_lanes(words);
    let (a, b) = (_mm256_castsi256_ps(a), _mm256_castsi256_ps(b));
    [
        _mm256_castps_si256(_mm256_shuffle_ps::<0xdd>(a, b)),
        _mm256_castps_si256(_mm256_shuffle_ps::<0x88>(a, b)),
    ]
}

#[inline]
#[target_feature(enable = "avx2")]
fn join([high, low]: [__m256i; 2]) -> [__m256i; 2] {
    swap_lanes(interleave_words(low, high))
}
