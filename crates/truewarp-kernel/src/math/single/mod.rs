//! The functions for `f32`.

#[path = "../functions/mod.rs"]
mod functions;
mod polynomials;

pub(crate) use functions::*;

type F = f32;
type Bits = u32;
type SignedBits = i32;
type TwoWords = u64;

/// Beyond these, `exp` is zero and half of `exp` is infinite.
const EXP_RANGE: (F, F) = (-105.0, 90.0);
/// Beyond this, `e^-x` is lost beside 1.
const EXP_SATURATES: F = 20.0;
/// The end of the range of `ln_erfc`, beyond which `erf` rounds to 1.
const ERF_SATURATES: F = 4.0;
/// Below this, three words of π/2 reduce an angle closely enough.
const LARGE_ANGLE: F = 65536.0;
/// `hypot` scales what lies beyond 2^±40 by 2^∓90.
const HYPOT_POWERS: (i32, i32) = (40, 90);

// Each is the sum of its parts.
const LN_2: Pair = (std::f32::consts::LN_2, -1.9046542e-9);
const LOG2_E: Pair = (std::f32::consts::LOG2_E, 1.925963e-8);
const LOG10_E: Pair = (std::f32::consts::LOG10_E, -1.010305e-8);
const TWO_THIRDS: Pair = (2.0 / 3.0, -1.9868216e-8);
const HALF_PI: (F, F, F) = (std::f32::consts::FRAC_PI_2, -4.371139e-8, -1.7151245e-15);

/// The bits of 2/π, with one word before the point.
const TWO_OVER_PI: [Bits; 8] =
    [0, 0xa2f9_836e, 0x4e44_1529, 0xfc27_57d1, 0xf534_ddc0, 0xdb62_9599, 0x3c43_9041, 0xfe51_63ab];

#[crate::operator]
fn from_bits(bits: u32) -> f32 {
    f32::from_bits(bits)
}
