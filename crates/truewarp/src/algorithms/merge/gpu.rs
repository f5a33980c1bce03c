//! Blocks sort tiles in shared memory, and then each pass merges four runs into one.

use super::pass::{Arrays, COUNTERS, MergeTile, Merger, Pass};
use super::pieces::{self, Pieces, WAYS, passes_for, tile_items};
use super::short_segments;
use super::staged::{Less, Staged};
use crate::erased::{AnyOp, AnySource, AnyStorage, Input, Reader};
use crate::gpu::{AnyParameter, Call, Tuned};
use crate::kernel::erased::{Erased, Layout};
use crate::kernel::{Dev, DevicePtr, Val, block, device, select, thread};
use crate::tuning::{ItemSize, Policy, Tuning, Workload};
use crate::{Error, Result};

/// An odd number of items for each thread keeps neighbouring threads in different banks of shared memory.
const NARROW: Policy = Policy::named("merge");

/// For items of more than one register.
const WIDE: Policy = Policy::named("merge_wide");

/// In place of the first, for a single merge of two runs.
const TWO_RUNS: Policy = Policy::named("merge_two");

fn tuning(call: &Call, narrow: &Policy, item: ItemSize, len: usize) -> Tuning {
    call.tuning(if item.bytes <= 4 { narrow } else { &WIDE }, Workload::striped(item, len))
}

pub fn tile_count(tiles: usize) -> Result<u32> {
    let too_many =
        || Error::Unsupported(format!("this takes {tiles} tiles, and a merge has at most {}", i32::MAX));
    i32::try_from(tiles).map(|tiles| tiles as u32).map_err(|_| too_many())
}

/// Merges the items of `source` before index `middle` with the rest. `len` is at least one.
pub unsafe fn merge(
    call: &Call,
    source: &dyn AnySource,
    (middle, len): (usize, usize),
    less: &dyn AnyOp,
    output: &dyn AnyStorage,
) -> Result<()> {
    let arrays = Arrays { from: [source; 2], to: [output; 2], less };
    let merger = Merger::new(call, tuning(call, &TWO_RUNS, source.size().item, len), 2, arrays)?;
    let tiles = tile_count(len.div_ceil(tile_items(merger.tuning()) as usize))?;
    let pass = Pass {
        pieces: Pieces::of_one_stretch(len, tiles, 1),
        number: 0,
        run_items: middle as u64,
        group_tiles: tiles.into(),
        tasks: call.scratch(tiles as usize)?,
        counters: call.scratch(COUNTERS)?,
    };
    // SAFETY: the scratch was sized above, and the caller keeps the source and the output apart.
    unsafe {
        call.fill_bytes(pass.counters, COUNTERS, 0)?;
        merger.run(call, pass)
    }
}

/// Sorts all `len` items, at least one, or each segment between `offsets` that never fall or pass `len`.
/// The source may be the output itself.
pub unsafe fn sort(
    call: &Call,
    source: &dyn AnySource,
    len: usize,
    segments: Option<short_segments::SegmentArguments>,
    less: &dyn AnyOp,
    output: &dyn AnyStorage,
) -> Result<()> {
    let asked =
        tile_sorter(call, tuning(call, &NARROW, source.size().item, len), source, less, output)?.tuning;
    // Either kernel may shrink the tile, and both must agree on it.
    let agreed =
        Merger::new(call, asked, WAYS, Arrays { from: [output; 2], to: [output; 2], less })?.tuning();
    let (sorter, tile) = (tile_sorter(call, agreed, source, less, output)?, tile_items(agreed));
    let tiles = tile_count(len.div_ceil(tile as usize))?;
    let whole = Pieces::of_one_stretch(len, tiles, passes_for(tiles));
    let passes = whole.whole.passes;
    let spare = (passes > 0).then(|| output.scratch(call, len)).transpose()?;
    let spare = spare.as_deref().unwrap_or(output);

    // SAFETY: each stretch starts in the array from which its passes, going back and forth, end in the output.
    unsafe {
        let pieces = match segments {
            Some(segments) => segments.sort_short(call, source, less, output, whole, tile)?,
            None => whole,
        };
        let (arguments, blocks) =
            ((call.input(source, len, agreed.tile), pieces), pieces.blocks(1, call.multiprocessors()));
        call.launch_erased(&sorter, blocks, arguments, &[source, output, spare, less])?;
        if passes == 0 {
            return Ok(());
        }
        let merger =
            Merger::new(call, asked, WAYS, Arrays { from: [spare, output], to: [output, spare], less })?;
        let tasks: DevicePtr<MergeTile> = call.scratch(pieces.whole.index as usize)?;
        let counters = call.scratch(passes as usize * COUNTERS)?;
        call.fill_bytes(counters, passes as usize * COUNTERS, 0)?;
        (0..passes).try_for_each(|number| {
            let run_tiles = u64::from(WAYS).pow(number);
            let (run_items, group_tiles) = (run_tiles * u64::from(tile), run_tiles * u64::from(WAYS));
            let counters = counters.wrapping_add(number as usize * COUNTERS);
            let pass = Pass { pieces, number, run_items, group_tiles, tasks, counters };
            merger.run(call, pass)
        })
    }
}

/// Its parameters are the source, the output, the spare and the order.
fn tile_sorter(
    call: &Call,
    tuning: Tuning,
    source: &dyn AnySource,
    less: &dyn AnyOp,
    output: &dyn AnyStorage,
) -> Result<Tuned<(Input, Pieces)>> {
    let parameters: [&dyn AnyParameter; 4] = [source, output, output, less];
    call.erased_kernel::<(Input, Pieces), _>(
        "merge_sort_tiles",
        tuning,
        &parameters,
        &|tuning, (input, pieces), values| {
            sort_tiles(
                tuning,
                &source.item(),
                pieces,
                &|index| Reader::new(source, values[0], input).item(index),
                &|to_output, index, item| output.write(select(to_output, values[1], values[2]), index, item),
                &|a, b| less.trace(values[3], &[a, b]).typed::<bool>(),
            );
        },
    )
}

#[device]
fn sort_tiles(
    tuning: Tuning,
    item: &Layout,
    pieces: Dev<Pieces>,
    read: &dyn Fn(Val<u64>) -> Erased,
    write: &dyn Fn(Val<bool>, Val<u64>, Erased),
    less: Less,
) {
    let (per_thread, tile) = (tuning.tile.items_per_thread(), u64::from(tile_items(tuning)));
    let (staged, count) = (Staged::new(item, per_thread), pieces::count(pieces));
    let mut number = block::index();
    while number < count {
        let piece = pieces::get(pieces, number);
        let skipped = piece.index as u64 * tile;
        let (start, len) = (piece.start + skipped, (piece.len - skipped).min(tile) as u32);
        staged.load(len, &|place| read(start + place as u64));
        staged.sort((Val::new(0), len), thread::index(), (len + (per_thread - 1)) / per_thread, less);
        staged.store(len, &|place, item| write(piece.passes % 2 == 0, start + place as u64, item));
        block::barrier();
        number += block::count();
    }
}
