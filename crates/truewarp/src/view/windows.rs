use super::{Access, Source, View};
use crate::fault::HostFaults;
use crate::kernel::Dev;

/// The source of [`View::windows`].
#[derive(Clone, Copy, Debug)]
pub struct Windows<S, const N: usize>(S);

impl<'a, S: Source> View<'a, S> {
    /// Every `N` neighbouring items, as an array. There are `N - 1` fewer windows than items, or none.
    #[doc(alias = "array_windows")]
    #[doc(alias = "stencil")]
    pub fn windows<const N: usize>(self) -> View<'a, Windows<S, N>> {
        const { assert!(N > 0, "a window has at least one item") };
        View { len: self.len.saturating_sub(N - 1), ..self.adapt(Windows) }
    }
}

impl<S: Source, const N: usize> Source for Windows<S, N> {
    type Item = [S::Item; N];
    type Params = S::Params;

    const WIDEST: usize = S::WIDEST;
    const LOADED: usize = S::LOADED;

    fn params(&self) -> S::Params {
        self.0.params()
    }

    fn is_aligned(&self, width: usize) -> bool {
        self.0.is_aligned(width)
    }

    #[inline(always)]
    unsafe fn get(&self, index: usize, faults: &HostFaults) -> Self::Item {
        // SAFETY: the inner source has `N - 1` more items.
        std::array::from_fn(|offset| unsafe { self.0.get(index + offset, faults) })
    }

    /// The windows of a pack share their items, so only `N - 1` more are read.
    fn read(&self, params: Dev<S::Params>, access: Access) -> Vec<Dev<Self::Item>> {
        let mut items = self.0.read(params, access);
        let beyond = (access.count()..).take(N - 1).map(|offset| access.first + u64::from(offset));
        items.extend(beyond.flat_map(|index| self.0.read(params, access.single(index))));
        items.array_windows().copied().collect()
    }
}
