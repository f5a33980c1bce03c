//! Counts the digits of every pass in one read of the input.

use crate::gpu::{Call, Input, Reader};
use crate::kernel::warp::{self, LANES};
use crate::kernel::{Dev, DevicePtr, DigitRanks, IntoVal, Ptr, Scope, Val, block, device, shared, thread};
use crate::tuning::{Policy, Setting, Tuning, Workload};
use crate::{Integer, Op, Result, Source};

pub const DIGITS: usize = DigitRanks::DIGITS as usize;

/// The knob is the number of blocks for each multiprocessor.
const POLICY: Policy = Policy {
    name: "sort_histogram",
    settings: &[
        (0, Setting::new(256, 8, 0, 1)),
        (1 << 12, Setting::new(512, 16, 0, 1)),
        (1 << 16, Setting::new(512, 16, 0, 3)),
    ],
};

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

/// Turns `places`, a zeroed row for each pass, into the place of the first item with each digit.
pub unsafe fn first_places<S: Source, O: Op<(S::Item,), Output: Integer>>(
    call: &Call,
    source: S,
    len: usize,
    radix: O,
    places: DevicePtr<u64>,
) -> Result<()> {
    let kernel = call.kernel::<(Input<S::Params>, DevicePtr<u64>, DevicePtr<u32>, O::Captures), _>(
        "sort_histogram",
        call.tuning(&POLICY, Workload::streamed::<S>(len)),
        move |tuning, (input, places, arrivals, captures)| {
            count(tuning, &Reader::new(source, input), places, &|item| radix.trace(captures, (item,)));
            crate::kernel::when(block::is_last_to_arrive(arrivals), || {
                sum_rows(places, size_of::<O::Output>() as u32)
            });
        },
    )?;
    let resident = (call.multiprocessors() * kernel.tuning.knob as usize).max(len.div_ceil(MAX_BLOCK_ITEMS));
    let arguments =
        (call.input(&source, len, kernel.tuning.tile), places, call.queue().arrivals(), radix.captures());
    // SAFETY: blocks add to the rows atomically, and only the last to arrive rewrites them.
    unsafe { call.launch(&kernel, kernel.tuning.tiles(len).min(resident), arguments) }
}

#[device]
fn count<S: Source, R: Integer>(
    tuning: Tuning,
    reader: &Reader<S>,
    totals: Ptr<u64>,
    radix: &impl Fn(Dev<S::Item>) -> Val<R>,
) {
    let passes = size_of::<R>() as u32;
    let counts = shared::<u32>(passes * DigitRanks::DIGITS);
    let for_each_counter = |visit: &dyn Fn(Val<u32>)| {
        let mut counter = thread::index();
        while counter < passes * DigitRanks::DIGITS {
            visit(counter);
            counter += block::threads();
        }
    };
    for_each_counter(&|counter| counts.at(counter).store(0));
    block::barrier();

    let mut next = block::index() as u64;
    while next < reader.tiles(tuning.tile) {
        reader.read(&reader.tile(tuning.tile, next), |tile, items| {
            for (item, value) in (0..).zip(items) {
                let radix = radix(value);
                if tile.is_real(item) {
                    for pass in 0..passes {
                        counts
                            .at(pass * DigitRanks::DIGITS)
                            .at(digit(radix, 8 * pass))
                            .add_atomic(1, Scope::Block);
                    }
                }
            }
        });
        next += block::count() as u64;
    }

    block::barrier();
    for_each_counter(&|counter| {
        totals.at(counter).add_atomic(counts.at(counter).load() as u64, Scope::Device)
    });
}

/// Replaces each row by its exclusive sum, one warp to a row.
#[device]
fn sum_rows(rows: Ptr<u64>, passes: u32) {
    let per_lane = DigitRanks::DIGITS / LANES;
    let mut pass = warp::index();
    while pass < passes {
        let own = rows.at(pass * DigitRanks::DIGITS + warp::lane() * per_lane);
        let counts = own.load_pack(per_lane);
        let total = counts.iter().fold(Val::new(0), |total, &count| total + count);
        let before = warp::inclusive_scan(total, true, |a, b| a + b) - total;
        let places = counts.iter().scan(before, |next, &count| Some(std::mem::replace(next, *next + count)));
        own.store_pack(&places.collect::<Vec<_>>());
        pass += block::warps();
    }
}
