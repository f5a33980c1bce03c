//! Float sums are accurate, and have the same bits on every run.

use truewarp::ops::Add;
use truewarp::{Device, DeviceKind, Result, Segments, bf16, f16, op};

use crate::support::properties::running;
use crate::support::{Guarded, assert_same, few_sizes, many_tiles, virtual_gpu};

on_every_device!(
    scan_gives_the_same_bits_every_time,
    sum_gives_the_same_bits_at_any_alignment,
    exact_sums_are_exact,
    halves_are_added_as_f32,
    every_sum_of_halves_is_rounded_once,
    special_values_pass_through_sums,
);

/// The same device, or for a virtual one another schedule, which is all that can differ between runs.
fn another_run(device: &Device) -> Device {
    if device.kind() == DeviceKind::Virtual { virtual_gpu(|_| {}) } else { device.clone() }
}

fn scan_gives_the_same_bits_every_time(device: &Device) -> Result<()> {
    let items = vec![0.3f32; 300_000];
    let scan = || another_run(device).upload(&items)?.iter().inclusive_sum()?.to_vec();
    let first = scan()?;
    for (count, &sum) in (1..).zip(&first) {
        assert!((f64::from(sum) / (0.3 * f64::from(count)) - 1.0).abs() < 0.005, "{count} sum to {sum}");
    }
    for _ in 1..50 {
        assert_same(&scan()?, &first);
    }
    Ok(())
}

fn sum_gives_the_same_bits_at_any_alignment(device: &Device) -> Result<()> {
    let items: Vec<_> = (0..4 * many_tiles(device)).map(|_| fastrand::f32()).collect();
    let first = device.upload(&items)?.iter().sum()?.get()?;
    let exact: f64 = items.iter().map(|&item| f64::from(item)).sum();
    assert!((f64::from(first) / exact - 1.0).abs() < 1e-5, "{first} is far from {exact}");
    for _ in 0..8 {
        assert_same(&[Guarded::new(&another_run(device), &items)?.view().sum()?.get()?], &[first]);
    }
    Ok(())
}

fn exact_sums_are_exact(device: &Device) -> Result<()> {
    for len in few_sizes(device) {
        let quarters: Vec<_> = (0..len).map(|_| f64::from(fastrand::i16(..)) / 4.0).collect();
        let (input, expected) = (Guarded::new(device, &quarters)?, running(&quarters, |a, b| a + b));
        assert_same(&input.view().inclusive_sum()?.to_vec()?, &expected);
        assert_eq!(input.view().sum()?.get()?, expected.last().copied().unwrap_or(0.0));
    }
    Ok(())
}

fn halves_are_added_as_f32(device: &Device) -> Result<()> {
    // Added in their own precision, these would stop growing at 2048 and 256.
    let len = 50_001;
    assert_eq!(device.upload(&vec![f16::ONE; len])?.iter().sum()?.get()?, f16::from_f32(len as f32));
    assert_eq!(device.upload(&vec![bf16::ONE; len])?.iter().sum()?.get()?, bf16::from_f32(len as f32));
    Ok(())
}

fn special_values_pass_through_sums(device: &Device) -> Result<()> {
    let sum = |items: &[f32]| device.upload(items)?.iter().sum()?.get();
    assert!(sum(&[1.0, f32::NAN, 2.0])?.is_nan());
    assert!(sum(&[f32::INFINITY, f32::NEG_INFINITY])?.is_nan());
    assert_same(&[sum(&[1.0, f32::INFINITY])?, sum(&[])?], &[f32::INFINITY, 0.0]);
    // A made-up identity would lose the sign, and flushing would lose the subnormals.
    assert_same(&[sum(&[-0.0; 100])?, sum(&[f32::from_bits(1); 100])?], &[-0.0, f32::from_bits(100)]);
    assert_same(&device.upload(&[-0.0f32; 100])?.iter().inclusive_sum()?.to_vec()?, &[-0.0; 100]);
    Ok(())
}

fn every_sum_of_halves_is_rounded_once(device: &Device) -> Result<()> {
    let len = many_tiles(device);
    let (ones, keys) = (device.upload(&vec![bf16::ONE; len])?, device.zeros::<u8>(len)?);
    let counts: Vec<_> = (0..=len).map(|count| bf16::from_f32(count as f32)).collect();
    let offsets = device.upload(&[0, len as u32])?;
    let (whole, ones) = (Segments::from_offsets(&offsets), ones.iter());

    assert_same(&ones.inclusive_sum()?.to_vec()?, &counts[1..]);
    assert_same(&ones.exclusive_scan(bf16::ONE, Add)?.to_vec()?, &counts[1..]);
    assert_same(&ones.segmented_inclusive_scan(&whole, Add)?.to_vec()?, &counts[1..]);
    assert_same(&keys.iter().exclusive_scan_by_key(ones.clone(), bf16::ZERO, Add)?.to_vec()?, &counts[..len]);
    let totals = [
        ones.reduce(bf16::ZERO, Add)?.get()?,
        ones.clone().filter(op!(|_: bf16| true)).reduce(bf16::ZERO, Add)?.get()?,
        ones.segmented_reduce(&whole, bf16::ZERO, Add)?.to_vec()?[0],
        keys.iter().reduce_by_key(ones.clone(), Add)?.1.to_vec()?[0],
    ];
    assert_same(&totals, &[counts[len]; 4]);

    let mut shares = device.upload(&[f16::from_f32(1.0 / 4096.0); 4096])?;
    shares.inclusive_scan_in_place(Add)?;
    assert_eq!(shares.to_vec()?[4095], f16::ONE);
    Ok(())
}
