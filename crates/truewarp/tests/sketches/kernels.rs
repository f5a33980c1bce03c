//! The paths that depend on the card, the tuning, the schedule or the skew of the keys.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use truewarp::internals::{Parameter, Setting, intercept_ptx, override_policy, watch_policies};
use truewarp::{BloomFilter, Device, HyperLogLog, Result};

use crate::reference::{check_bloom, check_hyperloglog, hash};
use crate::support::{Guarded, Item, random, shrink, virtual_gpu};

on_virtual!(
    path_follows_the_shared_memory_of_the_card,
    every_row_of_every_policy,
    many_schedules,
    one_key_is_sent_once_by_each_block,
);
on_every_device!(screening_in_many_phases, skewed_keys, smallest_and_largest_keys);
alone_on_gpus!(filter_in_several_passes, steady_loop_allocates_and_compiles_nothing);

/// Key k comes with a weight of about 1/k.
fn zipf(len: usize) -> Vec<u32> {
    (0..len).map(|_| (len as f64).powf(fastrand::f64()) as u32).collect()
}

fn path_follows_the_shared_memory_of_the_card(_: &Device) -> Result<()> {
    for (compute_capability, most_local) in [(75, 14), (86, 14), (90, 15)] {
        let device = virtual_gpu(|config| config.compute_capability = compute_capability);
        let chosen = Arc::new(Mutex::new(BTreeSet::new()));
        let record = chosen.clone();
        watch_policies(&device, move |policy, _, _| _ = record.lock().insert(policy));
        for precision in [14, 15, 17, 18] {
            check_hyperloglog(&device, &random(3000), precision)?;
            let expected = if precision <= most_local { "hll_local" } else { "hll_screened" };
            assert!(
                std::mem::take(&mut *chosen.lock()).contains(expected),
                "sm_{compute_capability}, {precision}"
            );
        }
    }
    Ok(())
}

fn every_row_of_every_policy(_: &Device) -> Result<()> {
    // Rows are chosen by the input's size for each multiprocessor, so one reaches them soonest.
    let device = virtual_gpu(|config| config.multiprocessors = 1);
    let last_rows = Arc::new(Mutex::new(BTreeSet::new()));
    let record = last_rows.clone();
    watch_policies(&device, move |policy, chosen, rows| {
        record.lock().extend((rows.last() == Some(&chosen)).then_some(policy));
    });
    for keys in [random(1000), random(75_000)] {
        check_hyperloglog(&device, &keys, 10)?;
        check_hyperloglog(&device, &keys, 16)?;
        check_bloom(&device, &keys, 3000)?;
    }
    assert!(last_rows.lock().is_superset(&["bloom_add", "hll_local", "hll_screened"].into()));
    Ok(())
}

fn many_schedules(_: &Device) -> Result<()> {
    for _ in 0..12 {
        let device = virtual_gpu(|config| config.multiprocessors = fastrand::u32(1..6));
        for policy in ["hll_local", "hll_screened"] {
            shrink(&device, policy, 128, 4, 2);
        }
        let keys = zipf(fastrand::usize(2000..4000));
        check_hyperloglog(&device, &keys, 5)?;
        check_hyperloglog(&device, &keys, 16)?;
        check_bloom(&device, &keys, 7)?;
    }
    Ok(())
}

/// A bound that is too high loses updates only once the registers have filled.
fn screening_in_many_phases(device: &Device) -> Result<()> {
    check_hyperloglog(device, &random(200_000), 16)?;
    if device.kind() != truewarp::DeviceKind::Virtual {
        return Ok(());
    }
    // Here two registers share a bound.
    check_hyperloglog(&virtual_gpu(|config| config.compute_capability = 75), &random(200_000), 17)
}

fn filter_in_several_passes(device: &Device) -> Result<()> {
    let blocks = (1 << 15) + 1;
    let setting = Setting { threads: 256, registers: 8, resident: 0, parameter: Parameter::PassMebibytes(1) };
    // SAFETY: this test holds the setting to the virtual device's checks too.
    unsafe { override_policy(device, "bloom_add", Some(setting)) };
    let checked = check_bloom(device, &random(2 * blocks), blocks);
    // SAFETY: this restores the rows.
    unsafe { override_policy(device, "bloom_add", None) };
    checked
}

fn skewed_keys(device: &Device) -> Result<()> {
    for keys in [vec![7; 20_000], zipf(20_000)] {
        check_hyperloglog(device, &keys, 12)?;
        check_hyperloglog(device, &keys, 16)?;
        check_bloom(device, &keys, 100)?;
    }
    Ok(())
}

/// These get the widest packs and the fewest items that a tile can have.
fn smallest_and_largest_keys(device: &Device) -> Result<()> {
    fn bytes_on<K: Item>(device: &Device, keys: &[K]) -> Result<[Vec<u8>; 3]> {
        let keys = Guarded::new(device, keys)?;
        let mut filter = BloomFilter::new(device, 2000, 0.01)?;
        let (mut local, mut screened) = (HyperLogLog::new(device, 10)?, HyperLogLog::new(device, 16)?);
        filter.add(keys.view())?;
        local.add(keys.view())?;
        screened.add(keys.view())?;
        assert!(filter.contains(keys.view()).to_vec()?.iter().all(|&found| found));
        Ok([filter.to_bytes()?, local.to_bytes()?, screened.to_bytes()?])
    }
    let (small, large) = (random::<u8>(5000), random::<[u64; 32]>(1100));
    assert!(bytes_on(device, &small)? == bytes_on(&Device::cpu(), &small)?);
    assert!(bytes_on(device, &large)? == bytes_on(&Device::cpu(), &large)?);
    Ok(())
}

/// Contention is time, which tests do not measure. So this turns each global atomic into an increment,
/// which makes the sketch count them.
fn one_key_is_sent_once_by_each_block(device: &Device) -> Result<()> {
    let counting = |line: &str| match line.split_once(".gpu.global.") {
        Some((start, rest)) if start.ends_with("atom.relaxed") => {
            let (operation, operands) = rest.split_once(' ').unwrap();
            let (bits, (operands, _)) =
                (&operation[operation.len() - 2..], operands.rsplit_once(',').unwrap());
            format!("{start}.gpu.global.add.u{bits} {operands}, 1;\n")
        }
        _ => format!("{line}\n"),
    };
    // SAFETY: the device is virtual.
    unsafe { intercept_ptx(device, move |_, ptx| ptx.lines().map(counting).collect()) };
    // No 4-bit bound can stop a key of this rank.
    let key = (0..).find(|&key| (hash(key, 0) << 16).leading_zeros() > 15).unwrap();
    let keys = device.upload(&vec![key; 16_384])?;
    for precision in [10, 16] {
        let mut sketch = HyperLogLog::new(device, precision)?;
        sketch.add(&keys)?;
        assert_eq!(sketch.to_cuco_bytes()?.iter().map(|&byte| u32::from(byte)).sum::<u32>(), 4);
    }
    let mut filter = BloomFilter::with_blocks(device, 1, 0)?;
    filter.add(&keys)?;
    assert_eq!(crate::reference::contents(&filter.to_bytes()?), [32u64.to_le_bytes(); 4].as_flattened());
    Ok(())
}

/// This is what lets a CUDA graph capture the calls.
fn steady_loop_allocates_and_compiles_nothing(device: &Device) -> Result<()> {
    let keys = device.upload(&random::<u32>(3000))?;
    let (mut sketch, mut filter) = (HyperLogLog::new(device, 16)?, BloomFilter::new(device, 3000, 0.01)?);
    let mut round = || {
        sketch.add(&keys)?;
        filter.add(&keys)?;
        _ = (sketch.estimate()?, filter.contains(&keys).collect()?);
        Ok::<_, truewarp::Error>(device.statistics())
    };
    assert_eq!(round()?, round()?);
    Ok(())
}
