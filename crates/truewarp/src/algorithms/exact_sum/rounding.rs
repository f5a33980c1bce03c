//! From the limbs to the nearest float, in steps that the host and a kernel share.

use super::LIMB_STEP;
use crate::{Element, Float, Op, op, operator};

/// The steps past the highest limb that a carry can take to settle.
pub const CARRY_STEPS: u32 = u64::BITS / LIMB_STEP;

/// The limbs so far, carried into bytes from the lowest up. It starts from all zeros.
#[derive(Clone, Copy, Element)]
pub struct ByteCarrier {
    /// In the end it is negative just if the sum is.
    carry: i64,
    /// The latest eight, with the lowest bit set if any before them was not zero.
    window: u64,
    /// The window that has the highest byte that is not zero on top, and that byte's number. So it has 57 bits or
    /// more, and rounds as the whole sum does.
    leading: u64,
    place: u32,
}

/// Takes limb number `place` into the bytes of the sum and into those of its negation.
#[operator]
pub fn absorb(both: [ByteCarrier; 2], limb: i64, place: u32) -> [ByteCarrier; 2] {
    [absorb_one(both[0], limb, place), absorb_one(both[1], -limb, place)]
}

#[operator]
fn absorb_one(bytes: ByteCarrier, limb: i64, place: u32) -> ByteCarrier {
    let sum = bytes.carry + limb;
    let window = (sum as u64) << 56 | bytes.window >> LIMB_STEP | (bytes.window as u8 != 0) as u64;
    let (leading, place) = if sum as u8 != 0 { (window, place) } else { (bytes.leading, bytes.place) };
    ByteCarrier { carry: sum >> LIMB_STEP, window, leading, place }
}

#[operator]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// Flags for the items that are not finite. A NaN sets both.
pub const POSITIVE_INFINITY: u32 = 1;
pub const NEGATIVE_INFINITY: u32 = 2;

/// The flags that a sum of such items stands for.
#[operator]
pub fn flags_of(sum: f32) -> u32 {
    let is_nan = sum.is_nan();
    ((sum > 0.0) | is_nan) as u32 * POSITIVE_INFINITY + ((sum < 0.0) | is_nan) as u32 * NEGATIVE_INFINITY
}

/// Takes the settled bytes, the power of two that the lowest limb counts, and the flags, to the nearest `T` as an `R`.
pub fn rounded<T: Float, R: Float>() -> impl Op<([ByteCarrier; 2], i32, u32), Output = R> {
    // Made on the host, since devices differ in what their casts make of a NaN.
    let nan: R = crate::kernel::host::cast(f32::NAN);
    op!(|both: [ByteCarrier; 2], unit: i32, flags: u32| {
        let is_negative = both[0].carry < 0;
        let bytes = if is_negative { both[1] } else { both[0] };
        // Only the first cast rounds: a sum that is subnormal has too few bits to need it. The scale may not fit one float.
        let scale = (bytes.place * LIMB_STEP) as i32 - 56 + unit;
        let magnitude = bytes.leading as T as f64 * power_of_two(scale / 2) * power_of_two(scale - scale / 2);
        match flags {
            0 => (if is_negative { -magnitude } else { magnitude }) as R,
            POSITIVE_INFINITY => f64::INFINITY as R,
            NEGATIVE_INFINITY => f64::NEG_INFINITY as R,
            _ => nan,
        }
    })
}
