//! Rust's operators on traced values, with a plain number allowed on either side.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Shl, Shr, Sub};

use half::{bf16, f16};

use super::host::Bitwise;
use super::scalar::{Integer, Number, Scalar};
use super::{IntoVal, Val};
use crate::Lift;

macro_rules! binary {
    ([$($bound:tt)*] $types:tt) => {};
    ([$($bound:tt)*] $types:tt $Trait:ident::$name:ident => $method:ident($($first:literal)?); $($rest:tt)*) => {
        impl<T: $($bound)*, R: IntoVal<T>> $Trait<R> for Val<T> {
            type Output = Val<T>;

            #[track_caller]
            fn $name(self, other: R) -> Val<T> {
                self.$method($($first,)? other.lift())
            }
        }
        binary!(@plain_on_the_left $Trait::$name $types);
        binary!([$($bound)*] $types $($rest)*);
    };
    (@plain_on_the_left $Trait:ident::$name:ident [$($type:ty)*]) => {$(
        impl $Trait<Val<$type>> for $type {
            type Output = Val<$type>;

            #[track_caller]
            fn $name(self, other: Val<$type>) -> Val<$type> {
                $Trait::$name(Val::new(self), other)
            }
        }
    )*};
}

binary! { [Number] [u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize f16 bf16 f32 f64]
    Add::add => wrapping_add();
    Sub::sub => wrapping_sub();
    Mul::mul => wrapping_mul();
    Div::div => wrapping_div();
    Rem::rem => wrapping_rem();
}

binary! { [Scalar + Bitwise] [bool u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize]
    BitAnd::bitand => logic("and");
    BitOr::bitor => logic("or");
    BitXor::bitxor => logic("xor");
}

macro_rules! shift {
    ($Trait:ident::$name:ident => $method:ident [$($type:ty)*]) => {
        impl<T: Integer, I: Integer, R: Lift<Lifted = Val<I>>> $Trait<R> for Val<T> {
            type Output = Val<T>;

            #[track_caller]
            fn $name(self, amount: R) -> Val<T> {
                self.$method(amount.lift().cast::<u32>())
            }
        }
        $(impl<I: Integer> $Trait<Val<I>> for $type {
            type Output = Val<$type>;

            #[track_caller]
            fn $name(self, amount: Val<I>) -> Val<$type> {
                $Trait::$name(Val::new(self), amount)
            }
        })*
    };
}

shift!(Shl::shl => wrapping_shl [u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize]);
shift!(Shr::shr => wrapping_shr [u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize]);

impl<T: Number> Neg for Val<T> {
    type Output = Val<T>;

    #[track_caller]
    fn neg(self) -> Val<T> {
        self.wrapping_neg()
    }
}

impl<T: Scalar + Bitwise> Not for Val<T> {
    type Output = Val<T>;

    #[track_caller]
    fn not(self) -> Val<T> {
        self.complement()
    }
}
