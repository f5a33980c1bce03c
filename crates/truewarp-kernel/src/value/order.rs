//! The order of traced tuples and arrays.

use super::scalar::Primitive;
use crate::{Traced, Val};

/// `<` and its kin on traced scalars, tuples and arrays. As in Rust, the first members that differ decide.
///
/// Operators write `a < b`. A kernel writes `Ordered::lt(a, b)` to compare tuples or arrays.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no order on a device",
    note = "numbers, `bool`, and tuples and arrays of them are ordered: compare a tuple of the fields"
)]
pub trait Ordered: Traced {
    /// Whether `a < b`, or else `if_equal` where they are equal.
    #[doc(hidden)]
    #[track_caller]
    fn precedes(a: Self, b: Self, if_equal: Val<bool>) -> Val<bool>;

    /// `a < b`.
    #[track_caller]
    fn lt(a: Self, b: Self) -> Val<bool> {
        Self::precedes(a, b, Val::new(false))
    }

    /// `a <= b`.
    #[track_caller]
    fn le(a: Self, b: Self) -> Val<bool> {
        Self::precedes(a, b, Val::new(true))
    }

    /// `a > b`.
    #[track_caller]
    fn gt(a: Self, b: Self) -> Val<bool> {
        Self::lt(b, a)
    }

    /// `a >= b`.
    #[track_caller]
    fn ge(a: Self, b: Self) -> Val<bool> {
        Self::le(b, a)
    }
}

impl<T: Primitive> Ordered for Val<T> {
    fn precedes(a: Self, b: Self, if_equal: Val<bool>) -> Val<bool> {
        match if_equal.as_constant() {
            Some(false) => a.lt(b),
            Some(true) => a.le(b),
            None => a.lt(b) | (a.eq(b) & if_equal),
        }
    }
}

impl<V: Ordered, const N: usize> Ordered for [V; N] {
    fn precedes(a: Self, b: Self, mut if_equal: Val<bool>) -> Val<bool> {
        for (a, b) in a.into_iter().zip(b).rev() {
            if_equal = V::precedes(a, b, if_equal);
        }
        if_equal
    }
}

impl Ordered for () {
    fn precedes((): (), (): (), if_equal: Val<bool>) -> Val<bool> {
        if_equal
    }
}

/// Each tuple is its first member, followed by the next shorter tuple.
macro_rules! tuples {
    () => {};
    ($First:ident $first_a:ident $first_b:ident $($T:ident $a:ident $b:ident)*) => {
        impl<$First: Ordered, $($T: Ordered),*> Ordered for ($First, $($T,)*) {
            fn precedes(($first_a, $($a,)*): Self, ($first_b, $($b,)*): Self, if_equal: Val<bool>) -> Val<bool> {
                $First::precedes($first_a, $first_b, Ordered::precedes(($($a,)*), ($($b,)*), if_equal))
            }
        }
        tuples!($($T $a $b)*);
    };
}

tuples!(A a0 a1 B b0 b1 C c0 c1 D d0 d1 E e0 e1 F f0 f1 G g0 g1 H h0 h1 I i0 i1 J j0 j1 K k0 k1 L l0 l1);
