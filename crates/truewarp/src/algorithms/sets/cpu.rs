//! In each round, tasks walk a chunk each into scratch that stays in the cache, and then copy it to its place.

use std::hint::select_unpredictable;

use super::Keeps;
use crate::algorithms::bounds::partition_point;
use crate::cpu::{CHUNK, for_each_task, map_chunks};
use crate::fault::HostFaults;
use crate::view::{Memory, Storage};
use crate::{Element, Op, Result, Source};

const CHUNKS_PER_THREAD: usize = 4;

/// A chunk may get one more item, to keep a pair together.
const MAX_PART: usize = CHUNK + 1;

/// Gives the number of results. There is at least one item.
pub unsafe fn combine<T: Element>(
    (left, right): (impl Source<Item = T>, impl Source<Item = T>),
    lens: [usize; 2],
    less: impl Op<(T, T), Output = bool>,
    keeps: Keeps,
    (output, capacity): (Memory<T>, usize),
) -> Result<u64> {
    let (len, round_len) = (lens[0] + lens[1], CHUNK * CHUNKS_PER_THREAD * rayon::current_num_threads());
    let (scratch, _owner) =
        Memory::<T>::host_scratch(len.min(round_len) + len.min(round_len).div_ceil(CHUNK))?;
    let part_of = |task: usize| scratch.host_ptr().wrapping_add(task * MAX_PART);
    HostFaults::watch(|faults| {
        let mut total = 0;
        for start in (0..len).step_by(round_len) {
            // SAFETY: cuts lie within the sides, and each task has room of its own for its part.
            let counts = map_chunks(round_len.min(len - start), &|chunk| unsafe {
                let sides = Sides {
                    left: |index| left.get(index, faults),
                    right: |index| right.get(index, faults),
                    less: |a, b| less.call((a, b)),
                };
                let [from, until] = [chunk.start, chunk.end].map(|taken| sides.cut(lens, start + taken));
                let rises = from[0] <= until[0] && from[1] <= until[1];
                rises.then(|| sides.walk(from, until, keeps, part_of(chunk.start / CHUNK)))
            })?;
            let mut places = Vec::new();
            for count in counts.iter().map_while(|&count| count) {
                places.push(total.min(capacity)..(total + count).min(capacity));
                total += count;
            }
            // SAFETY: each task wrote at least this many items, and has a range of the output to itself.
            for_each_task(places.len(), &|task| unsafe {
                let to = output.host_ptr().add(places[task].start);
                to.copy_from_nonoverlapping(part_of(task), places[task].len());
            });
            if places.len() < counts.len() {
                break;
            }
        }
        Ok(faults.counted(total as u64, capacity))
    })?
}

struct Sides<L, R, O> {
    left: L,
    right: R,
    less: O,
}

impl<T: Element, L: Fn(usize) -> T, R: Fn(usize) -> T, O: Fn(T, T) -> bool> Sides<L, R, O> {
    /// Where the balanced path stands on each side after `taken` items, or one more.
    fn cut(&self, lens: [usize; 2], taken: usize) -> [usize; 2] {
        let Sides { left, right, less } = self;
        let goes_first = |index: usize| !less(right(taken - 1 - index), left(index));
        let a = partition_point(taken.saturating_sub(lens[1])..taken.min(lens[0]), goes_first);
        let b = taken - a;
        if b == lens[1] {
            return [a, b];
        }
        let key = right(b);
        let of_left = partition_point(0..a, |back| !less(left(a - 1 - back), key));
        let excess = of_left - partition_point(0..of_left.min(b), |back| !less(right(b - 1 - back), key));
        let partners =
            partition_point(0..excess.div_ceil(2).min(lens[1] - b), |ahead| !less(key, right(b + ahead)));
        [a - partners.min(excess / 2), b + partners]
    }

    /// Writes what is kept of the items between two cuts, and gives their number.
    ///
    /// # Safety
    ///
    /// `to` has room for all items between the cuts.
    #[inline(always)]
    unsafe fn walk(&self, [mut a, mut b]: [usize; 2], until: [usize; 2], keeps: Keeps, to: *mut T) -> usize {
        let mut count = 0;
        // Writing every item, and moving on only past a kept one, needs no branch on the data.
        let mut put = |item, is_kept: bool| {
            // SAFETY: each call takes at least one item from between the cuts.
            unsafe { to.add(count).write(item) };
            count += usize::from(is_kept);
        };
        while a < until[0] && b < until[1] {
            let (left, right) = ((self.left)(a), (self.right)(b));
            let right_is_lone = (self.less)(right, left);
            let left_is_lone = (self.less)(left, right) & !right_is_lone;
            let if_left = select_unpredictable(left_is_lone, keeps.lone_left, keeps.paired);
            let (item, is_kept) =
                select_unpredictable(right_is_lone, (right, keeps.lone_right), (left, if_left));
            put(item, is_kept);
            a += usize::from(!right_is_lone);
            b += usize::from(!left_is_lone);
        }
        if keeps.lone_left {
            (a..until[0]).for_each(|index| put((self.left)(index), true));
        }
        if keeps.lone_right {
            (b..until[1]).for_each(|index| put((self.right)(index), true));
        }
        count
    }
}
