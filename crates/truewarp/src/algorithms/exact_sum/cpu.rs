//! Each chunk has limbs of its own, laid out for `f64`. Adding to them is slow, so a batch of items of similar size is
//! first brought down to two floats with no error, in vector registers.

use std::sync::atomic::{AtomicI64, AtomicU32, Ordering::Relaxed};

use super::rounding::{ByteCarrier, CARRY_STEPS, absorb, flags_of, rounded};
use super::{DIGIT_BITS, Format, LIMB_STEP};
use crate::cpu::{for_each_chunk, vectorized};
use crate::fault::HostFaults;
use crate::kernel::host::cast;
use crate::{Element, Float, Op, Result, Source};

const FORMAT: Format = Format::of::<f64>();
const LIMBS: usize = FORMAT.limbs() as usize;

const BATCH_BITS: u32 = 10;
const BATCH: usize = 1 << BATCH_BITS;

/// Running totals of a batch: enough to fill several vector registers.
const LANES: usize = 16;

pub unsafe fn sum<S: Source<Item: Float>, R: Float>(source: S, len: usize) -> Result<R> {
    let (total, flags) = ([const { AtomicI64::new(0) }; LIMBS], AtomicU32::new(0));
    HostFaults::watch(|faults| {
        for_each_chunk(len, &|chunk| {
            let mut own = Accumulator { limbs: [0; LIMBS], not_finite: 0.0 };
            vectorized(
                #[inline(always)]
                || {
                    let mut batch = [0.0; BATCH];
                    for first in chunk.clone().step_by(BATCH) {
                        let (items, rest) = batch.split_at_mut(BATCH.min(chunk.end - first));
                        for (offset, item) in items.iter_mut().enumerate() {
                            // SAFETY: the index lies in the chunk, and so below `len`.
                            *item = cast(unsafe { source.get(first + offset, faults) });
                        }
                        rest.fill(0.0);
                        match two_parts(&batch) {
                            Some(parts) => own.add(&parts),
                            None => own.add(&batch),
                        }
                    }
                },
            );
            flags.fetch_or(flags_of(own.not_finite as f32), Relaxed);
            // Moving the high bits up leaves the total room for any number of chunks.
            for (place, limb) in own.limbs.into_iter().enumerate().filter(|&(_, limb)| limb != 0) {
                total[place].fetch_add(limb & ((1 << DIGIT_BITS) - 1), Relaxed);
                total[place + (DIGIT_BITS / LIMB_STEP) as usize].fetch_add(limb >> DIGIT_BITS, Relaxed);
            }
        });
    })?;
    let limbs = total.into_iter().map(AtomicI64::into_inner).chain([0; CARRY_STEPS as usize]);
    let bytes =
        (0..).zip(limbs).fold([ByteCarrier::zeroed(); 2], |bytes, (place, limb)| absorb(bytes, limb, place));
    Ok(rounded::<S::Item, R>().call((bytes, FORMAT.unit(), flags.into_inner())))
}

struct Accumulator {
    limbs: [i64; LIMBS],
    /// The sum of the items that are not finite.
    not_finite: f64,
}

impl Accumulator {
    fn add(&mut self, items: &[f64]) {
        for &item in items {
            if !item.is_finite() {
                self.not_finite += item;
                continue;
            }
            let exponent = exponent_of(item);
            let fraction = item.to_bits() as i64 & ((1 << FORMAT.fraction_bits) - 1);
            let position = exponent.max(1);
            let magnitude =
                (fraction | i64::from(exponent.min(1)) << FORMAT.fraction_bits) << (position % LIMB_STEP);
            let value = if item.is_sign_negative() { -magnitude } else { magnitude };
            let lowest = (position / LIMB_STEP) as usize;
            self.limbs[lowest] += i64::from(value as u32);
            self.limbs[lowest + (u32::BITS / LIMB_STEP) as usize] += value >> u32::BITS;
        }
    }
}

#[inline(always)]
fn exponent_of(item: f64) -> u32 {
    (item.to_bits() >> FORMAT.fraction_bits) as u32 & FORMAT.top_exponent
}

/// Two floats with exactly the sum of the batch, if its items' bits lie close enough together.
///
/// Adding a large number and taking it away again rounds an item to a grid, on which the whole batch adds up with no
/// error. What is left of the item goes to a finer grid. This is the extraction of Rump, Ogita and Oishi.
#[inline(always)]
fn two_parts(batch: &[f64; BATCH]) -> Option<[f64; 2]> {
    let grid_step = FORMAT.fraction_bits - BATCH_BITS;
    let largest = batch.iter().fold(grid_step, |largest, &item| largest.max(exponent_of(item)));
    let coarse = largest + 1 + BATCH_BITS;
    if coarse >= FORMAT.top_exponent {
        return None;
    }
    let [coarse, fine] = [coarse, coarse - grid_step]
        .map(|exponent| 1.5 * f64::from_bits(u64::from(exponent) << FORMAT.fraction_bits));
    let (mut high, mut low, mut lost) = ([0.0; LANES], [0.0; LANES], [0u64; LANES]);
    for items in batch.as_chunks::<LANES>().0 {
        for lane in 0..LANES {
            let on_coarse = items[lane] + coarse - coarse;
            let rest = items[lane] - on_coarse;
            let on_fine = rest + fine - fine;
            high[lane] += on_coarse;
            low[lane] += on_fine;
            lost[lane] |= (rest - on_fine).to_bits();
        }
    }
    // The sign of a zero is no loss.
    lost.iter().all(|bits| bits << 1 == 0).then(|| [high, low].map(|lanes| lanes.iter().sum()))
}
