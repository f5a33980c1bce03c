//! Halves are sorted side by side, and long merges are cut in two. Every cut is a partition whatever the
//! comparator says, so no item is lost; the standard library's sorts may panic instead.

use std::ops::Range;

use crate::algorithms::bounds::partition_point;
use crate::cpu::for_each_task;
use crate::fault::HostFaults;
use crate::view::Storage;
use crate::{Op, Result, Source};

/// Up to this many items are sorted by insertion.
const MAX_INSERTED: usize = 12;
/// The fewest items worth two tasks.
const MIN_SHARED_ITEMS: usize = 1 << 14;

/// Runs `work` for side 0 and side 1, at once if there are enough items.
fn both(items: usize, work: &(dyn Fn(usize) + Sync)) {
    if items < MIN_SHARED_ITEMS { (0..2).for_each(work) } else { for_each_task(2, work) }
}

/// Merges two ranges of `source` into `output` from index `to` on. They must not lie in the output.
pub unsafe fn merge<S: Source>(
    source: S,
    [left, right]: [Range<usize>; 2],
    less: impl Op<(S::Item, S::Item), Output = bool>,
    output: impl Storage<Item = S::Item>,
    mut to: usize,
    faults: &HostFaults,
) {
    // SAFETY: every index lies in one of the ranges, and each place of the output has one task.
    unsafe {
        let (item, len) = (|index| source.get(index, faults), left.len() + right.len());
        if len >= MIN_SHARED_ITEMS {
            let half = len / 2;
            let goes_first =
                |taken: usize| !less.call((item(right.start + half - 1 - taken), item(left.start + taken)));
            let taken = partition_point(half.saturating_sub(right.len())..half.min(left.len()), goes_first);
            let cuts = [left.start + taken, right.start + half - taken];
            let halves =
                [[left.start..cuts[0], right.start..cuts[1]], [cuts[0]..left.end, cuts[1]..right.end]];
            return both(len, &|side| {
                merge(source, halves[side].clone(), less, output, to + side * half, faults)
            });
        }
        let (mut next_left, mut next_right) = (left.start, right.start);
        while next_left < left.end && next_right < right.end {
            let (a, b) = (item(next_left), item(next_right));
            let takes_right = less.call((b, a));
            output.set(to, std::hint::select_unpredictable(takes_right, b, a));
            next_left += usize::from(!takes_right);
            next_right += usize::from(takes_right);
            to += 1;
        }
        for (to, index) in (to..).zip((next_left..left.end).chain(next_right..right.end)) {
            output.set(to, item(index));
        }
    }
}

/// Sorts each stretch between `offsets`, which never fall or pass `len`, in place. `shares` has the first
/// stretch of each task, and then their number.
pub unsafe fn sort<D: Storage>(
    items: D,
    len: usize,
    (offsets, shares): (&[u64], &[u64]),
    less: impl Op<(D::Item, D::Item), Output = bool>,
) -> Result<()> {
    let (spare, _owner) = D::host_scratch(len)?;
    for_each_task(shares.len() - 1, &|task| {
        for ends in offsets[shares[task] as usize..=shares[task + 1] as usize].windows(2) {
            // SAFETY: the stretches lie apart, within both arrays.
            unsafe { sort_to_side([items, spare], ends[0] as usize..ends[1] as usize, 0, less) };
        }
    });
    Ok(())
}

/// Sorts `range` of the first array into array `side`, with the same range of the other for scratch.
unsafe fn sort_to_side<D: Storage>(
    arrays: [D; 2],
    range: Range<usize>,
    side: usize,
    less: impl Op<(D::Item, D::Item), Output = bool>,
) {
    // Plain memory raises no faults.
    let (to, faults) = (arrays[side], &HostFaults::default());
    // SAFETY: every index lies in `range`, and is written in an array before it is read there.
    unsafe {
        if range.len() > MAX_INSERTED {
            let middle = range.start + range.len() / 2;
            let halves = [range.start..middle, middle..range.end];
            both(range.len(), &|half| sort_to_side(arrays, halves[half].clone(), 1 - side, less));
            return merge(arrays[1 - side], halves, less, to, range.start, faults);
        }
        sort_by_insertion(arrays[0], to, range, |a, b| less.call((a, b)));
    }
}

/// Sorts `range` of `from` into the same range of `to`, stably. They may be one array.
#[inline(always)]
pub unsafe fn sort_by_insertion<D: Storage>(
    from: D,
    to: D,
    range: Range<usize>,
    less: impl Fn(D::Item, D::Item) -> bool,
) {
    for index in range.clone() {
        // SAFETY: the indices lie in `range`, and `to` is written up to `index`.
        unsafe {
            let (item, mut place) = (from.item(index), index);
            while place > range.start && less(item, to.item(place - 1)) {
                to.set(place, to.item(place - 1));
                place -= 1;
            }
            to.set(place, item);
        }
    }
}
