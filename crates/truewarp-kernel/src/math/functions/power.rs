//! Powers and roots.

use super::*;

/// `|x|^y`.
#[operator]
fn power_of_magnitude(x: F, y: Pair) -> F {
    let power = exp_of_pair(multiply_pairs(ln_pair(x.abs()), y), 0.0);
    if (y.0 == 0.0) | (x.abs() == 1.0) { 1.0 } else { power }
}

#[operator]
pub(crate) fn powf(x: F, y: F) -> F {
    let (magnitude, is_whole) = (power_of_magnitude(x, (y, 0.0)), y.trunc() == y);
    let is_odd = is_whole & ((0.5 * y).trunc() != 0.5 * y);
    let signed = if is_odd { magnitude.copysign(x) } else { magnitude };
    if (x < 0.0) & x.is_finite() & !is_whole { F::NAN } else { signed }
}

/// Repeated multiplication loses half an ulp in each step, so only the shortest products are taken.
#[operator]
pub(crate) fn powi(x: F, n: i32) -> F {
    match n {
        -1 => 1.0 / x,
        1 => x,
        2 => x * x,
        3 => x * x * x,
        _ => {
            // An `f32` cannot hold every `i32`, but it can hold each of these parts.
            let magnitude = power_of_magnitude(x, two_sum((n & !0xff) as F, (n & 0xff) as F));
            if n & 1 == 1 { magnitude.copysign(x) } else { magnitude }
        }
    }
}

/// One step of Newton's method from `e^(ln(x) / 3)`, at a scale where the cube neither overflows nor underflows.
#[operator]
pub(crate) fn cbrt(x: F) -> F {
    const UP: F = two_to_the(32);
    let (cubed_scale, back) = if x.abs() < 1.0 { (UP * UP * UP, 1.0 / UP) } else { (0.125, 2.0) };
    let a = x.abs() * cubed_scale;
    let guess = exp(ln_of_normal(a) * (1.0 / 3.0));
    let (square, error) = two_product(guess, guess);
    let root = guess - error.mul_add(guess, square.mul_add(guess, -a)) / (3.0 * square);
    let signed = (root * back).copysign(x);
    if (x != 0.0) & x.is_finite() { signed } else { x }
}

#[operator]
pub(crate) fn hypot(x: F, y: F) -> F {
    const LIMIT: F = two_to_the(HYPOT_POWERS.0);
    const SCALE: F = two_to_the(HYPOT_POWERS.1);
    let (small, large) = if x.abs() < y.abs() { (x.abs(), y.abs()) } else { (y.abs(), x.abs()) };
    let if_not_large = if large < 1.0 / LIMIT { (SCALE, 1.0 / SCALE) } else { (1.0, 1.0) };
    let (scale, back) = if large > LIMIT { (1.0 / SCALE, SCALE) } else { if_not_large };
    let (small, large) = (small * scale, large * scale);
    let length = large.mul_add(large, small * small).sqrt() * back;
    if x.is_infinite() | y.is_infinite() { F::INFINITY } else { length }
}
