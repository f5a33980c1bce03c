//! The one source of each function. It is compiled twice, as a child of `single` and of `double`, which give it
//! the float type `F` and its constants.

mod division;
mod exponential;
mod logarithm;
mod pair;
mod power;
mod trigonometry;

pub(crate) use division::*;
pub(crate) use exponential::*;
pub(crate) use logarithm::*;
pub(crate) use pair::*;
pub(crate) use power::*;
pub(crate) use trigonometry::*;

use super::polynomials::*;
use super::*;
use crate::operator;

/// The bits of a float that are stored after the point.
const FRACTION_BITS: u32 = F::MANTISSA_DIGITS - 1;
const FRACTION_MASK: Bits = (1 << FRACTION_BITS) - 1;
const BIAS: i32 = F::MAX_EXP - 1;

/// Adding this rounds a float to a whole number `n`, and leaves `n + 2 * BIAS` in the low bits of the sum. A cast
/// would have to saturate, which keeps a CPU from using its vectors.
const ROUNDER: F = 1.5 / F::EPSILON + 2.0 * BIAS as F;

/// Below this, `x^2` is lost beside 1, and above its reciprocal, 1 is lost beside `x^2`.
const TINY: F = two_to_the(-(F::MANTISSA_DIGITS as i32) / 2 - 2);

const fn two_to_the(power: i32) -> F {
    F::from_bits(((power + BIAS) as Bits) << FRACTION_BITS)
}
