//! Two passes for each part: count what each chunk keeps, then have each write at its own offset.

use crate::cpu::{CHUNK, for_each_chunk, map_chunks, vectorized};
use crate::fault::HostFaults;
use crate::view::Storage;
use crate::{Result, Source};

pub unsafe fn split<D: Storage, const PARTS: usize>(
    source: impl Source<Item = (D::Item, [bool; PARTS])>,
    len: usize,
    outputs: [(D, usize); PARTS],
) -> Result<[u64; PARTS]> {
    HostFaults::watch(|faults| {
        let mut places = map_chunks(len, &|chunk| {
            vectorized(
                #[inline(always)]
                move || {
                    let mut counts = [0; PARTS];
                    for index in chunk {
                        // SAFETY: the chunk lies below `len`.
                        let (_, parts) = unsafe { source.get(index, faults) };
                        (0..PARTS).for_each(|part| counts[part] += usize::from(parts[part]));
                    }
                    counts.map(|count| 0..count)
                },
            )
        })?;
        let totals = std::array::from_fn(|part| {
            let total = places.iter_mut().fold(0, |start, places| {
                places[part] = start..start + places[part].end;
                places[part].end
            });
            faults.counted(total as u64, outputs[part].1)
        });

        for_each_chunk(len, &|chunk| {
            for (part, (output, capacity)) in outputs.into_iter().enumerate() {
                let places = &places[chunk.start / CHUNK][part];
                let (mut next, end) = (places.start, places.end.min(capacity));
                // Writing every item, and moving on only past a kept one, needs no branch on the data.
                for index in chunk.clone() {
                    if next >= end {
                        break;
                    }
                    // SAFETY: the index is below `len`, and the place is this task's own and below `capacity`.
                    unsafe {
                        let (item, parts) = source.get(index, faults);
                        output.set(next, item);
                        next += usize::from(parts[part]);
                    }
                }
            }
        });
        Ok(totals)
    })?
}
