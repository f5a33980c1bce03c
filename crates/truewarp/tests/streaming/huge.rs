//! Lengths that only a real GPU has time for. The inputs are computed, and the results checked on the device.

use truewarp::ops::Add;
use truewarp::{Bins, Device, Result, Segments, op};

alone_on_cuda!(past_two_to_the_32);
on_virtual!(past_two_to_the_12);

fn past_two_to_the_32(device: &Device) -> Result<()> {
    past(device, 1 << 32)
}

/// This keeps the check itself working on machines with no GPU.
fn past_two_to_the_12(device: &Device) -> Result<()> {
    past(device, 1 << 12)
}

/// Three stretches, of which the middle one alone is longer than `edge`.
fn past(device: &Device, edge: u64) -> Result<()> {
    let (lengths, len) = ([3, edge + 2, 7], edge + 12);
    let keys = device.range(0..len).map(op!(|index: u64| (index >= 3) as u8 + (index >= edge + 5) as u8));
    let offsets = device.upload(&[0, 3, edge + 5, len])?;
    let segments = Segments::from_offsets(&offsets);

    assert_eq!(device.repeat(1u64, len as usize).segmented_sum(&segments)?.to_vec()?, lengths);
    assert_eq!(keys.histogram(&Bins::<f64>::even(device, 3, 0.0..=3.0)?)?.to_vec()?, lengths);
    assert_eq!(device.repeat(-0.999f64, len as usize).reproducible_sum()?.get()?, -0.999 * len as f64);

    let (mut heads, mut found) = (device.zeros(3)?, device.zeros::<u64>(3)?);
    assert_eq!(keys.run_length_encode_into(&mut heads, &mut found)?.get()?, 3);
    assert_eq!(found.to_vec()?, lengths);
    let mut bytes = heads.iter().run_length_decode(&found)?;
    assert!(bytes.iter().equal(keys)?.get()?);

    device.repeat(1u8, len as usize).segmented_inclusive_scan_into(&segments, Add, &mut bytes)?;
    assert_eq!(bytes.slice(edge as usize + 3..edge as usize + 7).to_vec()?, [1, 2, 1, 2]);

    // Every item is a run, so the count and the outputs' indices pass the edge too.
    let (numbers, mut sums) =
        (device.range(0..len).map(op!(|index: u64| (index % 251) as u8)), device.zeros(len as usize)?);
    assert_eq!(numbers.reduce_by_key_into(numbers.clone(), Add, &mut bytes, &mut sums)?.get()?, len);
    assert!(bytes.iter().equal(numbers.clone())?.get()? && sums.iter().equal(numbers)?.get()?);

    let [start, length, target] = [edge + 1, 2, edge + 9].map(|number| device.repeat(number, 1));
    bytes.iter().copy_ranges_into(start, length, target, &mut sums)?;
    device.repeat(255, 1).scatter_into(device.repeat(edge + 11, 1), &mut sums)?;
    assert_eq!(
        sums.slice(edge as usize + 9..).to_vec()?,
        [((edge + 1) % 251) as u8, ((edge + 2) % 251) as u8, 255]
    );
    Ok(())
}
