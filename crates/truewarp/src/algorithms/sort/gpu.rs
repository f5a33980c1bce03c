//! Onesweep (Adinets and Merrill): one kernel counts every digit, then one pass for each byte of the
//! radix moves the items, lowest byte first. All passes are queued, and those that the plan leaves out end at once.

use std::any::Any;

use super::histogram::{self, DIGITS};
use super::pass::{self, Portion};
use super::plan::{self, Plan};
use super::{Job, Placement};
use crate::gpu::{Call, Input, Reader, Tuned};
use crate::kernel::{Dev, DevicePtr, Ptr, block, device, select, when};
use crate::tuning::{Policy, Tuning, Workload};
use crate::view::Storage;
use crate::{Integer, Op, Result, Source};

/// For items that fit one register. The knob is the number of earlier tiles that a look-back reads at once.
///
/// Long inputs are limited by how well the memory takes scattered writes, so they get the largest tile
/// that leaves two blocks to a multiprocessor: each digit's run is then longest.
const NARROW: Policy = Policy::named("sort");

/// For larger items, of which a tile needs just as many.
const WIDE: Policy = Policy::named("sort_wide");

/// For the copy that stands in for no pass, or follows an odd number. The knob is the number of blocks for each
/// multiprocessor.
const COPY: Policy = Policy::named("sort_copy");

/// Tile states may take this share of the data's size. Narrow items then go in several launches, which
/// keeps scratch within 5% of the data.
const STATE_SHARE: usize = 25;
/// Short inputs may have this many tiles in a launch anyway.
const MIN_PORTION_TILES: usize = 160;

/// An earlier try at the same sort: a word that is zero unless it succeeded, and its room for the items.
pub struct Attempt<D> {
    pub is_done: DevicePtr<u32>,
    pub spare: D,
}

/// The source, the spare and the output.
type Arguments<S, D, O> = (
    Input<<S as Source>::Params>,
    [<D as Source>::Params; 2],
    Portion,
    <O as Op<(<S as Source>::Item,)>>::Captures,
);

pub unsafe fn sort<S: Source, D: Storage<Item = S::Item>, O: Op<(S::Item,), Output: Integer>>(
    call: &Call,
    job: Job<S, D, O>,
    attempt: Option<Attempt<D>>,
) -> Result<()> {
    let Job { source, len, radix, bytes: passes, output, placement } = job;
    let stored = (&source as &dyn Any).downcast_ref::<D>().copied();
    let asked = call
        .tuning(if size_of::<S::Item>() <= 4 { &NARROW } else { &WIDE }, Workload::striped::<S::Item>(len));
    let tuning = pass_kernel::<S, D, O>(call, asked, source, radix)?.tuning;
    // A view's operators may have shrunk the first pass's tile, and all passes must agree on it.
    let tuning =
        if passes > 1 { pass_kernel::<D, D, O>(call, tuning, output, radix)?.tuning } else { tuning };

    let tiles = tuning.tiles(len);
    let affordable =
        (len.saturating_mul(D::LOADED) / STATE_SHARE / (DIGITS * size_of::<u32>())).max(MIN_PORTION_TILES);
    let portions = tiles.div_ceil(affordable.min(pass::MAX_PORTION_ITEMS / tuning.tile.items() as usize));
    let portion_tiles = tiles.div_ceil(portions);

    // One block holds all that starts as zero: the counts of each byte, a spare row, the tile states and the plan.
    let bytes = size_of::<O::Output>();
    let before_plan = (bytes + 1) * DIGITS + portion_tiles * DIGITS / 2;
    let counts = call.scratch::<u64>(before_plan + Plan::WORDS / 2)?;
    let is_done = attempt.as_ref().map(|attempt| attempt.is_done);
    let plan = Plan::new(
        DevicePtr::new(counts.wrapping_add(before_plan).address()),
        is_done,
        stored.is_none(),
        placement,
    );
    let spare = match attempt {
        Some(attempt) => attempt.spare,
        None if passes > 1 || placement == Placement::InPlace => D::scratch(call, len)?,
        None => output,
    };
    let passer =
        Passer { call, len, radix, tuning, counts, bytes, portion_tiles, plan, arrays: [spare, output] };

    // SAFETY: the scratch was sized above, and by the plan each step reads one array and writes another.
    unsafe {
        call.fill_bytes(counts, before_plan + Plan::WORDS / 2, 0)?;
        histogram::first_places(call, source, len, radix, counts, plan)?;
        passer.run(0, source)?;
        (1..passes).try_for_each(|pass| passer.run(pass, stored.unwrap_or(output)))?;
        match placement {
            Placement::InPlace => copy_if(call, plan.steps.wrapping_add(bytes), spare, len, output),
            Placement::Apart => copy_if(call, plan.steps.wrapping_add(bytes), source, len, output),
        }
    }
}

fn pass_kernel<S: Source, D: Storage<Item = S::Item>, O: Op<(S::Item,), Output: Integer>>(
    call: &Call,
    tuning: Tuning,
    source: S,
    radix: O,
) -> Result<Tuned<Arguments<S, D, O>>> {
    call.kernel("sort_pass", tuning, move |tuning, arguments: Dev<Arguments<S, D, O>>| {
        let (input, [spare, output], portion, captures) = arguments;
        let step = portion.step.load();
        when(step.ne(0), || {
            let has = |bit: u32| (step & bit).ne(0);
            let (from, to) = select(has(plan::TO_OUTPUT), (spare, output), (output, spare));
            let mut reader = Reader::new(source, input);
            if let Some(&from) =
                (&from as &dyn Any).downcast_ref().filter(|_| (&source as &dyn Any).is::<D>())
            {
                reader = reader.unless(has(plan::FROM_SOURCE), from);
            }
            let radix = |item| radix.trace(captures, (item,));
            pass::move_tile::<S, D, O::Output>(tuning, &reader, to, portion, step, &radix);
        });
    })
}

/// Launches passes, each in portions that share one array of tile states.
struct Passer<'a, D, O> {
    call: &'a Call<'a>,
    len: usize,
    radix: O,
    tuning: Tuning,
    counts: DevicePtr<u64>,
    bytes: usize,
    portion_tiles: usize,
    plan: Plan,
    /// The spare and the output.
    arrays: [D; 2],
}

impl<D: Storage, O: Op<(D::Item,), Output: Integer>> Passer<'_, D, O> {
    unsafe fn run<S: Source<Item = D::Item>>(&self, pass: usize, source: S) -> Result<()> {
        let kernel = pass_kernel::<S, D, O>(self.call, self.tuning, source, self.radix)?;
        let row = |row: usize| self.counts.wrapping_add(row * DIGITS);
        let (mut first_places, mut next_places) = (row(pass), row(self.bytes));
        let portions = self.tuning.tiles(self.len).div_ceil(self.portion_tiles);
        // The pass may read any of the three, and the spare is always aligned.
        let input =
            self.call.input(&source, self.len, self.tuning.tile).aligned_if(self.arrays[1].is_aligned(1));
        for number in 0..portions {
            let portion = Portion {
                first_tile: (number * self.portion_tiles) as u64,
                shift: 8 * pass as u32,
                first_places,
                next_places,
                states: DevicePtr::new(row(self.bytes + 1).address()),
                step: self.plan.steps.wrapping_add(pass),
                is_odd: number % 2 == 1,
                are_odd: portions % 2 == 1,
            };
            let arguments = (input, self.arrays.map(|array| array.params()), portion, self.radix.captures());
            // SAFETY: the places come from counting these same items, so each is written once, below `len`.
            unsafe { self.call.launch(&kernel, self.portion_tiles, arguments)? };
            std::mem::swap(&mut first_places, &mut next_places);
        }
        Ok(())
    }
}

/// Copies the items unless the word at `step` is zero.
unsafe fn copy_if<S: Source, D: Storage<Item = S::Item>>(
    call: &Call,
    step: DevicePtr<u32>,
    source: S,
    len: usize,
    output: D,
) -> Result<()> {
    #[device]
    fn copy<S: Source, D: Storage<Item = S::Item>>(
        tuning: Tuning,
        step: Ptr<u32>,
        from: Reader<S>,
        to: Dev<D::Params>,
    ) {
        let mut next = select(step.load() == 0, u64::MAX, block::index() as u64);
        while next < from.tiles(tuning.tile) {
            from.read(&from.tile(tuning.tile, next), |tile, items| {
                for (item, value) in (0..).zip(items) {
                    if tile.is_real(item) {
                        D::write(D::advanced(to, tile.index(item)), value);
                    }
                }
            });
            next += block::count() as u64;
        }
    }
    let kernel = call.kernel::<(DevicePtr<u32>, Input<S::Params>, D::Params), _>(
        "sort_copy",
        call.tuning(&COPY, Workload::striped::<S::Item>(len)),
        move |tuning, (step, input, to)| copy::<S, D>(tuning, step, Reader::new(source, input), to),
    )?;
    let blocks = kernel.tuning.tiles(len).min(call.multiprocessors() * kernel.tuning.knob as usize);
    // SAFETY: each tile has one block.
    unsafe {
        call.launch(&kernel, blocks, (step, call.input(&source, len, kernel.tuning.tile), output.params()))
    }
}
