//! Swapping the last two axes of an array, through tiles in shared memory.

use super::{Divisor, THREADS, divided};
use crate::algorithms::lines::Lines;
use crate::erased::{AnyReader, AnySource, AnyStorage};
use crate::gpu::{AnyParameter, Call, Variant, VariantKey};
use crate::kernel::erased::Erased;
use crate::kernel::{BlockShape, Dev, DevicePtr, Val, block, device, thread};
use crate::{Element, Result};

const ITEMS_PER_THREAD: u32 = 8;
const TILE: usize = (THREADS * ITEMS_PER_THREAD) as usize;

/// The side of a tile, where the array is large both ways.
const SIDE: usize = 32;

#[derive(Clone, Copy)]
struct Only;

impl Variant for Only {
    fn key(self) -> VariantKey {
        VariantKey::default()
    }

    fn block(self) -> BlockShape {
        THREADS.into()
    }

    fn smaller(self, _: bool) -> Option<Only> {
        None
    }
}

#[derive(Clone, Copy, Element)]
struct Arguments {
    rows: u64,
    columns: u64,
    pitch: u64,
    tile_rows: Divisor,
    tile_columns: Divisor,
    tiles_down: u32,
    tiles_across: u32,
    fault_word: DevicePtr<u64>,
}

/// An array whose last axis may have unused items after it.
#[derive(Clone, Copy)]
pub struct PaddedArray<'a> {
    pub items: &'a dyn AnySource,
    pub shape: Lines,
    /// From one stretch of the last axis to the next.
    pub pitch: usize,
}

impl PaddedArray<'_> {
    pub fn dense(items: &dyn AnySource, shape: Lines) -> PaddedArray<'_> {
        PaddedArray { items, shape, pitch: shape.inner }
    }
}

/// Writes `[outer, len, inner]` as `[outer, inner, len]`.
///
/// # Safety
///
/// Both hold these items, of up to eight bytes, and are apart.
pub unsafe fn transpose(call: &Call, source: PaddedArray, to: &dyn AnyStorage) -> Result<()> {
    let PaddedArray { items: from, shape: Lines { outer, len: rows, inner: columns }, pitch } = source;
    let tile_columns = columns.min((TILE / rows).max(SIDE));
    let tile_rows = rows.min(TILE / tile_columns);
    let (down, across) = (rows.div_ceil(tile_rows), columns.div_ceil(tile_columns));
    let parameters: [&dyn AnyParameter; 2] = [from, to];
    let kernel =
        call.erased_kernel::<Arguments, _>("transpose", Only, &parameters, &|_, arguments, values| {
            let write = |index, item| to.write(values[1], index, item);
            move_tile(AnyReader::new(from, values[0], arguments.fault_word), arguments, &write);
        })?;
    let arguments = Arguments {
        rows: rows as u64,
        columns: columns as u64,
        pitch: pitch as u64,
        tile_rows: Divisor::new(tile_rows),
        tile_columns: Divisor::new(tile_columns),
        tiles_down: down as u32,
        tiles_across: across as u32,
        fault_word: call.fault_word(),
    };
    // SAFETY: each block moves a tile of its own.
    unsafe { call.launch_erased(&kernel, outer * down * across, arguments, &parameters) }
}

#[device]
fn move_tile(reader: AnyReader, arguments: Dev<Arguments>, write: &dyn Fn(Val<u64>, Erased)) {
    let (rows, columns, tile_rows, tile_columns) =
        (arguments.rows, arguments.columns, arguments.tile_rows, arguments.tile_columns);
    let (band, across) = (block::index() / arguments.tiles_across, block::index() % arguments.tiles_across);
    let slab = (band / arguments.tiles_down) as u64 * rows;
    let (top, left) = (
        (band % arguments.tiles_down) as u64 * tile_rows.value as u64,
        across as u64 * tile_columns.value as u64,
    );
    let height = (rows - top).min(tile_rows.value as u64) as u32;
    let width = (columns - left).min(tile_columns.value as u64) as u32;

    // An odd pitch spreads a column over the banks. It adds at most half, for a tile of two columns.
    let (layout, pitch) = (reader.source.item(), tile_columns.value | 1);
    let staged = layout.shared(3 * TILE as u32 / 2);
    let slots = || (0..ITEMS_PER_THREAD).map(|round| thread::index() + round * THREADS);
    let reader = reader.skipping((slab + top) * arguments.pitch + left);
    let load = |slot| {
        let (row, column) = divided(slot, tile_columns);
        (
            row,
            column,
            reader.item(row.min(height - 1) as u64 * arguments.pitch + column.min(width - 1) as u64),
        )
    };
    for (row, column, item) in slots().map(load).collect::<Vec<_>>() {
        if (row < height) & (column < width) {
            staged.at(row * pitch + column).store(item);
        }
    }
    block::barrier();
    for (column, row) in slots().map(|slot| divided(slot, tile_rows)) {
        if (row < height) & (column < width) {
            write(
                slab * columns + (left + column as u64) * rows + top + row as u64,
                staged.at(row * pitch + column).load(),
            );
        }
    }
}
