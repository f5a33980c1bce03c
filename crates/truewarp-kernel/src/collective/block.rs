//! The threads of a block. All of them must reach each collective here together.
//!
//! Each collective declares shared memory of its own. In a loop, put a [`barrier`] between one round
//! and the next.

use super::warp::{self, LANES};
use super::{Maybe, Tile};
use crate::memory::{Ordering, Scope};
use crate::position::flat;
pub use crate::position::{block_position as position, dimensions, grid};
use crate::record::{self, Fact, Instruction, SideEffect, emit};
use crate::value::element::{from_pieces, to_pieces};
use crate::value::word32;
use crate::{IntoVal, Ptr, Shared, Traced, Val, device, shared, thread};

/// The threads in a block, which is fixed when the kernel is traced.
pub fn threads() -> u32 {
    record::with(|trace| trace.recording.threads)
}

/// The warps in a block.
pub fn warps() -> u32 {
    threads() / LANES
}

/// This block's index in the launch.
#[track_caller]
pub fn index() -> Val<u32> {
    flat("ctaid")
}

/// The blocks in the launch.
#[track_caller]
pub fn count() -> Val<u32> {
    flat("nctaid")
}

/// Waits for every thread of the block, and orders their memory accesses.
#[track_caller]
pub fn barrier() {
    emit(Instruction::new("bar.sync", SideEffect::Collective).input(word32(0)));
}

/// The first step of a programmatic dependent launch: waits until the launch before it has ended, and its writes can
/// be seen. It needs compute capability 9.0. Letting the next launch start early as well slows sorts by a third.
#[doc(hidden)]
#[track_caller]
pub fn follow_previous_launch() {
    emit(Instruction::new("griddepcontrol.wait", SideEffect::Visible));
}

/// Deals the numbers below `count` out to the threads in turn, and runs `visit` on each. No barrier.
#[device]
pub fn for_each_index(count: Val<u32>, visit: &dyn Fn(Val<u32>)) {
    let mut index = thread::index();
    while index < count {
        visit(index);
        index += threads();
    }
}

/// Shared memory for a few traced values of any shape.
struct Slots<V> {
    like: V,
    count: u32,
    pieces: Ptr<u32, Shared>,
}

impl<V: Traced> Slots<V> {
    fn new(like: V, count: u32) -> Slots<V> {
        Slots { pieces: shared(count * to_pieces(&like).len() as u32), like, count }
    }

    #[device]
    fn store(&self, slot: impl IntoVal<u32>, value: V) {
        let first = self.pieces.at(slot.lift());
        for (index, piece) in (0..).zip(to_pieces(&value)) {
            first.at(index * self.count).store(piece);
        }
    }

    #[device]
    fn load(&self, slot: impl IntoVal<u32>) -> V {
        let first = self.pieces.at(slot.lift());
        let pieces = (0..to_pieces(&self.like).len() as u32).map(|index| first.at(index * self.count).load());
        from_pieces(&self.like, pieces.collect())
    }
}

/// Gives thread 0's value to every thread. One barrier.
#[device]
pub fn broadcast<V: Traced + Copy>(value: V) -> V {
    let slot = Slots::new(value, 1);
    if thread::index() == 0 {
        slot.store(0, value);
    }
    barrier();
    slot.load(0)
}

/// Combines, in order, what lane 0 of each of the first `real_warps` warps holds.
/// Thread 0 holds the result. One barrier.
#[device]
pub fn reduce_warps<V: Traced + Copy>(value: V, real_warps: impl IntoVal<u32>, op: impl Fn(V, V) -> V) -> V {
    let (totals, real_warps) = (Slots::new(value, warps()), real_warps.lift().min(warps()));
    if warp::lane() == 0 {
        totals.store(warp::index(), value);
    }
    barrier();
    if warp::index() == 0 {
        warp::reduce(totals.load(warp::lane().min(warps() - 1)), real_warps, op)
    } else {
        value
    }
}

/// Combines the values of the first `real_threads` threads in order. Thread 0 holds the result.
/// One barrier.
#[device]
pub fn reduce<V: Traced + Copy>(value: V, real_threads: impl IntoVal<u32>, op: impl Fn(V, V) -> V) -> V {
    let real_threads = real_threads.lift().min(threads());
    let total = warp::reduce(value, real_threads.saturating_sub(warp::index() * LANES), &op);
    reduce_warps(total, (real_threads + (LANES - 1)) / LANES, op)
}

/// Gives each warp the combination of all that comes before it. Two barriers.
///
/// Every lane passes its warp's `total`, of which those of the first `complete_warps` count. The first
/// warp calls `before_block` with the block's total, and gets back what precedes the whole block.
#[device]
pub fn scan_warps<V: Traced + Copy>(
    total: V,
    complete_warps: impl IntoVal<u32>,
    op: impl Fn(V, V) -> V,
    before_block: impl Fn(V) -> Maybe<V>,
) -> Maybe<V> {
    let (lane, complete_warps) = (warp::lane(), complete_warps.lift().min(warps()));
    let (totals, prefixes) = (Slots::new(total, warps()), Slots::new(Maybe::some(total), warps()));
    if lane == 0 {
        totals.store(warp::index(), total);
    }
    barrier();
    let always_present = Fact::new();
    if warp::index() == 0 {
        let inclusive = warp::inclusive_scan(totals.load(lane.min(warps() - 1)), lane < complete_warps, &op);
        let before = before_block(warp::shuffle(inclusive, warps() - 1));
        always_present.establish_if(before.present.as_constant() == Some(true));
        let earlier =
            Maybe { value: warp::shuffle_up(inclusive, 1), present: (lane > 0) & (lane <= complete_warps) };
        if lane < warps() {
            prefixes.store(lane, before.then_maybe(earlier, &op));
        }
    }
    barrier();
    let prefix = prefixes.load(warp::index());
    if always_present.holds() { Maybe::some(prefix.value) } else { prefix }
}

/// The sum of the values of all threads below this one. Two barriers.
#[device]
pub fn exclusive_sum(value: Val<u32>) -> Val<u32> {
    let inclusive = warp::inclusive_scan(value, true, |a, b| a + b);
    let total = warp::shuffle(inclusive, LANES - 1);
    scan_warps(total, warps(), |a, b| a + b, |_| Maybe::some(Val::new(0))).value + inclusive - value
}

/// For each item of a tile, the combination of it and all before it. Two barriers.
///
/// `before_block` is as for [`scan_warps`]. The total that it gets means nothing unless the tile is full.
#[device]
pub fn inclusive_scan<V: Traced + Copy>(
    tile: &Tile,
    items: &[V],
    op: impl Fn(V, V) -> V,
    before_block: impl Fn(V) -> Maybe<V>,
) -> Vec<V> {
    let (scanned, total) = scan_within_warp(tile, items, &op, |before, pack| {
        pack.iter().map(|&(through, real)| Maybe::some(before.filter(real).then(through, &op))).collect()
    });
    finish_scan(tile, scanned, total, &op, before_block)
}

/// For each item of a tile, the combination of all before it, starting with what `before_block`
/// gives. Otherwise as [`inclusive_scan`].
#[device]
pub fn exclusive_scan<V: Traced + Copy>(
    tile: &Tile,
    items: &[V],
    op: impl Fn(V, V) -> V,
    before_block: impl Fn(V) -> V,
) -> Vec<V> {
    let (scanned, total) = scan_within_warp(tile, items, &op, |before, pack| {
        let later =
            pack[..pack.len() - 1].iter().map(|&(through, real)| before.filter(real).then(through, &op));
        std::iter::once(before).chain(later.map(Maybe::some)).collect()
    });
    finish_scan(tile, scanned, total, &op, |total| Maybe::some(before_block(total)))
}

/// Scans row by row. `results` turns what precedes a pack, and the pack's own running totals, into its
/// results. Also gives the warp's total.
#[device]
fn scan_within_warp<V: Traced + Copy>(
    tile: &Tile,
    items: &[V],
    op: &impl Fn(V, V) -> V,
    results: impl Fn(Maybe<V>, &[(V, Val<bool>)]) -> Vec<Maybe<V>>,
) -> (Vec<Maybe<V>>, V) {
    let width = tile.shape().width;
    let mut scanned = Vec::new();
    let total =
        (0..).zip(items.chunks(width as usize)).fold(Maybe::none(items[0]), |rows_before, (row, items)| {
            let mut pack: Vec<(V, Val<bool>)> = Vec::new();
            for (item, &value) in (row * width..).zip(items) {
                let earlier = pack.last().map_or(Maybe::none(value), |&(through, _)| Maybe::some(through));
                pack.push((earlier.filter(tile.is_real(item)).then(value, op), tile.is_real(item)));
            }
            let (pack_total, pack_is_real) = pack[pack.len() - 1];
            let through_lane = warp::inclusive_scan(pack_total, pack_is_real, op);
            let lanes_before =
                Maybe { value: warp::shuffle_up(through_lane, 1), present: (warp::lane() > 0) & pack[0].1 };
            scanned.extend(results(rows_before.then_maybe(lanes_before, op), &pack));
            let row_total = warp::shuffle(through_lane, LANES - 1);
            Maybe::some(rows_before.filter(tile.is_row_complete(row)).then(row_total, op))
        });
    (scanned, total.value)
}

#[device]
fn finish_scan<V: Traced + Copy>(
    tile: &Tile,
    scanned: Vec<Maybe<V>>,
    warp_total: V,
    op: &impl Fn(V, V) -> V,
    before_block: impl Fn(V) -> Maybe<V>,
) -> Vec<V> {
    let before_warp = scan_warps(warp_total, tile.complete_warps(), op, before_block);
    let finished = |(item, within)| before_warp.filter(tile.is_real(item)).then_maybe(within, op).value;
    (0..).zip(scanned).map(finished).collect()
}

/// Whether this block is the last of the launch to get here. If so, it sees all that every block
/// wrote before. `arrivals` must be zero, and is zero again afterwards. Two barriers.
#[device]
pub fn is_last_to_arrive(arrivals: Ptr<u32>) -> Val<bool> {
    is_last_of(count(), arrivals)
}

/// As [`is_last_to_arrive`], among the `blocks` that share this counter.
#[device]
pub fn is_last_of(blocks: Val<u32>, arrivals: Ptr<u32>) -> Val<bool> {
    barrier();
    let last = blocks - 1;
    let is_last = thread::index() == 0 && arrivals.fetch_cycle(last, Ordering::AcqRel, Scope::Device) == last;
    broadcast(is_last)
}
