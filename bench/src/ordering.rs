//! The benchmarks of sorts and of what works on sorted data. As the peers' are, each result is checked on the
//! device, by its order and by a digest of its items.

use anyhow::Result;
use truewarp::Order::{Ascending, Descending};
use truewarp::{Buffer, Device, Number, Segments, Slice, Source, View, op};

use crate::cases::{Case, case};
use crate::harness::Call::Queued;
use crate::harness::{Harness, Outcome};
use crate::inputs::{self, distinct_key, mix64, normal_float, poisoned, zipf};

/// Both radix sorts, on each kind of keys.
macro_rules! with_radix_sorts {
    ($($keys:ident: $($type:ty),*;)* + $($others:expr,)*) => {&[
        $($(
            case(concat!("radix_sort_keys/", stringify!($keys)), stringify!($type), |harness, len| {
                sort(harness, $keys::<$type>(&harness.device, len)?, |keys, output| keys.iter().sort_into(Ascending, output))
            }),
            case(concat!("sort_unstable/", stringify!($keys)), stringify!($type), |harness, len| {
                let keys = $keys::<$type>(&harness.device, len)?;
                sort(harness, keys, |keys, output| keys.iter().sort_unstable_into(Ascending, output))
            }),
        )*)*
        $($others),*
    ]};
}

pub const ALL: &[Case] = with_radix_sorts! {
    uniform: u32, u64;
    low20: u32, u64;
    sorted: u32, u64;
    equal: u32, u64;
    few: u32, u64;
    zipf: u32, u64;
    reversed: u32, u64;
    hot_top: u32, u64;
    normal: f32;
    +
    case("radix_sort_pairs/uniform", "u32", sort_pairs),
    case("merge_sort/uniform", "u32", merge_sort::<u32>),
    case("segmented_sort/len1-64", "u32", |harness, len| segmented_sort(harness, len, 64, false)),
    case("segmented_sort/len1-16k", "u32", |harness, len| segmented_sort(harness, len, 1 << 14, false)),
    case("segmented_sort/len1-16k+giant", "u32", |harness, len| segmented_sort(harness, len, 1 << 14, true)),
    case("top_k/1024", "u32", |harness, len| top_k(harness, len, 1 << 10)),
    case("top_k/1048576", "u32", |harness, len| top_k(harness, len, 1 << 20)),
    case("merge_sort/uniform", "u64", merge_sort::<u64>),
    case("merge", "u32", merge),
    case("intersection", "u32", intersection),
    // The peers' benchmarks have no such rows.
    case("union", "u32", union),
    case("median", "u32", median),
};

fn uniform<T: Number>(device: &Device, len: usize) -> truewarp::Result<Buffer<T>> {
    inputs::bits(device, len, !0)
}

fn low20<T: Number>(device: &Device, len: usize) -> truewarp::Result<Buffer<T>> {
    inputs::bits(device, len, (1 << 20) - 1)
}

fn sorted<T: Number>(device: &Device, len: usize) -> truewarp::Result<Buffer<T>> {
    uniform(device, len)?.iter().sorted(Ascending)
}

fn equal<T: Number>(device: &Device, len: usize) -> truewarp::Result<Buffer<T>> {
    device.repeat(1u64, len).map(distinct_key()).collect()
}

fn few<T: Number>(device: &Device, len: usize) -> truewarp::Result<Buffer<T>> {
    device.range(0..len as u64).map(op!(|index: u64| mix64(index) % 16)).map(distinct_key()).collect()
}

fn reversed<T: Number>(device: &Device, len: usize) -> truewarp::Result<Buffer<T>> {
    let (last, step) = (len as u64 - 1, (u64::MAX >> (64 - 8 * size_of::<T>())) / len as u64);
    device
        .range(0..len as u64)
        .map(op!(|index: u64| ((last - index) * step + mix64(index) % step) as T))
        .collect()
}

/// Nine keys in ten share their top byte.
fn hot_top<T: Number>(device: &Device, len: usize) -> truewarp::Result<Buffer<T>> {
    let unused = 64 - 8 * size_of::<T>() as u32;
    let key = op!(|index: u64| {
        let bits = mix64(index) << unused;
        (if mix64(!index) % 10 == 0 { bits } else { bits >> 8 | 0x5a << 56 } >> unused) as T
    });
    device.range(0..len as u64).map(key).collect()
}

fn normal<T: Number>(device: &Device, len: usize) -> truewarp::Result<Buffer<T>> {
    device.range(0..len as u64).map(op!(|index: u64| normal_float(index) as T)).collect()
}

/// The same for any order of the items.
fn digest<T: Number>(items: View<impl Source<Item = T>>) -> Result<u64> {
    Ok(items.map(op!(|item: T| mix64(item as u64) ^ mix64((item as f64).to_bits()))).sum()?.get()?)
}

fn rises<T: Number>(items: &Slice<T>) -> Result<bool> {
    Ok(items.slice(..items.len() - 1).zip(items.slice(1..)).all(op!(|(a, b): (T, T)| a <= b))?.get()?)
}

fn sort<T: Number>(
    harness: &Harness,
    input: Buffer<T>,
    sort: fn(&Slice<T>, &mut Slice<T>) -> truewarp::Result<()>,
) -> Result<Outcome> {
    let mut output = poisoned(&harness.device, input.len())?;
    let (timing, ()) = harness.measure(Queued, || sort(&input, &mut output))?;
    harness.outcome(timing, 2 * input.len() * size_of::<T>(), || {
        Ok(rises(&output)? && digest(input.iter())? == digest(output.iter())?)
    })
}

fn merge_sort<T: Number>(harness: &Harness, len: usize) -> Result<Outcome> {
    let keys = uniform::<T>(&harness.device, len)?;
    sort(harness, keys, |keys, output| keys.iter().sort_by_into(op!(|a: T, b: T| a < b), output))
}

fn sort_pairs(harness: &Harness, len: usize) -> Result<Outcome> {
    let device = &harness.device;
    let (keys, indices) =
        (uniform::<u32>(device, len)?, device.range(0..len as u64).cast::<u32>().collect()?);
    let (mut sorted, mut origins) = (poisoned(device, len)?, poisoned(device, len)?);
    let (timing, ()) = harness
        .measure(Queued, || keys.iter().sort_pairs_into(&indices, Ascending, &mut sorted, &mut origins))?;
    harness.outcome(timing, 16 * len, || {
        let joined = sorted
            .iter()
            .zip(&origins)
            .map(op!(|(key, origin): (u32, u32)| (key as u64) << 32 | origin as u64));
        let came_along = keys.iter().gather(&origins).equal(&sorted)?.get()?;
        Ok(came_along && rises(&joined.collect()?)? && digest(origins.iter())? == digest(indices.iter())?)
    })
}

fn segmented_sort(harness: &Harness, len: usize, longest: u32, giant: bool) -> Result<Outcome> {
    let device = &harness.device;
    let (input, mut output) = (uniform::<u32>(device, len)?, poisoned(device, len)?);
    let offsets = inputs::segment_offsets(device, len, longest, giant)?;
    let segments = Segments::from_offsets(&offsets);
    let (timing, ()) =
        harness.measure(Queued, || input.iter().segmented_sort_into(&segments, Ascending, &mut output))?;
    harness.outcome(timing, 8 * len + 4 * segments.len(), || {
        let numbers = offsets.iter().upper_bound(device.range(0..len as u64).cast::<i32>(), Ascending);
        let join = op!(|(number, key): (u64, u32)| number << 32 | key as u64);
        let (before, after) =
            (numbers.clone().zip(&input).map(join).collect()?, numbers.zip(&output).map(join).collect()?);
        Ok(rises(&after)? && digest(before.iter())? == digest(after.iter())?)
    })
}

/// Unlike the peer's, these come sorted.
fn top_k(harness: &Harness, len: usize, k: usize) -> Result<Outcome> {
    let (input, mut output) = (uniform::<u32>(&harness.device, len)?, poisoned(&harness.device, k.min(len))?);
    let (timing, ()) = harness
        .measure(Queued, || input.iter().top_k_by_key_into(op!(|key: u32| key), Descending, &mut output))?;
    harness.outcome(timing, 4 * (len + output.len()), || {
        Ok(input.iter().sorted(Descending)?.slice(..output.len()).equal(&output)?.get()?)
    })
}

fn median(harness: &Harness, len: usize) -> Result<Outcome> {
    let input = uniform::<u32>(&harness.device, len)?;
    let (timing, median) = harness.measure(Queued, || input.iter().nth(len / 2, Ascending))?;
    harness.outcome(timing, 4 * len, || {
        Ok(input.iter().sorted(Ascending)?.slice(len / 2..=len / 2).to_vec()? == [median.get()?])
    })
}

/// Two sorted halves, of keys below the whole length.
fn halves(device: &Device, len: usize) -> Result<Buffer<u32>> {
    let mut keys = inputs::bits::<u32>(device, len, len.next_power_of_two() as u64 - 1)?;
    keys.slice_mut(..len / 2)?.sort()?;
    keys.slice_mut(len / 2..)?.sort()?;
    Ok(keys)
}

fn merge(harness: &Harness, len: usize) -> Result<Outcome> {
    sort(harness, halves(&harness.device, len)?, |keys, output| {
        keys.slice(..keys.len() / 2).merge_into(keys.slice(keys.len() / 2..), Ascending, output)
    })
}

fn intersection(harness: &Harness, len: usize) -> Result<Outcome> {
    let (keys, mut output) = (halves(&harness.device, len)?, poisoned(&harness.device, len / 2)?);
    let (left, right) = (keys.slice(..len / 2), keys.slice(len / 2..));
    let both = left.clone().intersection(right.clone(), Ascending);
    let (timing, count) = harness.measure(Queued, || both.write_into(&mut output))?;
    output.truncate(count.get()? as usize);
    harness.outcome(timing, 4 * (len + output.len()), || {
        let (one_way, other_way) = (&output, right.intersection(left, Ascending).collect()?);
        Ok(rises(one_way)? && one_way.iter().equal(&other_way)?.get()?)
    })
}

fn union(harness: &Harness, len: usize) -> Result<Outcome> {
    let (keys, mut output) = (halves(&harness.device, len)?, poisoned(&harness.device, len)?);
    let (left, right) = (keys.slice(..len / 2), keys.slice(len / 2..));
    let either = left.clone().union(right.clone(), Ascending);
    let (timing, count) = harness.measure(Queued, || either.write_into(&mut output))?;
    output.truncate(count.get()? as usize);
    harness.outcome(timing, 4 * (len + output.len()), || {
        let paired = left.intersection(right, Ascending).collect()?;
        Ok(rises(&output)?
            && digest(output.iter())?.wrapping_add(digest(paired.iter())?) == digest(keys.iter())?)
    })
}
