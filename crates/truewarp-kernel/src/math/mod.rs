//! Functions that are made of other operations, rather than of one instruction.
//!
//! Those of the floats are `#[operator]` functions, so their host and traced forms have one source. They use only
//! IEEE 754 operations, which is why every device gives the same bits.

#![allow(clippy::duplicate_mod, reason = "one source serves both precisions")]

use half::{bf16, f16};

use crate::value::Val;
use crate::value::functions::{FloatFunctions, TracedFunctions, with_float_functions};
use crate::value::host::cast;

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

pub(crate) mod double;
mod integer;
pub(crate) mod single;

macro_rules! define {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident),*);)*) => {
        define!(@for f16, single $($name($($argument)*))*);
        define!(@for bf16, single $($name($($argument)*))*);
        define!(@for f32, single $($name($($argument)*))*);
        define!(@for f64, double $($name($($argument)*))*);
    };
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

            #[cfg_attr(not(debug_assertions), inline(always))]
            fn remainder(x: $T, y: $T) -> $T {
                cast($precision::remainder(cast(x), cast(y)))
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

                fn remainder(x: Val<$T>, y: Val<$T>) -> Val<$T> {
                    $precision::remainder::trace(x.cast(), y.cast()).cast()
                }

                TracedFunctions { $($name,)* powi, sin_cos, remainder }
            };
        }
    };
}

with_float_functions!(define);
