//! The items and the segments' ends form one sequence, of which each task takes a chunk. A task's first segment is
//! finished afterwards, with what earlier tasks had of it.

use super::SegmentTotal;
use crate::algorithms::bounds::partition_point;
use crate::algorithms::fold::fold;
use crate::cpu::{for_each_chunk, map_chunks};
use crate::fault::{Code, HostFaults};
use crate::view::{Memory, Storage};
use crate::{Element, Op, Result, Source};

/// There are at least two offsets.
pub unsafe fn reduce<S: Source, F: Op<SegmentTotal<S::Item>>>(
    (items, len): (S, usize),
    (offsets, offsets_len): (impl Source<Item = u64>, usize),
    op: impl Op<(S::Item, S::Item), Output = S::Item>,
    finish: F,
    output: Memory<F::Output>,
) -> Result<()> {
    let segments = offsets_len - 1;
    HostFaults::watch(|faults| {
        for_each_chunk(offsets_len, &|chunk| {
            // SAFETY: the chunk lies within the offsets.
            let offset = |position| unsafe { offsets.get(position, faults) };
            let is_bad = |&at: &usize| offset(at) > len as u64 || offset(at) < offset(at.saturating_sub(1));
            chunk
                .into_iter()
                .find(is_bad)
                .inspect(|&position| faults.raise(Code::BadOffset, position as u64));
        });
    })?;

    HostFaults::watch(|faults| {
        // SAFETY: every position used below is at most `segments`.
        let offset = |position| unsafe { offsets.get(position, faults) } as usize;
        // SAFETY: the offsets were found to rise and to stay within `len`.
        let total_of = |start, end| (start < end).then(|| unsafe { fold(items, start..end, op, faults) });
        let deliver = |segment, total: Option<S::Item>| {
            let outcome = (total.unwrap_or(Element::zeroed()), total.is_some(), offset(segment) as u64);
            // SAFETY: there is an item for each segment, and each is delivered once.
            unsafe { output.set(segment, finish.call(outcome)) };
        };
        let first = offset(0);
        let cut_at = |steps| {
            let ended = partition_point(0..segments, |segment| offset(segment + 1) - first + segment < steps);
            (ended, first + steps - ended)
        };

        let tasks = map_chunks((offset(segments) - first).saturating_add(segments), &|steps| {
            let [(first_segment, first_item), (end_segment, end_item)] = [steps.start, steps.end].map(cut_at);
            for segment in first_segment + 1..end_segment {
                deliver(segment, total_of(offset(segment), offset(segment + 1)));
            }
            let of_first = (first_segment < end_segment)
                .then(|| (first_segment, total_of(first_item, offset(first_segment + 1))));
            (of_first, total_of(offset(end_segment).max(first_item), end_item))
        })?;
        let join = |a: Option<_>, b| a.into_iter().chain(b).reduce(|a, b| op.call((a, b)));
        tasks.into_iter().fold(None, |carry, (of_first, rest)| match of_first {
            Some((segment, total)) => {
                deliver(segment, join(carry, total));
                rest
            }
            None => join(carry, rest),
        });
        Ok(())
    })?
}
