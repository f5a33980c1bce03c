//! Onesweep (Adinets and Merrill): one kernel counts every digit, then one pass for each byte of the
//! radix moves the items, lowest byte first.

use super::Placement;
use super::histogram::{self, DIGITS};
use super::pass::{self, Portion};
use crate::gpu::{Call, Input, Reader};
use crate::kernel::DevicePtr;
use crate::tuning::{Policy, Setting, Tuning, Workload};
use crate::view::Storage;
use crate::{Integer, Op, Result, Source};

/// For items that fit one register. The knob is the number of earlier tiles that a look-back reads at once.
///
/// Long inputs are limited by how well the memory takes scattered writes, so they get the largest tile
/// that leaves two blocks to a multiprocessor: each digit's run is then longest.
const NARROW: Policy = Policy {
    name: "sort",
    settings: &[
        (0, Setting::new(256, 8, 0, 8)),
        (1 << 11, Setting::new(256, 32, 0, 4)),
        (1 << 16, Setting::new(512, 32, 0, 4)),
    ],
};

/// For larger items, of which a tile needs just as many.
const WIDE: Policy = Policy {
    name: "sort_wide",
    settings: &[
        (0, Setting::new(256, 16, 0, 8)),
        (1 << 12, Setting::new(256, 32, 0, 4)),
        (1 << 16, Setting::new(512, 64, 0, 4)),
    ],
};

/// Tile states may take this share of the data's size. Narrow items then go in several launches, which
/// keeps scratch within 5% of the data.
const STATE_SHARE: usize = 25;
/// Short inputs may have this many tiles in a launch anyway.
const MIN_PORTION_TILES: usize = 160;

type Arguments<S, D, O> = (
    Input<<S as Source>::Params>,
    <D as Source>::Params,
    Portion,
    <O as Op<(<S as Source>::Item,)>>::Captures,
);

/// `len` is at least one.
pub unsafe fn sort<S: Source, D: Storage<Item = S::Item>, O: Op<(S::Item,), Output: Integer>>(
    call: &Call,
    source: S,
    len: usize,
    radix: O,
    passes: usize,
    output: D,
    placement: Placement,
) -> Result<()> {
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

    // One block holds all that starts as zero: the counts of each byte, a spare row, and the tile states.
    let bytes = size_of::<O::Output>();
    let (count_words, state_words) = ((bytes + 1) * DIGITS, portion_tiles * DIGITS / 2);
    let counts = call.scratch::<u64>(count_words + state_words)?;
    let mut passer = Passer { call, len, radix, tuning, counts, bytes, portion_tiles, launches: 0 };
    let spare = if passes > 1 || placement == Placement::InPlace { D::scratch(call, len)? } else { output };

    // SAFETY: the scratch was sized above, and each pass reads one array and writes the other.
    unsafe {
        call.fill_bytes(counts, count_words + state_words, 0)?;
        histogram::first_places(call, source, len, radix, counts)?;
        // The last pass writes the output, unless the first would then overwrite its own input.
        let is_odd = passes % 2 == 1;
        let arrays = if is_odd && placement == Placement::Apart { [output, spare] } else { [spare, output] };
        passer.run(0, source, arrays[0])?;
        for pass in 1..passes {
            passer.run(pass, arrays[1 - pass % 2], arrays[pass % 2])?;
        }
        if is_odd && placement == Placement::InPlace {
            spare.copy_to(call, output, len)?;
        }
    }
    Ok(())
}

fn pass_kernel<S: Source, D: Storage<Item = S::Item>, O: Op<(S::Item,), Output: Integer>>(
    call: &Call,
    tuning: Tuning,
    source: S,
    radix: O,
) -> Result<crate::gpu::Tuned<Arguments<S, D, O>>> {
    call.kernel(
        "sort_pass",
        tuning,
        move |tuning, (input, output, portion, captures): crate::kernel::Dev<Arguments<S, D, O>>| {
            let radix = |item| radix.trace(captures, (item,));
            pass::move_tile::<S, D, O::Output>(tuning, &Reader::new(source, input), output, portion, &radix);
        },
    )
}

/// Launches passes, each in portions that share one array of tile states.
struct Passer<'a, O> {
    call: &'a Call<'a>,
    len: usize,
    radix: O,
    tuning: Tuning,
    counts: DevicePtr<u64>,
    bytes: usize,
    portion_tiles: usize,
    launches: usize,
}

impl<O> Passer<'_, O> {
    unsafe fn run<S: Source, D: Storage<Item = S::Item>>(&mut self, pass: usize, from: S, to: D) -> Result<()>
    where
        O: Op<(S::Item,), Output: Integer>,
    {
        let kernel = pass_kernel::<S, D, O>(self.call, self.tuning, from, self.radix)?;
        let row = |row: usize| self.counts.wrapping_add(row * DIGITS);
        let (mut first_places, mut next_places) = (row(pass), row(self.bytes));
        let states = DevicePtr::new(row(self.bytes + 1).address());
        for first_tile in (0..self.tuning.tiles(self.len)).step_by(self.portion_tiles) {
            let portion = Portion {
                first_tile: first_tile as u64,
                shift: 8 * pass as u32,
                first_places,
                next_places,
                states,
                parity: pass::parity(self.launches),
            };
            let arguments = (
                self.call.input(&from, self.len, self.tuning.tile),
                to.params(),
                portion,
                self.radix.captures(),
            );
            // SAFETY: the places come from counting these same items, so each is written once, below `len`.
            unsafe { self.call.launch(&kernel, self.portion_tiles, arguments)? };
            std::mem::swap(&mut first_places, &mut next_places);
            self.launches += 1;
        }
        Ok(())
    }
}
