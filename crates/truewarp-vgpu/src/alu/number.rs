//! Floats of any format in software: unpack them, compute without error, and round once.
//!
//! The host rounds only to nearest and knows only two formats, so the rest comes here.

/// A binary floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    F64,
    F32,
    /// The top 19 bits of an `f32`.
    Tf32,
    F16,
    Bf16,
    E5m2,
    /// Has no infinity, and one NaN of each sign.
    E4m3,
    // These three have only finite values.
    E3m2,
    E2m3,
    E2m1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    NearestEven,
    Zero,
    Down,
    Up,
    NearestAway,
}

impl Format {
    /// The widths of the exponent and of the fraction.
    #[inline(always)]
    fn fields(self) -> (u32, u32) {
        match self {
            Format::F64 => (11, 52),
            Format::F32 => (8, 23),
            Format::Tf32 => (8, 10),
            Format::F16 => (5, 10),
            Format::Bf16 => (8, 7),
            Format::E5m2 => (5, 2),
            Format::E4m3 => (4, 3),
            Format::E3m2 => (3, 2),
            Format::E2m3 => (2, 3),
            Format::E2m1 => (2, 1),
        }
    }

    #[inline]
    pub fn sign(self) -> u64 {
        1 << (self.fields().0 + self.fields().1)
    }

    /// The exponent of the least normal number.
    #[inline]
    fn least_exponent(self) -> i32 {
        2 - (1 << (self.fields().0 - 1))
    }

    #[inline]
    pub fn least_normal(self) -> u64 {
        1 << self.fields().1
    }

    #[inline]
    pub fn one(self) -> u64 {
        (self.sign() / 2) - self.least_normal()
    }

    #[inline]
    pub fn greatest(self) -> u64 {
        match self {
            Format::E4m3 => self.sign() - 2,
            Format::E3m2 | Format::E2m3 | Format::E2m1 => self.sign() - 1,
            _ => self.sign() - self.least_normal() - 1,
        }
    }

    /// The NaN that the hardware makes, or the greatest value of a format with none.
    #[inline]
    pub fn nan(self) -> u64 {
        if self == Format::F64 { 0xfff8 << 48 } else { self.sign() - 1 }
    }

    /// A NaN of another format, made quiet, with its sign and as much of its payload as fits.
    #[inline(always)]
    pub fn nan_from(self, source: Format, bits: u64) -> u64 {
        let payload = bits << (64 - source.fields().1) >> (64 - self.fields().1);
        let sign = if bits & source.sign() != 0 { self.sign() } else { 0 };
        sign | (self.sign() - self.least_normal() / 2) | payload
    }

    #[inline]
    pub fn magnitude(self, bits: u64) -> u64 {
        bits & (self.sign() - 1)
    }

    #[inline]
    pub fn is_nan(self, bits: u64) -> bool {
        self.magnitude(bits) > self.greatest() + u64::from(self != Format::E4m3)
    }

    /// Makes a subnormal a zero of the same sign.
    #[inline]
    pub fn flush(self, bits: u64) -> u64 {
        if self.magnitude(bits) < self.least_normal() { bits & self.sign() } else { bits }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Number {
    negative: bool,
    size: Size,
}

#[derive(Clone, Copy, Debug)]
enum Size {
    Zero,
    /// Digits times two to a power. An inexact value is odd and has ample digits, so it rounds as
    /// the exact one would.
    Finite(u128, i32),
    Infinite,
    Nan,
}

use Size::{Finite, Infinite, Nan, Zero};

/// Shifts the digits up to just below the bits that a sum can carry into.
#[inline]
fn normalize(digits: u128, power: i32) -> (u128, i32) {
    let shift = digits.leading_zeros() - 2;
    (digits << shift, power - shift as i32)
}

impl Number {
    #[inline]
    pub fn integer(negative: bool, magnitude: u64) -> Number {
        Number::scaled(negative, magnitude.into(), 0)
    }

    #[inline]
    fn scaled(negative: bool, digits: u128, power: i32) -> Number {
        Number { negative, size: if digits == 0 { Zero } else { Finite(digits, power) } }
    }

    #[inline]
    pub fn unpack(format: Format, bits: u64) -> Number {
        let (negative, magnitude) = (bits & format.sign() != 0, format.magnitude(bits));
        if magnitude > format.greatest() {
            return Number { negative, size: if format.is_nan(bits) { Nan } else { Infinite } };
        }
        let fraction_bits = format.fields().1;
        let binade = (magnitude >> fraction_bits).saturating_sub(1);
        let power = format.least_exponent() + binade as i32 - fraction_bits as i32;
        Number::scaled(negative, (magnitude - (binade << fraction_bits)).into(), power)
    }

    /// The bits of the nearest value in that direction. What overflows takes the code after the
    /// greatest, if there is one.
    #[inline]
    pub fn pack(self, format: Format, rounding: Rounding) -> u64 {
        let beyond = (format.greatest() + 1).min(format.sign() - 1);
        let magnitude = match self.size {
            Nan => return format.nan(),
            Zero => 0,
            Infinite => beyond,
            Finite(digits, power) => {
                let (fraction_bits, least) = (format.fields().1, format.least_exponent());
                let exponent = (power + digits.ilog2() as i32).max(least);
                let kept = self.round_off(digits, exponent - fraction_bits as i32 - power, rounding);
                let overflows = match rounding {
                    Rounding::NearestEven | Rounding::NearestAway => true,
                    _ => self.leaves_zero(rounding),
                };
                // The leading digit, and any carry out of it, adds to the exponent.
                let magnitude = (((exponent - least) as u128) << fraction_bits) + kept;
                magnitude.min(if overflows { beyond } else { format.greatest() }.into()) as u64
            }
        };
        magnitude | if self.negative { format.sign() } else { 0 }
    }

    /// Whether it is still below the normal range when rounded to the format's full precision.
    #[inline]
    pub fn is_tiny(self, format: Format, rounding: Rounding) -> bool {
        let Finite(digits, power) = self.size else { return false };
        let dropped = digits.ilog2() as i32 - format.fields().1 as i32;
        power + dropped + (self.round_off(digits, dropped, rounding).ilog2() as i32) < format.least_exponent()
    }

    #[inline]
    fn leaves_zero(self, rounding: Rounding) -> bool {
        rounding == if self.negative { Rounding::Down } else { Rounding::Up }
    }

    #[inline]
    fn round_off(self, digits: u128, dropped: i32, rounding: Rounding) -> u128 {
        if dropped <= 0 {
            return digits << -dropped;
        }
        let dropped = dropped.min(127) as u32;
        let (kept, rest, half) = (digits >> dropped, digits & ((1 << dropped) - 1), 1 << (dropped - 1));
        let grows = match rounding {
            Rounding::NearestEven => rest + (kept & 1) > half,
            Rounding::NearestAway => rest >= half,
            _ => rest != 0 && self.leaves_zero(rounding),
        };
        kept + u128::from(grows)
    }

    #[inline]
    pub fn is_nan(self) -> bool {
        matches!(self.size, Nan)
    }

    #[inline]
    pub fn to_f64(self) -> f64 {
        f64::from_bits(self.pack(Format::F64, Rounding::NearestEven))
    }

    #[inline]
    pub fn negated(self) -> Number {
        Number { negative: !self.negative, ..self }
    }

    #[inline]
    pub fn integral(self, rounding: Rounding) -> Number {
        match self.size {
            Finite(digits, power @ ..0) => {
                Number::scaled(self.negative, self.round_off(digits, -power, rounding), 0)
            }
            _ => self,
        }
    }

    /// The rounding decides only the sign of a sum that cancels.
    #[inline]
    pub fn plus(self, other: Number, rounding: Rounding) -> Number {
        let opposed = self.negative != other.negative;
        let cancelled = Number { negative: rounding == Rounding::Down, size: Zero };
        let (a, b) = match (self.size, other.size) {
            (Finite(a, p), Finite(b, q)) => (normalize(a, p), normalize(b, q)),
            (Infinite, Infinite) if opposed => return Number { size: Nan, ..self },
            (Zero, Zero) if opposed => return cancelled,
            (_, Nan) | (Zero, _) | (Finite(..), Infinite) => return other,
            _ => return self,
        };
        let ((large, power), (small, lower), negative) =
            if (a.1, a.0) >= (b.1, b.0) { (a, b, self.negative) } else { (b, a, other.negative) };
        let gap = (power - lower).min(127) as u32;
        let small = small >> gap | u128::from(small.trailing_zeros() < gap);
        match if opposed { large - small } else { large + small } {
            0 => cancelled,
            digits => Number { negative, size: Finite(digits, power) },
        }
    }

    /// For operands that were just unpacked, as are the next two.
    #[inline]
    pub fn times(self, other: Number) -> Number {
        let size = match (self.size, other.size) {
            (Finite(a, p), Finite(b, q)) => Finite(a * b, p + q),
            (Nan, _) | (_, Nan) | (Zero, Infinite) | (Infinite, Zero) => Nan,
            (Zero, _) | (_, Zero) => Zero,
            _ => Infinite,
        };
        Number { negative: self.negative != other.negative, size }
    }

    #[inline]
    pub fn over(self, other: Number) -> Number {
        let size = match (self.size, other.size) {
            (Finite(a, p), Finite(b, q)) => {
                let (a, p) = normalize(a, p);
                Finite((a / b) | u128::from(a % b != 0), p - q)
            }
            (Nan, _) | (_, Nan) | (Zero, Zero) | (Infinite, Infinite) => Nan,
            (Zero, _) | (_, Infinite) => Zero,
            _ => Infinite,
        };
        Number { negative: self.negative != other.negative, size }
    }

    #[inline]
    pub fn square_root(self) -> Number {
        let size = match self.size {
            Finite(..) | Infinite if self.negative => Nan,
            Finite(digits, power) => {
                let (digits, power) = normalize(digits, power);
                let digits = digits << (power & 1);
                let root = digits.isqrt();
                Finite(root | u128::from(root * root != digits), power >> 1)
            }
            other => other,
        };
        Number { size, ..self }
    }
}
