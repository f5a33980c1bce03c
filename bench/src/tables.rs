//! The benchmarks of the hash tables, with the shapes of `bench/peers/cuco_bench.cu`. Results are checked
//! on the GPU, against what the inputs are known to hold.

use anyhow::Result;
use truewarp::ops::Add;
use truewarp::{
    Buffer, Capacity, Device, HashMap, HashMultiMap, HashMultiSet, HashSet, Number, Order, Slice, op,
};

use crate::cases::{Case, case};
use crate::harness::Call::{Blocking, Queued};
use crate::harness::{Harness, Outcome};
use crate::inputs::{absent, distinct, distinct_key, one_key, present, zipf};

/// A row for each of the three inputs that show what skew costs.
macro_rules! with_skew {
    ($($rows:expr,)* ; $($name:literal => $run:expr,)*) => {&[
        $($rows,)*
        $(
            case(concat!($name, "/uniform"), "i32", |harness, len| $run(harness, len, distinct)),
            case(concat!($name, "/one_key"), "i32", |harness, len| $run(harness, len, one_key)),
            case(concat!($name, "/zipf"), "i32", |harness, len| $run(harness, len, zipf)),
        )*
    ]};
}

pub const ALL: &[Case] = with_skew![
    case("set_build/load0.5", "i32", |harness, len| set_build::<i32>(harness, len, 0.5)),
    case("set_build/load0.5", "i64", |harness, len| set_build::<i64>(harness, len, 0.5)),
    case("set_build/load0.9", "i32", |harness, len| set_build::<i32>(harness, len, 0.9)),
    case("set_build/load0.9", "i64", |harness, len| set_build::<i64>(harness, len, 0.9)),
    case("set_insert/load0.5", "i32", set_insert::<i32>),
    case("set_insert/load0.5", "i64", set_insert::<i64>),
    case("set_contains_hit/load0.5", "i32", |harness, len| set_contains::<i32>(harness, len, 0.5, true)),
    case("set_contains_hit/load0.5", "i64", |harness, len| set_contains::<i64>(harness, len, 0.5, true)),
    case("set_contains_miss/load0.5", "i32", |harness, len| set_contains::<i32>(harness, len, 0.5, false)),
    case("set_contains_miss/load0.5", "i64", |harness, len| set_contains::<i64>(harness, len, 0.5, false)),
    case("set_contains_hit/load0.9", "i32", |harness, len| set_contains::<i32>(harness, len, 0.9, true)),
    case("set_contains_hit/load0.9", "i64", |harness, len| set_contains::<i64>(harness, len, 0.9, true)),
    case("set_contains_miss/load0.9", "i32", |harness, len| set_contains::<i32>(harness, len, 0.9, false)),
    case("set_contains_miss/load0.9", "i64", |harness, len| set_contains::<i64>(harness, len, 0.9, false)),
    case("map_build/load0.5", "i32", map_build),
    case("map_find_hit/load0.5", "i32", map_find),
    case("multiset_count/load0.5/x4", "i32", multiset_count),
    ;
    "skew/set_build" => skewed_set_build,
    "skew/set_contains" => skewed_contains,
    "skew/set_erase" => skewed_erase,
    "skew/map_build" => skewed_map_build,
    "skew/map_combine" => skewed_combine,
    "skew/multiset_insert" => skewed_multiset,
    "skew/multimap_insert" => skewed_multimap,
];

type Keys = fn(&Device, usize) -> truewarp::Result<Buffer<i32>>;

fn at_load(keys: usize, load: f64) -> Capacity {
    Capacity::fixed(keys).max_load(load)
}

fn holds_all<K: Number>(set: &HashSet<K>, keys: &Slice<K>) -> Result<bool> {
    Ok(set.count(keys).sum()?.get()? == keys.len() as u64)
}

fn count_distinct(keys: &Slice<i32>) -> Result<u64> {
    Ok(keys.iter().sorted(Order::Ascending)?.iter().unique().count()?.get()?)
}

fn set_build<K: Number>(harness: &Harness, len: usize, load: f64) -> Result<Outcome> {
    let keys = distinct::<K>(&harness.device, len)?;
    let mut set = HashSet::with_capacity(&harness.device, at_load(len, load))?;
    let (timing, new) =
        harness.measure_with_reset(Blocking, &mut set, HashSet::clear, |set| set.insert(&keys))?;
    harness.outcome(timing, 2 * len * size_of::<K>(), || Ok(new == len as u64 && holds_all(&set, &keys)?))
}

/// The table has a tenth as many other keys already, and ends half full.
fn set_insert<K: Number>(harness: &Harness, len: usize) -> Result<Outcome> {
    let (keys, earlier) = (distinct::<K>(&harness.device, len)?, absent::<K>(&harness.device, len)?);
    let mut set = HashSet::with_capacity(&harness.device, at_load(len + len / 10, 0.5))?;
    let reset =
        |set: &mut HashSet<K>| set.clear().and_then(|()| set.insert(earlier.slice(..len / 10))).map(drop);
    let (timing, new) = harness.measure_with_reset(Blocking, &mut set, reset, |set| set.insert(&keys))?;
    harness.outcome(timing, 2 * len * size_of::<K>(), || {
        Ok(new == len as u64 && set.len()? == len + len / 10 && holds_all(&set, &keys)?)
    })
}

fn set_contains<K: Number>(harness: &Harness, len: usize, load: f64, hit: bool) -> Result<Outcome> {
    let probes = if hit { present::<K>(&harness.device, len)? } else { absent(&harness.device, len)? };
    time_contains(harness, &probes, load, hit)
}

fn time_contains<K: Number>(harness: &Harness, probes: &Slice<K>, load: f64, hit: bool) -> Result<Outcome> {
    let (device, len) = (&harness.device, probes.len());
    let mut set = HashSet::with_capacity(device, at_load(len, load))?;
    set.insert(&distinct::<K>(device, len)?)?;
    let mut answers = device.repeat(!hit, len).collect()?;
    let (timing, ()) = harness.measure(Queued, || set.contains(probes).write_into(&mut answers))?;
    harness.outcome(timing, len * (2 * size_of::<K>() + 1), || {
        Ok(answers.iter().equal(device.repeat(hit, len))?.get()?)
    })
}

fn entries_of(keys: &Slice<i32>) -> truewarp::Result<Buffer<(i32, i32)>> {
    keys.iter().map(op!(|key: i32| (key, key & 0xff_ffff))).collect()
}

fn finds_all(map: &HashMap<i32, i32>, keys: &Slice<i32>) -> Result<bool> {
    Ok(map.find(keys).equal(keys.iter().map(op!(|key: i32| (key & 0xff_ffff, true))))?.get()?)
}

fn map_build(harness: &Harness, len: usize) -> Result<Outcome> {
    let keys = distinct(&harness.device, len)?;
    let (entries, mut map) =
        (entries_of(&keys)?, HashMap::with_capacity(&harness.device, at_load(len, 0.5))?);
    let (timing, new) =
        harness.measure_with_reset(Blocking, &mut map, HashMap::clear, |map| map.insert(&entries))?;
    harness.outcome(timing, 16 * len, || Ok(new == len as u64 && finds_all(&map, &keys)?))
}

fn map_find(harness: &Harness, len: usize) -> Result<Outcome> {
    let device = &harness.device;
    let mut map = HashMap::with_capacity(device, at_load(len, 0.5))?;
    map.insert(&entries_of(&distinct(device, len)?)?)?;
    let (probes, mut values) = (present::<i32>(device, len)?, device.repeat(-1, len).collect()?);
    let or_minus_one = op!(|(value, found): (i32, bool)| if found { value } else { -1 });
    let (timing, ()) =
        harness.measure(Queued, || map.find(&probes).map(or_minus_one).write_into(&mut values))?;
    harness.outcome(timing, 16 * len, || {
        Ok(values.iter().equal(probes.iter().map(op!(|key: i32| key & 0xff_ffff)))?.get()?)
    })
}

/// Every key occurs four times.
fn multiset_count(harness: &Harness, len: usize) -> Result<Outcome> {
    let quarter = len as u64 / 4;
    let keys = harness
        .device
        .range(0..4 * quarter)
        .map(op!(|index: u64| index % quarter))
        .map(distinct_key::<i32>())
        .collect()?;
    let mut set = HashMultiSet::with_capacity(&harness.device, at_load(len / 4, 0.5))?;
    set.insert(&keys)?;
    let (timing, matches) = harness.measure(Blocking, || set.count(&keys).sum()?.get())?;
    harness.outcome(timing, 8 * len, || Ok(matches == 16 * quarter))
}

// The tables below start with no capacity, as a user's would, so their times include growing.

fn skewed_set_build(harness: &Harness, len: usize, keys: Keys) -> Result<Outcome> {
    let keys = keys(&harness.device, len)?;
    let (timing, set) = harness.measure(Blocking, || HashSet::build(&keys))?;
    harness.outcome(timing, 8 * len, || {
        Ok(set.len()? as u64 == count_distinct(&keys)? && holds_all(&set, &keys)?)
    })
}

fn skewed_contains(harness: &Harness, len: usize, keys: Keys) -> Result<Outcome> {
    time_contains(harness, &keys(&harness.device, len)?, 0.8, true)
}

fn skewed_erase(harness: &Harness, len: usize, keys: Keys) -> Result<Outcome> {
    let (keys, all) = (keys(&harness.device, len)?, distinct::<i32>(&harness.device, len)?);
    let mut set = HashSet::with_capacity(&harness.device, len)?;
    let reset = |set: &mut HashSet<i32>| set.clear().and_then(|()| set.insert(&all)).map(drop);
    let (timing, erased) = harness.measure_with_reset(Queued, &mut set, reset, |set| set.erase(&keys))?;
    harness.outcome(timing, 8 * len, || {
        Ok(erased.get()? == count_distinct(&keys)? && set.count(&keys).sum()?.get()? == 0)
    })
}

fn skewed_map_build(harness: &Harness, len: usize, keys: Keys) -> Result<Outcome> {
    let keys = keys(&harness.device, len)?;
    let entries = entries_of(&keys)?;
    let (timing, map) = harness.measure(Blocking, || HashMap::build(&entries))?;
    harness.outcome(timing, 16 * len, || {
        Ok(map.len()? as u64 == count_distinct(&keys)? && finds_all(&map, &keys)?)
    })
}

fn skewed_combine(harness: &Harness, len: usize, keys: Keys) -> Result<Outcome> {
    let keys = keys(&harness.device, len)?;
    let entries = entries_of(&keys)?;
    let (timing, map) = harness.measure(Blocking, || {
        let mut map = HashMap::new(&harness.device)?;
        map.insert_or_combine(&entries, Add).map(|_| map)
    })?;
    harness.outcome(timing, 16 * len, || {
        let value = op!(|(_, value): (i32, i32)| value);
        let totals = (map.entries().map(value).sum()?.get()?, entries.iter().map(value).sum()?.get()?);
        Ok(map.len()? as u64 == count_distinct(&keys)? && totals.0 == totals.1)
    })
}

fn skewed_multiset(harness: &Harness, len: usize, keys: Keys) -> Result<Outcome> {
    let keys = keys(&harness.device, len)?;
    let (timing, set) = harness.measure(Blocking, || HashMultiSet::build(&keys))?;
    harness.outcome(timing, 8 * len, || {
        let copies = set.entries().map(op!(|(_, count): (i32, u64)| count)).sum()?.get()?;
        Ok(copies == len as u64 && set.keys().count()?.get()? == count_distinct(&keys)?)
    })
}

fn skewed_multimap(harness: &Harness, len: usize, keys: Keys) -> Result<Outcome> {
    let keys = keys(&harness.device, len)?;
    let entries = keys.iter().zip(harness.device.range(0..len as u64).cast::<i32>()).collect()?;
    let (timing, map) = harness.measure(Blocking, || HashMultiMap::build(&entries))?;
    harness.outcome(timing, 16 * len, || {
        let mut listed = map.entries().collect()?;
        listed.sort_by_key(op!(|(_, index): (i32, i32)| index), Order::Ascending)?;
        Ok(listed.len() == len && listed.iter().equal(&entries)?.get()?)
    })
}
