//! Radix selection: a range of radices, and then of indices, narrows around the item of a given rank.

use crate::{Element, operator};

const BITS: u32 = 11;
/// The parts that one pass splits a range into.
pub const PARTS: u32 = 1 << BITS;

/// The items whose radix is from `low` to `high` and whose index is from `first` to `last`.
#[derive(Clone, Copy, Element)]
pub struct Bracket {
    pub low: u64,
    pub high: u64,
    pub first: u64,
    pub last: u64,
    /// Their number, and the rank among them of the item sought, by radix and then by index.
    pub count: u64,
    pub rank: u64,
    /// Whether that item's index is needed, or only a bracket that ends with it.
    pub needs_index: bool,
}

impl Bracket {
    /// All `len` items, which are more than `rank`, with radices of `bits` bits.
    pub fn new(len: usize, bits: u32, rank: usize, needs_index: bool) -> Bracket {
        let (count, rank, high) = (len as u64, rank as u64, u64::MAX >> (64 - bits));
        Bracket { low: 0, high, first: 0, last: count - 1, count, rank, needs_index }
    }

    /// The most passes that it can take to settle.
    pub fn passes(self) -> u32 {
        [self.high, self.last].map(|span| (64 - span.leading_zeros()).div_ceil(BITS)).iter().sum()
    }
}

#[operator]
pub fn is_settled(bracket: Bracket) -> bool {
    if bracket.needs_index { bracket.first == bracket.last } else { bracket.rank + 1 == bracket.count }
}

/// Whether the next pass splits the radices and not the indices, and the bits below a part's number.
#[operator]
pub fn next_split(bracket: Bracket) -> (bool, u32) {
    let by_radix = (bracket.low < bracket.high) & (bracket.count > 1);
    let span = if by_radix { bracket.high - bracket.low } else { bracket.last - bracket.first };
    (by_radix, (64 - span.leading_zeros()).saturating_sub(BITS))
}

/// Part number `part` of that split, which has `count` items after `before` in the parts below.
#[operator]
pub fn narrowed(bracket: Bracket, part: u32, before: u64, count: u64) -> Bracket {
    let (by_radix, shift) = next_split(bracket);
    let (from, to) = if by_radix { (bracket.low, bracket.high) } else { (bracket.first, bracket.last) };
    let from = from + ((part as u64) << shift);
    let to = from + (to - from).min((1u64 << shift) - 1);
    let (low, high, first, last) = if by_radix {
        (from, to, bracket.first, bracket.last)
    } else {
        (bracket.low, bracket.high, from, to)
    };
    Bracket { low, high, first, last, count, rank: bracket.rank - before, needs_index: bracket.needs_index }
}
