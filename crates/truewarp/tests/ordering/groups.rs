//! Group-by, with and without a sort.

use std::collections::BTreeMap;

use truewarp::ops::Add;
use truewarp::{Device, DeviceKind, Error, Fault, Integer, Result, bf16, op};

use crate::support::{many_tiles, virtual_gpu};

on_every_device!(
    values_are_combined_in_order,
    keys_at_the_ends_of_their_types,
    a_wide_span_is_sorted,
    floats_have_the_same_bits_on_every_run,
    halves_are_added_in_f32,
    bad_input,
);
on_virtual!(every_size_of_table);

/// `x * a + b`. Composing these is associative, and not commutative.
type Affine = (u32, u32);

fn random_keys(len: usize, span: i32) -> Vec<i32> {
    (0..len as i32)
        .map(|index| if index < 2 { index * (span - 1) } else { fastrand::i32(0..span) } - 7)
        .collect()
}

/// Checks the groups, and says whether they were found without a sort.
fn check(device: &Device, keys: &[i32]) -> Result<bool> {
    let values: Vec<Affine> = keys.iter().map(|_| (fastrand::u32(..) | 1, fastrand::u32(..))).collect();
    let mut expected = BTreeMap::<i32, Affine>::new();
    for (&key, &(a, b)) in keys.iter().zip(&values) {
        let total = expected.entry(key).or_insert((1, 0));
        *total = (total.0.wrapping_mul(a), total.1.wrapping_mul(a).wrapping_add(b));
    }
    let then = op!(|first: Affine, next: Affine| (first.0 * next.0, first.1 * next.0 + next.1));
    let (keys, values) = (device.upload(keys)?, device.upload(&values)?);
    let unsorted = keys.iter().group_by_without_sort(&values, then)?;
    let is_unsorted = unsorted.is_some();
    let (distinct, totals) = unsorted.map_or_else(|| keys.iter().group_by(&values, then), Ok)?;
    assert!(distinct.to_vec()?.into_iter().zip(totals.to_vec()?).eq(expected), "{} items", keys.len());
    Ok(is_unsorted)
}

fn values_are_combined_in_order(device: &Device) -> Result<()> {
    for len in [0, 1, 31, 32, 33, 319, 320, 321, 2000] {
        for span in [1, 3, 33, 1024] {
            assert!(check(device, &random_keys(len, span))?);
        }
    }
    assert!(check(device, &random_keys(many_tiles(device), 3000))?);
    Ok(())
}

fn keys_at_the_ends_of_their_types(device: &Device) -> Result<()> {
    fn between<K: Integer>(device: &Device, low: K, high: K) -> Result<()> {
        let keys = device.upload(&[high, low, high])?;
        let (keys, sums) =
            keys.iter().group_by_without_sort(device.range(1..4), Add)?.expect("the span is narrow");
        assert_eq!((keys.to_vec()?, sums.to_vec()?), (vec![low, high], vec![2, 4]));
        Ok(())
    }
    between(device, i8::MIN, i8::MAX)?;
    between(device, u64::MAX - 900, u64::MAX)?;
    between(device, u64::from(u32::MAX) - 3, u64::from(u32::MAX) + 3)
}

fn a_wide_span_is_sorted(device: &Device) -> Result<()> {
    assert!(!check(device, &random_keys(100, 1025))?);
    assert!(check(device, &random_keys(1500, 1500))? && !check(device, &random_keys(1500, 1501))?);
    assert!(!check(device, &[i32::MAX, i32::MIN, 0, i32::MAX])?);
    Ok(())
}

/// The smallest GPU has 64 KiB for a block, so at most 7168 slots of nine bytes.
fn every_size_of_table(_: &Device) -> Result<()> {
    let device = virtual_gpu(|config| (config.compute_capability, config.multiprocessors) = (75, 2));
    for span in [340, 341, 1000, 1700, 2300, 3000, 7168, 7169] {
        assert_eq!(check(&device, &random_keys(7500, span))?, span <= 7168);
    }
    Ok(())
}

fn floats_have_the_same_bits_on_every_run(device: &Device) -> Result<()> {
    let len = many_tiles(device);
    // Group `k` has values near 2^(10 k), so no common scale would suit them all.
    let keys: Vec<_> = (0..len).map(|_| fastrand::i32(-6..6)).collect();
    let values: Vec<_> = keys.iter().map(|&key| fastrand::f32() * 2f32.powi(10 * key)).collect();
    let sums = |device: &Device, threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().expect("threads start");
        pool.install(|| device.upload(&keys)?.iter().group_by(&device.upload(&values)?, Add)?.1.to_vec())
    };
    let again = if device.kind() == DeviceKind::Virtual { virtual_gpu(|_| {}) } else { device.clone() };
    let first = sums(device, 1)?;
    assert_eq!(first, sums(&again, 3)?);
    for (key, sum) in (-6..).zip(first) {
        let own = keys.iter().zip(&values).filter(|&(&other, _)| other == key);
        let exact: f64 = own.map(|(_, &value)| f64::from(value)).sum();
        assert!((f64::from(sum) - exact).abs() < 1e-5 * exact, "{sum} for {exact}");
    }
    Ok(())
}

fn halves_are_added_in_f32(device: &Device) -> Result<()> {
    let keys = device.range(0..8192).map(op!(|index: u64| index % 2));
    let (_, sums) =
        keys.group_by_without_sort(device.repeat(bf16::ONE, 8192), Add)?.expect("the span is narrow");
    assert_eq!(sums.to_vec()?, [bf16::from_f32(4096.0); 2]);
    Ok(())
}

fn bad_input(device: &Device) -> Result<()> {
    let (keys, values) = (device.upload(&[1u64, 1, 2])?, device.upload(&[5u64, 6])?);
    assert_fails!(keys.iter().group_by_without_sort(&values, Add), Error::LengthMismatch { .. });
    let groups = keys.iter().group_by_without_sort(values.iter().gather(&keys), Add);
    let sums = groups.and_then(|groups| groups.expect("the span is narrow").1.to_vec());
    assert_fails!(sums, Error::Fault(Fault::IndexOutOfRange { position: 2 }));
    Ok(())
}
