use std::ops::Range;

use crate::kernel::{Val, select};

/// A flag for each of a thread's items, as the bits of a few words. A thread has only seven registers for conditions,
/// and the compiler's way of keeping more takes several instructions for each use.
pub(crate) struct Flags(Vec<Val<u32>>);

impl Flags {
    pub fn new(flags: impl IntoIterator<Item = Val<bool>>) -> Flags {
        let word = |flags: &[Val<bool>]| {
            (0..).zip(flags).fold(Val::new(0), |word, (bit, &flag)| select(flag, word | (1u32 << bit), word))
        };
        Flags(flags.into_iter().collect::<Vec<_>>().chunks(u32::BITS as usize).map(word).collect())
    }

    pub fn get(&self, item: u32) -> Val<bool> {
        self.any(item..item + 1)
    }

    /// Whether any of these items of one pack is flagged.
    pub fn any(&self, items: Range<u32>) -> Val<bool> {
        self.of(items).ne(0)
    }

    /// How many of these items of one pack are flagged.
    pub fn count(&self, items: Range<u32>) -> Val<u32> {
        self.of(items).count_ones()
    }

    fn of(&self, items: Range<u32>) -> Val<u32> {
        let mask = u32::MAX >> (u32::BITS - items.len() as u32) << (items.start % u32::BITS);
        self.0[(items.start / u32::BITS) as usize] & mask
    }
}
