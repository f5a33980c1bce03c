//! Float sums are accurate, and have the same bits on every run.

use truewarp::{Device, DeviceKind, Result, bf16, f16};

use crate::support::properties::running;
use crate::support::{Guarded, assert_same, few_sizes, many_tiles, virtual_gpu};

on_every_device!(
    scan_gives_the_same_bits_every_time,
    sum_gives_the_same_bits_at_any_alignment,
    exact_sums_are_exact,
    halves_are_added_as_f32,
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
