//! Keeping some of the items, in order.

mod best;
mod cpu;
mod gpu;
mod partition;

use super::accumulate::{Round, Widen};
use super::adjacent::LEFT;
use super::require_stageable;
use crate::caller::Caller;
use crate::compose::Zero;
use crate::erased::Sourced;
use crate::gpu::Region;
use crate::kernel::{Dev, DevicePtr, Maybe};
use crate::ops::Add;
use crate::view::{Storage, Unzip, Zip};
use crate::{
    Buffer, Device, Element, Filtered, IntoView, Number, Op, Pending, Result, Scalar, Slice, Source,
    Summable, View, op,
};

impl<'a, S: Source> View<'a, S> {
    /// The items that pass `test`.
    #[doc(alias = "select_if")]
    #[doc(alias = "copy_if")]
    pub fn filter<O>(self, test: O) -> Filtered<'a, impl Source<Item = (S::Item, bool)> + use<S, O>>
    where
        O: Op<(S::Item,), Output = bool>,
    {
        self.all_kept().filter(test)
    }

    /// The items whose flag is set. There must be a flag for each.
    #[doc(alias = "flagged")]
    pub fn select<V: IntoView<'a, Source: Source<Item = bool>>>(
        self,
        flags: V,
    ) -> Filtered<'a, Zip<S, V::Source>> {
        Filtered { flagged: self.zip(flags) }
    }

    /// The first item of each run of equal ones.
    ///
    /// Items are compared scalar by scalar with `==`, so every NaN starts a run and padding is ignored.
    #[doc(alias = "dedup")]
    pub fn unique(self) -> Filtered<'a, impl Source<Item = (S::Item, bool)> + use<S>> {
        self.unique_by(op!(|a: S::Item, b: S::Item| a == b))
    }

    /// The first item, and each for which `same(the one before it, item)` is false.
    pub fn unique_by<O>(self, same: O) -> Filtered<'a, impl Source<Item = (S::Item, bool)> + use<S, O>>
    where
        O: Op<(S::Item, S::Item), Output = bool>,
    {
        let starts_run = op!(|(item, before, exists): (S::Item, S::Item, bool)| {
            (item, !(exists && same.call((before, item))))
        });
        Filtered { flagged: self.with_neighbours::<LEFT>().map(starts_run) }
    }

    /// Takes the items as keys, and keeps the first of each run of equal ones with its one of `values`. Keys are
    /// compared as in [`unique`](Self::unique). There must be a value for each.
    #[expect(clippy::type_complexity, reason = "an alias cannot name an `impl`")]
    pub fn unique_by_key<V: Source>(
        self,
        values: impl IntoView<'a, Source = V>,
    ) -> Filtered<'a, impl Source<Item = ((S::Item, V::Item), bool)>> {
        let pair = op!(|((key, is_head), value): ((S::Item, bool), V::Item)| ((key, value), is_head));
        Filtered { flagged: self.with_run_heads().zip(values).map(pair) }
    }

    /// Each item, and whether it is the first of a run of equal ones.
    pub(super) fn with_run_heads(self) -> View<'a, impl Source<Item = (S::Item, bool)> + use<S>> {
        self.unique().flagged
    }

    /// Writes each item to the one of `outputs`, if any, that its flags name. The result is each output's count.
    ///
    /// # Safety
    ///
    /// At most one flag of an item is set. Each output holds as many items as it says, on this device, and is among
    /// the `writes` that the caller may make. `C` is `PARTS` times `u64`.
    unsafe fn split<'s, D: Storage, C: Element, const PARTS: usize>(
        &'s self,
        outputs: [(D, usize); PARTS],
        writes: &[Option<Region<'s>>],
    ) -> Result<Pending<C>>
    where
        S: Source<Item = (D::Item, [bool; PARTS])>,
    {
        let source = self.source()?;
        require_stageable::<D::Item>("a filter")?;
        if self.is_empty() {
            return Pending::known(self.device(), C::zeroed());
        }
        // SAFETY: the source holds `len` items on this device, and both forms write the counts.
        unsafe {
            Pending::<C>::written_by(self.device(), |counts| {
                match self.begin(writes.iter().flatten().copied().chain(counts.as_count()))? {
                    Some(call) => gpu::split(
                        &call,
                        &Sourced(source),
                        self.len(),
                        &outputs
                            .map(|(output, capacity)| (Sourced(output), capacity))
                            .each_ref()
                            .map(|(output, capacity)| (output as _, *capacity)),
                        DevicePtr::new(counts.as_device_ptr().address()),
                    ),
                    None => cpu::split(source, self.len(), outputs)
                        .map(|totals| counts.memory().host_ptr().cast::<[u64; PARTS]>().write(totals)),
                }
            })
        }
    }
}

impl<'a, T: Element, S: Source<Item = (T, bool)>> Filtered<'a, S> {
    /// The same, consumed on another stream of the same GPU.
    pub fn on(self, stream: &Device) -> Self {
        Filtered { flagged: self.flagged.on(stream) }
    }

    /// Those of the kept items that also pass `test`.
    pub fn filter<O>(self, test: O) -> Filtered<'a, impl Source<Item = (T, bool)> + use<T, S, O>>
    where
        O: Op<(T,), Output = bool>,
    {
        let narrow = op!(|(item, kept): (T, bool)| (item, kept && test.call((item,))));
        Filtered { flagged: self.flagged.map(narrow) }
    }

    /// `op` of each kept item. It never sees the others.
    pub fn map<O: Op<(T,)>>(
        self,
        op: O,
    ) -> Filtered<'a, impl Source<Item = (O::Output, bool)> + use<T, S, O>> {
        let if_kept = op!(|(item, kept): (T, bool)| {
            (if kept { op.call((item,)) } else { Zero::<O::Output>::VALUE }, kept)
        });
        Filtered { flagged: self.flagged.map(if_kept) }
    }

    /// Each kept item `as U`.
    pub fn cast<U: Number>(self) -> Filtered<'a, impl Source<Item = (U, bool)> + use<T, S, U>>
    where
        T: Scalar,
    {
        Filtered { flagged: self.flagged.map(op!(|(item, kept): (T, bool)| (item as U, kept))) }
    }

    /// The kept items, in a new buffer. Waits, to learn how many there are.
    #[track_caller]
    pub fn collect(&self) -> Result<Buffer<T>> {
        let _caller = Caller::enter();
        self.flagged.source()?;
        // SAFETY: `write_into` writes as many items as it says.
        unsafe { self.flagged.collect_some(self.flagged.len(), |kept| self.write_into(kept)) }
    }

    /// The kept items, on the host. Waits.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let _caller = Caller::enter();
        self.collect()?.to_vec()
    }

    /// Writes the kept items to the start of `output` and gives their number, with no wait.
    ///
    /// The rest of `output` is left alone. If it is too short, that is
    /// [`Fault::OutputTooShort`](crate::Fault::OutputTooShort).
    #[track_caller]
    pub fn write_into(&self, output: &mut Slice<T>) -> Result<Pending<u64>> {
        let _caller = Caller::enter();
        self.flagged.source()?;
        self.flagged.device().require_same_memory(output.device())?;
        // SAFETY: the output is on this device, and borrowed for writing.
        unsafe { self.write_columns(output.memory(), output.len(), &[output.allocation()]) }
    }

    /// Each part of the kept items, which are tuples, in a new buffer. Waits, to learn how many there are.
    #[track_caller]
    pub fn unzip(&self) -> Result<T::Buffers>
    where
        T: Unzip,
    {
        let _caller = Caller::enter();
        T::unzip_kept(self)
    }

    /// # Safety
    ///
    /// The columns hold `capacity` items on this device, and are the `writes` that the caller may make.
    pub(crate) unsafe fn write_columns(
        &self,
        columns: impl Storage<Item = T>,
        capacity: usize,
        writes: &[Option<Region>],
    ) -> Result<Pending<u64>> {
        let one_part = self.flagged.clone().map(op!(|(item, kept): (T, bool)| (item, [kept])));
        // SAFETY: passed on to the caller.
        unsafe { one_part.split([(columns, capacity)], writes) }
    }

    /// Whether any kept item passes `test`, as [`View::any`] gives it.
    pub fn any(&self, test: impl Op<(T,), Output = bool>) -> Result<Pending<bool, u64>> {
        self.flagged.any(op!(|(item, kept): (T, bool)| kept && test.call((item,))))
    }

    /// Whether all kept items pass `test`, as [`View::all`] gives it.
    pub fn all(&self, test: impl Op<(T,), Output = bool>) -> Result<Pending<bool, u64>> {
        self.flagged.all(op!(|(item, kept): (T, bool)| !kept || test.call((item,))))
    }

    /// The number of kept items.
    pub fn count(&self) -> Result<Pending<u64>> {
        self.flagged.count(op!(|(_, kept): (T, bool)| kept))
    }

    /// As [`View::sum`], of the kept items.
    #[track_caller]
    pub fn sum(&self) -> Result<Pending<T>>
    where
        T: Summable,
    {
        self.flagged
            .clone()
            .map(op!(|(item, kept): (T, bool)| if kept { item } else { Zero::<T>::VALUE }))
            .sum()
    }

    /// As [`View::reduce`], of the kept items.
    #[track_caller]
    pub fn reduce<O: Op<(T, T), Output = T>>(&self, initial: T, op: O) -> Result<Pending<T>> {
        if const { O::ADDS_HALVES } {
            return self.clone().map(Widen).reduce_then(Widen.call((initial,)), Add, Round::NEAREST);
        }
        self.reduce_then(initial, op, super::identity())
    }

    #[track_caller]
    fn reduce_then<F: Op<(T,)>>(
        &self,
        initial: T,
        op: impl Op<(T, T), Output = T>,
        finish: F,
    ) -> Result<Pending<F::Output>> {
        let op = OfKept(op);
        let after_initial = op!(|total: (T, bool)| finish.call((op.call(((initial, true), total)).0,)));
        self.flagged.reduce_then(op, after_initial, Ok(finish.call((initial,))))
    }
}

impl<A: Element, B: Element, S: Source<Item = ((A, B), bool)>> Filtered<'_, S> {
    /// As [`write_into`](Self::write_into), with the halves of each pair going to two outputs of one length.
    #[track_caller]
    pub fn unzip_into(&self, first: &mut Slice<A>, second: &mut Slice<B>) -> Result<Pending<u64>> {
        let _caller = Caller::enter();
        self.flagged.require_paired_outputs(first, second)?;
        let writes = [first.allocation(), second.allocation()];
        // SAFETY: both outputs are on this device, as long, and borrowed for writing.
        unsafe { self.write_columns(Zip(first.memory(), second.memory()), first.len(), &writes) }
    }
}

/// An operator on flagged items that passes over those that are not kept.
#[derive(Clone, Copy)]
struct OfKept<O>(O);

// SAFETY: both forms apply `O` when both items are kept, and otherwise choose the same one.
unsafe impl<T: Element, O: Op<(T, T), Output = T>> Op<((T, bool), (T, bool))> for OfKept<O> {
    type Output = (T, bool);
    type Captures = O::Captures;

    const COMMUTATIVE: bool = O::COMMUTATIVE;

    fn captures(&self) -> O::Captures {
        self.0.captures()
    }

    #[inline(always)]
    fn call(&self, (a, b): ((T, bool), (T, bool))) -> (T, bool) {
        match (a.1, b.1) {
            (true, true) => (self.0.call((a.0, b.0)), true),
            (true, false) => a,
            (false, _) => b,
        }
    }

    fn trace(&self, captures: Dev<O::Captures>, (a, b): Dev<((T, bool), (T, bool))>) -> Dev<(T, bool)> {
        let [a, b] = [a, b].map(|(value, present)| Maybe { value, present });
        let both = a.then_maybe(b, |a, b| self.0.trace(captures, (a, b)));
        (both.value, both.present)
    }
}
