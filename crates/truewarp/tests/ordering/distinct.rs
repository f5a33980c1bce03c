//! Distinct values, and membership.

use std::collections::{BTreeMap, HashSet};

use truewarp::{Device, DeviceKind, Result, f16, op};

use crate::support::{Guarded, Item, assert_same, few_sizes, random, virtual_gpu};

on_every_device!(values_and_counts, zeros_and_nans, many_repeats, members_of_every_spread, members_of_floats);
on_virtual!(repeats_are_dropped_before_the_sort);

fn drawn_from<T: Item>(values: &[T], len: usize) -> Vec<T> {
    (0..len).map(|_| values[fastrand::usize(..values.len())]).collect()
}

fn counted(items: &[i32]) -> (Vec<i32>, Vec<u64>) {
    let mut counts = BTreeMap::new();
    items.iter().for_each(|&item| *counts.entry(item).or_insert(0) += 1);
    counts.into_iter().unzip()
}

fn values_and_counts(device: &Device) -> Result<()> {
    for len in few_sizes(device) {
        let items = drawn_from(&random::<i32>(len / 3 + 1), len);
        let (stored, expected) = (Guarded::new(device, &items)?, counted(&items));
        let (values, counts) = stored.view().distinct_with_counts()?;
        assert_eq!((values.to_vec()?, counts.to_vec()?), expected);
        assert_same(&stored.view().distinct()?.to_vec()?, &expected.0);
    }
    Ok(())
}

fn zeros_and_nans(device: &Device) -> Result<()> {
    let items = device.upload(&[-f32::NAN, -0.0, 2.0, f32::from_bits(0x7f80_0001), -0.0, 0.0, -1.0])?;
    let (values, counts) = items.iter().distinct_with_counts()?;
    assert_same(&values.to_vec()?, &[-1.0, 0.0, 2.0, f32::NAN]);
    assert_eq!(counts.to_vec()?, [1, 3, 1, 2]);
    assert_same(
        &items.iter().cast::<f16>().distinct()?.to_vec()?,
        &[-f16::ONE, f16::ZERO, f16::from_f32(2.0), f16::NAN],
    );
    Ok(())
}

fn check_repeats(device: &Device, len: usize, distinct: usize) -> Result<()> {
    let items = drawn_from(&random::<i32>(distinct), len);
    assert_same(&device.upload(&items)?.iter().distinct()?.to_vec()?, &counted(&items).0);
    Ok(())
}

/// A card drops repeats after no, one or two passes on a hash, or finds too few of them.
fn many_repeats(device: &Device) -> Result<()> {
    let len = if device.kind() == DeviceKind::Cuda { 12_000_001 } else { 9001 };
    [300, 3000, len / 40, len].into_iter().try_for_each(|distinct| check_repeats(device, len, distinct))
}

/// With one multiprocessor, this many items are enough.
fn repeats_are_dropped_before_the_sort(_: &Device) -> Result<()> {
    let (device, len) = (virtual_gpu(|config| config.multiprocessors = 1), (1 << 16) + 5);
    let waits_for = |len, distinct| -> Result<u64> {
        let waits = || device.statistics().expect("it is a GPU").waits;
        let before = waits();
        check_repeats(&device, len, distinct).map(|()| waits() - before)
    };
    // One wait is for the estimate, and one for the number of items that are left.
    let plain = waits_for(999, 300)?;
    for (distinct, more) in [(300, 2), (3000, 2), (len, 1)] {
        assert_eq!(waits_for(len, distinct)?, plain + more, "{distinct} values");
    }
    let fused = device.range(0..len as u64).map(op!(|index: u64| index as i32 % 3 - 1));
    assert_eq!(fused.distinct()?.to_vec()?, [-1, 0, 1]);
    Ok(())
}

/// These reach the search, the flags and the hash set.
fn members_of_every_spread(device: &Device) -> Result<()> {
    let cases = [(0, 5), (5, 0), (1, 1), (700, 2048), (700, 2049), (4096, 2049), (530_000, 2049)];
    for ((len, count), low) in cases.into_iter().flat_map(|case| [(case, None), (case, Some(-900))]) {
        let (narrow, is_long) = (low.map(|low| (low..low + 3000).collect()), len > 5000);
        if is_long && low.is_some() {
            continue;
        }
        let values: Vec<i32> = narrow.unwrap_or_else(|| random(3000));
        let (mut items, members) = (drawn_from(&values, len), drawn_from(&values, count));
        items.iter_mut().skip(1).step_by(5).for_each(|item| *item = i32::random());
        let set: HashSet<_> = members.iter().collect();
        let found = Guarded::new(device, &items)?.view().is_in(Guarded::new(device, &members)?.view())?;
        assert_same(&found.to_vec()?, &items.iter().map(|item| set.contains(item)).collect::<Vec<_>>());
    }
    Ok(())
}

fn members_of_floats(device: &Device) -> Result<()> {
    let items = device.upload(&[f32::NAN, 0.0, -0.0, f32::INFINITY, 2.0, -2.0, -f32::NAN])?;
    let members = device.upload(&[-0.0, f32::NAN, -2.0, f32::INFINITY])?;
    let expected = [false, true, true, true, false, true, false];
    assert_eq!(items.iter().is_in(&members)?.to_vec()?, expected);
    assert_eq!(items.iter().cast::<f16>().is_in(members.iter().cast::<f16>())?.to_vec()?, expected);
    Ok(())
}
