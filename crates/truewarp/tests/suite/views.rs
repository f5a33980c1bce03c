//! Each view, alone and fused, and writing views to memory.

use std::ops::Bound;

use truewarp::{Device, Integer, Result, op};

use crate::support::properties::{self, running};
use crate::support::{Guarded, Item, assert_same, boundary_sizes, few_sizes, many_tiles, random};

on_every_device!(
    writes_at_every_boundary,
    fills_and_transforms_in_place,
    every_pair_of_alignments,
    ranges_and_repeats,
    sub_slices,
    reverses,
    zips_of_different_widths,
    gathers_with_any_integer,
    one_chain_into_every_algorithm,
);

fn writes_at_every_boundary(device: &Device) -> Result<()> {
    boundary_sizes(device).into_iter().try_for_each(|len| properties::transform(device, len))
}

fn fills_and_transforms_in_place(device: &Device) -> Result<()> {
    for items in few_sizes(device).into_iter().map(random::<u16>) {
        let (mut data, value) = (Guarded::new(device, &items)?, u16::random());
        data.slice().transform(op!(|item: u16| item + value))?;
        data.assert_holds(&items.iter().map(|item| item.wrapping_add(value)).collect::<Vec<_>>())?;
        data.slice().fill(value)?;
        data.assert_holds(&vec![value; items.len()])?;
    }
    Ok(())
}

fn every_pair_of_alignments(device: &Device) -> Result<()> {
    let len = many_tiles(device).min(20_000);
    let items = random::<u8>(len + 16);
    let (input, mut output) = (device.upload(&items)?, device.zeros::<u8>(len + 32)?);
    for (from, to) in [0, 1, 2, 4, 8].into_iter().flat_map(|from| [16, 1, 2, 4, 8].map(|to| (from, to))) {
        output.fill(0)?;
        input.slice(from..from + len).write_into(&mut output.slice_mut(to..to + len)?)?;
        assert_same(&output.to_vec()?, &[&vec![0; to], &items[from..from + len], &vec![0; 32 - to]].concat());
    }
    Ok(())
}

fn ranges_and_repeats(device: &Device) -> Result<()> {
    for len in few_sizes(device) {
        for start in [0, u64::from(u32::MAX) - 5, u64::MAX - len as u64] {
            let range = start..start + len as u64;
            assert_same(&device.range(range.clone()).to_vec()?, &range.collect::<Vec<_>>());
        }
        let value = <(u8, f64)>::random();
        assert_same(&device.repeat(value, len).to_vec()?, &vec![value; len]);
    }
    assert!(device.range(std::ops::Range { start: 5, end: 2 }).is_empty());
    Ok(())
}

fn sub_slices(device: &Device) -> Result<()> {
    let mut items = device.upload(&[0u32, 1, 2, 3, 4, 5])?;
    assert_eq!(items.slice(..2).to_vec()?, [0, 1]);
    assert_eq!(items.slice(4..).to_vec()?, [4, 5]);
    assert_eq!(items.slice(1..=3).to_vec()?, [1, 2, 3]);
    assert_eq!(items.slice((Bound::Excluded(4), Bound::Unbounded)).to_vec()?, [5]);
    assert_eq!(items.slice(6..).to_vec()?, []);
    items.slice_mut(1..5)?.slice_mut(1..3)?.fill(9)?;
    items.truncate(5);
    items.truncate(100);
    assert_eq!(items.to_vec()?, [0, 1, 9, 9, 4]);
    Ok(())
}

fn reverses(device: &Device) -> Result<()> {
    // A length that is a multiple of the pack keeps a reversed view aligned.
    for items in few_sizes(device).into_iter().chain([1 << 14]).map(random::<u16>) {
        let (input, reversed) = (device.upload(&items)?, items.iter().rev().copied().collect::<Vec<_>>());
        assert_same(&input.iter().rev().to_vec()?, &reversed);
        assert_same(&input.iter().rev().rev().to_vec()?, &items);
        assert_same(&input.iter().rev().enumerate().to_vec()?, &(0..).zip(reversed).collect::<Vec<_>>());
    }
    Ok(())
}

fn zips_of_different_widths(device: &Device) -> Result<()> {
    for len in few_sizes(device) {
        let (bytes, words) = (random::<u8>(len), random::<f64>(len));
        let (first, second) = (Guarded::new(device, &bytes)?, Guarded::new(device, &words)?);
        let expected: Vec<_> = bytes.into_iter().zip(words).collect();
        assert_same(&first.view().zip(second.view()).to_vec()?, &expected);
    }
    Ok(())
}

fn gathers_with_any_integer(device: &Device) -> Result<()> {
    fn check<I: Item + Integer + From<u8>>(device: &Device) -> Result<()> {
        let values = random::<u32>(200);
        for len in few_sizes(device) {
            let places: Vec<_> = (0..len).map(|_| fastrand::u8(..200)).collect();
            let indices =
                Guarded::new(device, &places.iter().map(|&place| I::from(place)).collect::<Vec<_>>())?;
            let expected: Vec<_> = places.iter().map(|&place| values[usize::from(place)]).collect();
            assert_same(&Guarded::new(device, &values)?.view().gather(indices.view()).to_vec()?, &expected);
        }
        Ok(())
    }
    for_each_type!(check(device): u8, i32, usize, i128);
    Ok(())
}

fn one_chain_into_every_algorithm(device: &Device) -> Result<()> {
    for len in few_sizes(device) {
        let (values, weights, salt) = (random::<u32>(len), random::<u8>(len), u16::random());
        let places: Vec<_> = (0..len).map(|_| fastrand::u32(..len as u32)).collect();
        let item = |index: usize| {
            let value = values[len - 1 - places[index] as usize];
            (value.wrapping_mul(weights[index].into()) as u16).wrapping_add(index as u16) ^ salt
        };
        let mut expected: Vec<_> = (0..len).map(item).collect();

        let (values, places, weights) =
            (device.upload(&values)?, Guarded::new(device, &places)?, device.upload(&weights)?);
        let mix = op!(|(index, (value, weight)): (u64, (u32, u8))| {
            ((value * weight as u32) as u16 + index as u16) ^ salt
        });
        let chain = values.iter().rev().gather(places.view()).zip(&weights).enumerate().map(mix);
        assert_eq!(chain.len(), len);
        assert_same(&chain.to_vec()?, &expected);
        assert_eq!(chain.sum()?.get()?, expected.iter().copied().fold(0, u16::wrapping_add));
        assert_same(&chain.inclusive_sum()?.to_vec()?, &running(&expected, u16::wrapping_add));
        let is_small = op!(|item: u16| item < 500);
        let first_small = expected.iter().position(|&item| item < 500);
        assert_eq!(chain.find(is_small)?.get()?, first_small.map(|index| index as u64));
        let small: Vec<_> = expected.iter().copied().filter(|&item| item < 500).collect();
        assert_same(&chain.clone().filter(is_small).to_vec()?, &small);
        expected.sort();
        assert_same(&chain.sorted(truewarp::Order::Ascending)?.to_vec()?, &expected);
    }
    Ok(())
}
