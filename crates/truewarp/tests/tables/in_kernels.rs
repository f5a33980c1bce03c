//! Users' kernels look up and insert through handles, with many threads on the same keys.

use std::collections as standard;

use truewarp::kernel::{Dev, DevicePtr, Kernel, Val, thread, when};
use truewarp::table::{Insertion, TableArgument};
use truewarp::{
    Capacity, Device, DeviceKind, Element, Error, Fault, HashMap, HashMultiMap, HashMultiSet, HashSet, Result,
};

use crate::model::{assert_entries, assert_keys, distinct, good_hasher, hasher};
use crate::support::virtual_gpu;

alone_on_gpus!(one_thread_adds_each_key, values_combine, repeats_are_kept, a_full_table_says_so);
on_virtual!(many_schedules);

/// Runs `body` on each key in a thread of its own, and gives the results.
fn per_key<C: Element, R: Element>(
    device: &Device,
    table: TableArgument<C>,
    keys: &[i32],
    body: impl Fn(Dev<TableArgument<C>>, Val<i32>) -> Dev<R>,
) -> Result<Vec<R>> {
    type Arguments<C, R> = (TableArgument<C>, DevicePtr<i32>, u64, DevicePtr<R>);
    let kernel = Kernel::<Arguments<C, R>>::trace("per_key", 64, |(table, keys, len, results)| {
        let index = thread::global_index();
        when(index.lt(len), || results.at(index).store(body(table, keys.at(index).load())));
    })?;
    let (batch, results) = (device.upload(keys)?, device.zeros::<R>(keys.len())?);
    let arguments = (table, batch.as_device_ptr(), keys.len() as u64, results.as_device_ptr());
    // SAFETY: each thread has its own key and result, and the callers keep their tables as they are.
    unsafe { device.compile(&kernel)?.launch(keys.len().div_ceil(64), arguments)? };
    results.to_vec()
}

/// Neighbouring threads and distant ones bring the same key.
fn crowd(device: &Device, keys: usize) -> Vec<i32> {
    let (all, threads) = (distinct(0, keys), if device.kind() == DeviceKind::Cuda { 20_000 } else { 600 });
    (0..threads).map(|thread| all[thread / 3 % keys]).collect()
}

fn one_thread_adds_each_key(device: &Device) -> Result<()> {
    for hasher in [hasher(0x2c1b_3c6d, u32::MAX, 0), hasher(1, 0, 0x8000_0000)] {
        let mut set = HashSet::with_capacity_and_hasher(device, Capacity::fixed(90).max_load(1.0), hasher)?;
        // Erased keys leave holes in front of those that stay.
        let earlier = device.upload(&distinct(70, 60))?;
        set.insert(&earlier)?;
        _ = set.erase(earlier.slice(20..))?;

        let (keys, handle) = (crowd(device, 90), set.handle_mut()?);
        let results: Vec<(Insertion, bool)> = per_key(device, handle.argument(), &keys, |table, key| {
            (handle.insert(table, key), handle.contains(table, key))
        })?;
        assert!(results.iter().all(|(insertion, is_there)| insertion.is_stored && *is_there));
        let added: Vec<_> =
            keys.iter().zip(&results).filter(|(_, result)| result.0.is_new).map(|(&key, _)| key).collect();
        assert_keys(&added, distinct(0, 70));
        assert_keys(&set.keys().to_vec()?, distinct(0, 90));

        let handle = set.handle();
        let found: Vec<bool> =
            per_key(device, handle.argument(), &distinct(0, 99), |table, key| handle.contains(table, key))?;
        assert_eq!((found, set.len()?), ([vec![true; 90], vec![false; 9]].concat(), 90));
    }
    Ok(())
}

fn values_combine(device: &Device) -> Result<()> {
    let mut map = HashMap::<i32, (u64, u32)>::with_capacity(device, 50)?;
    let (keys, handle) = (crowd(device, 50), map.handle_mut()?);
    per_key::<_, Insertion>(device, handle.argument(), &keys, |table, key| {
        handle.insert_or_combine(table, key, (thread::global_index(), Val::new(1)), |a, b| {
            (a.0 + b.0, a.1 + b.1)
        })
    })?;
    let mut model = standard::HashMap::<i32, (u64, u32)>::new();
    for (thread, &key) in (0..).zip(&keys) {
        let total = model.entry(key).or_default();
        *total = (total.0 + thread, total.1 + 1);
    }
    per_key::<_, Insertion>(device, handle.argument(), &keys, |table, key| {
        handle.insert(table, key, (0, 0).constant())
    })?;
    assert_entries(&map.entries().to_vec()?, &model);

    let (handle, asked) = (map.handle(), distinct(49, 2));
    let found: Vec<((u64, u32), bool)> =
        per_key(device, handle.argument(), &asked, |table, key| handle.find(table, key))?;
    assert_eq!(found, [(model[&asked[0]], true), ((0, 0), false)]);
    Ok(())
}

fn repeats_are_kept(device: &Device) -> Result<()> {
    let keys = crowd(device, 40);
    let mut set = HashMultiSet::with_capacity_and_hasher(device, 40, good_hasher())?;
    let mut map = HashMultiMap::with_capacity_and_hasher(device, keys.len(), good_hasher())?;
    let (counting, listing) = (set.handle_mut()?, map.handle_mut()?);
    per_key::<_, Insertion>(device, counting.argument(), &keys, |table, key| counting.insert(table, key))?;
    per_key::<_, Insertion>(device, listing.argument(), &keys, |table, key| {
        listing.insert(table, key, thread::global_index().cast::<u32>())
    })?;
    assert_eq!((set.len()?, map.len()?), (keys.len(), keys.len()));
    assert_keys(&map.entries().to_vec()?, keys.iter().copied().zip(0..));

    let (counting, listing, asked) = (set.handle(), map.handle(), distinct(39, 2));
    let values = map.join(&device.upload(&asked)?).to_vec()?;
    let count = keys.iter().filter(|&&key| key == asked[0]).count() as u64;
    let counts: Vec<u64> =
        per_key(device, counting.argument(), &asked, |table, key| counting.count(table, key))?;
    let lists: Vec<(u64, [(u32, bool); 3])> = per_key(device, listing.argument(), &asked, |table, key| {
        (listing.count(table, key), [0, 2, count].map(|ordinal| listing.find(table, key, ordinal)))
    })?;
    assert_eq!(counts, [count, 0]);
    assert_eq!(
        lists,
        [(count, [(values[0].1, true), (values[2].1, true), (0, false)]), (0, [(0, false); 3])]
    );
    Ok(())
}

fn a_full_table_says_so(device: &Device) -> Result<()> {
    for capacity in [Capacity::fixed(30).max_load(1.0), Capacity::fixed(30).max_load(0.5)] {
        let mut set = HashSet::with_capacity_and_hasher(device, capacity, good_hasher())?;
        let handle = set.handle_mut()?;
        let outcome =
            per_key::<_, Insertion>(device, handle.argument(), &crowd(device, 70), |table, key| {
                handle.insert(table, key)
            })?;
        assert_eq!(outcome.iter().filter(|insertion| insertion.is_new).count(), 30);
        assert_fails!(set.len(), Error::Fault(Fault::TableFull { needed: 31 }));
        let kept = set.keys().collect()?;
        assert_eq!((set.len()?, kept.len(), set.count(&kept).sum()?.get()?), (30, 30, 30));
    }
    Ok(())
}

fn many_schedules(_: &Device) -> Result<()> {
    for _ in 0..4 {
        let device = virtual_gpu(|_| {});
        one_thread_adds_each_key(&device)?;
        values_combine(&device)?;
        repeats_are_kept(&device)?;
    }
    Ok(())
}
