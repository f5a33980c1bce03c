use std::ops::RangeBounds;

use super::{Access, BATCH, Source, View};
use crate::error::range_within;
use crate::fault::HostFaults;
use crate::kernel::Dev;

/// The source of [`View::slice`].
#[derive(Clone, Copy, Debug)]
pub struct Part<S> {
    source: S,
    start: usize,
}

impl<'a, S: Source> View<'a, S> {
    /// Some of the items. A bad range is reported by whatever consumes the view.
    #[doc(alias = "take")]
    #[doc(alias = "skip")]
    pub fn slice(self, range: impl RangeBounds<usize>) -> View<'a, Part<S>> {
        let range = range_within(range, self.len);
        let (start, len) = range.as_ref().map_or((0, 0), |range| (range.start, range.len()));
        View { len, ..self.requiring(range.map(drop)).adapt(|source| Part { source, start }) }
    }
}

impl<S: Source> Source for Part<S> {
    type Item = S::Item;
    type Params = (S::Params, u64);

    const WIDEST: usize = S::WIDEST;
    const LOADED: usize = S::LOADED;
    const HAS_SPECIAL_ENDS: bool = S::HAS_SPECIAL_ENDS;
    const PREFERS_BATCHES: bool = S::PREFERS_BATCHES;

    fn params(&self) -> Self::Params {
        (self.source.params(), self.start as u64)
    }

    fn is_aligned(&self, width: usize) -> bool {
        self.start.is_multiple_of(width) && self.source.is_aligned(width)
    }

    #[inline(always)]
    unsafe fn get(&self, index: usize, faults: &HostFaults) -> S::Item {
        // SAFETY: the part lies within the inner source.
        unsafe { self.source.get(self.start + index, faults) }
    }

    #[inline(always)]
    unsafe fn get_inner(&self, index: usize, faults: &HostFaults) -> S::Item {
        // SAFETY: what is not an end of the part is not an end of the inner source.
        unsafe { self.source.get_inner(self.start + index, faults) }
    }

    #[inline(always)]
    unsafe fn get_batch(&self, first: usize, faults: &HostFaults) -> [S::Item; BATCH] {
        // SAFETY: the part lies within the inner source.
        unsafe { self.source.get_batch(self.start + first, faults) }
    }

    fn read(&self, (params, start): Dev<Self::Params>, access: Access) -> Vec<Dev<S::Item>> {
        self.source.read(params, Access { first: start + access.first, ..access })
    }
}
