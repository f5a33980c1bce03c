//! The CPU's loop that combines a range of items, for reductions and scans.

use std::ops::Range;

use crate::cpu::vectorized;
use crate::fault::HostFaults;
use crate::{Element, Op, Source};

/// The most running totals of a commutative reduction. Their number is left to run time, because the compiler
/// unrolls a loop of fixed length and then often fails to vectorise it.
const MAX_LANES: usize = 256;

/// Shorter ranges are not worth setting lanes up for.
const MIN_ITEMS_FOR_LANES: usize = 64;

/// Larger items do not fit vector registers, and gain nothing from lanes.
const MAX_LANE_BYTES: usize = 8;

const fn is_integer<T: Element>() -> bool {
    T::SCALAR_KIND.is_some() && !T::HAS_FLOATS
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
            if const { !O::COMMUTATIVE || size_of::<S::Item>() > MAX_LANE_BYTES || is_integer::<S::Item>() }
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
