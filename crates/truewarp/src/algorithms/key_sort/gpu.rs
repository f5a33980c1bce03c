//! Onesweep (Adinets and Merrill): one kernel counts every digit, then one pass for each byte of the
//! radix moves the items, lowest byte first. All passes are queued, and those that the plan leaves out end at once.
//!
//! It sorts one row or many of one length. A tile never crosses the end of a row, nor does a look-back its start.

use std::cell::OnceCell;

use super::histogram::{self, DIGITS};
use super::pass::{self, Portion};
use super::plan::{self, PassSchedule};
use crate::algorithms::destination::Placement;
use crate::erased::{AnyOp, AnyReader, AnySource, AnyStorage};
use crate::gpu::{AnyParameter, Call, Flagged, Tuned};
use crate::kernel::erased::Erased;
use crate::kernel::{Dev, DevicePtr, Ptr, Tile, TileShape, Val, block, device, select, when};
use crate::tuning::{Policy, Tuning, Workload};
use crate::{Element, Result};

/// For items that fit one register.
///
/// Long inputs are limited by how well the memory takes scattered writes, so they get the largest tile
/// that leaves two blocks to a multiprocessor: each digit's run is then longest.
const NARROW: Policy = Policy::named("sort");

/// For larger items, of which a tile needs just as many.
const WIDE: Policy = Policy::named("sort_wide");

/// For the copy that stands in for no pass, or follows an odd number.
const COPY: Policy = Policy::named("sort_copy");

/// Tile states may take this share of the data's size. Narrow items then go in several launches, which
/// keeps scratch within 5% of the data.
const STATE_SHARE: usize = 25;
/// Short inputs may have this many tiles in a launch anyway.
const MIN_PORTION_TILES: usize = 160;

/// Tiles shrink until the last of a row leaves no more than this share of the row's tiles empty.
const WASTE_SHARE: usize = 8;

#[derive(Clone, Copy)]
pub struct Onesweep<'a> {
    pub source: &'a dyn AnySource,
    /// The items of the source before the first row.
    pub skipped: usize,
    /// Whether each item of the source is paired with its `u32` position in its row.
    pub is_numbered: bool,
    pub rows: usize,
    pub len: usize,
    pub radix: &'a dyn AnyOp,
    /// The radix lies within this many low bytes, at least one.
    pub bytes: usize,
    pub output: &'a dyn AnyStorage,
    pub placement: Placement,
}

/// Where a job's rows lie.
#[derive(Clone, Copy, Element)]
pub struct Rows {
    pub count: u64,
    pub len: u64,
    /// The tiles of each.
    pub tiles: u64,
    pub skipped: u64,
    pub is_aligned: bool,
    pub fault_word: DevicePtr<u64>,
}

impl<'a> Onesweep<'a> {
    pub fn of_one_row(
        (source, len): (&'a dyn AnySource, usize),
        (radix, bytes): (&'a dyn AnyOp, usize),
        output: &'a dyn AnyStorage,
        placement: Placement,
    ) -> Onesweep<'a> {
        Onesweep { source, skipped: 0, is_numbered: false, rows: 1, len, radix, bytes, output, placement }
    }

    pub fn has_rows(&self) -> bool {
        self.rows > 1 || self.skipped > 0
    }

    pub fn variant(&self, tuning: Tuning) -> Flagged {
        Flagged::new(tuning, [self.has_rows(), self.is_numbered])
    }

    pub fn rows(&self, call: &Call, tile: TileShape) -> Rows {
        let starts_packs = !self.has_rows() || (self.len | self.skipped).is_multiple_of(tile.width as usize);
        Rows {
            count: self.rows as u64,
            len: self.len as u64,
            tiles: self.len.div_ceil(tile.items() as usize) as u64,
            skipped: self.skipped as u64,
            is_aligned: starts_packs && self.source.is_aligned(tile.width),
            fault_word: call.fault_word(),
        }
    }

    /// The source inside a kernel, from the first row on.
    pub fn reader(&self, values: Erased, rows: Dev<Rows>) -> AnyReader<'_> {
        let reader = AnyReader {
            is_numbered: self.is_numbered,
            ..AnyReader::new(self.source, values, rows.fault_word)
        };
        if self.has_rows() { reader.skipping(rows.skipped) } else { reader }
    }

    /// The row that the tile of this number lies in, and its number there.
    #[track_caller]
    pub fn locate(&self, tile: Val<u64>, rows: Dev<Rows>) -> (Val<u64>, Val<u64>) {
        let row = if self.has_rows() { tile / rows.tiles } else { Val::new(0) };
        (row, tile - row * rows.tiles)
    }

    /// Whether the source is an array like the output, so that one kernel can read either.
    fn is_stored(&self) -> bool {
        self.source.code() == self.output.code()
    }
}

/// The bytes of one row's counts.
pub fn table_bytes(radix_bytes: usize) -> usize {
    radix_bytes * DIGITS * size_of::<u64>()
}

/// The scratch of one sort, or of several of which none is larger than the first.
pub struct SortScratch<'a> {
    /// If there is none, it is taken when it is needed.
    spare: Option<&'a dyn AnyStorage>,
    /// A word that is not zero if an earlier try at the same sort succeeded.
    is_done: Option<DevicePtr<u32>>,
    /// The tuning, the most tiles in a launch, and all that starts as zero.
    shared: OnceCell<(Tuning, usize, DevicePtr<u64>)>,
}

impl<'a> SortScratch<'a> {
    pub fn new(spare: Option<&'a dyn AnyStorage>) -> SortScratch<'a> {
        SortScratch { spare, is_done: None, shared: OnceCell::new() }
    }

    pub fn after_attempt(spare: &'a dyn AnyStorage, is_done: DevicePtr<u32>) -> SortScratch<'a> {
        SortScratch { is_done: Some(is_done), ..SortScratch::new(Some(spare)) }
    }
}

/// # Safety
///
/// The source, the output and any spare hold the rows, which are not empty. In place, the source is the output.
pub unsafe fn sort(call: &Call, job: Onesweep, room: &SortScratch) -> Result<()> {
    let (tuning, most_tiles) =
        room.shared.get().map_or_else(|| tune(call, job), |&(tuning, tiles, _)| Ok((tuning, tiles)))?;
    let tiles = job.rows * tuning.tiles(job.len);
    let portion_tiles = tiles.div_ceil(tiles.div_ceil(most_tiles));

    // One block holds all that starts as zero: the plan, two rows of places that pass from one portion to the next, the
    // tile states, and the counts of each byte of each row.
    let bytes = job.radix.output_size().bytes;
    let starts = [PassSchedule::WORDS / 2, 2 * DIGITS, portion_tiles * DIGITS / 2, job.rows * bytes * DIGITS];
    let start = |part: usize| starts[..part].iter().sum::<usize>();
    let zeroed = match room.shared.get() {
        Some(&(.., zeroed)) => zeroed,
        None => call.scratch::<u64>(start(4))?,
    };
    _ = room.shared.set((tuning, portion_tiles, zeroed));
    let plan =
        PassSchedule::new(DevicePtr::new(zeroed.address()), room.is_done, !job.is_stored(), job.placement);
    let needs_spare = room.spare.is_none() && (job.bytes > 1 || job.placement == Placement::InPlace);
    let own_spare = needs_spare.then(|| job.output.scratch(call, job.rows * job.len)).transpose()?;
    let spare = room.spare.or(own_spare.as_deref()).unwrap_or(job.output);
    let [carried, states, tables] = [1, 2, 3].map(|part| zeroed.wrapping_add(start(part)));
    let launcher = PassLauncher {
        call,
        tuning,
        carried,
        states: DevicePtr::new(states.address()),
        tables,
        portion_tiles,
        plan,
        spare,
    };

    // SAFETY: the scratch was sized above, and by the plan each step reads one array and writes another.
    unsafe {
        call.fill_bytes(zeroed, start(4), 0)?;
        histogram::first_places(call, job, tables, plan)?;
        launcher.run(0, job)?;
        (1..job.bytes).try_for_each(|pass| launcher.run(pass, later_pass(job)))?;
        let from_spare = Onesweep { source: spare, skipped: 0, is_numbered: false, ..job };
        copy_if(
            call,
            plan.steps.wrapping_add(bytes),
            if job.placement == Placement::InPlace { from_spare } else { job },
        )
    }
}

/// Only the first pass can read a computed view.
fn later_pass(job: Onesweep) -> Onesweep {
    if job.is_stored() { job } else { Onesweep { source: job.output, is_numbered: false, ..job } }
}

/// The tuning of the passes, and the most tiles that one launch may have.
fn tune(call: &Call, job: Onesweep) -> Result<(Tuning, usize)> {
    let (size, items) = (job.output.size(), job.rows * job.len);
    let mut asked =
        call.tuning(if size.item.bytes <= 4 { &NARROW } else { &WIDE }, Workload::striped(size.item, items));
    let waste = |tuning: Tuning| job.len.next_multiple_of(tuning.tile.items() as usize) - job.len;
    while job.rows > 1 && asked.tile.rows > 8 && waste(asked) > job.len / WASTE_SHARE {
        asked.tile.rows = (asked.tile.rows - 1) / 4 * 4;
    }
    let tuning = pass_kernel(call, asked, job)?.tuning.tuning;
    // A view's operators may have shrunk the first pass's tile, and all passes must agree on it.
    let tuning =
        if job.bytes > 1 { pass_kernel(call, tuning, later_pass(job))?.tuning.tuning } else { tuning };
    let affordable = (items.saturating_mul(size.loaded) / STATE_SHARE / (DIGITS * size_of::<u32>()))
        .max(MIN_PORTION_TILES);
    Ok((tuning, affordable.min(pass::MAX_PORTION_ITEMS / tuning.tile.items() as usize)))
}

/// Its parameters are the source, the spare, the output and the radix.
fn pass_kernel(call: &Call, tuning: Tuning, job: Onesweep) -> Result<Tuned<(Rows, Portion), Flagged>> {
    let parameters: [&dyn AnyParameter; 4] = [job.source, job.output, job.output, job.radix];
    call.erased_kernel(
        "sort_pass",
        job.variant(tuning),
        &parameters,
        &|variant, (rows, portion): Dev<(Rows, Portion)>, values| {
            let step = portion.step.load();
            when(step.ne(0), || {
                let has = |bit: u32| (step & bit).ne(0);
                let (from, to) = select(has(plan::TO_OUTPUT), (values[1], values[2]), (values[2], values[1]));
                let mut reader = job.reader(values[0], rows);
                if job.is_stored() {
                    (reader.values, reader.start) =
                        select(has(plan::FROM_SOURCE), (reader.values, reader.start), (from, Val::new(0)));
                }
                let radix = |item| job.radix.trace(values[3], &[item]);
                pass::move_tile(variant.tuning, job, (reader, rows), to, (portion, step), &radix);
            });
        },
    )
}

/// Launches passes, each in portions that share one array of tile states.
struct PassLauncher<'a> {
    call: &'a Call<'a>,
    tuning: Tuning,
    carried: DevicePtr<u64>,
    states: DevicePtr<u32>,
    tables: DevicePtr<u64>,
    portion_tiles: usize,
    plan: PassSchedule,
    spare: &'a dyn AnyStorage,
}

impl PassLauncher<'_> {
    unsafe fn run(&self, pass: usize, job: Onesweep) -> Result<()> {
        let (kernel, mut rows) =
            (pass_kernel(self.call, self.tuning, job)?, job.rows(self.call, self.tuning.tile));
        // The pass may read any of the three.
        rows.is_aligned &= job.output.is_aligned(1) && self.spare.is_aligned(1);
        let portions = (job.rows * self.tuning.tiles(job.len)).div_ceil(self.portion_tiles);
        (0..portions).try_for_each(|number| {
            let portion = Portion {
                first_tile: (number * self.portion_tiles) as u64,
                shift: 8 * pass as u32,
                tables: self.tables.wrapping_add(pass * DIGITS),
                carried: self.carried.wrapping_add(number % 2 * DIGITS),
                next_carried: self.carried.wrapping_add((number + 1) % 2 * DIGITS),
                states: self.states,
                step: self.plan.steps.wrapping_add(pass),
                is_odd: number % 2 == 1,
                are_odd: portions % 2 == 1,
            };
            let parameters: [&dyn AnyParameter; 4] = [job.source, self.spare, job.output, job.radix];
            // SAFETY: the places come from counting these same items, so each is written once, within its row.
            unsafe { self.call.launch_erased(&kernel, self.portion_tiles, (rows, portion), &parameters) }
        })
    }
}

/// Copies the job's source to its output, unless the word at `step` is zero.
unsafe fn copy_if(call: &Call, step: DevicePtr<u32>, job: Onesweep) -> Result<()> {
    #[device]
    fn copy(shape: TileShape, job: Onesweep, (step, rows): (Ptr<u32>, Dev<Rows>), values: &[Erased]) {
        let mut next = select(step.load() == 0, u64::MAX, block::index() as u64);
        while next < rows.count * rows.tiles {
            let (row, number) = job.locate(next, rows);
            let to = job.output.advanced(values[1], row * rows.len);
            let from = job.reader(values[0], rows).skipping(row * rows.len);
            from.read(&Tile::new(shape, number, rows.len), rows.is_aligned, |tile, items| {
                for (item, value) in (0..).zip(items) {
                    if tile.is_real(item) {
                        job.output.write(to, tile.index(item), value);
                    }
                }
            });
            next += block::count() as u64;
        }
    }
    let parameters: [&dyn AnyParameter; 2] = [job.source, job.output];
    let tuning = call.tuning(&COPY, Workload::striped(job.output.size().item, job.rows * job.len));
    let kernel = call.erased_kernel::<(DevicePtr<u32>, Rows), _>(
        "sort_copy",
        job.variant(tuning),
        &parameters,
        &|variant, arguments, values| {
            copy(variant.tuning.tile, job, arguments, values);
        },
    )?;
    let tuning = kernel.tuning.tuning;
    let blocks =
        (job.rows * tuning.tiles(job.len)).min(call.multiprocessors() * tuning.blocks_each() as usize);
    // SAFETY: each tile has one block.
    unsafe { call.launch_erased(&kernel, blocks, (step, job.rows(call, tuning.tile)), &parameters) }
}
