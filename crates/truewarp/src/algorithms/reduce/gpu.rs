//! One launch: each warp folds its tiles, each block its warps, and the last block to finish the blocks.

use crate::erased::{AnyOp, AnyReader, AnySource};
use crate::gpu::{AnyParameter, Call};
use crate::kernel::erased::{Array, Erased};
use crate::kernel::warp::{self, LANES};
use crate::kernel::{
    Dev, DevicePtr, Global, Maybe, Ptr, Tile, TileShape, Traced, Val, block, device, thread,
};
use crate::tuning::{Policy, Tuning, Workload};
use crate::{Element, Result};

const POLICY: Policy = Policy::named("reduce");

/// Which warp-sized tiles each warp folds: `first`, `first + step` and so on, `rounds` at most.
#[derive(Clone, Copy, Element)]
struct WarpTiles {
    /// The distance between the first tiles of neighbouring warps.
    spacing: u64,
    step: u64,
    rounds: u64,
    /// The warps that have any tile.
    warps: u32,
}

impl WarpTiles {
    /// Taking turns is kinder to the memory, but only an unbroken run for each warp keeps the order.
    fn new(tiles: usize, max_warps: usize, may_reorder: bool) -> WarpTiles {
        let rounds = tiles.div_ceil(max_warps);
        let warps = tiles.div_ceil(rounds);
        let (spacing, step) = if may_reorder { (1, warps) } else { (rounds, 1) };
        WarpTiles { spacing: spacing as u64, step: step as u64, rounds: rounds as u64, warps: warps as u32 }
    }
}

#[derive(Clone, Copy, Element)]
struct Arguments {
    len: u64,
    is_aligned: bool,
    share: WarpTiles,
    of_blocks: DevicePtr<u8>,
    arrivals: DevicePtr<u32>,
    result: DevicePtr<u8>,
    mirror: DevicePtr<u8>,
    fault_word: DevicePtr<u64>,
}

/// `len` is at least one. The result has a [mirror](Call::mirror).
pub unsafe fn reduce(
    call: &Call,
    source: &dyn AnySource,
    len: usize,
    op: &dyn AnyOp,
    finish: &dyn AnyOp,
    result: u64,
) -> Result<()> {
    let (size, result_bytes, parameters): (_, _, [&dyn AnyParameter; 3]) =
        (source.size(), finish.output_size().bytes, [source, op, finish]);
    let tuning = call.tuning(&POLICY, Workload::streamed(size, len));
    let kernel =
        call.erased_kernel("reduce", tuning, &parameters, &|tuning, arguments: Dev<Arguments>, values| {
            let (reader, share) = (AnyReader::new(source, values[0], arguments.fault_word), arguments.share);
            let combine = |a, b| op.trace(values[1], &[a, b]);
            let total = fold_share(warp_tile(tuning), reader, arguments, op.is_commutative(), &combine);
            let total = block::reduce_warps(total, share.warps - block::index() * block::warps(), combine);
            let deliver = |total| {
                let (result, layout) = (finish.trace(values[2], &[total]), finish.output());
                layout.array(arguments.result).store(result);
                if Call::can_mirror(result_bytes) {
                    layout.array(arguments.mirror).store(result);
                }
            };
            combine_blocks(
                total,
                source.item().array(arguments.of_blocks),
                arguments.arrivals,
                &combine,
                deliver,
            );
        })?;

    let (tile, block_warps) = (warp_tile(kernel.tuning), (kernel.tuning.tile.threads / LANES) as usize);
    let max_blocks = call.multiprocessors() * kernel.tuning.blocks_each() as usize;
    let share =
        WarpTiles::new(len.div_ceil(tile.items() as usize), max_blocks * block_warps, op.is_commutative());
    let blocks = (share.warps as usize).div_ceil(block_warps);
    let arguments = Arguments {
        len: len as u64,
        is_aligned: source.is_aligned(tile.width),
        share,
        of_blocks: if blocks > 1 { call.scratch(blocks * size.item.bytes)? } else { DevicePtr::new(0) },
        arrivals: call.queue().arrivals(),
        result: DevicePtr::new(result),
        mirror: call.mirror(result_bytes),
        fault_word: call.fault_word(),
    };
    // SAFETY: each block writes its own total, and one of them the result.
    unsafe { call.launch_erased(&kernel, blocks, arguments, &parameters) }
}

fn warp_tile(tuning: Tuning) -> TileShape {
    TileShape { threads: LANES, ..tuning.tile }
}

/// The combination of this warp's tiles, in lane 0.
#[device]
fn fold_share(
    shape: TileShape,
    reader: AnyReader,
    arguments: Dev<Arguments>,
    may_reorder: bool,
    op: &impl Fn(Erased, Erased) -> Erased,
) -> Erased {
    let (share, tiles) =
        (arguments.share, (arguments.len + u64::from(shape.items() - 1)) / u64::from(shape.items()));
    let own = block::index() * block::warps() + warp::index();
    let mut next = own as u64 * share.spacing;
    let end = if own < share.warps { tiles.min(next + share.rounds * share.step) } else { 0 };
    let mut total = Maybe::none(reader.source.item().zeroed());
    while next < end {
        let part =
            reader.read(&Tile::new(shape, next, arguments.len), arguments.is_aligned, |tile, items| {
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
fn combine_blocks(
    own_total: Erased,
    totals: Array<Global>,
    arrivals: Ptr<u32>,
    op: &impl Fn(Erased, Erased) -> Erased,
    deliver: impl Fn(Erased),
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
