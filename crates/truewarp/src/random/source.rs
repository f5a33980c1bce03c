use crate::fault::HostFaults;
use crate::kernel::Dev;
use crate::view::{Access, BATCH};
use crate::{Op, Source};

/// A sequence whose items cost less `N` at a time: `block(i)` gives what `item` gives from index `i * N` on.
#[derive(Clone, Copy)]
pub(super) struct Blocked<I, B, const N: usize> {
    item: I,
    block: B,
}

impl<I: Op<(u64,)>, B: Op<(u64,), Output = [I::Output; N]>, const N: usize> Blocked<I, B, N> {
    pub fn new(item: I, block: B) -> Self {
        Blocked { item, block }
    }
}

impl<I: Op<(u64,)>, B: Op<(u64,), Output = [I::Output; N]>, const N: usize> Source for Blocked<I, B, N> {
    type Item = I::Output;
    type Params = (I::Captures, B::Captures);

    // It loads nothing, but a pack should be a block.
    const WIDEST: usize = size_of::<I::Output>();
    const LOADED: usize = 0;
    const PREFERS_BATCHES: bool = true;

    fn params(&self) -> Self::Params {
        (self.item.captures(), self.block.captures())
    }

    fn is_aligned(&self, _: usize) -> bool {
        true
    }

    #[inline(always)]
    unsafe fn get(&self, index: usize, _: &HostFaults) -> I::Output {
        self.item.call((index as u64,))
    }

    #[inline(always)]
    unsafe fn get_batch(&self, first: usize, _: &HostFaults) -> [I::Output; BATCH] {
        let mut batch = [crate::Element::zeroed(); BATCH];
        if first.is_multiple_of(N) {
            for (offset, block) in batch.as_chunks_mut::<N>().0.iter_mut().enumerate() {
                *block = self.block.call(((first / N + offset) as u64,));
            }
        } else {
            for (offset, item) in batch.iter_mut().enumerate() {
                *item = self.item.call(((first + offset) as u64,));
            }
        }
        batch
    }

    fn read(&self, (for_item, for_block): Dev<Self::Params>, access: Access) -> Vec<Dev<I::Output>> {
        let (count, first_block) = (u64::from(access.count()), access.first / N as u64);
        if !count.is_multiple_of(N as u64) {
            return access.indices().map(|index| self.item.trace(for_item, (index,))).collect();
        }
        (0..count / N as u64)
            .flat_map(|offset| self.block.trace(for_block, (first_block + offset,)))
            .collect()
    }
}
