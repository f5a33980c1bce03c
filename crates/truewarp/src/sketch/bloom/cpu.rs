use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{WORDS, bits, range_of};
use crate::cpu::{for_each_chunk, vectorized};
use crate::fault::HostFaults;
use crate::view::Memory;
use crate::{Result, Source};

type Block = [AtomicU64; WORDS as usize];

/// The keys whose blocks are read before any is written. An atomic write would wait for each miss in turn.
const BATCH: usize = 32;

pub unsafe fn add(
    hashes: impl Source<Item = (u64, bool)>,
    len: usize,
    words: Memory<u64>,
    count: u32,
) -> Result<()> {
    // SAFETY: this call has that many blocks to itself, and an `AtomicU64` is laid out as a `u64`.
    let blocks = unsafe { std::slice::from_raw_parts(words.host_ptr().cast::<Block>(), count as usize) };
    HostFaults::watch(|faults| {
        for_each_chunk(len, &|chunk| {
            vectorized(
                #[inline(always)]
                move || {
                    let mut batch = [(&blocks[0], [0; WORDS as usize]); BATCH];
                    for first in chunk.clone().step_by(BATCH) {
                        let batch = &mut batch[..BATCH.min(chunk.end - first)];
                        for (index, (block, missing)) in (first..).zip(&mut *batch) {
                            // SAFETY: the index is below `len`.
                            let (hash, is_kept) = unsafe { hashes.get(index, faults) };
                            *block = &blocks[range_of(hash, count) as usize];
                            *missing = std::array::from_fn(|word| {
                                if is_kept { bits(hash, word as u32) & !block[word].load(Relaxed) } else { 0 }
                            });
                        }
                        batch.iter().for_each(|&(block, missing)| set(block, missing));
                    }
                },
            );
        });
    })
}

#[inline(always)]
fn set(block: &Block, missing: [u64; WORDS as usize]) {
    for (word, missing) in block.iter().zip(missing) {
        if missing != 0 {
            word.fetch_or(missing, Relaxed);
        }
    }
}
