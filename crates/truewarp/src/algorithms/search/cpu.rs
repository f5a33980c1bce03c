use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::NOT_FOUND;
use crate::cpu::{CHUNK, chunk_range, on_threads, vectorized};
use crate::fault::HostFaults;
use crate::{Result, Source};

/// Items that are tested together, with no branch between them, so that the test is vectorised.
const BATCH: usize = 256;

pub unsafe fn first_true(source: impl Source<Item = bool>, len: usize) -> Result<u64> {
    let (next, first, chunks) = (AtomicUsize::new(0), AtomicU64::new(NOT_FOUND), len.div_ceil(CHUNK));
    HostFaults::watch(|faults| {
        // Threads take chunks in order, where rayon would start some of them far ahead.
        on_threads(chunks, &|| {
            let numbers =
                std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&number| number < chunks);
            let wanted = numbers.map(|number| chunk_range(number, len));
            for chunk in wanted.take_while(|chunk| (chunk.start as u64) < first.load(Relaxed)) {
                // SAFETY: the chunk lies below `len`.
                if let Some(index) = unsafe { search(source, chunk, faults) } {
                    first.fetch_min(index as u64, Relaxed);
                }
            }
        });
    })?;
    Ok(first.into_inner())
}

unsafe fn search(
    source: impl Source<Item = bool>,
    range: Range<usize>,
    faults: &HostFaults,
) -> Option<usize> {
    vectorized(
        #[inline(always)]
        move || {
            for start in range.clone().step_by(BATCH) {
                let (mut batch, mut any) = (start..start + BATCH.min(range.end - start), false);
                for index in batch.clone() {
                    // SAFETY: the batch lies in `range`.
                    any |= unsafe { source.get(index, faults) };
                }
                if any {
                    // SAFETY: as above.
                    return batch.find(|&index| unsafe { source.get(index, faults) });
                }
            }
            None
        },
    )
}
