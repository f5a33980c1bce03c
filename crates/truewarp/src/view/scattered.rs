use super::{Access, Source, View};
use crate::fault::HostFaults;
use crate::kernel::Dev;

/// What memory moves for one read at a random address.
pub(crate) const SCATTERED_READ_BYTES: usize = 64;

/// Tells the tuning that each item takes such a read, so that a thread gets fewer of them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scattered<S>(S);

impl<'a, S: Source> View<'a, S> {
    pub(crate) fn scattered(self) -> View<'a, Scattered<S>> {
        self.adapt(Scattered)
    }
}

impl<S: Source> Source for Scattered<S> {
    type Item = S::Item;
    type Params = S::Params;

    const WIDEST: usize = S::WIDEST;
    const LOADED: usize = S::LOADED + SCATTERED_READ_BYTES;

    fn params(&self) -> S::Params {
        self.0.params()
    }

    fn is_aligned(&self, width: usize) -> bool {
        self.0.is_aligned(width)
    }

    #[inline(always)]
    unsafe fn get(&self, index: usize, faults: &HostFaults) -> S::Item {
        // SAFETY: the inner source has the same length.
        unsafe { self.0.get(index, faults) }
    }

    fn read(&self, params: Dev<S::Params>, access: Access) -> Vec<Dev<S::Item>> {
        self.0.read(params, access)
    }
}
