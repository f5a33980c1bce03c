//! Searches and set operations.

use std::cmp::Ordering;

use truewarp::Order::{Ascending, Descending};
use truewarp::{Device, Error, Fault, Result};

use crate::support::{Guarded, assert_same, few_sizes};
use crate::tagged::{self, key, less, some_values};

on_every_device!(
    bounds,
    bounds_of_floats,
    is_sorted,
    set_operations,
    unsorted_sets_stay_in_bounds,
    output_too_short
);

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

fn set_operations(device: &Device) -> Result<()> {
    for (left, right, values) in
        [(0, 0, 1), (0, 40, 9), (40, 0, 9), (1, 1, 1), (33, 64, 1), (900, 700, 7), (2500, 3000, 3000)]
    {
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
    }
    Ok(())
}

fn unsorted_sets_stay_in_bounds(device: &Device) -> Result<()> {
    let items = tagged::items(5000, 1000);
    let input = device.upload(&items)?;
    let kept = input.slice(..2000).symmetric_difference(input.slice(2000..), less()).to_vec()?;
    assert!(kept.iter().all(|&item| items[item as usize >> 16] == item));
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
