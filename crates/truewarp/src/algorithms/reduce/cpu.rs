use std::ops::Range;

use crate::cpu::{map_chunks, vectorized};
use crate::fault::HostFaults;
use crate::{Op, Result, Source};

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
