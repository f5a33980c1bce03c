//! Seeded sequences of operations, each checked against `std::collections`.

use std::collections as standard;
use std::hash::Hash;

use truewarp::hash::{Hasher, Murmur3, XxHash32, XxHash64};
use truewarp::{Capacity, Device, HashMap, HashMultiMap, HashMultiSet, HashSet, Op, Result, op};

use crate::model::{Universe, assert_entries, assert_keys, good_hasher, hasher, rounds};
use crate::support::{Item, Matrix, Padded, multiply};

on_every_device!(
    set_of_words,
    sparse_tables,
    set_of_longs,
    set_of_sixteen_byte_keys,
    map_of_words,
    map_of_structs_to_matrices,
    multiset,
    multimap,
    keys_that_share_hashes,
);

const KEYS: usize = 1200;

const DENSE: Capacity = Capacity::growing(0);

/// On a GPU, such a table of small entries has narrow buckets.
const SPARSE: Capacity = DENSE.max_load(0.6);

fn sparse_tables(device: &Device) -> Result<()> {
    set::<i32>(device, SPARSE, KEYS, good_hasher())?;
    set::<u64>(device, SPARSE, KEYS, XxHash32::default())?;
    affine_map(device, SPARSE, KEYS, good_hasher())?;
    affine_map(device, SPARSE, 200, hasher(0x2c1b_3c6d, 0x3f00, 0))
}

fn set_of_words(device: &Device) -> Result<()> {
    set::<i32>(device, DENSE, KEYS, good_hasher())
}

fn set_of_longs(device: &Device) -> Result<()> {
    set::<(u32, u8)>(device, DENSE, KEYS, Murmur3::new(9))?;
    set::<u64>(device, DENSE, KEYS, XxHash32::default())
}

fn set_of_sixteen_byte_keys(device: &Device) -> Result<()> {
    set::<u128>(device, DENSE, KEYS, XxHash64::new(3))
}

fn map_of_words(device: &Device) -> Result<()> {
    affine_map(device, DENSE, KEYS, good_hasher())
}

fn map_of_structs_to_matrices(device: &Device) -> Result<()> {
    map::<(Padded, [i16; 7]), Matrix>(device, DENSE, KEYS, XxHash32::default(), op!(multiply), Matrix::times)
}

fn multiset(device: &Device) -> Result<()> {
    counted(device, KEYS, good_hasher())
}

fn multimap(device: &Device) -> Result<()> {
    listed(device, KEYS, good_hasher())
}

/// With 64 hashes, runs of different keys interleave in every batch.
fn keys_that_share_hashes(device: &Device) -> Result<()> {
    let weak = hasher(0x2c1b_3c6d, 0x3f00, 0);
    set::<i32>(device, DENSE, 200, weak)?;
    affine_map(device, DENSE, 200, weak)?;
    counted(device, 200, weak)?;
    listed(device, 200, weak)
}

/// Composing functions `x * a + b` shows any value that is lost or out of order.
fn affine_map(device: &Device, capacity: Capacity, keys: usize, hasher: impl Hasher<i32>) -> Result<()> {
    let compose = op!(|f: (u16, u16), g: (u16, u16)| ((f.0 | 1) * (g.0 | 1), f.1 * (g.0 | 1) + g.1));
    let plain = |f: (u16, u16), g: (u16, u16)| {
        ((f.0 | 1).wrapping_mul(g.0 | 1), f.1.wrapping_mul(g.0 | 1).wrapping_add(g.1))
    };
    map(device, capacity, keys, hasher, compose, plain)
}

fn set<K: Item + Eq + Hash>(
    device: &Device,
    capacity: Capacity,
    keys: usize,
    hasher: impl Hasher<K>,
) -> Result<()> {
    let (universe, mut model) = (Universe::<K>::new(keys), standard::HashSet::new());
    let mut set = HashSet::with_capacity_and_hasher(device, capacity, hasher)?;
    for _ in 0..rounds(device) {
        let keys = universe.batch();
        let batch = device.upload(&keys)?;
        match fastrand::u8(..16) {
            0..6 => {
                assert_eq!(set.insert(&batch)?, keys.iter().filter(|&&key| model.insert(key)).count() as u64)
            }
            6..9 => {
                set.reserve(keys.len())?;
                let new = keys.iter().filter(|&&key| model.insert(key)).count();
                assert_eq!(set.insert_within_capacity(&batch)?.get()?, new as u64);
            }
            9..15 => assert_eq!(
                set.erase(&batch)?.get()?,
                keys.iter().filter(|key| model.remove(key)).count() as u64
            ),
            _ => {
                set.clear()?;
                model.clear();
            }
        }
        let asked = universe.batch();
        let expected: Vec<_> =
            (0..).zip(&asked).map(|(row, &key)| (row, key, model.contains(&key))).collect();
        assert_eq!(set.left_join(&device.upload(&asked)?).to_vec()?, expected);
        assert_eq!(set.len()?, model.len());
        assert_keys(&set.keys().to_vec()?, model.iter().copied());
    }
    Ok(())
}

fn map<K: Item + Eq + Hash, V: Item + PartialEq>(
    device: &Device,
    capacity: Capacity,
    keys: usize,
    hasher: impl Hasher<K>,
    op: impl Op<(V, V), Output = V>,
    plain: fn(V, V) -> V,
) -> Result<()> {
    let (universe, mut model) = (Universe::<K>::new(keys), standard::HashMap::new());
    let mut map = HashMap::with_capacity_and_hasher(device, capacity, hasher)?;
    for _ in 0..rounds(device) {
        let (entries, before) = (universe.entries::<V>(), model.len());
        let batch = device.upload(&entries)?;
        let mut insert = |merge: fn(V, V) -> V| {
            for &(key, value) in &entries {
                model.entry(key).and_modify(|there| *there = merge(*there, value)).or_insert(value);
            }
            (model.len() - before) as u64
        };
        let (choice, waits) = (fastrand::u8(..9), fastrand::bool());
        if !waits {
            map.reserve(entries.len())?;
        }
        match (choice, waits) {
            (0..2, true) => assert_eq!(map.insert(&batch)?, insert(|first, _| first)),
            (0..2, false) => assert_eq!(map.insert_within_capacity(&batch)?.get()?, insert(|first, _| first)),
            (2..4, true) => assert_eq!(map.insert_or_assign(&batch)?, insert(|_, last| last)),
            (2..4, false) => {
                assert_eq!(map.insert_or_assign_within_capacity(&batch)?.get()?, insert(|_, last| last))
            }
            (4..7, true) => assert_eq!(map.insert_or_combine(&batch, op)?, insert(plain)),
            (4..7, false) => {
                assert_eq!(map.insert_or_combine_within_capacity(&batch, op)?.get()?, insert(plain))
            }
            _ => {
                let erased = entries.iter().filter(|(key, _)| model.remove(key).is_some()).count();
                assert_eq!(map.erase(batch.iter().map(op!(|(key, _): (K, V)| key)))?.get()?, erased as u64);
            }
        }
        let asked = universe.batch();
        let expected: Vec<_> =
            (0..).zip(&asked).filter_map(|(row, key)| Some((row, *model.get(key)?))).collect();
        assert_eq!(map.join(&device.upload(&asked)?).to_vec()?, expected);
        assert_eq!(map.len()?, model.len());
        assert_entries(&map.entries().to_vec()?, &model);
    }
    Ok(())
}

fn counted(device: &Device, keys: usize, hasher: impl Hasher<i32>) -> Result<()> {
    let (universe, mut model) = (Universe::<i32>::new(keys), standard::HashMap::<i32, u64>::new());
    let mut set = HashMultiSet::with_capacity_and_hasher(device, 0, hasher)?;
    for _ in 0..rounds(device) {
        let (keys, before) = (universe.batch(), model.len());
        let batch = device.upload(&keys)?;
        if fastrand::u8(..3) == 0 {
            assert_eq!(set.erase(&batch)?.get()?, keys.iter().filter_map(|key| model.remove(key)).sum());
        } else {
            keys.iter().for_each(|&key| *model.entry(key).or_default() += 1);
            let new = if fastrand::bool() {
                set.insert(&batch)?
            } else {
                set.reserve(keys.len())?;
                set.insert_within_capacity(&batch)?.get()?
            };
            assert_eq!(new, (model.len() - before) as u64);
        }
        let asked: Vec<_> = universe.batch().into_iter().take(6).collect();
        let counts: Vec<_> = asked.iter().map(|key| model.get(key).copied().unwrap_or(0)).collect();
        let rows = (0..).zip(&asked).zip(&counts);
        let left: Vec<_> = rows
            .flat_map(|((row, &key), &count)| vec![(row, key, count > 0); count.max(1) as usize])
            .collect();
        let inner: Vec<_> = left.iter().filter(|row| row.2).map(|row| (row.0, row.1)).collect();
        let asked = device.upload(&asked)?;
        assert_eq!(set.count(&asked).to_vec()?, counts);
        assert_eq!((set.join(&asked).to_vec()?, set.left_join(&asked).to_vec()?), (inner, left));
        assert_eq!(set.len()? as u64, model.values().sum());
        assert_entries(&set.entries().to_vec()?, &model);
    }
    Ok(())
}

fn listed(device: &Device, keys: usize, hasher: impl Hasher<i32>) -> Result<()> {
    let (universe, mut model) = (Universe::<i32>::new(keys), standard::HashMap::<i32, Vec<u32>>::new());
    let mut map = HashMultiMap::with_capacity_and_hasher(device, 0, hasher)?;
    for round in 0..rounds(device) {
        let (entries, before) = (universe.entries::<u32>(), model.len());
        let batch = device.upload(&entries)?;
        if round == 11 {
            map.clear()?;
            model.clear();
        } else if fastrand::u8(..3) == 0 {
            let erased: usize = entries.iter().filter_map(|(key, _)| Some(model.remove(key)?.len())).sum();
            assert_eq!(map.erase(batch.iter().map(op!(|(key, _): (i32, u32)| key)))?.get()?, erased as u64);
        } else {
            entries.iter().for_each(|&(key, value)| model.entry(key).or_default().push(value));
            let new = if fastrand::bool() {
                map.insert(&batch)?
            } else {
                map.reserve(entries.len())?;
                map.insert_within_capacity(&batch)?.get()?
            };
            assert_eq!(new, (model.len() - before) as u64);
        }
        let asked: Vec<_> = universe.batch().into_iter().take(6).collect();
        let values: Vec<_> = asked.iter().map(|key| model.get(key).cloned().unwrap_or_default()).collect();
        let of_row = |(row, values): (u64, &Vec<u32>)| match values.len() {
            0 => vec![(row, 0, false)],
            _ => values.iter().map(|&value| (row, value, true)).collect(),
        };
        let left: Vec<_> = (0..).zip(&values).flat_map(of_row).collect();
        let inner: Vec<_> = left.iter().filter(|row| row.2).map(|row| (row.0, row.1)).collect();
        let summary = |values: &Vec<u32>| {
            (values.len() as u64, (values.first().copied().unwrap_or(0), !values.is_empty()))
        };
        let asked = device.upload(&asked)?;
        assert_eq!(
            map.count(&asked).zip(map.find(&asked)).to_vec()?,
            values.iter().map(summary).collect::<Vec<_>>()
        );
        assert_eq!((map.join(&asked).to_vec()?, map.left_join(&asked).to_vec()?), (inner, left));
        assert_eq!(map.len()?, model.values().map(Vec::len).sum());

        let mut all = standard::HashMap::<i32, Vec<u32>>::new();
        map.entries().to_vec()?.into_iter().for_each(|(key, value)| all.entry(key).or_default().push(value));
        assert!(all == model, "the entries differ");
    }
    Ok(())
}
