//! Finding what each tile of a merge's output takes from each run.

use super::pass::{MergeTile, Pass};
use super::pieces::{self, Pieces};
use super::staged::Less;
use crate::kernel::erased::Erased;
use crate::kernel::warp::{self, LANES};
use crate::kernel::{Dev, Ordering, Scope, Val, block, device, select, shared, thread};
use crate::tuning::Tuning;

/// A tile ends where the next begins, so each warp's last lane only lends its beginning.
const TILES_PER_WARP: u32 = LANES - 1;

/// About what the cache of a GPU holds.
const MAX_CACHED_ITEMS: u64 = 1 << 23;

/// For each multiprocessor. With more tiles, the searches are bound by their reads and not by their latency.
const MOST_TILES_FOR_WARPS: usize = 64;

/// Gives the item at an index, for a stretch with a number of later passes.
pub type Read<'a> = &'a dyn Fn(Val<u32>, Val<u64>) -> Erased;

/// Who finds one end of a tile. A warp waits for fewer reads in a row than a thread, and makes more of them in all.
#[derive(Clone, Copy, PartialEq)]
pub enum Searcher {
    ByThread,
    ByWarp,
}

impl Searcher {
    pub fn best(pieces: Pieces, multiprocessors: usize) -> Searcher {
        let is_few = pieces.whole.index as usize <= MOST_TILES_FOR_WARPS * multiprocessors;
        if is_few { Searcher::ByWarp } else { Searcher::ByThread }
    }

    pub fn tuning(self) -> Tuning {
        Tuning::fixed(if self == Searcher::ByWarp { 2 * LANES } else { 4 * LANES }, 1)
    }

    pub fn tiles_per_block(self) -> u32 {
        if self == Searcher::ByWarp { 1 } else { self.tuning().tile.threads / LANES * TILES_PER_WARP }
    }

    pub fn list_tasks(self, runs: u32, tile_items: Val<u32>, pass: Dev<Pass>, read: Read, less: Less) {
        match self {
            Searcher::ByThread => list_by_thread(runs, tile_items, pass, read, less),
            Searcher::ByWarp => list_by_warp(runs, tile_items, pass, read, less),
        }
    }
}

/// A tile of the output, and the runs that it comes from.
struct TileRuns {
    is_due: Val<bool>,
    later_passes: Val<u32>,
    to: Val<u64>,
    /// The items of its group before it.
    rank: Val<u64>,
    ends_group: Val<bool>,
    starts: Vec<Val<u64>>,
    ends: Vec<Val<u64>>,
}

impl TileRuns {
    #[device]
    fn new(runs: u32, tile_items: Val<u32>, pass: Dev<Pass>, number: Val<u32>, count: Val<u32>) -> TileRuns {
        let (piece, tile_items) = (pieces::get(pass.pieces, number.min(count - 1)), tile_items as u64);
        let (to, rank) = (
            piece.start + piece.index as u64 * tile_items,
            piece.index as u64 % pass.group_tiles * tile_items,
        );
        let group_end = (to - rank + pass.group_tiles * tile_items).min(piece.start + piece.len);
        let bound = |run: u32| {
            if run < runs { (to - rank + pass.run_items * u64::from(run)).min(group_end) } else { group_end }
        };
        let (starts, ends) = (0..runs).map(|run| (bound(run), bound(run + 1))).unzip();
        let (is_due, ends_group) =
            ((number < count) & (pass.number < piece.passes), to + tile_items >= group_end);
        TileRuns { is_due, later_passes: piece.passes - 1 - pass.number, to, rank, ends_group, starts, ends }
    }

    #[device]
    fn list(&self, pass: Dev<Pass>, slot: Val<u32>, from: &[Val<u64>], until: &[Val<u64>]) {
        let lens = std::array::from_fn(|run| {
            until.get(run).map_or(Val::new(0), |&until| (until - from[run]) as u32)
        });
        let starts = std::array::from_fn(|run| from[run.min(from.len() - 1)]);
        pass.tasks.at(slot).store(Dev::<MergeTile> {
            from: starts,
            lens,
            to: self.to,
            later_passes: self.later_passes,
        });
        if from.iter().zip(until).fold(Val::new(false), |falls, (&from, &until)| falls | (until < from)) {
            pass.counters.at(1).store_atomic(1, Ordering::Relaxed, Scope::Device);
        }
    }
}

#[device]
fn list_by_thread(runs: u32, tile_items: Val<u32>, pass: Dev<Pass>, read: Read, less: Less) {
    let count = pieces::count(pass.pieces);
    let mut first = (block::index() * block::warps() + warp::index()) * TILES_PER_WARP;
    while first < count {
        let place = TileRuns::new(runs, tile_items, pass, first + warp::lane(), count);
        let (rank, is_long) = (select(place.is_due, place.rank, 0), pass.pieces.whole.len > MAX_CACHED_ITEMS);
        let from = skip(
            place.starts.clone(),
            &place.ends,
            rank,
            is_long,
            &|index| read(place.later_passes, index),
            less,
        );
        let until: Vec<Val<u64>> =
            select(place.ends_group, place.ends.clone(), warp::shuffle_down(from.clone(), 1));
        let is_listed = place.is_due & (warp::lane() < TILES_PER_WARP);
        let listing = warp::ballot(is_listed);
        let taken = if (warp::lane() == 0) & (listing != 0) {
            pass.counters.fetch_add(listing.count_ones(), Ordering::Relaxed, Scope::Device)
        } else {
            0
        };
        let slot = warp::shuffle(taken, 0) + (listing & warp::lanes_below()).count_ones();
        if is_listed {
            place.list(pass, slot, &from, &until);
        }
        first += block::count() * block::warps() * TILES_PER_WARP;
    }
}

/// The block's first warp finds where a tile begins, and its second where it ends.
#[device]
fn list_by_warp(runs: u32, tile_items: Val<u32>, pass: Dev<Pass>, read: Read, less: Less) {
    let (count, found) = (pieces::count(pass.pieces), shared::<u64>(2 * runs));
    let mut number = block::index();
    while number < count {
        let place = TileRuns::new(runs, tile_items, pass, number, count);
        if place.is_due {
            let slot = if thread::index() == 0 {
                pass.counters.fetch_add(1, Ordering::Relaxed, Scope::Device)
            } else {
                0
            };
            let rank = select(
                warp::index() == 0,
                place.rank,
                select(place.ends_group, 0, place.rank + tile_items as u64),
            );
            let own = skip_together(
                &place.starts,
                &place.ends,
                rank,
                &|index| read(place.later_passes, index),
                less,
            );
            if warp::lane() % (LANES / runs) == 0 {
                found.at(thread::index() / (LANES / runs)).store(own);
            }
            block::barrier();
            if thread::index() == 0 {
                let found_by =
                    |warp: u32| (0..runs).map(|run| found.at(warp * runs + run).load()).collect::<Vec<_>>();
                let until: Vec<Val<u64>> = select(place.ends_group, place.ends.clone(), found_by(1));
                place.list(pass, slot, &found_by(0), &until);
            }
            block::barrier();
        }
        number += block::count();
    }
}

/// Where each run stands once the merge has taken `rank` items.
///
/// Of one stride from each run, the one that ends lowest lies among the next `runs * (stride - 1) + 1` items.
/// In a long input, strides are powers of two: that takes more steps, but threads then probe the same items.
#[device]
fn skip(
    starts: Vec<Val<u64>>,
    ends: &[Val<u64>],
    rank: Val<u64>,
    is_long: Val<bool>,
    read: &dyn Fn(Val<u64>) -> Erased,
    less: Less,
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

/// As [`skip`], by a warp that has an equal share of lanes for each run. Gives where this lane's run stands.
///
/// Each lane probes the end of one stride. The `share` strides that end lowest lie among the next
/// `share * stride + (runs - 1) * (stride - 1)` items.
#[device]
fn skip_together(
    starts: &[Val<u64>],
    ends: &[Val<u64>],
    rank: Val<u64>,
    read: &dyn Fn(Val<u64>) -> Erased,
    less: Less,
) -> Val<u64> {
    let runs = ends.len() as u32;
    let share = LANES / runs;
    let (run, nth) = (warp::lane() / share, warp::lane() % share);
    let of_run = |values: &[Val<u64>]| {
        (1u32..).zip(&values[1..]).fold(values[0], |own, (other, &value)| select(run == other, value, own))
    };
    let (mut place, end, mut left) = (of_run(starts), of_run(ends), rank);
    while left > 0 {
        let stride = ((left + u64::from(runs - 1)) / u64::from(share + runs - 1)).max(1);
        let probed = place + nth as u64 * stride;
        let (is_real, item) = (probed < end, read((probed + stride).min(end).max(1) - 1));
        let real = warp::ballot(is_real);
        let lower = (1..runs).fold(nth, |lower, distance| {
            let other = (run + distance) % runs;
            // A binary search of the other run's probes. Equal items of an earlier run go first.
            let steps = (0..share.ilog2()).rev().map(|bit| 1u32 << bit).chain([1]);
            lower
                + steps.fold(Val::new(0), |before: Val<u32>, step| {
                    let lane = other * share + before + (step - 1);
                    let theirs: Erased = warp::shuffle(item, lane);
                    let (first, second): (Erased, Erased) =
                        select(other < run, (item, theirs), (theirs, item));
                    before
                        + select(((real >> lane) & 1 == 1) & (less(first, second) ^ (other < run)), step, 0)
                })
        });
        let wanted = (left.min(u64::from(share)) as u32).min(real.count_ones());
        let lowest = warp::ballot(is_real & (lower < wanted));
        // A broken order may rank too many or too few. Any strides will do then, as long as they are as many.
        let first_real = warp::ballot(is_real & ((real & warp::lanes_below()).count_ones() < wanted));
        let taken = select(lowest.count_ones() == wanted, lowest, first_real);
        let step =
            (((taken >> (run * share)) & ((1 << share) - 1)).count_ones() as u64 * stride).min(end - place);
        place += step;
        left -= (0..runs).fold(Val::new(0), |all: Val<u64>, other| all + warp::shuffle(step, other * share));
    }
    place
}
