//! Loads, stores, fences and cache control.

use smallvec::{SmallVec, smallvec};
use truewarp_ptx::{Operand, StateSpace};

use super::{bulk, moves, probes};
use crate::address::layout::PARAMETERS;
use crate::alu::Alu::*;
use crate::decode::decoder::types::{B32, B64, PREDICATE, Type};
use crate::decode::decoder::{
    Decoder, Emitter, Modifiers, Pair, RegisterMap, Result, ZERO, elements, exactly, split_address,
    unsupported,
};
use crate::kernel::{Code, Fence, Flavour, NONE, Scope, Slot, Space, Special, Transfer};
use crate::report::Action;

/// The most that one operation moves.
const MAX_PIECE_BYTES: u8 = 16;

type WordSlots = SmallVec<[Slot; 8]>;

/// The part of an access that starts at `start`.
pub(super) fn piece(whole: Transfer, start: u8, bytes: u8) -> Transfer {
    let (offset, element_bytes) = (whole.offset.wrapping_add(start.into()), whole.element_bytes.min(bytes));
    Transfer { offset, bytes, element_bytes, align: if start == 0 { whole.align } else { bytes }, ..whole }
}

/// An access of up to 32 bytes, whose offset is yet to be set.
pub(super) fn take_transfer(
    modifiers: &mut Modifiers<'_>,
    bits: u32,
    count: usize,
    orders: &[&str],
) -> Result<Transfer> {
    let (space, order, bytes) =
        (modifiers.take_space(), modifiers.take_any(orders), bits as usize / 8 * count);
    let scope = match order {
        None | Some("weak") => None,
        Some("volatile") => Some(Scope::System),
        Some(_) => Some(modifiers.take_scope().unwrap_or(Scope::Device)),
    };
    let flavour = match (order, modifiers.take("nc")) {
        (Some("volatile"), _) => Flavour::Volatile,
        (_, true) => Flavour::NonCoherent,
        _ => Flavour::Ordinary,
    };
    modifiers.take_cache_hints();
    if !(1..=32).contains(&bytes) {
        return unsupported();
    }
    Ok(Transfer {
        element_bytes: (bits / 8) as u8,
        scope,
        flavour,
        acquire: matches!(order, Some("acquire" | "acq_rel")),
        release: matches!(order, Some("release" | "acq_rel")),
        ..Transfer::plain(space, bytes as u8)
    })
}

/// The type of the elements, or `None` for `.b128`.
fn take_element_type(modifiers: &mut Modifiers<'_>) -> Result<Option<Type>> {
    if modifiers.take("b128") { Ok(None) } else { modifiers.take_type().map(Some) }
}

pub(super) fn load(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    let (of, [d, address]) = (take_element_type(&mut decoder.modifiers)?, exactly(operands)?);
    let (elements, bits) =
        (elements(d, decoder.modifiers.take_vector_length())?, of.map_or(128, |of| of.bits));
    let orders = ["weak", "volatile", "relaxed", "acquire"];
    let transfer = take_transfer(&mut decoder.modifiers, bits, elements.len(), &orders)?;
    let fills_registers =
        bits >= 32 && elements.iter().all(|element| decoder.registers.width(element) == bits);
    let mut words = WordSlots::new();
    if fills_registers {
        for element in elements {
            words.extend(lane_vectors_of(decoder, element, bits)?);
        }
    } else {
        words.extend((0..transfer.words()).map(|_| decoder.emitter.temporary()));
    }
    if !load_from_lane_vectors(decoder, transfer, address, &words)? {
        let (base, offset) = decoder.address(address, transfer.space)?;
        probes::access(decoder.emitter, Action::Read, Transfer { offset, ..transfer }, base);
        let used = used_bytes(decoder.scope.pragmas(decoder.index));
        load_pieces(decoder.emitter, Transfer { offset, ..transfer }, used, base, &words);
    }
    match of {
        _ if fills_registers => Ok(()),
        Some(of) => moves::unpack(decoder, elements, of, &words),
        None => Err("expected a 128-bit register".into()),
    }
}

/// Loads a parameter that is named and in bounds, which needs no memory. Returns whether it did.
fn load_from_lane_vectors(
    decoder: &mut Decoder<'_>,
    transfer: Transfer,
    address: &Operand<'_>,
    words: &[Slot],
) -> Result<bool> {
    let ((base, offset), bytes) = (split_address(address)?, u32::from(transfer.bytes));
    let (sources, start): (WordSlots, u32) = if let Some(found) =
        param_words(decoder.registers, transfer, base, offset)?
    {
        found
    } else if let (Space::Parameter, &Operand::Parameter(index), true) =
        (transfer.space, base, decoder.scope.is_entry())
        && let Ok(start) = u32::try_from(decoder.kernel.parameters.offset(index) as i64 + i64::from(offset))
        && start.is_multiple_of(bytes)
        && (start + bytes) as usize <= decoder.kernel.parameters.bytes()
    {
        for (&word, offset) in words.iter().zip((start / 4 * 4..).step_by(4)) {
            decoder.emitter.emit(Code::Parameter(offset), &[word], &[]);
        }
        (words.into(), start)
    } else {
        return Ok(false);
    };
    if start % 4 != 0 {
        let shift = decoder.emitter.constant((start % 4 * 8).into());
        decoder.emitter.alu(ShrU32, [words[0], NONE], &[[sources[0], NONE], shift]);
    } else if *sources != *words {
        decoder.emitter.copy(words, &sources);
    }
    Ok(true)
}

/// The lane vectors that an access to a call's `.param` touches, and its offset.
fn param_words(
    registers: &RegisterMap<'_>,
    transfer: Transfer,
    base: &Operand<'_>,
    offset: i32,
) -> Result<Option<(WordSlots, u32)>> {
    let Some(param) = registers.param(base).filter(|it| it.variable.space == StateSpace::Parameter) else {
        return Ok(None);
    };
    let bytes = u32::from(transfer.bytes);
    // Compilers move whole words of a parameter that ends within one.
    let fits =
        |start: &u32| start + bytes <= param.bytes.next_multiple_of(4) && start.is_multiple_of(bytes.min(4));
    let start = u32::try_from(offset).ok().filter(fits);
    let start = start.ok_or_else(|| format!("the access does not fit `{}`", param.variable.name))?;
    Ok(Some((param.lane_vectors().skip(start as usize / 4).take(transfer.words()).collect(), start)))
}

/// The bytes that the compiler says are used of a load that it has widened.
fn used_bytes<'a>(mut pragmas: impl Iterator<Item = &'a str>) -> Option<u32> {
    let mask = pragmas.find_map(|it| it.strip_prefix("used_bytes_mask"))?.trim();
    mask.strip_prefix("0x").map_or(mask.parse(), |digits| u32::from_str_radix(digits, 16)).ok()
}

/// Loads only the bytes that are used, so the others cannot race or be out of bounds.
fn load_pieces(emitter: &mut Emitter, whole: Transfer, used: Option<u32>, mut base: Pair, words: &[Slot]) {
    let all = u32::MAX >> (32 - whole.bytes);
    let used = used.filter(|_| whole.scope.is_none()).unwrap_or(all) & all;
    if used == all && whole.bytes <= MAX_PIECE_BYTES {
        return emitter.emit(Code::Load(whole), words, &base);
    }
    // An early piece might overwrite the address.
    base = base.map(|lane_vector| emitter.compute(Move, &[[lane_vector, NONE]])[0]);
    for (_, &word) in words.iter().enumerate().filter(|(index, _)| used >> (4 * index) & 15 != 15) {
        emitter.copy(&[word], &[NONE]);
    }
    let mut start = 0;
    while start < whole.bytes {
        let is_used = |&bytes: &u8| start % bytes == 0 && (!used >> start).trailing_zeros() >= bytes.into();
        let Some(bytes) =
            [16, 8, 4, 2, 1].into_iter().filter(|bytes| start + bytes <= whole.bytes).find(is_used)
        else {
            start += 1;
            continue;
        };
        let (transfer, first) = (piece(whole, start, bytes), usize::from(start / 4));
        if bytes >= 4 {
            emitter.emit(Code::Load(transfer), &words[first..first + transfer.words()], &base);
        } else {
            let part = emitter.temporary();
            emitter.emit(Code::Load(transfer), &[part], &base);
            insert_bytes(emitter, words[first], part, start.into(), bytes);
        }
        start += bytes;
    }
}

fn insert_bytes(emitter: &mut Emitter, word: Slot, part: Slot, offset: u32, bytes: u8) {
    let (at, length) = (emitter.constant((offset % 4 * 8).into()), emitter.constant(u64::from(bytes) * 8));
    emitter.alu(Insert32, [word, NONE], &[[part, NONE], [word, NONE], at, length]);
}

pub(super) fn store(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    let (of, [address, value]) = (take_element_type(&mut decoder.modifiers)?, exactly(operands)?);
    let (elements, bits) =
        (elements(value, decoder.modifiers.take_vector_length())?, of.map_or(128, |of| of.bits));
    let orders = ["weak", "volatile", "relaxed", "release"];
    let transfer = take_transfer(&mut decoder.modifiers, bits, elements.len(), &orders)?;
    let mut words = WordSlots::new();
    for part in elements.chunks(128 / bits as usize) {
        words.extend(match of {
            Some(of) => moves::pack(decoder, part, of)?,
            None => decoder.registers.get_b128(&part[0])?,
        });
    }
    let (base, offset) = split_address(address)?;
    match param_words(decoder.registers, transfer, base, offset)? {
        Some((lane_vectors, start)) if transfer.bytes < 4 => {
            insert_bytes(decoder.emitter, lane_vectors[0], words[0], start, transfer.bytes)
        }
        Some((lane_vectors, _)) => decoder.emitter.copy(&lane_vectors, &words),
        None => {
            let (base, offset) = decoder.address(address, transfer.space)?;
            probes::access(decoder.emitter, Action::Write, Transfer { offset, ..transfer }, base);
            for (part, start) in words.chunks(4).zip([0, MAX_PIECE_BYTES]) {
                let transfer =
                    piece(Transfer { offset, ..transfer }, start, transfer.bytes.min(MAX_PIECE_BYTES));
                let inputs = [&base, &part[..transfer.words()]].concat();
                decoder.emitter.emit(Code::Store(transfer), &[], &inputs);
            }
        }
    }
    Ok(())
}

/// The lane vectors of a register of 32, 64 or 128 bits.
fn lane_vectors_of(decoder: &Decoder<'_>, operand: &Operand<'_>, bits: u32) -> Result<WordSlots> {
    Ok(match bits {
        32 => smallvec![decoder.output(operand, B32)?[0]],
        64 => decoder.output(operand, B64)?[..].into(),
        _ => decoder.registers.get_b128(operand)?[..].into(),
    })
}

/// An `add` that takes the address of a variable in the frame.
pub(super) fn frame_address(
    decoder: &mut Decoder<'_>,
    narrowing: u64,
    operands: &[Operand<'_>],
) -> Result<()> {
    let [d, frame, _] = exactly(operands)?;
    decoder.modifiers.take("u64");
    let inputs = [decoder.input(frame, B64)?, decoder.emitter.constant(narrowing)];
    decoder.emitter.alu(Add64, decoder.output(d, B64)?, &inputs);
    Ok(())
}

/// Only shared addresses differ from generic ones.
pub(super) fn convert_address(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    let [d, a] = exactly(operands)?;
    decoder.modifiers.require(&["u64"])?;
    let (d, a, from_generic) =
        (decoder.output(d, B64)?, decoder.input(a, B64)?, decoder.modifiers.take("to"));
    match decoder.modifiers.take_space() {
        Space::Generic => return unsupported(),
        Space::Shared => {
            let window = decoder.emitter.wide_special(Special::SharedWindow);
            decoder.emitter.alu(if from_generic { Sub64 } else { Add64 }, d, &[a, window]);
        }
        // Triton takes a parameter's address in 32 bits.
        Space::Parameter => {
            let window = decoder.emitter.constant(PARAMETERS)[1];
            decoder.emitter.copy(&d, &[a[0], window]);
        }
        _ => decoder.emitter.copy(&d, &a),
    }
    Ok(())
}

pub(super) fn test_space(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    let ([d, a], space) = (exactly(operands)?, decoder.modifiers.take_space());
    if space == Space::Generic {
        return unsupported();
    }
    let (a, d) = (decoder.input(a, B64)?, decoder.output(d, PREDICATE)?);
    decoder.emitter.emit(Code::InSpace(space, decoder.modifiers.reaches_cluster()), &d, &a);
    Ok(())
}

pub(super) fn fence(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    let order = decoder.modifiers.take_any(&["sc", "acq_rel", "acquire", "release"]);
    let restrictions = ["sync_restrict::shared::cta", "sync_restrict::shared::cluster", "mbarrier_init"];
    decoder.modifiers.take_any(&restrictions);
    if decoder.modifiers.take("proxy") {
        return bulk::proxy_fence(decoder, order, operands);
    }
    let [] = exactly(operands)?;
    let Some(scope) = decoder.modifiers.take_scope() else { return unsupported() };
    let fence = Fence { scope, acquires: order != Some("release"), releases: order != Some("acquire") };
    decoder.emitter.emit(Code::Fence(fence), &[], &[]);
    Ok(())
}

/// There is no cache. A prefetch cannot fault, and what is discarded may keep its value.
pub(super) fn cache_control(decoder: &mut Decoder<'_>, opcode: &str, operands: &[Operand<'_>]) -> Result<()> {
    let Some(first) = operands.first() else { return unsupported() };
    decoder.modifiers.take_cache_hints();
    decoder.modifiers.take_any(&["fractional", "range", "cvt"]);
    decoder.modifiers.take_any(&["L1", "L2", "tensormap"]);
    let space = decoder.modifiers.take_space();
    if opcode == "createpolicy" {
        decoder.modifiers.require(&["b64"])?;
        decoder.emitter.copy(&decoder.output(first, B64)?, &ZERO);
        return Ok(());
    }
    decoder.address(first, space).map(drop)
}
