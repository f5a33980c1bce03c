use truewarp::ops::Add;
use truewarp::{Device, Number, Result, bf16, f16, op};

use super::{by_line, shapes, size};
use crate::support::properties::running;
use crate::support::{Guarded, Item, Matrix, assert_same, multiply, random};

on_every_device!(items_are_combined_in_order, running_sums, halves_are_rounded_once);

/// The running totals from `initial` on, without the last.
fn exclusive<T: Copy>(initial: T, line: &[T], op: impl Fn(T, T) -> T) -> Vec<T> {
    running(&[&[initial], line].concat()[..line.len()], op)
}

fn items_are_combined_in_order(device: &Device) -> Result<()> {
    for shape in shapes::all(device) {
        let (initial, items) = (Matrix::random(), random::<Matrix>(size(shape)));
        let (input, mut output) = (Guarded::new(device, &items)?, Guarded::output(device, items.len())?);
        let lines = input.view().along(&shape, 1);
        lines.inclusive_scan_into(op!(multiply), &mut output.slice())?;
        output.assert_holds(&by_line(&items, shape, |line| running(line, Matrix::times)))?;
        lines.exclusive_scan_into(initial, op!(multiply), &mut output.slice())?;
        output.assert_holds(&by_line(&items, shape, |line| exclusive(initial, line, Matrix::times)))?;
    }
    Ok(())
}

/// A fused view of floats whose sums are exact in any grouping.
fn running_sums(device: &Device) -> Result<()> {
    for shape in shapes::all(device) {
        let bytes = random::<i8>(size(shape));
        let floats: Vec<_> = bytes.iter().copied().map(f32::from).collect();
        let sums = Guarded::new(device, &bytes)?.view().cast::<f32>().along(&shape, 1).inclusive_sum()?;
        assert_same(&sums.to_vec()?, &by_line(&floats, shape, |line| running(line, |a, b| a + b)));
    }
    Ok(())
}

fn halves_are_rounded_once(device: &Device) -> Result<()> {
    fn check<T: Item + Number>(device: &Device, round: fn(f32) -> T) -> Result<()> {
        let rounded = |numbers: &[f32]| numbers.iter().copied().map(round).collect::<Vec<_>>();
        for shape in shapes::most(device) {
            let numbers: Vec<_> = (0..size(shape)).map(|_| f32::from(fastrand::i8(-1..4))).collect();
            let input = Guarded::new(device, &rounded(&numbers))?;
            let lines = input.view().along(&shape, 1);
            let expected = by_line(&numbers, shape, |line| running(line, |a, b| a + b));
            assert_same(&lines.inclusive_sum()?.to_vec()?, &rounded(&expected));
            let expected = by_line(&numbers, shape, |line| exclusive(5.0, line, |a, b| a + b));
            assert_same(&lines.exclusive_scan(round(5.0), Add)?.to_vec()?, &rounded(&expected));
        }
        Ok(())
    }
    check(device, f16::from_f32).and(check(device, bf16::from_f32))
}
