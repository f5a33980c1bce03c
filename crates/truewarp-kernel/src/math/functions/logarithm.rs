//! Logarithms, and what is made from them. Each writes `x` as `2^n * (1 + f)`, with `1 + f` between √½ and √2.

use super::*;

const ROOT_OF_HALF: Bits = (std::f64::consts::FRAC_1_SQRT_2 as F).to_bits();

/// `n` and `f`, for a positive normal float.
#[operator]
fn decomposed(x: F) -> (F, F) {
    let above = x.to_bits() - ROOT_OF_HALF;
    let n = (above as SignedBits >> FRACTION_BITS) as i32;
    (n as F, from_bits((above & FRACTION_MASK) + ROOT_OF_HALF) - 1.0)
}

#[operator]
fn decomposed_even_if_subnormal(x: F) -> (F, F) {
    let (factor, power) =
        if x < F::MIN_POSITIVE { (1.0 / F::EPSILON, FRACTION_BITS as F) } else { (1.0, 0.0) };
    let (n, f) = decomposed(x * factor);
    (n - power, f)
}

/// `ordinary` where the logarithm of `x` is finite, and otherwise that logarithm.
#[operator]
fn unless_special(x: F, ordinary: F) -> F {
    let not_positive = if x == 0.0 { F::NEG_INFINITY } else { F::NAN };
    let positive = if x == F::INFINITY { x } else { ordinary };
    if x > 0.0 { positive } else { not_positive }
}

#[operator]
fn ln_of_parts((n, f): (F, F)) -> F {
    n.mul_add(LN_2.0, (ln_tail(f) * f).mul_add(f, n * LN_2.1) + f)
}

#[operator]
pub(super) fn ln_of_normal(x: F) -> F {
    ln_of_parts(decomposed(x))
}

#[operator]
pub(crate) fn ln(x: F) -> F {
    unless_special(x, ln_of_parts(decomposed_even_if_subnormal(x)))
}

/// `ln(x)` with a dozen more bits than a float has, which `powf` multiplies away. It sums the series of
/// `2 atanh(s)`, where `s = f / (2 + f)`.
#[operator]
pub(super) fn ln_pair(x: F) -> Pair {
    let (n, f) = decomposed_even_if_subnormal(x);
    let s = divide_pairs((f, 0.0), fast_two_sum(2.0, f));
    let square = multiply_pairs(s, s);
    let tail = atanh_tail(square.0);
    let series = fast_two_sum(TWO_THIRDS.0, tail.mul_add(square.0, tail.mul_add(square.1, TWO_THIRDS.1)));
    let of_fraction = add_pairs((2.0 * s.0, 2.0 * s.1), multiply_pairs(multiply_pairs(square, s), series));
    let (sum, error) = add_pairs(multiply_pairs((n, 0.0), LN_2), of_fraction);
    (unless_special(x, sum), error)
}

#[operator]
pub(crate) fn log2(x: F) -> F {
    rounded(multiply_pairs(ln_pair(x), LOG2_E))
}

#[operator]
pub(crate) fn log10(x: F) -> F {
    rounded(multiply_pairs(ln_pair(x), LOG10_E))
}

#[operator]
pub(crate) fn log(x: F, base: F) -> F {
    let quotient = divide_pairs(ln_pair(x), ln_pair(base));
    rounded(quotient).copysign(quotient.0)
}

#[operator]
fn ln_of_pair(x: Pair) -> F {
    let (whole, correction) = (ln_pair(x.0), divide_pairs((x.1, 0.0), x));
    // Near 1 the correction is as large as the rest, so its own second term counts.
    let (sum, error) = two_sum(whole.0, finite_or_zero(correction.0));
    rounded((sum, (0.5 * correction.0).mul_add(correction.0, error + (whole.1 + correction.1))))
}

#[operator]
pub(crate) fn ln_1p(x: F) -> F {
    ln_of_pair(two_sum(1.0, x)).copysign(x)
}

/// `ln(a + sqrt(a^2 + term))`, for a term of 1 or -1.
#[operator]
fn inverse_hyperbolic(a: F, term: F) -> F {
    if a > 1.0 / TINY {
        let of_a = ln_pair(a);
        if a.is_finite() { add_pairs(of_a, LN_2).0 } else { a }
    } else {
        ln_of_pair(add_pairs((a, 0.0), sqrt_of_pair(add_pairs(two_product(a, a), (term, 0.0)))))
    }
}

#[operator]
pub(crate) fn asinh(x: F) -> F {
    let far = inverse_hyperbolic(x.abs(), 1.0).copysign(x);
    if x.abs() < TINY { x } else { far }
}

#[operator]
pub(crate) fn acosh(x: F) -> F {
    inverse_hyperbolic(if x < 1.0 { F::NAN } else { x }, -1.0)
}

#[operator]
pub(crate) fn atanh(x: F) -> F {
    let far = 0.5 * ln_of_pair(divide_pairs(two_sum(1.0, x.abs()), two_sum(1.0, -x.abs()))).copysign(x);
    if x.abs() < TINY { x } else { far }
}
