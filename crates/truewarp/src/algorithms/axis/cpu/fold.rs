//! Reducing lines: each tile on its own, and then the tiles' totals in a tree, which keeps a float sum's error small.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::blocks::{Block, Blocks, tile_items};
use super::reader::{Reader, Room, Shared, Tile, Writer};
use crate::Result;
use crate::algorithms::axis::Lines;
use crate::cpu::vectorized;

/// The totals that one node of the tree combines.
const FAN_IN: usize = 8;
/// The fewest rows of a tile, so that a wide one does more than copy a row.
const MIN_TILE_ROWS: usize = 16;
/// Tiles with fewer columns are walked a column at a time.
pub const MIN_VECTOR_WIDTH: usize = 8;
/// Where items may be reordered, this many rows of a tile with fewer columns than that count as one wide row.
const JOINED_ROWS: usize = 32;

/// What a reduction may do to its items' order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reordering {
    Forbidden,
    /// The compiler does it, as for integers.
    ByCompiler,
    /// The compiler may not, as for floats, so a row is added in lanes.
    InLanes,
}

/// Writes the combination of each column of each matrix of a tile, which has items.
///
/// # Safety
///
/// The tile is written, and `totals` has room apart from it.
#[inline(always)]
pub unsafe fn fold_tile<T: Copy>(
    tile: Tile<T>,
    totals: *mut T,
    how: Reordering,
    op: impl Fn(T, T) -> T + Copy,
) {
    vectorized(
        #[inline(always)]
        // SAFETY: every access is to an item of the tile, or to the total of one of its columns.
        move || unsafe {
            let Tile { depth, rows, width, stride, .. } = tile;
            if stride == 1 && rows >= MIN_VECTOR_WIDTH && how != Reordering::Forbidden {
                for matrix in 0..depth {
                    totals.add(matrix).write(fold_run(from_raw_parts(tile.row(matrix, 0), rows), how, op));
                }
                return;
            }
            for matrix in 0..depth {
                let (first, totals) = (tile.row(matrix, 0), totals.add(matrix * width));
                if width < MIN_VECTOR_WIDTH {
                    for column in 0..width {
                        let mut total = *first.add(column);
                        for row in 1..rows {
                            total = op(total, *first.add(row * stride + column));
                        }
                        totals.add(column).write(total);
                    }
                } else {
                    totals.copy_from_nonoverlapping(first, width);
                    fold_rows(from_raw_parts_mut(totals, width), tile, matrix, op);
                }
            }
        },
    );
}

/// Combines all rows of a matrix but its first into `totals`.
#[inline(always)]
unsafe fn fold_rows<T: Copy>(totals: &mut [T], tile: Tile<T>, matrix: usize, op: impl Fn(T, T) -> T) {
    let (width, mut next) = (totals.len(), 1);
    // SAFETY: the rows lie within the tile.
    let row = |row| unsafe { from_raw_parts(tile.row(matrix, row), width) };
    // Several rows at once keep more loads in flight, and save stores.
    while next + 3 <= tile.rows {
        let (a, b, c) = (row(next), row(next + 1), row(next + 2));
        for column in 0..width {
            totals[column] = op(op(totals[column], a[column]), op(b[column], c[column]));
        }
        next += 3;
    }
    for next in next..tile.rows {
        for (total, &item) in totals.iter_mut().zip(row(next)) {
            *total = op(*total, item);
        }
    }
}

/// Combines at least [`MIN_VECTOR_WIDTH`] items, in any order.
#[inline(always)]
fn fold_run<T: Copy>(items: &[T], how: Reordering, op: impl Fn(T, T) -> T + Copy) -> T {
    #[inline(always)]
    fn by_lane<T: Copy>(mut totals: [T; 8], items: &[T; 8], op: impl Fn(T, T) -> T) -> [T; 8] {
        for lane in 0..8 {
            totals[lane] = op(totals[lane], items[lane]);
        }
        totals
    }
    let (mut total, mut rest) = (items[0], &items[1..]);
    if how == Reordering::InLanes {
        let (vectors, tail) = items.as_chunks::<8>();
        let (mut lanes, (fours, others)) = (vectors[0], vectors[1..].as_chunks::<4>());
        for [a, b, c, d] in fours {
            lanes = by_lane(lanes, &by_lane(by_lane(*a, b, op), &by_lane(*c, d, op), op), op);
        }
        for vector in others {
            lanes = by_lane(lanes, vector, op);
        }
        // Without this the compiler shapes the loops above for the scalar tree below, in vectors of two.
        let [a, b, c, d, e, f, g, h] = std::hint::black_box(lanes);
        (total, rest) = (op(op(op(a, e), op(c, g)), op(op(b, f), op(d, h))), tail);
    }
    for &item in rest {
        total = op(total, item);
    }
    total
}

/// [`fold_tile`] for one operator.
pub type FoldTile<'f, T> = &'f (dyn Fn(Tile<T>, *mut T) + Sync);

/// Writes the total of each line of a block that fits the cache, given two rooms.
pub type Leaf<'f, T> = &'f (dyn Fn(&Block, &mut [Room; 2], *mut T) -> Result<()> + Sync);

/// A reduction of lines, with everything that depends on the source or the operator behind `dyn`.
pub struct Fold<'f, T> {
    pub blocks: Blocks,
    /// The items in the block of a leaf.
    pub tile_items: usize,
    pub leaf: Leaf<'f, T>,
    pub combine: FoldTile<'f, T>,
}

impl<T: Copy + Send> Fold<'_, T> {
    /// Gives each line's total to `write`.
    pub unsafe fn run(&self, write: Writer<T>) -> Result<()> {
        let Blocks { lines, pieces, .. } = self.blocks;
        let mut room = Room::default();
        // SAFETY: each room is as large as what is written to it, and is written before it is read.
        unsafe {
            if pieces > 1 {
                let (of_pieces, mut totals) =
                    (self.of_pieces(&mut room, &|block| Some(block))?, Room::default());
                let totals = totals.for_items(lines.count())?;
                (self.combine)(Tile::matrix(of_pieces.at(0), pieces, lines.count()), totals);
                write(0, from_raw_parts(totals, lines.count()));
                return Ok(());
            }
            self.blocks.share(&|blocks| {
                let (mut rooms, mut room) = (Default::default(), Room::default());
                for block in blocks {
                    let totals = room.for_items(block.line_count())?;
                    self.of_block(&block, &mut rooms, totals)?;
                    write(block.first_line(lines), from_raw_parts(totals, block.line_count()));
                }
                Ok(())
            })
        }
    }

    /// A matrix in `room`, with a row for each piece and a column for each line. It holds the totals of what
    /// `choose` makes of each block, and is unwritten where that is `None`.
    pub unsafe fn of_pieces(
        &self,
        room: &mut Room,
        choose: &(dyn Fn(Block) -> Option<Block> + Sync),
    ) -> Result<Shared<T>> {
        let Blocks { lines, pieces, .. } = self.blocks;
        let totals = Shared::new(room.for_items(pieces * lines.count())?);
        self.blocks.share(&|blocks| {
            let mut rooms = Default::default();
            for block in blocks.filter_map(choose) {
                let own = totals.at(block.piece * lines.count() + block.first_line(lines));
                // SAFETY: no other block has this piece of these lines.
                unsafe { self.of_block(&block, &mut rooms, own)? };
            }
            Ok(())
        })?;
        Ok(totals)
    }

    unsafe fn of_block(&self, block: &Block, rooms: &mut [Room; 2], totals: *mut T) -> Result<()> {
        let (len, width) = (block.positions.len(), block.columns.len());
        let mut rows = (self.tile_items / width).max(MIN_TILE_ROWS);
        if len <= rows {
            return (self.leaf)(block, rooms, totals);
        }
        while len.div_ceil(rows) > FAN_IN {
            rows *= FAN_IN;
        }
        let mut room = Room::default();
        let of_parts = room.for_items::<T>(len.div_ceil(rows) * width)?;
        for (index, part) in block.parts(rows).enumerate() {
            // SAFETY: there is a row of totals for each part.
            unsafe { self.of_block(&part, rooms, of_parts.add(index * width))? };
        }
        (self.combine)(Tile::matrix(of_parts, len.div_ceil(rows), width), totals);
        Ok(())
    }
}

/// Runs `work` with the reduction of the items that `reader` gives.
pub unsafe fn with_fold<T: Copy + Send>(
    reader: Reader<T>,
    lines: Lines,
    (combine, how): (FoldTile<T>, Reordering),
    work: &dyn Fn(&Fold<T>) -> Result<()>,
) -> Result<()> {
    // SAFETY: a fold gives only blocks of the lines, with room for their totals.
    let leaf = |block: &Block, [items, spare]: &mut [Room; 2], totals| unsafe {
        fold_leaf(reader.tile(lines, block, items)?, totals, (combine, how), spare)
    };
    work(&Fold {
        blocks: Blocks::for_streaming::<T>(lines),
        tile_items: tile_items::<T>(),
        leaf: &leaf,
        combine,
    })
}

/// As [`fold_tile`], but a tall and narrow tile is first made wide, where the order allows.
pub unsafe fn fold_leaf<T: Copy>(
    tile: Tile<T>,
    totals: *mut T,
    (combine, how): (FoldTile<T>, Reordering),
    spare: &mut Room,
) -> Result<()> {
    let Tile { rows, width, .. } = tile;
    let is_narrow = (2..JOINED_ROWS).contains(&width) && tile.stride == width;
    if how == Reordering::Forbidden || !is_narrow || rows < 4 * JOINED_ROWS {
        combine(tile, totals);
        return Ok(());
    }
    let (wide, left_over) = (JOINED_ROWS * width, rows % JOINED_ROWS);
    let short = spare.for_items::<T>(2 * wide)?;
    for matrix in 0..tile.depth {
        combine(Tile::matrix(tile.row(matrix, 0), rows / JOINED_ROWS, wide), short);
        // SAFETY: the rows left over are fewer than one wide row, and the caller gives room for each matrix's totals.
        unsafe {
            short.add(wide).copy_from_nonoverlapping(tile.row(matrix, rows - left_over), left_over * width);
            combine(Tile::matrix(short, JOINED_ROWS + left_over, width), totals.add(matrix * width));
        }
    }
    Ok(())
}
