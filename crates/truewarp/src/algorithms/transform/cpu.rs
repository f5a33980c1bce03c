use crate::cpu::{for_each_chunk, vectorized};
use crate::fault::HostFaults;
use crate::view::Storage;
use crate::{Result, Source};

/// Item `i` of the source may read item `i` of the output, but no other.
pub unsafe fn write<S: Source>(source: S, len: usize, output: impl Storage<Item = S::Item>) -> Result<()> {
    HostFaults::watch(|faults| {
        for_each_chunk(len, &|chunk| {
            vectorized(
                #[inline(always)]
                move || {
                    for index in chunk {
                        // SAFETY: the index is below `len`, and only this task has it.
                        unsafe { output.set(index, source.get(index, faults)) };
                    }
                },
            );
        });
    })
}
