//! The vectors of x86-64 processors with AVX2.

mod planes;

use std::arch::x86_64::*;

use super::vectors::Vectors;
use super::word::Word;

/// Proof that the processor has the instructions.
#[derive(Clone, Copy)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Avx2> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt")).then_some(Avx2(()))
    }

    /// Runs `work` compiled for those instructions. Mark the closure `#[inline(always)]`.
    #[inline(always)]
    pub fn run<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,popcnt")]
        fn compiled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `self` proves that the processor has them.
        unsafe { compiled(work) }
    }
}

/// The first expression for 32-bit words, and the second for 64-bit ones.
macro_rules! by_width {
    ($narrow:expr, $wide:expr $(,)?) => {
        // SAFETY: this is used in methods of `Avx2`, which proves that the processor has the instructions.
        unsafe { if W::BITS == 32 { $narrow } else { $wide } }
    };
}

impl Vectors for Avx2 {
    type Vector = __m256i;

    #[inline(always)]
    fn plus<W: Word>(self, a: __m256i, b: __m256i) -> __m256i {
        by_width!(_mm256_add_epi32(a, b), _mm256_add_epi64(a, b))
    }

    #[inline(always)]
    fn minus<W: Word>(self, a: __m256i, b: __m256i) -> __m256i {
        by_width!(_mm256_sub_epi32(a, b), _mm256_sub_epi64(a, b))
    }

    #[inline(always)]
    fn rotated_left<W: Word>(self, words: __m256i) -> __m256i {
        by_width!(
            _mm256_or_si256(_mm256_slli_epi32::<1>(words), _mm256_srli_epi32::<31>(words)),
            _mm256_or_si256(_mm256_slli_epi64::<1>(words), _mm256_srli_epi64::<63>(words)),
        )
    }

    #[inline(always)]
    fn rotated_right<W: Word>(self, words: __m256i) -> __m256i {
        by_width!(
            _mm256_or_si256(_mm256_srli_epi32::<1>(words), _mm256_slli_epi32::<31>(words)),
            _mm256_or_si256(_mm256_srli_epi64::<1>(words), _mm256_slli_epi64::<63>(words)),
        )
    }

    #[inline(always)]
    fn folded<W: Word>(self, words: __m256i) -> __m256i {
        by_width!(
            _mm256_xor_si256(words, _mm256_srli_epi32::<1>(_mm256_srai_epi32::<31>(words))),
            _mm256_xor_si256(
                words,
                _mm256_srli_epi64::<1>(_mm256_cmpgt_epi64(_mm256_setzero_si256(), words))
            ),
        )
    }

    #[inline(always)]
    fn preceding<W: Word>(self, earlier: __m256i, words: __m256i) -> __m256i {
        by_width!(
            _mm256_alignr_epi8::<12>(words, _mm256_permute2x128_si256::<0x21>(earlier, words)),
            _mm256_alignr_epi8::<8>(words, _mm256_permute2x128_si256::<0x21>(earlier, words)),
        )
    }

    #[inline(always)]
    fn running_sums<W: Word>(self, words: __m256i) -> [__m256i; 2] {
        // Shifts stay within each lane of 128 bits, so the low lane's total is added to the high one last.
        by_width!(
            {
                let pairs = _mm256_add_epi32(words, _mm256_slli_epi64::<32>(words));
                let first_pair =
                    _mm256_blend_epi32::<0xcc>(_mm256_setzero_si256(), _mm256_shuffle_epi32::<0x55>(pairs));
                let lanes = _mm256_add_epi32(pairs, first_pair);
                let totals = _mm256_shuffle_epi32::<0xff>(lanes);
                let sums = _mm256_add_epi32(lanes, _mm256_permute2x128_si256::<0x08>(totals, totals));
                [sums, _mm256_permutevar8x32_epi32(sums, _mm256_set1_epi32(7))]
            },
            {
                let lanes = _mm256_add_epi64(words, _mm256_slli_si256::<8>(words));
                let low_total = _mm256_blend_epi32::<0xf0>(
                    _mm256_setzero_si256(),
                    _mm256_permute4x64_epi64::<0x55>(lanes),
                );
                let sums = _mm256_add_epi64(lanes, low_total);
                [sums, _mm256_permute4x64_epi64::<0xff>(sums)]
            },
        )
    }

    #[inline(always)]
    fn pack<W: Word>(self, group: &[__m256i], planes: &mut [u8]) -> W {
        let mask = by_width!(
            {
                let halves = union(group);
                let mask = (halves | halves >> 32) as u32;
                planes::pack32(group, mask, planes);
                u64::from(mask)
            },
            {
                let mask = union(group);
                planes::pack64(group, mask, planes);
                mask
            },
        );
        W::read(&mask.to_le_bytes(), 0)
    }

    #[inline(always)]
    fn unpack<W: Word>(self, planes: &[u8], mask: W, group: &mut [__m256i]) {
        by_width!(
            planes::unpack32(planes, mask.widened() as u32, group),
            planes::unpack64(planes, mask.widened(), group)
        )
    }
}

/// The OR of all 64-bit words.
#[inline]
#[target_feature(enable = "avx2")]
fn union(vectors: &[__m256i]) -> u64 {
    let mut four = _mm256_setzero_si256();
    for &vector in vectors {
        four = _mm256_or_si256(four, vector);
    }
    let two = _mm_or_si128(_mm256_castsi256_si128(four), _mm256_extracti128_si256::<1>(four));
    _mm_cvtsi128_si64(_mm_or_si128(two, _mm_unpackhi_epi64(two, two))) as u64
}
