//! A scatter in a fixed order: sort the items by index, and combine each run into the output.
//!
//! Each warp takes one stretch of the items. A run that starts there is combined into the output as far as it reaches
//! in the stretch. What continues a run of the stretch before becomes one item of a far shorter input, which the next
//! launch treats in the same way. So a long run is spread over many warps, and its parts arrive in order.

use crate::algorithms::destination::Placement;
use crate::algorithms::key_sort;
use crate::algorithms::sort;
use crate::erased::{AnyOp, AnyReader, AnySource, AnyStorage};
use crate::gpu::{AnyParameter, Call};
use crate::kernel::erased::Erased;
use crate::kernel::warp::{self, LANES};
use crate::kernel::{Dev, DevicePtr, Maybe, Val, block, device, select};
use crate::tuning::{Policy, Tuning, Workload};
use crate::{Element, Result};

/// The registers are for the rows that a warp loads at once.
const POLICY: Policy = Policy::named("scatter_runs");

/// A warp takes at least this many items, so that few launches are needed.
const MIN_STRETCH: usize = 256;

/// Writes `pairs` to `output` in a stable order of their `keys`, which `radix` gives too, and which are at most `bins`.
///
/// # Safety
///
/// The sources and the output hold `len` items, at least one, and are apart.
pub unsafe fn sort(
    call: &Call,
    (pairs, keys): (&dyn AnySource, &dyn AnySource),
    len: usize,
    radix: &dyn AnyOp,
    bins: u32,
    output: &dyn AnyStorage,
) -> Result<()> {
    let (bytes, placement) = (bins.max(1).ilog2() as usize / 8 + 1, Placement::Apart);
    let job = key_sort::gpu::Onesweep::of_one_row((pairs, len), (radix, bytes), output, placement);
    // SAFETY: passed on to the caller.
    unsafe { sort::sort_on_gpu(call, job, keys, true) }
}

#[derive(Clone, Copy, Element)]
struct Arguments {
    indices: DevicePtr<u32>,
    len: u64,
    stretch: u64,
    /// The index of the items that are left out.
    none: u32,
    /// For each stretch, the index of the run that it continues, if any.
    continued: DevicePtr<u32>,
    fault_word: DevicePtr<u64>,
}

/// Combines each of `items` into `output` at its one of `indices`, unless that is `none`.
///
/// # Safety
///
/// There are `len` of both, at least one. Other indices lie within the output, and equal ones stand together.
pub unsafe fn fold_runs(
    call: &Call,
    indices: DevicePtr<u32>,
    items: &dyn AnySource,
    len: usize,
    op: &dyn AnyOp,
    output: &dyn AnyStorage,
    none: u32,
) -> Result<()> {
    let tuning = call.tuning(&POLICY, Workload::striped(output.size().item, len));
    let parameters: [&dyn AnyParameter; 4] = [items, op, output, output];
    let kernel = call.erased_kernel("scatter_runs", tuning, &parameters, &|tuning, arguments, values| {
        fold_stretch(tuning, arguments, (items, op, output), values);
    })?;
    let (tile, block_warps) = (kernel.tuning.tile, (kernel.tuning.tile.threads / LANES) as usize);
    let most_warps = call.multiprocessors() * kernel.tuning.blocks_each() as usize * block_warps;
    let stretch = len.div_ceil(most_warps).max(MIN_STRETCH).next_multiple_of(tile.items_per_warp() as usize);
    let warps = len.div_ceil(stretch);
    let (continued, parts) = (call.scratch(warps)?, output.scratch(call, warps)?);
    let arguments = Arguments {
        indices,
        len: len as u64,
        stretch: stretch as u64,
        none,
        continued,
        fault_word: call.fault_word(),
    };
    // SAFETY: an item of the output is changed only by the warp where its run starts, and each warp writes its own part.
    unsafe {
        call.launch_erased(&kernel, warps.div_ceil(block_warps), arguments, &[items, op, output, &*parts])?;
        if warps == 1 {
            return Ok(());
        }
        fold_runs(call, continued.wrapping_add(1), &*parts.skipped(1), warps - 1, op, output, none)
    }
}

/// The `values` are those of the items, the operator, the output, and the parts that continue a run.
#[device]
fn fold_stretch(
    tuning: Tuning,
    arguments: Dev<Arguments>,
    (items, op, output): (&dyn AnySource, &dyn AnyOp, &dyn AnyStorage),
    values: &[Erased],
) {
    let combine = |a, b| op.trace(values[1], &[a, b]);
    let [reader, totals] = [(items, values[0]), (output, values[2])]
        .map(|(source, values)| AnyReader::new(source, values, arguments.fault_word));
    let own = (block::index() * block::warps() + warp::index()) as u64;
    let (start, none, zero) = (own * arguments.stretch, arguments.none, output.item().zeroed());
    let end = (start + arguments.stretch).min(arguments.len);
    if start < end {
        let index_at = |position: Val<u64>| {
            select(position < end, arguments.indices.at(position.min(end - 1)).load(), none)
        };
        let first = index_at(start);
        let continues = (start > 0) & (arguments.indices.at(start.max(1) - 1).load() == first);
        let continued = select(continues, first, none);
        let write_part = |part| output.write(values[3], own, part);
        if warp::lane() == 0 {
            arguments.continued.at(own).store(continued);
            if continued == none {
                write_part(zero);
            }
        }

        let (mut position, mut open) = (start, (none, zero));
        while position < end {
            let places = (0..tuning.tile.rows).map(|row| position + (warp::lane() + row * LANES) as u64);
            let load =
                |place: Val<u64>| (index_at(place), index_at(place + 1), reader.item(place.min(end - 1)));
            for (index, next, item) in places.map(load).collect::<Vec<_>>() {
                let total = scan_row((index, item), open, none, &combine);
                open = warp::shuffle((index, total), LANES - 1);
                if (index != next) & (index != none) {
                    if index == continued {
                        write_part(total);
                    } else {
                        let total = combine(totals.item(index as u64), total);
                        output.write(values[2], index as u64, total);
                    }
                }
            }
            position += u64::from(tuning.tile.items_per_warp());
        }
    }
}

/// The combination of this lane's run up to its item. `open` is the last index and total of the row before.
#[device]
fn scan_row(
    (index, item): (Val<u32>, Erased),
    open: (Val<u32>, Erased),
    none: Val<u32>,
    op: &dyn Fn(Erased, Erased) -> Erased,
) -> Erased {
    let heads = warp::ballot((warp::shuffle_up(index, 1) != index) | (index == none)) | 1;
    let earlier_in_run = warp::lane() - (heads & warp::lanes_up_to()).highest_bit();
    let total = (0..LANES.ilog2()).map(|step| 1u32 << step).fold(item, |total, distance| {
        Maybe { value: warp::shuffle_up(total, distance), present: earlier_in_run >= distance }
            .then(total, op)
    });
    Maybe { value: open.1, present: (index == open.0) & (index != none) }.then(total, op)
}
