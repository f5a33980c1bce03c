//! Cutting lines into blocks for the threads, and blocks into tiles for the cache.

use std::ops::Range;

use crate::Result;
use crate::algorithms::lines::Lines;
use crate::cpu::{CHUNK, try_for_each_task};

/// A tile and one copy of it fit the first-level cache.
const TILE_BYTES: usize = 16 << 10;
/// The widest block. Rows of this size stream from memory about as well as one long run.
const ROW_BYTES: usize = 8 << 10;
const CACHE_LINE_BYTES: usize = 64;

/// Lines are cut until there are this many blocks. It is fixed, so that results do not depend on the threads.
const MIN_BLOCKS: usize = 64;
/// A cut leaves at least this many items of each line, which bounds the scratch for the pieces' totals.
const MIN_PIECE: usize = 64;

/// The items of `T` in a tile.
pub const fn tile_items<T>() -> usize {
    items_in::<T>(TILE_BYTES)
}

const fn items_in<T>(bytes: usize) -> usize {
    if size_of::<T>() == 0 { bytes } else { bytes.div_ceil(size_of::<T>()) }
}

/// A box within an array. One with several outer indices has every position and column of each.
#[derive(Clone)]
pub struct Block {
    pub outer: Range<usize>,
    pub positions: Range<usize>,
    pub columns: Range<usize>,
    /// Which piece of its lines it holds.
    pub piece: usize,
}

impl Block {
    pub fn line_count(&self) -> usize {
        self.outer.len() * self.columns.len()
    }

    /// The index of its first item in an array of `lines`.
    pub fn start(&self, lines: Lines) -> usize {
        (self.outer.start * lines.len + self.positions.start) * lines.inner + self.columns.start
    }

    /// The number of its first line. Its other lines have the next numbers.
    pub fn first_line(&self, lines: Lines) -> usize {
        self.outer.start * lines.inner + self.columns.start
    }

    pub fn at(&self, positions: Range<usize>) -> Block {
        Block { positions, ..self.clone() }
    }

    /// Its parts of up to `rows` positions, in order.
    pub fn parts(&self, rows: usize) -> impl Iterator<Item = Block> {
        let end = self.positions.end;
        self.positions.clone().step_by(rows).map(move |start| self.at(start..end.min(start + rows)))
    }
}

/// A cut of lines, which have items, into blocks.
#[derive(Clone, Copy)]
pub struct Blocks {
    pub lines: Lines,
    /// The outer indices in a block.
    depth: usize,
    /// The columns in a block.
    width: usize,
    /// The pieces of each line.
    pub pieces: usize,
}

impl Blocks {
    /// For work that streams through rows. The cut depends on the shape and `T` alone.
    pub fn for_streaming<T>(lines: Lines) -> Blocks {
        let whole = Blocks::of_width(lines, items_in::<T>(ROW_BYTES), tile_items::<T>());
        whole.cut(MIN_BLOCKS, MIN_PIECE)
    }

    /// For work that copies lines out of the array. A block spans a cache line, unless that leaves threads idle.
    pub fn for_gathering<T>(lines: Lines) -> Blocks {
        let width = items_in::<T>(CACHE_LINE_BYTES).max(tile_items::<T>() / lines.len);
        let wanted = (2 * rayon::current_num_threads()).min(lines.items().div_ceil(CHUNK));
        Blocks::of_width(lines, width.min(lines.count().div_ceil(wanted)), tile_items::<T>())
    }

    fn of_width(lines: Lines, max_width: usize, tile: usize) -> Blocks {
        let width = lines.inner.div_ceil(lines.inner.div_ceil(max_width));
        let depth = if width == lines.inner { tile / (lines.len * width) } else { 1 };
        Blocks { lines, depth: depth.max(1), width, pieces: 1 }
    }

    /// Cuts long lines into pieces of at least `min_piece` items, until there are `wanted` blocks.
    pub fn cut(self, wanted: usize, min_piece: usize) -> Blocks {
        let most = (self.lines.len / min_piece).min(self.lines.len * self.width / CHUNK);
        Blocks { pieces: wanted.div_ceil(self.count()).min(most).max(1), ..self }
    }

    fn across(self) -> usize {
        self.lines.inner.div_ceil(self.width)
    }

    fn count(self) -> usize {
        self.lines.outer.div_ceil(self.depth) * self.pieces * self.across()
    }

    /// Blocks are numbered in the order of their first items.
    fn block(self, number: usize) -> Block {
        let Lines { outer, len, inner } = self.lines;
        let (rest, column) = (number / self.across(), number % self.across() * self.width);
        let (first, piece) = (rest / self.pieces * self.depth, rest % self.pieces);
        let cut = |piece: usize| len / self.pieces * piece + piece.min(len % self.pieces);
        Block {
            outer: first..outer.min(first + self.depth),
            positions: cut(piece)..cut(piece + 1),
            columns: column..inner.min(column + self.width),
            piece,
        }
    }

    /// Runs `work` in parallel on runs of blocks, each long enough to pay for a task and its scratch.
    pub fn share(self, work: &(dyn Fn(&mut dyn Iterator<Item = Block>) -> Result<()> + Sync)) -> Result<()> {
        let (count, run) = (self.count(), CHUNK.div_ceil(self.depth * self.width * self.lines.len));
        try_for_each_task(count.div_ceil(run), &|task| {
            work(&mut (task * run..count.min((task + 1) * run)).map(|number| self.block(number)))
        })
    }
}
