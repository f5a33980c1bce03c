//! Sums of stored 16-bit floats, which are widened in registers on their way from memory.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::fold::{Loops, with_fold};
use super::reader::{Matrices, Writer, reading};
use super::tile_fold::{LANES, by_lane, fold_in_lanes, fold_tile};
use crate::Result;
use crate::algorithms::lines::Lines;
use crate::cpu::halves::{eight_to_f32, has_conversions, to_f32};
use crate::cpu::vectorized;
use crate::ops::Add;
use crate::view::Memory;

/// Gives the sum of each line of `f16` or `bf16` to `write`.
pub unsafe fn sum(items: Memory<u16>, is_bf16: bool, lines: Lines, write: Writer<f32>) -> Result<()> {
    let (is_native, from_bf16) = (has_conversions(), |bits: u16| f32::from_bits(u32::from(bits) << 16));
    // SAFETY: a fold gives written tiles with room for their totals, and the caller vouches for the lines.
    unsafe {
        let from_f16 = (
            #[inline(always)]
            move |vector: &_| eight_to_f32(vector, is_native),
            to_f32,
        );
        let fold = |tile: Matrices<u16>, totals| match is_bf16 {
            true => {
                add(tile, totals, |vector| std::array::from_fn(|lane| from_bf16(vector[lane])), from_bf16)
            }
            false if tile.width >= LANES => add_rows(tile, totals, from_f16.0, from_f16.1),
            false => add(tile, totals, from_f16.0, from_f16.1),
        };
        let loops = Loops { fold: &fold, combine: &super::tile_folder::<f32, _>(Add), is_commutative: true };
        reading(items, |reader| with_fold(reader, lines, loops, &|fold| fold.run(write)))
    }
}

#[inline(always)]
unsafe fn add(
    tile: Matrices<u16>,
    totals: *mut f32,
    load_vector: impl Fn(&[u16; LANES]) -> [f32; LANES] + Copy,
    load: impl Fn(u16) -> f32 + Copy,
) {
    let add = |a, b| a + b;
    // SAFETY: passed on to the caller.
    unsafe {
        fold_tile(
            tile,
            totals,
            load,
            add,
            Some(
                #[inline(always)]
                move |run: &[u16]| fold_in_lanes(run, (load_vector, load), add),
            ),
        )
    }
}

/// As the loop over rows of [`fold_tile`], where the compiler would not find the instruction that widens a vector.
#[inline(always)]
unsafe fn add_rows(
    tile: Matrices<u16>,
    totals: *mut f32,
    load_vector: impl Fn(&[u16; LANES]) -> [f32; LANES],
    load: impl Fn(u16) -> f32,
) {
    vectorized(
        #[inline(always)]
        // SAFETY: every access is to a row of the tile, or to its matrix's totals, which are written first.
        move || unsafe {
            // Adding to the negative zero changes nothing, not even a zero's sign.
            (0..tile.depth * tile.width).for_each(|line| totals.add(line).write(-0.0));
            for matrix in 0..tile.depth {
                let (lanes, rest) =
                    from_raw_parts_mut(totals.add(matrix * tile.width), tile.width).as_chunks_mut();
                for row in 0..tile.rows {
                    let (vectors, tail) = from_raw_parts(tile.row(matrix, row), tile.width).as_chunks();
                    for (lanes, vector) in lanes.iter_mut().zip(vectors) {
                        *lanes = by_lane(*lanes, load_vector(vector), |a, b| a + b);
                    }
                    for (total, &bits) in rest.iter_mut().zip(tail) {
                        *total += load(bits);
                    }
                }
            }
        },
    );
}
