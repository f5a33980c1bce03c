//! `mma` and `wmma.mma`.

use truewarp_ptx::Operand;

use super::fragments::{
    F16, F64, fragment, group_and_thread, is_wmma_shape, read_lane, share, take_matrix_type, take_shape,
};
use crate::alu::{Alu, Combination, Element, Float, Format, Operation, Product, Rounding};
use crate::decode::decoder::{Decoder, Emitter, Modifiers, Pair, Result, exactly, unsupported};
use crate::kernel::{Code, NONE, Slot};

/// Whether factors of one type can be summed in another.
pub(super) fn accumulates(factor: Element, sum: Element) -> bool {
    use Format::*;
    match (factor, sum) {
        (Element::Float(F16 | E4m3 | E5m2), Element::Float(F16 | F32))
        | (Element::Float(Bf16 | Tf32), Element::Float(F32))
        | (Element::Float(F64), Element::Float(F64)) => true,
        (Element::Signed(bits) | Element::Unsigned(bits), Element::Signed(32)) => bits <= 8,
        _ => false,
    }
}

pub(super) fn decode(decoder: &mut Decoder<'_>, is_wmma: bool, operands: &[Operand<'_>]) -> Result<()> {
    let modifiers = &mut decoder.modifiers;
    let shape @ [m, n, k] = take_shape(modifiers)?;
    let (result, second) = (take_matrix_type(modifiers)?, take_matrix_type(modifiers)?);
    // A `wmma` on halves names only the types of its sums.
    let (mut factors, addend) = match take_matrix_type(modifiers) {
        Ok(third) => ([second, third], take_matrix_type(modifiers)?),
        Err(_) => ([F16; 2], second),
    };
    let row_bits = k * factors[0].bits();
    let is_known = if is_wmma {
        // The loads have dealt with the layouts.
        modifiers.require(&["row", "col"]).and(modifiers.require(&["row", "col"]))?;
        is_wmma_shape(shape, factors[0])
    } else {
        modifiers.require(&["row"]).and(modifiers.require(&["col"]))?;
        matches!((m, n, row_bits, result), (8, 8, 256, F64) | (16, 8, 256 | 512 | 1024, F64))
            || result != F64 && matches!((m, n, row_bits), (8, 8, 128) | (16, 8, 128 | 256))
    };
    let suits = |&factor: &Element| {
        factor.bits() == factors[0].bits() && accumulates(factor, result) && accumulates(factor, addend)
    };
    if !is_known || !is_wmma && addend != result || !factors.iter().all(suits) {
        return unsupported();
    }
    let [d, a, b, c] = exactly(operands)?;
    let mut sides = [Vec::new(), Vec::new()];
    for (side, (operand, size)) in sides.iter_mut().zip([(a, m), (b, n)]) {
        // A fragment of halves repeats itself to fill eight words.
        let words = share(size, k, factors[0]);
        let held = if is_wmma && factors[0] == F16 { 8 } else { words };
        *side = fragment(decoder, operand, factors[0], held, false)?;
        side.truncate(words);
    }
    let (c, d) = (
        fragment(decoder, c, addend, share(m, n, addend), false)?,
        fragment(decoder, d, result, share(m, n, result), true)?,
    );
    // A wide product is computed as the transpose of a tall one.
    if n > m {
        sides.reverse();
        factors.reverse();
    }
    let height = if m.max(n) > 8 { 2 } else { 1 };
    let sums = if result == F64 {
        multiply_doubles(decoder.emitter, decoder.modifiers.take_rounding(), &sides, &c, height.into())
    } else {
        let (combination, depth) =
            (take_combination(&mut decoder.modifiers, factors[0])?, (row_bits / 128) as u8);
        let product = Product { factors, addend, result, combination, height, depth, is_warpgroup: false };
        match is_wmma && factors[0] == Element::Float(Format::Tf32) {
            true => multiply_in_halves(decoder.emitter, product, &sides, c),
            false => multiply_tiles(decoder.emitter, product, &sides, &c),
        }
    };
    decoder.emitter.copy(&d, &sums);
    Ok(())
}

pub(super) fn take_combination(modifiers: &mut Modifiers<'_>, factor: Element) -> Result<Combination> {
    Ok(match factor {
        Element::Unsigned(1) => {
            match modifiers.require(&["popc"]).and(modifiers.require(&["xor", "and"]))? {
                "xor" => Combination::Xor,
                _ => Combination::Wrapping,
            }
        }
        Element::Signed(_) | Element::Unsigned(_) if modifiers.take("satfinite") => Combination::Saturating,
        _ => Combination::Wrapping,
    })
}

/// The tiles of the sums go down each group of eight columns in turn.
fn multiply_tiles(
    emitter: &mut Emitter,
    product: Product,
    [a, b]: &[Vec<Slot>; 2],
    mut c: &[Slot],
) -> Vec<Slot> {
    let (height, depth, mut sums) = (usize::from(product.height), usize::from(product.depth), Vec::new());
    let words = |of: Element| height * of.bits() as usize / 16;
    for (b, a) in b.chunks(depth).flat_map(|b| a.chunks(height * depth).map(move |a| (b, a))) {
        let (mut inputs, addend);
        (inputs, (addend, c)) = ([NONE; 10], c.split_at(words(product.addend)));
        for (start, lane_vectors) in [(0, a), (4, b), (6, addend)] {
            inputs[start..start + lane_vectors.len()].copy_from_slice(lane_vectors);
        }
        let outputs: Vec<_> = (0..words(product.result)).map(|_| emitter.temporary()).collect();
        emitter.emit(Code::Multiply(product), &outputs, &inputs);
        sums.extend(outputs);
    }
    sums
}

/// A card's `wmma` on `tf32` rounds halfway along each row.
fn multiply_in_halves(
    emitter: &mut Emitter,
    product: Product,
    [a, b]: &[Vec<Slot>; 2],
    c: Vec<Slot>,
) -> Vec<Slot> {
    (0..2).fold(c, |sums, half| {
        let sides = [a[2 * half..][..2].to_vec(), vec![b[half], b[2 + half]]];
        multiply_tiles(emitter, Product { depth: 1, ..product }, &sides, &sums)
    })
}

/// Doubles go through ordinary fused multiply-adds, in order.
fn multiply_doubles(
    emitter: &mut Emitter,
    rounding: Option<Rounding>,
    [a, b]: &[Vec<Slot>; 2],
    c: &[Slot],
    height: usize,
) -> Vec<Slot> {
    let fuse = match rounding {
        None | Some(Rounding::NearestEven) => Alu::FmaF64,
        Some(rounding) => Alu::Float(Float { rounding, ..Float::new(Operation::MultiplyAdd, Format::F64) }),
    };
    let ([group, thread], mut sums) = (group_and_thread(emitter), c.as_chunks::<2>().0.to_vec());
    for (a, b) in a.as_chunks::<2>().0.chunks(height).zip(b.as_chunks::<2>().0) {
        for k in 0..4 {
            let columns = [0, 4].map(|next| {
                let source = emitter.compute_with_two(Alu::Mad32, thread, [8, next + k]);
                b.map(|lane_vector| read_lane(emitter, lane_vector, source))
            });
            let source = emitter.compute_with_two(Alu::Mad32, group, [4, k]);
            for (a, sums) in a.iter().zip(sums.chunks_mut(2)) {
                let row: Pair = a.map(|lane_vector| read_lane(emitter, lane_vector, source));
                sums.iter_mut()
                    .zip(columns)
                    .for_each(|(sum, column)| *sum = emitter.compute(fuse, &[row, column, *sum]));
            }
        }
    }
    sums.into_flattened()
}
