use crate::Source;
use crate::fault::HostFaults;
use crate::kernel::{Dev, Val};
use crate::view::Access;

pub const LEFT: bool = false;
pub const RIGHT: bool = true;

/// Gives each item, its neighbour on one side, and whether it has one. The item at the end stands in for
/// the neighbour that it lacks.
#[derive(Clone, Copy, Debug)]
pub struct Neighbours<S, const SIDE: bool> {
    source: S,
    len: usize,
}

impl<S, const SIDE: bool> Neighbours<S, SIDE> {
    pub fn new(source: S, len: usize) -> Self {
        Neighbours { source, len }
    }
}

impl<S: Source, const SIDE: bool> Source for Neighbours<S, SIDE> {
    type Item = (S::Item, S::Item, bool);
    type Params = (S::Params, u64);

    const WIDEST: usize = S::WIDEST;
    const LOADED: usize = S::LOADED;
    const HAS_SPECIAL_ENDS: bool = true;

    fn params(&self) -> Self::Params {
        (self.source.params(), self.len as u64)
    }

    fn is_aligned(&self, width: usize) -> bool {
        self.source.is_aligned(width)
    }

    #[inline(always)]
    unsafe fn get(&self, index: usize, faults: &HostFaults) -> Self::Item {
        let neighbour = if SIDE == LEFT { index.wrapping_sub(1) } else { index + 1 };
        let exists = neighbour < self.len;
        // SAFETY: each index that is read is below `len`.
        unsafe {
            let item = self.source.get(index, faults);
            // A clamped index would keep the loads from being vectorised.
            (item, if exists { self.source.get(neighbour, faults) } else { item }, exists)
        }
    }

    /// `get` takes masked loads, and AVX2 has none for items of under four bytes.
    #[inline(always)]
    unsafe fn get_inner(&self, index: usize, faults: &HostFaults) -> Self::Item {
        let neighbour = if SIDE == LEFT { index - 1 } else { index + 1 };
        // SAFETY: an inner item has a neighbour on each side.
        unsafe { (self.source.get(index, faults), self.source.get(neighbour, faults), true) }
    }

    /// Within a pack the items are each other's neighbours, so only one more is read.
    fn read(&self, (params, len): Dev<Self::Params>, access: Access) -> Vec<Dev<Self::Item>> {
        let items = self.source.read(params, access);
        let last = access.first + u64::from(access.count() - 1);
        let (outside, exists) = match SIDE {
            LEFT if access.is_past_start => (access.first - 1, Val::new(true)),
            LEFT => (access.first.max(1) - 1, access.first.gt(0)),
            RIGHT => ((last + 1).min(len - 1), last.lt(len - 1)),
        };
        let outside = self.source.read(params, access.single(outside))[0];
        access.each(&|item| match items.get(if SIDE == LEFT { item.wrapping_sub(1) } else { item + 1 }) {
            Some(&neighbour) => (items[item], neighbour, Val::new(true)),
            None => (items[item], outside, exists),
        })
    }
}
