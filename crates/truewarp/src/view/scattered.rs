use super::{Access, Source, View};
use crate::fault::HostFaults;
use crate::kernel::Dev;
use crate::{Op, cpu};

/// What memory moves for one read at a random address.
pub(crate) const SCATTERED_READ_BYTES: usize = 64;

/// How many items ahead the CPU asks for that read.
const PREFETCH_DISTANCE: usize = 24;

/// A `map` whose operator takes such a read. A GPU's thread then gets fewer items, and the CPU prefetches.
#[derive(Clone, Copy, Debug)]
pub struct Scattered<S, O, A> {
    source: S,
    len: usize,
    op: O,
    address: A,
}

/// Says where on the host an operator will read for an item.
pub trait Locate<T>: Copy + Send + Sync {
    /// That address.
    fn address(&self, item: T) -> u64;
}

impl<T, F: Fn(T) -> u64 + Copy + Send + Sync> Locate<T> for F {
    #[inline(always)]
    fn address(&self, item: T) -> u64 {
        self(item)
    }
}

impl<'a, S: Source> View<'a, S> {
    /// As `map`, with `address` to [`Locate`] what `op` reads.
    pub(crate) fn map_scattered<O, A>(self, op: O, address: A) -> View<'a, Scattered<S, O, A>> {
        let len = self.len;
        self.adapt(|source| Scattered { source, len, op, address })
    }
}

impl<S: Source, O: Op<(S::Item,)>, A: Locate<S::Item>> Source for Scattered<S, O, A> {
    type Item = O::Output;
    type Params = (S::Params, O::Captures);

    const WIDEST: usize = S::WIDEST;
    const LOADED: usize = S::LOADED + SCATTERED_READ_BYTES;

    fn params(&self) -> Self::Params {
        (self.source.params(), self.op.captures())
    }

    fn is_aligned(&self, width: usize) -> bool {
        self.source.is_aligned(width)
    }

    #[inline(always)]
    unsafe fn get(&self, index: usize, faults: &HostFaults) -> O::Output {
        // SAFETY: the inner source has the same length, and both indices are below it.
        unsafe {
            // An item that is itself looked up costs too much to compute twice.
            if S::LOADED <= SCATTERED_READ_BYTES && index + PREFETCH_DISTANCE < self.len {
                // The consumer may never reach that item, so its faults do not count.
                let later = self.source.get(index + PREFETCH_DISTANCE, &HostFaults::ignored());
                cpu::prefetch(self.address.address(later));
            }
            self.op.call((self.source.get(index, faults),))
        }
    }

    fn read(&self, (params, captures): Dev<Self::Params>, access: Access) -> Vec<Dev<O::Output>> {
        let items = self.source.read(params, access);
        access.each(&|item| self.op.trace(captures, (items[item],)))
    }
}
