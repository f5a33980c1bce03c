//! The GPU benchmarks. Each result is checked against plain Rust on the host.

use anyhow::Result;
use rayon::prelude::*;
use truewarp::ops::{Add, Subtract};
use truewarp::{Number, Op, op};

use crate::harness::Call::{Blocking, Queued};
use crate::harness::{Harness, Outcome};
use crate::inputs::{self, is_float, poisoned};

pub struct Case {
    pub op: &'static str,
    pub item: &'static str,
    pub run: fn(&Harness, usize) -> Result<Outcome>,
}

impl Case {
    pub fn name(&self) -> String {
        format!("{}:{}", self.op, self.item)
    }
}

pub const fn case(op: &'static str, item: &'static str, run: fn(&Harness, usize) -> Result<Outcome>) -> Case {
    Case { op, item, run }
}

pub const ALL: &[Case] = &[
    case("reduce_sum", "i32", sum::<i32>),
    case("reduce_sum", "f32", sum::<f32>),
    case("reduce_sum", "f64", sum::<f64>),
    case("argmin", "i32", argmin::<i32>),
    case("argmin", "f32", argmin::<f32>),
    case("inclusive_scan", "i32", |harness, len| scan::<i32>(harness, len, 0, Add)),
    case("inclusive_scan", "f32", |harness, len| scan::<f32>(harness, len, 0, Add)),
    case("inclusive_scan", "i64", |harness, len| scan::<i64>(harness, len, 0, Add)),
    case("adjacent_difference", "i32", adjacent_difference),
    case("select_if/50%", "i32", select_odd),
    case("unique/run8", "i32", unique),
    case("equal/none", "i32", equal),
    case("find_if/none", "i32", |harness, len| find(harness, len, len)),
    case("find_if/at1%", "i32", |harness, len| find(harness, len, len / 100)),
    case("pipeline", "u32", pipeline),
    // The peers have no such rows. They show what order, users' operators and odd addresses cost.
    case("ordered_reduce", "i32", ordered_reduce),
    case("user_operator_scan", "i32", |harness, len| scan(harness, len, 0, op!(|a: i32, b: i32| a + b))),
    case("misaligned_scan", "i32", |harness, len| scan::<i32>(harness, len, 1, Add)),
];

/// Exact for the integers of `inputs::small` and their sums.
fn real<T: Number>(value: T) -> f64 {
    op!(|value: T| value as f64).call((value,))
}

fn total<T: Number>(items: &[T]) -> f64 {
    items.par_iter().map(|&item| real(item)).sum()
}

fn sum<T: Number>(harness: &Harness, len: usize) -> Result<Outcome> {
    let input = inputs::small::<T>(&harness.device, len)?;
    let (timing, result) = harness.measure(Queued, || input.iter().sum())?;
    let per_root = if size_of::<T>() == 4 { 1e-4 } else { 1e-10 };
    let tolerance = if is_float::<T>() { (len as f64).sqrt() * per_root } else { 0.0 };
    harness.outcome(timing, len * size_of::<T>(), || {
        Ok((real(result.get()?) - total(&input.to_vec()?)).abs() <= tolerance)
    })
}

fn ordered_reduce(harness: &Harness, len: usize) -> Result<Outcome> {
    let input = inputs::small::<i32>(&harness.device, len)?;
    let (timing, result) = harness.measure(Queued, || input.iter().reduce(0, op!(|a: i32, b: i32| a + b)))?;
    harness.outcome(timing, 4 * len, || Ok(real(result.get()?) == total(&input.to_vec()?)))
}

fn argmin<T: Number>(harness: &Harness, len: usize) -> Result<Outcome> {
    let input = inputs::small::<T>(&harness.device, len)?;
    let (timing, result) = harness.measure(Queued, || input.iter().argmin())?;
    harness.outcome(timing, len * size_of::<T>(), || {
        let ((index, least), items) = (result.get()?, input.to_vec()?);
        let (before, rest) = items.split_at(index as usize);
        Ok(rest[0] == least
            && before.par_iter().all(|&item| item > least)
            && rest.par_iter().all(|&item| item >= least))
    })
}

/// Both arrays start `offset` items into their buffers.
fn scan<T: Number>(
    harness: &Harness,
    len: usize,
    offset: usize,
    add: impl Op<(T, T), Output = T>,
) -> Result<Outcome> {
    let input = inputs::small::<T>(&harness.device, offset + len)?;
    let mut output = poisoned::<T>(&harness.device, offset + len)?;
    let (timing, ()) = harness.measure(Queued, || {
        input.slice(offset..).inclusive_scan_into(add, &mut *output.slice_mut(offset..)?)
    })?;
    harness.outcome(timing, 2 * len * size_of::<T>(), || {
        let (items, sums) = (&input.to_vec()?[offset..], &output.to_vec()?[offset..]);
        let slack = if is_float::<T>() { (len as f64).sqrt() * 2e-5 } else { 0.0 };
        let step =
            |index: usize| real(sums[index]) - index.checked_sub(1).map_or(0.0, |before| real(sums[before]));
        let steps_hold =
            (0..len).into_par_iter().all(|index| (step(index) - real(items[index])).abs() <= slack);
        Ok(steps_hold && (real(sums[len - 1]) - total(items)).abs() <= 10.0 * slack)
    })
}

fn adjacent_difference(harness: &Harness, len: usize) -> Result<Outcome> {
    let (input, mut output) = (inputs::small::<i32>(&harness.device, len)?, poisoned(&harness.device, len)?);
    let (timing, ()) =
        harness.measure(Queued, || input.iter().adjacent_difference(Subtract).write_into(&mut output))?;
    harness.outcome(timing, 8 * len, || {
        let (items, steps) = (input.to_vec()?, output.to_vec()?);
        Ok(steps[0] == items[0]
            && items.par_windows(2).zip(&steps[1..]).all(|(pair, &step)| step == pair[1] - pair[0]))
    })
}

fn select_odd(harness: &Harness, len: usize) -> Result<Outcome> {
    let (input, mut output) =
        (inputs::bits::<i32>(&harness.device, len, !0)?, poisoned(&harness.device, len)?);
    let (timing, count) =
        harness.measure(Queued, || input.iter().filter(op!(|x: i32| x & 1 == 1)).write_into(&mut output))?;
    let count = count.get()? as usize;
    harness.outcome(timing, 4 * (len + count), || {
        Ok(output.to_vec()?[..count]
            == input.to_vec()?.into_par_iter().filter(|x| x & 1 == 1).collect::<Vec<_>>())
    })
}

fn unique(harness: &Harness, len: usize) -> Result<Outcome> {
    let (input, mut output) = (inputs::runs(&harness.device, len)?, poisoned(&harness.device, len)?);
    let (timing, count) = harness.measure(Queued, || input.iter().unique().write_into(&mut output))?;
    let count = count.get()? as usize;
    harness.outcome(timing, 4 * (len + count), || {
        let mut expected = input.to_vec()?;
        expected.dedup();
        Ok(output.to_vec()?[..count] == expected)
    })
}

fn equal(harness: &Harness, len: usize) -> Result<Outcome> {
    let (a, b) = (
        inputs::bits::<i32>(&harness.device, len, 0x7fff_ffff)?,
        inputs::bits(&harness.device, len, 0x7fff_ffff)?,
    );
    let (timing, equal) = harness.measure(Blocking, || a.iter().equal(&b)?.get())?;
    harness.outcome(timing, 8 * len, || Ok(equal == (a.to_vec()? == b.to_vec()?)))
}

/// The one negative item stands at `position`, if that is within the input.
fn find(harness: &Harness, len: usize, position: usize) -> Result<Outcome> {
    let mut input = inputs::bits::<i32>(&harness.device, len, 0x7fff_ffff)?;
    input.slice_mut(position..len.min(position + 1))?.fill(-1)?;
    let (timing, found) = harness.measure(Blocking, || input.iter().find(op!(|x: i32| x < 0))?.get())?;
    harness.outcome(timing, 4 * position, || Ok(found == (position < len).then_some(position as u64)))
}

/// The wrapping sum of the odd values of 3x + 1.
fn pipeline(harness: &Harness, len: usize) -> Result<Outcome> {
    let input = inputs::bits::<u32>(&harness.device, len, !0)?;
    let (timing, sum) = harness.measure(Blocking, || {
        input.iter().map(op!(|x: u32| 3 * x + 1)).filter(op!(|x: u32| x & 1 == 1)).sum()?.get()
    })?;
    harness.outcome(timing, 4 * len, || {
        let odd =
            input.to_vec()?.into_par_iter().map(|x| x.wrapping_mul(3).wrapping_add(1)).filter(|x| x & 1 == 1);
        Ok(sum == odd.reduce(|| 0, u32::wrapping_add))
    })
}
