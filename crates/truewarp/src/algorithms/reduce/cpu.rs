use std::ops::Range;

use crate::algorithms::axis::{self, Extreme, Lines};
use crate::cpu::{map_chunks, vectorized};
use crate::fault::HostFaults;
use crate::view::Memory;
use crate::{Element, Op, Result, Source};

/// The most running totals of a commutative reduction. Their number is left to run time, because the compiler
/// unrolls a loop of fixed length and then often fails to vectorise it.
const MAX_LANES: usize = 256;

/// Shorter ranges are not worth setting lanes up for.
const MIN_ITEMS_FOR_LANES: usize = 64;

/// Larger items do not fit vector registers, and gain nothing from lanes.
const MAX_LANE_BYTES: usize = 8;

/// `len` is at least one.
pub unsafe fn reduce<S: Source, O>(source: S, len: usize, op: O) -> Result<S::Item>
where
    O: Op<(S::Item, S::Item), Output = S::Item>,
{
    HostFaults::watch(|faults| {
        // SAFETY: every chunk lies below `len`.
        Ok(in_pairs(&map_chunks(len, &|chunk| unsafe { fold(source, chunk, op, faults) })?, op))
    })?
}

/// The first of the extreme items, with its index. They are [plain](axis::is_plain), and `len` is at least one.
pub unsafe fn best<S: Source>(source: S, len: usize, extreme: Extreme) -> Result<(u64, S::Item)> {
    let (mut index, mut value) = (0, S::Item::zeroed());
    let (to_value, to_index) = (Some(Memory::on_host(&raw mut value)), Some(Memory::on_host(&raw mut index)));
    // SAFETY: the source holds the one line, and each output an item.
    unsafe { axis::cpu::best(source, Lines::one(len), extreme, to_value, to_index)? };
    Ok((index, value))
}

/// A tree keeps the rounding error of a float sum from growing with the length.
fn in_pairs<T: Element>(items: &[T], op: impl Op<(T, T), Output = T>) -> T {
    match items.split_at(items.len() / 2) {
        ([], only) => only[0],
        (left, right) => op.call((in_pairs(left, op), in_pairs(right, op))),
    }
}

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
