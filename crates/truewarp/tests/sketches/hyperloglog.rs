//! HyperLogLog's registers and estimates.

use truewarp::{Device, DeviceKind, Element, Error, HyperLogLog, IntoView, Result, Source};

use crate::reference::{assert_registers, check_hyperloglog, hash, is_fast, registers};
use crate::support::{few_sizes, random};

on_every_device!(
    registers_at_every_precision,
    registers_at_every_length,
    registers_equal_those_of_cucollections,
    ranks_that_reach_the_low_half_of_the_hash,
    error_of_real_keys_is_within_the_bound,
    estimates_equal_those_of_the_cpu,
    equal_floats_are_one_key,
    merge_is_union_and_clear_forgets,
    misuse_is_refused,
);

fn standard_error(precision: u32) -> f64 {
    1.04 / f64::from(1 << precision).sqrt()
}

fn registers_at_every_precision(device: &Device) -> Result<()> {
    (4..=18).try_for_each(|precision| check_hyperloglog(device, &random(5000), precision))
}

fn registers_at_every_length(device: &Device) -> Result<()> {
    for len in few_sizes(device) {
        check_hyperloglog(device, &random(len), 8)?;
        check_hyperloglog(device, &random(len), 16)?;
    }
    Ok(())
}

/// The file comes from `cuco_bench vectors` on an H100. Each row's keys are 0 to n - 1.
fn registers_equal_those_of_cucollections(device: &Device) -> Result<()> {
    fn sketch_of<'a, S: Source>(
        keys: impl IntoView<'a, Source = S>,
        precision: u64,
        seed: u64,
    ) -> Result<(Vec<u8>, u64)> {
        let keys = keys.into_view();
        let mut sketch = HyperLogLog::with_seed(keys.device(), precision as u32, seed)?;
        sketch.add(keys)?;
        Ok((sketch.to_cuco_bytes()?, sketch.estimate()?.get()?))
    }
    let rows: Vec<_> = include_str!("data/hll_vectors.tsv").lines().skip(1).collect();
    assert_eq!(rows.len(), 80);
    for row in rows {
        let fields: Vec<_> = row.split('\t').collect();
        let [seed, precision, len, size, theirs] =
            [1, 2, 3, 4, 5].map(|at| fields[at].parse::<u64>().unwrap());
        if device.kind() == DeviceKind::Virtual && (len > 10_000 || (precision == 18 && len != 1000)) {
            continue;
        }
        let (bytes, ours) = match fields[0] {
            "i32" => sketch_of(device.range(0..len).cast::<i32>(), precision, seed)?,
            _ => sketch_of(device.range(0..len), precision, seed)?,
        };
        let digest = bytes.iter().fold(0xcbf2_9ce4_8422_2325, |digest: u64, &byte| {
            (digest ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        assert_eq!((bytes.len() as u64, &*format!("{digest:016x}")), (size, fields[6]), "{row}");
        // The estimators differ, but by less than their error.
        assert!(
            ours.abs_diff(theirs) as f64 <= standard_error(precision as u32) * len as f64,
            "{ours}: {row}"
        );
    }
    Ok(())
}

fn ranks_that_reach_the_low_half_of_the_hash(device: &Device) -> Result<()> {
    for precision in [13, 18] {
        let rare = (0..).find(|&key| (hash(key, 0) << precision).leading_zeros() > 32 - precision).unwrap();
        let keys = [random(300), vec![rare], random(300)].concat();
        let mut sketch = HyperLogLog::new(device, precision)?;
        sketch.add(&device.upload(&keys)?)?;
        assert_registers(&sketch, &registers(&keys, precision, 0))?;
    }
    Ok(())
}

fn error_of_real_keys_is_within_the_bound(device: &Device) -> Result<()> {
    let most = if is_fast(device) { 100_000_000 } else { 30_000 };
    let counts = (0..=8).flat_map(|power| [1, 3].map(|digit| digit * 10u64.pow(power)));
    for precision in if is_fast(device) { vec![6, 8, 10, 12, 14, 16, 18] } else { vec![6, 12] } {
        let (mut sketch, mut added) = (HyperLogLog::with_seed(device, precision, fastrand::u64(..))?, 0);
        assert_eq!(sketch.estimate()?.get()?, 0);
        for count in counts.clone().filter(|&count| count <= most) {
            sketch.add(device.range(std::mem::replace(&mut added, count)..count))?;
            let (estimate, bound) =
                (sketch.estimate()?.get()?, 5.0 * standard_error(precision) * count as f64);
            assert!(
                estimate.abs_diff(count) as f64 <= bound.ceil(),
                "{estimate} for {count} at precision {precision}"
            );
        }
    }
    Ok(())
}

/// Registers drawn from the distribution that `count` keys give them, at no cost for each key.
fn simulated<K: Element>(device: &Device, precision: u32, count: f64) -> Result<HyperLogLog<K>> {
    let load = count / f64::from(1 << precision);
    let rank = |_| ((load / -fastrand::f64().ln()).log2().ceil() as u32).min(65 - precision);
    HyperLogLog::from_cuco_bytes(
        device,
        &(0..1 << precision).map(rank).flat_map(u32::to_le_bytes).collect::<Vec<_>>(),
        0,
    )
}

/// One estimate cannot show a small bias, such as other estimators have near 2.5 keys a register.
#[test]
fn error_over_many_sketches_is_the_theoretical_one() -> Result<()> {
    const PRECISION: u32 = 8;
    const TRIALS: usize = 200;
    fastrand::seed(1);
    for count in [300.0, 640.0, 1300.0, 1e4, 1e6, 1e8, 1e13, 1e19] {
        let (mut bias, mut square) = (0.0, 0.0);
        for _ in 0..TRIALS {
            let estimate = simulated::<u32>(&Device::cpu(), PRECISION, count)?.estimate()?.get()?;
            let error = (estimate as f64 / count - 1.0) / standard_error(PRECISION);
            (bias, square) = (bias + error / TRIALS as f64, square + error * error / TRIALS as f64);
        }
        assert!(bias.abs() < 0.3 && square.sqrt() < 1.25, "{count} keys: bias {bias}, mean square {square}");
    }
    Ok(())
}

fn estimates_equal_those_of_the_cpu(device: &Device) -> Result<()> {
    for (precision, count) in [(4, 3.0), (4, 1e18), (9, 900.0), (9, 1e16), (9, 1e19), (13, 1e8), (16, 1e5)] {
        let on_cpu = simulated::<u32>(&Device::cpu(), precision, count)?;
        let here = HyperLogLog::<u32>::from_bytes(device, &on_cpu.to_bytes()?)?;
        assert_eq!(here.estimate()?.get()?, on_cpu.estimate()?.get()?, "{count} keys");
    }
    assert_eq!(simulated::<u32>(device, 4, f64::INFINITY)?.estimate()?.get()?, u64::MAX);
    Ok(())
}

fn equal_floats_are_one_key(device: &Device) -> Result<()> {
    let mut sketch = HyperLogLog::new(device, 12)?;
    sketch.add(&device.upload(&[0.0, -0.0, f32::NAN, -f32::NAN, f32::from_bits(0x7f80_0001), 1.5])?)?;
    assert_eq!(sketch.estimate()?.get()?, 3);
    Ok(())
}

/// Each step is on another stream than the last, and nothing waits in between.
fn merge_is_union_and_clear_forgets(device: &Device) -> Result<()> {
    let (keys, streams) = (random::<u32>(6000), [device.new_stream()?, device.new_stream()?]);
    let uploaded = device.upload(&keys)?;
    for precision in [4, 16] {
        let (mut own, mut other) =
            (HyperLogLog::new(device, precision)?, HyperLogLog::new(&streams[0], precision)?);
        own.add(uploaded.slice(..4000).on(&streams[0]))?;
        other.add(uploaded.slice(3000..).on(&streams[1]))?;
        own.merge(&other)?;
        other.clear()?;
        assert_registers(&own, &registers(&keys, precision, 0))?;
        assert_eq!(other.estimate()?.get()?, 0);
    }
    streams.iter().try_for_each(Device::synchronize)
}

fn misuse_is_refused(device: &Device) -> Result<()> {
    for precision in [0, 3, 19, u32::MAX] {
        assert_fails!(HyperLogLog::<u32>::new(device, precision), Error::Unsupported(_));
    }
    let (mut sketch, keys) = (HyperLogLog::new(device, 5)?, device.upload(&[1u32, 2, 3])?);
    sketch.add(&keys)?;
    let message = sketch.merge(&HyperLogLog::new(device, 6)?).unwrap_err().to_string();
    assert_eq!(message, "these sketches cannot be merged: the precision is 5 in one and 6 in the other");
    assert_fails!(sketch.merge(&HyperLogLog::with_seed(device, 5, 42)?), Error::Incompatible(_));
    let elsewhere = Device::virtual_gpu()?;
    assert_fails!(sketch.merge(&HyperLogLog::new(&elsewhere, 5)?), Error::WrongDevice { .. });
    assert_fails!(sketch.add(&elsewhere.upload(&[4u32])?), Error::WrongDevice { .. });
    assert_fails!(sketch.add(keys.slice(2..9)), Error::OutOfRange { .. });
    assert_registers(&sketch, &registers(&[1, 2, 3], 5, 0))
}
