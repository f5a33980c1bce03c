//! One launch: each warp folds its tiles, each block its warps, and the last block to finish the blocks.

use crate::gpu::{Call, Input, Reader};
use crate::kernel::warp::{self, LANES};
use crate::kernel::{Dev, DevicePtr, Maybe, Ptr, Tile, TileShape, Traced, Val, block, device, thread};
use crate::tuning::{Policy, Tuning, Workload};
use crate::{Element, Op, Result, Source};

/// The knob is the number of blocks for each multiprocessor.
const POLICY: Policy = Policy::named("reduce");

/// Which warp-sized tiles each warp folds: `first`, `first + step` and so on, `rounds` at most.
#[derive(Clone, Copy, Element)]
struct Share {
    /// The distance between the first tiles of neighbouring warps.
    spacing: u64,
    step: u64,
    rounds: u64,
    /// The warps that have any tile.
    warps: u32,
}

impl Share {
    /// Taking turns is kinder to the memory, but only an unbroken run for each warp keeps the order.
    fn new(tiles: usize, max_warps: usize, may_reorder: bool) -> Share {
        let rounds = tiles.div_ceil(max_warps);
        let warps = tiles.div_ceil(rounds);
        let (spacing, step) = if may_reorder { (1, warps) } else { (rounds, 1) };
        Share { spacing: spacing as u64, step: step as u64, rounds: rounds as u64, warps: warps as u32 }
    }
}

#[derive(Clone, Copy, Element)]
struct Results<T, R> {
    of_blocks: DevicePtr<T>,
    arrivals: DevicePtr<u32>,
    result: DevicePtr<R>,
    mirror: DevicePtr<R>,
}

/// `len` is at least one. The result has a [mirror](Call::mirror).
pub unsafe fn reduce<S: Source, O, F>(
    call: &Call,
    source: S,
    len: usize,
    op: O,
    finish: F,
    result: DevicePtr<F::Output>,
) -> Result<()>
where
    O: Op<(S::Item, S::Item), Output = S::Item>,
    F: Op<(S::Item,)>,
{
    let kernel = call
        .kernel::<(Input<S::Params>, Share, Results<S::Item, F::Output>, O::Captures, F::Captures), _>(
            "reduce",
            call.tuning(&POLICY, Workload::streamed::<S>(len)),
            move |tuning, (input, share, results, op_captures, finish_captures)| {
                let op = |a, b| op.trace(op_captures, (a, b));
                let total =
                    fold_share(warp_tile(tuning), &Reader::new(source, input), share, O::COMMUTATIVE, &op);
                let total = block::reduce_warps(total, share.warps - block::index() * block::warps(), op);
                let deliver = |total| {
                    let result = finish.trace(finish_captures, (total,));
                    results.result.store(result);
                    if Call::can_mirror::<F::Output>() {
                        results.mirror.store(result);
                    }
                };
                combine_blocks::<S::Item>(total, results.of_blocks, results.arrivals, &op, deliver);
            },
        )?;

    let (tile, block_warps) = (warp_tile(kernel.tuning), (kernel.tuning.tile.threads / LANES) as usize);
    let max_blocks = call.multiprocessors() * kernel.tuning.knob as usize;
    let share = Share::new(len.div_ceil(tile.items() as usize), max_blocks * block_warps, O::COMMUTATIVE);
    let blocks = (share.warps as usize).div_ceil(block_warps);
    let results = Results {
        of_blocks: call.scratch(blocks)?,
        arrivals: call.queue().arrivals(),
        result,
        mirror: call.mirror(),
    };
    let arguments = (call.input(&source, len, tile), share, results, op.captures(), finish.captures());
    // SAFETY: each block writes its own total, and one of them the result.
    unsafe { call.launch(&kernel, blocks, arguments) }
}

fn warp_tile(tuning: Tuning) -> TileShape {
    TileShape { threads: LANES, ..tuning.tile }
}

/// The combination of this warp's tiles, in lane 0.
#[device]
fn fold_share<S: Source>(
    shape: TileShape,
    reader: &Reader<S>,
    share: Dev<Share>,
    may_reorder: bool,
    op: &impl Fn(Dev<S::Item>, Dev<S::Item>) -> Dev<S::Item>,
) -> Dev<S::Item> {
    let own = block::index() * block::warps() + warp::index();
    let mut next = own as u64 * share.spacing;
    let end = if own < share.warps { reader.tiles(shape).min(next + share.rounds * share.step) } else { 0 };
    let mut total = Maybe::none(S::Item::zeroed().constant());
    while next < end {
        let part = reader.read(&reader.tile(shape, next), |tile, items| {
            if may_reorder { fold_own(tile, 0, &items, op) } else { fold_in_order(tile, &items, op) }
        });
        total = total.then_maybe(part, op);
        next += share.step;
    }
    if may_reorder { fold_lanes(total, op).value } else { total.value }
}

/// The combination of the real items of a warp's tile, in lane 0.
#[device]
pub fn fold_tile<V: Traced + Copy>(
    tile: &Tile,
    items: &[V],
    may_reorder: bool,
    op: &impl Fn(V, V) -> V,
) -> V {
    if may_reorder {
        fold_lanes(fold_own(tile, 0, items, op), op).value
    } else {
        fold_in_order(tile, items, op).value
    }
}

/// The combination of the real ones of this thread's `items`, which start at its item number `first`.
#[device]
fn fold_own<V: Traced + Copy>(tile: &Tile, first: u32, items: &[V], op: &impl Fn(V, V) -> V) -> Maybe<V> {
    let later = (first + 1..).zip(&items[1..]);
    let value =
        later.fold(items[0], |total, (item, &next)| if tile.is_real(item) { op(total, next) } else { total });
    Maybe { value, present: tile.is_real(first) }
}

/// The combination of the lanes' values, in lane 0. Those that are present come first.
#[device]
fn fold_lanes<V: Traced + Copy>(own: Maybe<V>, op: &impl Fn(V, V) -> V) -> Maybe<V> {
    let lanes = match own.present.as_constant() {
        Some(true) => Val::new(LANES),
        _ => warp::ballot(own.present).count_ones(),
    };
    Maybe { value: warp::reduce(own.value, lanes, op), present: own.present & (warp::lane() == 0) }
}

/// The combination of a whole tile, row after row, in lane 0.
#[device]
fn fold_in_order<V: Traced + Copy>(tile: &Tile, items: &[V], op: &impl Fn(V, V) -> V) -> Maybe<V> {
    let width = tile.shape().width;
    let rows = (0..).zip(items.chunks(width as usize));
    let mut totals = rows.map(|(row, pack)| fold_lanes(fold_own(tile, row * width, pack, op), op));
    let first = totals.next().unwrap_or(Maybe::none(items[0]));
    let value = totals.fold(first.value, |total, row| if row.present { op(total, row.value) } else { total });
    Maybe { value, ..first }
}

/// Combines what thread 0 of each block holds, in order, and has one thread `deliver` that.
#[device]
fn combine_blocks<T: Element>(
    own_total: Dev<T>,
    totals: Ptr<T>,
    arrivals: Ptr<u32>,
    op: &impl Fn(Dev<T>, Dev<T>) -> Dev<T>,
    deliver: impl Fn(Dev<T>),
) {
    let (is_first, blocks) = (thread::index() == 0, block::count());
    let mut total = own_total;
    let mut delivers = is_first;
    if blocks > 1 {
        if is_first {
            totals.at(block::index()).store(own_total);
        }
        if block::is_last_to_arrive(arrivals) {
            let each = (blocks + (block::threads() - 1)) / block::threads();
            let mut next = thread::index() * each;
            let end = blocks.min(next + each);
            total = totals.at(next.min(blocks - 1)).load();
            while next + 1 < end {
                next += 1;
                total = op(total, totals.at(next).load());
            }
            total = block::reduce(total, (blocks + each - 1) / each, op);
        } else {
            delivers = false;
        }
    }
    if delivers {
        deliver(total);
    }
}
