//! Two passes: count what each chunk keeps, then have each write at its own offset.

use crate::cpu::{CHUNK, for_each_chunk, map_chunks, vectorized};
use crate::fault::{Code, HostFaults};
use crate::view::{Memory, Storage};
use crate::{Element, Result, Source};

pub unsafe fn select<T: Element>(
    source: impl Source<Item = (T, bool)>,
    len: usize,
    output: Memory<T>,
    capacity: usize,
) -> Result<u64> {
    HostFaults::watch(|faults| {
        let mut places = map_chunks(len, &|chunk| {
            vectorized(
                #[inline(always)]
                // SAFETY: the chunk lies below `len`.
                move || 0..chunk.map(|index| usize::from(unsafe { source.get(index, faults) }.1)).sum(),
            )
        })?;
        let total = places.iter_mut().fold(0, |start, places| {
            *places = start..start + places.end;
            places.end
        });
        if total > capacity {
            faults.raise(Code::OutputTooShort, total as u64);
        }

        for_each_chunk(len, &|chunk| {
            let places = &places[chunk.start / CHUNK];
            let (mut next, end) = (places.start, places.end.min(capacity));
            // Writing every item, and moving on only past a kept one, needs no branch on the data.
            for index in chunk {
                if next >= end {
                    break;
                }
                // SAFETY: the index is below `len`, and the place is this task's own and below `capacity`.
                unsafe {
                    let (item, kept) = source.get(index, faults);
                    output.set(next, item);
                    next += usize::from(kept);
                }
            }
        });
        Ok(total as u64)
    })?
}
