//! Float arithmetic.
//!
//! A `mul` and an `add` with no rounding modifier are each rounded, though ptxas may fuse them.

use truewarp_ptx::Operand;

use crate::alu::{Alu, Clamp, Float, Format, Operation, Rounding, UNORDERED};
use crate::decode::decoder::types::{Real, Type};
use crate::decode::decoder::{Decoder, Emitter, Modifiers, Pair, Result, ZERO, unsupported};
use crate::kernel::NONE;

/// The vectorised operation that does the same, apart from flushing.
fn vectorised(float: Float) -> Option<Alu> {
    let (single, double) = match float.operation {
        _ if float.rounding != Rounding::NearestEven || float.clamp != Clamp::None => return None,
        Operation::Add => (Alu::AddF32, Alu::AddF64),
        Operation::Subtract => (Alu::SubF32, Alu::SubF64),
        Operation::Multiply => (Alu::MulF32, Alu::MulF64),
        Operation::MultiplyAdd => (Alu::FmaF32, Alu::FmaF64),
        Operation::Divide => (Alu::DivF32, Alu::DivF64),
        Operation::SquareRoot => (Alu::SqrtF32, Alu::SqrtF64),
        Operation::Negate => (Alu::NegF32, Alu::NegF64),
        Operation::Absolute => (Alu::AbsF32, Alu::AbsF64),
        Operation::Minimum => (Alu::MinF32, Alu::MinF64),
        Operation::Maximum => (Alu::MaxF32, Alu::MaxF64),
        _ => return None,
    };
    match float.format {
        Format::F32 => Some(single),
        Format::F64 if !float.flush => Some(double),
        _ => None,
    }
}

pub(super) fn decode(
    decoder: &mut Decoder<'_>,
    opcode: &str,
    of: Real,
    operands: &[Operand<'_>],
) -> Result<()> {
    let is_basic = matches!(opcode, "add" | "sub" | "mul" | "fma");
    if !(of.is_native() || of.is_half() || of.format == Format::F32 && is_basic) {
        return unsupported();
    }
    match opcode {
        "min" | "max" => return min_max(decoder, opcode == "min", of, operands),
        "copysign" if of.is_native() => return copy_sign(decoder, of.storage(), operands),
        _ => {}
    }
    let (float, count) = take_operation(&mut decoder.modifiers, opcode, of)?;
    if operands.len() != count + 1 {
        return Err(format!("expected {} operands, found {}", count + 1, operands.len()));
    }
    // In mixed precision, all operands but the last are halves.
    let is_mixed = of.format == Format::F32 && !of.paired && is_basic && opcode != "mul";
    let named = |name| Real::named(name).filter(|it| is_mixed && it.is_half() && !it.paired);
    let narrow = decoder.modifiers.take_with(named);
    let (d, mut inputs) = (decoder.output(&operands[0], of.storage())?, [ZERO; 3]);
    for (index, operand) in operands[1..].iter().enumerate() {
        inputs[index] = match narrow {
            Some(half) if index + 1 < count => {
                let value = decoder.input(operand, half.storage())?;
                native_element(decoder.emitter, value, half, 0, false)
            }
            _ => decoder.input(operand, of.storage())?,
        };
    }
    if of.format == Format::F64 && float.flush {
        approximate_double(decoder.emitter, float, d, inputs[0]);
    } else if of.format == Format::F32 && of.paired {
        for half in 0..2 {
            let halves = inputs.map(|input| [input[half], NONE]);
            emit_float(decoder.emitter, float, [d[half], NONE], &halves[..count]);
        }
    } else {
        emit_float(decoder.emitter, float, d, &inputs[..count]);
    }
    Ok(())
}

/// These approximations see and give only the high word.
fn approximate_double(emitter: &mut Emitter, float: Float, d: Pair, a: Pair) {
    let result = emitter.compute(Alu::Float(float), &[[NONE, a[1]]]);
    let (unordered, nan) = (emitter.constant(UNORDERED.into()), emitter.constant(0x7fff_ffff << 32));
    let is_nan = emitter.compute(Alu::CompareF64, &[result, result, unordered]);
    emitter.alu_per_word(Alu::Select, d, &[nan, [NONE, result[1]], [is_nan[0]; 2]]);
}

/// Reads the modifiers. Also returns the number of inputs.
fn take_operation(modifiers: &mut Modifiers<'_>, opcode: &str, of: Real) -> Result<(Float, usize)> {
    use Operation::*;
    let is_single = of.format == Format::F32;
    let approximate = match opcode {
        "rsqrt" | "sin" | "cos" | "lg2" | "ex2" | "tanh" => Some(modifiers.require(&["approx"])?),
        "div" if is_single => modifiers.take_any(&["approx", "full"]),
        "sqrt" if is_single => modifiers.take_any(&["approx"]),
        "rcp" => modifiers.take_any(&["approx"]),
        _ => None,
    };
    let (operation, count) = match opcode {
        "add" => (Add, 2),
        "sub" => (Subtract, 2),
        "mul" => (Multiply, 2),
        "fma" if of.is_half() && modifiers.take("oob") => (MultiplyAddInBounds, 3),
        "fma" => (MultiplyAdd, 3),
        "neg" => (Negate, 1),
        "abs" => (Absolute, 1),
        "ex2" if of.format != Format::F64 => (Exp2, 1),
        "tanh" if of.format != Format::F64 => (Tanh, 1),
        _ if of.is_half() => return unsupported(),
        "mad" => (MultiplyAdd, 3),
        "div" if approximate == Some("approx") => (DivideQuickly, 2),
        "div" => (Divide, 2),
        "rcp" => (Reciprocal, 1),
        "sqrt" => (SquareRoot, 1),
        "rsqrt" => (ReciprocalSquareRoot, 1),
        "sin" if is_single => (Sine, 1),
        "cos" if is_single => (Cosine, 1),
        "lg2" if is_single => (Log2, 1),
        _ => return unsupported(),
    };
    let mut float = Float { paired: of.paired && of.is_half(), ..Float::new(operation, of.format) };
    match operation {
        Add | Subtract | Multiply => float.rounding = modifiers.take_rounding().unwrap_or(float.rounding),
        Negate | Absolute => {}
        _ if approximate.is_some() => {}
        _ => float.rounding = modifiers.require_rounding()?,
    }
    if of.is_half() && float.rounding != Rounding::NearestEven {
        return Err("halves round only to nearest".into());
    }
    float.flush = (of.can_flush() || approximate.is_some()) && modifiers.take("ftz");
    if operation == Reciprocal && of.format == Format::F64 && approximate.is_some() && !float.flush {
        return Err("supported only with `.ftz`".into());
    }
    let is_fused = matches!(operation, MultiplyAdd | MultiplyAddInBounds);
    if (is_fused || matches!(operation, Add | Subtract | Multiply)) && of.can_flush() && modifiers.take("sat")
    {
        float.clamp = Clamp::Unit;
    } else if is_fused && of.is_half() && modifiers.take("relu") {
        float.clamp = Clamp::Positive;
    }
    Ok((float, count))
}

fn emit_float(emitter: &mut Emitter, float: Float, d: Pair, inputs: &[Pair]) {
    match vectorised(float) {
        Some(Alu::AddF32) if float.flush => emitter.alu(Alu::AddF32Flushing, d, inputs),
        Some(Alu::MulF32) if float.flush => emitter.alu(Alu::MulF32Flushing, d, inputs),
        Some(Alu::DivF32) if float.flush => emitter.alu(Alu::DivF32Flushing, d, inputs),
        Some(Alu::FmaF32) if float.flush => emitter.alu(Alu::FmaF32Flushing, d, inputs),
        Some(alu) if float.flush => {
            let inputs = [0, 1].map(|index| inputs.get(index).map_or(ZERO, |&it| flushed(emitter, it, true)));
            let result = emitter.compute(alu, &inputs);
            emitter.alu(Alu::FlushF32, d, &[result]);
        }
        Some(alu) => emitter.alu(alu, d, inputs),
        None if let Some((alu, inputs)) = as_fused_halves(emitter, float, inputs) => {
            emitter.alu(alu, d, &inputs)
        }
        None if float.operation == Operation::Reciprocal => {
            let one = emitter.constant(float.format.one());
            emit_float(emitter, Float { operation: Operation::Divide, ..float }, d, &[one, inputs[0]]);
        }
        None => emitter.alu(Alu::Float(float), d, inputs),
    }
}

/// Plain sums and products of halves are all one vectorised operation.
fn as_fused_halves(emitter: &mut Emitter, float: Float, inputs: &[Pair]) -> Option<(Alu, [Pair; 3])> {
    let alu = match float.format {
        _ if float.flush || float.clamp != Clamp::None => return None,
        Format::F16 => Alu::FmaF16x2,
        Format::Bf16 => Alu::FmaBf16x2,
        _ => return None,
    };
    let (one, sign, mut both) =
        (float.format.one(), float.format.sign(), |half| emitter.constant(half * 0x1_0001));
    let inputs = match (float.operation, inputs) {
        (Operation::Add, &[a, b]) => [a, both(one), b],
        (Operation::Subtract, &[a, b]) => [b, both(sign | one), a],
        (Operation::Multiply, &[a, b]) => [a, b, both(sign)],
        (Operation::MultiplyAdd, &[a, b, c]) => [a, b, c],
        _ => return None,
    };
    Some((alu, inputs))
}

fn min_max(decoder: &mut Decoder<'_>, is_minimum: bool, of: Real, operands: &[Operand<'_>]) -> Result<()> {
    let (storage, is_double) = (of.storage(), of.format == Format::F64);
    let operation = match (is_minimum, !is_double && decoder.modifiers.take("NaN")) {
        (true, false) => Operation::Minimum,
        (false, false) => Operation::Maximum,
        (true, true) => Operation::MinimumOrNan,
        (false, true) => Operation::MaximumOrNan,
    };
    let flush = of.can_flush() && decoder.modifiers.take("ftz");
    let float = Float { flush, paired: of.paired, ..Float::new(operation, of.format) };
    let signs = of.format.sign() * if of.paired { 0x1_0001 } else { 1 };
    let absolute = !is_double && decoder.modifiers.take("abs");
    let magnitude = |emitter: &mut Emitter, value| match absolute {
        true => emitter.compute_with(Alu::And, value, !signs & 0xffff_ffff),
        false => value,
    };
    if of.format == Format::F32 && operands.len() == 4 {
        let [a, b, c] = decoder.sources(operands, storage)?.map(|value| magnitude(decoder.emitter, value));
        let first = [decoder.emitter.temporary(), NONE];
        emit_float(decoder.emitter, float, first, &[a, b]);
        emit_float(decoder.emitter, float, decoder.output(&operands[0], storage)?, &[first, c]);
        return Ok(());
    }
    let sources = decoder.sources::<2>(operands, storage)?;
    let (d, inputs) =
        (decoder.output(&operands[0], storage)?, sources.map(|value| magnitude(decoder.emitter, value)));
    if !absolute {
        emit_float(decoder.emitter, float, d, &inputs);
        return Ok(());
    }
    decoder.modifiers.require(&["xorsign"])?;
    let emitter = &mut *decoder.emitter;
    let size = [emitter.temporary(), NONE];
    emit_float(emitter, float, size, &inputs);
    // A NaN takes no sign. It is all ones here, so it alone carries into the sign when one is added.
    let carried = emitter.compute_with(Alu::Add32, size, if of.paired { 0x1_0001 } else { 1 });
    let (differ, mask) = (emitter.compute(Alu::Xor, &sources), emitter.constant(signs));
    let inputs = [differ, carried, mask, emitter.constant(0xf0 & !0xcc & 0xaa)];
    let sign = emitter.compute(Alu::Table, &inputs);
    emitter.alu(Alu::Or, d, &[size, sign]);
    Ok(())
}

fn copy_sign(decoder: &mut Decoder<'_>, of: Type, operands: &[Operand<'_>]) -> Result<()> {
    let [sign, size] = decoder.sources(operands, of)?;
    let (length, d) = (decoder.emitter.constant((of.bits - 1).into()), decoder.output(&operands[0], of)?);
    decoder.emitter.alu(of.by_width(Alu::Insert32, Alu::Insert64), d, &[size, sign, ZERO, length]);
    Ok(())
}

/// An `f32` with `.ftz` applied, if it was given.
pub(super) fn flushed(emitter: &mut Emitter, value: Pair, flush: bool) -> Pair {
    if flush { emitter.compute(Alu::FlushF32, &[value]) } else { value }
}

/// One of an operand's values as an `f64` if it is one, and otherwise as an `f32`.
pub(super) fn native_element(emitter: &mut Emitter, value: Pair, of: Real, index: u32, flush: bool) -> Pair {
    if !of.is_half() {
        return flushed(emitter, value, flush);
    }
    let mut half = emitter.extract(value, 16 * index, 16, false);
    if of.format == Format::Bf16 {
        return emitter.compute_with(Alu::Shl32, half, 16);
    }
    if flush {
        let unchanged = Float::new(Operation::From(of.format), of.format);
        half = emitter.compute(Alu::Float(Float { flush, ..unchanged }), &[half]);
    }
    emitter.compute(Alu::F16ToF32, &[half])
}
