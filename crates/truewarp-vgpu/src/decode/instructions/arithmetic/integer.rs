//! Integer arithmetic.

use truewarp_ptx::Operand;

use super::single_op;
use crate::alu::Alu::{self, *};
use crate::decode::decoder::types::{B32, Class, S32, S64, Type};
use crate::decode::decoder::{Decoder, Emitter, Pair, Result, ZERO, exactly, unsupported};
use crate::kernel::NONE;

fn minimum(of: Type) -> Alu {
    of.by_sign_and_width([MinU32, MinU64, MinS32, MinS64])
}

fn maximum(of: Type) -> Alu {
    of.by_sign_and_width([MaxU32, MaxU64, MaxS32, MaxS64])
}

pub(super) fn decode(
    decoder: &mut Decoder<'_>,
    opcode: &str,
    of: Type,
    operands: &[Operand<'_>],
) -> Result<()> {
    if !matches!(of.class, Class::Signed | Class::Unsigned) || of.bits < 16 {
        return unsupported();
    }
    let (add, subtract) = (of.by_width(Add32, Add64), of.by_width(Sub32, Sub64));
    let alu = match opcode {
        "add" | "sub" | "mad" if decoder.modifiers.take("cc") => {
            return with_carry(decoder, opcode, of, operands, true);
        }
        "addc" | "subc" | "madc" => {
            let sets_carry = decoder.modifiers.take("cc");
            return with_carry(decoder, opcode, of, operands, sets_carry);
        }
        "add" | "sub" if of == S32 && decoder.modifiers.take("sat") => {
            let [a, b] = decoder.sources(operands, of)?;
            let result = saturating(decoder.emitter, if opcode == "add" { Add64 } else { Sub64 }, a, b);
            return decoder.assign(&operands[0], of, result);
        }
        "min" | "max" if of == S32 && decoder.modifiers.take("relu") => {
            let inputs = decoder.sources::<2>(operands, of)?;
            let result = decoder.emitter.compute(if opcode == "min" { MinS32 } else { MaxS32 }, &inputs);
            decoder.emitter.alu(MaxS32, decoder.output(&operands[0], of)?, &[result, ZERO]);
            return Ok(());
        }
        "add" => add,
        "sub" => subtract,
        "div" => of.by_sign_and_width([DivU32, DivU64, DivS32, DivS64]),
        "rem" => of.by_sign_and_width([RemU32, RemU64, RemS32, RemS64]),
        "min" => minimum(of),
        "max" => maximum(of),
        "abs" if of.is_signed() => {
            return single_op(decoder, of.by_width(AbsS32, AbsS64), operands, &[of; 2]);
        }
        "neg" => {
            let [a] = decoder.sources(operands, of)?;
            decoder.emitter.alu(subtract, decoder.output(&operands[0], of)?, &[ZERO, a]);
            return Ok(());
        }
        "sad" => {
            let [a, b, c] = decoder.sources(operands, of)?;
            let inputs = [decoder.emitter.widen(a, of), decoder.emitter.widen(b, of)];
            let extremes = [maximum(of), minimum(of)].map(|alu| decoder.emitter.compute(alu, &inputs));
            let distance = decoder.emitter.compute(subtract, &extremes);
            decoder.emitter.alu(add, decoder.output(&operands[0], of)?, &[distance, c]);
            return Ok(());
        }
        "mul" | "mul24" => {
            let [d, a, b] = exactly(operands)?;
            return multiply(decoder, opcode, of, [d, a, b, &Operand::Integer(0)]);
        }
        "mad" | "mad24" => return multiply(decoder, opcode, of, exactly(operands)?.each_ref()),
        _ => return unsupported(),
    };
    single_op(decoder, alu, operands, &[of; 3])
}

/// The forms with the types `.u16x2` and `.s16x2`.
pub(super) fn paired(
    decoder: &mut Decoder<'_>,
    opcode: &str,
    signed: bool,
    operands: &[Operand<'_>],
) -> Result<()> {
    let alu = match opcode {
        "add" => Add32,
        "min" => MinS32,
        "max" => MaxS32,
        _ => return unsupported(),
    };
    let relu = signed && alu != Add32 && decoder.modifiers.take("relu");
    let sources = decoder.sources::<2>(operands, B32)?;
    let [low, high] = [0, 16].map(|at| {
        let inputs = sources.map(|source| decoder.emitter.extract(source, at, 16, signed));
        let result = decoder.emitter.compute(alu, &inputs);
        if relu { decoder.emitter.compute(MaxS32, &[result, ZERO]) } else { result }
    });
    let result = decoder.emitter.insert(high, low, 16, 16);
    decoder.assign(&operands[0], B32, result)
}

/// `dp4a` and `dp2a`
pub(super) fn dot_product(decoder: &mut Decoder<'_>, opcode: &str, operands: &[Operand<'_>]) -> Result<()> {
    let signed = [decoder.modifiers.take_signedness()?, decoder.modifiers.take_signedness()?];
    let (terms, first_byte) = match opcode {
        "dp4a" => (4, 0),
        _ => (2, if decoder.modifiers.require(&["lo", "hi"])? == "lo" { 0 } else { 2 }),
    };
    let [a, b, mut sum] = decoder.sources(operands, B32)?;
    for term in 0..terms {
        let a = decoder.emitter.extract(a, 32 / terms * term, 32 / terms, signed[0]);
        let b = decoder.emitter.extract(b, 8 * (first_byte + term), 8, signed[1]);
        sum = decoder.emitter.compute(Mad32, &[a, b, sum]);
    }
    decoder.assign(&operands[0], B32, sum)
}

fn multiply(
    decoder: &mut Decoder<'_>,
    opcode: &str,
    of: Type,
    [d, a, b, c]: [&Operand<'_>; 4],
) -> Result<()> {
    let (part, is_24) = (decoder.modifiers.require(&["lo", "hi", "wide"])?, opcode.ends_with("24"));
    let result = if part == "wide" { Type { bits: 2 * of.bits, ..of } } else { of };
    if result.bits > 64 || is_24 && (of.bits, result.bits) != (32, 32) {
        return unsupported();
    }
    let (mut factors, c) = ([decoder.widened(a, of)?, decoder.widened(b, of)?], decoder.input(c, result)?);
    if is_24 {
        factors = factors.map(|factor| decoder.emitter.extract(factor, 0, 24, of.is_signed()));
    }
    let (d, [a, b]) = (decoder.output(d, result)?, factors);
    let widening = if of.is_signed() { MadWideS32 } else { MadWideU32 };
    let high = match part {
        "hi" if is_24 => {
            let product = decoder.emitter.compute(widening, &factors);
            [decoder.emitter.compute_with(ShrU64, product, 16)[0], NONE]
        }
        "hi" => high_product(decoder.emitter, of, factors),
        _ => {
            let alu = if result.bits > of.bits.max(32) { widening } else { of.by_width(Mad32, Mad64) };
            decoder.emitter.alu(alu, d, &[a, b, c]);
            return Ok(());
        }
    };
    if of == S32 && opcode.starts_with("mad") && decoder.modifiers.take("sat") {
        let sum = saturating(decoder.emitter, Add64, high, c);
        decoder.emitter.copy(&d, &sum);
    } else {
        decoder.emitter.alu(of.by_width(Add32, Add64), d, &[high, c]);
    }
    Ok(())
}

fn high_product(emitter: &mut Emitter, of: Type, factors: [Pair; 2]) -> Pair {
    if of.bits == 16 {
        let product = emitter.compute(Mad32, &factors);
        return emitter.compute_with(ShrU32, product, 16);
    }
    emitter.compute(of.by_sign_and_width([MulHighU32, MulHighU64, MulHighS32, MulHighS64]), &factors)
}

/// Applies a 64-bit operation to two signed words, and limits the result to a signed word.
fn saturating(emitter: &mut Emitter, alu: Alu, a: Pair, b: Pair) -> Pair {
    let inputs = [emitter.widen_to_64(a, S32), emitter.widen_to_64(b, S32)];
    let exact = emitter.compute(alu, &inputs);
    emitter.saturate(exact, S64, S32)
}

/// A link in a chain of carries. As on the hardware, a subtraction adds the complement, so the
/// flag then holds the opposite of its borrow.
fn with_carry(
    decoder: &mut Decoder<'_>,
    opcode: &str,
    of: Type,
    operands: &[Operand<'_>],
    sets_carry: bool,
) -> Result<()> {
    if of.bits < 32 {
        return unsupported();
    }
    let [a, b] = if opcode.starts_with("mad") {
        let [a, b, c] = decoder.sources(operands, of)?;
        match decoder.modifiers.require(&["lo", "hi"])? {
            "lo" => [decoder.emitter.compute(of.by_width(Mad32, Mad64), &[a, b]), c],
            _ => [high_product(decoder.emitter, of, [a, b]), c],
        }
    } else {
        decoder.sources(operands, of)?
    };
    let emitter = &mut *decoder.emitter;
    let (subtract, ones) = (of.by_width(Sub32, Sub64), emitter.constant(u64::MAX));
    let b = if opcode.starts_with("sub") { emitter.compute(subtract, &[ones, b]) } else { b };
    // The flag is a predicate, so to subtract it is to add one.
    let flag = match opcode {
        "add" | "mad" => ZERO,
        "sub" => ones,
        _ => [decoder.registers.carry(); 2],
    };
    let partial = emitter.compute(of.by_width(Add32, Add64), &[a, b]);
    let sum = emitter.compute(subtract, &[partial, flag]);
    if sets_carry {
        let less = of.by_width(LtU32, LtU64);
        let wraps = [emitter.compute(less, &[partial, a]), emitter.compute(less, &[sum, partial])];
        emitter.alu(Or, [decoder.registers.carry(), NONE], &wraps);
    }
    decoder.assign(&operands[0], of, sum)
}
