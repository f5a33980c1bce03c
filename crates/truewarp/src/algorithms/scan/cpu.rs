//! Two passes: total each chunk, then scan each from the total of those before it.

use crate::algorithms::fold::fold;
use crate::cpu::{CHUNK, for_each_chunk, map_chunks};
use crate::fault::HostFaults;
use crate::view::{Memory, Storage};
use crate::{Op, Result, Source};

pub unsafe fn scan<S: Source, O, F: Op<(S::Item,)>, const EXCLUSIVE: bool>(
    source: S,
    len: usize,
    initial: S::Item,
    op: O,
    finish: F,
    output: Memory<F::Output>,
) -> Result<()>
where
    O: Op<(S::Item, S::Item), Output = S::Item>,
{
    let then = |before: Option<S::Item>, item| before.map_or(item, |before| op.call((before, item)));
    HostFaults::watch(|faults| {
        // Nothing needs the last chunk's total.
        let before_last = len.saturating_sub(1) / CHUNK * CHUNK;
        // SAFETY: every chunk lies below `len`.
        let mut totals = map_chunks(before_last, &|chunk| unsafe { fold(source, chunk, op, faults) })?;
        let start = EXCLUSIVE.then_some(initial);
        totals.iter_mut().fold(start, |before, total| {
            *total = then(before, *total);
            Some(*total)
        });

        for_each_chunk(len, &|chunk| {
            let before = (chunk.start / CHUNK).checked_sub(1).map(|previous| totals[previous]).or(start);
            // SAFETY: the indices are below `len`, only this task has them, and each is read before it is written.
            unsafe {
                let mut item = source.get(chunk.start, faults);
                let mut total = if EXCLUSIVE { before.unwrap_or(initial) } else { then(before, item) };
                output.set(chunk.start, finish.call((total,)));
                for index in chunk.start + 1..chunk.end {
                    let previous = std::mem::replace(&mut item, source.get(index, faults));
                    total = op.call((total, if EXCLUSIVE { previous } else { item }));
                    output.set(index, finish.call((total,)));
                }
            }
        });
        Ok(())
    })?
}
