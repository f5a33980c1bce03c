//! Powers, distances and products of integers.

use crate::control::unchecked_repeat;
use crate::value::functions::{HighProduct, IntegerFunctions};
use crate::value::scalar::Integer;
use crate::{IntoVal, Val, Var, select, when};

impl HighProduct for u32 {
    #[inline(always)]
    fn high_product(a: u32, b: u32) -> u32 {
        a.carrying_mul(b, 0).1
    }
}

macro_rules! integers {
    ($($($type:ty),* => $Unsigned:ty;)*) => {$($(
        impl IntegerFunctions for $type {
            type Unsigned = $Unsigned;

            #[inline(always)]
            fn pow(base: Self, exponent: u32) -> Self {
                base.wrapping_pow(exponent)
            }

            #[inline(always)]
            fn abs_diff(a: Self, b: Self) -> $Unsigned {
                a.abs_diff(b)
            }
        }
    )*)*};
}

integers! {
    u8, i8 => u8;
    u16, i16 => u16;
    u32, i32 => u32;
    u64, i64 => u64;
    u128, i128 => u128;
    usize, isize => usize;
}

impl<T: Integer> Val<T> {
    /// `self` to the power of `exponent`. It wraps, as all arithmetic here does.
    #[track_caller]
    pub fn pow(self, exponent: impl IntoVal<u32>) -> Val<T> {
        let (exponent, one) = (exponent.lift(), Val::new(1u8).cast::<T>());
        if let Some(exponent) = exponent.as_constant() {
            let mut power = one;
            for bit in (0..u32::BITS - exponent.leading_zeros()).rev() {
                power = power * power;
                power = if (exponent >> bit) & 1 == 1 { self * power } else { power };
            }
            return power;
        }
        let state = Var::new((one, self, exponent));
        unchecked_repeat(|done| {
            let (power, square, bits) = state.get();
            when(bits.eq(0), || done.jump());
            state.set((select((bits & 1).eq(1), power * square, power), square * square, bits >> 1u32));
        });
        state.get().0
    }

    /// The same as [`pow`](Self::pow).
    #[track_caller]
    pub fn wrapping_pow(self, exponent: impl IntoVal<u32>) -> Val<T> {
        self.pow(exponent)
    }

    /// The distance between two integers, which always fits the unsigned type.
    #[track_caller]
    pub fn abs_diff(self, other: impl IntoVal<T>) -> Val<T::Unsigned> {
        let other = other.lift();
        (self.max(other) - self.min(other)).cast()
    }
}
