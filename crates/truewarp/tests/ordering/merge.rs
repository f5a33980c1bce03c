use truewarp::Order::Descending;
use truewarp::{Device, Error, Result, op};

use crate::support::{Guarded, assert_same, few_sizes, many_tiles, random, shrink, virtual_gpu};
use crate::tagged::{self, assert_permutation, less, less_lying, some_values};

on_every_device!(
    sorts_stably,
    sorts_views,
    merges_stably,
    broken_orders_lose_nothing,
    merge_checks_its_output
);
on_virtual!(
    every_number_of_passes,
    few_and_many_tiles_for_a_multiprocessor,
    the_largest_tiles,
    large_items_on_a_small_card
);

fn assert_sorts(device: &Device, len: usize) -> Result<()> {
    let items = tagged::items(len, some_values());
    let (mut input, mut output) = (Guarded::new(device, &items)?, Guarded::output(device, len)?);
    if fastrand::bool() {
        input.slice().sort_by(less())?;
        return input.assert_holds(&tagged::sorted(&items));
    }
    input.view().sort_by_into(less(), &mut output.slice())?;
    output.assert_holds(&tagged::sorted(&items))
}

fn sorts_stably(device: &Device) -> Result<()> {
    few_sizes(device)
        .into_iter()
        .chain([2, 9, 10, 4575, 4576, 4577])
        .try_for_each(|len| assert_sorts(device, len))
}

fn sorts_views(device: &Device) -> Result<()> {
    let keys = random::<u64>(9000);
    let mut expected: Vec<_> = keys.iter().map(|key| !key).collect();
    expected.sort_by(|a, b| b.cmp(a));
    let mut output = Guarded::output(device, keys.len())?;
    Guarded::new(device, &keys)?
        .view()
        .map(op!(|key: u64| !key))
        .sort_by_into(Descending, &mut output.slice())?;
    output.assert_holds(&expected)
}

fn every_number_of_passes(device: &Device) -> Result<()> {
    shrink(device, "merge", 64, 2, 0);
    shrink(device, "merge_two", 64, 2, 0);
    let tile = 126;
    let edges = [1, 2, 3, 4, 5, 16, 17, 31, 32, 63, 64, 65].map(|tiles| tiles * tile);
    edges.into_iter().try_for_each(|len| assert_sorts(device, len + fastrand::usize(..3) - 1))
}

/// A warp finds the ends of each of few tiles, and a thread those of many.
fn few_and_many_tiles_for_a_multiprocessor(_: &Device) -> Result<()> {
    let device = virtual_gpu(|config| config.multiprocessors = 1);
    shrink(&device, "merge", 64, 4, 0);
    shrink(&device, "merge_two", 64, 4, 0);
    [64 * 224, 64 * 224 + 1].into_iter().try_for_each(|len| assert_sorts(&device, len))?;
    merges_stably(&device).and_then(|()| broken_orders_lose_nothing(&device))
}

fn the_largest_tiles(_: &Device) -> Result<()> {
    let device = virtual_gpu(|config| config.multiprocessors = 1);
    assert_sorts(&device, many_tiles(&device))
}

fn large_items_on_a_small_card(_: &Device) -> Result<()> {
    let device = virtual_gpu(|config| config.compute_capability = 75);
    let mut items = random::<[u64; 24]>(700);
    let mut sorted = Guarded::new(&device, &items)?;
    sorted.slice().sort_by(op!(|a: [u64; 24], b: [u64; 24]| a[23] < b[23]))?;
    items.sort_by_key(|item| item[23]);
    sorted.assert_holds(&items)
}

fn merges_stably(device: &Device) -> Result<()> {
    let long = many_tiles(device);
    for (left, right) in
        [(0, 0), (0, 5), (5, 0), (1, 1), (3000, 1), (1, 3000), (4575, 4577), (long / 3, long / 2)]
    {
        let items = tagged::items(left + right, some_values());
        let (a, b) = (tagged::sorted(&items[..left]), tagged::sorted(&items[left..]));
        let (a, b) = (Guarded::new(device, &a)?, Guarded::new(device, &b)?);
        let mut output = Guarded::output(device, items.len())?;
        a.view().merge_into(b.view(), less(), &mut output.slice())?;
        output.assert_holds(&tagged::sorted(&items))?;
    }
    let (a, b) = (device.upload(&[1u32, 4])?, device.upload(&[2u32, 3, 5])?);
    assert_same(&a.iter().merge(&b, less())?.to_vec()?, &[1, 2, 3, 4, 5]);
    Ok(())
}

fn broken_orders_lose_nothing(device: &Device) -> Result<()> {
    for lies in [1, 128, 256] {
        let items = tagged::items(many_tiles(device) / 2, 1 << 16);
        let mut sorted = device.upload(&items)?;
        sorted.sort_by(less_lying(lies))?;
        assert_permutation(&sorted.to_vec()?, &items);

        // Neither side is sorted.
        let input = device.upload(&items)?;
        assert_permutation(
            &input.slice(..7000).merge(input.slice(7000..), less_lying(lies))?.to_vec()?,
            &items,
        );
    }
    Ok(())
}

fn merge_checks_its_output(device: &Device) -> Result<()> {
    let (items, mut output) = (device.zeros::<u32>(4)?, device.zeros::<u32>(7)?);
    assert_fails!(
        items.iter().merge_into(&items, less(), &mut output),
        Error::LengthMismatch { expected: 8, found: 7 }
    );
    Ok(())
}
