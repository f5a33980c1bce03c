//! Each task takes a chunk of the runs' items, and searches for the run that it starts in.

use super::Shifts;
use crate::cpu::{for_each_chunk, vectorized};
use crate::effect::Effect;
use crate::fault::HostFaults;
use crate::view::Memory;
use crate::{Result, Source};

/// There is at least one run.
pub unsafe fn expand<S: Source, const STEP: u64>(
    items: S,
    (runs, runs_len): (impl Source<Item = Shifts>, usize),
    ends: Memory<u64>,
    put: impl Effect<(u64, S::Item)>,
    capacity: usize,
) -> Result<u64> {
    // SAFETY: there is an end for each run.
    let ends = unsafe { std::slice::from_raw_parts(ends.host_ptr(), runs_len) };
    let total = ends[runs_len - 1];
    HostFaults::watch(|faults| {
        for_each_chunk(capacity.min(total as usize), &|chunk| {
            vectorized(
                #[inline(always)]
                move || {
                    let (mut position, stop) = (chunk.start as u64, chunk.end as u64);
                    let mut run = ends.partition_point(|&end| end <= position);
                    while position < stop {
                        let end = ends[run].min(stop);
                        // SAFETY: the run has an end, and the caller vouches for where its items are read and put.
                        unsafe {
                            let (from, to) = runs.get(run, faults);
                            for number in position..end {
                                let item = items.get(from.wrapping_add(STEP * number) as usize, faults);
                                put.run((to.wrapping_add(number), item));
                            }
                        }
                        (position, run) = (end, run + 1);
                    }
                },
            );
        });
        faults.counted(total, capacity)
    })
}
