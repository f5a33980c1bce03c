//! The first items of a sorted order, or one of them, without sorting the rest.
//!
//! Cut the items into batches, and order those by their least items. The first `k` items then lie in the first
//! `k` batches, so for a small `k`, one read of the input leaves little to choose from.

mod bracket;
mod cpu;
mod gpu;

use bracket::Bracket;

use super::{axis, identity};
use crate::algorithms::lines::Lines;
use crate::caller::Caller;
use crate::compose::chain;
use crate::erased::Sourced;
use crate::order::{Order, Radix, with_radix};
use crate::tuning::SourceSize;
use crate::view::Storage;
use crate::{Buffer, Element, Error, Integer, Op, Pending, Result, Slice, Source, View, op};

/// Batches pay only if they leave at most this share of the items, both as minima and as candidates.
const MIN_SAVING: usize = 8;

/// Of `k` times the length. Each block rereads `k` groups of its items, so past this one choice for all of them is faster.
const MAX_WORK_IN_BLOCKS: usize = 1 << 35;

impl<S: Source> View<'_, S> {
    /// The first `k` items of [`sorted`](Self::sorted), in that order: with [`Order::Descending`], the largest.
    /// Of equal items, the earliest are taken. There must be at least `k`.
    ///
    /// A small `k` takes one read of the input. With keys of more than eight bytes, everything is sorted.
    #[doc(alias = "partial_sort")]
    #[track_caller]
    pub fn top_k(&self, k: usize, order: Order) -> Result<Buffer<S::Item>> {
        let _caller = Caller::enter();
        self.top_k_by_key(k, identity(), order)
    }

    /// As [`top_k`](Self::top_k), by `key` of each item. To get their indices too, [`enumerate`](Self::enumerate) first.
    #[track_caller]
    pub fn top_k_by_key(&self, k: usize, key: impl Op<(S::Item,)>, order: Order) -> Result<Buffer<S::Item>> {
        let _caller = Caller::enter();
        self.require_ranks(k)?;
        // SAFETY: the call writes every item before it reads any.
        unsafe { Buffer::written_by(self.device(), k, |output| self.top_k_by_key_into(key, order, output)) }
    }

    /// As [`top_k_by_key`](Self::top_k_by_key), for as many items as `output` holds.
    #[track_caller]
    pub fn top_k_by_key_into<K: Element>(
        &self,
        key: impl Op<(S::Item,), Output = K>,
        order: Order,
        output: &mut Slice<S::Item>,
    ) -> Result<()> {
        let _caller = Caller::enter();
        self.require_ranks(output.len())?;
        self.device().require_same_memory(output.device())?;
        if output.is_empty() {
            return Ok(());
        }
        // SAFETY: the buffers end with this call.
        unsafe {
            with_radix!(R in [u32, u64] for K => {
                let radices = self.clone().map(chain(key, Radix::<K, R>::new(order)));
                if let Some(indices) = radices.first_indices_in_blocks(output.len())? {
                    return self.clone().gather(&indices).write_into(output);
                }
                self.clone().gather(&radices.indices_of_least(output.len())?).write_into(output)?;
                output.on(self.device())?.sort_by_key(key, order)
            }, else self.sorted_scratch(key, order)?.slice(..output.len()).write_into(output))
        }
    }

    /// The item at `index` of [`sorted`](Self::sorted): with half the length, the median.
    ///
    /// Keys of four bytes take up to four reads of the input. With keys of more than eight, everything is
    /// sorted.
    #[doc(alias = "nth_element")]
    #[doc(alias = "select_nth")]
    #[track_caller]
    pub fn nth(&self, index: usize, order: Order) -> Result<Pending<S::Item>> {
        let _caller = Caller::enter();
        self.nth_by_key(index, identity(), order)
    }

    /// As [`nth`](Self::nth), by `key` of each item.
    #[track_caller]
    pub fn nth_by_key<K: Element>(
        &self,
        index: usize,
        key: impl Op<(S::Item,), Output = K>,
        order: Order,
    ) -> Result<Pending<S::Item>> {
        let _caller = Caller::enter();
        self.require_ranks(index.saturating_add(1))?;
        // SAFETY: either form writes the result, and its buffer ends with this call.
        unsafe {
            Pending::written_by(self.device(), |result| {
                with_radix!(R in [u32, u64] for K => {
                    let bracket = self.clone().map(chain(key, Radix::<K, R>::new(order))).settle(index, true)?;
                    self.clone().gather(bracket.iter().map(op!(|bracket: Bracket| bracket.last))).write_into(result)
                }, else self.sorted_scratch(key, order)?.slice(index..=index).write_into(result))
            })
        }
    }

    fn require_ranks(&self, ranks: usize) -> Result<()> {
        self.source()?;
        if ranks <= self.len() {
            Ok(())
        } else {
            Err(Error::OutOfRange { start: 0, end: ranks, len: self.len() })
        }
    }

    /// For keys too long for a radix.
    ///
    /// # Safety
    ///
    /// As for [`Buffer::scratch`]: it is dropped before the public call returns.
    unsafe fn sorted_scratch(&self, key: impl Op<(S::Item,)>, order: Order) -> Result<Buffer<S::Item>> {
        // SAFETY: the sort writes every item, and the caller vouches for the rest.
        let mut sorted = unsafe { Buffer::scratch(self.device(), self.len())? };
        self.sort_by_key_into(key, order, &mut sorted)?;
        Ok(sorted)
    }
}

// Each of these gives a `Buffer::scratch`, which must be dropped before the public call returns.
impl<R: Integer, S: Source<Item = R>> View<'_, S> {
    /// The indices of the least `k` radices in their order, on a GPU whose blocks can hold that many.
    unsafe fn first_indices_in_blocks(&self, k: usize) -> Result<Option<Buffer<u64>>> {
        if self.device().queue().is_none() || k.saturating_mul(self.len()) > MAX_WORK_IN_BLOCKS {
            return Ok(None);
        }
        // SAFETY: the top-k writes every index, and the caller vouches for the rest.
        unsafe {
            let indices = Buffer::scratch(self.device(), k)?;
            let is_done = self.begin(indices.allocation())?.map_or(Ok(false), |call| {
                let to = (call.scratch::<R>(k)?.address(), indices.as_device_ptr().address());
                axis::gpu::top_k_if_few(
                    &call,
                    &Sourced(self.source()?),
                    Lines::one(self.len()),
                    k,
                    Order::Ascending,
                    to,
                )
            })?;
            Ok(is_done.then_some(indices))
        }
    }

    /// The indices of the least `k` radices, from one to all of them. Those of equal radices are in rising order.
    unsafe fn indices_of_least(&self, k: usize) -> Result<Buffer<u64>> {
        let (device, source, len) = (self.device(), self.source()?, self.len());
        let balanced = 1 << (len / k).isqrt().ilog2();
        let batch = self.begin([])?.map(|call| gpu::batch(&call, SourceSize::of::<S>(), len, balanced));
        // SAFETY: every buffer is written before it is read, and the caller vouches for the rest.
        unsafe {
            let Some(batch) = batch else {
                let indices = Buffer::scratch(device, k)?;
                return axis::cpu::indices_of_least(source, Lines::one(len), k, indices.memory())
                    .map(|()| indices);
            };
            if batch < MIN_SAVING || k * batch > len / MIN_SAVING {
                return self.select_least(k);
            }
            let minima = Buffer::<R>::scratch(device, len.div_ceil(batch))?;
            if let Some(call) = self.begin(minima.allocation())? {
                gpu::minima(&call, &Sourced(source), len, batch, minima.as_device_ptr().address())?;
            }
            let (batches, shift, last) = (minima.iter().select_least(k)?, batch.ilog2(), len as u64 - 1);
            let numbers = device.range(0..(k * batch) as u64);
            let starts = batches.iter().gather(numbers.clone().map(op!(|number: u64| number >> shift)));
            let indices = starts
                .zip(numbers)
                .map(op!(|(batch, number): (u64, u64)| batch << shift | number & ((1u64 << shift) - 1)));

            // What a short last batch lacks comes after every real item.
            let most = !R::zeroed();
            let padded = self
                .clone()
                .gather(indices.clone().map(op!(|index: u64| index.min(last))))
                .zip(indices.clone());
            let mut candidates = Buffer::scratch(device, padded.len())?;
            padded
                .map(op!(|(radix, index): (R, u64)| if index > last { most } else { radix }))
                .write_into(&mut candidates)?;
            let mut chosen = Buffer::scratch(device, k)?;
            indices.gather(&candidates.iter().select_least(k)?).write_into(&mut chosen)?;
            Ok(chosen)
        }
    }

    /// The same, from a few reads of all radices.
    unsafe fn select_least(&self, k: usize) -> Result<Buffer<u64>> {
        let device = self.device();
        // SAFETY: exactly `k` items pass the filter, and the caller vouches for the rest.
        let (bracket, mut indices) = unsafe { (self.settle(k - 1, false)?, Buffer::scratch(device, k)?) };
        let is_chosen = op!(|((index, radix), bracket): ((u64, R), Bracket)| {
            (index, (radix < bracket.low as R) | ((radix <= bracket.high as R) & (index <= bracket.last)))
        });
        let brackets = bracket.iter().gather(device.repeat((), self.len()).map(op!(|_: ()| 0u32)));
        drop(
            crate::Filtered::new(self.clone().enumerate().zip(brackets).map(is_chosen))
                .write_into(&mut indices)?,
        );
        Ok(indices)
    }

    /// The bracket that ends with the item of this rank, which is below the length.
    unsafe fn settle(&self, rank: usize, needs_index: bool) -> Result<Buffer<Bracket>> {
        let (source, initial) =
            (self.source()?, Bracket::new(self.len(), 8 * size_of::<R>() as u32, rank, needs_index));
        // SAFETY: the source holds `len` items on this device, and both forms write the result.
        unsafe {
            let result = Buffer::scratch(self.device(), 1)?;
            match self.begin(result.allocation())? {
                Some(call) => gpu::settle(&call, &Sourced(source), initial, result.as_device_ptr())?,
                None => result.memory().set(0, cpu::settle(source, initial)?),
            }
            Ok(result)
        }
    }
}
