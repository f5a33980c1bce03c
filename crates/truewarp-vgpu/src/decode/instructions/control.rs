//! Branches, barriers and warp collectives.

use truewarp_ptx::Operand;

use crate::alu::{Alu, Float, Format, Operation};
use crate::decode::decoder::types::{B32, B64, PREDICATE};
use crate::decode::decoder::{Decoder, Modifiers, Pair, Result, ZERO, exactly, unsupported};
use crate::kernel::{Barrier, Code, Collective, Dependency, Shuffle, Special, Tally};

pub(super) fn decode(decoder: &mut Decoder<'_>, opcode: &str, operands: &[Operand<'_>]) -> Result<()> {
    if matches!(opcode, "bra" | "brx" | "ret") {
        decoder.modifiers.take("uni");
    }
    match (opcode, operands) {
        // Unoptimised code is full of these.
        ("bra", &[Operand::Label(target)])
            if target == decoder.index + 1 && !decoder.emitter.is_guarded() => {}
        ("bra", &[Operand::Label(target)]) => decoder.emitter.emit(Code::Branch(target as u32), &[], &[]),
        ("bra", _) => return Err("expected a label that is defined".into()),
        ("brx", [index, Operand::Symbol(list)]) => switch(decoder, index, list)?,
        ("ret", []) => decoder.frame.epilogue(decoder.emitter),
        ("exit", []) => decoder.emitter.emit(Code::Exit, &[], &[]),
        ("trap" | "brkpt", []) => decoder.emitter.emit(Code::Trap, &[], &[]),
        ("nanosleep", [time]) => {
            decoder.modifiers.require(&["u32"])?;
            let time = decoder.input(time, B32)?;
            decoder.emitter.emit(Code::Sleep, &[], &time);
        }
        ("activemask", [d]) => {
            decoder.modifiers.require(&["b32"])?;
            decoder.emitter.emit(Code::Special(Special::ActiveMask), &decoder.output(d, B32)?, &[]);
        }
        ("griddepcontrol", []) => {
            let waits = decoder.modifiers.require(&["wait", "launch_dependents"])? == "wait";
            let dependency = if waits { Dependency::Wait } else { Dependency::LaunchDependents };
            decoder.emitter.emit(Code::Dependency(dependency), &[], &[]);
        }
        // Registers are not rationed, and nothing counts events.
        ("setmaxnreg", [Operand::Integer(_)]) => {
            for names in [&["inc", "dec"][..], &["sync"], &["aligned"], &["u32"]] {
                decoder.modifiers.require(names)?;
            }
        }
        ("pmevent", [Operand::Integer(_)]) => _ = decoder.modifiers.take("mask"),
        _ => return unsupported(),
    }
    Ok(())
}

/// `brx.idx`, as a row of tests. An index past the list traps.
fn switch(decoder: &mut Decoder<'_>, index: &Operand<'_>, list: &str) -> Result<()> {
    decoder.modifiers.require(&["idx"])?;
    decoder.emitter.guard_to_branch();
    let index = decoder.input(index, B32)?;
    let targets = decoder.scope.target_list(list).ok_or("expected a list of targets")?;
    for (case, target) in (0..).zip(targets) {
        let &Operand::Label(target) = target else {
            return Err("expected a label that is defined".into());
        };
        let is_chosen = decoder.emitter.compute_with(Alu::Eq32, index, case);
        decoder.emitter.set_guard(is_chosen[0], false);
        decoder.emitter.emit(Code::Branch(target as u32), &[], &[]);
        decoder.emitter.clear_guard();
    }
    decoder.emitter.emit(Code::Trap, &[], &[]);
    Ok(())
}

pub(super) fn barrier(
    decoder: &mut Decoder<'_>,
    always_aligned: bool,
    operands: &[Operand<'_>],
) -> Result<()> {
    if decoder.modifiers.take("warp") {
        return collective(decoder, "bar", operands);
    }
    decoder.modifiers.take("cta");
    let aligned = decoder.modifiers.take("aligned") || always_aligned;
    let name = decoder.modifiers.require(&["sync", "arrive", "red"])?;
    let (tally, d, number, count, vote) = match (name, operands) {
        ("sync", [number]) => (None, ZERO, number, None, ZERO),
        ("sync" | "arrive", [number, count]) => (None, ZERO, number, Some(count), ZERO),
        ("red", [d, number, count @ .., vote]) if count.len() <= 1 => {
            let tally = match decoder.modifiers.require(&["or", "and", "popc"])? {
                "or" => Tally::Any,
                "and" => Tally::All,
                _ => Tally::Count,
            };
            let (name, of) = if tally == Tally::Count { ("u32", B32) } else { ("pred", PREDICATE) };
            decoder.modifiers.require(&[name])?;
            (Some(tally), decoder.output(d, of)?, number, count.first(), decoder.input(vote, PREDICATE)?)
        }
        _ => return unsupported(),
    };
    let barrier = Barrier { aligned, counted: count.is_some(), waits: name != "arrive", tally };
    let inputs =
        [decoder.input(number, B32)?, vote, decoder.input(count.unwrap_or(&Operand::Integer(0)), B32)?];
    decoder.emitter.emit(Code::Barrier(barrier), &d, inputs.as_flattened());
    Ok(())
}

pub(super) fn collective(decoder: &mut Decoder<'_>, opcode: &str, operands: &[Operand<'_>]) -> Result<()> {
    decoder.modifiers.require(&["sync"])?;
    let Some((members, operands)) = operands.split_last() else { return unsupported() };
    let mut inputs = [decoder.input(members, B32)?, ZERO, ZERO, ZERO];
    let mut outputs = ZERO;
    let collective = match (opcode, operands) {
        ("bar", []) => Collective::Barrier,
        ("shfl", _) => {
            let [d, value, lane, limits] = exactly(operands)?;
            decoder.modifiers.require(&["b32"])?;
            for (input, operand) in inputs[1..].iter_mut().zip([value, lane, limits]) {
                *input = decoder.input(operand, B32)?;
            }
            outputs = word_and_predicate(decoder, d)?;
            Collective::Shuffle(match decoder.modifiers.require(&["up", "down", "bfly", "idx"])? {
                "up" => Shuffle::Up,
                "down" => Shuffle::Down,
                "bfly" => Shuffle::Butterfly,
                _ => Shuffle::Index,
            })
        }
        ("elect", [d @ Operand::Pair(_)]) => {
            outputs = word_and_predicate(decoder, d)?;
            Collective::Elect
        }
        ("match", [d, value]) if decoder.modifiers.take("all") => {
            let of = if decoder.modifiers.require(&["b32", "b64"])? == "b32" { B32 } else { B64 };
            (inputs[1], outputs) = (decoder.input(value, of)?, word_and_predicate(decoder, d)?);
            Collective::MatchAll
        }
        (_, [d, value]) => {
            let of = decoder.modifiers.take_type()?;
            let (collective, input, output) = match (opcode, of.bits) {
                ("redux", 32) if of.is_float() => return reduce_floats(decoder, d, value, inputs[0]),
                _ if of.is_float() => return unsupported(),
                ("vote", 32) if decoder.modifiers.take("ballot") => (Collective::Ballot, PREDICATE, B32),
                ("vote", 1) => match decoder.modifiers.require(&["any", "all", "uni"])? {
                    "any" => (Collective::Any, of, of),
                    "all" => (Collective::All, of, of),
                    _ => (Collective::Uniform, of, of),
                },
                ("match", 32 | 64) if decoder.modifiers.take("any") => (Collective::MatchAny, of, B32),
                ("redux", 32) => {
                    (Collective::Reduce(take_reduction(&mut decoder.modifiers, of.is_signed())?), of, of)
                }
                _ => return unsupported(),
            };
            (inputs[1], outputs) = (decoder.input(value, input)?, decoder.output(d, output)?);
            collective
        }
        _ => return unsupported(),
    };
    decoder.emitter.emit(Code::Collective(collective), &outputs, inputs.as_flattened());
    Ok(())
}

fn reduce_floats(
    decoder: &mut Decoder<'_>,
    d: &Operand<'_>,
    value: &Operand<'_>,
    members: Pair,
) -> Result<()> {
    let operation = match (decoder.modifiers.require(&["min", "max"])?, decoder.modifiers.take("NaN")) {
        ("min", false) => Operation::Minimum,
        ("min", true) => Operation::MinimumOrNan,
        (_, false) => Operation::Maximum,
        (_, true) => Operation::MaximumOrNan,
    };
    let (alu, mut value) = (Alu::Float(Float::new(operation, Format::F32)), decoder.input(value, B32)?);
    if decoder.modifiers.take("abs") {
        value = decoder.emitter.compute_with(Alu::And, value, i32::MAX as u64);
    }
    // This makes a lone NaN the canonical one.
    let inputs = [members, decoder.emitter.compute(alu, &[value, value])];
    let d = decoder.output(d, B32)?;
    decoder.emitter.emit(Code::Collective(Collective::Reduce(alu)), &d, inputs.as_flattened());
    Ok(())
}

/// The lane vectors of `d` or `d|p`.
fn word_and_predicate(decoder: &Decoder<'_>, operand: &Operand<'_>) -> Result<Pair> {
    Ok(match operand {
        Operand::Pair(pair) => [decoder.output(&pair[0], B32)?[0], decoder.output(&pair[1], PREDICATE)?[0]],
        _ => decoder.output(operand, B32)?,
    })
}

fn take_reduction(modifiers: &mut Modifiers<'_>, signed: bool) -> Result<Alu> {
    Ok(match (modifiers.require(&["add", "min", "max", "and", "or", "xor"])?, signed) {
        ("add", _) => Alu::Add32,
        ("min", false) => Alu::MinU32,
        ("min", true) => Alu::MinS32,
        ("max", false) => Alu::MaxU32,
        ("max", true) => Alu::MaxS32,
        ("and", _) => Alu::And,
        ("or", _) => Alu::Or,
        _ => Alu::Xor,
    })
}
