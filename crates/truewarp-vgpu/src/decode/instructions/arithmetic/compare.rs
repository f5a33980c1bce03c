//! Comparisons and selections.

use truewarp_ptx::Operand;

use super::float;
use crate::alu::Alu::{self, *};
use crate::alu::{EQUAL, Format, GREATER, LESS, UNORDERED};
use crate::decode::decoder::types::{Numeric, PREDICATE, Real, Type};
use crate::decode::decoder::{Decoder, Emitter, Modifiers, Pair, Result, ZERO, exactly, unsupported};

/// An operation that gives a predicate, with its inputs.
type Test = (Alu, [Pair; 3]);

/// A comparison, and how its outcomes are combined with a further predicate.
struct Condition {
    first: Test,
    /// That of the upper halves of packed operands.
    second: Option<Test>,
    with: Option<(Alu, Pair)>,
}

pub(super) fn select(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    let (of, [d, a, b, p]) = (decoder.modifiers.take_type()?, exactly(operands)?);
    let inputs = [decoder.input(a, of)?, decoder.input(b, of)?, [decoder.input(p, PREDICATE)?[0]; 2]];
    decoder.emitter.alu_per_word(Select, decoder.output(d, of)?, &inputs);
    Ok(())
}

pub(super) fn select_by_sign(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    let (of, by, [d, a, b, c]) =
        (decoder.modifiers.take_type()?, decoder.modifiers.take_type()?, exactly(operands)?);
    let c = decoder.input(c, by)?;
    let first = match by.bits {
        32 if by.is_signed() => decoder.emitter.compute(LeS32, &[ZERO, c]),
        32 if by.is_float() => {
            let flush = decoder.modifiers.take("ftz");
            let c = float::flushed(decoder.emitter, c, flush);
            let inputs = [c, ZERO, decoder.emitter.constant((GREATER | EQUAL).into())];
            decoder.emitter.compute(CompareF32, &inputs)
        }
        _ => return unsupported(),
    };
    let inputs = [decoder.input(a, of)?, decoder.input(b, of)?, [first[0]; 2]];
    decoder.emitter.alu_per_word(Select, decoder.output(d, of)?, &inputs);
    Ok(())
}

pub(super) fn set_predicate(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    let of = decoder.modifiers.take_numeric()?;
    let Condition { first, second, with } = condition(decoder, of, operands)?;
    let Operand::Pair(pair) = &operands[0] else {
        let d = decoder.output(&operands[0], PREDICATE)?;
        match (second, with) {
            (None, None) => decoder.emitter.alu(first.0, d, &first.1),
            (None, Some((combine, c))) => {
                let outcome = decoder.emitter.compute(first.0, &first.1);
                decoder.emitter.alu(combine, d, &[outcome, c]);
            }
            _ => return Err("expected two predicates, as in `p|q`".into()),
        }
        return Ok(());
    };
    let first = decoder.emitter.compute(first.0, &first.1);
    let second = match second {
        Some((alu, inputs)) => decoder.emitter.compute(alu, &inputs),
        None => decoder.emitter.compute_with(Xor, first, u32::MAX.into()),
    };
    // Both are computed before either is written, since one may be an input too.
    let outcomes = [first, second].map(|outcome| combined(decoder.emitter, outcome, with));
    pair.iter().zip(outcomes).try_for_each(|(d, outcome)| decoder.assign(d, PREDICATE, outcome))
}

pub(super) fn set(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    let (to, from) = (decoder.modifiers.take_numeric()?, decoder.modifiers.take_numeric()?);
    let Condition { first, second, with } = condition(decoder, from, operands)?;
    let truth = match (to, second.is_some()) {
        (Numeric::Integer(Type { bits: 32, .. }), _) | (Numeric::Integer(Type { bits: 16, .. }), false) => {
            u32::MAX.into()
        }
        (Numeric::Real(Real { format: Format::F32, paired: false }), false) => Format::F32.one(),
        (Numeric::Real(real), paired) if real.is_half() && real.paired == paired => real.format.one(),
        _ => return unsupported(),
    };
    let mut value = |(alu, inputs): Test| {
        let outcome = decoder.emitter.compute(alu, &inputs);
        let outcome = combined(decoder.emitter, outcome, with);
        decoder.emitter.compute_with(And, outcome, truth)
    };
    let result = match (value(first), second.map(value)) {
        (low, Some(high)) => decoder.emitter.insert(high, low, 16, 16),
        (only, None) => only,
    };
    decoder.assign(&operands[0], to.storage(), result)
}

/// `testp`
pub(super) fn classify(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    let of = decoder.modifiers.take_type()?;
    let format = match of.bits {
        32 | 64 if of.is_float() => of.by_width(Format::F32, Format::F64),
        _ => return unsupported(),
    };
    let [a] = decoder.sources(operands, of)?;
    let (shift, less) = (of.by_width(Shl32, Shl64), of.by_width(LtU32, LtU64));
    let (infinity, normal) = (format.greatest() + 1, format.least_normal());
    // Each class is a range of magnitudes, which are doubled to drop the sign.
    let doubled = decoder.emitter.compute_with(shift, a, 1);
    let class =
        decoder.modifiers.require(&["finite", "infinite", "number", "notanumber", "normal", "subnormal"])?;
    let (start, end) = match class {
        "finite" => (0, infinity),
        "infinite" => (infinity, infinity + 1),
        "number" => (0, infinity + 1),
        "notanumber" => (infinity + 1, format.sign()),
        "normal" => (normal, infinity),
        _ => (1, normal),
    };
    let offset = decoder.emitter.compute_with(of.by_width(Sub32, Sub64), doubled, 2 * start);
    let mut result = decoder.emitter.compute_with(less, offset, 2 * (end - start));
    if class == "normal" {
        let is_zero = decoder.emitter.compute(of.by_width(Eq32, Eq64), &[doubled, ZERO]);
        result = decoder.emitter.compute(Or, &[result, is_zero]);
    }
    decoder.assign(&operands[0], PREDICATE, result)
}

fn combined(emitter: &mut Emitter, outcome: Pair, with: Option<(Alu, Pair)>) -> Pair {
    with.map_or(outcome, |(combine, c)| emitter.compute(combine, &[outcome, c]))
}

fn condition(decoder: &mut Decoder<'_>, of: Numeric, operands: &[Operand<'_>]) -> Result<Condition> {
    let combine = decoder.modifiers.take_with(|name| match name {
        "and" => Some(And),
        "or" => Some(Or),
        "xor" => Some(Xor),
        _ => None,
    });
    let (a, b, with) = match (operands, combine) {
        ([_, a, b], None) => (a, b, None),
        ([_, a, b, c], Some(alu)) => (a, b, Some((alu, decoder.input(c, PREDICATE)?))),
        _ => return unsupported(),
    };
    let real = match of {
        Numeric::Integer(of) if of.bits >= 16 => {
            let (a, b) = (decoder.widened(a, of)?, decoder.widened(b, of)?);
            let first = integer_test(&mut decoder.modifiers, of, a, b)?;
            return Ok(Condition { first, second: None, with });
        }
        Numeric::Real(real) if real.is_half() || real.is_native() => real,
        _ => return unsupported(),
    };
    let Some(accepted) = decoder.modifiers.take_with(accepted_outcomes) else { return unsupported() };
    let (accepted, flush) =
        (decoder.emitter.constant(accepted.into()), real.can_flush() && decoder.modifiers.take("ftz"));
    let (a, b) = (decoder.input(a, real.storage())?, decoder.input(b, real.storage())?);
    let mut test = |index| {
        let [a, b] = [a, b].map(|value| float::native_element(decoder.emitter, value, real, index, flush));
        (if real.format == Format::F64 { CompareF64 } else { CompareF32 }, [a, b, accepted])
    };
    Ok(Condition { first: test(0), second: real.paired.then(|| test(1)), with })
}

pub(super) fn integer_test(modifiers: &mut Modifiers<'_>, of: Type, a: Pair, b: Pair) -> Result<Test> {
    let less = of.by_sign_and_width([LtU32, LtU64, LtS32, LtS64]);
    let at_most = of.by_sign_and_width([LeU32, LeU64, LeS32, LeS64]);
    let relations = ["eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs"];
    Ok(match modifiers.require(&relations[..if of.is_signed() { 6 } else { 10 }])? {
        "eq" => (of.by_width(Eq32, Eq64), [a, b, ZERO]),
        "ne" => (of.by_width(Ne32, Ne64), [a, b, ZERO]),
        "lt" | "lo" => (less, [a, b, ZERO]),
        "le" | "ls" => (at_most, [a, b, ZERO]),
        "gt" | "hi" => (less, [b, a, ZERO]),
        _ => (at_most, [b, a, ZERO]),
    })
}

fn accepted_outcomes(relation: &str) -> Option<u32> {
    Some(match relation {
        "eq" => EQUAL,
        "ne" => LESS | GREATER,
        "lt" => LESS,
        "le" => LESS | EQUAL,
        "gt" => GREATER,
        "ge" => GREATER | EQUAL,
        "num" => LESS | EQUAL | GREATER,
        "nan" => UNORDERED,
        "equ" | "neu" | "ltu" | "leu" | "gtu" | "geu" => accepted_outcomes(&relation[..2])? | UNORDERED,
        _ => return None,
    })
}
