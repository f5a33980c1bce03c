//! Tables are right with any hasher, and erasing leaves nothing behind.

use truewarp::hash::Multilinear;
use truewarp::{Capacity, Device, DeviceKind, HashSet, Result, op};

use crate::model::{assert_keys, distinct, good_hasher, hasher};

on_every_device!(
    constant_hashers,
    erasing_the_first_of_two_with_one_home,
    erasing_restores_short_searches,
    churn_does_not_lengthen_searches,
);

fn constant_hashers(device: &Device) -> Result<()> {
    for constant in [0x8000_0000, u32::MAX, 0] {
        for (keys, load) in [(10, 0.8), (1, 1.0), (15, 1.0), (16, 1.0), (45, 1.0), (100, 0.5), (333, 0.9)] {
            let capacity = Capacity::fixed(keys).max_load(load);
            let mut set = HashSet::with_capacity_and_hasher(device, capacity, hasher(1, 0, constant))?;
            let all = distinct(0, keys + 20);
            let batch = device.upload(&all)?;
            assert_eq!(set.insert(batch.slice(..keys))?, keys as u64);
            assert_eq!(set.erase(batch.slice(..keys / 2))?.get()?, keys as u64 / 2);
            let expected: Vec<_> = (0..all.len()).map(|index| (keys / 2..keys).contains(&index)).collect();
            assert_eq!(set.contains(&batch).to_vec()?, expected);
            assert_eq!(set.insert(batch.slice(..keys))?, keys as u64 / 2);
            assert_keys(&set.keys().to_vec()?, all[..keys].iter().copied());
        }
    }
    Ok(())
}

fn erasing_the_first_of_two_with_one_home(device: &Device) -> Result<()> {
    // With 15 or more before it, the second key lies beyond the home bucket.
    for before in [1, 15, 16, 31] {
        let mut set = HashSet::with_capacity_and_hasher(device, 100, hasher(1, 0, 7))?;
        let batch = device.upload(&distinct(0, before + 1))?;
        set.insert(batch.slice(..before))?;
        set.insert(batch.slice(before..))?;
        assert_eq!(set.erase(batch.slice(..before))?.get()?, before as u64);
        assert_eq!((set.insert(batch.slice(before..))?, set.len()?), (0, 1));
    }
    Ok(())
}

fn erasing_restores_short_searches(device: &Device) -> Result<()> {
    let mut set =
        HashSet::with_capacity_and_hasher(device, Capacity::fixed(3000).max_load(0.93), good_hasher())?;
    let (present, absent) = (device.upload(&distinct(0, 3000))?, device.upload(&distinct(3000, 1000))?);
    set.insert(&present)?;
    assert!(set.probe_lengths(&absent)?.iter().any(|&buckets| buckets > 1));
    _ = set.erase(&present)?;
    assert_eq!(set.probe_lengths(&absent)?, [1; 1000]);
    Ok(())
}

/// Each round erases one key and inserts another, in a full table. Rounds go in batches.
fn churn_does_not_lengthen_searches(device: &Device) -> Result<()> {
    const KEYS: u64 = 8000;
    const BATCH: u64 = 2000;
    let rounds = if device.kind() == DeviceKind::Virtual { 40_000 } else { 1_000_000 };
    let keys = |first: u64, len: u64| device.range(first..first + len).map(op!(|number: u64| number as i32));
    let mut set = HashSet::with_capacity_and_hasher(
        device,
        Capacity::fixed(KEYS as usize),
        Multilinear::new(fastrand::u64(..)),
    )?;
    let mean_buckets = |set: &HashSet<i32>, first: u64| -> Result<f64> {
        let hits_and_misses = set.probe_lengths(&keys(first, 2 * KEYS).collect()?)?;
        Ok(f64::from(hits_and_misses.iter().sum::<u32>()) / hits_and_misses.len() as f64)
    };
    set.insert(keys(0, KEYS))?;
    let fresh = mean_buckets(&set, 0)?;
    for first in (0..rounds).step_by(BATCH as usize) {
        _ = set.erase(keys(first, BATCH))?;
        _ = set.insert_within_capacity(keys(first + KEYS, BATCH))?;
    }
    assert_eq!(set.len()? as u64, KEYS);
    let used = mean_buckets(&set, rounds)?;
    assert!(used < 1.15 * fresh, "a search read {fresh:.3} buckets, and now reads {used:.3}");
    Ok(())
}
