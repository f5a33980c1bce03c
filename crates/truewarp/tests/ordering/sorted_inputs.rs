//! Searches and set operations.

use std::cmp::Ordering;

use truewarp::Order::{Ascending, Descending};
use truewarp::{Device, Error, Fault, Result};

use crate::support::{Guarded, assert_every_row_runs, assert_same, few_sizes, shrink};
use crate::tagged::{self, key, less, some_values};

on_every_device!(
    bounds,
    bounds_of_floats,
    is_sorted,
    set_operations,
    unsorted_sets_stay_in_bounds,
    output_too_short,
    long_sets,
    sets_of_wide_items,
);
on_virtual!(sets_in_small_tiles, sets_in_every_tile);

fn bounds(device: &Device) -> Result<()> {
    for len in few_sizes(device) {
        let values = some_values();
        let (sorted, needles) =
            (tagged::sorted(&tagged::items(len, values)), tagged::items(777, (values + 1).min(1 << 16)));
        let places = |goes_first: fn(&u16, &u16) -> bool| -> Vec<_> {
            needles
                .iter()
                .map(|needle| sorted.partition_point(|item| goes_first(&key(item), &key(needle))) as u64)
                .collect()
        };
        let (haystack, wanted) = (Guarded::new(device, &sorted)?, Guarded::new(device, &needles)?);
        assert_same(&haystack.view().lower_bound(wanted.view(), less()).to_vec()?, &places(u16::lt));
        assert_same(&haystack.view().upper_bound(wanted.view(), less()).to_vec()?, &places(u16::le));
    }
    Ok(())
}

fn bounds_of_floats(device: &Device) -> Result<()> {
    let (sorted, needles) =
        (device.upload(&[2.0, 0.0, -0.0, -1.0, f32::NAN])?, device.upload(&[f32::NAN, -0.0, 9.0])?);
    assert_eq!(sorted.iter().lower_bound(&needles, Descending).to_vec()?, [4, 1, 0]);
    assert_eq!(sorted.iter().upper_bound(&needles, Descending).to_vec()?, [5, 3, 0]);
    assert!(sorted.iter().is_sorted(Descending)?.get()? && !sorted.iter().is_sorted(Ascending)?.get()?);
    Ok(())
}

fn is_sorted(device: &Device) -> Result<()> {
    for len in few_sizes(device) {
        let mut items: Vec<_> = (0..len as u32).map(|index| 1 + index / 3).collect();
        assert!(Guarded::new(device, &items)?.view().is_sorted(less())?.get()?, "{len} items");
        if len > 1 {
            items[fastrand::usize(1..len)] = 0;
            assert!(!Guarded::new(device, &items)?.view().is_sorted(less())?.get()?, "{len} items");
        }
    }
    Ok(())
}

/// The walk that the C++ library defines. `keeps` is for a lone left item, a pair, and a lone right item.
fn walk(mut left: &[u32], mut right: &[u32], keeps: [bool; 3]) -> Vec<u32> {
    let mut kept = Vec::new();
    while let Some(&item) = left.first().or(right.first()) {
        let ordering = match (left.first(), right.first()) {
            (Some(a), Some(b)) => key(a).cmp(&key(b)),
            (a, b) => b.is_some().cmp(&a.is_some()),
        };
        let item = if ordering == Ordering::Greater { right[0] } else { item };
        kept.extend(keeps[(ordering as i8 + 1) as usize].then_some(item));
        (left, right) = (&left[usize::from(ordering.is_le())..], &right[usize::from(ordering.is_ge())..]);
    }
    kept
}

fn check_sets(device: &Device, (left, right): (usize, usize), values: u32) -> Result<()> {
    let items = tagged::items(left + right, values);
    let (left, right) = (tagged::sorted(&items[..left]), tagged::sorted(&items[left..]));
    let (a, b) = (Guarded::new(device, &left)?, Guarded::new(device, &right)?);
    for (combined, keeps) in [
        (a.view().union(b.view(), less()), [true, true, true]),
        (a.view().intersection(b.view(), less()), [false, true, false]),
        (a.view().difference(b.view(), less()), [true, false, false]),
        (a.view().symmetric_difference(b.view(), less()), [true, false, true]),
    ] {
        assert_same(&combined.to_vec()?, &walk(&left, &right, keeps));
    }
    Ok(())
}

fn set_operations(device: &Device) -> Result<()> {
    for (left, right, values) in
        [(0, 0, 1), (0, 40, 9), (40, 0, 9), (1, 1, 1), (33, 64, 1), (900, 700, 7), (2500, 3000, 3000)]
    {
        check_sets(device, (left, right), values)?;
    }
    Ok(())
}

/// Runs of one key that span many tiles or chunks, and more chunks than one round of the CPU takes.
fn long_sets(device: &Device) -> Result<()> {
    let len = if device.kind() == truewarp::DeviceKind::Virtual { 6000 } else { 300_000 };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().expect("one thread starts");
    [((len, len / 3), 1), ((len / 3, len), 3), ((len, len), 40_000)]
        .into_iter()
        .try_for_each(|(lens, values)| pool.install(|| check_sets(device, lens, values)))
}

/// Tiles of 31 and of 191 items, with lengths either side of them. With one key, every cut must be balanced.
fn sets_in_small_tiles(device: &Device) -> Result<()> {
    for (threads, registers) in [(32, 1), (64, 3)] {
        shrink(device, "sets", threads, registers, 20);
        let tile = (threads * registers - 1) as usize;
        for len in [tile - 1, tile, tile + 1, 2 * tile, 2 * tile + 1, 40 * tile] {
            for values in [1, 5, len as u32] {
                let left = [len / 2, fastrand::usize(..=len)][fastrand::usize(..2)];
                check_sets(device, (left, len - left), values)?;
            }
        }
        unsorted_sets_stay_in_bounds(device)?;
    }
    Ok(())
}

fn sets_in_every_tile(_: &Device) -> Result<()> {
    assert_every_row_runs(|device, len| check_sets(device, (len / 2, len - len / 2), 1 + len as u32 / 2))
}

fn sets_of_wide_items(device: &Device) -> Result<()> {
    let multiples = |step: u64| (0..400).map(|index| [index * step; 24]).collect::<Vec<_>>();
    let (twos, threes) = (device.upload(&multiples(2))?, device.upload(&multiples(3))?);
    assert!(twos.iter().intersection(&threes, Ascending).to_vec()? == multiples(6)[..134]);
    Ok(())
}

fn unsorted_sets_stay_in_bounds(device: &Device) -> Result<()> {
    let items = tagged::items(5000, 1000);
    let input = device.upload(&items)?;
    for middle in [10, 2000] {
        let (a, b) = (input.slice(..middle), input.slice(middle..));
        for combined in [a.clone().symmetric_difference(b.clone(), less()), a.difference(b, less())] {
            let kept = combined.to_vec()?;
            assert!(kept.iter().all(|&item| items[item as usize >> 16] == item));
            assert_eq!(kept.iter().collect::<std::collections::HashSet<_>>().len(), kept.len());
        }
    }
    Ok(())
}

fn output_too_short(device: &Device) -> Result<()> {
    let device = &device.new_stream()?;
    let (a, b, mut output) =
        (device.upload(&[1u32, 3])?, device.upload(&[2u32, 3])?, Guarded::output(device, 2)?);
    let count = a.iter().union(&b, less()).write_into(&mut output.slice()).and_then(|count| count.get());
    assert_fails!(count, Error::Fault(Fault::OutputTooShort { needed: 3 }));
    output.assert_holds(&[1, 2])
}
