//! Searches in batches, and for many needles in the needles' own order.

use super::Side;
use crate::algorithms::axis;
use crate::algorithms::bounds::lower_bounds;
use crate::algorithms::lines::{Lines, Sorted};
use crate::cpu::{for_each_chunk, vectorized};
use crate::fault::HostFaults;
use crate::view::{BATCH, Memory, Storage};
use crate::{Integer, Op, Order, Result, Source};

/// From this many items and needles on, the cache misses of searches in any order cost more than sorting the needles.
const MIN_ORDERED: usize = 1 << 17;

/// Neither length is zero.
pub unsafe fn search<R: Integer + Ord, N: Source>(
    sorted: impl Source<Item = R>,
    (needles, rank): (N, impl Op<(N::Item,), Output = R>),
    [len, count]: [usize; 2],
    side: Side,
    places: Memory<u64>,
) -> Result<()> {
    let is_ordered = len.min(count) >= MIN_ORDERED && size_of::<N::Item>() > 1;
    let (order, _owner) = Memory::<u64>::host_scratch(if is_ordered { count } else { 0 })?;
    // SAFETY: the order is written before it is read, and is a permutation, so each place has one task.
    unsafe {
        if is_ordered {
            axis::cpu::sort(needles, Lines::one(count), Order::Ascending, Sorted::Indices(order))?;
        }
        HostFaults::watch(|faults| {
            for_each_chunk(count, &|chunk| {
                for first in chunk.clone().step_by(BATCH) {
                    let indices: [usize; BATCH] = std::array::from_fn(|offset| {
                        let position = (first + offset).min(chunk.end - 1);
                        if is_ordered { order.item(position) as usize } else { position }
                    });
                    let keys = indices.map(|index| rank.call((needles.get(index, faults),)));
                    let found = vectorized(
                        #[inline(always)]
                        move || {
                            let (item, is_right) = (|index| sorted.get(index, faults), side == Side::Right);
                            lower_bounds(len as u64, keys, item, |item, key| {
                                (item < key) | (is_right & (item == key))
                            })
                        },
                    );
                    indices.into_iter().zip(found).for_each(|(index, place)| places.set(index, place));
                }
            });
        })
    }
}
