//! The scalar types, and the families that arithmetic is defined on.

use std::fmt::Debug;

use half::{bf16, f16};

use super::Val;
use super::functions::{FloatFunctions, IntegerFunctions};
use super::host::{Arithmetic, Bitwise, FloatMath, IntegerMath};
use crate::Element;
use crate::kind::{Family, Kind};

/// A number or a `bool`: what one [`Val`] holds.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a number or a `bool`")]
pub trait Scalar: Element<Traced = Val<Self>> + Primitive {}

/// An integer or a float.
#[diagnostic::on_unimplemented(message = "device code has no arithmetic on `{Self}`")]
pub trait Number: Scalar + Arithmetic {}

/// An integer of any width.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an integer")]
pub trait Integer: Number + IntegerMath + IntegerFunctions + Bitwise {}

/// [`f16`](struct@f16), [`bf16`], `f32` or `f64`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a float")]
pub trait Float: Number + FloatMath + FloatFunctions {}

/// Any scalar, without loss. A cast passes through this, and the compiler removes the detour.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "the variants name their types")]
pub enum Widened {
    Unsigned(u128),
    Signed(i128),
    F32(f32),
    F64(f64),
}

/// Other crates cannot name this, and so cannot implement the traits that need it. Every [`Primitive`] is taken
/// for an [`Element`], and the arithmetic of `host` for a pure operation.
pub trait Sealed {}

/// The representation of a [`Scalar`].
pub trait Primitive: Sealed + Copy + Default + PartialOrd + Debug + Send + Sync + 'static {
    /// This type as data.
    const KIND: Kind;
    /// The bits, with a signed integer's sign extended.
    fn to_raw(value: Self) -> u128;
    /// The value with these low bits.
    fn from_raw(bits: u128) -> Self;
    /// The first half of a cast.
    fn widen(value: Self) -> Widened;
    /// The second half of a cast.
    fn narrow(value: Widened) -> Self;
}

macro_rules! primitive {
    ($type:ty: $family:ident, $to_raw:expr, $from_raw:expr, $widen:expr, $narrow:expr) => {
        impl Sealed for $type {}
        impl Scalar for $type {}

        impl Primitive for $type {
            const KIND: Kind = Kind { family: Family::$family, bits: 8 * size_of::<$type>() as u32 };

            #[inline(always)]
            fn to_raw(value: Self) -> u128 {
                ($to_raw as fn(Self) -> u128)(value)
            }
            #[inline(always)]
            fn from_raw(bits: u128) -> Self {
                ($from_raw as fn(u128) -> Self)(bits)
            }
            #[inline(always)]
            fn widen(value: Self) -> Widened {
                ($widen as fn(Self) -> Widened)(value)
            }
            #[inline(always)]
            fn narrow(value: Widened) -> Self {
                ($narrow as fn(Widened) -> Self)(value)
            }
        }
    };
}

macro_rules! narrow_with_as {
    () => {
        |value| match value {
            Widened::Unsigned(value) => value as Self,
            Widened::Signed(value) => value as Self,
            Widened::F32(value) => value as Self,
            Widened::F64(value) => value as Self,
        }
    };
}

macro_rules! integers {
    ($family:ident: $($type:ty)*) => {$(
        primitive!($type: $family, |x| x as u128, |x| x as Self, |x| Widened::$family(x as _), narrow_with_as!());
        impl Number for $type {}
        impl Integer for $type {}
    )*};
}

macro_rules! floats {
    ($($type:ty: $family:ident, $widen:expr, $narrow:expr;)*) => {$(
        primitive!($type: $family, |x| x.to_bits().into(), |x| Self::from_bits(x as _), $widen, $narrow);
        impl Number for $type {}
        impl Float for $type {}
    )*};
}

primitive!(bool: Bool, u128::from, |x| x & 1 == 1, |x| Widened::Unsigned(x.into()), |x| f64::narrow(x) != 0.0);
integers!(Unsigned: u8 u16 u32 u64 u128 usize);
integers!(Signed: i8 i16 i32 i64 i128 isize);
floats! {
    f16: Float, |x| Widened::F32(x.to_f32()), |x| f16::from_f32(f32::narrow(x));
    bf16: BrainFloat, |x| Widened::F32(x.to_f32()), |x| bf16::from_f32(f32::narrow(x));
    f32: Float, Widened::F32, narrow_with_as!();
    f64: Float, Widened::F64, narrow_with_as!();
}
