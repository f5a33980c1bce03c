//! Combining the items of each segment into one.

mod cpu;
mod gpu;

use super::accumulate::{Round, Widen};
use super::{Segments, require_stageable};
use crate::caller::Caller;
use crate::erased::{Applied, Sourced};
use crate::error::same_length;
use crate::ops::{Add, ArgMax, ArgMin};
use crate::{Along, Buffer, Element, Integer, Number, Op, Result, Scalar, Slice, Source, View, op};

/// What a segment comes to: its total, whether it has any item and so a total, and its offset.
type SegmentTotal<T> = (T, bool, u64);

impl<S: Source> View<'_, S> {
    /// [`reduce`](Self::reduce) of each segment. An empty one gives `initial`.
    ///
    /// The time depends on the numbers of items and of segments, not on the segments' lengths. The grouping is fixed
    /// by the device and the offsets, so every run gives the same bits.
    #[track_caller]
    pub fn segmented_reduce(
        &self,
        segments: &Segments<'_, impl Source<Item: Integer>>,
        initial: S::Item,
        op: impl Op<(S::Item, S::Item), Output = S::Item>,
    ) -> Result<Buffer<S::Item>> {
        let _caller = Caller::enter();
        self.for_segments(segments, |output| self.segmented_reduce_into(segments, initial, op, output))
    }

    /// As [`segmented_reduce`](Self::segmented_reduce), into an `output` with an item for each segment.
    #[track_caller]
    pub fn segmented_reduce_into<O: Op<(S::Item, S::Item), Output = S::Item>>(
        &self,
        segments: &Segments<'_, impl Source<Item: Integer>>,
        initial: S::Item,
        op: O,
        output: &mut Slice<S::Item>,
    ) -> Result<()> {
        let _caller = Caller::enter();
        require_stageable::<S::Item>("a segmented reduction")?;
        if let Some(done) = segments.as_rows(self, |rows, _| Some(rows.reduce_into(initial, op, output))) {
            return done;
        }
        if const { O::ADDS_HALVES } {
            let (start, round) = (Widen.call((initial,)), Round::<S::Item>::NEAREST);
            let rounded = op!(|total: f32, exists: bool, _: u64| if exists {
                round.call((start + total,))
            } else {
                initial
            });
            return self.clone().map(Widen).reduce_segments(segments, Add, rounded, output);
        }
        let after_initial = op!(|total: S::Item, exists: bool, _: u64| if exists {
            op.call((initial, total))
        } else {
            initial
        });
        self.reduce_segments(segments, op, after_initial, output)
    }

    /// [`sum`](Self::sum) of each segment.
    pub fn segmented_sum(
        &self,
        segments: &Segments<'_, impl Source<Item: Integer>>,
    ) -> Result<Buffer<S::Item>>
    where
        S::Item: Number,
    {
        self.segmented_reduce(segments, S::Item::zeroed(), Add)
    }

    /// [`argmin`](Self::argmin) of each segment, with the index counted from the segment's start. An empty
    /// segment gives the index `u64::MAX` and the value zero.
    pub fn segmented_argmin(
        &self,
        segments: &Segments<'_, impl Source<Item: Integer>>,
    ) -> Result<Buffer<(u64, S::Item)>>
    where
        S::Item: Scalar,
    {
        self.best_of_segments(segments, ArgMin, |rows, indices| rows.argmin_into(indices))
    }

    /// As [`segmented_argmin`](Self::segmented_argmin), for the largest item.
    pub fn segmented_argmax(
        &self,
        segments: &Segments<'_, impl Source<Item: Integer>>,
    ) -> Result<Buffer<(u64, S::Item)>>
    where
        S::Item: Scalar,
    {
        self.best_of_segments(segments, ArgMax, |rows, indices| rows.argmax_into(indices))
    }

    fn best_of_segments(
        &self,
        segments: &Segments<'_, impl Source<Item: Integer>>,
        better: impl Op<((u64, S::Item), (u64, S::Item)), Output = (u64, S::Item)>,
        of_rows: impl FnOnce(Along<S>, &mut Slice<u64>) -> Result<()>,
    ) -> Result<Buffer<(u64, S::Item)>> {
        let none = (u64::MAX, S::Item::zeroed());
        let from_start = op!(|best: (u64, S::Item), exists: bool, start: u64| {
            if exists { (best.0 - start, best.1) } else { none }
        });
        self.for_segments(segments, |output| {
            let as_rows =
                |rows, len| (len > 0).then(|| self.with_values(len as u64, |to| of_rows(rows, to), output));
            segments.as_rows(self, as_rows).unwrap_or_else(|| {
                self.clone().enumerate().reduce_segments(segments, better, from_start, output)
            })
        })
    }

    /// Writes an index for each row of `len` items, which `find` gives, and the item there.
    fn with_values(
        &self,
        len: u64,
        find: impl FnOnce(&mut Slice<u64>) -> Result<()>,
        output: &mut Slice<(u64, S::Item)>,
    ) -> Result<()> {
        // SAFETY: `find` writes every item, and the buffer ends with this call.
        let mut indices = unsafe { Buffer::scratch(self.device(), output.len())? };
        find(&mut indices)?;
        let places = indices.iter().enumerate().map(op!(|(row, index): (u64, u64)| row * len + index));
        indices.iter().zip(self.clone().gather(places)).write_into(output)
    }

    /// A buffer with an item for each segment. `write` is a form of `reduce_segments`.
    fn for_segments<T: Element>(
        &self,
        segments: &Segments<'_, impl Source<Item: Integer>>,
        write: impl FnOnce(&mut Slice<T>) -> Result<()>,
    ) -> Result<Buffer<T>> {
        self.source().and(segments.offsets().source())?;
        // SAFETY: a reduction that succeeds writes every item, even if the offsets are bad.
        unsafe { Buffer::written_by(self.device(), segments.len(), write) }
    }

    fn reduce_segments<F: Op<SegmentTotal<S::Item>>>(
        &self,
        segments: &Segments<'_, impl Source<Item: Integer>>,
        op: impl Op<(S::Item, S::Item), Output = S::Item>,
        finish: F,
        output: &mut Slice<F::Output>,
    ) -> Result<()> {
        let both = self.clone().join(segments.offsets(), crate::view::Zip);
        let crate::view::Zip(items, offsets) = both.source()?;
        self.device().require_same_memory(output.device())?;
        same_length(segments.len(), output.len())?;
        if segments.is_empty() {
            return Ok(());
        }
        let (items, offsets, to) = ((items, self.len()), (offsets, segments.len() + 1), output.memory());
        // SAFETY: all three are on this device, with these lengths, and the borrows keep the output apart.
        unsafe {
            match both.begin(output.allocation())? {
                Some(call) => gpu::reduce(
                    &call,
                    (&Sourced(items.0), items.1),
                    (&Sourced(offsets.0), offsets.1),
                    &Applied::new(op),
                    &Applied::new(finish),
                    to.params().address(),
                ),
                None => cpu::reduce(items, offsets, op, finish, to),
            }
        }
    }
}
