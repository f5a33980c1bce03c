//! A short output is folded in the tables of a group-by. For a long one, each chunk of the items is sorted into parts
//! of the output, and each part then takes its items in order. That gives the bits of a plain loop.

use super::Pair;
use crate::algorithms::group_by;
use crate::cpu::{CHUNK, for_each_task, map_chunks};
use crate::fault::HostFaults;
use crate::view::{Memory, Storage};
use crate::{Element, Op, Result, Source};

/// Up to here a table stays in a core's own cache.
const MAX_TABLE_BYTES: usize = 1 << 19;

/// Sorting into parts takes about as long as this many plain loops.
const COST_OF_PARTS: usize = 4;

const PARTS: usize = 256;

/// The items that are sorted at once, which bounds the scratch.
const BATCH: usize = 64 * CHUNK;

/// # Safety
///
/// The source holds `len` pairs, and the output `bins` items. An index of `bins` leaves its item out.
pub unsafe fn scatter<T: Element>(
    source: impl Source<Item = (u32, T)>,
    len: usize,
    op: impl Op<(T, T), Output = T>,
    output: Memory<T>,
    bins: usize,
) -> Result<()> {
    let append = move |(bin, item): (u32, T)| {
        if (bin as usize) < bins {
            // SAFETY: it lies within the output, and each way below gives a bin to one task.
            unsafe { output.set(bin as usize, op.call((output.item(bin as usize), item))) };
        }
    };
    // SAFETY: only indices below `len` are read, and the tables are written before they are.
    HostFaults::watch(|faults| unsafe {
        if len > CHUNK && (1..=MAX_TABLE_BYTES / size_of::<(T, bool)>()).contains(&bins) {
            let (table, _owner) = Memory::host_scratch(bins)?;
            group_by::cpu::group((source, len), (0, bins), op, table, faults)?;
            let totals = (0..bins).map(|bin| (bin as u32, table.item(bin)));
            totals.filter(|(_, slot)| slot.1).for_each(|(bin, slot)| append((bin, slot.0)));
        } else if len > CHUNK && rayon::current_num_threads() > COST_OF_PARTS {
            in_parts(len, bins, &|index| source.get(index, faults), &|pairs| {
                pairs.iter().copied().for_each(append)
            })?;
        } else {
            (0..len).for_each(|index| append(source.get(index, faults)));
        }
        Ok(())
    })?
}

/// Gives `append` all pairs. Those with one index come in order, and on one thread at a time.
fn in_parts<T: Element>(
    len: usize,
    bins: usize,
    pair_at: &(impl Fn(usize) -> Pair<T> + Sync),
    append: &(dyn Fn(&[Pair<T>]) + Sync),
) -> Result<()> {
    let shift = (bins + 1).div_ceil(PARTS).next_power_of_two().ilog2();
    let part_of = |pair: &(u32, T)| (pair.0 >> shift) as usize % PARTS;
    let (sorted, _owner) = Memory::<(u32, T)>::host_scratch(len.min(BATCH))?;
    for first in (0..len).step_by(BATCH) {
        let bounds = map_chunks(BATCH.min(len - first), &|chunk| {
            let pairs: Vec<_> = chunk.clone().map(|index| pair_at(first + index)).collect();
            let mut starts = [0; PARTS + 1];
            pairs.iter().for_each(|pair| starts[part_of(pair) + 1] += 1);
            starts[0] = chunk.start;
            (0..PARTS).for_each(|part| starts[part + 1] += starts[part]);
            let mut next = starts;
            for pair in pairs {
                // SAFETY: the places were counted from these pairs, and lie in this chunk.
                unsafe { sorted.set(next[part_of(&pair)], pair) };
                next[part_of(&pair)] += 1;
            }
            starts
        })?;
        for_each_task(PARTS, &|part| {
            for starts in &bounds {
                let (start, count) = (starts[part], starts[part + 1] - starts[part]);
                // SAFETY: every chunk is written.
                append(unsafe { std::slice::from_raw_parts(sorted.host_ptr().add(start), count) });
            }
        });
    }
    Ok(())
}
