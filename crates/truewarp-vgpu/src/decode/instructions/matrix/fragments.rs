//! The shapes and types of matrices, and the fragments of them that lanes hold.
//!
//! PTX leaves the layout of `wmma` fragments open. Here it is an H100's, which is that of several `mma`s.

use truewarp_ptx::Operand;

use crate::alu::{Alu, Element, Format};
use crate::decode::decoder::types::{B32, Type};
use crate::decode::decoder::{Decoder, Emitter, Modifiers, Pair, Result, ZERO, elements};
use crate::kernel::{Code, Collective, NONE, Shuffle, Slot, Special};

pub(super) const F16: Element = Element::Float(Format::F16);
pub(super) const F64: Element = Element::Float(Format::F64);

fn element(name: &str) -> Option<Element> {
    Some(match name {
        "f16" => F16,
        "f64" => F64,
        "f32" => Element::Float(Format::F32),
        "tf32" => Element::Float(Format::Tf32),
        "bf16" => Element::Float(Format::Bf16),
        "e4m3" => Element::Float(Format::E4m3),
        "e5m2" => Element::Float(Format::E5m2),
        "s32" | "s8" | "s4" => Element::Signed(name[1..].parse().ok()?),
        "u8" | "u4" | "b1" => Element::Unsigned(name[1..].parse().ok()?),
        _ => return None,
    })
}

/// Reads the like of `m16n8k16`.
fn shape(name: &str) -> Option<[u32; 3]> {
    let (m, rest) = name.strip_prefix('m')?.split_once('n')?;
    let (n, k) = rest.split_once('k')?;
    let size = |text: &str| text.parse::<u32>().ok().filter(|size| size.is_power_of_two() && *size <= 256);
    Some([size(m)?, size(n)?, size(k)?])
}

/// Whether `wmma` has this shape for factors of this type.
pub(super) fn is_wmma_shape(shape: [u32; 3], of: Element) -> bool {
    match (shape, of) {
        ([16, 16, 16] | [32, 8, 16] | [8, 32, 16], Element::Float(_)) => of.bits() == 16,
        ([16, 16, 16] | [32, 8, 16] | [8, 32, 16], _) => of.bits() == 8,
        ([16, 16, 8], _) => of == Element::Float(Format::Tf32),
        ([8, 8, 4], _) => of == F64,
        ([8, 8, k @ (32 | 128)], _) => k * of.bits() == 128,
        _ => false,
    }
}

/// The words of a matrix that each lane holds.
pub(super) fn share(rows: u32, columns: u32, of: Element) -> usize {
    (rows * columns * of.bits() / 1024) as usize
}

pub(super) fn take_matrix_type(modifiers: &mut Modifiers<'_>) -> Result<Element> {
    modifiers.take_with(element).ok_or_else(|| "a type is missing or not supported".into())
}

pub(super) fn take_shape(modifiers: &mut Modifiers<'_>) -> Result<[u32; 3]> {
    modifiers.take_with(shape).ok_or_else(|| "the shape is missing or not supported".into())
}

/// The lane vectors of a vector that holds this many words.
pub(super) fn fragment(
    decoder: &mut Decoder<'_>,
    operand: &Operand<'_>,
    of: Element,
    words: usize,
    is_output: bool,
) -> Result<Vec<Slot>> {
    let (width, mut lane_vectors) = (if of == F64 { 2 } else { 1 }, Vec::new());
    let storage = Type { bits: 32 * width as u32, ..B32 };
    for part in elements(operand, words / width)? {
        lane_vectors.extend(
            &if is_output { decoder.output(part, storage) } else { decoder.input(part, storage) }?[..width],
        );
    }
    Ok(lane_vectors)
}

/// Which group of four a lane is in, and its place there: PTX's `groupID` and `threadID_in_group`.
pub(super) fn group_and_thread(emitter: &mut Emitter) -> [Pair; 2] {
    let lane = emitter.special(Special::Lane);
    [emitter.compute_with_two(Alu::ShrU32, lane, [2, 0]), emitter.compute_with_two(Alu::And, lane, [3, 0])]
}

pub(super) fn read_lane(emitter: &mut Emitter, lane_vector: Slot, lane: Pair) -> Slot {
    let (output, all, last) = (emitter.temporary(), emitter.constant(u32::MAX.into()), emitter.constant(31));
    let inputs = [all, [lane_vector, NONE], lane, last, ZERO];
    emitter.emit(Code::Collective(Collective::Shuffle(Shuffle::Index)), &[output], inputs.as_flattened());
    output
}
