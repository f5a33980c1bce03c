//! One pass of merging: a kernel finds what each tile of the output takes from each run, and another merges that.

use super::pieces::{self, Pieces, WAYS, tile_items};
use super::staged::{Less, Pair, Staged};
use crate::gpu::{Call, Input, Reader, Tuned};
use crate::kernel::warp::{self, LANES};
use crate::kernel::{Dev, DevicePtr, Ordering, Scope, TileShape, Val, block, device, select, thread};
use crate::tuning::Tuning;
use crate::view::Storage;
use crate::{Element, Op, Result, Source};

const SPLITTING: Tuning =
    Tuning { tile: TileShape { threads: 128, rows: 1, width: 1 }, resident: 0, knob: 0 };

/// A tile ends where the next begins, so each warp's last lane only lends its beginning.
const TILES_PER_WARP: u32 = LANES - 1;

/// About what the cache of a card holds.
const MAX_CACHED_ITEMS: u64 = 1 << 23;

/// One tile of a pass's output.
#[derive(Clone, Copy, Element)]
pub struct Task {
    from: [u64; WAYS as usize],
    lens: [u32; WAYS as usize],
    to: u64,
    /// The passes that its stretch has after this one.
    later_passes: u32,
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
    splitting: Tuned<(Arguments<S, D, O>, u32)>,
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
        let splitting = call.exact_kernel(
            "merge_splits",
            SPLITTING,
            move |_, arguments: Dev<(Arguments<S, D, O>, u32)>| {
                let ((input, other, _, pass, captures), tile_items) = arguments;
                let read = |later_passes, index| reader(input, other, later_passes).item(index);
                list_tasks::<S::Item>(RUNS, tile_items, pass, &read, &|a, b| less.trace(captures, (a, b)));
            },
        )?;
        Ok(Merger { splitting, merging, less })
    }

    pub fn tuning(&self) -> Tuning {
        self.merging.tuning
    }

    /// # Safety
    ///
    /// All four arrays hold the pieces, which were cut for this tuning, and each of `from` is apart from its `to`.
    pub unsafe fn run(&self, call: &Call, pass: Pass, from: [S; 2], to: [D; 2]) -> Result<()> {
        let input = call.input(&from[0], pass.pieces.whole.len as usize, SPLITTING.tile);
        let arguments = (input, from[1].params(), to.map(|to| to.params()), pass, self.less.captures());
        let blocks = |per_block| pass.pieces.blocks(per_block, call.multiprocessors());
        let splitters = blocks(SPLITTING.tile.threads / LANES * TILES_PER_WARP);
        // SAFETY: the tasks write apart, and either cover their runs exactly or are replaced by copies.
        unsafe {
            call.launch(&self.splitting, splitters, (arguments, tile_items(self.tuning())))?;
            call.launch(&self.merging, blocks(1), arguments)
        }
    }
}

/// Gives the item at an index, for a stretch with a number of later passes.
type Read<'a, T> = &'a dyn Fn(Val<u32>, Val<u64>) -> Dev<T>;

#[device]
fn list_tasks<T: Element>(runs: u32, tile_items: Val<u32>, pass: Dev<Pass>, read: Read<T>, less: Less<T>) {
    let (count, tile_items) = (pieces::count(pass.pieces), tile_items as u64);
    let mut first = (block::index() * block::warps() + warp::index()) * TILES_PER_WARP;
    while first < count {
        let number = first + warp::lane();
        let piece = pieces::get(pass.pieces, number.min(count - 1));
        let (is_due, later_passes) =
            ((number < count) & (pass.number < piece.passes), piece.passes - 1 - pass.number);
        let (to, rank) = (
            piece.start + piece.index as u64 * tile_items,
            piece.index as u64 % pass.group_tiles * tile_items,
        );
        let group_end = (to - rank + pass.group_tiles * tile_items).min(piece.start + piece.len);
        let bound = |run: u32| {
            if run < runs { (to - rank + pass.run_items * u64::from(run)).min(group_end) } else { group_end }
        };
        let (starts, ends): (Vec<_>, Vec<_>) = (0..runs).map(|run| (bound(run), bound(run + 1))).unzip();

        let (rank, is_long) = (select(is_due, rank, 0), pass.pieces.whole.len > MAX_CACHED_ITEMS);
        let from = skip::<T>(starts, &ends, rank, is_long, &|index| read(later_passes, index), less);
        let until: Vec<Val<u64>> =
            select(to + tile_items < group_end, warp::shuffle_down(from.clone(), 1), ends);
        let is_listed = is_due & (warp::lane() < TILES_PER_WARP);
        let listing = warp::ballot(is_listed);
        let taken = if (warp::lane() == 0) & (listing != 0) {
            pass.counters.fetch_add(listing.count_ones(), Ordering::Relaxed, Scope::Device)
        } else {
            0
        };
        let slot = warp::shuffle(taken, 0) + (listing & warp::lanes_below()).count_ones();
        if is_listed {
            let lens = std::array::from_fn(|run| {
                until.get(run).map_or(Val::new(0), |&until| (until - from[run]) as u32)
            });
            let starts = std::array::from_fn(|run| from[run.min(from.len() - 1)]);
            pass.tasks.at(slot).store(Dev::<Task> { from: starts, lens, to, later_passes });
            if from.iter().zip(&until).fold(Val::new(false), |falls, (&from, &until)| falls | (until < from))
            {
                pass.counters.at(1).store_atomic(1, Ordering::Relaxed, Scope::Device);
            }
        }
        first += block::count() * block::warps() * TILES_PER_WARP;
    }
}

/// Where each run stands once the merge has taken `rank` items.
///
/// Of one stride from each run, the one that ends lowest lies among the next `runs * (stride - 1) + 1` items.
/// In a long input, strides are powers of two: that takes more steps, but threads then probe the same items.
#[device]
fn skip<T: Element>(
    starts: Vec<Val<u64>>,
    ends: &[Val<u64>],
    rank: Val<u64>,
    is_long: Val<bool>,
    read: &dyn Fn(Val<u64>) -> Dev<T>,
    less: Less<T>,
) -> Vec<Val<u64>> {
    let (mut places, mut left) = (starts, rank);
    while left > 0 {
        let longest = (left - 1) / ends.len() as u64 + 1;
        let stride = select(is_long, (1u64 << 63) >> longest.leading_zeros(), longest);
        let probe = |(run, (place, &end)): (u32, (Val<u64>, &Val<u64>))| {
            let step = stride.min(end - place);
            (Val::new(run), step, read((place + step).max(1) - 1))
        };
        let probes: Vec<_> = (0..).zip(places.into_iter().zip(ends)).map(probe).collect();
        let (lowest, step, _) = probes[1..].iter().fold(probes[0], |best, &next| {
            select((next.1 > 0) & ((best.1 == 0) | less(next.2, best.2)), next, best)
        });
        places = (0u32..)
            .zip(places)
            .map(|(run, place)| place + select(lowest == run, step, 0))
            .collect::<Vec<_>>();
        left -= step;
    }
    places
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
