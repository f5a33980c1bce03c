//! The first items of each line's or segment's sorted order, with their indices.

use super::{cpu, gpu};
use crate::algorithms::lines::is_plain;
use crate::caller::Caller;
use crate::erased::Sourced;
use crate::error::same_length;
use crate::view::{Memory, Zip};
use crate::{
    Along, Buffer, Device, Element, Error, Integer, Order, Result, Segments, Slice, Source, View, op,
};

impl<T: Element, S: Source<Item = T>> Along<'_, S> {
    /// The first `k` of [`sorted`](Self::sorted) and of [`argsort`](Self::argsort) for each line: with
    /// [`Order::Descending`], the largest items and their indices. Both have the array's shape with the axis cut to
    /// `k`, which may not be past its length.
    ///
    /// Of equal items the earliest are taken, so a line's answer does not depend on the others or on the device.
    #[doc(alias = "topk")]
    #[track_caller]
    pub fn top_k(&self, k: usize, order: Order) -> Result<(Buffer<T>, Buffer<u64>)> {
        let _caller = Caller::enter();
        self.require_ranks(k)?;
        // SAFETY: the call writes every item of both, and reads none first.
        unsafe {
            values_and_indices(self.view.device(), self.lines.count() * k, |values, indices| {
                self.top_k_into(k, order, values, indices)
            })
        }
    }

    /// As [`top_k`](Self::top_k), into `values` and `indices` that each have `k` items for each line.
    #[track_caller]
    pub fn top_k_into(
        &self,
        k: usize,
        order: Order,
        values: &mut Slice<T>,
        indices: &mut Slice<u64>,
    ) -> Result<()> {
        let _caller = Caller::enter();
        self.require_ranks(k)?;
        self.require_output(k, values)?;
        self.require_output(k, indices)?;
        if values.is_empty() {
            Ok(())
        } else if const { is_plain::<T>() } {
            let (source, lines, to) = (self.view.source()?, self.lines, (values.memory(), indices.memory()));
            // SAFETY: the source holds the lines and each output `k` items for each, on this device and apart.
            unsafe {
                match self.view.begin(values.allocation().into_iter().chain(indices.allocation()))? {
                    Some(call) => gpu::top_k(&call, &Sourced(source), lines, k, order, addresses(to)),
                    None => cpu::top_k(source, lines, k, order, to),
                }
            }
        } else {
            self.sort_as_segments(order, k, Some(values), Some(indices))
        }
    }

    fn require_ranks(&self, k: usize) -> Result<()> {
        self.view.source()?;
        match self.lines.len {
            len if k <= len => Ok(()),
            len => Err(Error::BadShape(format!("k is {k}, but the axis has only {len} items"))),
        }
    }
}

impl<T: Element, S: Source<Item = T>> View<'_, S> {
    /// [`Along::top_k`] of each segment: `k` items and `k` indices for each, with the indices counted from the
    /// segment's start. One with fewer items is padded with the value zero and the index `u64::MAX`.
    ///
    /// On a GPU, one block takes each of many ragged segments, so a giant among them is slow.
    ///
    /// ```
    /// use truewarp::{Device, Order, Segments};
    ///
    /// let device = Device::best();
    /// let (scores, offsets) = (device.upload(&[4, 9, 7, 5])?, device.upload(&[0u32, 3, 4])?);
    /// let (values, indices) = scores.iter().segmented_top_k(&Segments::from_offsets(&offsets), 2, Order::Descending)?;
    /// assert_eq!(values.to_vec()?, [9, 7, 5, 0]);
    /// assert_eq!(indices.to_vec()?, [1, 2, 0, u64::MAX]);
    /// # Ok::<(), truewarp::Error>(())
    /// ```
    #[track_caller]
    pub fn segmented_top_k(
        &self,
        segments: &Segments<'_, impl Source<Item: Integer>>,
        k: usize,
        order: Order,
    ) -> Result<(Buffer<T>, Buffer<u64>)> {
        let _caller = Caller::enter();
        self.source().and(segments.offsets().source())?;
        // SAFETY: a call that succeeds writes every item of both, even if the offsets are bad.
        unsafe {
            values_and_indices(self.device(), results_for(segments.len(), k)?, |values, indices| {
                self.segmented_top_k_into(segments, k, order, values, indices)
            })
        }
    }

    /// As [`segmented_top_k`](Self::segmented_top_k), into `values` and `indices` that each have `k` items for
    /// each segment.
    #[track_caller]
    pub fn segmented_top_k_into(
        &self,
        segments: &Segments<'_, impl Source<Item: Integer>>,
        k: usize,
        order: Order,
        values: &mut Slice<T>,
        indices: &mut Slice<u64>,
    ) -> Result<()> {
        let _caller = Caller::enter();
        let both = self.clone().join(segments.offsets(), Zip);
        let Zip(items, offsets) = both.source()?;
        self.require_paired_outputs(values, indices)?;
        same_length(results_for(segments.len(), k)?, values.len())?;
        let of_rows = |rows: Along<S>, len| (k <= len).then(|| rows.top_k_into(k, order, values, indices));
        if let Some(done) = segments.as_rows(self, of_rows) {
            return done;
        }
        if values.is_empty() {
            Ok(())
        } else if const { is_plain::<T>() } {
            // The offsets are not checked yet, and there may be no items.
            let (items, offsets) = ((items, self.len()), (offsets, segments.len() + 1));
            let to = (values.memory(), indices.memory());
            // SAFETY: all four are on this device, with these lengths, and the borrows keep the outputs apart.
            unsafe {
                let Some(call) = both.begin(values.allocation().into_iter().chain(indices.allocation()))?
                else {
                    return cpu::top_k_of_segments(items, offsets, k, order, to);
                };
                let (source, bounds) =
                    ((&Sourced(items.0) as _, items.1), (&Sourced(offsets.0) as _, segments.len()));
                if gpu::top_k_of_segments(&call, source, bounds, k, order, addresses(to))? {
                    return Ok(());
                }
            }
            self.first_of_sorted_segments(segments, k as u64, order, values, indices)
        } else {
            self.first_of_sorted_segments(segments, k as u64, order, values, indices)
        }
    }

    /// For items that are not plain, and for what a GPU's kernels refuse.
    fn first_of_sorted_segments(
        &self,
        segments: &Segments<'_, impl Source<Item: Integer>>,
        k: u64,
        order: Order,
        values: &mut Slice<T>,
        indices: &mut Slice<u64>,
    ) -> Result<()> {
        let (device, len) = (self.device(), self.len());
        // SAFETY: all are written at once, and end with this call.
        let (offsets, mut keys, mut positions) = unsafe {
            let offsets = segments.checked_offsets(device, len)?;
            (offsets, Buffer::scratch(device, len)?, Buffer::scratch(device, len)?)
        };
        self.write_into(&mut keys)?;
        device.range(0..len as u64).write_into(&mut positions)?;
        keys.segmented_sort_pairs(&mut positions, &Segments::from_offsets(&offsets), order)?;

        // Padding is read from one place past the items.
        let (slots, padding) = (device.range(0..values.len() as u64), len as u64);
        let bounds = offsets.slice(..segments.len()).zip(offsets.slice(1..));
        let bounds = bounds.gather(slots.clone().map(op!(|slot: u64| slot / k)));
        let places = slots.zip(bounds.clone()).map(op!(|(slot, (start, end)): (u64, (u64, u64))| {
            if slot % k < end - start { start + slot % k } else { padding }
        }));
        keys.iter().chain(device.repeat(T::zeroed(), 1)).gather(places.clone()).write_into(values)?;
        let from_start = op!(|(position, (start, _)): (u64, (u64, u64))| {
            if position == u64::MAX { position } else { position - start }
        });
        let positions = positions.iter().chain(device.repeat(u64::MAX, 1));
        positions.gather(places).zip(bounds).map(from_start).write_into(indices)
    }
}

fn addresses<T: Element>((values, indices): (Memory<T>, Memory<u64>)) -> (u64, u64) {
    (values.params().address(), indices.params().address())
}

fn results_for(segments: usize, k: usize) -> Result<usize> {
    let too_many = || Error::BadShape(format!("no array holds {k} results for each of {segments} segments"));
    segments.checked_mul(k).ok_or_else(too_many)
}

/// # Safety
///
/// As for [`Buffer::written_by`], for both.
unsafe fn values_and_indices<T: Element>(
    device: &Device,
    len: usize,
    write: impl FnOnce(&mut Slice<T>, &mut Slice<u64>) -> Result<()>,
) -> Result<(Buffer<T>, Buffer<u64>)> {
    // SAFETY: they are given out only once they are written.
    let (mut values, mut indices) = unsafe { (device.unwritten(len)?, device.unwritten(len)?) };
    write(&mut values, &mut indices)?;
    Ok((values, indices))
}
