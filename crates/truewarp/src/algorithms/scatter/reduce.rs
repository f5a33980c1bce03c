//! Combining items into a dense array, at indices that may repeat.
//!
//! A GPU has three ways. Integer sums, minima and maxima use [atomics](super::atomic). Any other operator needs a fixed
//! order: a short output is folded in the tables of a group-by, and for a long one the items are [sorted](super::sorted).

use super::{atomic, cpu, sorted};
use crate::algorithms::accumulate::{Round, Widen};
use crate::algorithms::{group_by, key_of, require_combinable};
use crate::fault::Code;
use crate::gpu::{Applied, Call, Sourced};
use crate::ops::Add;
use crate::view::{Memory, Storage, Zip};
use crate::{Buffer, Element, Filtered, Integer, IntoView, Op, Result, Slice, Source, View, op};

/// The most items of the output in one pass, so that an index, and the length that stands for none, fit 32 bits.
const MAX_BINS: usize = u32::MAX as usize;

/// A sort moves items up to this size with their indices. For larger ones it moves their positions.
const MAX_MOVED_BYTES: usize = 16;

impl<'a, S: Source> View<'a, S> {
    /// Combines each item into `output` at its one of `indices`, which may be of any integer type, as
    /// `output[index] = op(output[index], item)` does for one item after another. It does not wait.
    ///
    /// `op` must be associative. The same input on the same device gives the same bits, floats included. An index that
    /// is negative or past the end gives [`Fault::IndexOutOfRange`](crate::Fault::IndexOutOfRange), and its item is
    /// left out.
    #[doc(alias = "index_add")]
    #[doc(alias = "scatter_add")]
    #[doc(alias = "bincount")]
    pub fn scatter_reduce_into(
        &self,
        indices: impl IntoView<'a, Source: Source<Item: Integer>>,
        op: impl Op<(S::Item, S::Item), Output = S::Item>,
        output: &mut Slice<S::Item>,
    ) -> Result<()> {
        self.at_indices(indices.into_view()).scatter_kept(op, output)
    }
}

impl<I: Integer, T: Element, S: Source<Item = ((I, T), bool)>> Filtered<'_, S> {
    /// As [`View::scatter_reduce_into`], of the kept pairs of an index and an item.
    pub fn scatter_reduce_into(&self, op: impl Op<(T, T), Output = T>, output: &mut Slice<T>) -> Result<()> {
        self.with_wide_indices().scatter_kept(op, output)
    }
}

impl<T: Element, S: Source<Item = ((u64, T), bool)>> View<'_, S> {
    fn scatter_kept<O: Op<(T, T), Output = T>>(&self, op: O, output: &mut Slice<T>) -> Result<()> {
        self.source()?;
        require_combinable::<T>("a scatter")?;
        let mut output = output.on(self.device())?;
        if self.is_empty() {
            return Ok(());
        }
        if const { O::ADDS_HALVES } {
            self.scatter_halves(&mut output)
        } else {
            self.scatter_in_passes(op, &mut output)
        }
    }

    /// Adds to a copy of the output in `f32`, so that each total is rounded once.
    fn scatter_halves(&self, output: &mut Slice<T>) -> Result<()> {
        let (widen, round) = (Widen, Round::<T>::NEAREST);
        // SAFETY: it is written at once, and dropped here.
        let mut totals = unsafe { Buffer::scratch(self.device(), output.len())? };
        output.iter().map(widen).write_into(&mut totals)?;
        let widened = op!(|((index, item), kept): ((u64, T), bool)| ((index, widen.call((item,))), kept));
        // The CPU reports a bad index at once, and the other items still count.
        let outcome = self.clone().map(widened).scatter_in_passes(Add, &mut totals);
        // A NaN that was there keeps its bits.
        output.transform_with(
            &totals,
            op!(|old: T, total: f32| if old == old { round.call((total,)) } else { old }),
        )?;
        outcome
    }

    /// The view is not empty, and the output is on its stream.
    fn scatter_in_passes(&self, op: impl Op<(T, T), Output = T>, output: &mut Slice<T>) -> Result<()> {
        let (len, mut outcome) = (output.len() as u64, Ok(()));
        for start in (0..output.len().max(1)).step_by(MAX_BINS) {
            let (first, bins) = (start as u64, MAX_BINS.min(output.len() - start) as u64);
            let judge = op!(|(position, ((index, item), kept)): (u64, ((u64, T), bool))| {
                let bin = if kept & (index - first < bins) { index - first } else { bins };
                ((bin as u32, item), !kept | (index < len), position)
            });
            let pairs = self.clone().enumerate().map(judge).checked(Code::IndexOutOfRange);
            outcome =
                outcome.and(pairs.scatter_pairs(op, &mut *output.slice_mut(start..start + bins as usize)?));
        }
        outcome
    }
}

impl<T: Element, S: Source<Item = (u32, T)>> View<'_, S> {
    /// As [`scatter_in_passes`](View::scatter_in_passes), for at most [`MAX_BINS`]. An index is below the length of the
    /// output, or equals it for an item that is left out.
    fn scatter_pairs<O: Op<(T, T), Output = T>>(&self, op: O, output: &mut Slice<T>) -> Result<()> {
        let (source, len, bins) = (self.source()?, self.len(), output.len());
        let Some(queue) = self.device().queue() else {
            // SAFETY: the source holds `len` items on the CPU, and the output is borrowed for writing.
            return unsafe { cpu::scatter(source, len, op, output.memory(), bins) };
        };
        if const { atomic::takes(O::BUILT_IN, T::SCALAR_KIND) } {
            let call = self.begin(output.updated())?.expect("it is on a GPU");
            let op = O::BUILT_IN.zip(T::SCALAR_KIND).expect("it is built in, for integers");
            // SAFETY: the source holds `len` items on this device, and the output is borrowed for writing.
            return unsafe {
                atomic::scatter(&call, &Sourced(source), len, op, output.as_device_ptr().address(), bins)
            };
        }
        if const { size_of::<T>() <= MAX_MOVED_BYTES } {
            if !group_by::beats_a_short_sort::<T>(queue, bins, len) {
                return self.scatter_sorted(op, output);
            }
            let totals = self.fold_in_tables((0, bins), op)?;
            let append =
                op!(|old: T, (total, exists): (T, bool)| if exists { op.call((old, total)) } else { old });
            output.transform_with(&totals, append)
        } else {
            self.scatter_sorted(op, output)
        }
    }

    fn scatter_sorted(&self, op: impl Op<(T, T), Output = T>, output: &mut Slice<T>) -> Result<()> {
        let (len, bins) = (self.len(), output.len() as u32);
        let call = self.begin(output.updated())?.expect("it is on a GPU");
        let (op, output) = (&Applied::new(op), &Sourced(output.memory()));
        // SAFETY: the source and the scratch hold `len` items on this device, and the output is borrowed for writing.
        unsafe {
            if const { size_of::<T>() <= MAX_MOVED_BYTES } {
                let Zip(indices, items) = self.sorted_by_bin(&call, bins)?;
                sorted::fold_runs(&call, indices.params(), &Sourced(items), len, op, output, bins)
            } else {
                let numbered = op!(|(position, (bin, _)): (u64, (u32, T))| (bin, position));
                let Zip(indices, positions) =
                    self.clone().enumerate().map(numbered).sorted_by_bin(&call, bins)?;
                let items = self.clone().map(op!(|(_, item): (u32, T)| item));
                let items = items.gather(View::new(self.device(), positions, len, None)).source()?;
                sorted::fold_runs(&call, indices.params(), &Sourced(items), len, op, output, bins)
            }
        }
    }

    /// The pairs in the scratch of `call`, in a stable order of their indices, which are at most `bins`.
    ///
    /// # Safety
    ///
    /// The call reads this view, which is not empty.
    unsafe fn sorted_by_bin(&self, call: &Call, bins: u32) -> Result<Zip<Memory<u32>, Memory<T>>> {
        let (sorted, radix) = (Storage::scratch(call, self.len())?, key_of::<u32, T>());
        let (pairs, keys) = (Sourced(self.source()?), Sourced(self.clone().map(radix).source()?));
        // SAFETY: the scratch is as long as the view.
        unsafe {
            sorted::sort(call, (&pairs, &keys), self.len(), &Applied::new(radix), bins, &Sourced(sorted))?
        };
        Ok(sorted)
    }
}
