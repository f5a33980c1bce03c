//! Running totals that start again with each segment, or each run of equal keys.

mod cpu;
pub(super) mod gpu;

use super::accumulate::{Round, Widen};
use super::{Segments, identity};
use crate::bitmap::Bitmap;
use crate::ops::Add;
use crate::{Along, Buffer, Element, Integer, IntoView, Op, Result, Slice, Source, View, op};

impl<'a, S: Source> View<'a, S> {
    /// [`inclusive_scan`](Self::inclusive_scan) of each segment on its own.
    ///
    /// Items before the first offset are scanned as one more segment, and so are those from the last offset on.
    #[track_caller]
    pub fn segmented_inclusive_scan(
        &self,
        segments: &Segments<'_, impl Source<Item: Integer>>,
        op: impl Op<(S::Item, S::Item), Output = S::Item>,
    ) -> Result<Buffer<S::Item>> {
        require_room_for_flags::<S::Item>()?;
        // SAFETY: a scan writes every item.
        unsafe { self.new_output(|output| self.segmented_inclusive_scan_into(segments, op, output)) }
    }

    /// As [`segmented_inclusive_scan`](Self::segmented_inclusive_scan), into an `output` as long as the view.
    #[track_caller]
    pub fn segmented_inclusive_scan_into(
        &self,
        segments: &Segments<'_, impl Source<Item: Integer>>,
        op: impl Op<(S::Item, S::Item), Output = S::Item>,
        output: &mut Slice<S::Item>,
    ) -> Result<()> {
        self.scan_segments::<false>(segments, S::Item::zeroed(), op, output)
    }

    /// [`exclusive_scan`](Self::exclusive_scan) of each segment on its own, each from `initial`. Otherwise as
    /// [`segmented_inclusive_scan`](Self::segmented_inclusive_scan).
    #[track_caller]
    pub fn segmented_exclusive_scan(
        &self,
        segments: &Segments<'_, impl Source<Item: Integer>>,
        initial: S::Item,
        op: impl Op<(S::Item, S::Item), Output = S::Item>,
    ) -> Result<Buffer<S::Item>> {
        require_room_for_flags::<S::Item>()?;
        // SAFETY: a scan writes every item.
        unsafe { self.new_output(|output| self.segmented_exclusive_scan_into(segments, initial, op, output)) }
    }

    /// As [`segmented_exclusive_scan`](Self::segmented_exclusive_scan), into an `output` as long as the view.
    #[track_caller]
    pub fn segmented_exclusive_scan_into(
        &self,
        segments: &Segments<'_, impl Source<Item: Integer>>,
        initial: S::Item,
        op: impl Op<(S::Item, S::Item), Output = S::Item>,
        output: &mut Slice<S::Item>,
    ) -> Result<()> {
        self.scan_segments::<true>(segments, initial, op, output)
    }

    /// Takes the items as keys, and gives the [`inclusive_scan`](Self::inclusive_scan) of `values` within each run
    /// of equal ones. Keys are compared as in [`unique`](Self::unique). There must be a value for each.
    #[track_caller]
    pub fn inclusive_scan_by_key<V: Element>(
        &self,
        values: impl IntoView<'a, Source: Source<Item = V>>,
        op: impl Op<(V, V), Output = V>,
    ) -> Result<Buffer<V>> {
        require_room_for_flags::<V>()?;
        // SAFETY: a scan writes every item.
        unsafe { self.new_output(|output| self.inclusive_scan_by_key_into(values, op, output)) }
    }

    /// As [`inclusive_scan_by_key`](Self::inclusive_scan_by_key), into an `output` of the same length.
    #[track_caller]
    pub fn inclusive_scan_by_key_into<V: Element>(
        &self,
        values: impl IntoView<'a, Source: Source<Item = V>>,
        op: impl Op<(V, V), Output = V>,
        output: &mut Slice<V>,
    ) -> Result<()> {
        self.values_with_heads(values.into_view()).scan_from_heads::<false, _>(V::zeroed(), op, output)
    }

    /// As [`inclusive_scan_by_key`](Self::inclusive_scan_by_key), with the
    /// [`exclusive_scan`](Self::exclusive_scan) of each run from `initial`.
    #[track_caller]
    pub fn exclusive_scan_by_key<V: Element>(
        &self,
        values: impl IntoView<'a, Source: Source<Item = V>>,
        initial: V,
        op: impl Op<(V, V), Output = V>,
    ) -> Result<Buffer<V>> {
        require_room_for_flags::<V>()?;
        // SAFETY: a scan writes every item.
        unsafe { self.new_output(|output| self.exclusive_scan_by_key_into(values, initial, op, output)) }
    }

    /// As [`exclusive_scan_by_key`](Self::exclusive_scan_by_key), into an `output` of the same length.
    #[track_caller]
    pub fn exclusive_scan_by_key_into<V: Element>(
        &self,
        values: impl IntoView<'a, Source: Source<Item = V>>,
        initial: V,
        op: impl Op<(V, V), Output = V>,
        output: &mut Slice<V>,
    ) -> Result<()> {
        self.values_with_heads(values.into_view()).scan_from_heads::<true, _>(initial, op, output)
    }

    fn values_with_heads<V: Source>(
        &self,
        values: View<'a, V>,
    ) -> View<'a, impl Source<Item = (V::Item, bool)> + use<S, V>> {
        let drop_key = op!(|((_, is_head), value): ((S::Item, bool), V::Item)| (value, is_head));
        self.clone().with_run_heads().zip(values).map(drop_key)
    }

    #[track_caller]
    fn scan_segments<const EXCLUSIVE: bool>(
        &self,
        segments: &Segments<'_, impl Source<Item: Integer>>,
        initial: S::Item,
        op: impl Op<(S::Item, S::Item), Output = S::Item>,
        output: &mut Slice<S::Item>,
    ) -> Result<()> {
        self.require_output(output)?;
        let of_rows = |rows: Along<S>, _| {
            // Only the path for offsets takes larger items.
            super::require_stageable::<S::Item>("a scan along an axis").ok()?;
            Some(if const { EXCLUSIVE } {
                rows.exclusive_scan_into(initial, op, output)
            } else {
                rows.inclusive_scan_into(op, output)
            })
        };
        if let Some(done) = segments.as_all_rows(self, of_rows) {
            return done;
        }
        // SAFETY: it is dropped here. It has a bit for each offset, as those are at most the length, and nothing reads
        // it while they are set.
        let heads = unsafe {
            let heads = Bitmap::scratch(self.device(), self.len() + 1)?;
            let offsets = segments.offsets_within(self.device(), self.len());
            offsets.for_each(heads.claim(), None, heads.updated())?;
            heads
        };
        self.clone()
            .zip(heads.with_first_set().first(self.len()))
            .scan_from_heads::<EXCLUSIVE, _>(initial, op, output)
    }
}

/// Each item comes with whether it is a head, as the first is.
impl<T: Element, S: Source<Item = (T, bool)>> View<'_, S> {
    /// An inclusive scan ignores `initial`.
    #[track_caller]
    fn scan_from_heads<const EXCLUSIVE: bool, O: Op<(T, T), Output = T>>(
        &self,
        initial: T,
        op: O,
        output: &mut Slice<T>,
    ) -> Result<()> {
        if const { O::ADDS_HALVES } {
            let widen = Widen;
            let terms = self.clone().map(op!(|(item, is_head): (T, bool)| (widen.call((item,)), is_head)));
            return terms.scan_from_heads_then::<EXCLUSIVE, _>(
                Widen.call((initial,)),
                Add,
                Round::NEAREST,
                output,
            );
        }
        self.scan_from_heads_then::<EXCLUSIVE, _>(initial, op, identity(), output)
    }

    /// Writes `finish` of each running total.
    #[track_caller]
    fn scan_from_heads_then<const EXCLUSIVE: bool, F: Op<(T,)>>(
        &self,
        initial: T,
        op: impl Op<(T, T), Output = T>,
        finish: F,
        output: &mut Slice<F::Output>,
    ) -> Result<()> {
        self.require_output(output)?;
        require_room_for_flags::<T>()?;
        let (source, to) = (self.source()?, output.memory());
        // SAFETY: both hold `len` items on this device, and the borrows keep them apart.
        unsafe {
            match self.begin(output.allocation())? {
                Some(call) => {
                    super::scan::on_gpu(source, EXCLUSIVE.then_some(initial), op, finish, to, &|scan| {
                        gpu::scan(&call, scan, self.len(), None)
                    })
                }
                None => cpu::scan::<_, _, EXCLUSIVE>(source, self.len(), initial, op, finish, to),
            }
        }
    }
}

#[track_caller]
fn require_room_for_flags<T: Element>() -> Result<()> {
    super::require_combinable::<(T, bool)>("a segmented scan, which adds a flag to each item,")
}
