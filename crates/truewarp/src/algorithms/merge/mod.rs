//! Sorting and merging with a comparator, of whole arrays and of segments.

pub(super) mod cpu;
mod gpu;
mod pass;
mod pieces;
mod shares;
mod short_segments;
mod splits;
mod staged;

use shares::Shares;
pub(super) use staged::{Less, Staged};

use super::destination::{Destination, Placement};
use super::{LEFT, key_of, require_stageable, transform};
use crate::algorithms::lines::is_plain;
use crate::caller::Caller;
use crate::compose::on_keys;
use crate::erased::{Applied, Sourced};
use crate::fault::HostFaults;
use crate::view::Storage;
use crate::{
    Along, Buffer, Element, Integer, IntoView, Op, Order, Pending, Result, Segments, Slice, Source, View, op,
};

/// A sort of equal segments in place copies them and sorts them back as rows, up to this length. Longer rows may take
/// scratch of their own.
const MAX_COPIED_ROW: usize = 4096;

fn as_order<O>(less: O) -> Option<Order> {
    crate::types::downcast(&less)
}

impl<T: Element> Slice<T> {
    /// Sorts stably by a comparator that says whether its first item goes before its second.
    ///
    /// If `less` is not a strict weak order, the result is some permutation of the items. It takes scratch
    /// of the size of the data. Where a key of up to eight bytes will do, [`sort_by_key`](Self::sort_by_key)
    /// is faster.
    #[doc(alias = "merge_sort")]
    #[track_caller]
    pub fn sort_by(&mut self, less: impl Op<(T, T), Output = bool>) -> Result<()> {
        let _caller = Caller::enter();
        // SAFETY: the slice is borrowed for writing, and the view is just its items.
        unsafe { self.iter().merge_sort_to(self.as_destination(Placement::InPlace), None, less) }
    }

    /// Sorts each segment on its own, stably, by an [`Order`] or a comparator as for
    /// [`sort_by`](Self::sort_by). Items outside the segments stay where they are.
    ///
    /// A segment's cost follows its own length, and one giant segment does not hold up the rest. Each offset
    /// takes eight bytes of scratch.
    #[track_caller]
    pub fn segmented_sort(
        &mut self,
        segments: &Segments<'_, impl Source<Item: Integer>>,
        less: impl Op<(T, T), Output = bool>,
    ) -> Result<()> {
        let _caller = Caller::enter();
        // Only the length of this view is used, since the slice is to be written.
        let (device, items) = (self.device().clone(), self.len());
        let of_rows = |_, len| {
            let order = as_order(less).filter(|_| len <= MAX_COPIED_ROW)?;
            Some(self.sort_rows([segments.len(), len], order))
        };
        if const { is_plain::<T>() }
            && let Some(done) = segments.as_all_rows(&device.repeat((), items), of_rows)
        {
            return done;
        }
        // SAFETY: the shares end with this call, and the rest is as in `sort_by`.
        unsafe {
            let shares = Shares::of(segments, self.device(), self.len())?;
            self.iter().merge_sort_to(self.as_destination(Placement::InPlace), Some(&shares), less)
        }
    }

    fn sort_rows(&mut self, shape: [usize; 2], order: Order) -> Result<()> {
        // SAFETY: it is written at once, and ends with this call.
        let mut copy = unsafe { Buffer::scratch(self.device(), self.len())? };
        self.iter().write_into(&mut copy)?;
        copy.iter().along(&shape, 1).sort_into(order, self)
    }

    /// As [`segmented_sort`](Self::segmented_sort) of these keys, and moves each of `values`, of which there
    /// must be as many, with its key.
    #[track_caller]
    pub fn segmented_sort_pairs<V: Element>(
        &mut self,
        values: &mut Slice<V>,
        segments: &Segments<'_, impl Source<Item: Integer>>,
        less: impl Op<(T, T), Output = bool>,
    ) -> Result<()> {
        let _caller = Caller::enter();
        let (pairs, target) =
            (self.iter().zip(&*values), self.as_destination_with(values, Placement::InPlace));
        pairs.source()?;
        // SAFETY: both slices are borrowed for writing, and `zip` checked their lengths and devices.
        unsafe {
            let shares = Shares::of(segments, self.device(), self.len())?;
            pairs.merge_sort_to(target, Some(&shares), on_keys(key_of(), less))
        }
    }

    /// As [`segmented_sort`](Self::segmented_sort), where each run of equal `keys`, one for each item, is a
    /// segment. So that it need not wait to count them, it takes eight more bytes of scratch for each item.
    #[track_caller]
    pub fn sort_within_runs<'k>(
        &mut self,
        keys: impl IntoView<'k>,
        less: impl Op<(T, T), Output = bool>,
    ) -> Result<()> {
        let _caller = Caller::enter();
        let keys = keys.into_view().on(self.device());
        keys.require_output(self)?;
        // SAFETY: as in `segmented_sort`.
        unsafe {
            let shares = Shares::of_runs(keys)?;
            self.iter().merge_sort_to(self.as_destination(Placement::InPlace), Some(&shares), less)
        }
    }
}

impl<'a, S: Source> View<'a, S> {
    /// The items in a new buffer, sorted as by [`Slice::sort_by`].
    #[track_caller]
    pub fn sorted_by(&self, less: impl Op<(S::Item, S::Item), Output = bool>) -> Result<Buffer<S::Item>> {
        let _caller = Caller::enter();
        // SAFETY: a sort writes every item before it reads any.
        unsafe { self.new_output(|output| self.sort_by_into(less, output)) }
    }

    /// As [`Slice::sort_by`], into an `output` of the same length.
    #[track_caller]
    pub fn sort_by_into(
        &self,
        less: impl Op<(S::Item, S::Item), Output = bool>,
        output: &mut Slice<S::Item>,
    ) -> Result<()> {
        let _caller = Caller::enter();
        self.require_output(output)?;
        // SAFETY: the output was just checked, and is borrowed for writing.
        unsafe { self.merge_sort_to(output.as_destination(Placement::Apart), None, less) }
    }

    /// The items in a new buffer, sorted as by [`Slice::segmented_sort`].
    #[track_caller]
    pub fn segmented_sorted(
        &self,
        segments: &Segments<'_, impl Source<Item: Integer>>,
        less: impl Op<(S::Item, S::Item), Output = bool>,
    ) -> Result<Buffer<S::Item>> {
        let _caller = Caller::enter();
        // SAFETY: a sort writes every item before it reads any.
        unsafe { self.new_output(|output| self.segmented_sort_into(segments, less, output)) }
    }

    /// As [`Slice::segmented_sort`], into an `output` of the same length. Items outside the segments are copied.
    #[track_caller]
    pub fn segmented_sort_into(
        &self,
        segments: &Segments<'_, impl Source<Item: Integer>>,
        less: impl Op<(S::Item, S::Item), Output = bool>,
        output: &mut Slice<S::Item>,
    ) -> Result<()> {
        let _caller = Caller::enter();
        self.require_output(output)?;
        let of_rows = |rows: Along<S>, _| Some(rows.sort_into(as_order(less)?, output));
        if const { is_plain::<S::Item>() }
            && let Some(done) = segments.as_all_rows(self, of_rows)
        {
            return done;
        }
        // SAFETY: the shares end with this call, and the output was just checked.
        unsafe {
            let shares = Shares::of(segments, self.device(), self.len())?;
            self.merge_sort_to(output.as_destination(Placement::Apart), Some(&shares), less)
        }
    }

    /// Whether no item goes before the one before it, by an [`Order`] or a comparator. It stops
    /// soon after one does. On the device, the result is the index of the first such item, or `u64::MAX`.
    pub fn is_sorted<O: Op<(S::Item, S::Item), Output = bool>>(&self, less: O) -> Result<Pending<bool, u64>> {
        let rises =
            op!(|(item, before, exists): (S::Item, S::Item, bool)| !(exists && less.call((item, before))));
        self.clone().with_neighbours::<LEFT>().all(rises)
    }

    /// These items and `other`'s, both sorted by `less`, as one sorted buffer. Of equal items, these come first.
    ///
    /// If either is not sorted, the result is some permutation of the items.
    #[track_caller]
    pub fn merge(
        &self,
        other: impl IntoView<'a, Source: Source<Item = S::Item>>,
        less: impl Op<(S::Item, S::Item), Output = bool>,
    ) -> Result<Buffer<S::Item>> {
        let _caller = Caller::enter();
        let both = self.clone().chain(other);
        // SAFETY: a merge writes every item, and reads none.
        unsafe { both.new_output(|output| both.merge_at(self.len(), less, output)) }
    }

    /// As [`merge`](Self::merge), into an `output` as long as both together.
    #[track_caller]
    pub fn merge_into(
        &self,
        other: impl IntoView<'a, Source: Source<Item = S::Item>>,
        less: impl Op<(S::Item, S::Item), Output = bool>,
        output: &mut Slice<S::Item>,
    ) -> Result<()> {
        let _caller = Caller::enter();
        self.clone().chain(other).merge_at(self.len(), less, output)
    }

    /// Merges the items before index `middle`, which is at most the length, with the rest.
    fn merge_at(
        &self,
        middle: usize,
        less: impl Op<(S::Item, S::Item), Output = bool>,
        output: &mut Slice<S::Item>,
    ) -> Result<()> {
        self.require_output(output)?;
        require_stageable::<S::Item>("a merge")?;
        let (source, len, to) = (self.source()?, self.len(), output.memory());
        if self.is_empty() {
            return Ok(());
        }
        // SAFETY: the output was just checked, and is borrowed for writing.
        unsafe {
            match self.begin(output.allocation())? {
                Some(call) => call.compiling_together(&|| {
                    gpu::merge(&call, &Sourced(source), (middle, len), &Applied::new(less), &Sourced(to))
                }),
                None => HostFaults::watch(|faults| {
                    cpu::merge(source, [0..middle, middle..len], less, to, 0, faults)
                }),
            }
        }
    }

    /// # Safety
    ///
    /// The target holds `len` items on this device, and may be written. If the sort is in place, the view is
    /// just those items; otherwise it reads none of them. The shares were made for this device and length.
    pub(super) unsafe fn merge_sort_to(
        &self,
        Destination { storage: output, writes, placement }: Destination<impl Storage<Item = S::Item>>,
        shares: Option<&Shares>,
        less: impl Op<(S::Item, S::Item), Output = bool>,
    ) -> Result<()> {
        let (source, len) = (self.source()?, self.len());
        require_stageable::<S::Item>("a sort")?;
        if self.is_empty() {
            return Ok(());
        }
        // SAFETY: passed on to the caller.
        unsafe {
            let view = shares.into_iter().fold(self.clone(), |view, shares| view.reading(shares.firsts()));
            if let Some(call) = view.begin(writes.into_iter().flatten())? {
                let segments = shares.map(|shares| shares.on_gpu(placement == Placement::Apart));
                let (source, less, output) = (Sourced(source), Applied::new(less), Sourced(output));
                return call.compiling_together(&|| gpu::sort(&call, &source, len, segments, &less, &output));
            }
            if placement == Placement::Apart {
                transform::cpu::write(source, len, output)?;
            }
            let whole = [0, len as u64];
            let shares = shares.map_or((&whole[..], &[0, 1][..]), |shares| shares.on_cpu());
            crate::fault::watch(|| cpu::sort(output, len, shares, less))?
        }
    }
}
