//! Views made of parts of views, of several, or of many results for each item.

use truewarp::ops::Add;
use truewarp::{Device, Error, Fault, Result, Segments, op, zip};

use crate::support::{Guarded, assert_same, few_sizes, random};

on_every_device!(
    slices_and_chains,
    windows,
    columns_zip_and_unzip,
    transforms_with_a_second_input,
    sums_of_tuples_and_arrays,
    expands_with_ranks,
    numbers_the_segments_of_items,
    misfits_are_refused
);

fn slices_and_chains(device: &Device) -> Result<()> {
    for len in few_sizes(device) {
        let items = random::<u16>(len);
        let stored = device.upload(&items)?;
        for start in [len.min(8), fastrand::usize(..=len)] {
            let backwards = stored.iter().rev();
            let rotated = backwards.clone().slice(start..).chain(&backwards.slice(..start));
            let mut expected: Vec<_> = items.iter().rev().copied().collect();
            expected.rotate_left(start);
            assert_same(&rotated.to_vec()?, &expected);
            assert_same(&stored.iter().slice(start..).to_vec()?, &items[start..]);
        }
    }
    let steps = device.range(0..9).adjacent_difference(op!(|a: u64, b: u64| a + b));
    assert_eq!(steps.slice(2..=5).to_vec()?, [3, 5, 7, 9]);
    Ok(())
}

fn windows(device: &Device) -> Result<()> {
    for len in few_sizes(device).into_iter().chain([2, 3]) {
        let items = random::<u16>(len);
        let stored = Guarded::new(device, &items)?;
        let expected: Vec<[u16; 3]> = items.array_windows().copied().collect();
        assert_same(&stored.view().windows().to_vec()?, &expected);
    }
    Ok(())
}

fn columns_zip_and_unzip(device: &Device) -> Result<()> {
    for len in few_sizes(device) {
        let (a, b) = (random::<u8>(len), random::<f64>(len));
        let (first, second) = (Guarded::new(device, &a)?, device.upload(&b)?);
        let rows = zip((first.view(), &second, device.range(0..len as u64)));
        let (found_a, found_b, numbers) = rows.unzip()?;
        assert_same(&found_a.to_vec()?, &a);
        assert_same(&found_b.to_vec()?, &b);
        assert!(numbers.to_vec()?.into_iter().eq(0..len as u64));

        let (kept, _, numbers) = rows.filter(op!(|(_, _, row): (u8, f64, u64)| row % 3 == 1)).unzip()?;
        assert!(kept.to_vec()?.iter().eq(a.iter().skip(1).step_by(3)));
        assert!(numbers.to_vec()?.into_iter().eq((1..len as u64).step_by(3)));

        let (mut to_a, mut to_b) = (Guarded::output(device, len)?, Guarded::output(device, len)?);
        first.view().zip(&second).unzip_into(&mut to_a.slice(), &mut to_b.slice())?;
        to_a.assert_holds(&a).and(to_b.assert_holds(&b))?;
    }
    Ok(())
}

fn transforms_with_a_second_input(device: &Device) -> Result<()> {
    for len in few_sizes(device) {
        let (items, steps) = (random::<u32>(len), random::<u8>(len));
        let mut data = Guarded::new(device, &items)?;
        let copy = data.slice().try_clone()?;
        data.slice()
            .transform_with(&device.upload(&steps)?, op!(|item: u32, step: u8| item - step as u32))?;
        let expected: Vec<_> =
            items.iter().zip(steps).map(|(item, step)| item.wrapping_sub(step.into())).collect();
        data.assert_holds(&expected)?;
        assert_same(&copy.to_vec()?, &items);
    }
    Ok(())
}

fn sums_of_tuples_and_arrays(device: &Device) -> Result<()> {
    let rows = device.range(0..1000).map(op!(|i: u64| (i as u8, [i as f32, 0.5])));
    assert_eq!(rows.sum()?.get()?, ((499_500 % 256) as u8, [499_500.0, 500.0]));
    assert_eq!(rows.slice(..3).reduce((1, [0.25, 0.0]), Add)?.get()?, (4, [3.25, 1.5]));
    Ok(())
}

fn expands_with_ranks(device: &Device) -> Result<()> {
    let pair = op!(|item: u16, rank: u64| (item, rank));
    for len in [0, 1, 700] {
        let items = random::<u16>(len);
        let counts: Vec<_> =
            (0..len).map(|index| if index == 90 { 70_000 } else { fastrand::i32(0..4) }).collect();
        let ranked = |(&item, &count)| (0..count as u64).map(move |rank| (item, rank));
        let expected: Vec<_> = items.iter().zip(&counts).flat_map(ranked).collect();
        assert_same(
            &device.upload(&items)?.iter().expand(&device.upload(&counts)?, pair)?.to_vec()?,
            &expected,
        );
    }
    let table = device.upload(&[1u8, 2, 3])?;
    let read = op!(|start: u64, rank: u64| table[(start + rank) as usize]);
    let pairs = |starts| device.range(starts).expand(device.repeat(2, 2), read)?.to_vec();
    assert_eq!(pairs(0..2)?, [1, 2, 2, 3]);
    assert_fails!(pairs(1..3), Error::Fault(Fault::ReadOutOfRange { index: 3 }));

    let (items, mut output) = (device.upload(&[7u16, 8])?, Guarded::output(device, 4)?);
    let mut expand = |counts: [i32; 2]| {
        items.iter().expand_into(&device.upload(&counts)?, pair, &mut output.slice())?.get()
    };
    assert_fails!(expand([1, -1]), Error::Fault(Fault::BadRange { position: 1 }));
    assert_fails!(expand([2, 3]), Error::Fault(Fault::OutputTooShort { needed: 5 }));
    assert_eq!(expand([1, 3])?, 4);
    output.assert_holds(&[(7, 0), (8, 0), (8, 1), (8, 2)])
}

fn numbers_the_segments_of_items(device: &Device) -> Result<()> {
    const NONE: u64 = u64::MAX;
    let ids =
        |offsets: &[i32], len| Segments::from_offsets(&device.upload(offsets)?).segment_ids(len)?.to_vec();
    assert_eq!(ids(&[0, 2, 2, 3], 3)?, [0, 0, 2]);
    assert_eq!(ids(&[1, 1, 3], 5)?, [NONE, 1, 1, NONE, NONE]);
    assert_eq!((ids(&[], 1)?, ids(&[1], 2)?, ids(&[0, 0], 0)?), (vec![NONE], vec![NONE; 2], vec![]));
    assert_fails!(ids(&[0, 2, 1], 3), Error::Fault(Fault::BadOffset { position: 2 }));
    assert_fails!(ids(&[0, 4], 3), Error::Fault(Fault::BadOffset { position: 1 }));

    let mut narrow = device.zeros::<u8>(255 * 40)?;
    device.equal_segments(255, 40).segment_ids_into(&mut narrow)?;
    assert!(narrow.to_vec()?.into_iter().eq((0..255 * 40).map(|item| (item / 40) as u8)));
    assert_fails!(device.equal_segments(256, 1).segment_ids_into(&mut narrow), Error::Unsupported(_));
    Ok(())
}

fn misfits_are_refused(device: &Device) -> Result<()> {
    let (mut three, four) = (device.zeros::<u32>(3)?, device.zeros::<u32>(4)?);
    assert_fails!(zip((&three, &three, &four)).unzip(), Error::LengthMismatch { expected: 3, found: 4 });
    assert_fails!(zip((&three, &three, four.slice(2..5))).unzip(), Error::OutOfRange { .. });
    assert_fails!(three.iter().slice(1..4).to_vec(), Error::OutOfRange { start: 1, end: 4, len: 3 });
    assert_fails!(three.transform_with(&four, Add), Error::LengthMismatch { .. });
    let elsewhere = Device::virtual_gpu()?.zeros::<u32>(3)?;
    assert_fails!(zip((&three, &three, &elsewhere)).unzip(), Error::WrongDevice { .. });
    Ok(())
}
