//! Copying the lines of a block out of the array, so that each is one run, and results back in.

use std::slice::from_raw_parts;

use super::blocks::{Block, tile_items};
use super::reader::{Matrices, Reader, ScratchBuffer, SendPtr};
use crate::Result;
use crate::algorithms::lines::Lines;

/// The rows that are read together. More would evict one another where the stride is a power of two.
const BAND: usize = 8;

/// Writes item `(row, column)` of the first matrix of `from` to `column * stride + row` of `to`.
///
/// # Safety
///
/// The matrix is written, and those places are apart from it.
#[inline(never)]
pub unsafe fn transpose<T: Copy>(from: Matrices<T>, to: *mut T, stride: usize) {
    let whole = from.rows / BAND * BAND;
    // SAFETY: passed on to the caller.
    let copy = |row, column| unsafe { to.add(column * stride + row).write(*from.row(0, row).add(column)) };
    for first in (0..whole).step_by(BAND) {
        for column in 0..from.width {
            for row in 0..BAND {
                copy(first + row, column);
            }
        }
    }
    for row in whole..from.rows {
        for column in 0..from.width {
            copy(row, column);
        }
    }
}

/// Copies the block's part of each of its lines to `to`, one after another.
pub unsafe fn gather<T: Copy>(
    reader: Reader<T>,
    lines: Lines,
    block: &Block,
    to: *mut T,
    room: &mut ScratchBuffer,
) -> Result<()> {
    let (len, width) = (block.positions.len(), block.columns.len());
    // SAFETY: the caller vouches for the block, and gives room for it.
    unsafe {
        if lines.inner == 1 {
            reader.copy(block.start(lines)..block.start(lines) + block.line_count() * len, to);
            return Ok(());
        }
        for part in block.parts((tile_items::<T>() / width).max(BAND)) {
            let tile = reader.tile(lines, &part, room)?;
            for matrix in 0..tile.depth {
                let to = to.add(matrix * width * len + part.positions.start - block.positions.start);
                transpose(Matrices { start: tile.row(matrix, 0), ..tile }, to, len);
            }
        }
    }
    Ok(())
}

/// As [`gather`], but lines that already are runs in memory stay where they lie.
pub unsafe fn lines_of<'r, T: Copy>(
    reader: Reader<T>,
    lines: Lines,
    block: &Block,
    [copies, spare]: &'r mut [ScratchBuffer; 2],
) -> Result<&'r [T]> {
    let items = block.line_count() * block.positions.len();
    // SAFETY: the caller vouches for the block, and the room holds it.
    unsafe {
        if lines.inner == 1 {
            return reader.run(block.start(lines)..block.start(lines) + items, copies);
        }
        let to = copies.for_items(items)?;
        gather(reader, lines, block, to, spare)?;
        Ok(from_raw_parts(to, items))
    }
}

/// Writes the block's lines whole to the array of `lines` at `to`. At `from`, each starts `pitch` after the last.
pub unsafe fn scatter<T: Copy>(from: *const T, pitch: usize, lines: Lines, block: &Block, to: SendPtr<T>) {
    let (width, first) = (block.columns.len(), block.at(0..lines.len).start(lines));
    if lines.inner == 1 {
        for line in 0..block.outer.len() {
            for row in 0..lines.len {
                // SAFETY: the caller vouches for both arrays.
                unsafe { to.at(first + line * lines.len + row).write(*from.add(line * pitch + row)) };
            }
        }
        return;
    }
    // The rows that are written together stay in the cache until they are whole.
    let rows = (tile_items::<T>() / width).clamp(1, 64);
    for matrix in 0..block.outer.len() {
        for row in (0..lines.len).step_by(rows) {
            let start = from.wrapping_add(matrix * width * pitch + row);
            let part =
                Matrices { start, depth: 1, rows: width, width: rows.min(lines.len - row), stride: pitch };
            // SAFETY: the caller vouches for both arrays.
            unsafe { transpose(part, to.at(first + (matrix * lines.len + row) * lines.inner), lines.inner) };
        }
    }
}
