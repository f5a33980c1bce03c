//! One pass of merging: a kernel finds what each tile of the output takes from each run, and another merges that.

use super::pieces::{Pieces, WAYS, tile_items};
use super::splits::{Read, Searcher};
use super::staged::{Less, Pair, Staged};
use crate::erased::{AnyOp, AnySource, AnyStorage, Input, Reader};
use crate::gpu::{AnyParameter, Call, Exact, Tuned};
use crate::kernel::erased::{Erased, Layout};
use crate::kernel::{Dev, DevicePtr, Val, block, device, select, thread};
use crate::tuning::Tuning;
use crate::{Element, Result};

/// One tile of a pass's output.
#[derive(Clone, Copy, Element)]
pub struct MergeTile {
    pub from: [u64; WAYS as usize],
    pub lens: [u32; WAYS as usize],
    pub to: u64,
    /// The passes that its stretch has after this one.
    pub later_passes: u32,
}

/// The words that each pass needs zeroed.
pub const COUNTERS: usize = 2;

#[derive(Clone, Copy, Element)]
pub struct Pass {
    pub pieces: Pieces,
    pub number: u32,
    /// The items in each run but the last of a group, and the tiles in a group.
    pub run_items: u64,
    pub group_tiles: u64,
    /// Room for a task for each piece.
    pub tasks: DevicePtr<MergeTile>,
    /// The number of tasks, and whether some tile ends before it begins, as a broken order can make it.
    pub counters: DevicePtr<u32>,
}

/// What merging reads, writes and compares by. A stretch reads and writes the first arrays in its last pass, the second
/// in the one before, and so on. The two of each pair have one type.
#[derive(Clone, Copy)]
pub struct Arrays<'a> {
    pub from: [&'a dyn AnySource; 2],
    pub to: [&'a dyn AnyStorage; 2],
    pub less: &'a dyn AnyOp,
}

impl<'a> Arrays<'a> {
    fn parameters(self) -> [&'a dyn AnyParameter; 5] {
        [self.from[0], self.from[1], self.to[0], self.to[1], self.less]
    }

    /// Gives `work` the ways to read and to compare inside a kernel.
    fn traced(self, input: Dev<Input>, values: &[Erased], work: &dyn Fn(Read, Less)) {
        let read = |later_passes: Val<u32>, index| {
            Reader::new(self.from[0], values[0], input)
                .unless((later_passes % 2).eq(0), values[1])
                .item(index)
        };
        work(&read, &|a, b| self.less.trace(values[4], &[a, b]).typed::<bool>());
    }
}

/// The kernels that merge two or four runs at a time.
pub struct Merger<'a> {
    arrays: Arrays<'a>,
    merging: Tuned<(Input, Pass)>,
}

impl<'a> Merger<'a> {
    pub fn new(call: &Call, tuning: Tuning, runs: u32, arrays: Arrays<'a>) -> Result<Merger<'a>> {
        let (tuning, output) = (Tuning { variant: runs, ..tuning }, arrays.to[0]);
        let merging = call.erased_kernel::<(Input, Pass), _>(
            "merge_tiles",
            tuning,
            &arrays.parameters(),
            &|tuning, (input, pass), values| {
                let write = |later_passes: Val<u32>, index, item| {
                    output.write(select((later_passes % 2).eq(0), values[2], values[3]), index, item);
                };
                arrays.traced(input, values, &|read, less| {
                    merge_tiles(tuning, &output.item(), pass, read, &write, less)
                });
            },
        )?;
        Ok(Merger { arrays, merging })
    }

    pub fn tuning(&self) -> Tuning {
        Tuning { variant: 0, ..self.merging.tuning }
    }

    /// # Safety
    ///
    /// All four arrays hold the pieces, which were cut for this tuning, and each of `from` is apart from its `to`.
    pub unsafe fn run(&self, call: &Call, pass: Pass) -> Result<()> {
        let (search, runs) =
            (Searcher::best(pass.pieces, call.multiprocessors()), self.merging.tuning.variant);
        let (arrays, parameters) = (self.arrays, self.arrays.parameters());
        let splitting = call.erased_kernel::<(Input, Pass, u32), _>(
            "merge_splits",
            Exact(Tuning { variant: runs, ..search.tuning() }),
            &parameters,
            &|_, (input, pass, tile_items), values| {
                arrays.traced(input, values, &|read, less| {
                    search.list_tasks(runs, tile_items, pass, read, less)
                });
            },
        )?;
        let input = call.input(arrays.from[0], pass.pieces.whole.len as usize, search.tuning().tile);
        let blocks = |per_block| pass.pieces.blocks(per_block, call.multiprocessors());
        // SAFETY: the tasks write apart, and either cover their runs exactly or are replaced by copies.
        unsafe {
            let arguments = (input, pass, tile_items(self.tuning()));
            call.launch_erased(&splitting, blocks(search.tiles_per_block()), arguments, &parameters)?;
            call.launch_erased(&self.merging, blocks(1), (input, pass), &parameters)
        }
    }
}

/// The variant is the number of runs.
#[device]
fn merge_tiles(
    tuning: Tuning,
    item: &Layout,
    pass: Dev<Pass>,
    read: Read,
    write: &dyn Fn(Val<u32>, Val<u64>, Erased),
    less: Less,
) {
    let (per_thread, runs) = (tuning.tile.items_per_thread(), tuning.variant);
    let staged = Staged::new(item, per_thread);
    let (count, is_broken) = (pass.counters.load(), pass.counters.at(1).load() != 0);
    let mut number = block::index();
    while number < count {
        let task = pass.tasks.at(number).load();
        let len = task.lens.iter().fold(Val::new(0), |len, &part| len + part);
        // Where the tiles do not fit together, each copies its own place, so that no item is lost.
        let bound =
            |run: u32| task.lens[..run as usize].iter().fold(Val::new(0), |bound, &part| bound + part);
        let bounds: Vec<_> = (0..=runs)
            .map(|run| if run == 0 { Val::new(0) } else { select(is_broken, len, bound(run)) })
            .collect();
        let shifts: Vec<_> = (0..runs as usize)
            .map(|run| select(is_broken, task.to, task.from[run] - bounds[run] as u64))
            .collect();
        staged.load(len, &|place| {
            let shift = (1..runs as usize)
                .fold(shifts[0], |shift, run| select(place >= bounds[run], shifts[run], shift));
            read(task.later_passes, shift + place as u64)
        });

        let own = thread::index() * per_thread;
        if runs == WAYS {
            let in_second = own >= bounds[2];
            let [start, middle, end]: [Val<u32>; 3] =
                select(in_second, [bounds[2], bounds[3], len], [bounds[0], bounds[1], bounds[2]]);
            let unused = (per_thread - bounds[2] % per_thread) % per_thread;
            staged.merge(Pair { start, middle, end }, select(in_second, own - unused, own), less);
        }
        staged.merge(Pair { start: bounds[0], middle: bounds[runs as usize / 2], end: len }, own, less);
        staged.store(len, &|place, item| write(task.later_passes, task.to + place as u64, item));
        block::barrier();
        number += block::count();
    }
}
