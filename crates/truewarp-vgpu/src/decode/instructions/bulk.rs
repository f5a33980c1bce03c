//! Bulk copies and reductions, tensor maps, and the fences between proxies.

use truewarp_ptx::Operand;

use crate::alu::Alu;
use crate::decode::decoder::types::{B16, B32, B64};
use crate::decode::decoder::{Decoder, Modifiers, Result, ZERO, elements, exactly, unsupported};
use crate::kernel::{
    Bulk, Code, Collective, Copying, Extent, NONE, ProxyFence, Slot, Space, Special, Transfer,
};
use crate::tensor_map::{self, DataType, Reduction, field};

pub(super) const COMPLETES_BYTES: &str = "mbarrier::complete_tx::bytes";

fn reduction_named(name: &str) -> Option<Reduction> {
    Some(match name {
        "add" => Reduction::Add,
        "min" => Reduction::Min,
        "max" => Reduction::Max,
        "inc" => Reduction::Increment,
        "dec" => Reduction::Decrement,
        "and" => Reduction::And,
        "or" => Reduction::Or,
        "xor" => Reduction::Xor,
        _ => return None,
    })
}

fn element_named(name: &str) -> Option<DataType> {
    Some(match name {
        "u32" | "b32" => DataType::U32,
        "u64" | "b64" => DataType::U64,
        "s32" => DataType::S32,
        "s64" => DataType::S64,
        "f16" => DataType::F16,
        "bf16" => DataType::Bf16,
        "f32" => DataType::F32,
        "f64" => DataType::F64,
        _ => return None,
    })
}

pub(super) fn take_reduction(modifiers: &mut Modifiers<'_>) -> Result<Reduction> {
    modifiers.take_with(reduction_named).ok_or_else(|| "the reduction is not supported".into())
}

/// The type of a reduction, with what combines it.
pub(super) fn take_reduced_type(
    modifiers: &mut Modifiers<'_>,
    reduction: Reduction,
) -> Result<(DataType, Alu)> {
    modifiers.take("noftz");
    let of = modifiers.take_with(element_named);
    of.and_then(|of| Some((of, of.combination(reduction)?))).map_or_else(unsupported, Ok)
}

fn take_rank(modifiers: &mut Modifiers<'_>) -> Result<usize> {
    Ok(usize::from(modifiers.require(&["1d", "2d", "3d", "4d", "5d"])?.as_bytes()[0] - b'0'))
}

fn shared_address(decoder: &mut Decoder<'_>, operand: &Operand<'_>) -> Result<Slot> {
    Ok(decoder.whole_address(operand, Space::Shared)?[0])
}

/// A prefetch cannot fault, and there is no cache.
pub(super) fn prefetch_tensor(modifiers: &mut Modifiers<'_>) -> Result<()> {
    _ = (take_rank(modifiers)?, modifiers.require(&["L2"])?, modifiers.require(&["global"])?);
    modifiers.take_any(&["tile", "im2col"]);
    Ok(())
}

pub(super) fn copy(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    decoder.kernel.features.proxies = true;
    let modifiers = &mut decoder.modifiers;
    let reduction = modifiers.take("reduce").then(|| take_reduction(modifiers)).transpose()?;
    let (to_shared, from_shared) = match [modifiers.take_space(), modifiers.take_space()] {
        [Space::Shared, from @ (Space::Global | Space::Shared)] => (true, from == Space::Shared),
        [Space::Global, Space::Shared] => (false, false),
        _ => return unsupported(),
    };
    modifiers.require(&[if to_shared { COMPLETES_BYTES } else { "bulk_group" }])?;
    modifiers.take("cta_group::1");
    let is_multicast = to_shared && reduction.is_none() && modifiers.take("multicast::cluster");
    let is_tensor = modifiers.take("tensor");
    decoder.kernel.features.ranks |= is_multicast;
    let (mut rest, mut inputs) = (operands.iter(), [NONE; 10]);
    let mut next = || rest.next().ok_or("an operand is missing");
    let (tile, other) = match [next()?, next()?] {
        [to, from] if to_shared => (to, from),
        [to, from] => (from, to),
    };
    inputs[Bulk::TILE] = shared_address(decoder, tile)?;
    let (address, extent) = if is_tensor {
        let (rank, Operand::Address(parts)) = (take_rank(&mut decoder.modifiers)?, other) else {
            return unsupported();
        };
        let [map, coordinates] = exactly(parts)?;
        let coordinates = elements(coordinates, rank)?;
        for (input, coordinate) in inputs[Bulk::SIZE_OR_COORDINATES..].iter_mut().zip(coordinates) {
            *input = decoder.input(coordinate, B32)?[0];
        }
        let mode = decoder.modifiers.take_any(&["tile", if to_shared { "im2col" } else { "im2col_no_offs" }]);
        let is_im2col = mode.is_some_and(|mode| mode != "tile");
        if from_shared || is_im2col && rank < 3 || to_shared && reduction.is_some() {
            return unsupported();
        }
        let map = decoder.whole_address(&Operand::Address([map.clone()].into()), Space::Generic)?;
        (map, Extent::Tensor { rank: rank as u8, is_im2col })
    } else {
        inputs[Bulk::SIZE_OR_COORDINATES] = decoder.input(next()?, B32)?[0];
        let of = reduction
            .map_or(Ok(DataType::U8), |it| take_reduced_type(&mut decoder.modifiers, it).map(|it| it.0))?;
        let space = if from_shared { Space::Shared } else { Space::Global };
        (decoder.whole_address(other, space)?, Extent::Linear { from_shared, of })
    };
    inputs[..2].copy_from_slice(&address);
    if to_shared {
        inputs[Bulk::BARRIER] = shared_address(decoder, next()?)?;
    }
    let mut options = Vec::new();
    if let (Extent::Tensor { rank, is_im2col: true }, true) = (extent, to_shared) {
        let (bits, count) = (tensor_map::offset_bits(rank.into()), usize::from(rank - 2));
        let offsets = elements(next()?, count)?;
        options.extend((0..).zip(offsets).map(|(axis, offset)| (offset, 16 + axis * bits, bits)));
    }
    if is_multicast {
        options.push((next()?, 0, 16));
    }
    for (operand, start, bits) in options {
        let [start, bits] = [start, bits].map(|it| decoder.emitter.constant(it.into()));
        let parts = [decoder.input(operand, B16)?, [inputs[Bulk::OPTIONS], NONE], start, bits];
        inputs[Bulk::OPTIONS] = decoder.emitter.compute(Alu::Insert32, &parts)[0];
    }
    if next().is_ok() {
        return unsupported();
    }
    let bulk = Bulk { to_shared, is_multicast, reduction, extent };
    decoder.emitter.emit(Code::Copy(Copying::Bulk(bulk)), &[], &inputs);
    Ok(())
}

/// `st.bulk`, which can store only zeros.
pub(super) fn clear(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    let ([address, size, Operand::Integer(0)], space) = (exactly(operands)?, decoder.modifiers.take_space())
    else {
        return unsupported();
    };
    decoder.modifiers.take("weak");
    let of = if decoder.registers.width(size) == 32 { B32 } else { B64 };
    let inputs = [decoder.whole_address(address, space)?, decoder.input(size, of)?];
    decoder.emitter.emit(Code::Copy(Copying::Clear), &[], inputs.as_flattened());
    Ok(())
}

pub(super) fn tensor_map(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    match decoder.modifiers.require(&["replace", "cp_fenceproxy"])? {
        "replace" => replace_field(decoder, operands),
        _ => publish_map(decoder, operands),
    }
}

fn replace_field(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    _ = (decoder.modifiers.require(&["tile"])?, decoder.modifiers.require(&["b1024"])?);
    // The offset and size of each field, and how many axes it has.
    let named = |name| match name {
        "global_address" => Some((field::ADDRESS, 8, 0)),
        "global_stride" => Some((field::STRIDES, 8, 4)),
        "global_dim" => Some((field::EXTENTS, 4, 5)),
        "box_dim" => Some((field::BOX, 4, 5)),
        "element_stride" => Some((field::STEPS, 4, 5)),
        "rank" => Some((field::LAST_AXIS, 1, 0)),
        "elemtype" => Some((field::ELEMENT, 1, 0)),
        "interleave_layout" => Some((field::INTERLEAVE, 1, 0)),
        "swizzle_mode" => Some((field::SWIZZLE, 1, 0)),
        "swizzle_atomicity" => Some((field::ATOMICITY, 1, 0)),
        "fill_mode" => Some((field::FILL, 1, 0)),
        _ => None,
    };
    let (start, bytes, axes) = decoder.modifiers.take_with(named).ok_or("the field is not supported")?;
    let (address, axis, value) = match operands {
        [address, value] if axes == 0 => (address, 0, value),
        [address, Operand::Integer(axis), value] if (0..axes).contains(axis) => (address, *axis, value),
        _ => return unsupported(),
    };
    let (name, of) = if bytes == 8 { ("b64", B64) } else { ("b32", B32) };
    decoder.modifiers.require(&[name])?;
    let (space, value) = (decoder.modifiers.take_space(), decoder.input(value, of)?);
    let (base, offset) = decoder.address(address, space)?;
    let offset = offset.wrapping_add(start as i32 + axis as i32 * i32::from(bytes));
    let transfer = Transfer { offset, ..Transfer::plain(space, bytes) };
    decoder.emitter.emit(Code::Store(transfer), &[], [base, value].as_flattened());
    Ok(())
}

/// `tensormap.cp_fenceproxy`, in which each lane copies a word.
fn publish_map(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    for name in ["global", "shared::cta", "tensormap::generic", "release", "sync", "aligned"] {
        decoder.modifiers.require(&[name])?;
    }
    let ([to, from, Operand::Integer(128)], Some(_)) = (exactly(operands)?, decoder.modifiers.take_scope())
    else {
        return unsupported();
    };
    decoder.kernel.features.proxies = true;
    decoder.emitter.guard_to_branch();
    decoder.emitter.converge(Collective::Barrier);
    decoder.emitter.emit(Code::WholeWarp, &[], &[]);
    let (lane, word, word_bytes) =
        (decoder.emitter.special(Special::Lane), decoder.emitter.temporary(), decoder.emitter.constant(4));
    let (from, to) = (decoder.whole_address(from, Space::Shared)?, decoder.whole_address(to, Space::Global)?);
    let emitter = &mut *decoder.emitter;
    let from = [emitter.compute(Alu::Mad32, &[lane, word_bytes, from])[0], from[1]];
    let to = emitter.compute(Alu::MadWideU32, &[lane, word_bytes, to]);
    emitter.emit(Code::Load(Transfer::plain(Space::Shared, 4)), &[word], &from);
    emitter.emit(Code::Store(Transfer::plain(Space::Global, 4)), &[], &[to[0], to[1], word]);
    emitter.converge(Collective::Barrier);
    emitter.emit(Code::ProxyFence(ProxyFence::ReleaseMaps), &[], &[]);
    Ok(())
}

pub(super) fn proxy_fence(
    decoder: &mut Decoder<'_>,
    order: Option<&str>,
    operands: &[Operand<'_>],
) -> Result<()> {
    let proxy = decoder.modifiers.require(&["alias", "async", "async::generic", "tensormap::generic"])?;
    let (space, _, mut address) = (decoder.modifiers.take_space(), decoder.modifiers.take_scope(), ZERO);
    let fences: &[_] = match (proxy, order, space, operands) {
        // Two addresses of one byte are not told apart, so there is nothing to order.
        ("alias", None, Space::Generic, []) => &[],
        ("async", None, Space::Generic, []) => &[ProxyFence::Shared, ProxyFence::Global],
        ("async", None, Space::Global, []) => &[ProxyFence::Global],
        ("async", None, Space::Shared, []) | ("async::generic", Some(_), _, []) => &[ProxyFence::Shared],
        ("tensormap::generic", Some("release"), _, []) => &[ProxyFence::ReleaseMaps],
        ("tensormap::generic", Some("acquire"), _, [map, Operand::Integer(128)]) => {
            address = decoder.whole_address(map, Space::Generic)?;
            &[ProxyFence::AcquireMap]
        }
        _ => return unsupported(),
    };
    fences.iter().for_each(|&fence| decoder.emitter.emit(Code::ProxyFence(fence), &[], &address));
    Ok(())
}
