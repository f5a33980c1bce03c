use std::ops::{Add, Neg};

use truewarp::{Device, Float, Result, bf16};

use crate::support::{Guarded, Item, assert_same, few_sizes, random};

on_every_device!(
    equals_a_sum_of_integers,
    rounds_as_one_addition_does,
    nothing_is_lost_among_items_that_cancel,
    edge_cases
);

#[track_caller]
fn assert_sum<T: Float + Item>(device: &Device, items: &[T], expected: T) -> Result<()> {
    let sum = Guarded::new(device, items)?.view().reproducible_sum()?.get()?;
    assert!(
        sum.same_bits(expected),
        "{sum:?} is not {expected:?}, the sum of {:?}...",
        &items[..items.len().min(4)]
    );
    Ok(())
}

/// `i128` adds whole floats with no error, and `as` rounds that sum once.
pub fn whole_numbers(device: &Device, len: usize) -> Result<()> {
    for spread in [1, 50] {
        let numbers: Vec<_> =
            (0..len).map(|_| i128::from(fastrand::i64(..) >> 11) << fastrand::u8(..spread)).collect();
        let wide: Vec<_> = numbers.iter().map(|&number| number as f64).collect();
        let narrow: Vec<_> = numbers.iter().map(|&number| number as f32).collect();
        assert_sum(device, &wide, numbers.iter().sum::<i128>() as f64)?;
        assert_sum(device, &narrow, narrow.iter().map(|&item| item as i128).sum::<i128>() as f32)?;
    }
    Ok(())
}

fn equals_a_sum_of_integers(device: &Device) -> Result<()> {
    few_sizes(device).into_iter().try_for_each(|len| whole_numbers(device, len))
}

fn rounds_as_one_addition_does(device: &Device) -> Result<()> {
    for _ in 0..40 {
        let (wide, narrow, scale) =
            (f64::random(), f32::random(), (fastrand::f64() - 0.5) / 2f64.powi(fastrand::i32(-2..56)));
        add_pair(device, wide, wide * scale, f64::NAN)?;
        add_pair(device, narrow, narrow * scale.cbrt() as f32, f32::NAN)?;
    }
    Ok(())
}

fn add_pair<T: Float + Item + Add<Output = T>>(device: &Device, a: T, b: T, nan: T) -> Result<()> {
    // Adding zero makes a negative zero positive.
    let sum = a + b + T::zeroed();
    assert_sum(device, &[a, b], if sum.equals(sum) { sum } else { nan })
}

fn cancel<T: Float + Item + Neg<Output = T>>(device: &Device, largest: T, left: T) -> Result<()> {
    let finite = random::<T>(3000).into_iter().filter(|&item| -largest <= item && item <= largest);
    let mut items: Vec<_> = finite.flat_map(|item| [item, -item]).chain([left]).collect();
    fastrand::shuffle(&mut items);
    assert_sum(device, &items, left)
}

fn nothing_is_lost_among_items_that_cancel(device: &Device) -> Result<()> {
    [f64::from_bits(1), -0.1, f64::MAX].into_iter().try_for_each(|left| cancel(device, f64::MAX, left))?;
    [-f32::from_bits(3), 0.1, f32::MIN].into_iter().try_for_each(|left| cancel(device, f32::MAX, left))
}

fn edge_cases(device: &Device) -> Result<()> {
    let (half_ulp, least) = (f64::EPSILON / 2.0, f64::from_bits(1));
    for (items, expected) in [
        (&[][..], 0.0),
        (&[-0.0, -0.0], 0.0),
        (&[1.0, half_ulp], 1.0),
        (&[1.0, half_ulp, least], 1.0 + f64::EPSILON),
        (&[-1.0 - f64::EPSILON, -half_ulp, least], -1.0 - f64::EPSILON),
        (&[f64::MIN_POSITIVE, -least], f64::MIN_POSITIVE - least),
        (&[f64::MAX, f64::MAX, f64::MIN], f64::MAX),
        (&[f64::MIN, f64::MIN], f64::NEG_INFINITY),
        (&[f64::MIN, f64::MIN, f64::INFINITY], f64::INFINITY),
        (&[f64::INFINITY, f64::NEG_INFINITY], f64::NAN),
        (&[1.0, -f64::from_bits(0x7ff0_0000_0000_0001)], f64::NAN),
    ] {
        assert_sum(device, items, expected)?;
    }
    assert_same(&[device.repeat(bf16::ONE, 1024).reproducible_sum()?.get()?], &[bf16::from_f32(1024.0)]);
    Ok(())
}
