//! One pass of merging: a kernel finds what each tile of the output takes from each run, and another merges that.

use super::pieces::{Pieces, WAYS, tile_items};
use super::splits::{Read, Search};
use super::staged::{Less, Pair, Staged};
use crate::gpu::{Call, Input, Reader, Tuned};
use crate::kernel::{Dev, DevicePtr, Val, block, device, select, thread};
use crate::tuning::Tuning;
use crate::view::Storage;
use crate::{Element, Op, Result, Source};

/// One tile of a pass's output.
#[derive(Clone, Copy, Element)]
pub struct Task {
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
    pub tasks: DevicePtr<Task>,
    /// The number of tasks, and whether some tile ends before it begins, as a broken order can make it.
    pub counters: DevicePtr<u32>,
}

/// A stretch reads and writes the first arrays in its last pass, the second in the one before, and so on.
type Arguments<S, D, O> = (
    Input<<S as Source>::Params>,
    <S as Source>::Params,
    [<D as Source>::Params; 2],
    Pass,
    <O as Op<(<S as Source>::Item, <S as Source>::Item)>>::Captures,
);

/// The kernels that merge runs of `S` into `D`, `RUNS` at a time: two or four.
pub struct Merger<S: Source, D: Storage, O: Op<(S::Item, S::Item)>, const RUNS: u32> {
    source: S,
    merging: Tuned<Arguments<S, D, O>>,
    less: O,
}

impl<S, D, O, const RUNS: u32> Merger<S, D, O, RUNS>
where
    S: Source,
    D: Storage<Item = S::Item>,
    O: Op<(S::Item, S::Item), Output = bool>,
{
    pub fn new(call: &Call, tuning: Tuning, source: S, less: O) -> Result<Self> {
        let reader = move |input, other, later_passes: Val<u32>| {
            Reader::new(source, input).unless((later_passes % 2).eq(0), other)
        };
        let merging =
            call.kernel("merge_tiles", tuning, move |tuning, arguments: Dev<Arguments<S, D, O>>| {
                let (input, other, to, pass, captures) = arguments;
                merge_tiles::<S::Item>(
                    tuning,
                    RUNS,
                    pass,
                    &|later_passes, index| reader(input, other, later_passes).item(index),
                    &|later_passes, index, item| {
                        D::write(D::advanced(select((later_passes % 2).eq(0), to[0], to[1]), index), item);
                    },
                    &|a, b| less.trace(captures, (a, b)),
                );
            })?;
        Ok(Merger { source, merging, less })
    }

    pub fn tuning(&self) -> Tuning {
        self.merging.tuning
    }

    /// # Safety
    ///
    /// All four arrays hold the pieces, which were cut for this tuning, and each of `from` is apart from its `to`.
    pub unsafe fn run(&self, call: &Call, pass: Pass, from: [S; 2], to: [D; 2]) -> Result<()> {
        let (source, less, search) =
            (self.source, self.less, Search::best(pass.pieces, call.multiprocessors()));
        let splitting = call.exact_kernel(
            "merge_splits",
            search.tuning(),
            move |tuning, arguments: Dev<(Arguments<S, D, O>, u32)>| {
                let ((input, other, _, pass, captures), tile_items) = arguments;
                let read = |later_passes: Val<u32>, index| {
                    Reader::new(source, input).unless((later_passes % 2).eq(0), other).item(index)
                };
                Search::of(tuning).list_tasks::<S::Item>(RUNS, tile_items, pass, &read, &|a, b| {
                    less.trace(captures, (a, b))
                });
            },
        )?;
        let input = call.input(&from[0], pass.pieces.whole.len as usize, search.tuning().tile);
        let arguments = (input, from[1].params(), to.map(|to| to.params()), pass, self.less.captures());
        let blocks = |per_block| pass.pieces.blocks(per_block, call.multiprocessors());
        // SAFETY: the tasks write apart, and either cover their runs exactly or are replaced by copies.
        unsafe {
            call.launch(
                &splitting,
                blocks(search.tiles_per_block()),
                (arguments, tile_items(self.tuning())),
            )?;
            call.launch(&self.merging, blocks(1), arguments)
        }
    }
}

#[device]
fn merge_tiles<T: Element>(
    tuning: Tuning,
    runs: u32,
    pass: Dev<Pass>,
    read: Read<T>,
    write: &dyn Fn(Val<u32>, Val<u64>, Dev<T>),
    less: Less<T>,
) {
    let per_thread = tuning.tile.items_per_thread();
    let staged = Staged::<T>::new(per_thread);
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
