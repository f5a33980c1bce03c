//! Tuples, arrays and structs sort field by field.

use std::cmp::Ordering;

use truewarp::Order::{self, Ascending, Descending};
use truewarp::{Device, Result, f16};

use crate::support::{Guarded, Item, Padded, assert_same, random};

on_every_device!(short_keys_take_the_radix_sort, long_keys_take_the_merge_sort);

fn directed(ordering: Ordering, order: Order) -> Ordering {
    if order == Descending { ordering.reverse() } else { ordering }
}

fn floats(a: f64, b: f64, order: Order) -> Ordering {
    a.partial_cmp(&b).map_or(a.is_nan().cmp(&b.is_nan()), |ordering| directed(ordering, order))
}

/// Gives the sorted keys.
fn assert_sorts<K: Item>(
    device: &Device,
    keys: &[K],
    order: Order,
    compare: &dyn Fn(&K, &K) -> Ordering,
) -> Result<Vec<K>> {
    let (mut sorted, mut expected) = (Guarded::new(device, keys)?, keys.to_vec());
    sorted.slice().sort_by_key(truewarp::op!(|key: K| key), order)?;
    expected.sort_by(compare);
    sorted.assert_holds(&expected)?;
    Ok(expected)
}

fn short_keys_take_the_radix_sort(device: &Device) -> Result<()> {
    for order in [Ascending, Descending] {
        let mut keys = random::<(i8, (f16, bool))>(3000);
        keys.iter_mut().for_each(|key| key.0 /= 50);
        let sorted = assert_sorts(device, &keys, order, &|(a, (x, p)), (b, (y, q))| {
            directed(a.cmp(b), order)
                .then(floats(x.to_f64(), y.to_f64(), order))
                .then(directed(p.cmp(q), order))
        })?;
        // The comparator must agree with the radix.
        assert!(device.upload(&sorted)?.iter().is_sorted(order)?.get()?);
        assert!(!device.upload(&keys)?.iter().is_sorted(order)?.get()?);
    }
    Ok(())
}

fn long_keys_take_the_merge_sort(device: &Device) -> Result<()> {
    for order in [Ascending, Descending] {
        let mut keys = random::<(Padded, f64)>(3000);
        keys.iter_mut().for_each(|key| key.0.value >>= 62);
        let sorted = assert_sorts(device, &keys, order, &|(a, x), (b, y)| {
            directed((a.flag, a.value).cmp(&(b.flag, b.value)), order).then(floats(*x, *y, order))
        })?;
        assert_same(&device.upload(&keys)?.iter().top_k(70, order)?.to_vec()?, &sorted[..70]);
        assert_same(&[device.upload(&keys)?.iter().nth(2222, order)?.get()?], &sorted[2222..2223]);
    }
    Ok(())
}
