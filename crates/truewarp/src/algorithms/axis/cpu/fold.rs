//! Reducing lines: each tile on its own, and then the tiles' totals in a tree, which keeps a float sum's error small.

use std::slice::from_raw_parts;

use super::blocks::{Block, Blocks, tile_items};
use super::reader::{Matrices, Reader, ScratchBuffer, SendPtr, Writer};
use super::tile_fold::{FoldTile, fold_in_any_order};
use crate::Result;
use crate::algorithms::lines::Lines;

/// The totals that one node of the tree combines.
const FAN_IN: usize = 16;
/// The fewest rows of a tile, so that a wide one does more than copy a row.
const MIN_TILE_ROWS: usize = 32;

/// Writes the total of each line of a small block, given two rooms.
pub type Leaf<'f, T> = &'f (dyn Fn(&Block, &mut [ScratchBuffer; 2], *mut T) -> Result<()> + Sync);

/// A reduction of lines, with everything that depends on the source or the operator behind `dyn`.
pub struct Fold<'f, T> {
    pub blocks: Blocks,
    /// The items in the block of a leaf.
    pub tile_items: usize,
    pub leaf: Leaf<'f, T>,
    pub combine: FoldTile<'f, T, T>,
}

impl<T: Copy + Send> Fold<'_, T> {
    /// Gives each line's total to `write`.
    pub unsafe fn run(&self, write: Writer<T>) -> Result<()> {
        let Blocks { lines, pieces, .. } = self.blocks;
        let mut room = ScratchBuffer::default();
        // SAFETY: each room is as large as what is written to it, and is written before it is read.
        unsafe {
            if pieces > 1 {
                let (of_pieces, mut totals) =
                    (self.of_pieces(&mut room, &|block| Some(block))?, ScratchBuffer::default());
                let totals = totals.for_items(lines.count())?;
                (self.combine)(Matrices::matrix(of_pieces.at(0), pieces, lines.count()), totals);
                write(0, from_raw_parts(totals, lines.count()));
                return Ok(());
            }
            self.blocks.share(&|blocks| {
                let (mut rooms, mut room) = (Default::default(), ScratchBuffer::default());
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
        room: &mut ScratchBuffer,
        choose: &(dyn Fn(Block) -> Option<Block> + Sync),
    ) -> Result<SendPtr<T>> {
        let Blocks { lines, pieces, .. } = self.blocks;
        let totals = SendPtr::new(room.for_items(pieces * lines.count())?);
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

    unsafe fn of_block(&self, block: &Block, rooms: &mut [ScratchBuffer; 2], totals: *mut T) -> Result<()> {
        let (len, width) = (block.positions.len(), block.columns.len());
        let mut rows = (self.tile_items / width).max(MIN_TILE_ROWS);
        if len <= rows {
            return (self.leaf)(block, rooms, totals);
        }
        while len.div_ceil(rows) > FAN_IN {
            rows *= FAN_IN;
        }
        let mut room = ScratchBuffer::default();
        let of_parts = room.for_items::<T>(len.div_ceil(rows) * width)?;
        for (index, part) in block.parts(rows).enumerate() {
            // SAFETY: there is a row of totals for each part.
            unsafe { self.of_block(&part, rooms, of_parts.add(index * width))? };
        }
        (self.combine)(Matrices::matrix(of_parts, len.div_ceil(rows), width), totals);
        Ok(())
    }
}

/// The items of a leaf that makes no copy of them, and so need not fit the cache unless the reader makes one.
pub fn leaf_items<I: Copy>(reader: Reader<I>) -> usize {
    tile_items::<I>() * if reader.is_stored() { 4 } else { 1 }
}

/// The loops of one reduction, from items of type `I` to totals of type `T`.
#[derive(Clone, Copy)]
pub struct Loops<'l, I, T> {
    pub fold: FoldTile<'l, I, T>,
    pub combine: FoldTile<'l, T, T>,
    pub is_commutative: bool,
}

/// Runs `work` with the reduction of the items that `reader` gives.
pub unsafe fn with_fold<I: Copy, T: Copy + Send>(
    reader: Reader<I>,
    lines: Lines,
    Loops { fold, combine, is_commutative }: Loops<I, T>,
    work: &dyn Fn(&Fold<T>) -> Result<()>,
) -> Result<()> {
    // SAFETY: a fold gives only blocks of the lines, with room for their totals.
    let leaf = |block: &Block, [items, spare]: &mut [ScratchBuffer; 2], totals| unsafe {
        let tile = reader.tile(lines, block, items)?;
        if is_commutative {
            return fold_in_any_order(tile, totals, (fold, combine), spare);
        }
        fold(tile, totals);
        Ok(())
    };
    work(&Fold {
        blocks: Blocks::for_streaming::<I>(lines),
        tile_items: leaf_items(reader),
        leaf: &leaf,
        combine,
    })
}
