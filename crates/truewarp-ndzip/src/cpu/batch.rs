//! The cubes that are coded together.

use std::ops::Range;

use crate::grid::{CUBE, Grid};

/// The most bytes of values in a batch of three dimensions, which makes its rows 1 KiB long. On a Xeon,
/// rows of a quarter of that were slower, and longer ones no faster.
pub const MAX_BATCH_BYTES: usize = 256 << 10;

/// With fewer dimensions rows are longer, and a whole batch is fetched ahead.
const FLAT_BATCH_BYTES: usize = 64 << 10;

pub const MAX_BATCH_CUBES: usize = MAX_BATCH_BYTES / (CUBE * size_of::<u32>());

/// A grid's cubes in batches of neighbours along the fastest axis.
#[derive(Clone, Copy)]
pub struct Batches<'a> {
    pub grid: &'a Grid,
    in_row: usize,
}

impl Batches<'_> {
    pub fn of(grid: &Grid) -> Batches<'_> {
        let bytes = if grid.dimensions == 3 { MAX_BATCH_BYTES } else { FLAT_BATCH_BYTES };
        Batches { grid, in_row: grid.cubes_along[2].div_ceil(bytes / (CUBE * grid.word_bytes())) }
    }

    pub fn count(self) -> usize {
        self.in_row * self.grid.cubes_along[0] * self.grid.cubes_along[1]
    }

    /// The cubes of these batches.
    pub fn cubes(self, numbers: Range<usize>) -> Range<usize> {
        let start = |number: usize| number * self.grid.cubes_along[2] / self.in_row;
        start(numbers.start)..start(numbers.end)
    }

    /// Past the last batch it is of use only for prefetching.
    pub fn get(self, number: usize) -> Batch {
        let cubes = self.cubes(number..number + 1);
        Batch { origin: self.grid.origin(cubes.start) * self.grid.word_bytes(), cubes }
    }
}

#[derive(Clone)]
pub struct Batch {
    pub cubes: Range<usize>,
    /// Where it starts in the array, in bytes.
    pub origin: usize,
}
