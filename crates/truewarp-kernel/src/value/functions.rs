//! The functions that every integer or float has. They are written in the kernel language, so `math` defines them.

use super::scalar::{Float, Integer, Number, Sealed};
use super::{IntoVal, Val};
use crate::record::inlined;

/// The host's form of each function.
#[allow(missing_docs, reason = "each function is the twin of the `Val` method of its name")]
#[diagnostic::on_unimplemented(message = "`{Self}` is not an integer")]
pub trait IntegerFunctions: Sealed + Copy {
    /// The unsigned integer of the same width.
    type Unsigned: Integer;

    fn pow(base: Self, exponent: u32) -> Self;
    fn abs_diff(a: Self, b: Self) -> Self::Unsigned;
}

/// The host's form of [`Val::high_product`].
#[diagnostic::on_unimplemented(message = "`high_product` is a method of `u32`, not of `{Self}`")]
pub trait HighProduct: Sealed + Copy {
    /// The upper half of the 64-bit product.
    fn high_product(a: Self, b: Self) -> Self;
}

/// Passes the list of elementary functions to another macro.
macro_rules! with_float_functions {
    ($each:ident) => {
        $each! {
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
    };
}

pub(crate) use with_float_functions;

macro_rules! declare {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident),*);)*) => {
        /// The host's form of each function.
        #[allow(missing_docs, reason = "each function is the twin of the `Val` method of its name")]
        #[diagnostic::on_unimplemented(message = "`{Self}` is not a float")]
        pub trait FloatFunctions: Sealed + Copy {
            $(fn $name(x: Self $(, $argument: Self)*) -> Self;)*
            fn powi(x: Self, exponent: i32) -> Self;
            fn sin_cos(x: Self) -> (Self, Self);
            fn remainder(x: Self, y: Self) -> Self;

            /// The traced forms. They are reached through pointers so that only this crate compiles them.
            const TRACED: TracedFunctions<Self>;
        }

        /// See [`FloatFunctions::TRACED`].
        pub struct TracedFunctions<T> {
            $(pub(crate) $name: fn(Val<T> $(, declare!(@operand $argument))*) -> Val<T>,)*
            pub(crate) powi: fn(Val<T>, Val<i32>) -> Val<T>,
            pub(crate) sin_cos: fn(Val<T>) -> (Val<T>, Val<T>),
            pub(crate) remainder: fn(Val<T>, Val<T>) -> Val<T>,
        }

        impl<T: Float> Val<T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $name(self $(, $argument: impl IntoVal<T>)*) -> Val<T> {
                inlined(stringify!($name), || (T::TRACED.$name)(self $(, $argument.lift())*))
            }
        )*}
    };
    (@operand $argument:ident) => { Val<T> };
}

with_float_functions!(declare);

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
pub(super) fn traced_remainder<T: Number>(x: Val<T>, y: Val<T>) -> Val<T> {
    inlined("rem", || match T::KIND.bits {
        64 => (f64::TRACED.remainder)(x.cast(), y.cast()).cast(),
        _ => (f32::TRACED.remainder)(x.cast(), y.cast()).cast(),
    })
}
