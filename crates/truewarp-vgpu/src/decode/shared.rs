//! Where a card puts a kernel's shared arrays, which decides how well each is aligned.
//!
//! PTX promises only the declared alignment. Much code relies on more and works, since the first array
//! starts shared memory and most sizes are round. So this follows what ptxas 13.0 was seen to do, from
//! the sizes and symbols that it reports: arrays lie one after another, in an order that depends on `-G`.

use rustc_hash::FxHashMap;

use crate::link::Id;

/// No access to shared memory is wider.
const WIDEST_ACCESS: u64 = 16;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum SharedKey {
    OfFunction(Id, usize),
    OfModule(Id),
    Dynamic,
    Reserved,
}

pub(super) struct StaticArray {
    pub key: SharedKey,
    pub is_exported: bool,
    pub align: u32,
    pub bytes: u64,
}

pub(super) type Skews = FxHashMap<SharedKey, u8>;

/// How far past a multiple of 16 bytes each array starts, for those that do not start at one.
pub(super) fn skews(arrays: &mut [StaticArray], is_debug: bool) -> Skews {
    arrays.sort_by_key(|it| (!it.is_exported, it.key));
    if is_debug {
        arrays.sort_by_key(|it| (std::cmp::Reverse(it.align), it.bytes));
    }
    let (mut skews, mut end) = (Skews::default(), 0u64);
    for array in arrays {
        let skew = end.next_multiple_of(array.align.max(1).into()) % WIDEST_ACCESS;
        end = skew + array.bytes % WIDEST_ACCESS;
        skews.extend((skew != 0).then_some((array.key, skew as u8)));
    }
    skews
}
