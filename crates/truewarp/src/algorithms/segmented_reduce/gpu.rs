//! One launch. Each warp works through its [`Share`] alone: it folds the tiles in which no segment ends, and scans
//! the others. Only its first segment needs anything from earlier warps, which one look-back brings at the end.

use crate::algorithms::reduce::gpu::fold_tile;
use crate::erased::{AnyOp, AnySource, Input, Reader};
use crate::fault::{self, Code};
use crate::gpu::{AnyParameter, Call, LookBackArgument, ReportingLookBack};
use crate::kernel::erased::Erased;
use crate::kernel::warp::{self, LANES};
use crate::kernel::{
    Dev, DevicePtr, LookBack, Maybe, Ordering, Ptr, Scope, Shared, Tile, Val, block, device, shared,
};
use crate::kernel_parts::{Share, heads_of, join_runs, leading_lanes, scan_runs};
use crate::tuning::{Policy, Tuning, Workload};
use crate::{Element, Result};

const POLICY: Policy = Policy::named("segmented_reduce");

/// For items that are larger than what is loaded for them, as with an index. They would spill under the other's bound.
const WIDENED: Policy = Policy::named("segmented_reduce_widened");

const PAUSE_NANOSECONDS: u32 = 100;

#[derive(Clone, Copy, Element)]
struct Arguments {
    items: Input,
    offsets: Input,
    output: DevicePtr<u8>,
    look_back: LookBackArgument,
}

/// There are at least two offsets, which are `u64`. `finish` takes a [`SegmentTotal`](super::SegmentTotal).
pub unsafe fn reduce(
    call: &Call,
    (items, len): (&dyn AnySource, usize),
    (offsets, offsets_len): (&dyn AnySource, usize),
    op: &dyn AnyOp,
    finish: &dyn AnyOp,
    output: u64,
) -> Result<()> {
    let (size, parameters): (_, [&dyn AnyParameter; 4]) = (items.size(), [items, offsets, op, finish]);
    let policy = if size.item.bytes > size.loaded.max(4) { &WIDENED } else { &POLICY };
    let tuning = call.tuning(policy, Workload::streamed(size, len));
    let kernel = call.erased_kernel(
        "segmented_reduce",
        tuning,
        &parameters,
        &|tuning, arguments: Dev<Arguments>, values| {
            let (reader, result) = (Reader::new(items, values[0], arguments.items), finish.output());
            let look_back =
                ReportingLookBack::new(arguments.look_back, PAUSE_NANOSECONDS, reader.fault_word());
            reduce_share(
                tuning,
                reader,
                Reader::new(offsets, values[1], arguments.offsets),
                look_back,
                op.is_commutative(),
                &|a, b| op.trace(values[2], &[a, b]),
                &|segment, outcome| {
                    result
                        .array(arguments.output)
                        .at(segment)
                        .store(finish.trace(values[3], &[Erased::new(outcome)]));
                },
            );
        },
    )?;
    let (tile, blocks) = (kernel.tuning.tile, Share::blocks(call, kernel.tuning, len, offsets_len - 1));
    let (items, offsets) = (call.input(items, len, tile), call.input(offsets, offsets_len, tile));
    // Two flags travel with each total.
    call.with_look_back((size.item.words as usize + 2) * LookBack::words::<u32>(blocks), |look_back| {
        let arguments = Arguments { items, offsets, output: DevicePtr::new(output), look_back };
        // SAFETY: whatever the offsets, each segment is written by one warp, and only items below `len` are read.
        unsafe { call.launch_erased(&kernel, blocks, arguments, &parameters) }
    })
}

#[device]
fn reduce_share(
    tuning: Tuning,
    reader: Reader,
    offsets: Reader,
    look_back: ReportingLookBack,
    may_reorder: bool,
    op: &impl Fn(Erased, Erased) -> Erased,
    deliver: &impl Fn(Val<u64>, (Erased, Val<bool>, Val<u64>)),
) {
    let (layout, offset) = (reader.source().item(), |number| offsets.item(number).typed::<u64>());
    let (shape, lane, segments) = (Share::tile(tuning), warp::lane(), offsets.len() - 1);
    let scanned = layout.shared(tuning.tile.items()).at(warp::index() * shape.items());
    let heads =
        shared::<u32>(tuning.tile.items() / u32::BITS).at(warp::index() * (shape.items() / u32::BITS));

    let first = offset(Val::new(0)).min(reader.len());
    let bounds = (first, offset(segments).clamp(first, reader.len()));
    let share = Share::of_warp(bounds, segments, |segment| offset(segment + 1));
    // Gives each lane the end of one segment, from this one on. Bad offsets too end within the share.
    let ends_from = |segment: Val<u64>| {
        let own = segment + lane as u64;
        let end = offset((own + 1).min(segments));
        if own < share.end_segment { end.min(share.end_item) } else { u64::MAX }
    };

    let nothing = Maybe::none(layout.zeroed());
    let (mut segment, mut ends) = (share.first_segment, ends_from(share.first_segment));
    // What the segment in progress has before `position`, and what the share's first segment has in the share.
    let (mut position, mut carry, mut of_first) = (share.first_item, nothing, nothing);
    loop {
        let index = position / u64::from(shape.items());
        let start = index * u64::from(shape.items());
        let stop = (start + u64::from(shape.items())).min(share.end_item);
        if position < stop {
            let tile = Tile::new(shape, index, share.end_item);
            let items = reader.load(&tile);
            let total = if (position == start) & tile.is_full() & (leading_lanes(ends <= stop) == 0) {
                carry.then(warp::shuffle(fold_tile(&tile.padded(), &items, may_reorder, op), 0), op)
            } else {
                let heads = heads_of(&tile, find_heads(&tile, heads, position, (segment, ends), &ends_from));
                let scan = scan_runs(shape, &items, &heads, carry, op);
                for (row, pack) in (0..).zip(scan.through.chunks(shape.width as usize)) {
                    scanned.at(tile.offset(row * shape.width)).store_pack(pack);
                }
                warp::barrier();
                scanned.at(tile.len() - 1).load()
            };
            carry = Maybe::some(total);
        }
        loop {
            let ended = leading_lanes(ends <= stop);
            if ended == 0 {
                break;
            }
            if lane < ended {
                let own = segment + lane as u64;
                let (begin, end) = (offset(own), offset(own + 1));
                if (begin > end) | (end > reader.len()) {
                    fault::raise(reader.fault_word(), Code::BadOffset, own + (begin <= reader.len()) as u64);
                }
                let present = ends > begin.max(position);
                let value =
                    if present { scanned.at((ends - start) as u32 - 1).load() } else { nothing.value };
                if own == share.first_segment {
                    of_first = Maybe { value, present };
                } else {
                    deliver(own, (value, present, begin));
                }
            }
            carry = carry.filter(warp::shuffle(ends, ended - 1) < stop);
            segment += ended as u64;
            ends = ends_from(segment);
        }
        position = stop;
        if position == share.end_item {
            break;
        }
    }

    let join = |a, b| join_runs(a, b, &|a: Maybe<_>, b| a.then_maybe(b, op));
    let has_segment = share.first_segment < share.end_segment;
    let before = block::scan_warps((carry, has_segment), block::warps(), join, |total| {
        look_back.totals_before(total, join)
    });
    if has_segment & (lane == 0) {
        let total = before.value.0.filter(before.present).then_maybe(of_first, op);
        deliver(share.first_segment, (total.value, total.present, offset(share.first_segment)));
    }
}

/// For each of this thread's items, whether it follows the end of a segment, or is where the share starts within the
/// tile. `ends` are those from `segment` on. The warp meets in `heads`, a bit for each item.
#[device]
fn find_heads(
    tile: &Tile,
    heads: Ptr<u32, Shared>,
    position: Val<u64>,
    (mut segment, mut ends): (Val<u64>, Val<u64>),
    ends_from: &impl Fn(Val<u64>) -> Val<u64>,
) -> Vec<Val<bool>> {
    let (shape, stop) = (tile.shape(), tile.start() + tile.len() as u64);
    let (words, skipped) = (shape.items() / u32::BITS, (position - tile.start()) as u32);
    for word in (0..words).step_by(LANES as usize).map(|first| warp::lane() + first) {
        if word < words {
            heads.at(word).store((((skipped > 0) & (skipped / u32::BITS == word)) as u32) << skipped);
        }
    }
    warp::barrier();
    loop {
        if (position <= ends) & (ends < stop) {
            let offset = (ends - tile.start()) as u32;
            heads.at(offset / u32::BITS).fetch_or(1u32 << offset, Ordering::Relaxed, Scope::Block);
        }
        if !warp::all(ends <= stop) {
            break;
        }
        segment += u64::from(LANES);
        ends = ends_from(segment);
    }
    warp::barrier();
    let of_row = |row| {
        let offset = tile.offset(row * shape.width);
        let bits = heads.at(offset / u32::BITS).load() >> offset;
        (0..shape.width).map(move |item| bits & (1 << item) != 0)
    };
    (0..shape.rows).flat_map(of_row).collect()
}
