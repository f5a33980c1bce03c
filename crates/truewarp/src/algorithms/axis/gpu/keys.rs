//! Plain items as unsigned numbers that sort as they should.

use super::plain::{bits_of, bits_of_comparable, comparable, with_comparable, with_kind};
use crate::kernel::erased::Erased;
use crate::kernel::kind::Kind;
use crate::kernel::packed::Bits;
use crate::kernel::{Val, device, select};
use crate::order::{layout, traced_rank};
use crate::{Integer, Number, Order};

/// An unsigned number of one to three words, the lowest first.
pub type Key = Vec<Val<u32>>;

#[device]
pub fn is_less(a: &Key, b: &Key) -> Val<bool> {
    let wide = |key: &[Val<u32>]| Val::join(key[0], key[1]);
    match a.len() {
        1 => a[0] < b[0],
        2 => wide(a) < wide(b),
        _ => select(a[0] < b[0], wide(&a[1..]) <= wide(&b[1..]), wide(&a[1..]) < wide(&b[1..])),
    }
}

/// The lesser and the greater.
#[device]
pub fn ordered(a: &Key, b: &Key) -> (Key, Key) {
    if a.len() == 1 {
        (vec![a[0].min(b[0])], vec![a[0].max(b[0])])
    } else {
        select(is_less(b, a), (b.clone(), a.clone()), (a.clone(), b.clone()))
    }
}

#[track_caller]
pub fn words_of(rank: Bits) -> Key {
    match rank {
        Bits::Narrow(rank) => vec![rank],
        Bits::Wide(rank) => <[_; 2]>::from(rank.split()).to_vec(),
    }
}

/// The order of one kind of item, which is fixed when the kernel is traced.
#[derive(Clone, Copy)]
pub struct Ranking {
    pub kind: Kind,
    pub order: Order,
}

impl Ranking {
    /// Equal items, such as the two zeros, have one rank.
    #[device]
    pub fn rank(self, item: Erased) -> Bits {
        traced_rank(bits_of(item, self.kind), self.kind, Val::new(self.order.flip()))
    }

    /// The least rank of these items. Comparing them as they are takes far fewer instructions than ranking each.
    #[device]
    pub fn least_rank(self, items: &[Erased]) -> Bits {
        /// A NaN loses either way, as it should.
        #[device]
        fn first<C: Number>(numbers: &[Erased], order: Order) -> Erased {
            let numbers = numbers.iter().map(|number| number.typed::<C>());
            let first = numbers.reduce(|a, b| if order == Order::Descending { a.max(b) } else { a.min(b) });
            Erased::new(first.expect("a pack has an item"))
        }
        let numbers: Vec<_> = items.iter().map(|&item| comparable(item, self.kind)).collect();
        let first = with_comparable!(self.kind, C => first::<C>(&numbers, self.order));
        traced_rank(bits_of_comparable(first, self.kind), self.kind, Val::new(self.order.flip()))
    }

    /// A rank that no other bits have, so that [`item_of`](Self::item_of) can give them back.
    #[device]
    pub fn distinct_rank(self, item: Erased) -> Key {
        words_of(match bits_of(item, self.kind) {
            Bits::Narrow(bits) => Bits::Narrow(self.encode(bits)),
            Bits::Wide(bits) => Bits::Wide(self.encode(bits)),
        })
    }

    /// The bits of the item, as an unsigned number.
    #[device]
    pub fn item_of(self, distinct_rank: &[Val<u32>]) -> Erased {
        match *distinct_rank {
            [low, high] => Erased::new(self.decode(Val::join(low, high))),
            _ => Erased::new(self.decode(distinct_rank[0])),
        }
    }

    /// The bits of an item that no other comes after.
    pub fn last_bits(self) -> u64 {
        let (is_float, all, sign, _) = layout::<u64>(self.kind);
        match (is_float, self.order) {
            (true, _) => all >> 1,
            (false, Order::Descending) => sign,
            (false, Order::Ascending) if self.kind.family == crate::kernel::kind::Family::Bool => 1,
            (false, Order::Ascending) => all ^ sign,
        }
    }

    /// All the bits, the sign, the bits that the order inverts, and the number of NaNs of one sign.
    fn constants<R: Integer>(self) -> [Val<R>; 4] {
        let (is_float, all, sign, infinity) = layout::<u64>(self.kind);
        let flip = if self.order == Order::Descending { all } else { 0 };
        [all, sign, flip, if is_float { (all >> 1) - infinity } else { 0 }].map(|bits| Val::new(bits).cast())
    }

    /// In IEEE 754's total order, NaNs lie at both ends. Turning the circle of ranks moves the first lot to the last.
    #[device]
    fn encode<R: Integer>(self, bits: Val<R>) -> Val<R> {
        let [all, sign, flip, nans] = self.constants::<R>();
        let is_negative = (bits & sign != R::zeroed()) & self.kind.is_float();
        ((bits ^ select(is_negative, all, sign) ^ flip) - nans) & all
    }

    #[device]
    fn decode<R: Integer>(self, rank: Val<R>) -> Val<R> {
        let [all, sign, flip, nans] = self.constants::<R>();
        let total = (rank + nans) ^ flip;
        (total ^ select((total & sign == R::zeroed()) & self.kind.is_float(), all, sign)) & all
    }
}
