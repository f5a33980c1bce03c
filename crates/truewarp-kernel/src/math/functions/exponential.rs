//! Exponentials, and what is made from them. Each writes `e^x` as `2^n * e^r`, with `|r| <= ln(2) / 2`.

use super::*;

/// `value * 2^n`, where `biased` is `n + ROUNDER`. It takes two steps, so that each factor is a normal float.
#[operator]
fn scaled(value: F, biased: F) -> F {
    let first = (biased.to_bits() >> 1) << FRACTION_BITS;
    value * from_bits(first) * from_bits((biased.to_bits() << FRACTION_BITS) - first)
}

/// `n + ROUNDER`, and `r`.
#[operator]
fn reduced(x: Pair) -> (F, Pair) {
    let biased = x.0.mul_add(LOG2_E.0, ROUNDER);
    let n = biased - ROUNDER;
    (biased, two_sum(n.mul_add(-LN_2.0, x.0), n.mul_add(-LN_2.1, x.1)))
}

/// `e^r - 1 - r.0`.
#[operator]
fn beyond_linear(r: Pair) -> F {
    (r.0 * r.0).mul_add(exp_m1_tail(r.0), r.1.mul_add(r.0, r.1))
}

/// `e^r`, with so little error before the last rounding that a result which is a float comes out exactly.
#[operator]
fn exp_of_reduced(r: Pair) -> F {
    let (sum, error) = fast_two_sum(1.0, r.0);
    sum + (error + beyond_linear(r))
}

/// `e^x * 2^shift`, for a shift of 0 or -1.
#[operator]
pub(super) fn exp_of_pair(x: Pair, shift: F) -> F {
    let clamped = x.0.clamp(EXP_RANGE.0, EXP_RANGE.1);
    let (biased, r) = reduced((clamped, if clamped == x.0 { x.1 } else { 0.0 }));
    scaled(exp_of_reduced(r), biased + shift)
}

/// Softmax spends its time here, so this is as short as an error of one ulp allows.
#[operator]
pub(crate) fn exp(x: F) -> F {
    let x = x.clamp(EXP_RANGE.0, EXP_RANGE.1);
    let biased = x.mul_add(LOG2_E.0, ROUNDER);
    let n = biased - ROUNDER;
    let r = n.mul_add(-LN_2.1, n.mul_add(-LN_2.0, x));
    scaled(exp_tail(r).mul_add(r, 1.0).mul_add(r, 1.0), biased)
}

#[operator]
pub(crate) fn exp2(x: F) -> F {
    let x = x.clamp(EXP_RANGE.0 * LOG2_E.0, EXP_RANGE.1 * LOG2_E.0);
    let biased = x + ROUNDER;
    scaled(exp_of_reduced(multiply_pairs((x - (biased - ROUNDER), 0.0), LN_2)), biased)
}

/// `e^x - 1`, with `x` held within `EXP_SATURATES`.
#[operator]
fn exp_m1_pair(x: F) -> Pair {
    let (biased, r) = reduced((x.clamp(-EXP_SATURATES, EXP_SATURATES), 0.0));
    let power = scaled(1.0, biased);
    let (constant, constant_error) = two_sum(power, -1.0);
    let (sum, error) = fast_two_sum(constant, power * r.0);
    fast_two_sum(sum, power.mul_add(beyond_linear(r), error + constant_error))
}

#[operator]
pub(crate) fn exp_m1(x: F) -> F {
    if x > EXP_SATURATES { exp(x) } else { exp_m1_pair(x).0.copysign(x) }
}

#[operator]
pub(crate) fn sinh(x: F) -> F {
    let magnitude = if x.abs() > EXP_SATURATES {
        exp_of_pair((x.abs(), 0.0), -1.0)
    } else {
        let e = exp_m1_pair(x.abs());
        0.5 * add_pairs(e, divide_pairs(e, add_pairs(e, (1.0, 0.0)))).0
    };
    magnitude.copysign(x)
}

#[operator]
pub(crate) fn cosh(x: F) -> F {
    let half = exp_of_pair((x.abs(), 0.0), -1.0);
    half + 0.25 / half
}

#[operator]
pub(crate) fn tanh(x: F) -> F {
    let e = exp_m1_pair(2.0 * x.abs());
    let (sum, error) = two_sum(e.0, 2.0);
    let (quotient, correction) = divide_pairs(e, (sum, error + e.1));
    (quotient + correction).copysign(x)
}

#[operator]
pub(crate) fn erf(x: F) -> F {
    let a = x.abs();
    let near = a.mul_add(erf_tail(a * a), a);
    let far = 1.0 - exp(ln_erfc(a.clamp(1.0, ERF_SATURATES) - 1.0));
    (if a < 1.0 { near } else { far }).copysign(x)
}
