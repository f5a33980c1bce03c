//! Counts the digits of every pass in one read of the input, and sees whether it is sorted already.

use super::gpu::{Onesweep, Rows};
use super::plan::{self, PassSchedule};
use crate::erased::AnyReader;
use crate::gpu::{AnyParameter, Call, Queue};
use crate::kernel::erased::Erased;
use crate::kernel::warp::{self, LANES};
use crate::kernel::{
    Dev, DevicePtr, DigitRanks, IntoVal, Ordering, Ptr, Scope, Tile, TileShape, Val, block, device, shared,
    thread,
};
use crate::tuning::{Policy, Workload};
use crate::{Element, Integer, Result};

pub const DIGITS: usize = DigitRanks::DIGITS as usize;

const POLICY: Policy = Policy::named("sort_histogram");

/// A block counts in 32 bits.
const MAX_BLOCK_ITEMS: usize = 1 << 31;

/// The digit that starts at bit `shift`, a multiple of eight, of a radix of this many `bytes`.
#[device]
pub fn digit(radix: Erased, bytes: usize, shift: impl IntoVal<u32>) -> Val<u32> {
    match bytes {
        1 => radix.typed::<u32>(),
        2 | 4 => radix.typed::<u32>().byte(shift.lift() / 8),
        _ => (radix.typed::<u64>() >> shift) as u32 % DigitRanks::DIGITS,
    }
}

#[derive(Clone, Copy, Element)]
struct Arguments {
    rows: Rows,
    /// The blocks that share a row.
    blocks: u32,
    tables: DevicePtr<u64>,
    plan: PassSchedule,
    /// One for the launch, and then one for each row that has several blocks.
    arrivals: DevicePtr<u32>,
}

/// Turns `tables`, zeroed counts for each byte of each row, into the place in the row of the first item with each
/// digit, and writes the plan.
pub unsafe fn first_places(
    call: &Call,
    job: Onesweep,
    tables: DevicePtr<u64>,
    plan: PassSchedule,
) -> Result<()> {
    let parameters: [&dyn AnyParameter; 2] = [job.source, job.radix];
    let tuning = call.tuning(&POLICY, Workload::streamed(job.source.size(), job.rows * job.len));
    let kernel = call.erased_kernel(
        "sort_histogram",
        job.variant(tuning),
        &parameters,
        &|variant, arguments, values| match job.radix.output_size().bytes {
            8 => count_and_plan::<u64>(variant.tuning.tile, job, arguments, values),
            _ => count_and_plan::<u32>(variant.tuning.tile, job, arguments, values),
        },
    )?;
    let tuning = kernel.tuning.tuning;
    let resident = (call.multiprocessors() * tuning.blocks_each() as usize / job.rows)
        .max(job.len.div_ceil(MAX_BLOCK_ITEMS));
    let blocks = if job.rows < Queue::ARRIVAL_COUNTERS { tuning.tiles(job.len).min(resident) } else { 1 };
    let (rows, arrivals) = (job.rows(call, tuning.tile), call.queue().arrivals());
    let arguments = Arguments { rows, blocks: blocks as u32, tables, plan, arrivals };
    // SAFETY: blocks add to a row's table atomically, and only the last of them to arrive rewrites it.
    unsafe { call.launch_erased(&kernel, job.rows * blocks, arguments, &parameters) }
}

/// `R` holds a radix.
#[device]
fn count_and_plan<R: Integer>(shape: TileShape, job: Onesweep, arguments: Dev<Arguments>, values: &[Erased]) {
    let (plan, rows, bytes) = (arguments.plan, arguments.rows, job.radix.output_size().bytes as u32);
    if plan.is_done.load() == 0 {
        let row = if job.has_rows() { block::index() / arguments.blocks } else { Val::new(0) };
        let table = arguments.tables.at(row as u64 * u64::from(bytes * DigitRanks::DIGITS));
        let reader = job.reader(values[0], rows).skipping(row as u64 * rows.len);
        let radix = |item| job.radix.trace(values[1], &[item]).typed::<R>();
        count((shape, bytes), (reader, arguments), block::index() - row * arguments.blocks, table, &radix);

        let is_unsorted = || plan.is_unsorted.load_atomic(Ordering::Relaxed, Scope::Device) != 0;
        if !job.has_rows() {
            if block::is_last_to_arrive(arguments.arrivals) {
                plan::write(plan, bytes, conclude(table, bytes), is_unsorted());
            }
        } else {
            block::barrier();
            if arguments.blocks == 1 || block::is_last_of(arguments.blocks, arguments.arrivals.at(1 + row)) {
                let varying = conclude(table, bytes);
                if thread::index() == 0 {
                    plan.varying.fetch_or(varying, Ordering::Relaxed, Scope::Device);
                }
                if block::is_last_of(rows.count as u32, arguments.arrivals) {
                    plan::write(
                        plan,
                        bytes,
                        plan.varying.load_atomic(Ordering::Relaxed, Scope::Device),
                        is_unsorted(),
                    );
                }
            }
        }
    }
}

/// Adds the counts of this block's tiles of a row, from tile `first` on, to the row's `table`.
#[device]
fn count<R: Integer>(
    (shape, passes): (TileShape, u32),
    (reader, arguments): (AnyReader, Dev<Arguments>),
    first: Val<u32>,
    table: Ptr<u64>,
    radix: &dyn Fn(Erased) -> Val<R>,
) {
    let (counts, rows) = (shared::<u32>(passes * DigitRanks::DIGITS), arguments.rows);
    let for_each_counter =
        |visit: &dyn Fn(Val<u32>)| block::for_each_index(Val::new(passes * DigitRanks::DIGITS), visit);
    for_each_counter(&|counter| counts.at(counter).store(0));
    block::barrier();

    let mut next = first as u64;
    // Most inputs show disorder in a warp's first tile, and pay for no more checks.
    let mut may_be_sorted = true;
    while next < rows.tiles {
        let rises = reader.read(&Tile::new(shape, next, rows.len), rows.is_aligned, |tile, items| {
            let radices: Vec<_> = items.into_iter().map(radix).collect();
            for (item, &radix) in (0..).zip(&radices) {
                if tile.is_real(item) {
                    for pass in 0..passes {
                        let digit = digit(Erased::new(radix), passes as usize, 8 * pass);
                        counts.at(pass * DigitRanks::DIGITS).at(digit).add_atomic(1, Scope::Block);
                    }
                }
            }
            let before = |index: Val<u64>| radix(reader.item(index.clamp(1, rows.len) - 1));
            may_be_sorted && never_falls(tile, &radices, &before)
        });
        may_be_sorted = warp::all(rises);
        next += arguments.blocks as u64;
    }
    if !may_be_sorted & (warp::lane() == 0) {
        arguments.plan.is_unsorted.store_atomic(1, Ordering::Relaxed, Scope::Device);
    }

    block::barrier();
    for_each_counter(&|counter| {
        table.at(counter).add_atomic(counts.at(counter).load() as u64, Scope::Device)
    });
}

/// Whether none of this thread's radices is below the one before it. Padding repeats the last, so it passes.
#[device]
fn never_falls<R: Integer>(
    tile: &Tile,
    radices: &[Val<R>],
    before: &dyn Fn(Val<u64>) -> Val<R>,
) -> Val<bool> {
    let width = tile.shape().width;
    (0..).zip(radices.chunks(width as usize)).fold(Val::new(true), |rises, (row, pack)| {
        let joins = before(tile.index(row * width)) <= pack[0];
        pack.windows(2).fold(rises & joins, |rises, pair| rises & (pair[0] <= pair[1]))
    })
}

/// Replaces each byte's counts by their exclusive sum, one warp to a byte. Gives a bit for each that has several digits.
#[device]
fn conclude(table: Ptr<u64>, passes: u32) -> Val<u32> {
    let (per_lane, varies) = (DigitRanks::DIGITS / LANES, shared::<u32>(passes));
    let mut pass = warp::index();
    while pass < passes {
        let own = table.at(pass * DigitRanks::DIGITS + warp::lane() * per_lane);
        let counts = own.load_pack(per_lane);
        let total = counts.iter().fold(Val::new(0), |total, &count| total + count);
        let through = warp::inclusive_scan(total, true, |a, b| a + b);
        let places =
            counts.iter().scan(through - total, |next, &count| Some(std::mem::replace(next, *next + count)));
        own.store_pack(&places.collect::<Vec<_>>());

        let len = warp::shuffle(through, LANES - 1);
        let has_all =
            warp::any(counts.iter().fold(Val::new(false), |has_all, &count| has_all | (count == len)));
        if warp::lane() == 0 {
            varies.at(pass).store(((!has_all) as u32) << pass);
        }
        pass += block::warps();
    }
    block::barrier();
    (0..passes).fold(Val::new(0), |varying, pass| varying | varies.at(pass).load())
}
