use std::cmp::Ordering;

use truewarp::Order::{self, Ascending, Descending};
use truewarp::{Device, Error, Result, Scalar, bf16, f16, op};

use crate::support::{
    Guarded, Item, Padded, assert_same, boundary_sizes, few_sizes, many_tiles, properties, random,
};

on_every_device!(
    is_stable_at_every_boundary,
    unsigned_keys,
    signed_keys,
    float_keys,
    skewed_keys,
    pairs_with_struct_values,
    structs_by_a_captured_key,
    views_into_outputs,
    argsorts,
    argsort_of_nans_and_zeros,
    argsort_needs_wide_enough_indices,
);

fn compare<K: Scalar>(a: K, b: K, order: Order) -> Ordering {
    let is_nan = |key: K| key.partial_cmp(&key).is_none();
    match a.partial_cmp(&b) {
        Some(ordering) if order == Descending => ordering.reverse(),
        Some(ordering) => ordering,
        None => is_nan(a).cmp(&is_nan(b)),
    }
}

/// The stable order of `keys`.
fn permutation<K: Scalar>(keys: &[K], order: Order) -> Vec<usize> {
    sorted_indices(keys.len(), &|a, b| compare(keys[a], keys[b], order))
}

/// Not generic, so that the standard sort is compiled once.
fn sorted_indices(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut indices: Vec<_> = (0..len).collect();
    indices.sort_by(|&a, &b| compare(a, b));
    indices
}

fn permuted<T: Copy>(items: &[T], indices: &[usize]) -> Vec<T> {
    indices.iter().map(|&index| items[index]).collect()
}

/// Every size, in turn ascending and descending, and a middling one both ways.
fn sizes_and_orders(device: &Device) -> impl Iterator<Item = (usize, Order)> {
    let mut orders = [Ascending, Descending];
    fastrand::shuffle(&mut orders);
    few_sizes(device).into_iter().chain([777, 777]).zip(orders.into_iter().cycle())
}

fn assert_sorts<K: Item + Scalar>(device: &Device, keys: &[K], order: Order) -> Result<()> {
    let mut sorted = Guarded::new(device, keys)?;
    match order {
        Ascending => sorted.slice().sort()?,
        Descending => sorted.slice().sort_descending()?,
    }
    sorted.assert_holds(&permuted(keys, &permutation(keys, order)))
}

fn random_keys<K: Item + Scalar>(device: &Device) -> Result<()> {
    sizes_and_orders(device).try_for_each(|(len, order)| assert_sorts(device, &random::<K>(len), order))
}

fn is_stable_at_every_boundary(device: &Device) -> Result<()> {
    boundary_sizes(device).into_iter().try_for_each(|len| properties::stable_sort(device, len))
}

fn unsigned_keys(device: &Device) -> Result<()> {
    for_each_type!(random_keys(device): bool, u8, u16, u32, u64, u128, usize);
    Ok(())
}

fn signed_keys(device: &Device) -> Result<()> {
    for_each_type!(random_keys(device): i8, i16, i32, i64, i128, isize);
    Ok(())
}

fn float_keys(device: &Device) -> Result<()> {
    for_each_type!(random_keys(device): f16, bf16, f32, f64);
    Ok(())
}

fn skewed_keys(device: &Device) -> Result<()> {
    let shapes: [fn(u32) -> u32; 8] = [
        |_| 0,
        |_| u32::MAX,
        |index| index,
        |index| !index,
        |_| fastrand::u32(..) & 0x00ff_0000,
        |_| fastrand::u32(..) & fastrand::u32(..) & fastrand::u32(..) & fastrand::u32(..),
        |_| fastrand::u32(..) >> fastrand::u32(..32),
        |index| if index % 1000 == 999 { fastrand::u32(..) } else { 0x0102_0304 },
    ];
    for (shape, order) in shapes.into_iter().zip([Ascending, Descending].into_iter().cycle()) {
        assert_sorts(device, &(0..many_tiles(device) as u32).map(shape).collect::<Vec<_>>(), order)?;
    }
    Ok(())
}

fn pairs_with_struct_values(device: &Device) -> Result<()> {
    for (len, order) in sizes_and_orders(device) {
        let (keys, values) = (random::<f16>(len), random::<Padded>(len));
        let (mut sorted_keys, mut sorted_values) =
            (Guarded::new(device, &keys)?, Guarded::new(device, &values)?);
        sorted_keys.slice().sort_pairs(&mut sorted_values.slice(), order)?;
        let indices = permutation(&keys, order);
        sorted_keys.assert_holds(&permuted(&keys, &indices))?;
        sorted_values.assert_holds(&permuted(&values, &indices))?;
    }
    Ok(())
}

fn structs_by_a_captured_key(device: &Device) -> Result<()> {
    for (len, order) in sizes_and_orders(device) {
        let (items, shift) = (random::<Padded>(len), fastrand::u32(..64));
        let keys: Vec<_> = items.iter().map(|item| (item.value >> shift) as i8).collect();
        let expected = permuted(&items, &permutation(&keys, order));

        let key = op!(|item: Padded| (item.value >> shift) as i8);
        let (mut input, mut output) = (Guarded::new(device, &items)?, Guarded::output(device, len)?);
        input.view().sort_by_key_into(key, order, &mut output.slice())?;
        output.assert_holds(&expected)?;
        input.assert_holds(&items)?;
        input.slice().sort_by_key(key, order)?;
        input.assert_holds(&expected)?;
    }
    Ok(())
}

fn views_into_outputs(device: &Device) -> Result<()> {
    for (len, order) in sizes_and_orders(device) {
        let items = random::<u32>(len);
        let keys: Vec<_> = items.iter().rev().map(|&item| item as i16).collect();
        let indices = permutation(&keys, order);
        let expected = permuted(&keys, &indices);

        let input = Guarded::new(device, &items)?;
        let view = input.view().rev().cast::<i16>();
        assert_same(&view.sorted(order)?.to_vec()?, &expected);
        let mut sorted = Guarded::output(device, len)?;
        view.sort_into(order, &mut sorted.slice())?;
        sorted.assert_holds(&expected)?;

        let (mut sorted, mut values) = (Guarded::output(device, len)?, Guarded::output(device, len)?);
        view.sort_pairs_into(input.view(), order, &mut sorted.slice(), &mut values.slice())?;
        sorted.assert_holds(&expected)?;
        values.assert_holds(&permuted(&items, &indices))?;
    }
    Ok(())
}

fn argsorts(device: &Device) -> Result<()> {
    for (len, order) in sizes_and_orders(device) {
        let keys = random::<f32>(len);
        let (input, expected) = (Guarded::new(device, &keys)?, permutation(&keys, order));
        let wide: Vec<_> = expected.iter().map(|&index| index as u64).collect();
        assert_same(&input.view().argsort(order)?.to_vec()?, &wide);

        let mut narrow = Guarded::<i32>::output(device, len)?;
        input.view().argsort_into(order, &mut narrow.slice())?;
        narrow.assert_holds(&expected.iter().map(|&index| index as i32).collect::<Vec<_>>())?;
    }
    Ok(())
}

fn argsort_of_nans_and_zeros(device: &Device) -> Result<()> {
    let keys = device.upload(&[5.0, f32::NAN, 0.0, -0.0, -2.0, f32::NAN.copysign(-1.0)])?;
    assert_eq!(keys.iter().argsort(Ascending)?.to_vec()?, [4, 2, 3, 0, 1, 5]);
    assert_eq!(keys.iter().argsort(Descending)?.to_vec()?, [0, 2, 3, 4, 1, 5]);
    Ok(())
}

fn argsort_needs_wide_enough_indices(device: &Device) -> Result<()> {
    let mut indices = device.zeros::<i8>(129)?;
    assert_fails!(device.repeat(true, 129).argsort_into(Ascending, &mut indices), Error::Unsupported(_));
    indices.truncate(128);
    device.repeat(true, 128).argsort_into(Ascending, &mut indices)?;
    assert_eq!(indices.to_vec()?, (0..=i8::MAX).collect::<Vec<_>>());
    Ok(())
}
