//! Logic, shifts and bit fields.

use truewarp_ptx::Operand;

use super::single_op;
use crate::alu::Alu::{self, *};
use crate::decode::decoder::types::{B32, PREDICATE, Type};
use crate::decode::decoder::{Decoder, Pair, Result, ZERO, exactly, unsupported};

/// The selectors of each mode of `prmt`, for the four values of its third operand from the lowest.
fn permutations(mode: &str) -> Option<u64> {
    Some(match mode {
        "f4e" => 0x6543_5432_4321_3210,
        "b4e" => 0x0123_7012_6701_5670,
        "rc8" => 0x3333_2222_1111_0000,
        "ecl" => 0x3333_3222_3211_3210,
        "ecr" => 0x3210_2210_1110_0000,
        "rc16" => 0x3232_1010_3232_1010,
        _ => return None,
    })
}

pub(super) fn logic(decoder: &mut Decoder<'_>, opcode: &str, operands: &[Operand<'_>]) -> Result<()> {
    let of = decoder.modifiers.take_type()?;
    let (alu, d, a, b) = match (opcode, operands) {
        ("and", [d, a, b]) => (And, d, a, b),
        ("or", [d, a, b]) => (Or, d, a, b),
        ("xor", [d, a, b]) => (Xor, d, a, b),
        ("not", [d, a]) => (Xor, d, a, &Operand::Integer(-1)),
        ("cnot", [d, a]) if of.bits >= 16 => {
            let a = decoder.widened(a, of)?;
            let is_zero = decoder.emitter.compute(of.by_width(Eq32, Eq64), &[a, ZERO]);
            let result = decoder.emitter.compute_with(And, is_zero, 1);
            return decoder.assign(d, of, result);
        }
        _ => return unsupported(),
    };
    let inputs = [decoder.input(a, of)?, decoder.input(b, of)?];
    decoder.emitter.alu_per_word(alu, decoder.output(d, of)?, &inputs);
    Ok(())
}

pub(super) fn truth_table(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    decoder.modifiers.require(&["b32"])?;
    let [d, a, b, c, table @ Operand::Integer(0..=255), rest @ ..] = operands else {
        return unsupported();
    };
    let inputs =
        [decoder.input(a, B32)?, decoder.input(b, B32)?, decoder.input(c, B32)?, decoder.input(table, B32)?];
    match (d, rest) {
        (_, []) => decoder.emitter.alu(Table, decoder.output(d, B32)?, &inputs),
        (Operand::Pair(pair), [q]) => {
            let combine = if decoder.modifiers.require(&["and", "or"])? == "and" { And } else { Or };
            let result = decoder.emitter.compute(Table, &inputs);
            let inputs = [decoder.emitter.compute(Ne32, &[result, ZERO]), decoder.input(q, PREDICATE)?];
            decoder.emitter.alu(combine, decoder.output(&pair[1], PREDICATE)?, &inputs);
            decoder.assign(&pair[0], B32, result)?;
        }
        _ => return unsupported(),
    }
    Ok(())
}

pub(super) fn bit_field(decoder: &mut Decoder<'_>, opcode: &str, operands: &[Operand<'_>]) -> Result<()> {
    let of = decoder.modifiers.take_type()?;
    let (alu, types): (Alu, &[Type]) = match (opcode, of.bits) {
        _ if of.is_float() => return unsupported(),
        ("shl", 16..) => (of.by_width(Shl32, Shl64), &[of, of, B32]),
        ("shr", 16..) => (of.by_sign_and_width([ShrU32, ShrU64, ShrS32, ShrS64]), &[of, of, B32]),
        ("bfe", 32..) => {
            (of.by_sign_and_width([ExtractU32, ExtractU64, ExtractS32, ExtractS64]), &[of, of, B32, B32])
        }
        ("bfi", 32..) => (of.by_width(Insert32, Insert64), &[of, of, of, B32, B32]),
        ("popc", 32..) => (of.by_width(CountOnes32, CountOnes64), &[B32, of]),
        ("clz", 32..) => (of.by_width(LeadingZeros32, LeadingZeros64), &[B32, of]),
        ("brev", 32..) => (of.by_width(Reverse32, Reverse64), &[of, of]),
        ("bfind", 32..) => return find_top_bit(decoder, of, operands),
        ("bmsk" | "szext", 32) => return mask(decoder, opcode, of, operands),
        ("fns", 32) => (NthSetBit, &[B32; 4]),
        ("prmt", 32) if let Some(table) = decoder.modifiers.take_with(permutations) => {
            let [a, b, c] = decoder.sources(operands, B32)?;
            let (mode, table) = (decoder.emitter.compute_with(And, c, 3), decoder.emitter.constant(table));
            let shift = decoder.emitter.compute_with(Shl32, mode, 4);
            let selectors = decoder.emitter.compute(ShrU64, &[table, shift]);
            decoder.emitter.alu(Permute, decoder.output(&operands[0], B32)?, &[a, b, selectors]);
            return Ok(());
        }
        ("prmt", 32) => (Permute, &[B32; 4]),
        ("shf", 32) => {
            match (decoder.modifiers.require(&["l", "r"])?, decoder.modifiers.require(&["wrap", "clamp"])?) {
                ("l", "wrap") => (FunnelLeftWrap, &[B32; 4]),
                ("l", _) => (FunnelLeftClamp, &[B32; 4]),
                (_, "wrap") => (FunnelRightWrap, &[B32; 4]),
                _ => (FunnelRightClamp, &[B32; 4]),
            }
        }
        _ => return unsupported(),
    };
    single_op(decoder, alu, operands, types)
}

/// Counts of bits, limited by `.clamp` or `.wrap`.
pub(super) fn shift_counts<const N: usize>(
    decoder: &mut Decoder<'_>,
    counts: [Pair; N],
) -> Result<[Pair; N]> {
    let (limit, most) =
        if decoder.modifiers.require(&["clamp", "wrap"])? == "wrap" { (And, 31) } else { (MinU32, 32) };
    Ok(counts.map(|count| decoder.emitter.compute_with(limit, count, most)))
}

fn mask(decoder: &mut Decoder<'_>, opcode: &str, of: Type, operands: &[Operand<'_>]) -> Result<()> {
    let ([a, length], d) = (decoder.sources(operands, B32)?, decoder.output(&operands[0], B32)?);
    if opcode == "szext" {
        let [length] = shift_counts(decoder, [length])?;
        decoder.emitter.alu(if of.is_signed() { ExtractS32 } else { ExtractU32 }, d, &[a, ZERO, length]);
    } else {
        let ([at, length], ones) =
            (shift_counts(decoder, [a, length])?, decoder.emitter.constant(u32::MAX.into()));
        decoder.emitter.alu(Insert32, d, &[ones, ZERO, at, length]);
    }
    Ok(())
}

fn find_top_bit(decoder: &mut Decoder<'_>, of: Type, operands: &[Operand<'_>]) -> Result<()> {
    let [d, a] = exactly(operands)?;
    let (d, mut a) = (decoder.output(d, B32)?, decoder.input(a, of)?);
    let emitter = &mut *decoder.emitter;
    let top = emitter.constant((of.bits - 1).into());
    if of.is_signed() {
        let shift = emitter.constant(31);
        let sign = emitter.compute(ShrS32, &[[a[of.by_width(0, 1)], ZERO[1]], shift]);
        let flipped = [emitter.temporary(), of.by_width(ZERO[1], emitter.temporary())];
        emitter.alu_per_word(Xor, flipped, &[a, [sign[0]; 2]]);
        a = flipped;
    }
    let zeros = emitter.compute(of.by_width(LeadingZeros32, LeadingZeros64), &[a]);
    if decoder.modifiers.take("shiftamt") {
        let inputs = [zeros, emitter.constant(u32::MAX.into()), emitter.compute(LeU32, &[zeros, top])];
        emitter.alu(Select, d, &inputs);
    } else {
        emitter.alu(Sub32, d, &[top, zeros]);
    }
    Ok(())
}
