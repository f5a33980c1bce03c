//! Double-word arithmetic, for the steps that need more digits than a float has.

use super::*;

/// A number as the sum of a float and a much smaller correction.
pub(crate) type Pair = (F, F);

/// `a + b`, exactly (Knuth's TwoSum).
#[operator]
pub(super) fn two_sum(a: F, b: F) -> Pair {
    let sum = a + b;
    let b_part = sum - a;
    (sum, (a - (sum - b_part)) + (b - b_part))
}

/// `a + b`, exactly, where `a` is zero or the larger (Dekker's Fast2Sum).
#[operator]
pub(super) fn fast_two_sum(a: F, b: F) -> Pair {
    let sum = a + b;
    (sum, b - (sum - a))
}

/// `a * b`, exactly.
#[operator]
pub(super) fn two_product(a: F, b: F) -> Pair {
    let product = a * b;
    (product, a.mul_add(b, -product))
}

#[operator]
pub(super) fn add_pairs(a: Pair, b: Pair) -> Pair {
    let (sum, error) = two_sum(a.0, b.0);
    fast_two_sum(sum, error + (a.1 + b.1))
}

#[operator]
pub(super) fn multiply_pairs(a: Pair, b: Pair) -> Pair {
    let (product, error) = two_product(a.0, b.0);
    (product, a.0.mul_add(b.1, a.1.mul_add(b.0, error)))
}

#[operator]
pub(super) fn divide_pairs(a: Pair, b: Pair) -> Pair {
    let quotient = a.0 / b.0;
    (quotient, (-quotient).mul_add(b.1, (-quotient).mul_add(b.0, a.0) + a.1) / b.0)
}

#[operator]
pub(super) fn sqrt_of_pair(a: Pair) -> Pair {
    let root = a.0.sqrt();
    (root, finite_or_zero(((-root).mul_add(root, a.0) + a.1) / (root + root)))
}

/// The correction of an infinite or vanishing result is a NaN, which must not spread.
#[operator]
pub(super) fn finite_or_zero(correction: F) -> F {
    if correction.is_finite() { correction } else { 0.0 }
}

#[operator]
pub(super) fn rounded(a: Pair) -> F {
    a.0 + finite_or_zero(a.1)
}
