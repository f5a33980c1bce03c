//! `wgmma`

use truewarp_ptx::Operand;

use super::fragments::{F64, fragment, share, take_matrix_type};
use super::multiply::{accumulates, take_combination};
use crate::alu::{Combination, Element, Format, Product};
use crate::decode::decoder::types::{B64, PREDICATE};
use crate::decode::decoder::{Decoder, Result, unsupported};
use crate::kernel::{Code, Collective, NONE, Sources, Warpgroup};

/// Reads the like of `m64n96k16`, and gives its last two sizes.
fn shape(name: &str) -> Option<[u32; 2]> {
    let (n, k) = name.strip_prefix("m64n")?.split_once('k')?;
    let [n, k] = [n, k].map(|size| size.parse::<u32>().ok().filter(|size| (8..=256).contains(size)));
    Some([n.filter(|n| n.is_multiple_of(8))?, k?])
}

/// Reads immediates that are either `no` or `yes`.
fn flags(operands: &[Operand<'_>], [no, yes]: [i64; 2]) -> Result<[bool; 2]> {
    let mut flags = [false; 2];
    for (flag, operand) in flags.iter_mut().rev().zip(operands.iter().rev()) {
        *flag = *operand == Operand::Integer(yes);
        if !*flag && *operand != Operand::Integer(no) {
            return Err(format!("expected {no} or {yes}"));
        }
    }
    Ok(flags)
}

pub(crate) fn decode(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    _ = (decoder.modifiers.require(&["sync"])?, decoder.modifiers.require(&["aligned"])?);
    let name = decoder.modifiers.require(&["fence", "commit_group", "wait_group", "mma_async"])?;
    decoder.kernel.features.proxies = true;
    decoder.emitter.guard_to_branch();
    // A product reads for the whole warp, so it comes after what each lane has done.
    decoder.emitter.converge(if name == "mma_async" { Collective::Barrier } else { Collective::Ballot });
    decoder.emitter.emit(Code::WholeWarp, &[], &[]);
    let step = match (name, operands) {
        ("fence", []) => Warpgroup::Fence,
        ("commit_group", []) => Warpgroup::Commit,
        ("wait_group", &[Operand::Integer(spared @ 0..=0xffff)]) => Warpgroup::Wait(spared as u16),
        ("mma_async", _) => return multiply(decoder, operands),
        _ => return unsupported(),
    };
    decoder.emitter.emit(Code::Warpgroup(step), &[], &[]);
    Ok(())
}

fn multiply(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    let modifiers = &mut decoder.modifiers;
    let [n, k] = modifiers.take_with(shape).ok_or("the shape is missing or not supported")?;
    let result = take_matrix_type(modifiers)?;
    let factors = [take_matrix_type(modifiers)?, take_matrix_type(modifiers)?];
    let combination = take_combination(modifiers, factors[0])?;
    let suits =
        |factor: &Element| k * factor.bits() == 256 && factor.bits() != 4 && accumulates(*factor, result);
    let ([d, a, b, adds, options @ ..], true) = (operands, factors.iter().all(suits)) else {
        return unsupported();
    };
    let (a_in_registers, is_float) = (matches!(a, Operand::Vector(_)), matches!(result, Element::Float(_)));
    let is_half = matches!(factors[0], Element::Float(Format::F16 | Format::Bf16));
    let transposes = if is_half { 2 - usize::from(a_in_registers) } else { 0 };
    if result == F64
        || combination == Combination::Xor
        || options.len() != 2 * usize::from(is_float) + transposes
    {
        return unsupported();
    }
    let (scales, transposes) = options.split_at(options.len() - transposes);
    let (negated, transposed) = (flags(scales, [1, -1])?, flags(transposes, [0, 1])?);
    let sources = Sources { panels: (n / 8) as u8, a_in_registers, transposed, negated };
    let product =
        Product { factors, addend: result, result, combination, height: 2, depth: 2, is_warpgroup: true };
    let sums = fragment(decoder, d, result, share(16, n, result), true)?;
    let a = if a_in_registers {
        fragment(decoder, a, factors[0], 4, false)?
    } else {
        decoder.input(a, B64)?.into()
    };
    let (b, adds) = (decoder.input(b, B64)?, decoder.input(adds, PREDICATE)?[0]);

    let emitter = &mut *decoder.emitter;
    emitter.track_product(&sums, &a);
    emitter.emit(Code::Warpgroup(Warpgroup::Arrive), &[], &[]);
    emitter.emit(Code::Warpgroup(Warpgroup::Await), &[], &[]);
    emitter.emit(Code::Warpgroup(Warpgroup::Fetch(product, sources)), &[], &[&b[..], &a].concat());
    for (panel, sums) in (0..).zip(sums.chunks(share(16, 8, result))) {
        let mut inputs = [NONE, NONE, NONE, NONE, adds];
        inputs[..sums.len()].copy_from_slice(sums);
        emitter.emit(Code::Warpgroup(Warpgroup::Multiply(product, panel)), sums, &inputs);
    }
    Ok(())
}
