//! Long batches into empty tables, which are built a group of buckets at a time.

use std::collections as standard;

use truewarp::ops::Add;
use truewarp::{Capacity, Device, DeviceKind, HashMap, HashMultiMap, HashMultiSet, HashSet, Result, op};

use crate::model::{assert_entries, assert_keys, distinct, good_hasher, hasher};
use crate::support::random;

on_every_device!(sets_at_every_load, first_values_win, uneven_hashes, float_totals_repeat_exactly);
alone_on_cuda!(a_hundred_million_skewed_keys);

fn long(device: &Device) -> usize {
    if device.kind() == DeviceKind::Cuda { 400_000 } else { 20_000 }
}

fn sets_at_every_load(device: &Device) -> Result<()> {
    let len = long(device);
    let all = distinct(0, len + 2000);
    let wide: Vec<_> = all.iter().map(|&key| (key as u64).rotate_left(17)).collect();
    let (batch, wide_batch) = (device.upload(&all)?, device.upload(&wide)?);
    let expected = [vec![true; len], vec![false; 2000]].concat();
    for load in [0.1, 0.5, 0.9, 1.0] {
        let capacity = Capacity::growing(if fastrand::bool() { len } else { 0 }).max_load(load);
        let (mut set, mut wide_set) =
            (HashSet::with_capacity(device, capacity)?, HashSet::with_capacity(device, capacity)?);
        // A table that is full to its last slot takes a whole pass for some keys.
        let (len, expected) =
            if load < 1.0 { (len, &expected[..]) } else { (4000, &expected[len - 4000..][..4100]) };
        assert_eq!(
            (set.insert(batch.slice(..len))?, wide_set.insert(wide_batch.slice(..len))?),
            (len as u64, len as u64)
        );
        assert!(set.contains(batch.slice(..expected.len())).to_vec()? == expected);
        assert!(wide_set.contains(wide_batch.slice(..expected.len())).to_vec()? == expected);
        assert_eq!(set.erase(batch.slice(..len / 2))?.get()?, len as u64 / 2);
        assert_keys(&set.keys().to_vec()?, all[len / 2..len].iter().copied());
    }
    Ok(())
}

fn first_values_win(device: &Device) -> Result<()> {
    let len = long(device);
    for among in [len, len / 3, 40] {
        let keys = distinct(0, among);
        let entries: Vec<(i32, (u16, u16))> =
            random(len).into_iter().map(|value| (keys[fastrand::usize(..among)], value)).collect();
        let mut map =
            HashMap::with_capacity_and_hasher(device, Capacity::growing(len).max_load(0.4), good_hasher())?;
        let model: standard::HashMap<_, _> = entries.iter().rev().copied().collect();
        assert_eq!(map.insert(&device.upload(&entries)?)?, model.len() as u64);
        assert_entries(&map.entries().to_vec()?, &model);
    }
    Ok(())
}

/// With 512 hashes some groups get more keys than they have slots, or than a block can take.
fn uneven_hashes(device: &Device) -> Result<()> {
    let all = distinct(0, 12_000);
    let batch = device.upload(&all)?;
    for (len, load) in [(7600, 0.99), (11_500, 0.99), (12_000, 0.9)] {
        let capacity = Capacity::fixed(len).max_load(load);
        let mut set = HashSet::with_capacity_and_hasher(device, capacity, hasher(0x2c1b_3c6d, 0x1ff00, 0))?;
        assert_eq!(set.insert(batch.slice(..len))?, len as u64);
        assert_keys(&set.keys().to_vec()?, all[..len].iter().copied());
        assert_eq!(set.count(&batch).sum()?.get()?, len as u64);
    }
    Ok(())
}

fn float_totals_repeat_exactly(device: &Device) -> Result<()> {
    let entries =
        device.range(0..long(device) as u64).map(op!(|i: u64| ((i % 3) as i32, 0.3 + (i % 7) as f32)));
    let totals = || -> Result<Vec<(f32, bool)>> {
        let mut map = HashMap::new(device)?;
        map.insert_or_combine(entries.clone(), Add)?;
        map.find(&device.upload(&[0, 1, 2])?).to_vec()
    };
    let first = totals()?;
    assert!(
        first.iter().all(|&(total, _)| (total / (1.1 * long(device) as f32) - 1.0).abs() < 0.01),
        "{first:?}"
    );
    assert_eq!([totals()?, totals()?], [first.clone(), first]);
    Ok(())
}

/// Half the items have key 0, a quarter key 1, and so on.
fn a_hundred_million_skewed_keys(device: &Device) -> Result<()> {
    const LEN: u64 = 1 << 27;
    let key_of = op!(|number: u64| (number + 1).trailing_zeros() as i32);
    let (numbers, asked) = (device.range(0..LEN), device.upload(&[0, 5, 27, 28])?);
    let counts = HashMultiSet::build(numbers.clone().map(key_of))?;
    assert_eq!(counts.count(&asked).to_vec()?, [LEN / 2, LEN / 64, 1, 0]);

    let mut lists = HashMultiMap::build(numbers.clone().map(key_of).zip(numbers.cast::<u32>()))?;
    let evens = lists.join(asked.slice(..1)).collect()?;
    assert!(
        evens.iter().equal(device.range(0..LEN / 2).map(op!(|half: u64| (0u64, 2 * half as u32))))?.get()?
    );
    assert_eq!((lists.erase(asked.slice(..1))?.get()?, lists.len()? as u64), (LEN / 2, LEN / 2));
    Ok(())
}
