//! Look-ups as a view.

use super::{BLOCK_BYTES, BloomFilter, PARTS, WORDS, bits, position, range_of};
use crate::fault::HostFaults;
use crate::hash::XxHash64;
use crate::kernel::{Dev, DevicePtr, Val};
use crate::view::{Access, Map, Memory};
use crate::{Element, IntoView, Source, View};

/// The source of [`BloomFilter::contains`].
#[derive(Clone, Copy, Debug)]
pub struct MayContain<S> {
    hashes: S,
    words: Memory<u64>,
    blocks: u32,
}

impl<K: Element> BloomFilter<K> {
    /// A view of whether each key may have been added. It fuses into whatever consumes it.
    pub fn contains<'a, S>(
        &'a self,
        keys: impl IntoView<'a, Source = S>,
    ) -> View<'a, MayContain<Map<S, XxHash64>>>
    where
        S: Source<Item = K>,
    {
        let blocks = self.blocks() as u32;
        keys.into_view().map(self.hasher).join(self.words.iter(), |hashes, words| MayContain {
            hashes,
            words,
            blocks,
        })
    }
}

impl<S: Source<Item = u64>> Source for MayContain<S> {
    type Item = bool;
    type Params = (S::Params, DevicePtr<u64>, u32);

    const WIDEST: usize = S::WIDEST;
    const LOADED: usize = S::LOADED + BLOCK_BYTES;

    fn params(&self) -> Self::Params {
        (self.hashes.params(), self.words.params(), self.blocks)
    }

    fn is_aligned(&self, width: usize) -> bool {
        self.hashes.is_aligned(width)
    }

    #[inline(always)]
    unsafe fn get(&self, index: usize, faults: &HostFaults) -> bool {
        // SAFETY: the view is as long as its hashes, and every hash has a block.
        let (hash, block) = unsafe {
            let hash = self.hashes.get(index, faults);
            let blocks = self.words.host_ptr().cast::<[u64; WORDS as usize]>();
            (hash, blocks.add(range_of(hash, self.blocks) as usize).read())
        };
        (0..WORDS).fold(0, |missing, word| missing | bits(hash, word) & !block[word as usize]) == 0
    }

    fn read(&self, (hashes, words, blocks): Dev<Self::Params>, access: Access) -> Vec<Val<bool>> {
        let look_up = |hash: Val<u64>| {
            let block = words.at(range_of::trace(hash, blocks) * u64::from(WORDS));
            let parts = block.cast::<u32>().load_pack(PARTS);
            // A block takes two loads. Shifting in a part of the other one is free, and keeps the compiler
            // from moving them apart, which would fetch the sector twice.
            let bit = |part: u32| {
                let pair = Val::join(parts[part as usize], parts[(part ^ (PARTS / 2)) as usize]);
                (pair >> position::trace(hash, Val::new(part))).cast::<u32>()
            };
            (0..PARTS).map(bit).fold(Val::new(1), |all, bit| all & bit).ne(0)
        };
        self.hashes.read(hashes, access).into_iter().map(look_up).collect()
    }
}
