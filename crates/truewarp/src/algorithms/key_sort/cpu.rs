//! Splits by the top byte until a part fits the cache, then sorts that part from its lowest byte up.

use std::ops::Range;

use parking_lot::Mutex;

use super::HostSort;
use crate::algorithms::destination::Placement;
use crate::algorithms::merge::cpu::sort_by_insertion;
use crate::algorithms::transform;
use crate::cpu::keys::Key;
use crate::cpu::{for_each_task, map_chunks};
use crate::kernel::host::{cast, shr};
use crate::view::Storage;
use crate::{Integer, Op, Result, Source};

const DIGITS: usize = 256;
/// Up to this many items are sorted by insertion.
const MAX_INSERTED: usize = 48;
/// A part of up to this size stays in a core's own cache, together with its copy.
const MAX_CACHED_BYTES: usize = 384 << 10;
/// With more bytes left than this, splitting ends in tiny parts sooner than passes would end.
const MAX_UPWARD_PASSES: usize = 4;
/// The fewest items worth a task of their own.
const MIN_TASK_ITEMS: usize = 1 << 15;

type Counts = [usize; DIGITS];

/// Sorts `i32` or `i64` in place, with every thread if there are many.
pub fn sort_keys<K: Key>(keys: &mut [K]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(instructions) = super::quick::Instructions::widest() {
        return instructions.sort(keys, crate::cpu::keys::KeyEncoding::NONE);
    }
    rayon::slice::ParallelSliceMut::par_sort_unstable(keys);
}

pub unsafe fn sort<S: Source, D: Storage<Item = S::Item>, O: Op<(S::Item,), Output: Integer>>(
    HostSort { source, len, radix, bytes, output, placement }: HostSort<S, D, O>,
) -> Result<()> {
    // SAFETY: the source, the output and the spare all hold `len` items, and the sort has the last two
    // to itself.
    unsafe {
        if placement == Placement::Apart {
            transform::cpu::write(source, len, output)?;
        }
        let radix_at = |index| radix.call((output.item(index),));
        let falls =
            |chunk: Range<usize>| (chunk.start.max(1)..chunk.end).any(|at| radix_at(at) < radix_at(at - 1));
        if map_chunks(len, &falls)?.contains(&true) {
            let (spare, _owner) = D::host_scratch(len)?;
            Sorter { radix, arrays: [output, spare] }.sort(0..len, bytes, 0);
        }
    }
    Ok(())
}

/// Every method needs its range to lie within both arrays, to be written in the array that it reads,
/// and to be this task's alone.
#[derive(Clone, Copy)]
struct Sorter<D, O> {
    radix: O,
    /// The output and the spare.
    arrays: [D; 2],
}

impl<D: Storage, O: Op<(D::Item,), Output: Integer>> Sorter<D, O> {
    #[inline(always)]
    fn digit(&self, item: D::Item, byte: usize) -> usize {
        cast::<_, u8>(shr(self.radix.call((item,)), 8 * byte)).into()
    }

    /// Sorts the items of `range`, which now lie in array `side`, by their low `bytes` into the output.
    unsafe fn sort(self, range: Range<usize>, bytes: usize, side: usize) {
        // SAFETY: each part lies within `range`, and has one task.
        unsafe {
            if range.len() <= MAX_INSERTED {
                let less = |a, b| self.radix.call((a,)) < self.radix.call((b,));
                sort_by_insertion(self.arrays[side], self.arrays[0], range, less);
            } else if bytes == 0
                || (bytes <= MAX_UPWARD_PASSES && range.len() * D::LOADED <= MAX_CACHED_BYTES)
            {
                self.sort_upwards(range, bytes, side);
            } else {
                let (counts, side) = self.split(range.clone(), bytes - 1, side);
                let starts = starts(&counts, range.start);
                let sort_part =
                    |digit: usize| self.sort(starts[digit]..starts[digit] + counts[digit], bytes - 1, side);
                if range.len() >= MIN_TASK_ITEMS {
                    for_each_task(DIGITS, &sort_part);
                } else {
                    (0..DIGITS).filter(|&digit| counts[digit] > 0).for_each(sort_part);
                }
            }
        }
    }

    /// Orders `range` by one byte. Gives the count of each digit, and the array that the items are now in.
    unsafe fn split(self, range: Range<usize>, byte: usize, side: usize) -> (Counts, usize) {
        let tasks = (range.len() / MIN_TASK_ITEMS).clamp(1, 4 * rayon::current_num_threads());
        let share = |task: usize| {
            range.start + range.len() * task / tasks..range.start + range.len() * (task + 1) / tasks
        };
        let mut shares: Vec<_> = (0..tasks).map(|_| Mutex::new([0; DIGITS])).collect();
        // SAFETY: the shares lie within `range`.
        for_each_task(tasks, &|task| *shares[task].lock() = unsafe { self.count(share(task), byte, side) });
        let counts: Counts =
            std::array::from_fn(|digit| shares.iter_mut().map(|counts| counts.get_mut()[digit]).sum());
        if counts.contains(&range.len()) {
            return (counts, side);
        }
        let mut next = starts(&counts, range.start);
        let places: Vec<_> = shares.iter_mut().map(|own| take_places(&mut next, own.get_mut())).collect();
        // SAFETY: the places come from counting these same items, so tasks write apart and within `range`.
        for_each_task(tasks, &|task| unsafe { self.scatter(share(task), byte, side, places[task].clone()) });
        (counts, 1 - side)
    }

    unsafe fn sort_upwards(self, range: Range<usize>, bytes: usize, mut side: usize) {
        // SAFETY: every access lies within `range`, as the places come from counting its items.
        unsafe {
            let mut counts = [[0; DIGITS]; MAX_UPWARD_PASSES];
            match bytes {
                0 => {}
                1 => self.count_low_bytes::<1>(range.clone(), side, &mut counts),
                2 => self.count_low_bytes::<2>(range.clone(), side, &mut counts),
                3 => self.count_low_bytes::<3>(range.clone(), side, &mut counts),
                _ => self.count_low_bytes::<MAX_UPWARD_PASSES>(range.clone(), side, &mut counts),
            }
            for (byte, counts) in
                counts[..bytes].iter().enumerate().filter(|(_, counts)| !counts.contains(&range.len()))
            {
                self.scatter(
                    range.clone(),
                    byte,
                    side,
                    take_places(&mut starts(counts, range.start), counts),
                );
                side = 1 - side;
            }
            if side == 1 {
                range.for_each(|index| self.arrays[0].set(index, self.arrays[1].item(index)));
            }
        }
    }

    unsafe fn count(self, range: Range<usize>, byte: usize, side: usize) -> Counts {
        let (from, mut counts) = (self.arrays[side], [0; DIGITS]);
        for index in range {
            // SAFETY: the index lies in `range`.
            counts[self.digit(unsafe { from.item(index) }, byte)] += 1;
        }
        counts
    }

    unsafe fn count_low_bytes<const BYTES: usize>(
        self,
        range: Range<usize>,
        side: usize,
        counts: &mut [Counts; MAX_UPWARD_PASSES],
    ) {
        let from = self.arrays[side];
        for index in range {
            // SAFETY: the index lies in `range`.
            let item = unsafe { from.item(index) };
            (0..BYTES).for_each(|byte| counts[byte][self.digit(item, byte)] += 1);
        }
    }

    /// Moves each item of `range` to the next of its digit's `places` in the other array.
    unsafe fn scatter(
        self,
        range: Range<usize>,
        byte: usize,
        side: usize,
        mut places: [Range<usize>; DIGITS],
    ) {
        let (from, to) = (self.arrays[side], self.arrays[1 - side]);
        for index in range {
            // SAFETY: the index lies in `range`, and the caller gives places that are this task's own.
            unsafe {
                let item = from.item(index);
                // Rust does not fix the bits of a computed NaN, so a key made of them may have changed.
                to.set(places[self.digit(item, byte)].next().expect("an item keeps its key"), item);
            }
        }
    }
}

/// The next places of each digit, as many as `counts` says.
fn take_places(next: &mut Counts, counts: &Counts) -> [Range<usize>; DIGITS] {
    std::array::from_fn(|digit| {
        next[digit] += counts[digit];
        next[digit] - counts[digit]..next[digit]
    })
}

fn starts(counts: &Counts, mut next: usize) -> Counts {
    counts.map(|count| {
        next += count;
        next - count
    })
}
