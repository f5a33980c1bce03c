//! Running totals.

mod cpu;
mod gpu;

use crate::ops::Add;
use crate::view::Memory;
use crate::{Buffer, Element, Number, Op, Result, Slice, Source, View};

impl<S: Source> View<'_, S> {
    /// For each item, the combination of it and all before it.
    ///
    /// `op` must be associative. It sees only real items and its own results, always with the earlier on
    /// the left. The grouping is fixed by the device and the length, so every run gives the same bits.
    pub fn inclusive_scan(
        &self,
        op: impl Op<(S::Item, S::Item), Output = S::Item>,
    ) -> Result<Buffer<S::Item>> {
        // SAFETY: a scan writes every item.
        unsafe { self.new_output(|output| self.inclusive_scan_into(op, output)) }
    }

    /// As [`inclusive_scan`](Self::inclusive_scan), into an `output` of the same length.
    pub fn inclusive_scan_into(
        &self,
        op: impl Op<(S::Item, S::Item), Output = S::Item>,
        output: &mut Slice<S::Item>,
    ) -> Result<()> {
        // SAFETY: the output is borrowed for writing.
        unsafe { self.scan::<false>(S::Item::zeroed(), op, output) }
    }

    /// For each item, the combination of `initial` and all items before it. Otherwise as
    /// [`inclusive_scan`](Self::inclusive_scan).
    pub fn exclusive_scan(
        &self,
        initial: S::Item,
        op: impl Op<(S::Item, S::Item), Output = S::Item>,
    ) -> Result<Buffer<S::Item>> {
        // SAFETY: a scan writes every item.
        unsafe { self.new_output(|output| self.exclusive_scan_into(initial, op, output)) }
    }

    /// As [`exclusive_scan`](Self::exclusive_scan), into an `output` of the same length.
    pub fn exclusive_scan_into(
        &self,
        initial: S::Item,
        op: impl Op<(S::Item, S::Item), Output = S::Item>,
        output: &mut Slice<S::Item>,
    ) -> Result<()> {
        // SAFETY: the output is borrowed for writing.
        unsafe { self.scan::<true>(initial, op, output) }
    }

    /// The inclusive scan with [`Add`].
    #[doc(alias = "cumsum")]
    pub fn inclusive_sum(&self) -> Result<Buffer<S::Item>>
    where
        S::Item: Number,
    {
        self.inclusive_scan(Add)
    }

    /// The exclusive scan with [`Add`], from zero.
    pub fn exclusive_sum(&self) -> Result<Buffer<S::Item>>
    where
        S::Item: Number,
    {
        self.exclusive_scan(S::Item::zeroed(), Add)
    }

    /// An inclusive scan ignores `initial`.
    ///
    /// # Safety
    ///
    /// The caller may write `output`. The view is either apart from it or just its items.
    unsafe fn scan<const EXCLUSIVE: bool>(
        &self,
        initial: S::Item,
        op: impl Op<(S::Item, S::Item), Output = S::Item>,
        output: &Slice<S::Item>,
    ) -> Result<()> {
        self.require_output(output)?;
        let (source, to): (S, Memory<S::Item>) = (self.source()?, output.memory());
        // SAFETY: both hold `len` items on this device, and both forms read an item before they write it.
        unsafe {
            match self.begin(output.allocation())? {
                Some(call) => gpu::scan::<_, _, EXCLUSIVE>(&call, source, self.len(), initial, op, to),
                None => cpu::scan::<_, _, EXCLUSIVE>(source, self.len(), initial, op, to),
            }
        }
    }
}

impl<T: Element> Slice<T> {
    /// As [`View::inclusive_scan`], in place.
    pub fn inclusive_scan_in_place(&mut self, op: impl Op<(T, T), Output = T>) -> Result<()> {
        // SAFETY: the slice is borrowed for writing, and the view is just its items.
        unsafe { self.iter().scan::<false>(T::zeroed(), op, self) }
    }

    /// As [`View::exclusive_scan`], in place.
    pub fn exclusive_scan_in_place(&mut self, initial: T, op: impl Op<(T, T), Output = T>) -> Result<()> {
        // SAFETY: the slice is borrowed for writing, and the view is just its items.
        unsafe { self.iter().scan::<true>(initial, op, self) }
    }
}
