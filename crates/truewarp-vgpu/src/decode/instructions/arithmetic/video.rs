//! The video instructions, which compute on chosen bytes or halves of words.
//!
//! Each element is extended to 64 bits, where nothing overflows, and then saturated and merged.
//! Some scalar forms give other results on an H100 than the manual says, and those are refused.

use truewarp_ptx::Operand;

use super::{bits, compare};
use crate::alu::Alu::*;
use crate::decode::decoder::types::{B32, S32, S64, Type};
use crate::decode::decoder::{Decoder, Emitter, Pair, Result, ZERO, exactly, unsupported};

/// The operation of a video opcode, and the number of elements in a word.
pub(super) fn split(opcode: &str) -> Option<(&str, u32)> {
    let name = opcode.strip_prefix('v')?;
    let stem = name.trim_end_matches(['2', '4']);
    let elements = match &name[stem.len()..] {
        "" => 1,
        "2" => 2,
        "4" => 4,
        _ => return None,
    };
    let exists = match stem {
        "add" | "sub" | "absdiff" | "min" | "max" | "set" => true,
        "shl" | "shr" | "mad" => elements == 1,
        "avrg" => elements > 1,
        _ => false,
    };
    exists.then_some((stem, elements))
}

/// An operand such as `a.b3210`, taken apart.
struct Selection<'o, 'a> {
    word: &'o Operand<'a>,
    /// The width of each part: 32 if none is named.
    bits: u32,
    /// The parts named, from the lowest.
    parts: Vec<u32>,
}

impl<'o, 'a> Selection<'o, 'a> {
    fn of(operand: &'o Operand<'a>) -> Result<Self> {
        let Operand::Component(word, selector) = operand else {
            return Ok(Selection { word: operand, bits: 32, parts: Vec::new() });
        };
        let parts =
            |digits: &str| digits.chars().rev().map(|digit| digit.to_digit(8)).collect::<Option<Vec<_>>>();
        match selector.split_at_checked(1).and_then(|(size, digits)| Some((size, parts(digits)?))) {
            Some((size @ ("b" | "h"), parts)) if !parts.is_empty() => {
                Ok(Selection { word, bits: if size == "b" { 8 } else { 16 }, parts })
            }
            _ => Err(format!("`.{selector}` is not a selector")),
        }
    }

    /// Where the one part starts.
    fn only_part(&self) -> Result<u32> {
        match self.parts[..] {
            [] => Ok(0),
            [part] if part * self.bits < 32 => Ok(part * self.bits),
            _ => Err("expected a selector of one byte or half of a word".into()),
        }
    }

    /// The parts of this width, all below `limit`, or else those from `first` that fill a word.
    fn parts_or(self, bits: u32, limit: u32, first: u32) -> Result<Vec<u32>> {
        match self.bits {
            32 => Ok((first..first + 32 / bits).collect()),
            _ if self.bits == bits && self.parts.iter().all(|&part| part < limit) => Ok(self.parts),
            _ => Err("a selector does not suit the instruction".into()),
        }
    }
}

/// What the modifiers say, whatever the number of elements.
#[derive(Clone, Copy)]
struct Video<'s> {
    stem: &'s str,
    signed_result: bool,
    signed: [bool; 2],
    saturates: bool,
}

fn disputed<T>() -> Result<T> {
    Err("the hardware and the PTX manual disagree about this form, so it is not supported".into())
}

pub(super) fn decode(
    decoder: &mut Decoder<'_>,
    stem: &str,
    elements: u32,
    operands: &[Operand<'_>],
) -> Result<()> {
    let video = Video {
        stem,
        signed_result: stem != "set" && decoder.modifiers.take_signedness()?,
        signed: [decoder.modifiers.take_signedness()?, decoder.modifiers.take_signedness()?],
        saturates: stem != "set" && decoder.modifiers.take("sat"),
    };
    match (stem, elements) {
        ("mad", _) => multiply_add(decoder, video, operands),
        (_, 1) => scalar(decoder, video, operands),
        _ => simd(decoder, video, elements, operands),
    }
}

fn selected(decoder: &mut Decoder<'_>, operand: &Operand<'_>, signed: bool) -> Result<Pair> {
    let selection = Selection::of(operand)?;
    let word = decoder.input(selection.word, B32)?;
    Ok(wide_field(decoder.emitter, word, selection.only_part()?, selection.bits, signed))
}

fn wide_field(emitter: &mut Emitter, word: Pair, at: u32, bits: u32, signed: bool) -> Pair {
    let field = emitter.extract(word, at, bits, signed);
    emitter.widen_to_64(field, Type::integer(signed, 32))
}

/// The result for one element, saturated to so many bits if that was asked for.
fn compute_element(
    decoder: &mut Decoder<'_>,
    video: Video<'_>,
    [a, b]: [Pair; 2],
    bits: u32,
) -> Result<Pair> {
    let exact = match video.stem {
        "add" => decoder.emitter.compute(Add64, &[a, b]),
        "sub" => decoder.emitter.compute(Sub64, &[a, b]),
        "min" => decoder.emitter.compute(MinS64, &[a, b]),
        "max" => decoder.emitter.compute(MaxS64, &[a, b]),
        "absdiff" => {
            let difference = decoder.emitter.compute(Sub64, &[a, b]);
            decoder.emitter.compute(AbsS64, &[difference])
        }
        "avrg" => {
            // Halves round away from zero: one is added unless the sum is negative.
            let sum = decoder.emitter.compute(Add64, &[a, b]);
            let is_natural = decoder.emitter.compute(LeS64, &[ZERO, sum]);
            let biased = decoder.emitter.compute(Sub64, &[sum, [is_natural[0]; 2]]);
            decoder.emitter.compute_with(ShrS64, biased, 1)
        }
        "set" => {
            let (alu, inputs) = compare::integer_test(&mut decoder.modifiers, S64, a, b)?;
            let outcome = decoder.emitter.compute(alu, &inputs);
            decoder.emitter.compute_with(And, outcome, 1)
        }
        shift => {
            let [count] = bits::shift_counts(decoder, [b])?;
            decoder.emitter.compute(if shift == "shl" { Shl64 } else { ShrS64 }, &[a, count])
        }
    };
    let result = Type::integer(video.signed_result, bits);
    Ok(if video.saturates { decoder.emitter.saturate(exact, S64, result) } else { exact })
}

fn scalar(decoder: &mut Decoder<'_>, video: Video<'_>, operands: &[Operand<'_>]) -> Result<()> {
    let [d, a, b, rest @ ..] = operands else { return unsupported() };
    let (d, inputs) =
        (Selection::of(d)?, [selected(decoder, a, video.signed[0])?, selected(decoder, b, video.signed[1])?]);
    let second = decoder.modifiers.take_any(&["add", "min", "max"]);
    let is_uniform = video.signed == [video.signed_result; 2];
    let can_saturate = is_uniform && video.signed_result && d.bits == 32;
    let can_choose = is_uniform && matches!(video.stem, "min" | "max");
    if video.saturates && !can_saturate
        || matches!(second, Some("min" | "max")) && !can_choose
        || (d.bits, d.only_part()?) == (16, 16)
    {
        return disputed();
    }
    let value = compute_element(decoder, video, inputs, d.bits)?;
    let result = match (second, d.bits, rest) {
        (None, 32, []) => value,
        (None, 8 | 16, [c]) => {
            let c = decoder.input(c, B32)?;
            decoder.emitter.insert(value, c, d.only_part()?, d.bits)
        }
        (Some(second), 32, [c]) => {
            let c = decoder.input(c, B32)?;
            let inputs = [value, decoder.emitter.widen_to_64(c, Type::integer(video.signed_result, 32))];
            let alu = match second {
                "add" => Add64,
                "min" => MinS64,
                _ => MaxS64,
            };
            decoder.emitter.compute(alu, &inputs)
        }
        _ => return unsupported(),
    };
    decoder.assign(d.word, B32, result)
}

fn simd(decoder: &mut Decoder<'_>, video: Video<'_>, elements: u32, operands: &[Operand<'_>]) -> Result<()> {
    let ([d, a, b, c], bits) = (exactly(operands)?, 32 / elements);
    let (d, a, b) = (Selection::of(d)?, Selection::of(a)?, Selection::of(b)?);
    let (output, words) = (d.word, [decoder.input(a.word, B32)?, decoder.input(b.word, B32)?]);
    let sources = [a.parts_or(bits, 2 * elements, 0)?, b.parts_or(bits, 2 * elements, elements)?];
    if sources.iter().any(|parts| parts.len() != elements as usize) {
        return Err(format!("expected selectors of {elements} parts"));
    }
    let (accumulates, mut result) = (decoder.modifiers.take("add"), decoder.input(c, B32)?);
    // Every element reads the same modifiers.
    let modifiers = decoder.modifiers.clone();
    for element in d.parts_or(bits, elements, 0)? {
        decoder.modifiers = modifiers.clone();
        let inputs = [0, 1].map(|side| {
            let part = sources[side][element as usize];
            let (word, at) = (words[(part / elements) as usize], part % elements * bits);
            wide_field(decoder.emitter, word, at, bits, video.signed[side])
        });
        let value = compute_element(decoder, video, inputs, bits)?;
        result = match accumulates {
            true => decoder.emitter.compute(Add32, &[result, value]),
            false => decoder.emitter.insert(value, result, element * bits, bits),
        };
    }
    decoder.assign(output, B32, result)
}

fn multiply_add(decoder: &mut Decoder<'_>, video: Video<'_>, operands: &[Operand<'_>]) -> Result<()> {
    let [(d, false), a, b, c] = exactly(operands)?.each_ref().map(|operand| match operand {
        Operand::Negated(inner) => (&**inner, true),
        _ => (operand, false),
    }) else {
        return unsupported();
    };
    let (negates_product, plus_one) = (a.1 != b.1, decoder.modifiers.take("po"));
    let scale = decoder.modifiers.take_any(&["shr7", "shr15"]);
    // Otherwise only the low word counts, and signs do not change it.
    if (video.saturates || scale.is_some()) && video.signed != [true; 2] {
        return disputed();
    }
    let factors = [selected(decoder, a.0, video.signed[0])?, selected(decoder, b.0, video.signed[1])?];
    let (product, addend) = (decoder.emitter.compute(Mad64, &factors), selected(decoder, c.0, true)?);
    let emitter = &mut *decoder.emitter;
    let mut sum = match (negates_product, c.1, plus_one) {
        (false, false, _) => emitter.compute(Add64, &[product, addend]),
        (true, false, false) => emitter.compute(Sub64, &[addend, product]),
        (false, true, false) => emitter.compute(Sub64, &[product, addend]),
        _ => return unsupported(),
    };
    if plus_one {
        sum = emitter.compute_with(Add64, sum, 1);
    }
    if let Some(scale) = scale {
        sum = emitter.compute_with(ShrS64, sum, if scale == "shr7" { 7 } else { 15 });
    }
    if video.saturates {
        sum = emitter.saturate(sum, S64, S32);
    }
    decoder.assign(d, B32, sum)
}
