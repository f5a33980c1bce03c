use std::ops::Range;

use crate::algorithms::only_scalar;
use crate::cpu::{chunk_range, map_chunks, vectorized};
use crate::fault::HostFaults;
use crate::{Commutative, Op, Result, Source};

/// The most running totals of a commutative reduction. Their number is left to run time, because the compiler
/// unrolls a loop of fixed length and then often fails to vectorise it.
const MAX_LANES: usize = 256;

/// Shorter ranges are not worth setting lanes up for.
const MIN_ITEMS_FOR_LANES: usize = 64;

/// Larger items do not fit vector registers, and gain nothing from lanes.
const MAX_LANE_BYTES: usize = 8;

/// The items that are searched one by one for the best.
const SEARCHED_ITEMS: usize = 1024;

/// `len` is at least one.
pub unsafe fn reduce<S: Source, O>(source: S, len: usize, op: O) -> Result<S::Item>
where
    O: Op<(S::Item, S::Item), Output = S::Item>,
{
    // SAFETY: every chunk lies below `len`.
    let totals =
        HostFaults::watch(|faults| map_chunks(len, &|chunk| unsafe { fold(source, chunk, op, faults) }))??;
    Ok(in_pairs(&totals, op))
}

/// The first of the best items, with its index. `pick` chooses among items and `pick_first` among such pairs.
///
/// Pairs and ties do not fit vector registers, so the search narrows to the first of the best chunks, and then to
/// the first of its best parts. `len` is at least one.
pub unsafe fn best<S: Source, O, P>(source: S, len: usize, pick: O, pick_first: P) -> Result<(u64, S::Item)>
where
    O: Op<(S::Item, S::Item), Output = S::Item>,
    P: Op<((u64, S::Item), (u64, S::Item)), Output = (u64, S::Item)>,
{
    let first_best = |a, b| pick_first.call((a, b));
    HostFaults::watch(|faults| {
        // SAFETY: every range lies below `len`, and has an item.
        let best_of = |range| unsafe { fold(source, range, Commutative(pick), faults) };
        let (chunk, _) = (0..).zip(map_chunks(len, &best_of)?).reduce(first_best).expect("there is a chunk");
        let chunk = chunk_range(chunk as usize, len);
        let part_at = |start: usize| start..chunk.end.min(start + SEARCHED_ITEMS);
        let parts =
            chunk.clone().step_by(SEARCHED_ITEMS).map(|start| (start as u64, best_of(part_at(start))));
        let (start, _) = parts.reduce(first_best).expect("it has a part");
        // SAFETY: the part lies below `len`.
        let indexed = |index| (index as u64, unsafe { source.get(index, faults) });
        Ok(part_at(start as usize).map(indexed).reduce(first_best).expect("it has an item"))
    })?
}

/// A tree keeps the rounding error of a float sum from growing with the length.
fn in_pairs<T: crate::Element>(items: &[T], op: impl Op<(T, T), Output = T>) -> T {
    match items.split_at(items.len() / 2) {
        ([], only) => only[0],
        (left, right) => op.call((in_pairs(left, op), in_pairs(right, op))),
    }
}

/// Combines the items of a range that is not empty.
pub unsafe fn fold<S: Source, O>(source: S, range: Range<usize>, op: O, faults: &HostFaults) -> S::Item
where
    O: Op<(S::Item, S::Item), Output = S::Item>,
{
    vectorized(
        #[inline(always)]
        move || {
            // SAFETY: every index used below lies in `range`.
            let item = |index| unsafe { source.get(index, faults) };
            let mut total = item(range.start);
            // The compiler reorders operations on integers by itself, and keeps those totals in registers.
            let is_integer = only_scalar::<S::Item>().is_some_and(|kind| !kind.is_float());
            if is_integer
                || !O::COMMUTATIVE
                || size_of::<S::Item>() > MAX_LANE_BYTES
                || range.len() < MIN_ITEMS_FOR_LANES
            {
                for index in range.start + 1..range.end {
                    total = op.call((total, item(index)));
                }
                return total;
            }
            // Totals go from one array to the other. In place, a minimum would take masked stores, which are slow.
            let (width, mut arrays) = (MAX_LANES.min(1 << range.len().ilog2()), [[total; MAX_LANES]; 2]);
            let [mut lanes, mut next] = arrays.each_mut().map(|array| &mut array[..width]);
            for (lane, total) in lanes.iter_mut().enumerate() {
                *total = item(range.start + lane);
            }
            for start in (range.start + width..range.end).step_by(width) {
                let count = width.min(range.end - start);
                for (lane, (next, &total)) in next[..count].iter_mut().zip(&*lanes).enumerate() {
                    *next = op.call((total, item(start + lane)));
                }
                if count < width {
                    next[count..].copy_from_slice(&lanes[count..]);
                }
                std::mem::swap(&mut lanes, &mut next);
            }
            while lanes.len() > 1 {
                let (low, high) = lanes.split_at(lanes.len() / 2);
                for (next, (&low, &high)) in next.iter_mut().zip(low.iter().zip(high)) {
                    *next = op.call((low, high));
                }
                let half = low.len();
                (lanes, next) = (&mut next[..half], lanes);
            }
            lanes[0]
        },
    )
}
