use truewarp::{Device, Error, Fault, Result};

use crate::lengths::{Lengths, cases, few_cases};
use crate::support::properties::assert_usable;
use crate::support::{Guarded, Item, Padded, few_sizes, random};

on_every_device!(
    scatters,
    repeated_indices_leave_whole_items,
    bad_indices_are_reported,
    copies_ranges,
    overlapping_targets_leave_whole_items,
    bad_ranges_are_reported
);

fn scatter<T: Item>(device: &Device) -> Result<()> {
    for len in few_sizes(device) {
        let (items, mut expected) = (random::<T>(len), random::<T>(len + 9));
        let mut indices: Vec<_> = (0..expected.len() as i32).collect();
        fastrand::shuffle(&mut indices);
        let (on_device, mut output) =
            (Guarded::new(device, &indices[..len])?, Guarded::new(device, &expected)?);
        Guarded::new(device, &items)?.view().scatter_into(on_device.view(), &mut output.slice())?;
        items.into_iter().zip(indices).for_each(|(item, index)| expected[index as usize] = item);
        output.assert_holds(&expected)?;
    }
    Ok(())
}

fn scatters(device: &Device) -> Result<()> {
    for_each_type!(scatter(device): bool, f64, Padded);
    Ok(())
}

fn repeat_indices<T: Item>(device: &Device) -> Result<()> {
    let (items, indices) = (random::<T>(6000), (0..6000).map(|position| position % 3).collect::<Vec<i32>>());
    let mut output = device.zeros(3)?;
    device.upload(&items)?.iter().scatter_into(&device.upload(&indices)?, &mut output)?;
    for (index, found) in output.to_vec()?.into_iter().enumerate() {
        assert!(
            items[index..].iter().step_by(3).any(|item| item.same_bits(found)),
            "{found:?} was not sent to {index}"
        );
    }
    Ok(())
}

fn repeated_indices_leave_whole_items(device: &Device) -> Result<()> {
    for_each_type!(repeat_indices(device): f64, [u32; 5]);
    Ok(())
}

fn bad_indices_are_reported(device: &Device) -> Result<()> {
    let items = device.upload(&[1.0, 2.0, 3.0])?;
    for bad in [-1, 2, i32::MAX, i32::MIN] {
        let mut output = Guarded::output(device, 2)?;
        let queued = items.iter().scatter_into(&device.upload(&[1, bad, 0])?, &mut output.slice());
        assert_fails!(
            queued.and_then(|()| device.synchronize()),
            Error::Fault(Fault::IndexOutOfRange { position: 1 })
        );
        output.slice().forget_faults();
        output.assert_holds(&[3.0, 1.0f64])?;
    }
    assert_fails!(
        items.iter().scatter_into(&device.upload(&[0])?, &mut device.zeros(3)?),
        Error::LengthMismatch { .. }
    );
    assert_usable(device)
}

/// `ranges` are starts, lengths and targets. The result is that of the next wait.
fn copy<T: Item>(device: &Device, items: &[T], ranges: &[[i64; 3]], output: &mut Guarded<T>) -> Result<()> {
    let column = |index: usize| device.upload(&ranges.iter().map(|range| range[index]).collect::<Vec<_>>());
    Guarded::new(device, items)?.view().copy_ranges_into(
        &column(0)?,
        &column(1)?,
        &column(2)?,
        &mut output.slice(),
    )?;
    device.synchronize()
}

/// The ranges read from anywhere, and fill two thirds of the output in a random order.
pub fn copy_shuffled<T: Item>(device: &Device, len: usize, lengths: Lengths) -> Result<()> {
    let (items, mut expected) = (random::<T>(len), random::<T>(len));
    let mut output = Guarded::new(device, &expected)?;
    let mut ranges = Vec::new();
    for ends in lengths.offsets(len).windows(2).filter(|_| fastrand::u8(..3) > 0) {
        let (target, count) = (ends[0] as usize, (ends[1] - ends[0]) as usize);
        let start = fastrand::usize(..=len - count);
        expected[target..][..count].copy_from_slice(&items[start..][..count]);
        ranges.push([start, count, target].map(|number| number as i64));
    }
    fastrand::shuffle(&mut ranges);
    copy(device, &items, &ranges, &mut output).and_then(|()| output.assert_holds(&expected))
}

fn copies_ranges(device: &Device) -> Result<()> {
    cases(device).into_iter().try_for_each(|(len, lengths)| copy_shuffled::<u8>(device, len, lengths))?;
    few_cases(device).into_iter().try_for_each(|(len, lengths)| copy_shuffled::<Padded>(device, len, lengths))
}

fn overlap<T: Item>(device: &Device) -> Result<()> {
    let (items, mut output) = (random::<T>(4000), Guarded::output(device, 4000)?);
    copy(device, &items, &[[0, 2000, 0], [2000, 2000, 0]], &mut output)?;
    let found = &output.view().to_vec()?[..2000];
    assert!(
        (0..2000)
            .all(|index| found[index].same_bits(items[index]) || found[index].same_bits(items[index + 2000]))
    );
    output.assert_holds(found)
}

fn overlapping_targets_leave_whole_items(device: &Device) -> Result<()> {
    for_each_type!(overlap(device): u8, Padded);
    Ok(())
}

fn bad_ranges_are_reported(device: &Device) -> Result<()> {
    let items = [1u8, 2, 3, 4];
    for bad in [[-1, 1, 2], [0, -1, 2], [0, 1, -1], [3, 2, 2], [0, 3, 4], [5, 0, 2], [1, i64::MAX, 1]] {
        let mut output = Guarded::output(device, 6)?;
        let outcome = copy(device, &items, &[[2, 2, 0], bad], &mut output);
        assert_fails!(outcome, Error::Fault(Fault::BadRange { position: 1 }));

        output.slice().forget_faults();
        // The CPU stops before it copies anything.
        output.assert_holds(if device.kind() == truewarp::DeviceKind::Cpu { &[] } else { &[3, 4] })?;
    }
    let outcome = copy(device, &items, &[[0, 4, 0]; 2], &mut Guarded::output(device, 6)?);
    assert_fails!(outcome, Error::Fault(Fault::OutputTooShort { needed: 8 }));
    assert_usable(device)
}
