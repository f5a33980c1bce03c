use std::ops::Range;

use crate::cpu::{chunk_range, map_chunks, vectorized};
use crate::fault::HostFaults;
use crate::{Commutative, Op, Result, Source};

/// Running totals of a commutative reduction: enough to fill several vector registers.
const LANES: usize = 32;

/// Larger items do not fit vector registers, and gain nothing from lanes.
const MAX_LANE_BYTES: usize = 8;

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
/// Pairs and ties do not fit vector registers, so only the first of the best chunks is searched for the item itself.
/// `len` is at least one.
pub unsafe fn best<S: Source, O, P>(source: S, len: usize, pick: O, pick_first: P) -> Result<(u64, S::Item)>
where
    O: Op<(S::Item, S::Item), Output = S::Item>,
    P: Op<((u64, S::Item), (u64, S::Item)), Output = (u64, S::Item)>,
{
    let first_best = |a, b| pick_first.call((a, b));
    HostFaults::watch(|faults| {
        // SAFETY: every chunk lies below `len`.
        let bests = map_chunks(len, &|chunk| unsafe { fold(source, chunk, Commutative(pick), faults) })?;
        let (chunk, _) = (0..).zip(bests).reduce(first_best).expect("there is a chunk");
        // SAFETY: as above.
        let indexed = |index| (index as u64, unsafe { source.get(index, faults) });
        Ok(chunk_range(chunk as usize, len).map(indexed).reduce(first_best).expect("it has an item"))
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
            let mut next = range.start + 1;
            let mut total = item(range.start);
            if O::COMMUTATIVE && size_of::<S::Item>() <= MAX_LANE_BYTES && range.len() >= LANES {
                let mut lanes: [_; LANES] = std::array::from_fn(|lane| item(range.start + lane));
                next = range.start + LANES;
                while next + LANES <= range.end {
                    for (lane, total) in lanes.iter_mut().enumerate() {
                        *total = op.call((*total, item(next + lane)));
                    }
                    next += LANES;
                }
                total = in_pairs(&lanes, op);
            }
            for index in next..range.end {
                total = op.call((total, item(index)));
            }
            total
        },
    )
}
