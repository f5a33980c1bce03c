//! What each operation means, in plain Rust. The CPU runs these, constants are folded with them,
//! and the traced forms beside them are tested against them.
//!
//! Nothing here panics. The functions take no `self`, so they never shadow the standard methods.

#![allow(missing_docs, reason = "each function is the twin of the `Val` method of its name")]

use half::{bf16, f16};

use super::functions::FloatFunctions;
use super::scalar::{Float, Integer, Number, Primitive, Scalar, Sealed};

#[inline(always)]
pub fn cast<T: Scalar, U: Number>(value: T) -> U {
    U::narrow(T::widen(value))
}

#[inline(always)]
pub fn from<U: Number + From<T>, T: Scalar>(value: T) -> U {
    cast(value)
}

#[inline(always)]
pub fn from_bits<T: Float>(bits: T::Bits) -> T {
    T::from_raw(Primitive::to_raw(bits))
}

#[inline(always)]
pub fn shl<T: Integer, I: Integer>(value: T, amount: I) -> T {
    T::wrapping_shl(value, cast(amount))
}

#[inline(always)]
pub fn shr<T: Integer, I: Integer>(value: T, amount: I) -> T {
    T::wrapping_shr(value, cast(amount))
}

// The bounds keep users' own `impl`s of these operators, which may do anything, out of operators.
macro_rules! bitwise {
    ($($name:ident($($argument:ident),*) $body:block)*) => {$(
        #[inline(always)]
        pub fn $name<T: Bitwise>($($argument: T),*) -> T $body
    )*};
}

bitwise! {
    and(a, b) { a & b }
    or(a, b) { a | b }
    xor(a, b) { a ^ b }
    not(a) { !a }
}

/// An index past the end means the last item.
#[inline(always)]
pub fn index<T, const N: usize>(_array: &[T; N], index: usize) -> usize {
    const { assert!(N > 0, "an empty array cannot be indexed") };
    index.min(N - 1)
}

#[diagnostic::on_unimplemented(message = "device code has no arithmetic on `{Self}`")]
pub trait Arithmetic: Sealed + Copy {
    fn add(a: Self, b: Self) -> Self;
    fn sub(a: Self, b: Self) -> Self;
    fn mul(a: Self, b: Self) -> Self;
    fn div(a: Self, b: Self) -> Self;
    fn rem(a: Self, b: Self) -> Self;
    fn neg(a: Self) -> Self;
    fn abs(a: Self) -> Self;
    fn min(a: Self, b: Self) -> Self;
    fn max(a: Self, b: Self) -> Self;

    #[inline(always)]
    fn clamp(a: Self, low: Self, high: Self) -> Self
    where
        Self: PartialOrd,
    {
        let a = if a < low { low } else { a };
        if a > high { high } else { a }
    }
}

#[diagnostic::on_unimplemented(message = "`{Self}` is not an integer or a `bool`")]
pub trait Bitwise:
    Sealed
    + Copy
    + std::ops::BitAnd<Output = Self>
    + std::ops::BitOr<Output = Self>
    + std::ops::BitXor<Output = Self>
    + std::ops::Not<Output = Self>
{
}

impl Bitwise for bool {}

/// Declares functions that mean what the standard library's methods mean, or implements them so.
macro_rules! standard {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        $(fn $name(a: Self $(, $argument: $type)*) -> $result;)*
    };
    (impl $(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[inline(always)]
        fn $name(a: Self $(, $argument: $type)*) -> $result {
            a.$name($($argument),*)
        }
    )*};
}

macro_rules! standard_integer_functions {
    ($($mode:tt)?) => {
        standard! { $($mode)?
            fn wrapping_shl(amount: u32) -> Self;
            fn wrapping_shr(amount: u32) -> Self;
            fn rotate_left(amount: u32) -> Self;
            fn rotate_right(amount: u32) -> Self;
            fn saturating_add(b: Self) -> Self;
            fn saturating_sub(b: Self) -> Self;
            fn count_ones() -> u32;
            fn leading_zeros() -> u32;
            fn trailing_zeros() -> u32;
            fn reverse_bits() -> Self;
            fn swap_bytes() -> Self;
        }
    };
}

macro_rules! standard_float_functions {
    ($($mode:tt)?) => {
        standard! { $($mode)?
            fn is_nan() -> bool;
            fn is_finite() -> bool;
            fn is_infinite() -> bool;
            fn is_sign_negative() -> bool;
            fn copysign(sign: Self) -> Self;
            fn to_bits() -> Self::Bits;
        }
    };
}

#[diagnostic::on_unimplemented(message = "`{Self}` is not an integer")]
pub trait IntegerMath: Sealed + Copy {
    standard_integer_functions!();
}

#[diagnostic::on_unimplemented(message = "`{Self}` is not a float")]
pub trait FloatMath: Sealed + Copy {
    type Bits: Integer;
    standard_float_functions!();
    standard! {
        fn sqrt() -> Self;
        fn floor() -> Self;
        fn ceil() -> Self;
        fn trunc() -> Self;
        fn round() -> Self;
        fn round_ties_even() -> Self;
        fn mul_add(b: Self, c: Self) -> Self;
    }
}

macro_rules! inline_functions {
    ($(fn $name:ident($($argument:ident),*) $body:block)*) => {$(
        #[inline(always)]
        fn $name($($argument: Self),*) -> Self $body
    )*};
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Bitwise for $type {}

        impl Arithmetic for $type {
            inline_functions! {
                fn add(a, b) { a.wrapping_add(b) }
                fn sub(a, b) { a.wrapping_sub(b) }
                fn mul(a, b) { a.wrapping_mul(b) }
                fn div(a, b) { if b == 0 { 0 } else { a.wrapping_div(b) } }
                fn rem(a, b) { if b == 0 { a } else { a.wrapping_rem(b) } }
                fn neg(a) { a.wrapping_neg() }
                fn abs(a) { a.abs_diff(0) as Self }
                fn min(a, b) { Ord::min(a, b) }
                fn max(a, b) { Ord::max(a, b) }
            }
        }

        impl IntegerMath for $type {
            standard_integer_functions!(impl);
        }
    )*};
}

integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

/// `$wide` is the type that `$type` computes in before it rounds.
macro_rules! floats {
    ($($type:ty: $bits:ty, $wide:ty;)*) => {$(
        impl Arithmetic for $type {
            inline_functions! {
                fn add(a, b) { a + b }
                fn sub(a, b) { a - b }
                fn mul(a, b) { a * b }
                fn div(a, b) { a / b }
                fn rem(a, b) { FloatFunctions::remainder(a, b) }
                fn neg(a) { -a }
                fn abs(a) { Self::from_bits(a.to_bits() & (<$bits>::MAX >> 1)) }
                // The standard library leaves the order of the zeros open; the GPU puts -0 first.
                fn min(a, b) {
                    if a == b { Self::from_bits(a.to_bits() | b.to_bits()) } else if a < b || b.is_nan() { a } else { b }
                }
                fn max(a, b) {
                    if a == b { Self::from_bits(a.to_bits() & b.to_bits()) } else if a > b || b.is_nan() { a } else { b }
                }
            }
        }

        impl FloatMath for $type {
            type Bits = $bits;
            standard_float_functions!(impl);
            inline_functions! {
                fn sqrt(a) { cast(<$wide>::from(a).sqrt()) }
                fn floor(a) { cast(<$wide>::from(a).floor()) }
                fn ceil(a) { cast(<$wide>::from(a).ceil()) }
                fn trunc(a) { cast(<$wide>::from(a).trunc()) }
                fn round(a) { cast(<$wide>::from(a).round()) }
                fn round_ties_even(a) { cast(<$wide>::from(a).round_ties_even()) }
                fn mul_add(a, b, c) { cast(<$wide>::from(a).mul_add(b.into(), c.into())) }
            }
        }
    )*};
}

floats! {
    f16: u16, f32;
    bf16: u16, f32;
    f32: u32, f32;
    f64: u64, f64;
}
