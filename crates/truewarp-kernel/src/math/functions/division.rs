//! `%` on floats.

use super::*;

/// A quotient below this is off by at most one when it is rounded.
const RADIX: F = 0.5 / F::EPSILON;

/// Long division, with digits of nearly a float's width. Every step is exact.
#[operator]
pub(crate) fn remainder(x: F, y: F) -> F {
    let (mut rest, divisor) = (x.abs(), y.abs());
    if !(x.is_finite() & (divisor > 0.0)) {
        rest = F::NAN;
    }
    let mut step = divisor;
    while step * RADIX <= rest {
        step *= RADIX;
    }
    while rest >= divisor {
        let left = (-(rest / step).trunc()).mul_add(step, rest);
        rest = if left < 0.0 { left + step } else { left };
        step *= 1.0 / RADIX;
    }
    rest.copysign(x)
}
