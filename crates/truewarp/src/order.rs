//! The library's order of elements, as a comparator and as an unsigned radix.

use std::marker::PhantomData;

use crate::kernel::host::cast;
use crate::kernel::kind::{Family, Kind};
use crate::kernel::packed::{Bits, for_each_scalar, traced_scalars};
use crate::kernel::{Dev, Val};
use crate::{Element, Integer, Op, op};

/// The direction of a sort. Both put NaNs last and treat the two zeros as equal.
///
/// Every element has this order: tuples, arrays and structs compare field by field, first to last. It is
/// also an operator that says whether one item goes before another, so it serves as any comparator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Order {
    /// Smallest first.
    #[default]
    Ascending,
    /// Largest first.
    Descending,
}

impl Order {
    /// The bits to invert.
    pub(crate) fn flip(self) -> u32 {
        if self == Order::Descending { u32::MAX } else { 0 }
    }
}

/// What ranking needs to know of a scalar: whether it is a float, all its bits, its sign, and infinity.
type ScalarMasks<R> = (bool, R, R, R);

#[inline(always)]
pub(crate) fn layout<R: Integer>(kind: Kind) -> ScalarMasks<R> {
    let all = u64::MAX >> (64 - kind.bits);
    let sign = if matches!(kind.family, Family::Bool | Family::Unsigned) { 0 } else { all ^ all >> 1 };
    let fraction_bits = match (kind.family, kind.bits) {
        (Family::BrainFloat, _) => 7,
        (_, 16) => 10,
        (_, 32) => 23,
        _ => 52,
    };
    (kind.is_float(), cast(all), cast(sign), cast(all >> 1 >> fraction_bits << fraction_bits))
}

/// Takes a scalar's bits to an unsigned number of the same size that sorts as the scalar should.
#[inline(always)]
fn rank<R: Integer>() -> impl Op<(R, ScalarMasks<R>, R), Output = R> {
    op!(|bits: R, (is_float, all, sign, infinity): (bool, R, R, R), flip: R| {
        if is_float {
            // From sign and magnitude to two's complement, in which the zeros are one number.
            let magnitude = bits & !sign;
            let signed = if bits == magnitude { magnitude } else { magnitude.wrapping_neg() };
            if magnitude > infinity { all } else { (signed ^ sign ^ flip) & all }
        } else {
            (bits ^ sign ^ flip) & all
        }
    })
}

#[inline(always)]
fn host_rank(bits: u64, kind: Kind, flip: u32) -> u64 {
    rank().call((bits, layout(kind), flip as i32 as u64))
}

/// The rank of a scalar of this kind.
pub(crate) fn traced_rank(bits: Bits, kind: Kind, flip: Val<u32>) -> Bits {
    fn ranked<R: Integer>(bits: Val<R>, kind: Kind, flip: Val<R>) -> Val<R> {
        let op = rank::<R>();
        op.trace(op.captures().constant(), (bits, layout::<R>(kind).constant(), flip))
    }
    match bits {
        Bits::Narrow(bits) => Bits::Narrow(ranked(bits, kind, flip)),
        Bits::Wide(bits) => Bits::Wide(ranked(bits, kind, Val::join(flip, flip))),
    }
}

/// The rank of each scalar of `key`, and its size in bits.
fn traced_ranks<K: Element>(key: Dev<K>, flip: Val<u32>) -> Vec<(Bits, u32)> {
    traced_scalars::<K>(key)
        .into_iter()
        .map(|(bits, kind)| (traced_rank(bits, kind, flip), kind.bits))
        .collect()
}

// SAFETY: both forms compare the same ranks, first scalar first.
unsafe impl<T: Element> Op<(T, T)> for Order {
    type Output = bool;
    type Captures = u32;

    fn captures(&self) -> u32 {
        self.flip()
    }

    #[inline(always)]
    fn call(&self, (a, b): (T, T)) -> bool {
        let (mut is_less, mut is_tied) = (false, true);
        for_each_scalar([a, b], |bits, kind| {
            let (a, b) = (host_rank(bits[0], kind, self.flip()), host_rank(bits[1], kind, self.flip()));
            is_less |= is_tied & (a < b);
            is_tied &= a == b;
        });
        is_less
    }

    fn trace(&self, flip: Val<u32>, (a, b): Dev<(T, T)>) -> Val<bool> {
        let pairs = traced_ranks::<T>(a, flip).into_iter().zip(traced_ranks::<T>(b, flip));
        pairs.rfold(Val::new(false), |by_later, ((a, _), (b, _))| match (a, b) {
            (Bits::Narrow(a), Bits::Narrow(b)) => a.lt(b) | (a.eq(b) & by_later),
            (a, b) => a.cast::<u64>().lt(b.cast()) | (a.cast::<u64>().eq(b.cast()) & by_later),
        })
    }
}

/// Joins the ranks of a key's scalars into one `R`, which must hold them all.
pub(crate) struct Radix<K, R>(Order, PhantomData<fn(K) -> R>);

impl<K, R> Radix<K, R> {
    pub fn new(order: Order) -> Self {
        Radix(order, PhantomData)
    }
}

impl<K, R> Clone for Radix<K, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, R> Copy for Radix<K, R> {}

// SAFETY: both forms join the same ranks, first scalar highest.
unsafe impl<K: Element, R: Integer> Op<(K,)> for Radix<K, R> {
    type Output = R;
    type Captures = u32;

    fn captures(&self) -> u32 {
        self.0.flip()
    }

    #[inline(always)]
    fn call(&self, (key,): (K,)) -> R {
        let mut radix = 0u64;
        for_each_scalar([key], |[bits], kind| {
            radix = radix.wrapping_shl(kind.bits) | host_rank(bits, kind, self.0.flip());
        });
        cast(radix)
    }

    fn trace(&self, flip: Val<u32>, (key,): (Dev<K>,)) -> Val<R> {
        let ranks = traced_ranks::<K>(key, flip).into_iter();
        ranks.fold(Val::new(R::zeroed()), |radix, (rank, bits)| radix << bits | rank.cast::<R>())
    }
}

/// Evaluates `$narrow` with `$R` as the least of `$types` that holds the scalars of `$K`, or `$wide` if
/// none does. Only that arm is compiled.
macro_rules! with_radix {
    ($R:ident in [$($type:ty),*] for $K:ty => $narrow:expr, else $wide:expr) => {
        $(if const { <$K>::SCALAR_BYTES <= size_of::<$type>() } {
            type $R = $type;
            $narrow
        } else)* {
            $wide
        }
    };
}

pub(crate) use with_radix;

impl crate::types::Unborrowed for Order {}
