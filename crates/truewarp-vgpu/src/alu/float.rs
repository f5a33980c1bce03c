//! The float operations that run one lane at a time: other formats, roundings and approximations.
//!
//! An approximation gives the correctly rounded value, which is within the hardware's error.

use super::Flow;
use super::formulas::double;
use super::number::{Format, Number, Rounding};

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
        let low = self.clamped(self.element([a, b, c]));
        if self.paired { self.clamped(self.element([a >> 16, b >> 16, c >> 16])) << 16 | low } else { low }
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
        let of_double =
            |function: fn(f64) -> f64| Number::unpack(Format::F64, function(a.to_f64()).to_bits());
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
            ReciprocalSquareRoot => of_double(|x| x.sqrt().recip()),
            Sine => of_double(f64::sin),
            Cosine => of_double(f64::cos),
            Log2 => of_double(f64::log2),
            Exp2 => of_double(f64::exp2),
            Tanh => of_double(f64::tanh),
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
        match (source, self.format) {
            (Format::F64, Format::F64) if self.operation == Operation::Divide => double(f64::NAN, [a, b]),
            (Format::F64, Format::F64) => double(f64::NAN, [b, c, a]),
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
