//! A cube in shared memory, and the two ways in which threads divide it.

use truewarp::kernel::{Dev, PACK_BYTES, Ptr, Shared, Val, block, shared, thread};
use truewarp::{Integer, device};

use super::{Cubes, RUN, THREADS};
use crate::grid;

pub fn side(dimensions: u32) -> u32 {
    grid::side(dimensions as usize) as u32
}

/// The runs of a cube, each followed by one unused pack, so that threads reading their runs miss each
/// other's banks.
#[derive(Clone, Copy)]
pub struct Stage<W>(Ptr<W, Shared>);

impl<W: Integer> Stage<W> {
    const PITCH: u32 = RUN + (PACK_BYTES / size_of::<W>()) as u32;

    #[track_caller]
    pub fn new() -> Stage<W> {
        Stage(shared(THREADS * Self::PITCH))
    }

    /// The start of a thread's run.
    #[track_caller]
    pub fn run(self, thread: Val<u32>) -> Ptr<W, Shared> {
        self.0.at(thread * Self::PITCH)
    }

    /// The start of the run that lies `runs` after the one of `thread`. It costs no instruction.
    #[track_caller]
    pub fn run_after(self, thread: Val<u32>, runs: i32) -> Ptr<W, Shared> {
        self.run(thread).at(runs * Self::PITCH as i32)
    }
}

/// The 32 values that a thread moves between the array and the stage. Lanes hold neighbours along the
/// fastest axis. In two and three dimensions, a thread's own values go along the slowest.
pub struct Strip<W> {
    dimensions: u32,
    /// The index in the cube of the first value.
    first: Val<u32>,
    start: Ptr<W>,
    strides: [Val<u64>; 2],
}

impl<W: Integer> Strip<W> {
    /// This thread's strip of this block's cube.
    #[device]
    pub fn new(dimensions: u32, cubes: Dev<Cubes<W>>) -> Strip<W> {
        let (own, cube, side) = (thread::index(), block::index(), side(dimensions));
        let ([slab, row], [high, wide]) = (cubes.strides, cubes.cubes_along);
        let line = cube / wide;
        let (layer, across) = (line / high, (cube - line * wide) as u64);
        let (first, corner) = match dimensions {
            1 => (own, cube as u64),
            2 => (own % side + own / side * (RUN * side), line as u64 * row + across),
            _ => (own, layer as u64 * slab + (line - layer * high) as u64 * row + across),
        };
        let offset = corner * side as u64 + (first / side) as u64 * row + (first % side) as u64;
        Strip { dimensions, first, start: cubes.values.at(offset), strides: cubes.strides }
    }

    /// How far each value lies past the first, as an index in the cube. All are whole runs.
    fn steps(&self) -> impl Iterator<Item = u32> {
        let (dimensions, side) = (self.dimensions, side(self.dimensions));
        (0..RUN).map(move |item| match dimensions {
            1 => item * THREADS,
            2 => item * side,
            _ => item % side * side * side + item / side * THREADS,
        })
    }

    #[device]
    pub fn in_array(&self) -> Vec<Ptr<W>> {
        let (side, [slab, row]) = (side(self.dimensions), self.strides);
        // Each place is one addition from the last, where its own product would take eight instructions.
        let walk = |start: Ptr<W>, stride: Val<u64>, count: u32| {
            std::iter::successors(Some(start), move |place| Some(place.at(stride))).take(count as usize)
        };
        match self.dimensions {
            1 => self.steps().map(|step| self.start.at(step)).collect(),
            2 => walk(self.start, row, RUN).collect(),
            _ => {
                let columns = walk(self.start, row * u64::from(THREADS / side), RUN / side);
                columns.flat_map(|column| walk(column, slab, side)).collect()
            }
        }
    }

    #[device]
    pub fn on_stage(&self, stage: Stage<W>) -> Vec<Ptr<W, Shared>> {
        let place = |step: u32| stage.run_after(self.first / RUN, (step / RUN) as i32).at(self.first % RUN);
        self.steps().map(place).collect()
    }

    /// In two dimensions two strips make a column. Whether this is the second, and the value before it.
    #[device]
    pub fn continued(&self) -> (Val<bool>, Ptr<W>) {
        (self.first >= side(2), self.start.at(self.strides[1].wrapping_neg()))
    }
}
