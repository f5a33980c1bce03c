//! Reducing rows, in one launch. A team of lanes takes a short row, and several warps a longer one. Where there are
//! too few rows to fill the GPU, each is cut into parts for several blocks, of which the last to finish combines them.

use super::reduction::{self, LineReduction, Reducer, Totals, checked_parts, fold_strided};
use super::{RESIDENT_THREADS, THREADS};
use crate::erased::AnyReader;
use crate::gpu::{Call, Variant, VariantKey};
use crate::kernel::erased::Erased;
use crate::kernel::warp::{self, LANES};
use crate::kernel::{BlockShape, Dev, DevicePtr, Maybe, Shared, Val, block, device, select, shared, thread};
use crate::tuning::width_for;
use crate::{Element, Result};

const WARPS: u32 = THREADS / LANES;

/// What a lane loads before it combines anything.
const WORDS_IN_FLIGHT: u32 = 16;

/// The blocks for each multiprocessor that few rows are cut into.
const FILLING_BLOCKS: usize = 4;

/// A modest number of very long rows is cut into parts of this many rounds, so that the last wave is a short one.
const ROUNDS_OF_A_PART: usize = 16;

/// Rows from this many packs on are read in packs even if they do not start with one.
const MIN_PACKS_TO_PEEL: usize = 64;

/// A lane that reads its packs twice has about this many if it can, so that they stay in the cache.
const MAX_PACKS_TO_REREAD: usize = 8;

#[derive(Clone, Copy)]
struct Shape {
    /// Those that read one stretch of a row together.
    lanes: u32,
    width: u32,
    /// The packs that a lane has in flight.
    unroll: u32,
    is_aligned: bool,
    /// Whether a row may have items before its first whole pack, or after its last.
    peels: bool,
    has_parts: bool,
    form: u32,
}

impl Variant for Shape {
    fn key(self) -> VariantKey {
        let Shape { lanes, width, unroll, is_aligned, peels, has_parts, form } = self;
        [lanes, width, unroll, is_aligned.into(), peels.into(), has_parts.into(), form, 0]
    }

    fn block(self) -> BlockShape {
        THREADS.into()
    }

    fn smaller(self, _: bool) -> Option<Shape> {
        (self.unroll > 1).then_some(Shape { unroll: self.unroll / 2, ..self })
    }
}

#[derive(Clone, Copy, Element)]
struct Split {
    /// The warps that share a row or its part: a power of two.
    warps: u32,
    parts: u32,
    /// The packs of each team.
    stretch: u32,
    partials: DevicePtr<u32>,
    arrivals: DevicePtr<u32>,
}

/// Says whether it took the job, which it does unless that maps and its rows are cut into parts.
///
/// # Safety
///
/// As for [`reduction::reduce`], and the lines are rows.
pub unsafe fn run(call: &Call, job: LineReduction) -> Result<bool> {
    let (rows, len, size) = (job.lines.outer, job.lines.len, job.source.size());
    let widest = width_for(size.widest).min(1 << (64 / size.item.words.max(1)).max(1).ilog2());
    let peels = job.may_reorder()
        && !len.is_multiple_of(widest as usize)
        && len >= MIN_PACKS_TO_PEEL * widest as usize;
    let width = if peels { widest } else { widest.min(1 << len.trailing_zeros().min(8)) };
    let unroll = (WORDS_IN_FLIGHT / (width * (size.loaded as u32).div_ceil(4)).clamp(2, 16))
        .max(4)
        .min((64 / (width * size.item.words.max(1))).max(1));

    let packs = len / width as usize;
    let mut threads = packs.div_ceil(unroll as usize).next_power_of_two().min(THREADS as usize) as u32;
    // With rows to spare, a warp does better to loop than to meet other warps.
    let fewest = job.mapped.map_or(0, |_| packs / MAX_PACKS_TO_REREAD).max(LANES as usize);
    while threads as usize > fewest
        && rows * threads as usize >= 2 * RESIDENT_THREADS * call.multiprocessors()
    {
        threads /= 2;
    }
    let lanes = if peels { LANES } else { threads.min(LANES) };
    let (warps, rounds) = (threads.div_ceil(LANES), packs.div_ceil((THREADS * unroll) as usize));
    let filling = (FILLING_BLOCKS * call.multiprocessors() / rows).min(rounds / 2);
    let wanted = if filling <= 1 && rows < 32 * call.multiprocessors() {
        (rounds / ROUNDS_OF_A_PART).min(8)
    } else {
        filling
    };
    let parts = checked_parts(if threads == THREADS { wanted.max(1) } else { 1 }, len, rows)?;
    if parts > 1 && job.mapped.is_some() {
        return Ok(false);
    }
    let warps = if parts > 1 { WARPS } else { warps };

    let is_aligned = job.source.is_aligned(width) && (job.mapped.is_none() || job.are_outputs_aligned(width));
    let shape = Shape { lanes, width, unroll, is_aligned, peels, has_parts: parts > 1, form: job.form() };
    let parameters = job.parameters();
    let kernel =
        call.erased_kernel("reduce_rows", shape, &parameters, &|shape, (arguments, split), values| {
            reduce_rows(shape, &Reducer::new(job, arguments, values), split);
        })?;
    let stretch = packs.div_ceil(parts * warps as usize).next_multiple_of(lanes as usize) as u32;
    let partials = if parts > 1 {
        call.scratch(rows * parts * (job.total_words() as usize + 1))?
    } else {
        DevicePtr::new(0)
    };
    let split = Split { warps, parts: parts as u32, stretch, partials, arrivals: call.queue().arrivals() };
    let blocks = (rows * parts).div_ceil((THREADS / (lanes * warps)) as usize);
    // SAFETY: each part has its own partial total, and one thread writes a row's result.
    unsafe {
        call.launch_erased::<(reduction::Arguments, Split), _>(
            &kernel,
            blocks,
            (job.arguments(call), split),
            &parameters,
        )?;
    }
    Ok(true)
}

#[device]
fn reduce_rows(shape: Shape, reducer: &Reducer, split: Dev<Split>) {
    let (rows, len) = (reducer.arguments.outer, reducer.arguments.len);
    let warps = if shape.lanes < LANES {
        Val::new(1)
    } else if shape.has_parts {
        Val::new(WARPS)
    } else {
        split.warps
    };
    let team = thread::global_index() / u64::from(shape.lanes);
    let (row, part) = match shape.has_parts {
        true => ((block::index() / split.parts) as u64, block::index() % split.parts),
        false => (team >> warps.trailing_zeros(), Val::new(0)),
    };
    let (start, member) = (row.min(rows - 1) * len, team as u32 & (warps - 1));

    let slots = Totals::<Shared> {
        words: shared(WARPS * Totals::<Shared>::words_of(reducer.none(1))),
        count: Val::new(WARPS),
        like: reducer.none(1),
    };
    let deliver = |total: Maybe<Erased>| {
        if (thread::index() & (warps * shape.lanes - 1) == 0) & (row < rows) {
            reducer.deliver(&[total.value], row, (start, Val::new(1)), false);
        }
    };
    let own = fold_stretch(shape, reducer, start, part * warps + member, split.stretch);
    let total = if shape.lanes < LANES { own } else { combine_warps(reducer, slots, own, warps) };
    if shape.has_parts {
        let partials = Totals { words: split.partials, count: block::count(), like: total };
        if thread::index() == 0 {
            partials.store(block::index(), total);
        }
        if block::is_last_of(split.parts, split.arrivals.at(row)) {
            let each = (split.parts + (THREADS - 1)) / THREADS;
            let (mut next, mut total) = (thread::index() * each, reducer.none(1));
            while next < split.parts.min((thread::index() + 1) * each) {
                total = total.then_maybe(partials.load(row as u32 * split.parts + next), |a, b| {
                    reducer.combine(a, b, false)
                });
                next += 1;
            }
            deliver(combine_warps(reducer, slots, combine_lanes(reducer, total, LANES), warps));
        }
    } else if let Some(items) = reducer.mapped() {
        let total = share_total(shape, slots, total, warps);
        if row < rows {
            map_row(shape, reducer, (items, start), total, warps * shape.lanes);
        }
    } else {
        deliver(total);
    }
}

/// Gives the total of a row's first thread to all its threads.
#[device]
fn share_total(shape: Shape, slots: Totals<Shared>, total: Maybe<Erased>, warps: Val<u32>) -> Erased {
    if warps > 1 {
        let first = warp::index() & !(warps - 1);
        // The first warp has read the others' slots.
        warp::barrier();
        if thread::index() == first * LANES {
            slots.store(first, total);
        }
        block::barrier();
        slots.load(first).value
    } else {
        warp::shuffle(total.value, warp::lane() & !(shape.lanes - 1))
    }
}

/// The `threads` of the row at `start` read it again, and write a result for each item.
#[device]
fn map_row(
    shape: Shape,
    reducer: &Reducer,
    (items, start): (AnyReader, Val<u64>),
    total: Erased,
    threads: Val<u32>,
) {
    let width = if shape.peels { 1 } else { shape.width };
    let (packs, index_of) =
        (reducer.arguments.len as u32 / width, |pack: Val<u32>| start + (pack * width) as u64);
    let mut next = thread::index() & (threads - 1);
    while next < packs {
        let own: Vec<_> = (0..shape.unroll).map(|row| next + threads * row).collect();
        // Clamped, not skipped: loads without branches can all be in flight at once.
        let load = |pack: &Val<u32>| items.pack(index_of(pack.min(packs - 1)), width, shape.is_aligned);
        for (&pack, items) in own.iter().zip(own.iter().map(load).collect::<Vec<_>>()) {
            if pack < packs {
                reducer.deliver_mapped(&items, total, index_of(pack), shape.is_aligned);
            }
        }
        next += threads * shape.unroll;
    }
}

/// The total of stretch number `number` of the row at `start`, in the team's first lane.
#[device]
fn fold_stretch(
    shape: Shape,
    reducer: &Reducer,
    start: Val<u64>,
    number: Val<u32>,
    stretch: Val<u32>,
) -> Maybe<Erased> {
    let (len, width, lane) = (reducer.arguments.len, u64::from(shape.width), thread::index() % shape.lanes);
    // Packs are counted in the whole array, so a total does not depend on where that lies in memory.
    let head = if shape.peels { start.wrapping_neg() % width } else { Val::new(0) };
    let (packs, skipped) = ((len - head) / width, number as u64 * stretch as u64);
    let (end, position) = (packs.saturating_sub(skipped).min(stretch as u64) as u32, head + skipped * width);
    let (reader, then) = (reducer.reader.skipping(start + position), |a, b| reducer.combine(a, b, true));
    let load = |pack: Val<u32>| {
        let offset = pack as u64 * width;
        let items = (0u64..).zip(reader.pack(offset, shape.width, shape.is_aligned));
        let totals: Vec<_> =
            items.map(|(index, item)| reducer.start(item, position + offset + index)).collect();
        totals[1..].iter().fold(totals[0], |total, &next| then(total, next))
    };
    if reducer.may_reorder() || shape.lanes == 1 {
        let whole =
            fold_strided(reducer.none(1), (lane, end, Val::new(shape.lanes)), shape.unroll, &load, &then);
        let edge = match shape.peels {
            true => {
                // The first half of the warp takes the items before the packs, and the second those after.
                let own =
                    select(lane < LANES / 2, lane as u64, head + packs * width + (lane - LANES / 2) as u64);
                let present = (number == 0) & (own < select(lane < LANES / 2, head, len));
                let own = own.min(len - 1);
                Maybe { value: reducer.start(reducer.reader.item(start + own), own), present }
            }
            false => reducer.none(1),
        };
        combine_lanes(reducer, whole.then_maybe(edge, |a, b| reducer.combine(a, b, false)), shape.lanes)
    } else {
        let (mut next, mut total) = (0u32, reducer.none(1));
        // Every team of a warp has the same number of packs.
        while next < end {
            let packs: Vec<_> = (0..shape.unroll).map(|row| next + row * shape.lanes + lane).collect();
            let loaded: Vec<_> = packs
                .iter()
                .map(|&pack| Maybe { value: load(pack.min(end - 1)), present: pack < end })
                .collect();
            total = loaded.into_iter().fold(total, |total, own| {
                total.then_maybe(combine_lanes(reducer, own, shape.lanes).filter(lane == 0), then)
            });
            next += shape.unroll * shape.lanes;
        }
        total
    }
}

/// Combines the totals of each team of `lanes` in order, in its first lane.
#[device]
fn combine_lanes(reducer: &Reducer, own: Maybe<Erased>, lanes: u32) -> Maybe<Erased> {
    (0..lanes.ilog2()).map(|step| 1u32 << step).fold(own, |total, distance| {
        let later = warp::shuffle_down(total, distance).filter(warp::lane() % (2 * distance) == 0);
        total.then_maybe(later, |a, b| reducer.combine(a, b, false))
    })
}

/// Combines what lane 0 of each of `warps` neighbouring warps holds, in the first of them.
#[device]
fn combine_warps(
    reducer: &Reducer,
    slots: Totals<Shared>,
    own: Maybe<Erased>,
    warps: Val<u32>,
) -> Maybe<Erased> {
    if warps > 1 {
        if warp::lane() == 0 {
            slots.store(warp::index(), own);
        }
        block::barrier();
        if warp::index() & (warps - 1) == 0 {
            let of_warp =
                slots.load(warp::index() + warp::lane().min(warps - 1)).filter(warp::lane() < warps);
            combine_lanes(reducer, of_warp, WARPS)
        } else {
            own
        }
    } else {
        own
    }
}
