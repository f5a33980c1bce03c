//! The unstable sort of evenly spread keys: two splits, top digit first, cut them into groups that each fit a
//! block, and a third pass sorts those. Since order within a digit is free, ranks come from atomics.
//!
//! A sample and then an exact count judge whether the keys suit it. If not, every kernel here ends at once.

mod count;
mod finish;
mod split;
mod spread;

use spread::Spread;

use super::gpu::Onesweep;
use super::histogram::DIGITS;
use crate::erased::AnyStorage;
use crate::gpu::Call;
use crate::kernel::DevicePtr;
use crate::{Element, Integer, Result};

/// Below this, the extra launches cost more than the passes saved.
const MIN_ITEMS_PER_MULTIPROCESSOR: usize = 1 << 15;

/// A group's mean size is this many standard deviations below what a block holds.
const DEVIATIONS: usize = 7;

/// Shorter radices take few stable passes anyway, and larger items leave a block too few.
const MIN_RADIX_BYTES: usize = 4;
const MAX_ITEM_BYTES: usize = 16;

/// What all the kernels are told.
#[derive(Clone, Copy, Element)]
struct Groups<R> {
    count: u32,
    /// The most items that one may have.
    capacity: u32,
    /// The bits of a position below its group's number.
    bin_bits: u32,
    spread: DevicePtr<Spread<R>>,
    /// The size of each, which becomes the index of its first item. Then the length, and padding.
    starts: DevicePtr<u32>,
    /// Set once all groups are known to fit.
    all_fit: DevicePtr<u32>,
}

/// A word that is zero unless the sort succeeded, and its room for the items.
pub struct Attempt {
    pub is_done: DevicePtr<u32>,
    pub spare: Box<dyn AnyStorage>,
}

/// Queues the sort of one row, unless its sizes rule it out. The source may be the output itself.
pub unsafe fn attempt(call: &Call, job: Onesweep) -> Result<Option<Attempt>> {
    let is_short = job.len < MIN_ITEMS_PER_MULTIPROCESSOR * call.multiprocessors();
    if is_short || job.bytes < MIN_RADIX_BYTES || job.output.size().item.bytes > MAX_ITEM_BYTES {
        return Ok(None);
    }
    let queue = if job.radix.output_size().bytes == size_of::<u64>() { queue::<u64> } else { queue::<u32> };
    // SAFETY: passed on to the caller.
    unsafe { queue(call, job) }
}

/// `R` is the type of the radix.
unsafe fn queue<R: Integer>(call: &Call, job: Onesweep) -> Result<Option<Attempt>> {
    let Onesweep { source, len, radix, output, .. } = job;
    let finisher = finish::kernel::<R>(call, len, output, radix)?;
    let capacity = finisher.tuning.tile.items() as usize;
    let wanted = len.div_ceil(capacity.saturating_sub(DEVIATIONS * capacity.isqrt()).max(1));
    if wanted > count::most_groups(call) || len > u32::MAX as usize {
        return Ok(None);
    }
    // Both splits have about as many digits.
    let fine_bits = wanted.next_power_of_two().ilog2().div_ceil(2);
    let parts = wanted.div_ceil(1 << fine_bits);
    let count = parts << fine_bits;

    let starts_len = count::padded(count);
    let words = starts_len + DIGITS + count + 1;
    let starts = call.scratch::<u32>(words)?;
    let (part_cursors, group_cursors) =
        (starts.wrapping_add(starts_len), starts.wrapping_add(starts_len + DIGITS));
    let groups = Groups {
        count: count as u32,
        capacity: capacity as u32,
        bin_bits: finish::bins(finisher.tuning).ilog2(),
        spread: call.scratch(1)?,
        starts,
        all_fit: starts.wrapping_add(words - 1),
    };
    let spare = output.scratch(call, len)?;
    let coarse = split::Level {
        stretches: 1,
        longest: len,
        digits: parts,
        group_bits: fine_bits,
        cursors: part_cursors,
    };
    let longest = len.min(capacity << fine_bits);
    let fine = split::Level {
        stretches: parts,
        longest,
        digits: 1 << fine_bits,
        group_bits: 0,
        cursors: group_cursors,
    };

    // SAFETY: the scratch was sized above. Items move only once their groups are counted and known to fit.
    unsafe {
        call.fill_bytes(starts, words, 0)?;
        spread::choose(call, source, len, radix, groups)?;
        count::find_starts(call, source, len, radix, groups)?;
        split::run(call, source, len, radix, groups, coarse, &*spare)?;
        split::run(call, &*spare, len, radix, groups, fine, output)?;
        let input = call.input(output, len, finisher.tuning.tile);
        call.launch_erased(&finisher, count, (input, groups), &[output, radix])?;
    }
    Ok(Some(Attempt { is_done: groups.all_fit, spare }))
}
