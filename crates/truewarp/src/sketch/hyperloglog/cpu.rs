use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::register_and_rank;
use crate::cpu::{for_each_chunk, vectorized};
use crate::fault::HostFaults;
use crate::view::Memory;
use crate::{Result, Source};

/// All threads share the registers. Few keys raise one, so their cache lines are mostly only read.
pub unsafe fn add(
    hashes: impl Source<Item = (u64, bool)>,
    len: usize,
    registers: Memory<u32>,
    precision: u32,
) -> Result<()> {
    // SAFETY: this call has that many registers to itself, and an `AtomicU32` is laid out as a `u32`.
    let registers =
        unsafe { std::slice::from_raw_parts(registers.host_ptr().cast::<AtomicU32>(), 1 << precision) };
    HostFaults::watch(|faults| {
        for_each_chunk(len, &|chunk| {
            vectorized(
                #[inline(always)]
                move || {
                    for index in chunk {
                        // SAFETY: the index is below `len`.
                        let (hash, is_kept) = unsafe { hashes.get(index, faults) };
                        let (register, rank) = register_and_rank(hash, precision);
                        let register = &registers[register as usize];
                        if is_kept & (rank > register.load(Relaxed)) {
                            register.fetch_max(rank, Relaxed);
                        }
                    }
                },
            );
        });
    })
}
