use truewarp::ops::Add;
use truewarp::{Device, Number, Order, Result, Scalar, bf16, f16, op};

use super::{Shape, by_line, compare, is_nan, items_with_ties, shapes, size};
use crate::support::{Guarded, Item, Matrix, assert_same, multiply, random};

on_every_device!(
    items_are_combined_in_order,
    sums,
    normalize_gives_each_item_its_total,
    halves_are_added_as_f32,
    extremes,
    the_first_zero_or_nan_wins
);

fn items_are_combined_in_order(device: &Device) -> Result<()> {
    for shape in shapes::all(device) {
        let (initial, items) = (Matrix::random(), random::<Matrix>(size(shape)));
        let expected = by_line(&items, shape, |line| vec![line.iter().copied().fold(initial, Matrix::times)]);
        let (input, mut output) = (Guarded::new(device, &items)?, Guarded::output(device, expected.len())?);
        input.view().along(&shape, 1).reduce_into(initial, op!(multiply), &mut output.slice())?;
        output.assert_holds(&expected)?;
    }
    Ok(())
}

/// Integers of a fused view, and floats whose sums are exact in any order.
fn sums(device: &Device) -> Result<()> {
    for shape in shapes::all(device) {
        let bytes = random::<i8>(size(shape));
        let expected = by_line(&bytes, shape, |line| vec![line.iter().copied().map(i64::from).sum::<i64>()]);
        let input = Guarded::new(device, &bytes)?;
        assert_same(&input.view().cast::<i64>().along(&shape, 1).sum()?.to_vec()?, &expected);

        let floats = Guarded::new(device, &bytes.into_iter().map(f32::from).collect::<Vec<_>>())?;
        let expected: Vec<_> = expected.into_iter().map(|sum| sum as f32).collect();
        assert_same(&floats.view().along(&shape, 1).sum()?.to_vec()?, &expected);
    }
    Ok(())
}

fn normalize_gives_each_item_its_total(device: &Device) -> Result<()> {
    let (times, share) = (op!(multiply), op!(|item: i32, sum: i64| sum - item as i64));
    for shape in shapes::all(device) {
        let items = random::<i32>(size(shape));
        let expected = by_line(&items, shape, |line| {
            let sum: i64 = line.iter().copied().map(i64::from).sum();
            line.iter().map(|&item| sum - i64::from(item)).collect()
        });
        let (input, mut output) = (Guarded::new(device, &items)?, Guarded::output(device, items.len())?);
        input.view().along(&shape, 1).normalize_into(
            op!(|item: i32| item as i64),
            Add,
            share,
            &mut output.slice(),
        )?;
        output.assert_holds(&expected)?;
    }
    for shape in shapes::everyday() {
        let items = random::<Matrix>(size(shape));
        let expected = by_line(&items, shape, |line| {
            let product = line.iter().copied().reduce(Matrix::times);
            product.into_iter().flat_map(|product| line.iter().map(move |item| item.times(product))).collect()
        });
        let input = device.upload(&items)?;
        assert_same(
            &input.iter().along(&shape, 1).normalize(op!(|item: Matrix| item), times, times)?.to_vec()?,
            &expected,
        );
    }
    let ones = device.repeat(bf16::ONE, 4096).along(&[1, 4096], 1);
    let sums = ones.normalize(op!(|one: bf16| one), Add, op!(|_: bf16, sum: bf16| sum as f32))?;
    assert_same(&sums.to_vec()?, &[4096.0; 4096]);
    Ok(())
}

fn halves_are_added_as_f32(device: &Device) -> Result<()> {
    fn check<T: Item + Number>(device: &Device, round: fn(f32) -> T) -> Result<()> {
        for shape in shapes::most(device) {
            let numbers: Vec<_> = (0..size(shape)).map(|_| f32::from(fastrand::i8(-1..4))).collect();
            let totals_from =
                |start| by_line(&numbers, shape, |line| vec![round(line.iter().fold(start, |a, b| a + b))]);
            let input = Guarded::new(device, &numbers.iter().copied().map(round).collect::<Vec<_>>())?;
            let lines = input.view().along(&shape, 1);
            assert_same(&lines.sum()?.to_vec()?, &totals_from(0.0));
            assert_same(&lines.reduce(round(3.0), Add)?.to_vec()?, &totals_from(3.0));
        }
        Ok(())
    }
    check(device, f16::from_f32).and(check(device, bf16::from_f32))
}

fn assert_extremes<T: Item + Scalar>(device: &Device, items: &[T], shape: Shape) -> Result<()> {
    let input = Guarded::new(device, items)?;
    let lines = input.view().along(&shape, 1);
    for order in [Order::Ascending, Order::Descending] {
        let first_best = |line: &[T]| {
            let best = || (0..line.len()).min_by(|&a, &b| compare(&line[a], &line[b], order));
            Vec::from_iter(line.iter().position(is_nan).or_else(best).map(|at| (line[at], at as u64)))
        };
        let (values, indices): (Vec<_>, Vec<_>) = by_line(items, shape, first_best).into_iter().unzip();
        let (mut best, mut at) =
            (Guarded::output(device, values.len())?, Guarded::output(device, values.len())?);
        match order {
            Order::Ascending => lines.min_into(&mut best.slice()).and(lines.argmin_into(&mut at.slice()))?,
            Order::Descending => lines.max_into(&mut best.slice()).and(lines.argmax_into(&mut at.slice()))?,
        }
        at.assert_holds(&indices).and(best.assert_holds(&values))?;
    }
    Ok(())
}

fn extremes(device: &Device) -> Result<()> {
    fn check<T: Item + Scalar>(device: &Device, shapes: Vec<Shape>) -> Result<()> {
        for shape in shapes.into_iter().filter(|shape| shape[1] > 0) {
            // With NaNs as common as they are drawn, one would win every long line.
            let mut items = items_with_ties::<T>(size(shape));
            let nans = fastrand::usize(..3) * shape[0] * shape[2];
            for item in items.iter_mut().rev().filter(|item| is_nan(*item)).skip(nans) {
                *item = T::default();
            }
            assert_extremes(device, &items, shape)?;
        }
        Ok(())
    }
    check::<f32>(device, shapes::all(device))?;
    check::<bf16>(device, shapes::most(device))?;
    check::<u8>(device, shapes::most(device))?;
    check::<i64>(device, shapes::most(device))?;
    check::<i128>(device, shapes::everyday())
}

fn the_first_zero_or_nan_wins(device: &Device) -> Result<()> {
    let nans = [0x7fc0_0001, 0xffc0_0002, 0x7f80_0003].map(f32::from_bits);
    for shape in shapes::most(device).into_iter().filter(|shape| shape[1] > 0) {
        let values = if fastrand::bool() { [0.0, -0.0, 0.0] } else { nans };
        let other = [-1.0, 1.0][fastrand::usize(..2)];
        let pick = |_| *values.get(fastrand::usize(..9)).unwrap_or(&other);
        assert_extremes(device, &(0..size(shape)).map(pick).collect::<Vec<f32>>(), shape)?;
    }
    Ok(())
}

#[test]
fn a_long_float_sum_does_not_stall() -> Result<()> {
    // Added one by one, each of these would be lost beside the first.
    let mut items = vec![1.0f32; 3 * 100_001];
    items[..3].fill(2f32.powi(25));
    for sum in Device::cpu().upload(&items)?.iter().along(&[100_001, 3], 0).sum()?.to_vec()? {
        assert!((sum - 2f32.powi(25) - 100_000.0).abs() < 1000.0, "{sum}");
    }
    Ok(())
}

#[test]
fn floats_do_not_depend_on_the_threads() -> Result<()> {
    fastrand::seed(1);
    let input = Device::cpu().upload(&(0..400_002).map(|_| fastrand::f32() - 0.5).collect::<Vec<_>>())?;
    for (shape, axis) in [([2, 200_001], 1), ([200_001, 2], 0), ([978, 409], 0)] {
        let results = || -> Result<_> {
            let lines = input.iter().along(&shape, axis);
            Ok([lines.sum()?.to_vec()?, lines.inclusive_sum()?.to_vec()?].concat())
        };
        let expected = results()?;
        for threads in [1, 5] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().expect("a few threads");
            assert_same(&pool.install(results)?, &expected);
        }
    }
    Ok(())
}
