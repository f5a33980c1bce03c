//! Counts the digits of every pass in one read of the input, and sees whether it is sorted already.

use super::plan::{self, Plan};
use crate::gpu::{Call, Input, Reader};
use crate::kernel::warp::{self, LANES};
use crate::kernel::{
    Dev, DevicePtr, DigitRanks, IntoVal, Ordering, Ptr, Scope, Tile, Val, block, device, shared, when,
};
use crate::tuning::{Policy, Tuning, Workload};
use crate::{Integer, Op, Result, Source};

pub const DIGITS: usize = DigitRanks::DIGITS as usize;

/// The knob is the number of blocks for each multiprocessor.
const POLICY: Policy = Policy::named("sort_histogram");

/// A block counts in 32 bits.
const MAX_BLOCK_ITEMS: usize = 1 << 31;

/// The digit of `radix` that starts at bit `shift`, a multiple of eight.
#[device]
pub fn digit<R: Integer>(radix: Val<R>, shift: impl IntoVal<u32>) -> Val<u32> {
    match size_of::<R>() {
        1 => radix as u32,
        2 | 4 => (radix as u32).byte(shift.lift() / 8),
        _ => (radix >> shift) as u32 % DigitRanks::DIGITS,
    }
}

/// Turns `places`, a zeroed row for each pass, into the place of the first item with each digit, and writes
/// the plan.
pub unsafe fn first_places<S: Source, O: Op<(S::Item,), Output: Integer>>(
    call: &Call,
    source: S,
    len: usize,
    radix: O,
    places: DevicePtr<u64>,
    plan: Plan,
) -> Result<()> {
    let kernel = call.kernel::<(Input<S::Params>, DevicePtr<u64>, Plan, DevicePtr<u32>, O::Captures), _>(
        "sort_histogram",
        call.tuning(&POLICY, Workload::streamed::<S>(len)),
        move |tuning, (input, places, plan, arrivals, captures)| {
            when(plan.is_done.load().eq(0), || {
                let radix = |item| radix.trace(captures, (item,));
                count(tuning, &Reader::new(source, input), places, plan.is_unsorted, &radix);
                when(block::is_last_to_arrive(arrivals), || {
                    conclude(places, size_of::<O::Output>() as u32, plan)
                });
            });
        },
    )?;
    let resident = (call.multiprocessors() * kernel.tuning.knob as usize).max(len.div_ceil(MAX_BLOCK_ITEMS));
    let arguments = (
        call.input(&source, len, kernel.tuning.tile),
        places,
        plan,
        call.queue().arrivals(),
        radix.captures(),
    );
    // SAFETY: blocks add to the rows atomically, and only the last to arrive rewrites them.
    unsafe { call.launch(&kernel, kernel.tuning.tiles(len).min(resident), arguments) }
}

#[device]
fn count<S: Source, R: Integer>(
    tuning: Tuning,
    reader: &Reader<S>,
    totals: Ptr<u64>,
    is_unsorted: Ptr<u32>,
    radix: &dyn Fn(Dev<S::Item>) -> Val<R>,
) {
    let passes = size_of::<R>() as u32;
    let counts = shared::<u32>(passes * DigitRanks::DIGITS);
    let for_each_counter =
        |visit: &dyn Fn(Val<u32>)| block::for_each_index(Val::new(passes * DigitRanks::DIGITS), visit);
    for_each_counter(&|counter| counts.at(counter).store(0));
    block::barrier();

    let mut next = block::index() as u64;
    // Most inputs show disorder in a warp's first tile, and pay for no more checks.
    let mut may_be_sorted = true;
    while next < reader.tiles(tuning.tile) {
        let rises = reader.read(&reader.tile(tuning.tile, next), |tile, items| {
            let radices: Vec<_> = items.into_iter().map(radix).collect();
            for (item, &radix) in (0..).zip(&radices) {
                if tile.is_real(item) {
                    for pass in 0..passes {
                        counts
                            .at(pass * DigitRanks::DIGITS)
                            .at(digit(radix, 8 * pass))
                            .add_atomic(1, Scope::Block);
                    }
                }
            }
            let before = |index: Val<u64>| radix(reader.item(index.clamp(1, reader.len()) - 1));
            may_be_sorted && never_falls(tile, &radices, &before)
        });
        may_be_sorted = warp::all(rises);
        next += block::count() as u64;
    }
    if !may_be_sorted & (warp::lane() == 0) {
        is_unsorted.store_atomic(1, Ordering::Relaxed, Scope::Device);
    }

    block::barrier();
    for_each_counter(&|counter| {
        totals.at(counter).add_atomic(counts.at(counter).load() as u64, Scope::Device)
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

/// Replaces each row by its exclusive sum, one warp to a row, and plans a pass for those of several digits.
#[device]
fn conclude(rows: Ptr<u64>, passes: u32, plan: Dev<Plan>) {
    let (per_lane, varies) = (DigitRanks::DIGITS / LANES, shared::<u32>(passes));
    let mut pass = warp::index();
    while pass < passes {
        let own = rows.at(pass * DigitRanks::DIGITS + warp::lane() * per_lane);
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
    let varying = (0..passes).fold(Val::new(0), |varying, pass| varying | varies.at(pass).load());
    plan::write(plan, passes, varying, plan.is_unsorted.load_atomic(Ordering::Relaxed, Scope::Device) != 0);
}
