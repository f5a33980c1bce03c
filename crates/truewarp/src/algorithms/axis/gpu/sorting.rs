//! Chooses the kernel for a sort or a top-k, by an estimate of the instructions that each would take.

use super::block_top::{self, Stage};
use super::line_sort::{Extent, ItemOutput, LineSort};
use super::plain::array_of;
use super::{block_sort, long_sort, network, radix_top};
use crate::algorithms::lines::Lines;
use crate::erased::{AnySource, AnyStorage};
use crate::gpu::Call;
use crate::kernel::DevicePtr;
use crate::{Order, Result};

/// The longest segment that a sorting network takes. A longer one would hold up the rest of its warp.
const LONGEST_IN_NETWORK: usize = 4096;

/// A block of a top-k counts its items in 32 bits.
const MAX_PART: usize = 1 << 30;

/// The instructions that a block of a top-k takes however short its line is.
const BLOCK_COST: usize = 100_000;

/// A second stage of a top-k pays only for parts of this size, of which it keeps at most one item in so many.
const MIN_PART_BYTES: usize = 128 << 10;
const MIN_REDUCTION: usize = 32;

/// A line is sorted whole unless it has this many times as many items as results.
const MIN_SELECTED_LINE: usize = 2;

/// A block holds a thread's share of these in registers while it moves them.
const MAX_MOVED_BYTES: usize = 16;

/// What a sort of plain items writes, and at which address.
#[derive(Clone, Copy)]
pub(crate) enum SortOutput {
    /// The items, with equal ones in their first order.
    Stable(u64),
    /// The items, with equal ones in any order.
    Unstable(u64),
    /// The `u64` position in its line of each item of the stable sort.
    Indices(u64),
}

/// Sorts lines of plain items, which are not empty.
///
/// # Safety
///
/// The source and the output hold the lines, and are apart.
pub(crate) unsafe fn sort(
    call: &Call,
    source: &dyn AnySource,
    lines: Lines,
    order: Order,
    to: SortOutput,
) -> Result<()> {
    // SAFETY: passed on to the caller.
    unsafe {
        if !sort_if_short(call, source, lines, order, to)? {
            call.compiling_together(&|| long_sort::sort(call, source, lines, order, to))?;
        }
    }
    Ok(())
}

/// As [`sort`], if one block can sort a line. Then the output may be the source.
///
/// # Safety
///
/// The source and the output hold the lines.
pub(crate) unsafe fn sort_if_short(
    call: &Call,
    source: &dyn AnySource,
    lines: Lines,
    order: Order,
    to: SortOutput,
) -> Result<bool> {
    let task = LineSort {
        keys: source,
        order,
        extent: Extent::Lines(lines),
        k: lines.len,
        items: ItemOutput::Nowhere,
        indices: None,
    };
    let kind = task.ranking().kind;
    // SAFETY: passed on to the caller.
    unsafe {
        match to {
            // Equal floats can differ in their bits.
            SortOutput::Stable(to) if kind.is_float() => run_if_cheaper(
                call,
                LineSort { items: ItemOutput::Moved(source, &*array_of(kind, to)), ..task },
                lines.len,
                usize::MAX,
            ),
            SortOutput::Stable(to) | SortOutput::Unstable(to) => {
                run_if_cheaper(call, LineSort { items: ItemOutput::Keys(to), ..task }, lines.len, usize::MAX)
            }
            SortOutput::Indices(to) => {
                run_if_cheaper(call, LineSort { indices: Some(to), ..task }, lines.len, usize::MAX)
            }
        }
    }
}

/// Sorts one line of any items stably by their unsigned `keys`, if one block can.
///
/// # Safety
///
/// All three hold `len` items, at least one. The output may be the source.
pub(crate) unsafe fn sort_by_key_if_short(
    call: &Call,
    keys: &dyn AnySource,
    (items, output): (&dyn AnySource, &dyn AnyStorage),
    len: usize,
) -> Result<bool> {
    let extent = Extent::Lines(Lines::one(len));
    let task = LineSort {
        keys,
        order: Order::Ascending,
        extent,
        k: len,
        items: ItemOutput::Moved(items, output),
        indices: None,
    };
    // SAFETY: passed on to the caller.
    Ok(items.size().item.bytes <= MAX_MOVED_BYTES && unsafe { run_if_cheaper(call, task, len, usize::MAX)? })
}

/// Runs the task in a sorting network or a block's radix sort, if either costs less than `other`.
///
/// # Safety
///
/// The task's sources hold its lines of `len` items, and its outputs `k` items for each.
unsafe fn run_if_cheaper(call: &Call, task: LineSort, len: usize, other: usize) -> Result<bool> {
    let (network, radix) = (
        network::plan(call, &task, len, len).filter(|_| len <= MAX_PART),
        block_sort::plan(call, &task, len),
    );
    // A network has at most 256 threads for a line, which cannot keep a multiprocessor busy.
    let weight = if task.lines() <= call.multiprocessors() { 2 } else { 1 };
    let network_cost = network.map_or(usize::MAX, |plan| plan.cost.saturating_mul(weight));
    let radix_cost = radix.map_or(usize::MAX, |plan| plan.cost);
    // SAFETY: passed on to the caller.
    unsafe {
        match (network, radix) {
            (Some(plan), _) if network_cost <= radix_cost && network_cost < other => {
                network::run(call, task, plan)?
            }
            (_, Some(plan)) if radix_cost < other => block_sort::run(call, task, plan)?,
            _ => return Ok(false),
        }
    }
    Ok(true)
}

/// The addresses of a top-k's values and indices.
pub(crate) type Outputs = (u64, u64);

/// The first `k` of each line of plain items, from one to all of them, with their positions.
///
/// # Safety
///
/// The source holds the lines, and each output `k` items for each. All three are apart.
pub(crate) unsafe fn top_k(
    call: &Call,
    source: &dyn AnySource,
    lines: Lines,
    k: usize,
    order: Order,
    to: Outputs,
) -> Result<()> {
    // SAFETY: passed on to the caller.
    call.compiling_together(&|| unsafe {
        let values = values_at(source, to);
        let task = top_task(source, Extent::Lines(lines), k, order, &*values, to);
        if top_k_if_few(call, source, lines, k, order, to)?
            || (lines.len >= MIN_SELECTED_LINE * k && by_radix(call, task, lines.len)?)
        {
            return Ok(());
        }
        long_sort::first_of_sorted(call, source, lines, k, order, Some(to.0), to.1)
    })
}

fn values_at(source: &dyn AnySource, to: Outputs) -> Box<dyn AnyStorage> {
    array_of(source.size().item.kind.expect("the items are plain"), to.0)
}

fn top_task<'a>(
    keys: &'a dyn AnySource,
    extent: Extent<'a>,
    k: usize,
    order: Order,
    values: &'a dyn AnyStorage,
    to: Outputs,
) -> LineSort<'a> {
    LineSort { keys, order, extent, k, items: ItemOutput::Moved(keys, values), indices: Some(to.1) }
}

/// Selects before it sorts, unless `k` or the longest line is too long for that.
///
/// # Safety
///
/// As for [`top_k`], and the task moves its keys.
unsafe fn by_radix(call: &Call, task: LineSort, longest: usize) -> Result<bool> {
    let fits = u32::try_from(longest.max(task.k)).is_ok();
    // SAFETY: passed on to the caller.
    fits.then(|| unsafe { radix_top::run(call, task, longest) }).transpose().map(|done| done.is_some())
}

/// As [`top_k`], unless `k` is so large that a caller may have a better way.
///
/// # Safety
///
/// As for that.
pub(crate) unsafe fn top_k_if_few(
    call: &Call,
    source: &dyn AnySource,
    lines: Lines,
    k: usize,
    order: Order,
    to: Outputs,
) -> Result<bool> {
    let values = values_at(source, to);
    let task = top_task(source, Extent::Lines(lines), k, order, &*values, to);
    // A strided item costs the read of a whole sector.
    let (per_item, ordering) = (
        if task.is_strided() { 40 } else { 5 },
        if k > 200 { 250 * k.next_power_of_two() } else { 8 * k * k },
    );
    let streaming = block_top::Shape::new(call, &task, lines.len, lines.count())
        // With a quarter of the line to keep, selecting first saves nothing.
        .filter(|_| lines.len >= 4 * k)
        .map(|_| lines.len.saturating_mul(per_item).saturating_add(BLOCK_COST + ordering));
    // SAFETY: passed on to the caller.
    unsafe {
        Ok(run_if_cheaper(call, task, lines.len, streaming.unwrap_or(usize::MAX))?
            || (radix_top::beats_blocks(&task, lines) && by_radix(call, task, lines.len)?)
            || in_stages(call, task, lines.len, lines.inner)?)
    }
}

/// As [`top_k`], for segments, which are padded if they have fewer items. It may refuse 2^32 items or more.
///
/// # Safety
///
/// The source holds `items`, and there is one more offset than `count`, which is not zero. Each output has `k` items
/// for each segment, at least one.
pub(crate) unsafe fn top_k_of_segments(
    call: &Call,
    (source, items): (&dyn AnySource, usize),
    (offsets, count): (&dyn AnySource, usize),
    k: usize,
    order: Order,
    to: Outputs,
) -> Result<bool> {
    let values = values_at(source, to);
    let task = top_task(source, Extent::Segments { offsets, count, items }, k, order, &*values, to);
    let (mean, probes) = (items / count, items.div_ceil(LONGEST_IN_NETWORK));
    let short = network::plan(call, &task, mean, LONGEST_IN_NETWORK)
        .filter(|plan| plan.cost < BLOCK_COST && items <= MAX_PART);
    // SAFETY: passed on to the caller. The second launch replaces the padding that the first gave long segments.
    unsafe {
        let Some((short, long)) =
            short.zip(block_top::Shape::new(call, &task, 16 * LONGEST_IN_NETWORK, probes))
        else {
            return Ok(in_stages(call, task, mean, 1)?
                || call.compiling_together(&|| by_radix(call, task, items))?);
        };
        network::run(call, task, short)?;
        if items > LONGEST_IN_NETWORK {
            let stage = Stage { shortest: LONGEST_IN_NETWORK as u64, ..last_stage(1, DevicePtr::new(0)) };
            block_top::run(call, task, long, stage, probes)?;
        }
    }
    Ok(true)
}

fn last_stage(inner: usize, origins: DevicePtr<u64>) -> Stage {
    Stage { parts: 1, output_inner: inner as u64, origins, padding: 0, shortest: 0 }
}

/// Cuts lines of about `len` items into parts where they are too few to fill the GPU. The parts' results, side by
/// side, are then the lines of the next stage: they keep equal items in order.
///
/// # Safety
///
/// As for [`top_k`], and the task moves its keys.
unsafe fn in_stages(call: &Call, task: LineSort, len: usize, inner: usize) -> Result<bool> {
    let (lines, k, ranking) = (task.lines(), task.k, task.ranking());
    let mut longest = if let Extent::Segments { items, .. } = task.extent { items } else { len };
    let (mut len, mut origins, mut earlier) = (len, DevicePtr::new(0), None::<Box<dyn AnyStorage>>);
    loop {
        let keys = earlier.as_deref().map_or(task.keys, |earlier| earlier);
        let extent = if earlier.is_some() {
            Extent::Lines(Lines { outer: lines, len, inner: 1 })
        } else {
            task.extent
        };
        let bytes = len.saturating_mul(if earlier.is_none() && task.is_strided() {
            32
        } else {
            keys.size().loaded.max(4)
        });
        let filling = 2 * call.multiprocessors() / lines;
        // A stage that sorts many winners takes as long as to read several parts, so a third one is to be avoided.
        let small_parts = bytes / MIN_PART_BYTES;
        let worthwhile = (small_parts / (k / 256).clamp(1, 4))
            .max(small_parts.min(MIN_REDUCTION))
            .min(len / (MIN_REDUCTION * k));
        let parts = if filling < 3 { 1 } else { filling.min(worthwhile) };
        let parts = (if parts < 3 { 1 } else { parts }).max(longest.div_ceil(MAX_PART));
        let ItemOutput::Moved(_, values) = task.items else { unreachable!("a top-k moves its keys") };
        let own = LineSort { keys, extent, items: ItemOutput::Moved(keys, values), ..task };
        let Some(shape) = block_top::Shape::new(call, &own, len / parts, lines * parts) else {
            return Ok(false);
        };
        if parts == 1 {
            // SAFETY: passed on to the caller. An earlier stage wrote all that this one reads.
            return unsafe { block_top::run(call, own, shape, last_stage(inner, origins), lines) }
                .map(|()| true);
        }
        let (results, indices) =
            (values.scratch(call, lines * parts * k)?, call.scratch::<u64>(lines * parts * k)?);
        let own =
            LineSort { items: ItemOutput::Moved(keys, &*results), indices: Some(indices.address()), ..own };
        let stage = Stage {
            parts: parts as u32,
            output_inner: 1,
            origins,
            padding: ranking.last_bits(),
            shortest: 0,
        };
        // SAFETY: as above, and the scratch has `k` items for each part.
        unsafe { block_top::run(call, own, shape, stage, lines * parts)? };
        (len, longest, origins, earlier) = (parts * k, parts * k, indices, Some(results));
    }
}
