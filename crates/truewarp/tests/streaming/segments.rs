use truewarp::ops::Add;
use truewarp::{Device, Error, Fault, Result, Segments, f16, op};

use crate::lengths::{Lengths, cases, few_cases, stretches};
use crate::support::properties::{assert_usable, running};
use crate::support::{Guarded, Item, Matrix, assert_same, many_tiles, multiply, random};

on_every_device!(
    sums,
    reduces_in_order,
    scans,
    finds_the_best_of_each_segment,
    rows_of_a_matrix,
    no_segments,
    float_sums_have_the_same_bits_on_every_run,
    bad_offsets_are_reported,
    wrong_outputs_are_refused,
);

/// Half of the time, they leave items out at both ends.
fn offsets_within(len: usize, lengths: Lengths) -> Vec<u32> {
    let [before, after] = [(); 2].map(|()| fastrand::usize(..=len / 3));
    match fastrand::bool() {
        true => lengths.offsets(len),
        false => {
            lengths.offsets(len - before - after).into_iter().map(|offset| offset + before as u32).collect()
        }
    }
}

pub fn sum(device: &Device, len: usize, lengths: Lengths) -> Result<()> {
    let (items, offsets) = (random::<u32>(len), offsets_within(len, lengths));
    let expected: Vec<_> =
        stretches(&items, &offsets).map(|items| items.iter().copied().fold(5, u32::wrapping_add)).collect();
    let (items, offsets) = (Guarded::new(device, &items)?, Guarded::new(device, &offsets)?);
    let mut output = Guarded::output(device, expected.len())?;
    items.view().segmented_reduce_into(
        &Segments::from_offsets(offsets.view()),
        5,
        Add,
        &mut output.slice(),
    )?;
    output.assert_holds(&expected)
}

pub fn ordered_reduce(device: &Device, len: usize, lengths: Lengths) -> Result<()> {
    let (initial, items, offsets) = (Matrix::random(), random::<Matrix>(len), offsets_within(len, lengths));
    let expected: Vec<_> =
        stretches(&items, &offsets).map(|items| items.iter().copied().fold(initial, Matrix::times)).collect();
    let (items, offsets) = (Guarded::new(device, &items)?, device.upload(&offsets)?);
    let products =
        items.view().segmented_reduce(&Segments::from_offsets(&offsets), initial, op!(multiply))?;
    assert_same(&products.to_vec()?, &expected);
    Ok(())
}

/// What a scan makes of each stretch, with those outside the offsets.
fn scanned<T>(items: &[T], offsets: &[u32], scan: impl Fn(&[T]) -> Vec<T>) -> Vec<T> {
    stretches(items, &[&[0], offsets, &[items.len() as u32]].concat()).flat_map(scan).collect()
}

pub fn prefix_sums(device: &Device, len: usize, lengths: Lengths) -> Result<()> {
    let (items, offsets) = (random::<u32>(len), offsets_within(len, lengths));
    let (input, on_device) = (Guarded::new(device, &items)?, Guarded::new(device, &offsets)?);
    let mut output = Guarded::output(device, len)?;
    input.view().segmented_inclusive_scan_into(
        &Segments::from_offsets(on_device.view()),
        Add,
        &mut output.slice(),
    )?;
    output.assert_holds(&scanned(&items, &offsets, |items| running(items, u32::wrapping_add)))
}

pub fn ordered_scan(device: &Device, len: usize, lengths: Lengths) -> Result<()> {
    let (initial, items, offsets) = (Matrix::random(), random::<Matrix>(len), offsets_within(len, lengths));
    let (input, on_device) = (Guarded::new(device, &items)?, device.upload(&offsets)?);
    let products =
        input.view().segmented_exclusive_scan(&Segments::from_offsets(&on_device), initial, op!(multiply))?;
    let from_initial =
        |items: &[Matrix]| running(&[&[initial], items].concat()[..items.len()], Matrix::times);
    assert_same(&products.to_vec()?, &scanned(&items, &offsets, from_initial));
    Ok(())
}

fn sums(device: &Device) -> Result<()> {
    cases(device).into_iter().try_for_each(|(len, lengths)| sum(device, len, lengths))
}

fn reduces_in_order(device: &Device) -> Result<()> {
    cases(device).into_iter().try_for_each(|(len, lengths)| ordered_reduce(device, len, lengths))
}

fn scans(device: &Device) -> Result<()> {
    cases(device).into_iter().try_for_each(|(len, lengths)| prefix_sums(device, len, lengths))?;
    few_cases(device).into_iter().try_for_each(|(len, lengths)| ordered_scan(device, len, lengths))
}

fn finds_the_best_of_each_segment(device: &Device) -> Result<()> {
    for (len, lengths) in few_cases(device) {
        let item = |_| if fastrand::u8(..) == 0 { f32::NAN } else { f32::from(fastrand::i8(-9..9)) };
        let (items, offsets) = ((0..len).map(item).collect::<Vec<_>>(), offsets_within(len, lengths));
        let best = |beats: fn(&f32, &f32) -> bool| {
            let better = |a: (u64, f32), b: (u64, f32)| {
                if !a.1.is_nan() && (b.1.is_nan() || beats(&b.1, &a.1)) { b } else { a }
            };
            let of_segment =
                |items: &[f32]| (0..).zip(items.iter().copied()).reduce(better).unwrap_or((u64::MAX, 0.0));
            stretches(&items, &offsets).map(of_segment).collect::<Vec<_>>()
        };
        let (input, on_device) = (Guarded::new(device, &items)?, device.upload(&offsets)?);
        let segments = Segments::from_offsets(&on_device);
        assert_same(&input.view().segmented_argmin(&segments)?.to_vec()?, &best(f32::lt));
        assert_same(&input.view().segmented_argmax(&segments)?.to_vec()?, &best(f32::gt));
    }
    Ok(())
}

fn rows_of_a_matrix(device: &Device) -> Result<()> {
    // Added as `f16`, a row would stop growing at 2048.
    let ones = device.repeat(f16::ONE, 3 * 3000);
    assert_same(&ones.segmented_sum(&device.equal_segments(3, 3000))?.to_vec()?, &[f16::from_f32(3000.0); 3]);
    assert_same(&ones.segmented_sum(&device.equal_segments(2, 0))?.to_vec()?, &[f16::ZERO; 2]);
    assert_fails!(ones.segmented_sum(&device.equal_segments(3, usize::MAX / 2)), Error::Unsupported(_));
    Ok(())
}

fn no_segments(device: &Device) -> Result<()> {
    let items = device.upload(&[1u32, 2, 3])?;
    for offsets in [&[][..], &[0u32]] {
        let offsets = device.upload(offsets)?;
        let segments = Segments::from_offsets(&offsets);
        assert!(segments.is_empty() && items.iter().segmented_sum(&segments)?.is_empty());
        assert_eq!(items.iter().segmented_inclusive_scan(&segments, Add)?.to_vec()?, [1, 3, 6]);
    }
    Ok(())
}

fn float_sums_have_the_same_bits_on_every_run(device: &Device) -> Result<()> {
    let len = many_tiles(device);
    let items = device.upload(&(0..len).map(|_| fastrand::f32() - 0.5).collect::<Vec<_>>())?;
    let offsets = device.upload(&[0, 100, len as u32 - 3000, len as u32])?;
    let sums = || items.iter().segmented_sum(&Segments::from_offsets(&offsets))?.to_vec();
    let first = sums()?;
    (0..3).try_for_each(|_| sums().map(|again| assert_same(&again, &first)))
}

fn bad_offsets_are_reported(device: &Device) -> Result<()> {
    let len = many_tiles(device) as i64 / 2;
    let items = Guarded::new(device, &random::<u32>(len as usize))?;
    let rising: Vec<_> = (0..=len).step_by(7).collect();
    let with = |position: usize, offset| [&rising[..position], &[offset], &rising[position + 1..]].concat();
    let (last, wild) = (rising.len() - 1, (0..3000).map(|_| fastrand::i64(-9..len + 9)).collect());
    let falling = rising.iter().rev().copied().collect();
    for offsets in
        [with(0, -1), with(0, 8), with(500, 0), with(9, i64::MAX), with(last, len + 1), wild, falling]
    {
        let is_bad = |at: usize| {
            let [before, offset] = [at.saturating_sub(1), at].map(|at| offsets[at] as u64);
            offset < before || offset > len as u64
        };
        let on_device = Guarded::new(device, &offsets)?;
        let segments = Segments::from_offsets(on_device.view());
        let (mut sums, mut running) =
            (Guarded::output(device, segments.len())?, Guarded::output(device, len as usize)?);
        for outcome in [
            items
                .view()
                .segmented_reduce_into(&segments, 0, Add, &mut sums.slice())
                .and_then(|()| device.synchronize()),
            items
                .view()
                .segmented_inclusive_scan_into(&segments, Add, &mut running.slice())
                .and_then(|()| device.synchronize()),
        ] {
            let Err(Error::Fault(Fault::BadOffset { position })) = outcome else { panic!("got {outcome:?}") };
            assert!(is_bad(position as usize), "offset {position} is good");
        }
        for mut output in [sums, running] {
            output.slice().forget_faults();
            output.assert_holds(&output.view().to_vec()?)?;
        }
        // A new buffer is written whole all the same, or the virtual device would report this sum.
        if let Ok(mut sums) = items.view().segmented_sum(&segments) {
            assert_fails!(device.synchronize(), Error::Fault(Fault::BadOffset { .. }));
            assert_fails!(sums.iter().sum()?.get(), Error::Fault(Fault::BadOffset { .. }));
            sums.forget_faults();
            sums.iter().sum()?.get()?;
        }
    }
    assert_usable(device)
}

fn wrong_outputs_are_refused(device: &Device) -> Result<()> {
    let (items, offsets, mut output) =
        (device.zeros::<u32>(5)?, device.upload(&[0u32, 2, 5])?, device.zeros(3)?);
    let segments = Segments::from_offsets(&offsets);
    assert_fails!(
        items.iter().segmented_reduce_into(&segments, 0, Add, &mut output),
        Error::LengthMismatch { expected: 2, found: 3 }
    );
    assert_fails!(
        items.iter().segmented_inclusive_scan_into(&segments, Add, &mut output),
        Error::LengthMismatch { expected: 5, found: 3 }
    );

    let elsewhere = Device::virtual_gpu()?.upload(&[0u32, 5])?;
    let segments = Segments::from_offsets(&elsewhere);
    assert_fails!(items.iter().segmented_sum(&segments), Error::WrongDevice { .. });
    assert_fails!(items.iter().segmented_inclusive_scan(&segments, Add), Error::WrongDevice { .. });
    Ok(())
}
