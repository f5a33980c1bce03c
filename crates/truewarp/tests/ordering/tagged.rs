//! Items whose low half is a key and whose high half shows whether equal keys kept their order. Most tests
//! share them, so that few kernels are compiled.

use truewarp::{Op, op};

/// Keys below `values`, at most 2^16.
pub fn items(len: usize, values: u32) -> Vec<u32> {
    (0..len as u32).map(|index| index << 16 | fastrand::u32(..values)).collect()
}

/// All equal, a few values, or mostly distinct.
pub fn some_values() -> u32 {
    [1, 3, 100, 1 << 16, 1 << 16][fastrand::usize(..5)]
}

pub fn key(item: &u32) -> u16 {
    *item as u16
}

pub fn sorted(items: &[u32]) -> Vec<u32> {
    let mut sorted = items.to_vec();
    sorted.sort_by_key(key);
    sorted
}

/// Compares keys, but gives the wrong answer for about `lies` pairs in 256.
pub fn less_lying(lies: u32) -> impl Op<(u32, u32), Output = bool> {
    op!(|a: u32, b: u32| ((a as u16) < b as u16) != ((a * 0x9e37_79b9 + b) * 0x85eb_ca6b >> 24 < lies))
}

pub fn less() -> impl Op<(u32, u32), Output = bool> {
    less_lying(0)
}

#[track_caller]
pub fn assert_permutation(found: &[u32], items: &[u32]) {
    let [mut found, mut items] = [found, items].map(<[u32]>::to_vec);
    found.sort_unstable();
    items.sort_unstable();
    crate::support::assert_same(&found, &items);
}
