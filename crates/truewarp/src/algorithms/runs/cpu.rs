//! Two passes. The first counts each chunk's heads, and combines the items before the first of them. In the second,
//! each chunk writes the runs that start in it.

use crate::cpu::{CHUNK, for_each_chunk, map_chunks, vectorized};
use crate::fault::HostFaults;
use crate::view::Storage;
use crate::{Element, Op, Result, Source};

struct Chunk<V> {
    /// The index of its first head, or its end.
    first_head: usize,
    /// The combination of the items before that.
    leading: Option<V>,
    /// The numbers of the runs that start in it.
    runs: std::ops::Range<usize>,
}

pub unsafe fn reduce<K: Element, V: Element, F: Op<(V,)>>(
    source: impl Source<Item = ((K, bool), V)>,
    len: usize,
    op: impl Op<(V, V), Output = V>,
    finish: F,
    output: impl Storage<Item = (K, F::Output)>,
    capacity: usize,
) -> Result<u64> {
    HostFaults::watch(|faults| {
        // SAFETY: every index used below lies in a chunk, and so below `len`.
        let item = move |index| unsafe { source.get(index, faults) };
        let mut chunks = map_chunks(len, &|chunk| {
            vectorized(
                #[inline(always)]
                move || {
                    let first_head = chunk.clone().find(|&index| item(index).0.1).unwrap_or(chunk.end);
                    let leading =
                        (chunk.start..first_head).map(|index| item(index).1).reduce(|a, b| op.call((a, b)));
                    let heads = (first_head..chunk.end).map(|index| usize::from(item(index).0.1)).sum();
                    Chunk { first_head, leading, runs: 0..heads }
                },
            )
        })?;
        let runs = chunks.iter_mut().fold(0, |start, chunk| {
            chunk.runs = start..start + chunk.runs.end;
            chunk.runs.end
        });

        for_each_chunk(len, &|indices| {
            let (own, later) =
                chunks[indices.start / CHUNK..].split_first().expect("each chunk has an entry");
            let mut next = own.runs.start;
            if next >= own.runs.end.min(capacity) {
                return;
            }
            let ((mut key, _), mut total) = item(own.first_head);
            for ((later_key, is_head), value) in (own.first_head + 1..indices.end).map(item) {
                // SAFETY: the place is this task's own and below `capacity`. Writing it again at each item saves a
                // branch on the data.
                unsafe { output.set(next, (key, finish.call((total,)))) };
                next += usize::from(is_head);
                if next == capacity {
                    return;
                }
                (key, total) = if is_head { (later_key, value) } else { (key, op.call((total, value))) };
            }
            for chunk in later {
                total = chunk.leading.map_or(total, |leading| op.call((total, leading)));
                if !chunk.runs.is_empty() {
                    break;
                }
            }
            // SAFETY: as above.
            unsafe { output.set(next, (key, finish.call((total,)))) };
        });
        Ok(faults.counted(runs as u64, capacity))
    })?
}
