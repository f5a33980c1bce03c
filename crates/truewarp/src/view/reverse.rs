use super::{Access, Source, View};
use crate::fault::HostFaults;
use crate::kernel::Dev;

/// The source of [`View::rev`].
#[derive(Clone, Copy, Debug)]
pub struct Reverse<S> {
    source: S,
    len: usize,
}

impl<'a, S: Source> View<'a, S> {
    /// The items from last to first.
    #[doc(alias = "reverse")]
    pub fn rev(self) -> View<'a, Reverse<S>> {
        let len = self.len;
        self.adapt(|source| Reverse { source, len })
    }
}

impl<S: Source> Source for Reverse<S> {
    type Item = S::Item;
    type Params = (S::Params, u64);

    const WIDEST: usize = S::WIDEST;
    const LOADED: usize = S::LOADED;

    fn params(&self) -> Self::Params {
        (self.source.params(), self.len as u64)
    }

    fn is_aligned(&self, width: usize) -> bool {
        self.len.is_multiple_of(width) && self.source.is_aligned(width)
    }

    #[inline(always)]
    unsafe fn get(&self, index: usize, faults: &HostFaults) -> S::Item {
        // SAFETY: the mirror of an index below `len` is below `len`.
        unsafe { self.source.get(self.len - 1 - index, faults) }
    }

    fn read(&self, (params, len): Dev<Self::Params>, access: Access) -> Vec<Dev<S::Item>> {
        let first = len - access.first - u64::from(access.count());
        let items = self.source.read(params, Access { first, is_past_start: false, ..access });
        access.each(&|item| items[items.len() - 1 - item])
    }
}
