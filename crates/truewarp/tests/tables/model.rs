//! What the tests of tables share.

use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::hash::Hash;

use truewarp::hash::Hasher;
use truewarp::{Device, DeviceKind, Op, op};

use crate::support::{Item, random};

/// One type for hashers of every quality: the bits of `key * factor` under `mask`, with those of `fixed` set.
pub fn hasher(factor: u32, mask: u32, fixed: u32) -> impl Hasher<i32> + Op<(i32,), Output = u32> + use<> {
    op!(|key: i32| ((key as u32 * factor) >> 3) & mask | fixed)
}

pub fn good_hasher() -> impl Hasher<i32> + Op<(i32,), Output = u32> + use<> {
    hasher(0x2c1b_3c6d, u32::MAX, 0)
}

/// The rounds of a sequence. The virtual device is far slower than the others.
pub fn rounds(device: &Device) -> usize {
    if device.kind() == DeviceKind::Virtual { 24 } else { 60 }
}

/// The keys that a sequence draws from, so that batches repeat keys and meet earlier ones.
pub struct Universe<K>(Vec<K>);

impl<K: Item + Eq + Hash> Universe<K> {
    pub fn new(len: usize) -> Universe<K> {
        Universe(random(len))
    }

    /// Up to a few tiles of keys, out of a few or out of all.
    pub fn batch(&self) -> Vec<K> {
        let len = [0, 1, 7, 40, 300, 300, 1500, 2500][fastrand::usize(..8)];
        let among = [1, 5, self.0.len(), self.0.len()][fastrand::usize(..4)];
        let first = fastrand::usize(..=self.0.len() - among);
        (0..len).map(|_| self.0[first + fastrand::usize(..among)]).collect()
    }

    pub fn entries<V: Item>(&self) -> Vec<(K, V)> {
        self.batch().into_iter().map(|key| (key, V::random())).collect()
    }
}

/// Compares in any order, and refuses a key that comes twice.
#[track_caller]
pub fn assert_entries<K: Copy + Eq + Hash + Debug, V: Copy + PartialEq + Debug>(
    found: &[(K, V)],
    expected: &HashMap<K, V>,
) {
    assert_eq!(found.len(), expected.len(), "the number of entries");
    assert!(found.iter().copied().collect::<HashMap<_, _>>() == *expected, "the entries differ");
}

#[track_caller]
pub fn assert_keys<K: Copy + Eq + Hash + Debug>(found: &[K], expected: impl IntoIterator<Item = K>) {
    let expected: HashSet<K> = expected.into_iter().collect();
    assert_eq!(found.len(), expected.len(), "the number of keys");
    assert!(found.iter().copied().collect::<HashSet<_>>() == expected, "the keys differ");
}

/// `len` different keys, others for each `first`.
pub fn distinct(first: usize, len: usize) -> Vec<i32> {
    (first..first + len).map(|number| (number as i32).wrapping_mul(0x5bd1_e995)).collect()
}
