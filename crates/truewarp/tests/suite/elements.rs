//! Items of awkward sizes and layouts, through every kernel.

use truewarp::{Device, DeviceKind, Element, Error, Order, Result, op};

use crate::support::properties::kept;
use crate::support::{Guarded, Item, Padded, assert_same, many_tiles, random};

on_every_device!(odd_sizes, padded_and_nested, zero_sized, largest_staged, too_large_to_stage);

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Nothing;

impl Item for Nothing {
    fn random() -> Nothing {
        Nothing
    }

    fn same_bits(self, _: Nothing) -> bool {
        true
    }
}

fn lengths<T>(device: &Device) -> [usize; 3] {
    let shrink = if device.kind() == DeviceKind::Virtual { size_of::<T>() / 8 } else { size_of::<T>() / 32 };
    [0, 33, many_tiles(device) / shrink.max(1)]
}

/// Keeping one of two items is associative for any type.
fn combines<T: Item>(device: &Device) -> Result<()> {
    let (earlier, later) = (op!(|a: T, _b: T| a), op!(|_a: T, b: T| b));
    for items in lengths::<T>(device).map(random::<T>) {
        let (mut input, initial) = (Guarded::new(device, &items)?, T::random());
        let shifted = [&[initial], &items[..]].concat();
        assert_same(&input.view().to_vec()?, &items);
        assert!(input.view().equal(&device.upload(&items)?)?.get()?);
        assert_same(&[input.view().reduce(initial, later)?.get()?], &shifted[items.len()..]);
        assert_same(&input.view().exclusive_scan(initial, later)?.to_vec()?, &shifted[..items.len()]);
        input.slice().adjacent_difference_in_place(earlier)?;
        input.assert_holds(&items)?;
    }
    Ok(())
}

fn moves<T: Item>(device: &Device) -> Result<()> {
    for items in lengths::<T>(device).map(random::<T>) {
        let flags = random::<bool>(items.len());
        let (mut input, mut keys) = (Guarded::new(device, &items)?, device.upload(&flags)?);
        assert_same(&input.view().select(&keys).to_vec()?, &kept(&items, &flags));

        keys.sort_pairs(&mut input.slice(), Order::Descending)?;
        let others: Vec<_> = flags.iter().map(|flag| !flag).collect();
        input.assert_holds(&[kept(&items, &flags), kept(&items, &others)].concat())?;
    }
    Ok(())
}

fn everything<T: Item>(device: &Device) -> Result<()> {
    combines::<T>(device).and_then(|()| moves::<T>(device))
}

fn odd_sizes(device: &Device) -> Result<()> {
    for_each_type!(everything(device): bool, [u8; 3], [u32; 3]);
    Ok(())
}

fn padded_and_nested(device: &Device) -> Result<()> {
    for_each_type!(everything(device): (u8, u16), ([Padded; 2], u128));
    Ok(())
}

fn zero_sized(device: &Device) -> Result<()> {
    for_each_type!(everything(device): Nothing, [u64; 0]);
    Ok(())
}

fn largest_staged(device: &Device) -> Result<()> {
    // A sort's item is the key with its value, which together take the limit of 192 bytes.
    moves::<[u64; 23]>(device)
}

fn too_large_to_stage(device: &Device) -> Result<()> {
    combines::<[u64; 25]>(device)?;
    let (mut items, mut flags) = (device.zeros::<[u64; 25]>(3)?, device.zeros::<bool>(3)?);
    assert_fails!(items.iter().select(&flags).collect(), Error::Unsupported(_));
    assert_fails!(flags.sort_pairs(&mut items, Order::Ascending), Error::Unsupported(_));
    Ok(())
}
