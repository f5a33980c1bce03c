//! Every operator and method of the floats.

#![forbid(unsafe_code)]

use truewarp::{Device, bf16, f16, op};

use crate::harness::{check_pairs, check_with_constants};
use crate::operands::Operands;

/// `$T` computes in `$Wide`, and `$narrow` rounds the result.
macro_rules! floats {
    ($($name:ident: $T:ident, $Wide:ty, $narrow:expr;)*) => {$(
        fn $name(device: &Device) {
            let operator = op!(|a: $T, b: $T| (
                [a + b, a - b, a * b, a / b, a.mul_add(b, a), a.sqrt(), a.min(b), a.max(b), a.clamp(-b.abs(), b.abs())],
                [a.floor(), a.ceil(), a.trunc(), a.round(), a.round_ties_even()],
                [a * b + a, a - a * b],
                [(-a).to_bits(), a.abs().to_bits(), a.copysign(b).to_bits(), $T::from_bits(a.to_bits() ^ 1).to_bits()],
                [a.is_nan(), a.is_finite(), a.is_infinite(), a.is_sign_negative()],
                [a == b, a != b, a < b, a <= b, a > b, a >= b],
            ));
            let expected = |a: $T, b: $T| {
                let (x, y, narrow) = (<$Wide>::from(a), <$Wide>::from(b), $narrow);
                let numbers = || [x, y].into_iter().filter(|x| !x.is_nan());
                let least = numbers().min_by(<$Wide>::total_cmp).unwrap_or(x);
                let greatest = numbers().max_by(<$Wide>::total_cmp).unwrap_or(x);
                let clamped = if y.is_nan() { x } else { x.clamp(-y.abs(), y.abs()) };
                let product = <$Wide>::from(narrow(x * y));
                let (bits, sign) = (a.to_bits(), narrow(-0.0).to_bits());
                (
                    [x + y, x - y, x * y, x / y, x.mul_add(y, x), x.sqrt(), least, greatest, clamped].map(narrow),
                    [x.floor(), x.ceil(), x.trunc(), x.round(), x.round_ties_even()].map(narrow),
                    [product + x, x - product].map(narrow),
                    [bits ^ sign, bits & !sign, (bits & !sign) | (b.to_bits() & sign), bits ^ 1],
                    [x.is_nan(), x.is_finite(), x.is_infinite(), bits & sign != 0],
                    [x == y, x != y, x < y, x <= y, x > y, x >= y],
                )
            };
            check_pairs(device, &$T::pairs(), operator, expected);
            let constants = [0.0, -0.0, 1.0, -3.0, 0.5, <$Wide>::INFINITY, <$Wide>::NAN].map($narrow);
            check_with_constants(device, &$T::edges(), &constants, operator, expected);
        }

        on_all_devices!($name);
    )*};
}

floats! {
    of_f16: f16, f32, f16::from_f32;
    of_bf16: bf16, f32, bf16::from_f32;
    of_f32: f32, f32, |x: f32| x;
    of_f64: f64, f64, |x: f64| x;
}

/// (1 + e)(1 - e) rounds to 1, so only a fused operation leaves anything after subtracting 1.
fn only_mul_add_is_fused(device: &Device) {
    let operator = op!(|e: f32, d: f64| (
        [(1.0 + e) * (1.0 - e) - 1.0, (1.0 + e).mul_add(1.0 - e, -1.0)],
        [(1.0 + d) * (1.0 - d) - 1.0, (1.0 + d).mul_add(1.0 - d, -1.0)],
    ));
    check_pairs(device, &[(f32::EPSILON, f64::EPSILON)], operator, |e, d| ([0.0, -e * e], [0.0, -d * d]));
}

on_all_devices!(only_mul_add_is_fused);
