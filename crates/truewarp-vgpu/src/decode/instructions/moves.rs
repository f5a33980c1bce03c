//! Moves and packing.

use truewarp_ptx::Operand;

use crate::alu::Alu::*;
use crate::decode::decoder::types::{B32, B64, Type};
use crate::decode::decoder::{Decoder, Result, exactly, unsupported};
use crate::kernel::{NONE, Slot};

pub(super) fn mov(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    let of = decoder.modifiers.take_type()?;
    let part = |parts: &[Operand<'_>]| match parts.len() as u32 {
        count @ (2 | 4) if of.bits / count >= 8 => Ok(Type { bits: of.bits / count, ..B64 }),
        _ => unsupported(),
    };
    match exactly(operands)? {
        [Operand::Vector(parts), whole] => {
            let whole = decoder.input(whole, of)?;
            unpack(decoder, parts, part(parts)?, &whole)?;
        }
        [whole, Operand::Vector(parts)] => {
            let [low, high, ..] = pack(decoder, parts, part(parts)?)?;
            decoder.emitter.copy(&decoder.output(whole, of)?, &[low, high]);
        }
        [d, a] => {
            let a = decoder.input(a, of)?;
            decoder.emitter.copy(&decoder.output(d, of)?, &a);
        }
    }
    Ok(())
}

pub(super) fn mov_b128(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    let part = |parts: &[Operand<'_>]| match parts.len() {
        2 => Ok(B64),
        4 => Ok(B32),
        _ => unsupported(),
    };
    let (d, a) = match exactly(operands)? {
        [Operand::Vector(parts), whole] => {
            return unpack(decoder, parts, part(parts)?, &decoder.registers.get_b128(whole)?);
        }
        [whole, Operand::Vector(parts)] => (whole, pack(decoder, parts, part(parts)?)?),
        [d, a] => (d, decoder.registers.get_b128(a)?),
    };
    decoder.emitter.copy(&decoder.registers.get_b128(d)?, &a);
    Ok(())
}

/// Lays at most 16 bytes of values side by side in words.
pub(super) fn pack(decoder: &mut Decoder<'_>, parts: &[Operand<'_>], of: Type) -> Result<[Slot; 4]> {
    let mut words = [NONE; 4];
    for (index, part) in parts.iter().enumerate() {
        let (value, start) = (decoder.loose_input(part, of)?, index * of.bits as usize);
        let (word, shift) = (start / 32, start % 32);
        if of.bits == 64 {
            words[word..word + 2].copy_from_slice(&value);
        } else if shift == 0 {
            words[word] = value[0];
        } else {
            words[word] = decoder.emitter.insert(value, [words[word], NONE], shift as u32, of.bits)[0];
        }
    }
    Ok(words)
}

/// The reverse of [`pack`].
pub(super) fn unpack(
    decoder: &mut Decoder<'_>,
    parts: &[Operand<'_>],
    of: Type,
    words: &[Slot],
) -> Result<()> {
    for (index, part) in parts.iter().enumerate() {
        let (output, start) = (decoder.loose_output(part, of)?, index * of.bits as usize);
        let mut value = [words[start / 32], if of.bits == 64 { words[start / 32 + 1] } else { NONE }];
        if !start.is_multiple_of(32) {
            value = decoder.emitter.compute_with(ShrU32, value, start as u64 % 32);
        }
        decoder.emitter.extend(output, value, of);
    }
    Ok(())
}
