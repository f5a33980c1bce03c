//! Blocks sort tiles in shared memory, and then each pass merges four runs into one.

use super::pass::{COUNTERS, Merger, Pass, Task};
use super::pieces::{self, Pieces, WAYS, passes_for, tile_items};
use super::short_segments;
use super::staged::{Less, Staged};
use crate::gpu::{Call, Input, Reader, Tuned};
use crate::kernel::{Dev, DevicePtr, Val, block, device, select, thread};
use crate::tuning::{Policy, Tuning, Workload};
use crate::view::Storage;
use crate::{Element, Error, Op, Result, Source};

/// An odd number of items for each thread keeps neighbouring threads in different banks of shared memory.
const NARROW: Policy = Policy::named("merge");

/// For items of more than one register.
const WIDE: Policy = Policy::named("merge_wide");

/// In place of the first, for a single merge of two runs.
const TWO_RUNS: Policy = Policy::named("merge_two");

fn tuning<T: Element>(call: &Call, narrow: &Policy, len: usize) -> Tuning {
    call.tuning(if size_of::<T>() <= 4 { narrow } else { &WIDE }, Workload::striped::<T>(len))
}

pub fn tile_count(tiles: usize) -> Result<u32> {
    let too_many =
        || Error::Unsupported(format!("this takes {tiles} tiles, and a merge has at most {}", i32::MAX));
    i32::try_from(tiles).map(|tiles| tiles as u32).map_err(|_| too_many())
}

/// Merges the items of `source` before index `middle` with the rest. `len` is at least one.
pub unsafe fn merge<S: Source, D: Storage<Item = S::Item>, O: Op<(S::Item, S::Item), Output = bool>>(
    call: &Call,
    source: S,
    (middle, len): (usize, usize),
    less: O,
    output: D,
) -> Result<()> {
    let merger = Merger::<S, D, O, 2>::new(call, tuning::<S::Item>(call, &TWO_RUNS, len), source, less)?;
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
        merger.run(call, pass, [source; 2], [output; 2])
    }
}

/// Sorts all `len` items, at least one, or each segment between `offsets` that never fall or pass `len`.
/// The source may be the output itself.
pub unsafe fn sort<S: Source, D: Storage<Item = S::Item>, O: Op<(S::Item, S::Item), Output = bool>>(
    call: &Call,
    source: S,
    len: usize,
    segments: Option<short_segments::Segments>,
    less: O,
    output: D,
) -> Result<()> {
    let asked = tile_sorter::<S, D, O>(call, tuning::<S::Item>(call, &NARROW, len), source, less)?.tuning;
    // Either kernel may shrink the tile, and both must agree on it.
    let merger = Merger::<D, D, O, WAYS>::new(call, asked, output, less)?;
    let sorter = tile_sorter::<S, D, O>(call, merger.tuning(), source, less)?;
    let tile = tile_items(merger.tuning());
    let tiles = tile_count(len.div_ceil(tile as usize))?;
    let whole = Pieces::of_one_stretch(len, tiles, passes_for(tiles));
    let passes = whole.whole.passes;
    let spare = if passes > 0 { D::scratch(call, len)? } else { output };

    // SAFETY: each stretch starts in the array from which its passes, going back and forth, end in the output.
    unsafe {
        let pieces = match segments {
            Some(segments) => segments.sort_short::<S, D, O>(call, source, less, output, whole, tile)?,
            None => whole,
        };
        let input = call.input(&source, len, sorter.tuning.tile);
        let arguments = (input, [output.params(), spare.params()], pieces, less.captures());
        call.launch(&sorter, pieces.blocks(1, call.multiprocessors()), arguments)?;
        if passes == 0 {
            return Ok(());
        }
        let tasks: DevicePtr<Task> = call.scratch(pieces.whole.index as usize)?;
        let counters = call.scratch(passes as usize * COUNTERS)?;
        call.fill_bytes(counters, passes as usize * COUNTERS, 0)?;
        (0..passes).try_for_each(|number| {
            let run_tiles = u64::from(WAYS).pow(number);
            let (run_items, group_tiles) = (run_tiles * u64::from(tile), run_tiles * u64::from(WAYS));
            let counters = counters.wrapping_add(number as usize * COUNTERS);
            let pass = Pass { pieces, number, run_items, group_tiles, tasks, counters };
            merger.run(call, pass, [spare, output], [output, spare])
        })
    }
}

type Arguments<S, D, O> = (
    Input<<S as Source>::Params>,
    [<D as Source>::Params; 2],
    Pieces,
    <O as Op<(<S as Source>::Item, <S as Source>::Item)>>::Captures,
);

fn tile_sorter<S: Source, D: Storage<Item = S::Item>, O: Op<(S::Item, S::Item), Output = bool>>(
    call: &Call,
    tuning: Tuning,
    source: S,
    less: O,
) -> Result<Tuned<Arguments<S, D, O>>> {
    call.kernel("merge_sort_tiles", tuning, move |tuning, arguments: Dev<Arguments<S, D, O>>| {
        let (input, [output, spare], pieces, captures) = arguments;
        sort_tiles::<S::Item>(
            tuning,
            pieces,
            &|index| Reader::new(source, input).item(index),
            &|to_output, index, item| D::write(D::advanced(select(to_output, output, spare), index), item),
            &|a, b| less.trace(captures, (a, b)),
        );
    })
}

#[device]
fn sort_tiles<T: Element>(
    tuning: Tuning,
    pieces: Dev<Pieces>,
    read: &dyn Fn(Val<u64>) -> Dev<T>,
    write: &dyn Fn(Val<bool>, Val<u64>, Dev<T>),
    less: Less<T>,
) {
    let (per_thread, tile) = (tuning.tile.items_per_thread(), u64::from(tile_items(tuning)));
    let (staged, count) = (Staged::<T>::new(per_thread), pieces::count(pieces));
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
