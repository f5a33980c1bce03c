use super::{Access, IntoView, Source, Storage, View};
use crate::Result;
use crate::error::same_length;
use crate::fault::HostFaults;
use crate::gpu::Call;
use crate::kernel::{Dev, Val};

/// The source of [`View::zip`].
#[derive(Clone, Copy, Debug)]
pub struct Zip<A, B>(pub(crate) A, pub(crate) B);

impl<'a, S: Source> View<'a, S> {
    /// Each item paired with the one at the same index of `other`, which must be as long. For flat tuples of
    /// more columns, see [`zip`](crate::zip).
    pub fn zip<V: IntoView<'a>>(self, other: V) -> View<'a, Zip<S, V::Source>> {
        let other = other.into_view();
        let lengths = same_length(self.len, other.len);
        self.join(other, Zip).requiring(lengths)
    }
}

impl<A: Source, B: Source> Source for Zip<A, B> {
    type Item = (A::Item, B::Item);
    type Params = (A::Params, B::Params);

    const WIDEST: usize = if A::WIDEST > B::WIDEST { A::WIDEST } else { B::WIDEST };
    const LOADED: usize = A::LOADED + B::LOADED;

    fn params(&self) -> Self::Params {
        (self.0.params(), self.1.params())
    }

    fn is_aligned(&self, width: usize) -> bool {
        self.0.is_aligned(width) && self.1.is_aligned(width)
    }

    #[inline(always)]
    unsafe fn get(&self, index: usize, faults: &HostFaults) -> Self::Item {
        // SAFETY: both inner sources have the same length.
        unsafe { (self.0.get(index, faults), self.1.get(index, faults)) }
    }

    fn read(&self, params: Dev<Self::Params>, access: Access) -> Vec<Dev<Self::Item>> {
        let (first, second) = (self.0.read(params.0, access), self.1.read(params.1, access));
        access.each(&|item| (first[item], second[item]))
    }
}

impl<A: Storage, B: Storage> Storage for Zip<A, B> {
    type HostScratch = (A::HostScratch, B::HostScratch);

    fn host_scratch(len: usize) -> Result<(Self, Self::HostScratch)> {
        let ((first, first_owner), (second, second_owner)) = (A::host_scratch(len)?, B::host_scratch(len)?);
        Ok((Zip(first, second), (first_owner, second_owner)))
    }

    fn scratch(call: &Call, len: usize) -> Result<Self> {
        Ok(Zip(A::scratch(call, len)?, B::scratch(call, len)?))
    }

    #[inline(always)]
    unsafe fn set(&self, index: usize, item: Self::Item) {
        // SAFETY: the caller's promise covers both arrays.
        unsafe {
            self.0.set(index, item.0);
            self.1.set(index, item.1);
        }
    }

    fn skipped(self, count: usize) -> Self {
        Zip(self.0.skipped(count), self.1.skipped(count))
    }

    fn advanced(params: Dev<Self::Params>, count: Val<u64>) -> Dev<Self::Params> {
        (A::advanced(params.0, count), B::advanced(params.1, count))
    }

    fn write(params: Dev<Self::Params>, item: Dev<Self::Item>) {
        A::write(params.0, item.0);
        B::write(params.1, item.1);
    }
}
