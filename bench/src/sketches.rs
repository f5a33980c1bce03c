//! The benchmarks of the sketches, with the shapes of `bench/peers/cuco_bench.cu`. Results are checked on
//! the GPU, against what the inputs are known to hold.

use anyhow::Result;
use truewarp::{BloomFilter, Buffer, Device, HyperLogLog, Number, Order, op};

use crate::cases::{Case, case};
use crate::harness::Call::Queued;
use crate::harness::{Harness, Outcome};
use crate::inputs::{absent, distinct, one_key, present, zipf};

pub const ALL: &[Case] = &[
    case("hll_add/p12", "i32", |harness, len| hll_add(harness, len, 12, distinct::<i32>)),
    case("hll_add/p14", "i32", |harness, len| hll_add(harness, len, 14, distinct::<i32>)),
    case("hll_add/p18", "i32", |harness, len| hll_add(harness, len, 18, distinct::<i32>)),
    case("hll_add/p12", "i64", |harness, len| hll_add(harness, len, 12, distinct::<i64>)),
    case("hll_add/p14", "i64", |harness, len| hll_add(harness, len, 14, distinct::<i64>)),
    case("hll_add/p18", "i64", |harness, len| hll_add(harness, len, 18, distinct::<i64>)),
    case("bloom_add", "i32", |harness, len| bloom_add(harness, len, distinct::<i32>)),
    case("bloom_add", "i64", |harness, len| bloom_add(harness, len, distinct::<i64>)),
    case("bloom_contains_hit", "i32", |harness, len| bloom_contains(harness, len, present::<i32>, 1.0)),
    case("bloom_contains_hit", "i64", |harness, len| bloom_contains(harness, len, present::<i64>, 1.0)),
    case("bloom_contains_miss", "i32", |harness, len| bloom_contains(harness, len, absent::<i32>, RATE)),
    case("bloom_contains_miss", "i64", |harness, len| bloom_contains(harness, len, absent::<i64>, RATE)),
    // The peer has no such rows. They show what skew costs.
    case("hll_add/p14/one_key", "i32", |harness, len| hll_add(harness, len, 14, one_key::<i32>)),
    case("hll_add/p14/zipf", "i32", |harness, len| hll_add(harness, len, 14, zipf::<i32>)),
    case("hll_add/p18/one_key", "i32", |harness, len| hll_add(harness, len, 18, one_key::<i32>)),
    case("hll_add/p18/zipf", "i32", |harness, len| hll_add(harness, len, 18, zipf::<i32>)),
    case("bloom_add/one_key", "i32", |harness, len| bloom_add(harness, len, one_key::<i32>)),
    case("bloom_add/zipf", "i32", |harness, len| bloom_add(harness, len, zipf::<i32>)),
    case("bloom_contains_hit/one_key", "i32", |harness, len| {
        bloom_contains(harness, len, one_key::<i32>, 1.0)
    }),
    case("bloom_contains_hit/zipf", "i32", |harness, len| bloom_contains(harness, len, zipf::<i32>, 1.0)),
];

type Keys<K> = fn(&Device, usize) -> truewarp::Result<Buffer<K>>;

/// That is 16 bits for each key.
const KEYS_PER_BLOCK: usize = 16;
/// The false-positive rate that the formula gives for that.
const RATE: f64 = 0.001_32;

fn hll_add<K: Number>(harness: &Harness, len: usize, precision: u32, keys: Keys<K>) -> Result<Outcome> {
    let (keys, mut sketch) = (keys(&harness.device, len)?, HyperLogLog::new(&harness.device, precision)?);
    let (timing, ()) =
        harness.measure_with_reset(Queued, &mut sketch, HyperLogLog::clear, |sketch| sketch.add(&keys))?;
    harness.outcome(timing, len * size_of::<K>(), || {
        let count = keys.iter().sorted(Order::Ascending)?.iter().unique().count()?.get()? as f64;
        let standard_error = 1.04 / f64::from(1 << precision).sqrt();
        Ok((sketch.estimate()?.get()? as f64 / count - 1.0).abs() < 4.0 * standard_error)
    })
}

fn bloom_add<K: Number>(harness: &Harness, len: usize, keys: Keys<K>) -> Result<Outcome> {
    let keys = keys(&harness.device, len)?;
    let mut filter = BloomFilter::with_blocks(&harness.device, len / KEYS_PER_BLOCK, 0)?;
    let (timing, ()) =
        harness.measure_with_reset(Queued, &mut filter, BloomFilter::clear, |filter| filter.add(&keys))?;
    harness.outcome(timing, len * (size_of::<K>() + 2), || {
        Ok(filter.contains(&keys).all(op!(|found: bool| found))?.get()?)
    })
}

/// The filter holds the `distinct` keys, and so must claim the share `expected` of the probes.
fn bloom_contains<K: Number>(
    harness: &Harness,
    len: usize,
    probes: Keys<K>,
    expected: f64,
) -> Result<Outcome> {
    let device = &harness.device;
    let mut filter = BloomFilter::with_blocks(device, len / KEYS_PER_BLOCK, 0)?;
    filter.add(&distinct::<K>(device, len)?)?;
    let (probes, mut answers) = (probes(device, len)?, device.repeat(expected < 1.0, len).collect()?);
    let (timing, ()) = harness.measure(Queued, || filter.contains(&probes).write_into(&mut answers))?;
    harness.outcome(timing, len * (size_of::<K>() + 3), || {
        let (claimed, mean) =
            (answers.iter().count(op!(|found: bool| found))?.get()? as f64, expected * len as f64);
        let slack = if expected < 1.0 { 0.05 * mean + 6.0 * mean.sqrt() } else { 0.0 };
        Ok((claimed - mean).abs() <= slack)
    })
}
