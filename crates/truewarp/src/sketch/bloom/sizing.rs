//! How many blocks a count of keys and a false-positive rate need.
//!
//! The textbook formula is far too hopeful for a blocked filter, whose fullest blocks give most of its
//! false positives. This one sums over the number of keys in a block. It uses only operations that are
//! rounded alike everywhere, so that filters sized on different machines can be merged.

use std::ops::RangeInclusive;

use super::{MAX_BLOCKS, PARTS};
use crate::{Error, Result};

const RATES: RangeInclusive<f64> = 1e-6..=0.5;

/// The rate of one filter depends on how its keys fall, the more so the fewer blocks it has. This many
/// standard deviations above its mean, it is still within `TOLERANCE` times the rate asked for.
const DEVIATIONS: f64 = 6.0;
const TOLERANCE: f64 = 1.3;

/// With this many keys to a block on average, the rate is above any that can be asked for.
const MAX_LOAD: usize = 128;

const PART_BITS: f64 = 32.0;

pub fn blocks(count: usize, rate: f64) -> Result<usize> {
    if !RATES.contains(&rate) {
        let (least, most) = RATES.into_inner();
        return Err(Error::Unsupported(format!(
            "a Bloom filter has a false-positive rate from {least} to {most}, not {rate}"
        )));
    }
    let suffice = |blocks: usize| {
        let (mean, variance) = rate_of_block(count as f64 / blocks as f64);
        mean <= rate && mean + DEVIATIONS * (variance / blocks as f64).sqrt() <= TOLERANCE * rate
    };
    let (mut too_few, mut enough) = (count / MAX_LOAD, MAX_BLOCKS);
    if too_few >= enough || !suffice(enough) {
        return Err(Error::Unsupported(format!(
            "{count} keys at a false-positive rate of {rate} need more than the {MAX_BLOCKS} blocks that a \
             Bloom filter can have"
        )));
    }
    while enough - too_few > 1 {
        let middle = too_few.midpoint(enough);
        *if suffice(middle) { &mut enough } else { &mut too_few } = middle;
    }
    Ok(enough)
}

/// The mean and variance of one block's rate, when its number of keys is Poisson with mean `load`.
fn rate_of_block(load: f64) -> (f64, f64) {
    let in_every_part = |chance: f64| (0..PARTS).fold(1.0, |all, _| all * chance);
    let (mut weight, mut total, mut mean, mut square) = (1.0, 0.0, 0.0, 0.0);
    // The chances that one given bit of a part is still clear, and that two are.
    let (mut one_clear, mut two_clear) = (1.0, 1.0);
    for keys in 0..3 * MAX_LOAD {
        let (one_set, two_set) = (1.0 - one_clear, 1.0 - 2.0 * one_clear + two_clear);
        total += weight;
        mean += weight * in_every_part(one_set);
        square += weight * in_every_part((one_set + (PART_BITS - 1.0) * two_set) / PART_BITS);
        weight *= load / (keys + 1) as f64;
        one_clear *= 1.0 - 1.0 / PART_BITS;
        two_clear *= 1.0 - 2.0 / PART_BITS;
    }
    let mean = mean / total;
    (mean, (square / total - mean * mean).max(0.0))
}
