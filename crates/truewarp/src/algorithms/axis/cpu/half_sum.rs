//! Sums of stored 16-bit floats, which are widened in registers on their way from memory.

use super::fold::{Loops, with_fold};
use super::reader::{Tile, Writer, reading};
use super::tile_fold::{LANES, fold_in_lanes, fold_tile};
use crate::Result;
use crate::algorithms::axis::Lines;
use crate::cpu::halves::{eight_to_f32, has_conversions, to_f32};
use crate::ops::Add;
use crate::view::Memory;

/// Gives the sum of each line of `f16` or `bf16` to `write`.
pub unsafe fn sum(items: Memory<u16>, is_bf16: bool, lines: Lines, write: Writer<f32>) -> Result<()> {
    let (is_native, from_bf16) = (has_conversions(), |bits: u16| f32::from_bits(u32::from(bits) << 16));
    // SAFETY: a fold gives written tiles with room for their totals, and the caller vouches for the lines.
    unsafe {
        let fold = |tile, totals| match is_bf16 {
            true => {
                add(tile, totals, |vector| std::array::from_fn(|lane| from_bf16(vector[lane])), from_bf16)
            }
            false => add(
                tile,
                totals,
                #[inline(always)]
                |vector| eight_to_f32(vector, is_native),
                to_f32,
            ),
        };
        let loops = Loops { fold: &fold, combine: &super::tile_folder::<f32, _>(Add), is_commutative: true };
        reading(items, |reader| with_fold(reader, lines, loops, &|fold| fold.run(write)))
    }
}

#[inline(always)]
unsafe fn add(
    tile: Tile<u16>,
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
