use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::NOT_FOUND;
use crate::cpu::{Chunks, vectorized};
use crate::fault::HostFaults;
use crate::{Result, Source};

/// Items that are tested together, with no branch between them, so that the test is vectorised.
const BATCH: usize = 256;

pub unsafe fn first_true(source: impl Source<Item = bool>, len: usize) -> Result<u64> {
    let first = AtomicU64::new(NOT_FOUND);
    HostFaults::watch(|faults| {
        Chunks::share(len, &|chunks| {
            while let Some(chunk) = chunks.take().filter(|chunk| (chunk.start as u64) < first.load(Relaxed)) {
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
