//! Yann Collet's XXH32 and XXH64.

use super::word::{Bytes, Narrow, Word};

/// The four accumulators as one word.
#[inline(always)]
fn converged<T, W: Word<T>>([a, b, c, d]: [W; 4]) -> W {
    a.rotated(1).plus(b.rotated(7)).plus(c.rotated(12)).plus(d.rotated(18))
}

#[inline(always)]
pub(super) fn hash32<W: Narrow>(bytes: Bytes<'_, W>, seed: W) -> W {
    const P1: u32 = 0x9e37_79b1;
    const P2: u32 = 0x85eb_ca77;
    const P3: u32 = 0xc2b2_ae3d;
    const P4: u32 = 0x27d4_eb2f;
    const P5: u32 = 0x1656_67b1;

    let (stripes, words) = bytes.whole().as_chunks::<4>();
    let mut hash = seed.plus(P5);
    if !stripes.is_empty() {
        let mut lanes = [seed.plus(P1).plus(P2), seed.plus(P2), seed, seed.plus(P1.wrapping_neg())];
        for stripe in stripes {
            for (lane, word) in lanes.iter_mut().zip(stripe) {
                *lane = lane.plus(word.times(P2)).rotated(13).times(P1);
            }
        }
        hash = converged(lanes);
    }
    hash = hash.plus(bytes.len as u32);
    for word in words {
        hash = hash.plus(word.times(P3)).rotated(17).times(P4);
    }
    for byte in bytes.tail() {
        hash = hash.plus(byte.times(P5)).rotated(11).times(P1);
    }
    hash.folded(15).times(P2).folded(13).times(P3).folded(16)
}

#[inline(always)]
pub(super) fn hash64<W: Narrow>(bytes: Bytes<'_, W>, seed: W::Wide) -> W::Wide {
    const P1: u64 = 0x9e37_79b1_85eb_ca87;
    const P2: u64 = 0xc2b2_ae3d_27d4_eb4f;
    const P3: u64 = 0x1656_67b1_9e37_79f9;
    const P4: u64 = 0x85eb_ca77_c2b2_ae63;
    const P5: u64 = 0x27d4_eb2f_1656_67c5;

    let round = |lane: W::Wide, input: W::Wide| lane.plus(input.times(P2)).rotated(31).times(P1);
    let (pairs, odd_word) = bytes.whole().as_chunks::<2>();
    let (stripes, pairs) = pairs.as_chunks::<4>();
    let mut hash = seed.plus(P5);
    if !stripes.is_empty() {
        let mut lanes = [seed.plus(P1).plus(P2), seed.plus(P2), seed, seed.plus(P1.wrapping_neg())];
        for stripe in stripes {
            for (lane, &[low, high]) in lanes.iter_mut().zip(stripe) {
                *lane = round(*lane, low.below(high));
            }
        }
        hash = converged(lanes);
        for lane in lanes {
            hash = hash.xor(round(0.into(), lane)).times(P1).plus(P4);
        }
    }
    hash = hash.plus(bytes.len as u64);
    for &[low, high] in pairs {
        hash = hash.xor(round(0.into(), low.below(high))).rotated(27).times(P1).plus(P4);
    }
    for word in odd_word {
        hash = hash.xor(word.below(0.into()).times(P1)).rotated(23).times(P2).plus(P3);
    }
    for byte in bytes.tail() {
        hash = hash.xor(byte.below(0.into()).times(P5)).rotated(11).times(P1);
    }
    hash.folded(33).times(P2).folded(29).times(P3).folded(32)
}
