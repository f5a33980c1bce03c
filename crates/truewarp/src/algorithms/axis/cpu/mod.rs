//! The CPU's forms, one task for each line.

use super::Lines;
use super::reduce::Extreme;
use super::sort::Sorted;
use crate::cpu::for_each_task;
use crate::fault::{Code, HostFaults};
use crate::ops::{ArgMax, ArgMin};
use crate::view::{Memory, Storage};
use crate::{Element, Op, Order, Result, Scalar, Source};

fn place(lines: Lines, line: usize, position: usize) -> usize {
    (line / lines.inner * lines.len + position) * lines.inner + line % lines.inner
}

unsafe fn for_each_line<S: Source>(
    source: S,
    lines: Lines,
    work: &(dyn Fn(usize, Vec<(u64, S::Item)>) + Sync),
) -> Result<()> {
    HostFaults::watch(|faults| {
        for_each_task(lines.count(), &|line| {
            // SAFETY: the source holds the lines.
            let item = |at| (at as u64, unsafe { source.get(place(lines, line, at), faults) });
            work(line, (0..lines.len).map(item).collect());
        });
    })
}

fn sorted<T: Element>(mut items: Vec<(u64, T)>, order: Order) -> Vec<(u64, T)> {
    items.sort_by(|a, b| order.call((b.1, a.1)).cmp(&order.call((a.1, b.1))));
    items
}

pub unsafe fn fold<S: Source, F: Op<(S::Item,)>>(
    source: S,
    lines: Lines,
    op: impl Op<(S::Item, S::Item), Output = S::Item>,
    finish: F,
    output: Memory<F::Output>,
) -> Result<()> {
    // SAFETY: each line writes its own result.
    unsafe {
        for_each_line(source, lines, &|line, items| {
            let total = items[1..].iter().fold(items[0].1, |total, item| op.call((total, item.1)));
            output.set(line, finish.call((total,)));
        })
    }
}

pub unsafe fn best<T: Scalar>(
    source: impl Source<Item = T>,
    lines: Lines,
    extreme: Extreme,
    values: Option<Memory<T>>,
    indices: Option<Memory<u64>>,
) -> Result<()> {
    let better = |a, b| if extreme == Extreme::Largest { ArgMax.call((a, b)) } else { ArgMin.call((a, b)) };
    // SAFETY: each line writes its own result.
    unsafe {
        for_each_line(source, lines, &|line, items| {
            let (index, value) = items.iter().copied().fold(items[0], better);
            values.inspect(|values| values.set(line, value));
            indices.inspect(|indices| indices.set(line, index));
        })
    }
}

pub unsafe fn scan<S: Source, F: Op<(S::Item,)>>(
    source: S,
    lines: Lines,
    initial: Option<S::Item>,
    op: impl Op<(S::Item, S::Item), Output = S::Item>,
    finish: F,
    output: Memory<F::Output>,
) -> Result<()> {
    // SAFETY: each line writes its own results.
    unsafe {
        for_each_line(source, lines, &|line, items| {
            let mut total = None;
            for (at, item) in
                initial.into_iter().chain(items.iter().map(|item| item.1)).take(lines.len).enumerate()
            {
                let next = total.map_or(item, |total| op.call((total, item)));
                output.set(place(lines, line, at), finish.call((*total.insert(next),)));
            }
        })
    }
}

pub unsafe fn sort<S: Source>(source: S, lines: Lines, order: Order, output: Sorted<S::Item>) -> Result<()> {
    // SAFETY: each line writes its own results.
    unsafe {
        for_each_line(source, lines, &|line, items| {
            for (at, (index, value)) in sorted(items, order).into_iter().enumerate() {
                match output {
                    Sorted::Stable(to) | Sorted::Unstable(to) => to.set(place(lines, line, at), value),
                    Sorted::Indices(to) => to.set(place(lines, line, at), index),
                }
            }
        })
    }
}

pub unsafe fn top_k<S: Source>(
    source: S,
    lines: Lines,
    k: usize,
    order: Order,
    (values, indices): (Memory<S::Item>, Memory<u64>),
) -> Result<()> {
    // SAFETY: each line writes its own results.
    unsafe {
        for_each_line(source, lines, &|line, items| {
            for (at, &(index, value)) in sorted(items, order)[..k].iter().enumerate() {
                values.set(place(lines.with_len(k), line, at), value);
                indices.set(place(lines.with_len(k), line, at), index);
            }
        })
    }
}

pub unsafe fn top_k_of_segments<S: Source>(
    (source, len): (S, usize),
    (offsets, offsets_len): (impl Source<Item = u64>, usize),
    k: usize,
    order: Order,
    (values, indices): (Memory<S::Item>, Memory<u64>),
) -> Result<()> {
    // SAFETY: a segment is read only if it lies within the items, and writes its own results.
    HostFaults::watch(|faults| unsafe {
        for_each_task(offsets_len - 1, &|segment| {
            let [start, end] = [segment, segment + 1].map(|at| offsets.get(at, faults));
            if start > end || end > len as u64 {
                faults.raise(Code::BadOffset, segment as u64 + u64::from(start <= len as u64));
            }
            let items = (start..end.min(len as u64)).map(|at| (at - start, source.get(at as usize, faults)));
            let padding = std::iter::repeat((u64::MAX, S::Item::zeroed()));
            for (at, (index, value)) in
                sorted(items.collect(), order).into_iter().chain(padding).take(k).enumerate()
            {
                values.set(segment * k + at, value);
                indices.set(segment * k + at, index);
            }
        });
    })
}
