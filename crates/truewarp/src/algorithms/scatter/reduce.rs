//! Combining items into a dense array, at indices that may repeat.
//!
//! A GPU has three ways. Integer sums, and most minima and maxima, use [atomics](super::atomic). Any other operator needs a
//! fixed order: a short output is folded in the tables of a group-by, and for a long one the items are [sorted].

use std::ops::Range;

use super::{Entry, Pair, atomic, cpu, sorted};
use crate::algorithms::accumulate::{Round, Widen};
use crate::algorithms::{group_by, key_of, require_combinable};
use crate::erased::{Applied, Sourced};
use crate::fault::Code;
use crate::gpu::Call;
use crate::kernel::BuiltIn;
use crate::ops::Add;
use crate::order::{Order, Radix};
use crate::view::{Memory, Storage, Zip};
use crate::{Buffer, Element, Filtered, Integer, IntoView, Op, Result, Slice, Source, View, op};

/// The most items of the output in one pass, so that an index, and the length that stands for none, fit 32 bits.
const MAX_BINS: usize = u32::MAX as usize;

/// A pass over an output that is longer than this costs more than a sort of the items.
const MAX_BINS_PER_ITEM: usize = 4;

/// A sort moves items up to this size with their indices. For larger ones it moves their positions.
const MAX_MOVED_BYTES: usize = 16;

impl<'a, S: Source> View<'a, S> {
    /// Combines each item into `output` at its one of `indices`, which may be of any integer type, as
    /// `output[index] = op(output[index], item)` does for one item after another. It does not wait.
    ///
    /// `op` must be associative. The same input on the same device gives the same bits, floats included. An index that
    /// is negative or past the end gives [`Fault::IndexOutOfRange`](crate::Fault::IndexOutOfRange), and its item is
    /// left out.
    ///
    /// | Operator and items | On a GPU | Scratch |
    /// | --- | --- | --- |
    /// | `Add`, `Min` or `Max` of 32- or 64-bit integers | Atomics. Each block first combines a short output, or the hot indices of a long one, in shared memory | None |
    /// | `Min` or `Max` of other scalars of up to four bytes, such as `f32`, unless the output is over four times as long as the items | The same atomics, on each item's rank and position | Eight bytes for each item of the output |
    /// | Others of up to 16 bytes, into a short output: on an H100, 11,000 of `f32` | The tables of a group-by | A table for each warp |
    /// | All others | A stable sort by index, and one pass over the runs | Twice the items and their indices |
    ///
    /// ```
    /// use truewarp::{Device, op, ops::{Add, Min}};
    ///
    /// let device = Device::virtual_gpu()?;
    /// let (shops, sales) = (device.upload(&[2, 0, 2])?, device.upload(&[1.5f32, 4.0, 2.0])?);
    /// let mut totals = device.zeros(3)?;
    /// sales.iter().scatter_reduce_into(&shops, Add, &mut totals)?;
    /// assert_eq!(totals.to_vec()?, [4.0, 0.0, 3.5]);
    ///
    /// // A filter scatters pairs of an index and an item. Those that it drops may have any index.
    /// let (offers, mut best) = (device.upload(&[(1, 7), (-1, 0), (1, 5)])?, device.upload(&[9, 9])?);
    /// offers.iter().filter(op!(|(shop, _): (i32, i32)| shop >= 0)).scatter_reduce_into(Min, &mut best)?;
    /// assert_eq!(best.to_vec()?, [9, 5]);
    /// # Ok::<(), truewarp::Error>(())
    /// ```
    #[doc(alias = "index_add")]
    #[doc(alias = "scatter_add")]
    #[doc(alias = "bincount")]
    #[track_caller]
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
    #[track_caller]
    pub fn scatter_reduce_into(&self, op: impl Op<(T, T), Output = T>, output: &mut Slice<T>) -> Result<()> {
        self.with_wide_indices().scatter_kept(op, output)
    }
}

impl<T: Element, S: Source<Item = Entry<T>>> View<'_, S> {
    #[track_caller]
    fn scatter_kept<O: Op<(T, T), Output = T>>(&self, op: O, output: &mut Slice<T>) -> Result<()> {
        self.source()?;
        require_combinable::<T>("a scatter")?;
        self.device().require_captures(&op)?;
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
        let (len, mut outcome) = (output.len(), Ok(()));
        for start in (0..len.max(1)).step_by(MAX_BINS) {
            let end = len.min(start + MAX_BINS);
            let pairs = self.clone().enumerate().map(to_bin(start..end, len)).checked(Code::IndexOutOfRange);
            outcome = outcome.and(pairs.scatter_pairs(op, &mut *output.slice_mut(start..end)?));
        }
        outcome
    }
}

impl<T: Element, S: Source<Item = Pair<T>>> View<'_, S> {
    /// As [`scatter_in_passes`](View::scatter_in_passes), for at most [`MAX_BINS`]. An index is below the length of the
    /// output, or equals it for an item that is left out.
    fn scatter_pairs<O: Op<(T, T), Output = T>>(&self, op: O, output: &mut Slice<T>) -> Result<()> {
        let (source, len, bins) = (self.source()?, self.len(), output.len());
        let Some(queue) = self.device().queue() else {
            // SAFETY: the source holds `len` items on the CPU, and the output is borrowed for writing.
            return unsafe { cpu::scatter(source, len, op, output.memory(), bins) };
        };
        if const { atomic::takes(O::BUILT_IN, T::SCALAR_KIND) } {
            self.scatter_atomically(O::BUILT_IN.expect("it is built in"), output)
        } else if const { matches!(O::BUILT_IN, Some(BuiltIn::Min | BuiltIn::Max)) && size_of::<T>() <= 4 } {
            let is_dense = len < u32::MAX as usize && (1..=MAX_BINS_PER_ITEM * len).contains(&bins);
            if is_dense { self.scatter_winners(op, output) } else { self.scatter_sorted(op, output) }
        } else if const { size_of::<T>() <= MAX_MOVED_BYTES } {
            if !group_by::beats_a_short_sort::<T>(queue, bins, len) {
                return self.scatter_sorted(op, output);
            }
            append_totals(&self.fold_in_tables((0, bins), true, op)?, op, output)
        } else {
            self.scatter_sorted(op, output)
        }
    }

    /// The items are integers that [`atomic::takes`] with `op`.
    fn scatter_atomically(&self, op: BuiltIn, output: &mut Slice<T>) -> Result<()> {
        let (call, source) =
            (self.begin(output.updated())?.expect("it is on a GPU"), Sourced(self.source()?));
        let (op, to) = ((op, T::SCALAR_KIND.expect("it is an integer")), output.as_device_ptr().address());
        // SAFETY: the source holds `len` items on this device, and the output is borrowed for writing.
        unsafe { atomic::scatter(&call, &source, self.len(), op, to, output.len()) }
    }

    /// For minima and maxima of floats and narrow integers. The greatest [`claim`] on a bin is that of the item that
    /// wins it: a NaN, and of equal ones the first.
    fn scatter_winners<O: Op<(T, T), Output = T>>(&self, op: O, output: &mut Slice<T>) -> Result<()> {
        let order = if O::BUILT_IN == Some(BuiltIn::Min) { Order::Descending } else { Order::Ascending };
        // SAFETY: it is cleared at once, and dropped here.
        let mut best = unsafe { Buffer::<u64>::scratch(self.device(), output.len())? };
        best.fill(0)?;
        self.clone().enumerate().map(claim(order)).scatter_atomically(BuiltIn::Max, &mut best)?;
        let winners = self.clone().gather(best.iter().map(claimant()));
        let append = op!(|old: T, ((_, item), claim): ((u32, T), u64)| match claim {
            0 => old,
            _ => op.call((old, item)),
        });
        output.transform_with(winners.zip(&best), append)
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

// These stand apart from the methods so that they are compiled for each type of item, and not for each view.

/// Takes an item to its place among the `bins` of an output of `len`, with whether its index is good, and its position.
fn to_bin<T: Element>(
    bins: Range<usize>,
    len: usize,
) -> impl Op<((u64, Entry<T>),), Output = (Pair<T>, bool, u64)> {
    let (first, count, len) = (bins.start as u64, bins.len() as u64, len as u64);
    op!(|(position, ((index, item), kept)): (u64, Entry<T>)| {
        let bin = if kept & (index - first < count) { index - first } else { count };
        ((bin as u32, item), !kept | (index < len), position)
    })
}

/// An item's rank in `order` above its inverted position, which is below `u32::MAX`. So no claim is zero.
fn claim<T: Element>(order: Order) -> impl Op<((u64, (u32, T)),), Output = (u32, u64)> {
    let rank = Radix::<T, u32>::new(order);
    op!(|(position, (bin, item)): (u64, (u32, T))| (
        bin,
        (rank.call((item,)) as u64) << 32 | !(position as u32) as u64
    ))
}

/// The position in a claim, and 0 for none.
fn claimant() -> impl Op<(u64,), Output = u32> {
    op!(|claim: u64| if claim == 0 { 0 } else { !(claim as u32) })
}

fn append_totals<T: Element>(
    totals: &Slice<(T, bool)>,
    op: impl Op<(T, T), Output = T>,
    output: &mut Slice<T>,
) -> Result<()> {
    output.transform_with(
        totals,
        op!(|old: T, (total, exists): (T, bool)| if exists { op.call((old, total)) } else { old }),
    )
}
