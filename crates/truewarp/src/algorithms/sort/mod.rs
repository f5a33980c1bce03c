//! Stable radix sorts.
//!
//! Every form is one algorithm: move items from a source to storage, in the order of an unsigned radix
//! that an operator computes from each.

mod cpu;
mod gpu;
mod histogram;
mod key;
mod pass;

pub use key::{Order, SortKey};

use super::{identity, key_of, require_stageable};
use crate::__support::host::cast;
use crate::compose::chain;
use crate::gpu::Allocation;
use crate::view::{Storage, Zip};
use crate::{Buffer, Element, Error, Integer, IntoView, Op, Result, Slice, Source, View};

/// Whether a sort reads the storage that it writes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Placement {
    InPlace,
    Apart,
}

impl<T: Element> Slice<T> {
    /// Sorts in ascending order.
    ///
    /// Like every sort here, it is stable, puts NaNs last, treats the two zeros as equal and keeps every
    /// value's bits. It takes scratch of the size of the data, and from 4 MiB of it, under 5% more.
    pub fn sort(&mut self) -> Result<()>
    where
        T: SortKey,
    {
        self.sort_by_key(identity(), Order::Ascending)
    }

    /// Sorts in descending order. Equal keys keep their order, and NaNs are still last.
    pub fn sort_descending(&mut self) -> Result<()>
    where
        T: SortKey,
    {
        self.sort_by_key(identity(), Order::Descending)
    }

    /// Sorts by `key` of each item, which is computed anew wherever it is needed.
    pub fn sort_by_key(&mut self, key: impl Op<(T,), Output: SortKey>, order: Order) -> Result<()> {
        // SAFETY: the slice is borrowed for writing, and the view is just its items.
        unsafe { self.iter().sort_to(self.memory(), self.allocation(), key, order, Placement::InPlace) }
    }

    /// Sorts these keys, and moves each of `values`, of which there must be as many, with its key.
    pub fn sort_pairs<V: Element>(&mut self, values: &mut Slice<V>, order: Order) -> Result<()>
    where
        T: SortKey,
    {
        let (pairs, storage) = (self.iter().zip(&*values), Zip(self.memory(), values.memory()));
        let writes = self.allocation().into_iter().chain(values.allocation());
        // SAFETY: both slices are borrowed for writing, and `zip` checks their lengths and devices.
        unsafe { pairs.sort_to(storage, writes, key_of(), order, Placement::InPlace) }
    }
}

impl<'a, S: Source> View<'a, S> {
    /// The items in a new buffer, sorted as by [`Slice::sort`].
    pub fn sorted(&self, order: Order) -> Result<Buffer<S::Item>>
    where
        S::Item: SortKey,
    {
        // SAFETY: a sort writes every item before it reads any.
        unsafe { self.new_output(|output| self.sort_into(order, output)) }
    }

    /// Writes the items in sorted order to `output`, which must be as long.
    pub fn sort_into(&self, order: Order, output: &mut Slice<S::Item>) -> Result<()>
    where
        S::Item: SortKey,
    {
        self.sort_by_key_into(identity(), order, output)
    }

    /// As [`Slice::sort_by_key`], into an `output` of the same length.
    pub fn sort_by_key_into(
        &self,
        key: impl Op<(S::Item,), Output: SortKey>,
        order: Order,
        output: &mut Slice<S::Item>,
    ) -> Result<()> {
        self.require_output(output)?;
        // SAFETY: the output was just checked, and is borrowed for writing.
        unsafe { self.sort_to(output.memory(), output.allocation(), key, order, Placement::Apart) }
    }

    /// As [`Slice::sort_pairs`], into outputs of the same length.
    pub fn sort_pairs_into<V: Element>(
        &self,
        values: impl IntoView<'a, Source: Source<Item = V>>,
        order: Order,
        sorted_keys: &mut Slice<S::Item>,
        sorted_values: &mut Slice<V>,
    ) -> Result<()>
    where
        S::Item: SortKey,
    {
        let pairs = self.clone().zip(values);
        pairs.require_output(sorted_keys)?;
        pairs.require_output(sorted_values)?;
        let storage = Zip(sorted_keys.memory(), sorted_values.memory());
        let writes = sorted_keys.allocation().into_iter().chain(sorted_values.allocation());
        // SAFETY: the outputs were just checked, and are borrowed for writing.
        unsafe { pairs.sort_to(storage, writes, key_of(), order, Placement::Apart) }
    }

    /// The indices that would sort the items, equal ones in their first order.
    pub fn argsort(&self, order: Order) -> Result<Buffer<u64>>
    where
        S::Item: SortKey,
    {
        // SAFETY: a sort writes every item before it reads any.
        unsafe { self.new_output(|indices| self.argsort_into(order, indices)) }
    }

    /// As [`argsort`](Self::argsort), into `indices` of any integer type that can hold them all.
    /// Narrower ones are faster.
    pub fn argsort_into<I: Integer>(&self, order: Order, indices: &mut Slice<I>) -> Result<()>
    where
        S::Item: SortKey,
    {
        self.require_output(indices)?;
        let last = self.len().saturating_sub(1);
        if cast::<I, i128>(cast(last)) != last as i128 {
            return Err(Error::Unsupported(format!(
                "`{}` cannot hold the index {last}",
                std::any::type_name::<I>()
            )));
        }
        let positions = self.device().range(0..self.len() as u64).cast::<I>();
        // SAFETY: a sort writes every item before it reads any.
        unsafe { self.new_output(|keys| self.sort_pairs_into(positions, order, keys, indices)) }.map(drop)
    }

    /// # Safety
    ///
    /// `output` holds `len` items on this device, lies in `writes`, and may be written. If the sort is
    /// in place, the view is just those items; otherwise it reads none of them.
    unsafe fn sort_to<'s, K: SortKey, O: Op<(S::Item,), Output = K>>(
        &'s self,
        output: impl Storage<Item = S::Item>,
        writes: impl IntoIterator<Item = &'s Allocation>,
        key: O,
        order: Order,
        placement: Placement,
    ) -> Result<()> {
        let radix = chain(key, K::radix(order));
        // SAFETY: passed on to the caller.
        unsafe { self.sort_by_radix(output, writes, radix, size_of::<K::Radix>(), placement) }
    }

    /// Writes the items to `output`, ordered by a `radix` that lies within its low `bytes`, at least one.
    pub(crate) fn sort_by_low_bytes_into(
        &self,
        radix: impl Op<(S::Item,), Output = u32>,
        bytes: usize,
        output: &mut Slice<S::Item>,
    ) -> Result<()> {
        self.require_output(output)?;
        // SAFETY: the output was just checked, and is borrowed for writing.
        unsafe { self.sort_by_radix(output.memory(), output.allocation(), radix, bytes, Placement::Apart) }
    }

    /// # Safety
    ///
    /// As for [`sort_to`](Self::sort_to).
    unsafe fn sort_by_radix<'s>(
        &'s self,
        output: impl Storage<Item = S::Item>,
        writes: impl IntoIterator<Item = &'s Allocation>,
        radix: impl Op<(S::Item,), Output: Integer>,
        bytes: usize,
        placement: Placement,
    ) -> Result<()> {
        let source = self.source()?;
        require_stageable::<S::Item>("a sort")?;
        if self.is_empty() {
            return Ok(());
        }
        // SAFETY: passed on to the caller.
        unsafe {
            match self.begin(writes)? {
                Some(call) => gpu::sort(&call, source, self.len(), radix, bytes, output, placement),
                None => cpu::sort(source, self.len(), radix, bytes, output, placement),
            }
        }
    }
}
