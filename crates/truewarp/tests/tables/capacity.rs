//! Full tables, growth, and errors that lose nothing.

use truewarp::{Capacity, Device, Error, Fault, HashMap, HashMultiMap, HashSet, Result};

use crate::model::{assert_keys, distinct, good_hasher};
use crate::support::virtual_gpu;

on_every_device!(
    full_to_the_last_slot,
    a_batch_that_does_not_fit_changes_nothing,
    a_multimap_refuses_too_many_values,
    room_is_for_distinct_keys,
    bad_capacities,
    a_view_that_fails_changes_nothing,
    short_output_of_a_join,
    load_of_nine_tenths_takes_under_a_quarter_more,
    other_streams_and_devices,
);
on_virtual!(failed_growth_loses_nothing);

fn full_to_the_last_slot(device: &Device) -> Result<()> {
    // One bucket, a group that is cut short, and two groups.
    for buckets in [1, 37, 300] {
        let (slots, all) = (15 * buckets, distinct(0, 15 * buckets + 50));
        let mut set =
            HashSet::with_capacity_and_hasher(device, Capacity::fixed(slots).max_load(1.0), good_hasher())?;
        let batch = device.upload(&all)?;
        assert_eq!(set.allocated_bytes(), 64 * buckets + 64);
        assert_eq!(set.insert(batch.slice(..slots))?, slots as u64);
        assert_eq!(set.contains(&batch).to_vec()?, [vec![true; slots], vec![false; 50]].concat());
        let one_pass = buckets.next_multiple_of(256) as u32 + 1;
        assert!(set.probe_lengths(&batch)?.iter().all(|&rounds| rounds <= one_pass));
        assert_eq!(set.insert(batch.slice(..slots))?, 0);
        assert_fails!(set.insert(batch.slice(slots..=slots)), Error::Fault(Fault::TableFull { .. }));
        assert_keys(&set.keys().to_vec()?, all[..slots].iter().copied());
    }
    Ok(())
}

fn a_batch_that_does_not_fit_changes_nothing(device: &Device) -> Result<()> {
    let mut map = HashMap::with_capacity_and_hasher(device, Capacity::fixed(3), good_hasher())?;
    map.insert(&device.upload(&[(1, (1u16, 0u16)), (2, (2, 0))])?)?;
    let batch = device.upload(&[(1, (9, 9)), (3, (3, 0)), (4, (4, 0))])?;
    let error = map.insert_or_assign(&batch).expect_err("four keys do not fit");
    assert_eq!(
        error.to_string(),
        "the hash table is full, and may not grow: this insert needs a capacity of 4"
    );
    let queued = map.insert_or_assign_within_capacity(&batch).and_then(|new| new.get());
    assert_fails!(queued, Error::Fault(Fault::TableFull { needed: 4 }));
    assert_fails!(map.reserve(2), Error::Fault(Fault::TableFull { needed: 4 }));
    assert_keys(&map.entries().to_vec()?, [(1, (1, 0)), (2, (2, 0))]);
    assert_eq!((map.insert_or_assign(batch.slice(..2))?, map.len()?, map.capacity()), (1, 3, 3));
    Ok(())
}

fn a_multimap_refuses_too_many_values(device: &Device) -> Result<()> {
    let mut map = HashMultiMap::with_capacity_and_hasher(device, Capacity::fixed(2), good_hasher())?;
    map.insert(&device.upload(&[(5, 1u32), (5, 2)])?)?;
    let batch = device.upload(&[(5, 3), (6, 4), (6, 5)])?;
    assert_fails!(map.insert(&batch), Error::Fault(Fault::TableFull { needed: 3 }));
    let queued = map.insert_within_capacity(&batch).and_then(|new| new.get());
    assert_fails!(queued, Error::Fault(Fault::TableFull { needed: 3 }));
    assert_eq!((map.entries().to_vec()?, map.len()?), (vec![(5, 1), (5, 2)], 2));
    Ok(())
}

fn room_is_for_distinct_keys(device: &Device) -> Result<()> {
    for keys in [1, 100, 3000] {
        let batch = device.upload(&distinct(0, keys).repeat(9000 / keys))?;
        let mut set = HashSet::with_capacity_and_hasher(device, 0, good_hasher())?;
        assert_eq!(set.insert(&batch)?, keys as u64);
        assert!((keys..2 * keys + 30).contains(&set.capacity()), "{} for {keys} keys", set.capacity());
    }
    Ok(())
}

fn bad_capacities(device: &Device) -> Result<()> {
    for load in [0.0, -1.0, 1.01, f64::NAN] {
        let error = HashSet::<i32>::with_capacity(device, Capacity::growing(9).max_load(load))
            .expect_err("a bad load");
        assert_eq!(error.to_string(), format!("a table's load is above 0 and at most 1, not {load}"));
    }
    assert_fails!(HashSet::<i32>::with_capacity(device, usize::MAX), Error::OutOfMemory { .. });
    let mut set = HashSet::build(&device.upload(&[4, 2])?)?;
    assert_fails!(set.reserve(usize::MAX), Error::OutOfMemory { .. });
    assert_keys(&set.keys().to_vec()?, [2, 4]);
    Ok(())
}

fn a_view_that_fails_changes_nothing(device: &Device) -> Result<()> {
    let (keys, indices) = (device.upload(&[4, 2])?, device.upload(&[1u8, 2])?);
    let mut set = HashSet::build(keys.slice(..1))?;
    assert_fails!(
        set.insert(keys.iter().gather(&indices)),
        Error::Fault(Fault::IndexOutOfRange { position: 1 })
    );
    assert_fails!(set.insert(keys.slice(..3)), Error::OutOfRange { .. });
    assert_fails!(set.erase(keys.slice(..3)), Error::OutOfRange { .. });
    assert_eq!((set.keys().to_vec()?, set.len()?), (vec![4], 1));
    Ok(())
}

fn short_output_of_a_join(device: &Device) -> Result<()> {
    let mut map = HashMultiMap::with_capacity_and_hasher(device, 0, good_hasher())?;
    map.insert(&device.upload(&[(5, 1u32), (6, 2), (5, 3)])?)?;
    let (asked, mut output) = (device.upload(&[5, 0, 6])?, device.upload(&[(9u64, 9u32); 4])?);
    let matches = map.join(&asked);
    let short = matches.write_into(&mut *output.slice_mut(..2)?).and_then(|count| count.get());
    assert_fails!(short, Error::Fault(Fault::OutputTooShort { needed: 3 }));
    assert_eq!(output.to_vec()?, [(0, 1), (0, 3), (9, 9), (9, 9)]);
    assert_eq!((matches.write_into(&mut output)?.get()?, matches.count()?.get()?), (3, 3));
    assert_eq!(output.to_vec()?, [(0, 1), (0, 3), (2, 2), (9, 9)]);
    assert_eq!(map.join(asked.slice(..0)).write_into(&mut output)?.get()?, 0);
    Ok(())
}

fn load_of_nine_tenths_takes_under_a_quarter_more(device: &Device) -> Result<()> {
    for keys in [2000, 59_000, 111_000] {
        let capacity = Capacity::fixed(keys).max_load(0.9);
        let bytes_and_entries = [
            (HashSet::<i32>::with_capacity(device, capacity)?.allocated_bytes(), 4),
            (HashSet::<u64>::with_capacity(device, capacity)?.allocated_bytes(), 8),
            (HashMap::<u32, u64>::with_capacity(device, capacity)?.allocated_bytes(), 12),
            (HashMap::<u64, u64>::with_capacity(device, capacity)?.allocated_bytes(), 16),
            (HashMap::<u128, u32>::with_capacity(device, capacity)?.allocated_bytes(), 20),
        ];
        for (bytes, entry) in bytes_and_entries {
            assert!(4 * bytes <= 5 * keys * entry, "{bytes} bytes for {keys} entries of {entry}");
        }
    }
    Ok(())
}

fn other_streams_and_devices(device: &Device) -> Result<()> {
    let (other, all) = (device.new_stream()?, distinct(0, 600));
    let (mut set, batch) = (HashSet::with_capacity(device, 600)?, other.upload(&all)?);
    // Nothing waits between these, so only the library's own ordering keeps them apart.
    _ = set.insert_within_capacity(&batch)?;
    let before = set.count(&batch).sum()?;
    _ = set.erase(batch.slice(..100))?;
    let after = set.count(&batch).sum()?;
    drop(set);
    assert_eq!((before.get()?, after.get()?), (600, 500));

    let mut set = HashSet::<i32>::new(&virtual_gpu(|_| {}))?;
    assert_fails!(set.insert(&batch), Error::WrongDevice { .. });
    assert_fails!(set.contains(&batch).to_vec(), Error::WrongDevice { .. });
    Ok(())
}

fn failed_growth_loses_nothing(_: &Device) -> Result<()> {
    let device = virtual_gpu(|config| config.memory_bytes = 1100 << 10);
    let all = distinct(0, 9000);
    let mut set = HashSet::with_capacity(&device, Capacity::growing(0).max_load(0.05))?;
    let batch = device.upload(&all)?;
    set.insert(batch.slice(..5000))?;
    assert_fails!(set.insert(&batch), Error::OutOfMemory { .. });
    assert_keys(&set.keys().to_vec()?, all[..5000].iter().copied());
    // Twice the capacity does not fit beside the old buckets, but just enough does.
    assert_eq!((set.insert(batch.slice(..5200))?, set.len()?), (200, 5200));
    Ok(())
}
