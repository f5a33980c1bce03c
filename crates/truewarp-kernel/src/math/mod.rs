//! Functions that are made of other operations, rather than of one instruction.
//!
//! Those of the floats are `#[operator]` functions, so their host and traced forms have one source. They use only
//! IEEE 754 operations, which is why every device gives the same bits.

#![allow(clippy::duplicate_mod, reason = "one source serves both precisions")]

use half::{bf16, f16};

use crate::host::cast;
use crate::record::inlined;
use crate::scalar::{Float, Number, Sealed};
use crate::{IntoVal, Val};

/// Defines each polynomial as a function, by Horner's rule.
macro_rules! polynomials {
    ($($(#[$doc:meta])* $name:ident: [$first:literal, $($next:literal,)*])*) => {
        use super::F;
        $(
            $(#[$doc])*
            #[crate::operator]
            pub(super) fn $name(x: F) -> F {
                let sum: F = $first;
                $(let sum = sum.mul_add(x, $next);)*
                sum
            }
        )*
    };
}

mod ascii;
pub(crate) mod double;
mod integer;
mod order;
pub(crate) mod single;

pub use ascii::Ascii;
pub use integer::{HighProduct, IntegerFunctions};
pub use order::Ordered;

macro_rules! functions {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident),*);)*) => {
        /// The host's form of each function.
        #[allow(missing_docs, reason = "each function is the twin of the `Val` method of its name")]
        #[diagnostic::on_unimplemented(message = "`{Self}` is not a float")]
        pub trait FloatFunctions: Sealed + Copy {
            $(fn $name(x: Self $(, $argument: Self)*) -> Self;)*
            fn powi(x: Self, exponent: i32) -> Self;
            fn sin_cos(x: Self) -> (Self, Self);

            /// The traced forms. They are reached through pointers so that only this crate compiles them.
            const TRACED: TracedFunctions<Self>;
        }

        /// See [`FloatFunctions::TRACED`].
        pub struct TracedFunctions<T> {
            $($name: fn(Val<T> $(, functions!(@operand $argument))*) -> Val<T>,)*
            powi: fn(Val<T>, Val<i32>) -> Val<T>,
            sin_cos: fn(Val<T>) -> (Val<T>, Val<T>),
        }

        impl<T: Float> Val<T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name(self $(, $argument: impl IntoVal<T>)*) -> Val<T> {
                inlined(stringify!($name), || (T::TRACED.$name)(self $(, $argument.lift())*))
            }
        )*}

        functions!(@for f16, single $($name($($argument)*))*);
        functions!(@for bf16, single $($name($($argument)*))*);
        functions!(@for f32, single $($name($($argument)*))*);
        functions!(@for f64, double $($name($($argument)*))*);
    };
    (@operand $argument:ident) => { Val<T> };
    (@for $T:ty, $precision:ident $($name:ident($($argument:ident)*))*) => {
        impl FloatFunctions for $T {
            $(#[cfg_attr(not(debug_assertions), inline(always))]
            fn $name(x: $T $(, $argument: $T)*) -> $T {
                cast($precision::$name(cast(x) $(, cast($argument))*))
            })*

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn powi(x: $T, exponent: i32) -> $T {
                cast($precision::powi(cast(x), exponent))
            }

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn sin_cos(x: $T) -> ($T, $T) {
                let (sine, cosine) = $precision::sin_cos(cast(x));
                (cast(sine), cast(cosine))
            }

            const TRACED: TracedFunctions<$T> = {
                $(fn $name(x: Val<$T> $(, $argument: Val<$T>)*) -> Val<$T> {
                    $precision::$name::trace(x.cast() $(, $argument.cast())*).cast()
                })*

                fn powi(x: Val<$T>, exponent: Val<i32>) -> Val<$T> {
                    $precision::powi::trace(x.cast(), exponent).cast()
                }

                fn sin_cos(x: Val<$T>) -> (Val<$T>, Val<$T>) {
                    let (sine, cosine) = $precision::sin_cos::trace(x.cast());
                    (sine.cast(), cosine.cast())
                }

                TracedFunctions { $($name,)* powi, sin_cos }
            };
        }
    };
}

functions! {
    /// `e^self`, within 1 ulp.
    fn exp();
    /// `2^self`, within 1 ulp.
    fn exp2();
    /// `e^self - 1`, within 1 ulp.
    fn exp_m1();
    /// The natural logarithm, within 1 ulp.
    fn ln();
    /// `ln(1 + self)`, within 1 ulp.
    fn ln_1p();
    /// The logarithm to base 2, within 1 ulp.
    fn log2();
    /// The logarithm to base 10, within 1 ulp.
    fn log10();
    /// The logarithm to `base`, within 1 ulp.
    fn log(base);
    /// `self^exponent`, within 1 ulp.
    fn powf(exponent);
    /// The cube root, within 1 ulp.
    fn cbrt();
    /// `sqrt(self^2 + other^2)`, within 2 ulp.
    fn hypot(other);
    /// The sine of an angle of any size in radians, within 1 ulp.
    fn sin();
    /// The cosine, within 1 ulp.
    fn cos();
    /// The tangent, within 2 ulp.
    fn tan();
    /// The inverse sine, within 2 ulp.
    fn asin();
    /// The inverse cosine, within 2 ulp.
    fn acos();
    /// The inverse tangent, within 2 ulp.
    fn atan();
    /// The angle of the point `(other, self)`, within 2 ulp.
    fn atan2(other);
    /// The hyperbolic sine, within 1 ulp.
    fn sinh();
    /// The hyperbolic cosine, within 2 ulp.
    fn cosh();
    /// The hyperbolic tangent, within 1 ulp.
    fn tanh();
    /// The inverse hyperbolic sine, within 1 ulp.
    fn asinh();
    /// The inverse hyperbolic cosine, within 1 ulp.
    fn acosh();
    /// The inverse hyperbolic tangent, within 1 ulp.
    fn atanh();
    /// The error function, within 2 ulp.
    fn erf();
}

impl<T: Float> Val<T> {
    /// `self^exponent`, within 2 ulp.
    #[track_caller]
    pub fn powi(self, exponent: impl IntoVal<i32>) -> Val<T> {
        inlined("powi", || (T::TRACED.powi)(self, exponent.lift()))
    }

    /// The sine and the cosine, for little more than the cost of one.
    #[track_caller]
    pub fn sin_cos(self) -> (Val<T>, Val<T>) {
        inlined("sin_cos", || (T::TRACED.sin_cos)(self))
    }
}

/// `x % y`, for floats.
#[track_caller]
pub(crate) fn traced_remainder<T: Number>(x: Val<T>, y: Val<T>) -> Val<T> {
    fn of_f32(x: Val<f32>, y: Val<f32>) -> Val<f32> {
        single::remainder::trace(x, y)
    }

    fn of_f64(x: Val<f64>, y: Val<f64>) -> Val<f64> {
        double::remainder::trace(x, y)
    }

    inlined("rem", || match T::KIND.bits {
        64 => of_f64(x.cast(), y.cast()).cast(),
        _ => of_f32(x.cast(), y.cast()).cast(),
    })
}
