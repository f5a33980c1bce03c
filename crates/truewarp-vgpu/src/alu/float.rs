//! The float operations that run one lane at a time: other formats, roundings and approximations.
//!
//! An approximation gives the correctly rounded value, which is within the hardware's error.

use super::formulas::{Double, double, fuse_with_error};
use super::number::{Format, Number, Rounding};
use super::{Flow, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Add,
    Subtract,
    Multiply,
    MultiplyAdd,
    /// Gives zero if a factor is the NaN with which tensor copies fill what is out of bounds.
    MultiplyAddInBounds,
    Divide,
    /// Multiplies by a reciprocal, which is zero where it would be subnormal.
    DivideQuickly,
    Reciprocal,
    SquareRoot,
    ReciprocalSquareRoot,
    Sine,
    Cosine,
    Log2,
    Exp2,
    Tanh,
    Negate,
    Absolute,
    Minimum,
    Maximum,
    MinimumOrNan,
    MaximumOrNan,
    RoundToIntegral,
    From(Format),
    FromSigned,
    FromUnsigned,
    /// Rounds an `f32` to the exponent of a power of two, which is the format `ue8m0`.
    Scale,
}

impl Operation {
    /// The function that it approximates, if the host computes that more precisely than is needed.
    #[inline(always)]
    fn approximation(self) -> Option<fn(f64) -> f64> {
        Some(match self {
            Operation::ReciprocalSquareRoot => |x| x.sqrt().recip(),
            Operation::Sine => f64::sin,
            Operation::Cosine => f64::cos,
            Operation::Log2 => f64::log2,
            Operation::Exp2 => f64::exp2,
            Operation::Tanh => f64::tanh,
            _ => return None,
        })
    }
}

/// What a result is limited to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Clamp {
    None,
    /// `.sat`: from zero to one, and NaN becomes zero.
    Unit,
    /// `.relu`
    Positive,
    /// `.satfinite`
    Finite,
    PositiveFinite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Float {
    pub operation: Operation,
    /// That of the result, and of the operands unless the operation names another.
    pub format: Format,
    pub rounding: Rounding,
    /// `.ftz`
    pub flush: bool,
    pub clamp: Clamp,
    /// Whether each word holds two 16-bit values.
    pub paired: bool,
}

const OUT_OF_BOUNDS_NAN: u64 = 0x7ff7;

impl Float {
    /// Rounds to nearest, and does nothing else to one value.
    pub const fn new(operation: Operation, format: Format) -> Float {
        let rounding = Rounding::NearestEven;
        Float { operation, format, rounding, flush: false, clamp: Clamp::None, paired: false }
    }

    pub(super) fn flow(self) -> Flow {
        let converts =
            matches!(self.operation, Operation::From(_) | Operation::FromSigned | Operation::FromUnsigned);
        if matches!(self.format, Format::F16 | Format::Bf16) && !converts {
            Flow::Halves
        } else {
            Flow::Mixes
        }
    }

    #[inline(never)]
    pub fn evaluate(self, [a, b, c]: [u64; 3]) -> u64 {
        if let Some(result) = self.ordinary_single([a, b, c]) {
            return self.clamped(result.to_bits().into());
        }
        let low = self.clamped(self.element([a, b, c]));
        if self.paired { self.clamped(self.element([a >> 16, b >> 16, c >> 16])) << 16 | low } else { low }
    }

    /// A short way for what the maths library does most, where no value is near the ends of `f32`.
    #[inline(always)]
    fn ordinary_single(self, [a, b, c]: [u64; 3]) -> Option<f32> {
        let (a, b, c) = (f32::from_bits(a as u32), f32::from_bits(b as u32), f32::from_bits(c as u32));
        if self.format != Format::F32 || a.is_subnormal() || b.is_subnormal() || c.is_subnormal() {
            return None;
        }
        let directed = |(near, error): (f32, f64)| match self.rounding {
            Rounding::Down if error < 0.0 => Some(near.next_down()),
            Rounding::Up if error > 0.0 => Some(near.next_up()),
            Rounding::Zero if error * f64::from(near) < 0.0 => Some(f32::from_bits(near.to_bits() - 1)),
            Rounding::NearestEven => None,
            _ => Some(near),
        };
        let result = match self.operation {
            Operation::Add => directed(fuse_with_error(a, 1.0, b))?,
            Operation::Multiply => directed(fuse_with_error(a, b, 0.0))?,
            Operation::MultiplyAdd => directed(fuse_with_error(a, b, c))?,
            Operation::DivideQuickly if b.abs() <= 2f32.powi(126) => a / b,
            Operation::From(Format::F32) => a,
            other => other.approximation()?(a.into()) as f32,
        };
        (result.is_finite() && result.abs() > f32::MIN_POSITIVE).then_some(result)
    }

    fn element(self, raw: [u64; 3]) -> u64 {
        use Operation::*;
        let Float { operation, format, rounding, .. } = self;
        let source = if let From(source) = operation { source } else { format };
        // In a conversion, `.ftz` speaks only of the side that is an `f32`, and one to `f16` ignores it.
        let flushes = |side| self.flush && (source == format || side == Format::F32 && format != Format::F16);
        let clean = |raw: u64| {
            let bits = raw & source.sign() | source.magnitude(raw);
            if flushes(source) { source.flush(bits) } else { bits }
        };
        let bits = [clean(raw[0]), clean(raw[1]), clean(raw[2])];
        let (a, b, c) = (
            Number::unpack(source, bits[0]),
            Number::unpack(source, bits[1]),
            Number::unpack(source, bits[2]),
        );
        let exact = match operation {
            Add => a.plus(b, rounding),
            Subtract => a.plus(b.negated(), rounding),
            Multiply => a.times(b),
            MultiplyAddInBounds if bits[..2].iter().any(|&it| format.magnitude(it) == OUT_OF_BOUNDS_NAN) => {
                return 0;
            }
            MultiplyAdd | MultiplyAddInBounds => a.times(b).plus(c, rounding),
            DivideQuickly if b.to_f64().abs() > 2f64.powi(126) => {
                a.times(Number::integer(bits[1] & format.sign() != 0, 0))
            }
            Divide | DivideQuickly => a.over(b),
            Reciprocal => Number::integer(false, 1).over(a),
            SquareRoot => a.square_root(),
            ReciprocalSquareRoot | Sine | Cosine | Log2 | Exp2 | Tanh => {
                let function = operation.approximation().expect("these are the approximations");
                Number::unpack(Format::F64, function(a.to_f64()).to_bits())
            }
            Negate => a.negated(),
            Absolute => Number::unpack(format, format.magnitude(bits[0])),
            Minimum | Maximum | MinimumOrNan | MaximumOrNan => return self.extreme(bits[0], bits[1]),
            RoundToIntegral => a.integral(rounding),
            From(_) => a,
            Scale => return self.scale(format.magnitude(bits[0])),
            FromSigned => Number::integer((raw[0] as i64) < 0, (raw[0] as i64).unsigned_abs()),
            FromUnsigned => Number::integer(false, raw[0]),
        };
        let result = exact.pack(format, rounding);
        if exact.is_nan() {
            return self.nan(source, bits);
        }
        if flushes(format) && exact.is_tiny(format, rounding) {
            return result & format.sign();
        }
        self.limited(result)
    }

    /// Applies `.satfinite`.
    fn limited(self, bits: u64) -> u64 {
        let is_finite = matches!(self.clamp, Clamp::Finite | Clamp::PositiveFinite);
        bits - u64::from(is_finite && self.format.magnitude(bits) > self.format.greatest())
    }

    /// The NaN that the hardware gives. With few exceptions, only doubles keep a payload.
    fn nan(self, source: Format, bits: [u64; 3]) -> u64 {
        let [a, b, c] = bits.map(f64::from_bits);
        let bits_of = |nan: Double| u64::join(nan.split()[0], nan.split()[1]);
        match (source, self.format) {
            (Format::F64, Format::F64) if self.operation == Operation::Divide => {
                bits_of(double(f64::NAN, [a, b]))
            }
            (Format::F64, Format::F64) => bits_of(double(f64::NAN, [b, c, a])),
            (Format::F32, Format::F64) if self.flush => Format::F64.nan_from(source, source.nan()),
            (Format::F64, _) | (_, Format::F64) => self.format.nan_from(source, bits[0]),
            // `cvt.rna` works on the bits, and so may even make a NaN a number.
            _ if self.rounding == Rounding::NearestAway => self.limited(bits[0] >> 13),
            _ => self.format.nan(),
        }
    }

    fn scale(self, magnitude: u64) -> u64 {
        // The least scale is half the least normal number.
        let exact_up_to = if magnitude < 1 << 23 { 1 << 22 } else { 0 };
        let exponent = (magnitude >> 23)
            + u64::from(self.rounding == Rounding::Up && magnitude % (1 << 23) > exact_up_to);
        exponent.min(if self.clamp == Clamp::Finite && !self.format.is_nan(magnitude) { 0xfe } else { 0xff })
    }

    fn extreme(self, a: u64, b: u64) -> u64 {
        use Operation::*;
        let format = self.format;
        // Negative zero is less than positive zero.
        let rank =
            |bits| if bits & format.sign() == 0 { bits as i64 } else { !(format.magnitude(bits) as i64) };
        match (format.is_nan(a), format.is_nan(b)) {
            (false, false) if (rank(a) < rank(b)) == matches!(self.operation, Minimum | MinimumOrNan) => a,
            (false, false) => b,
            (true, false) if matches!(self.operation, Minimum | Maximum) => b,
            (false, true) if matches!(self.operation, Minimum | Maximum) => a,
            _ => format.nan(),
        }
    }

    #[inline(always)]
    fn clamped(self, bits: u64) -> u64 {
        let (is_nan, is_negative) = (self.format.is_nan(bits), bits & self.format.sign() != 0);
        match self.clamp {
            Clamp::Unit if is_nan || is_negative => 0,
            Clamp::Unit => bits.min(self.format.one()),
            Clamp::Positive | Clamp::PositiveFinite if is_negative && !is_nan => 0,
            _ => bits,
        }
    }
}
