//! The GPU benchmarks of runs, segments, histograms, moves and the reproducible sum.

use anyhow::Result;
use rayon::prelude::*;
use truewarp::ops::Add;
use truewarp::{Bins, Buffer, Float, Number, Op, Segments, op};

use crate::cases::{Case, case};
use crate::harness::Call::{Blocking, Queued};
use crate::harness::{Harness, Outcome};
use crate::inputs::{self, poisoned, segment_offsets};

pub const ALL: &[Case] = &[
    case("run_length_encode/run8", "i32", run_length_encode),
    case("reduce_by_key/run8", "i32", reduce_by_key),
    case("histogram256", "u8", |harness, len| {
        histogram(harness, inputs::bits::<u8>(&harness.device, len, 255)?, 256)
    }),
    case("histogram256", "i32", |harness, len| {
        histogram(harness, inputs::bits::<i32>(&harness.device, len, 255)?, 256)
    }),
    case("histogram256_one_value", "u8", |harness, len| {
        histogram(harness, harness.device.repeat(7u8, len).collect()?, 256)
    }),
    case("histogram256_one_value", "i32", |harness, len| {
        histogram(harness, harness.device.repeat(7i32, len).collect()?, 256)
    }),
    case("segmented_reduce/len1-64", "u32", |harness, len| segmented_sum(harness, len, 64, false)),
    case("segmented_reduce/len1-16k", "u32", |harness, len| segmented_sum(harness, len, 16384, false)),
    case("segmented_reduce/len1-16k+giant", "u32", |harness, len| segmented_sum(harness, len, 16384, true)),
    // The peers have no such rows. These two are held to `reduce_sum`.
    case("reproducible_sum", "f32", reproducible_sum::<f32>),
    case("reproducible_sum", "f64", reproducible_sum::<f64>),
    case("histogram1000", "f32", float_histogram),
    case("histogram32768", "i32", |harness, len| {
        histogram(harness, inputs::bits::<i32>(&harness.device, len, 0x7fff)?, 1 << 15)
    }),
    case("histogram1048576", "i32", |harness, len| {
        histogram(harness, inputs::bits::<i32>(&harness.device, len, 0xf_ffff)?, 1 << 20)
    }),
    case("scan_by_key/run8", "i32", scan_by_key),
    case("group_by/16", "f32", |harness, len| group_by(harness, len, 16)),
    case("group_by/10000", "f32", |harness, len| group_by(harness, len, 10_000)),
    case("group_by/40000", "f32", |harness, len| group_by(harness, len, 40_000)),
    case("partition/50%", "i32", partition),
    case("run_length_decode/run8", "i32", run_length_decode),
    case("copy_ranges/len1-16k", "u32", copy_ranges),
];

/// Each run's key, length and sum.
fn runs_of(keys: &[i32], values: &[i32]) -> (Vec<i32>, Vec<i32>, Vec<i32>) {
    let mut values = values.iter();
    let summary = |run: &[i32]| {
        (
            run[0],
            run.len() as i32,
            values.by_ref().take(run.len()).fold(0, |sum, &value| value.wrapping_add(sum)),
        )
    };
    keys.chunk_by(i32::eq).map(summary).collect()
}

fn run_length_encode(harness: &Harness, len: usize) -> Result<Outcome> {
    let device = &harness.device;
    let (keys, mut heads, mut lengths) =
        (inputs::runs(device, len)?, poisoned(device, len)?, poisoned::<i32>(device, len)?);
    let (timing, runs) =
        harness.measure(Queued, || keys.iter().run_length_encode_into(&mut heads, &mut lengths))?;
    let runs = runs.get()? as usize;
    harness.outcome(timing, 4 * len + 8 * runs, || {
        let expected = runs_of(&keys.to_vec()?, &[]);
        Ok(heads.slice(..runs).to_vec()? == expected.0 && lengths.slice(..runs).to_vec()? == expected.1)
    })
}

fn reduce_by_key(harness: &Harness, len: usize) -> Result<Outcome> {
    let device = &harness.device;
    let (keys, values) = (inputs::runs(device, len)?, inputs::small::<i32>(device, len)?);
    let (mut heads, mut sums) = (poisoned(device, len)?, poisoned(device, len)?);
    let (timing, runs) =
        harness.measure(Queued, || keys.iter().reduce_by_key_into(&values, Add, &mut heads, &mut sums))?;
    let runs = runs.get()? as usize;
    harness.outcome(timing, 8 * (len + runs), || {
        let expected = runs_of(&keys.to_vec()?, &values.to_vec()?);
        Ok(heads.slice(..runs).to_vec()? == expected.0 && sums.slice(..runs).to_vec()? == expected.2)
    })
}

/// The keys are `i64`, as `index_add_` takes them.
fn group_by(harness: &Harness, len: usize, groups: u64) -> Result<Outcome> {
    let indices = harness.device.range(0..len as u64);
    let keys = indices.clone().map(op!(|index: u64| (inputs::mix64(index) % groups) as i64)).collect()?;
    let values = indices.map(op!(|index: u64| (inputs::mix64(!index) % 1024) as f32)).collect()?;
    let (timing, (distinct, sums)) = harness.measure(Blocking, || keys.iter().group_by(&values, Add))?;
    harness.outcome(timing, 12 * len, || {
        let mut exact = vec![None; groups as usize];
        for (key, value) in keys.to_vec()?.into_iter().zip(values.to_vec()?) {
            *exact[key as usize].get_or_insert(0.0) += f64::from(value);
        }
        let is_near = |(key, sum): (i64, f32)| {
            exact[key as usize].is_some_and(|exact: f64| (f64::from(sum) - exact).abs() <= 1e-4 * exact)
        };
        let has_all = distinct.len() == exact.iter().flatten().count();
        Ok(has_all && distinct.to_vec()?.into_iter().zip(sums.to_vec()?).all(is_near))
    })
}

fn scan_by_key(harness: &Harness, len: usize) -> Result<Outcome> {
    let device = &harness.device;
    let (keys, values, mut sums) =
        (inputs::runs(device, len)?, inputs::small::<i32>(device, len)?, poisoned(device, len)?);
    let (timing, ()) =
        harness.measure(Queued, || keys.iter().inclusive_scan_by_key_into(&values, Add, &mut sums))?;
    harness.outcome(timing, 12 * len, || {
        let (keys, values, sums) = (keys.to_vec()?, values.to_vec()?, sums.to_vec()?);
        let before =
            |index: usize| if index > 0 && keys[index - 1] == keys[index] { sums[index - 1] } else { 0 };
        Ok((0..len).into_par_iter().all(|index| sums[index] == before(index).wrapping_add(values[index])))
    })
}

fn run_length_decode(harness: &Harness, len: usize) -> Result<Outcome> {
    let (keys, mut output) = (inputs::runs(&harness.device, len)?, poisoned(&harness.device, len)?);
    let (heads, lengths) = keys.iter().run_length_encode::<i32>()?;
    let (timing, count) =
        harness.measure(Queued, || heads.iter().run_length_decode_into(&lengths, &mut output))?;
    harness.outcome(timing, 4 * len + 8 * heads.len(), || {
        Ok(count.get()? == len as u64 && output.to_vec()? == keys.to_vec()?)
    })
}

fn partition(harness: &Harness, len: usize) -> Result<Outcome> {
    let device = &harness.device;
    let (input, mut odd, mut even) =
        (inputs::bits::<i32>(device, len, !0)?, poisoned(device, len)?, poisoned(device, len)?);
    let (timing, counts) = harness
        .measure(Queued, || input.iter().partition_into(op!(|x: i32| x & 1 == 1), [&mut odd, &mut even]))?;
    harness.outcome(timing, 8 * len, || {
        let [odds, evens] = counts.get()?.map(|count| count as usize);
        Ok((odd.slice(..odds).to_vec()?, even.slice(..evens).to_vec()?)
            == input.to_vec()?.into_par_iter().partition(|x| x & 1 == 1))
    })
}

/// One bin for each number below `count`.
fn histogram<T: Number>(harness: &Harness, input: Buffer<T>, count: usize) -> Result<Outcome> {
    let bins = Bins::<f64>::even(&harness.device, count, 0.0..=count as f64)?;
    count_in(harness, &input, &bins, |item| op!(|item: T| item as usize).call((item,)))
}

fn float_histogram(harness: &Harness, len: usize) -> Result<Outcome> {
    let bins = Bins::<f32>::even(&harness.device, 1000, -1.0..=1.0)?;
    let inner_edges = bins.edges().slice(1..bins.count()).to_vec()?;
    count_in(harness, &inputs::small::<f32>(&harness.device, len)?, &bins, |item| {
        inner_edges.partition_point(|&edge| edge <= item)
    })
}

fn count_in<T: Number, E: Number>(
    harness: &Harness,
    input: &Buffer<T>,
    bins: &Bins<E>,
    bin_of: impl Fn(T) -> usize + Sync,
) -> Result<Outcome> {
    let mut counts = poisoned(&harness.device, bins.count())?;
    let (timing, ()) = harness.measure(Queued, || input.iter().histogram_into(bins, &mut counts))?;
    harness.outcome(timing, input.len() * size_of::<T>(), || {
        let count = |items: &[T]| {
            let mut counts = vec![0u64; counts.len()];
            items.iter().for_each(|&item| counts[bin_of(item)] += 1);
            counts
        };
        let add = |a: Vec<u64>, b: Vec<u64>| a.into_iter().zip(b).map(|(a, b)| a + b).collect();
        Ok(input.to_vec()?.par_chunks(1 << 24).map(count).reduce_with(add) == Some(counts.to_vec()?))
    })
}

fn segmented_sum(harness: &Harness, len: usize, longest: u32, giant: bool) -> Result<Outcome> {
    let (input, on_device) = (
        inputs::bits::<u32>(&harness.device, len, !0)?,
        segment_offsets(&harness.device, len, longest, giant)?,
    );
    let segments = Segments::from_offsets(&on_device);
    let mut sums = poisoned(&harness.device, segments.len())?;
    let (timing, ()) =
        harness.measure(Queued, || input.iter().segmented_reduce_into(&segments, 0, Add, &mut sums))?;
    harness.outcome(timing, 4 * input.len() + 8 * segments.len(), || {
        let (items, offsets) = (input.to_vec()?, on_device.to_vec()?);
        let sum = |ends: &[i32]| {
            items[ends[0] as usize..ends[1] as usize].iter().copied().fold(0, u32::wrapping_add)
        };
        Ok(sums.to_vec()? == offsets.par_windows(2).map(sum).collect::<Vec<_>>())
    })
}

/// Puts the segments in reverse order.
fn copy_ranges(harness: &Harness, len: usize) -> Result<Outcome> {
    let device = &harness.device;
    let (input, mut output) = (inputs::bits::<u32>(device, len, !0)?, poisoned(device, len)?);
    let on_device = segment_offsets(device, len, 16384, false)?;
    let offsets = on_device.to_vec()?;
    let (starts, ends, total) = (on_device.slice(..offsets.len() - 1), on_device.slice(1..), len as i32);
    let lengths = starts.clone().zip(ends.clone()).map(op!(|(start, end): (i32, i32)| end - start));
    let targets = ends.map(op!(|end: i32| total - end));
    let (timing, ()) = harness.measure(Queued, || {
        input.iter().copy_ranges_into(starts.clone(), lengths.clone(), targets.clone(), &mut output)
    })?;
    harness.outcome(timing, 8 * len, || {
        let (items, copies) = (input.to_vec()?, output.to_vec()?);
        let arrived = |[start, end]: [usize; 2]| items[start..end] == copies[len - end..len - start];
        Ok(offsets.par_windows(2).all(|ends| arrived([ends[0] as usize, ends[1] as usize])))
    })
}

fn reproducible_sum<T: Float>(harness: &Harness, len: usize) -> Result<Outcome> {
    let input = inputs::small::<T>(&harness.device, len)?;
    let (timing, sum) = harness.measure(Queued, || input.iter().reproducible_sum())?;
    harness.outcome(timing, len * size_of::<T>(), || {
        // The items are whole multiples of `f64::EPSILON`.
        let exact: i128 = input
            .to_vec()?
            .into_par_iter()
            .map(|item| i128::from(op!(|item: T| (item as f64 / f64::EPSILON) as i64).call((item,))))
            .sum();
        Ok(sum.get()? == op!(|exact: i128| (exact as T as f64 * f64::EPSILON) as T).call((exact,)))
    })
}
