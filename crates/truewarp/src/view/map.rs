use super::{Access, BATCH, Source, View};
use crate::fault::{self, HostFaults};
use crate::kernel::Dev;
use crate::{Number, Op, Scalar, op};

/// The source of [`View::map`].
#[derive(Clone, Copy, Debug)]
pub struct Map<S, O> {
    source: S,
    op: O,
}

impl<S, O> Map<S, O> {
    pub(crate) fn new(source: S, op: O) -> Map<S, O> {
        Map { source, op }
    }

    pub(crate) fn inner(&self) -> &S {
        &self.source
    }
}

impl<'a, S: Source> View<'a, S> {
    /// `op` of each item.
    pub fn map<O: Op<(S::Item,)>>(self, op: O) -> View<'a, Map<S, O>> {
        let is_readable = self.device.require_captures(&op);
        self.requiring(is_readable).adapt(|source| Map { source, op })
    }

    /// Each item `as U`.
    pub fn cast<U: Number>(self) -> View<'a, impl Source<Item = U> + use<S, U>>
    where
        S::Item: Scalar,
    {
        self.map(op!(|item: S::Item| item as U))
    }
}

impl<S: Source, O: Op<(S::Item,)>> Source for Map<S, O> {
    type Item = O::Output;
    type Params = (S::Params, O::Captures);

    const WIDEST: usize = S::WIDEST;
    const LOADED: usize = S::LOADED + O::LOADED;
    const HAS_SPECIAL_ENDS: bool = S::HAS_SPECIAL_ENDS;
    const PREFERS_BATCHES: bool = S::PREFERS_BATCHES;

    fn params(&self) -> Self::Params {
        (self.source.params(), self.op.captures())
    }

    fn is_aligned(&self, width: usize) -> bool {
        self.source.is_aligned(width)
    }

    #[inline(always)]
    unsafe fn get(&self, index: usize, faults: &HostFaults) -> O::Output {
        // SAFETY: the inner source has the same length.
        let item = unsafe { self.source.get(index, faults) };
        if const { O::BORROWS } && faults.are_ignored() {
            return fault::ignoring_reads(|| self.op.call((item,)));
        }
        self.op.call((item,))
    }

    #[inline(always)]
    unsafe fn get_inner(&self, index: usize, faults: &HostFaults) -> O::Output {
        // SAFETY: the inner source has the same length.
        self.op.call((unsafe { self.source.get_inner(index, faults) },))
    }

    #[inline(always)]
    unsafe fn get_batch(&self, first: usize, faults: &HostFaults) -> [O::Output; BATCH] {
        // SAFETY: the inner source has the same length.
        unsafe { self.source.get_batch(first, faults) }.map(|item| self.op.call((item,)))
    }

    fn read(&self, (params, captures): Dev<Self::Params>, access: Access) -> Vec<Dev<O::Output>> {
        let items = self.source.read(params, access);
        access.each(&|item| self.op.trace(captures, (items[item],)))
    }
}
