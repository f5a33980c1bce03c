//! Sorting each line.

use super::{cpu, gpu};
use crate::algorithms::lines::{Lines, Sorted, is_plain};
use crate::caller::Caller;
use crate::erased::Sourced;
use crate::view::Memory;
use crate::{Along, Buffer, Element, Op, Order, Result, Slice, Source, op};

impl<T: Element> Sorted<T> {
    fn on_gpu(self) -> gpu::SortOutput {
        match self {
            Sorted::Stable(items) => gpu::SortOutput::Stable(items.params().address()),
            Sorted::Unstable(items) => gpu::SortOutput::Unstable(items.params().address()),
            Sorted::Indices(indices) => gpu::SortOutput::Indices(indices.params().address()),
        }
    }
}

impl<T: Element, S: Source<Item = T>> Along<'_, S> {
    /// The array with each line sorted as by [`Slice::sort`]: stably, with NaNs last and every value's bits kept.
    #[track_caller]
    pub fn sorted(&self, order: Order) -> Result<Buffer<T>> {
        let _caller = Caller::enter();
        // SAFETY: a sort writes every item before it reads any.
        unsafe { self.view.new_output(|output| self.sort_into(order, output)) }
    }

    /// As [`sorted`](Self::sorted), into an `output` as long as the view.
    #[track_caller]
    pub fn sort_into(&self, order: Order, output: &mut Slice<T>) -> Result<()> {
        let _caller = Caller::enter();
        if self.lines.count() == 1 {
            self.view.sort_into(order, output)
        } else if const { is_plain::<T>() } {
            self.sort_lines(order, output, Sorted::Stable)
        } else {
            self.sort_as_segments(order, self.lines.len, Some(output), None)
        }
    }

    /// As [`sorted`](Self::sorted), but equal items may end in any order. Of numbers, that affects only the two
    /// zeros and NaNs. Every value's bits are still kept.
    #[track_caller]
    pub fn sorted_unstable(&self, order: Order) -> Result<Buffer<T>> {
        let _caller = Caller::enter();
        // SAFETY: a sort writes every item before it reads any.
        unsafe { self.view.new_output(|output| self.sort_unstable_into(order, output)) }
    }

    /// As [`sorted_unstable`](Self::sorted_unstable), into an `output` as long as the view.
    #[track_caller]
    pub fn sort_unstable_into(&self, order: Order, output: &mut Slice<T>) -> Result<()> {
        let _caller = Caller::enter();
        if self.lines.count() == 1 {
            self.view.sort_unstable_into(order, output)
        } else if const { is_plain::<T>() } {
            self.sort_lines(order, output, Sorted::Unstable)
        } else {
            self.sort_as_segments(order, self.lines.len, Some(output), None)
        }
    }

    /// For each line, the indices along the axis that would sort it, equal items in their first order.
    #[track_caller]
    pub fn argsort(&self, order: Order) -> Result<Buffer<u64>> {
        let _caller = Caller::enter();
        // SAFETY: a sort writes every item before it reads any.
        unsafe { self.view.new_output(|indices| self.argsort_into(order, indices)) }
    }

    /// As [`argsort`](Self::argsort), into `indices` as long as the view.
    #[track_caller]
    pub fn argsort_into(&self, order: Order, indices: &mut Slice<u64>) -> Result<()> {
        let _caller = Caller::enter();
        // Eight passes of a radix sort lose to one sort of keys packed with their positions.
        if self.is_left_to_one_line(is_plain::<T>() && size_of::<T>() == 8) {
            self.view.argsort_into(order, indices)
        } else if const { is_plain::<T>() } {
            self.sort_lines(order, indices, Sorted::Indices)
        } else {
            self.sort_as_segments(order, self.lines.len, None, Some(indices))
        }
    }

    /// The items are [plain](is_plain).
    fn sort_lines<U: Element>(
        &self,
        order: Order,
        output: &mut Slice<U>,
        role: fn(Memory<U>) -> Sorted<T>,
    ) -> Result<()> {
        self.view.require_output(output)?;
        let (source, lines, to) = (self.view.source()?, self.lines, role(output.memory()));
        if lines.items() == 0 {
            return Ok(());
        }
        // SAFETY: both hold the lines on this device, and the borrows keep them apart.
        unsafe {
            match self.view.begin(output.allocation())? {
                Some(call) => gpu::sort(&call, &Sourced(source), lines, order, to.on_gpu()),
                None => cpu::sort(source, lines, order, to),
            }
        }
    }

    /// For items that are not plain: copies each line to a segment, sorts those, and writes the first `k` of each.
    pub(super) fn sort_as_segments(
        &self,
        order: Order,
        k: usize,
        values: Option<&mut Slice<T>>,
        indices: Option<&mut Slice<u64>>,
    ) -> Result<()> {
        values.as_deref().map_or(Ok(()), |values| self.require_output(k, values))?;
        indices.as_deref().map_or(Ok(()), |indices| self.require_output(k, indices))?;
        let (device, lines) = (self.view.device(), self.lines);
        let (all, len) = (device.range(0..lines.items() as u64), lines.len as u64);
        // SAFETY: both are written at once, and end with this call.
        let (mut keys, mut positions) =
            unsafe { (Buffer::scratch(device, all.len())?, Buffer::scratch(device, all.len())?) };
        self.view.clone().gather(all.clone().map(in_array(lines))).write_into(&mut keys)?;
        all.map(op!(|index: u64| index % len)).write_into(&mut positions)?;
        keys.segmented_sort_pairs(&mut positions, &device.equal_segments(lines.count(), lines.len), order)?;

        let places = device.range(0..lines.with_len(k).items() as u64).map(in_segments(lines, k));
        values.map_or(Ok(()), |values| keys.iter().gather(places.clone()).write_into(values))?;
        indices.map_or(Ok(()), |indices| positions.iter().gather(places).write_into(indices))
    }
}

/// Takes an index among the lines laid end to end to that item's index in the array.
fn in_array(lines: Lines) -> impl Op<(u64,), Output = u64> {
    let (len, inner) = (lines.len as u64, lines.inner as u64);
    op!(|index: u64| {
        let (line, position) = (index / len, index % len);
        (line / inner * len + position) * inner + line % inner
    })
}

/// Takes an index in an array of the first `k` of each line to that item's index among the lines laid end to end.
fn in_segments(lines: Lines, k: usize) -> impl Op<(u64,), Output = u64> {
    let (len, inner, k) = (lines.len as u64, lines.inner as u64, k as u64);
    op!(|index: u64| {
        let (row, column) = (index / inner, index % inner);
        (row / k * inner + column) * len + row % k
    })
}
