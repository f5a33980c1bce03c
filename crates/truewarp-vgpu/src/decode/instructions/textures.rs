//! Fetches from texture objects, and loads and stores on surface objects.

use truewarp_ptx::Operand;

use super::moves;
use crate::decode::decoder::types::{B32, B64};
use crate::decode::decoder::{Decoder, Result, elements, exactly, unsupported};
use crate::kernel::{BoundaryMode, Code, Fetch, NONE, Slot, Space, SurfaceAccess, Transfer};
use crate::texture::Geometry;

fn geometry(name: &str) -> Option<Geometry> {
    let (axes, is_cube) = match name.strip_prefix('a').unwrap_or(name) {
        "1d" => (1, false),
        "2d" => (2, false),
        "3d" if name == "3d" => (3, false),
        "cube" => (2, true),
        _ => return None,
    };
    Some(Geometry { axes, is_layered: name.starts_with('a'), is_cube })
}

/// The geometry, and the lane vectors of the handle, the layer, x, y and z.
fn image_coordinates(decoder: &mut Decoder<'_>, operand: &Operand<'_>) -> Result<(Geometry, [Slot; 6])> {
    let geometry = decoder.modifiers.take_with(geometry).ok_or("the geometry is missing or not supported")?;
    let (handle, coordinates) = match operand {
        Operand::Address(parts)
            if let [handle, at] = &parts[..]
                && decoder.registers.width(handle) == 64 =>
        {
            match at {
                Operand::Vector(all) => (handle, &all[..]),
                _ => (handle, std::slice::from_ref(at)),
            }
        }
        _ => {
            return Err("only texture and surface objects are supported, not references or samplers".into());
        }
    };
    let ([low, high], first) = (decoder.input(handle, B64)?, if geometry.is_layered { 2 } else { 3 });
    let mut lane_vectors = [low, high, NONE, NONE, NONE, NONE];
    let end = 3 + usize::from(geometry.axes) + usize::from(geometry.is_cube);
    for (index, lane_vector) in lane_vectors[first..end].iter_mut().enumerate() {
        *lane_vector = decoder.input(coordinates.get(index).ok_or("a coordinate is missing")?, B32)?[0];
    }
    Ok((geometry, lane_vectors))
}

pub(super) fn texture(decoder: &mut Decoder<'_>, gathers: bool, operands: &[Operand<'_>]) -> Result<()> {
    // A texture has one level, so nothing depends on the operands that would choose one.
    let choosers = match decoder.modifiers.take_any(&["base", "level", "grad"]) {
        Some("level") => 1,
        Some("grad") => 2,
        _ => 0,
    };
    let [d, at] = exactly(&operands[..operands.len().saturating_sub(choosers)])
        .map_err(|_| "offsets and depth comparisons are not supported")?;
    decoder.modifiers.require(&["v4"]).and(decoder.modifiers.require(&["f32", "s32", "u32"]))?;
    let fetch = match (gathers, decoder.modifiers.require(&["f32", "s32"])?) {
        (true, _) => {
            Fetch::Gather("rgba".find(decoder.modifiers.require(&["r", "g", "b", "a"])?).unwrap_or(0) as u8)
        }
        (false, "f32") => Fetch::Sample,
        (false, _) => Fetch::Exact,
    };
    let outputs =
        elements(d, 4)?.iter().map(|it| Ok(decoder.output(it, B32)?[0])).collect::<Result<Vec<_>>>()?;
    let (geometry, inputs) = image_coordinates(decoder, at)?;
    decoder.emitter.emit(Code::Texture(geometry, fetch), &outputs, &inputs);
    Ok(())
}

pub(super) fn surface(decoder: &mut Decoder<'_>, stores: bool, operands: &[Operand<'_>]) -> Result<()> {
    decoder.emitter.guard_to_branch();
    decoder.modifiers.require(&["b"])?;
    decoder.modifiers.take_cache_hints();
    let beyond = match decoder.modifiers.require(&["trap", "clamp", "zero"])? {
        "trap" => BoundaryMode::Trap,
        "clamp" => BoundaryMode::Clamp,
        _ => BoundaryMode::Nothing,
    };
    let (of, count, [first, second]) =
        (decoder.modifiers.take_type()?, decoder.modifiers.take_vector_length(), exactly(operands)?);
    let (value, at) = if stores { (second, first) } else { (first, second) };
    let (parts, (geometry, inputs)) = (elements(value, count)?, image_coordinates(decoder, at)?);
    let bytes @ 1..=16 = (of.bits as usize / 8 * count) as u8 else { return unsupported() };
    let transfer = Transfer { element_bytes: (of.bits / 8) as u8, ..Transfer::plain(Space::Global, bytes) };
    let [low, high, is_inside] = [(); 3].map(|()| decoder.emitter.temporary());
    let access = SurfaceAccess { geometry, beyond, bytes, stores };
    decoder.emitter.emit(Code::Surface(access), &[low, high, is_inside], &inputs);
    if stores {
        let words = moves::pack(decoder, parts, of)?;
        decoder.emitter.set_guard(is_inside, false);
        let inputs = [&[low, high], &words[..transfer.words()]].concat();
        decoder.emitter.emit(Code::Store(transfer), &[], &inputs);
        return Ok(());
    }
    let emitter = &mut *decoder.emitter;
    let words: Vec<_> = (0..transfer.words()).map(|_| emitter.temporary()).collect();
    emitter.copy(&words, &[NONE; 4]);
    emitter.set_guard(is_inside, false);
    emitter.emit(Code::Load(transfer), &words, &[low, high]);
    emitter.clear_guard();
    moves::unpack(decoder, parts, of, &words)
}
