//! Random numbers inside operators and kernels.
//!
//! A seed names a sequence, and each function gives the number at an index of it. There is no state, so the result
//! depends neither on the device nor on the order of evaluation. The generator is Philox4x32-10 (Salmon and others,
//! "Parallel random numbers: as easy as 1, 2, 3", 2011), which is not meant for secrets.

use crate::math::{double, single};
use crate::operator;

// The last word of the counter. Sequences of different kinds are independent even if they share a seed.
const BITS: u32 = 0;
const WIDE_BITS: u32 = 1;
const UNIFORM: u32 = 2;
const WIDE_UNIFORM: u32 = 3;
const NORMAL: u32 = 4;
const WIDE_NORMAL: u32 = 5;
const BELOW: u32 = 6;
const WIDE_BELOW: u32 = 7;
const SPLIT: u32 = 8;

/// The generator itself: 128 random bits for each counter and key.
#[operator]
pub fn philox(counter: [u32; 4], key: [u32; 2]) -> [u32; 4] {
    const OF_A: u32 = 0xd251_1f53;
    const OF_C: u32 = 0xcd9e_8d57;
    let ([mut a, mut b, mut c, mut d], [mut low, mut high]) = (counter, key);
    for _ in 0..10 {
        // NVIDIA's compiler joins the halves into one instruction. A product of `u64`s would take two.
        (a, b, c, d) = (c.high_product(OF_C) ^ b ^ low, c * OF_C, a.high_product(OF_A) ^ d ^ high, a * OF_A);
        (low, high) = (low + 0x9e37_79b9, high + 0xbb67_ae85);
    }
    [a, b, c, d]
}

#[operator]
fn words(seed: u64, block: u64, attempt: u32, kind: u32) -> [u32; 4] {
    philox([block as u32, (block >> 32) as u32, attempt, kind], [seed as u32, (seed >> 32) as u32])
}

#[operator]
fn wide_words(seed: u64, block: u64, attempt: u32, kind: u32) -> [u64; 2] {
    let [a, b, c, d] = words(seed, block, attempt, kind);
    [(b as u64) << 32 | a as u64, (d as u64) << 32 | c as u64]
}

/// A seed for an independent sequence, one for each `stream`: for a step of a loop, or for a path of a simulation.
#[operator]
pub fn split(seed: u64, stream: u64) -> u64 {
    wide_words(seed, stream, 0, SPLIT)[0]
}

/// 32 random bits.
#[operator]
pub fn bits_u32(seed: u64, index: u64) -> u32 {
    blocks::bits_u32(seed, index / 4)[index as usize % 4]
}

/// 64 random bits.
#[operator]
pub fn bits_u64(seed: u64, index: u64) -> u64 {
    blocks::bits_u64(seed, index / 2)[index as usize % 2]
}

/// A multiple of 2^-24 that is at least 0 and below 1.
#[operator]
pub fn uniform_f32(seed: u64, index: u64) -> f32 {
    blocks::uniform_f32(seed, index / 4)[index as usize % 4]
}

/// A multiple of 2^-53 that is at least 0 and below 1.
#[operator]
pub fn uniform_f64(seed: u64, index: u64) -> f64 {
    blocks::uniform_f64(seed, index / 2)[index as usize % 2]
}

/// A normal number with mean 0 and variance 1. It lies within ±6.8.
#[operator]
pub fn normal_f32(seed: u64, index: u64) -> f32 {
    let [a, b, c, d] = words(seed, index / 4, 0, NORMAL);
    let (radius, angle) = if index & 2 == 0 { (a, b) } else { (c, d) };
    single::box_muller(radius, angle)[index as usize % 2]
}

/// A normal number with mean 0 and variance 1. It lies within ±9.5.
#[operator]
pub fn normal_f64(seed: u64, index: u64) -> f64 {
    blocks::normal_f64(seed, index / 2)[index as usize % 2]
}

/// A number below `bound`, each equally likely, or 0 if `bound` is 0.
#[operator]
pub fn below_u32(seed: u64, index: u64, bound: u32) -> u32 {
    fit_u32(words(seed, index / 4, 0, BELOW)[index as usize % 4], seed, index, bound)
}

/// A number below `bound`, each equally likely, or 0 if `bound` is 0.
#[operator]
pub fn below_u64(seed: u64, index: u64, bound: u64) -> u64 {
    fit_u64(wide_words(seed, index / 2, 0, WIDE_BELOW)[index as usize % 2], seed, index, bound)
}

/// Lemire's method: multiply, and draw again in the few cases that would favour some results.
macro_rules! fit {
    ($name:ident, $Word:ty, $Product:ty, $draw:ident, $kind:ident) => {
        #[operator]
        fn $name(word: $Word, seed: u64, index: u64, bound: $Word) -> $Word {
            let (mut product, mut attempt) = (word as $Product * bound as $Product, 0u32);
            while (product as $Word) < bound && (product as $Word) < -bound % bound {
                attempt += 1;
                product = $draw(seed, index, attempt, $kind)[0] as $Product * bound as $Product;
            }
            (product >> <$Word>::BITS) as $Word
        }
    };
}

fit!(fit_u32, u32, u64, words, BELOW);
fit!(fit_u64, u64, u128, wide_words, WIDE_BELOW);

/// The same sequences, a whole call of the generator at a time. Views read them so.
#[doc(hidden)]
pub mod blocks {
    use super::*;

    #[operator]
    pub fn bits_u32(seed: u64, block: u64) -> [u32; 4] {
        words(seed, block, 0, BITS)
    }

    #[operator]
    pub fn bits_u64(seed: u64, block: u64) -> [u64; 2] {
        wide_words(seed, block, 0, WIDE_BITS)
    }

    #[operator]
    pub fn uniform_f32(seed: u64, block: u64) -> [f32; 4] {
        const UNIT: f32 = f32::EPSILON / 2.0;
        let [a, b, c, d] = words(seed, block, 0, UNIFORM);
        [(a >> 8) as f32 * UNIT, (b >> 8) as f32 * UNIT, (c >> 8) as f32 * UNIT, (d >> 8) as f32 * UNIT]
    }

    #[operator]
    pub fn uniform_f64(seed: u64, block: u64) -> [f64; 2] {
        const UNIT: f64 = f64::EPSILON / 2.0;
        let [a, b] = wide_words(seed, block, 0, WIDE_UNIFORM);
        [(a >> 11) as f64 * UNIT, (b >> 11) as f64 * UNIT]
    }

    #[operator]
    pub fn normal_f32(seed: u64, block: u64) -> [f32; 4] {
        let [a, b, c, d] = words(seed, block, 0, NORMAL);
        let (first, second) = (single::box_muller(a, b), single::box_muller(c, d));
        [first[0], first[1], second[0], second[1]]
    }

    #[operator]
    pub fn normal_f64(seed: u64, block: u64) -> [f64; 2] {
        let [radius, angle] = wide_words(seed, block, 0, WIDE_NORMAL);
        double::box_muller(radius, angle)
    }

    #[operator]
    pub fn below_u32(seed: u64, block: u64, bound: u32) -> [u32; 4] {
        let mut drawn = words(seed, block, 0, BELOW);
        for offset in 0..4 {
            drawn[offset] = fit_u32(drawn[offset], seed, 4 * block + offset as u64, bound);
        }
        drawn
    }

    #[operator]
    pub fn below_u64(seed: u64, block: u64, bound: u64) -> [u64; 2] {
        let [a, b] = wide_words(seed, block, 0, WIDE_BELOW);
        [fit_u64(a, seed, 2 * block, bound), fit_u64(b, seed, 2 * block + 1, bound)]
    }
}
