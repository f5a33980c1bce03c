//! `cvt`

use truewarp_ptx::Operand;

use super::float;
use crate::alu::{Alu, Clamp, Float, Format, Operation, Rounding};
use crate::decode::decoder::types::{B16, B32, Class, Numeric, Real, S32, S64, Type};
use crate::decode::decoder::{Decoder, Emitter, Modifiers, Pair, Result, ZERO, exactly, unsupported};
use crate::kernel::NONE;

/// The operation for a conversion, vectorised if it is a common one.
fn converter(float: Float) -> Alu {
    use {Format::*, Operation::*};
    match (float.operation, float.format) {
        _ if float != Float::new(float.operation, float.format) => Alu::Float(float),
        (FromUnsigned, F32) => Alu::U64ToF32,
        (FromUnsigned, F64) => Alu::U64ToF64,
        (FromSigned, F32) => Alu::S64ToF32,
        (FromSigned, F64) => Alu::S64ToF64,
        (From(F64), F32) => Alu::F64ToF32,
        (From(F32), F64) => Alu::F32ToF64,
        (From(F32), F16) => Alu::F32ToF16,
        (From(F32), Bf16) => Alu::F32ToBf16,
        _ => Alu::Float(float),
    }
}

pub(super) fn decode(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    if decoder.modifiers.take("pack") {
        return pack_saturated(decoder, operands);
    }
    if decoder.modifiers.take("ue8m0x2") {
        return convert_scales(decoder, operands);
    }
    let (to, from) = (decoder.modifiers.take_numeric()?, decoder.modifiers.take_numeric()?);
    let is_paired = |of| matches!(of, Numeric::Real(Real { paired: true, .. }));
    match (to, from) {
        (Numeric::Real(to), Numeric::Real(from)) if to.paired => {
            return convert_pair(decoder, to, from, operands);
        }
        _ if is_paired(to) || is_paired(from) || to.storage().bits < 8 || from.storage().bits < 8 => {
            return unsupported();
        }
        _ => {}
    }
    let [d, a] = exactly(operands)?;
    let (d, a) = (decoder.loose_output(d, to.storage())?, decoder.loose_input(a, from.storage())?);
    match (to, from) {
        (_, Numeric::Real(Real { format: Format::Tf32, .. })) => return unsupported(),
        (Numeric::Integer(to), Numeric::Integer(from)) => {
            between_integers(decoder.emitter, d, to, a, from, decoder.modifiers.take("sat"));
        }
        (Numeric::Integer(to), Numeric::Real(from)) => float_to_integer(decoder, d, to, a, from)?,
        (Numeric::Real(to), from) => {
            let output = [d[0], to.storage().by_width(NONE, d[1])];
            match from {
                Numeric::Integer(from) => integer_to_float(decoder, output, to.format, a, from)?,
                Numeric::Real(from) => between_floats(decoder, output, to.format, a, from)?,
            }
            // A register wider than the result is filled with zeros.
            if output != d {
                decoder.emitter.copy(&d[1..], &[NONE]);
            }
        }
    }
    Ok(())
}

fn between_integers(emitter: &mut Emitter, d: Pair, to: Type, a: Pair, from: Type, saturates: bool) {
    if saturates {
        let wide = emitter.widen_to_64(a, from);
        let limited = emitter.saturate(wide, from, to);
        emitter.extend(d, limited, to);
    } else if to.bits <= from.bits {
        emitter.extend(d, a, to);
    } else if to.bits < 64 && to.is_signed() != from.is_signed() {
        // A register wider than the result is filled by the result's own sign.
        let wide = emitter.widen(a, from);
        emitter.extend(d, wide, to);
    } else {
        emitter.extend(d, a, from);
    }
}

fn integer_to_float(decoder: &mut Decoder<'_>, d: Pair, to: Format, a: Pair, from: Type) -> Result<()> {
    // No integer is subnormal.
    decoder.modifiers.take("ftz");
    let operation = if from.is_signed() { Operation::FromSigned } else { Operation::FromUnsigned };

    let clamp = if decoder.modifiers.take("sat") { Clamp::Unit } else { Clamp::None };
    let float = Float { rounding: decoder.modifiers.require_rounding()?, clamp, ..Float::new(operation, to) };
    if to == Format::Tf32 {
        return unsupported();
    }
    let wide = decoder.emitter.widen_to_64(a, from);
    decoder.emitter.alu(converter(float), d, &[wide]);
    Ok(())
}

fn float_to_integer(decoder: &mut Decoder<'_>, d: Pair, to: Type, a: Pair, from: Real) -> Result<()> {
    let Decoder { modifiers, emitter, .. } = decoder;
    // These conversions saturate with or without the modifier.
    modifiers.take("sat");
    let rounding = modifiers.take_integer_rounding().ok_or("a rounding such as `.rzi` is required")?;
    let flush = from.format == Format::F32 && modifiers.take("ftz");
    // Every float is exactly a double.
    let mut double = float::native_element(emitter, a, from, 0, flush);
    if from.format != Format::F64 {
        double = emitter.compute(Alu::F32ToF64, &[double]);
    }
    // The conversion itself rounds towards zero.
    let whole = if rounding == Rounding::Zero {
        double
    } else {
        emitter.compute_with(Alu::RoundF64, double, rounding as u64)
    };
    let max = emitter.constant(u64::MAX >> (64 - to.bits + u32::from(to.is_signed())));
    let is_wide = from.format == Format::F64 || to.bits == 64;
    let nan = if is_wide { emitter.constant(1 << (to.bits - 1)) } else { ZERO };
    let integer =
        emitter.compute(if to.is_signed() { Alu::F64ToS64 } else { Alu::F64ToU64 }, &[whole, max, nan]);
    emitter.extend(d, integer, to);
    Ok(())
}

fn between_floats(decoder: &mut Decoder<'_>, d: Pair, to: Format, a: Pair, from: Real) -> Result<()> {
    use Format::*;
    let Decoder { modifiers, emitter, .. } = decoder;
    let integral = if to == from.format { modifiers.take_integer_rounding() } else { None };
    let mut float = take_conversion(modifiers, to, from.format)?;
    if let Some(rounding) = integral {
        float = Float { operation: Operation::RoundToIntegral, rounding, ..float };
    }
    let is_plain = float == Float::new(Operation::From(from.format), to);
    match (to, from.format, integral) {
        (F32 | F64, _, Some(rounding)) if float.clamp == Clamp::None => {
            let inputs = [float::flushed(emitter, a, float.flush), emitter.constant(rounding as u64)];
            emitter.alu(if to == F32 { Alu::RoundF32 } else { Alu::RoundF64 }, d, &inputs);
        }
        (F32, F32, _) | (F64, F64, _) if is_plain => emitter.copy(&d, &a),
        (F32, F16 | Bf16, _) if is_plain => {
            let single = float::native_element(emitter, a, from, 0, false);
            emitter.copy(&d, &single);
        }
        (Tf32, F32, _) => {
            let short = emitter.compute(Alu::Float(float), &[a]);
            let shift = emitter.constant(13);
            emitter.alu(Alu::Shl32, d, &[short, shift]);
        }
        (Tf32, ..) => return unsupported(),
        _ => {
            let a = emitter.widen(a, from.storage());
            emitter.alu(converter(float), d, &[a]);
        }
    }
    Ok(())
}

/// Reads the modifiers of a conversion between floats.
fn take_conversion(modifiers: &mut Modifiers<'_>, to: Format, from: Format) -> Result<Float> {
    let mut float = Float::new(Operation::From(from), to);
    let is_narrow = !matches!(to, Format::F32 | Format::F64);
    if to == Format::Tf32 && modifiers.take("rna") {
        float.rounding = Rounding::NearestAway;
    } else if to.sign() < from.sign() {
        float.rounding = modifiers.require_rounding()?;
    } else if to != from {
        float.rounding = modifiers.take_rounding().unwrap_or(float.rounding);
    }
    float.flush = (to == Format::F32 || from == Format::F32) && modifiers.take("ftz");
    // Formats of a byte or less convert only with `.satfinite`.
    let is_finite = match to.sign() <= 0x80 {
        true => modifiers.require(&["satfinite"]).map(|_| true)?,
        false => is_narrow && modifiers.take("satfinite"),
    };
    float.clamp = match (is_narrow && modifiers.take("relu"), is_finite) {
        (true, true) => Clamp::PositiveFinite,
        (true, false) => Clamp::Positive,
        (false, true) => Clamp::Finite,
        (false, false) if modifiers.take("sat") => Clamp::Unit,
        (false, false) => Clamp::None,
    };
    Ok(float)
}

/// Two values, from two operands or from the halves of one.
fn convert_pair(decoder: &mut Decoder<'_>, to: Real, from: Real, operands: &[Operand<'_>]) -> Result<()> {
    let sources = match (from.format, from.paired) {
        _ if to.format == Format::F32 => return unsupported(),
        (Format::F32, false) => decoder.sources(operands, from.storage())?,
        (Format::F32, true) | (_, false) => return unsupported(),
        _ => {
            let [_, both] = exactly(operands)?;
            let (both, bits) = (decoder.loose_input(both, from.storage())?, from.element_bits());
            [bits, 0].map(|at| decoder.emitter.extract(both, at, bits, false))
        }
    };
    let alu = converter(take_conversion(&mut decoder.modifiers, to.format, from.format)?);
    let [high, low] = sources.map(|source| decoder.emitter.compute(alu, &[source]));
    let both = decoder.emitter.insert(high, low, to.element_bits(), to.element_bits());
    decoder.emitter.extend(decoder.loose_output(&operands[0], to.storage())?, both, to.storage());
    Ok(())
}

/// To or from `ue8m0x2`, which is two bare exponents.
fn convert_scales(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    let other = decoder.modifiers.require(&["f32", "bf16x2"])?;
    let rounding = decoder.modifiers.require_rounding()?;
    let singles = match (other, rounding) {
        ("f32", Rounding::Zero | Rounding::Up) => {
            decoder.sources(operands, Type { class: Class::Float, bits: 32 })?
        }
        ("bf16x2", Rounding::Zero | Rounding::Up) => {
            let ([both], of) = (decoder.sources(operands, B32)?, Real { format: Format::Bf16, paired: true });
            [1, 0].map(|index| float::native_element(decoder.emitter, both, of, index, false))
        }
        ("bf16x2", Rounding::NearestEven) => {
            let [both] = decoder.sources(operands, B16)?;
            let [high, low] = [8, 0].map(|at| {
                // The least exponent is that of a subnormal, and the greatest means NaN.
                let exponent = decoder.emitter.extract(both, at, 8, false);
                let shifted = decoder.emitter.compute_with(Alu::Shl32, exponent, 7);
                let number = decoder.emitter.compute_with(Alu::MaxU32, shifted, 0x40);
                let nan = decoder.emitter.constant(Format::Bf16.nan());
                let is_nan = decoder.emitter.compute_with(Alu::Eq32, exponent, 0xff);
                decoder.emitter.compute(Alu::Select, &[nan, number, is_nan])
            });
            let both = decoder.emitter.insert(high, low, 16, 16);
            return decoder.assign(&operands[0], B32, both);
        }
        _ => return unsupported(),
    };
    let clamp = if decoder.modifiers.take("satfinite") { Clamp::Finite } else { Clamp::None };
    let alu = Alu::Float(Float { rounding, clamp, ..Float::new(Operation::Scale, Format::F32) });
    let [high, low] = singles.map(|single| decoder.emitter.compute(alu, &[single]));
    let both = decoder.emitter.insert(high, low, 8, 8);
    decoder.assign(&operands[0], B16, both)
}

/// `cvt.pack`
fn pack_saturated(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    decoder.modifiers.require(&["sat"])?;
    let name = decoder.modifiers.require(&["u2", "s2", "u4", "s4", "u8", "s8", "u16", "s16"])?;
    let to = Type::integer(name.starts_with('s'), name[1..].parse().unwrap_or(16));
    decoder.modifiers.require(&["s32"])?;
    let [a, b, mut word] = if to.bits == 16 {
        let [a, b] = decoder.sources(operands, B32)?;
        [a, b, ZERO]
    } else {
        decoder.modifiers.require(&["b32"])?;
        decoder.sources(operands, B32)?
    };
    for value in [a, b] {
        let wide = decoder.emitter.widen_to_64(value, S32);
        let limited = decoder.emitter.saturate(wide, S64, to);
        let shifted = decoder.emitter.compute_with(Alu::Shl32, word, to.bits.into());
        word = decoder.emitter.insert(limited, shifted, 0, to.bits);
    }
    decoder.assign(&operands[0], B32, word)
}
