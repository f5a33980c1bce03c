//! Two passes: total the last run of each chunk, then scan each chunk from the run that reaches it.

use crate::cpu::{CHUNK, for_each_chunk, map_chunks};
use crate::fault::HostFaults;
use crate::view::{Memory, Storage};
use crate::{Element, Op, Result, Source};

pub unsafe fn scan<T: Element, F: Op<(T,)>, const EXCLUSIVE: bool>(
    source: impl Source<Item = (T, bool)>,
    len: usize,
    initial: T,
    op: impl Op<(T, T), Output = T>,
    finish: F,
    output: Memory<F::Output>,
) -> Result<()> {
    let start_run = move |head: T| if EXCLUSIVE { op.call((initial, head)) } else { head };
    HostFaults::watch(|faults| {
        // SAFETY: every index used below lies in a chunk, and so below `len`.
        let item = move |index| unsafe { source.get(index, faults) };
        // Nothing needs the last chunk's total.
        let mut totals = map_chunks(len.saturating_sub(1) / CHUNK * CHUNK, &|chunk| {
            let start = chunk.clone().rfind(|&index| item(index).1).unwrap_or(chunk.start);
            let (first, has_head) = item(start);
            let first = if has_head { start_run(first) } else { first };
            ((start + 1..chunk.end).fold(first, |total, index| op.call((total, item(index).0))), has_head)
        })?;
        for chunk in 1..totals.len() {
            if let (total, false) = totals[chunk] {
                totals[chunk].0 = op.call((totals[chunk - 1].0, total));
            }
        }

        for_each_chunk(len, &|chunk| {
            // The first item of all is a head, so nothing reads what precedes it.
            let mut total =
                (chunk.start / CHUNK).checked_sub(1).map_or(initial, |previous| totals[previous].0);
            for index in chunk {
                let (value, is_head) = item(index);
                let before = if is_head { initial } else { total };
                total = if is_head { start_run(value) } else { op.call((total, value)) };
                // SAFETY: the index is below `len`, and only this task has it.
                unsafe { output.set(index, finish.call((if EXCLUSIVE { before } else { total },))) };
            }
        });
        Ok(())
    })?
}
