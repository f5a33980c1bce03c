use crate::cpu::{for_each_chunk, vectorized};
use crate::fault::HostFaults;
use crate::view::{BATCH, Storage};
use crate::{Result, Source};

/// Item `i` of the source may read item `i` of the output, but no other.
pub unsafe fn write<S: Source>(source: S, len: usize, output: impl Storage<Item = S::Item>) -> Result<()> {
    HostFaults::watch(|faults| {
        for_each_chunk(len, &|chunk| {
            vectorized(
                #[inline(always)]
                move || {
                    // SAFETY: each index is below `len`, and only this task has it. The ends of the view are
                    // ends of chunks.
                    unsafe {
                        if const { S::HAS_SPECIAL_ENDS } {
                            let last = chunk.end - 1;
                            for index in chunk.start + 1..last {
                                output.set(index, source.get_inner(index, faults));
                            }
                            for index in [chunk.start, last].into_iter().take(chunk.len()) {
                                output.set(index, source.get(index, faults));
                            }
                        } else if const { S::PREFERS_BATCHES } {
                            let rest = chunk.end - chunk.len() % BATCH;
                            for first in (chunk.start..rest).step_by(BATCH) {
                                for (offset, item) in source.get_batch(first, faults).into_iter().enumerate()
                                {
                                    output.set(first + offset, item);
                                }
                            }
                            (rest..chunk.end).for_each(|index| output.set(index, source.get(index, faults)));
                        } else {
                            for index in chunk {
                                output.set(index, source.get(index, faults));
                            }
                        }
                    }
                },
            );
        });
    })
}
