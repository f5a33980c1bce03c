//! The commonest operations on `f16` and `bf16`, shaped to vectorise. They round to nearest.

use super::formulas::fuse_with_error;

/// A 16-bit format. Its values lie in the low half of a word.
pub(super) trait Half {
    /// Ignores the high half.
    fn widen(bits: u32) -> f32;
    fn narrow(value: f32) -> u32;

    /// A fused multiply-add of each half.
    #[inline(always)]
    fn fuse_pairs(a: u32, b: u32, c: u32) -> u32 {
        let low = fuse_to_odd(Self::widen(a), Self::widen(b), Self::widen(c));
        let high = fuse_to_odd(Self::widen(a >> 16), Self::widen(b >> 16), Self::widen(c >> 16));
        Self::narrow(high) << 16 | Self::narrow(low)
    }
}

const NAN: u32 = 0x7fff;

pub(super) struct F16;

/// The difference of the exponents' biases, in the place of an `f32`'s exponent.
const REBIAS: u32 = (127 - 15) << 23;

impl Half for F16 {
    #[inline(always)]
    fn widen(bits: u32) -> f32 {
        let fields = (bits & 0x7fff) << 13;
        let magnitude = match bits & 0x7c00 {
            0 => ((bits & 0x3ff) as i32 as f32 / (1 << 24) as f32).to_bits(),
            0x7c00 => fields | 0xff << 23,
            _ => fields + REBIAS,
        };
        f32::from_bits((bits & 0x8000) << 16 | magnitude)
    }

    #[inline(always)]
    fn narrow(value: f32) -> u32 {
        let normal = drop_bits(value.abs().to_bits().wrapping_sub(REBIAS), 13).min(0x7c00);
        // Beside one half, the last place of an `f32` is that of a subnormal `f16`.
        let subnormal = (value.abs() + 0.5).to_bits() & 0x7ff;
        let magnitude = if value.abs() < 1.0 / (1 << 14) as f32 { subnormal } else { normal };
        if value.is_nan() { NAN } else { value.to_bits() >> 16 & 0x8000 | magnitude }
    }
}

pub(super) struct Bf16;

impl Half for Bf16 {
    #[inline(always)]
    fn widen(bits: u32) -> f32 {
        f32::from_bits(bits << 16)
    }

    #[inline(always)]
    fn narrow(value: f32) -> u32 {
        if value.is_nan() { NAN } else { drop_bits(value.to_bits(), 16) }
    }
}

/// Shifts right, rounding to nearest and ties to even.
#[inline(always)]
fn drop_bits(bits: u32, count: u32) -> u32 {
    bits.wrapping_add((1 << (count - 1)) - 1 + (bits >> count & 1)) >> count
}

/// Makes an inexact result odd, so that rounding it again to a half acts as one rounding.
#[inline(always)]
fn fuse_to_odd(a: f32, b: f32, c: f32) -> f32 {
    let (nearest, error) = fuse_with_error(a, b, c);
    let (is_inexact, is_too_large) = (error.abs() > 0.0, error * f64::from(nearest) < 0.0);
    f32::from_bits((nearest.to_bits() - u32::from(is_too_large)) | u32::from(is_inexact))
}
