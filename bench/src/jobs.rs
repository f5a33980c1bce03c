//! The steps of everyday jobs. `bench/jobs.py` times the same ones in PyTorch.

use anyhow::Result;
use truewarp::ops::Add;
use truewarp::{Buffer, Device, Number, Op, op};

use crate::cases::{Case, case};
use crate::harness::Call::Queued;
use crate::harness::{Harness, Outcome};
use crate::inputs::{self, is_float, mix64};

macro_rules! scatter_cases {
    ($($type:ident)*) => {
        [$(
            scatter_cases!($type, "256/uniform", 1 << 8, Uniform),
            scatter_cases!($type, "256/hot", 1 << 8, Hot),
            scatter_cases!($type, "16K/uniform", 1 << 14, Uniform),
            scatter_cases!($type, "1M/uniform", 1 << 20, Uniform),
            scatter_cases!($type, "1M/hot", 1 << 20, Hot),
            scatter_cases!($type, "1M/sorted", 1 << 20, Sorted),
            scatter_cases!($type, "64M/uniform", 1 << 26, Uniform),
        )*]
    };
    ($type:ident, $name:literal, $bins:expr, $spread:ident) => {
        case(concat!("scatter_sum/", $name), stringify!($type), |harness, len| {
            scatter_sum::<$type>(harness, len, $bins, Spread::$spread)
        })
    };
}

pub const SCATTERS: &[Case] = &scatter_cases!(i32 i64 f32);

/// A gather through a slice that an operator captures should take as long as `gather`.
pub const GATHERS: &[Case] = &[
    case("gather/uniform", "f32", |harness, len| gather(harness, len, len, Spread::Uniform, false)),
    case("gather_captured/uniform", "f32", |harness, len| gather(harness, len, len, Spread::Uniform, true)),
    case("gather/sorted", "f32", |harness, len| gather(harness, len, len, Spread::Sorted, false)),
    case("gather_captured/sorted", "f32", |harness, len| gather(harness, len, len, Spread::Sorted, true)),
    case("gather/from4K", "f32", |harness, len| gather(harness, len, 1 << 12, Spread::Uniform, false)),
    case("gather_captured/from4K", "f32", |harness, len| {
        gather(harness, len, 1 << 12, Spread::Uniform, true)
    }),
];

/// How indices are spread over the bins.
#[derive(Clone, Copy, PartialEq)]
enum Spread {
    Uniform,
    /// Half go to one of four bins.
    Hot,
    Sorted,
}

fn indices(device: &Device, len: usize, bins: u64, spread: Spread) -> truewarp::Result<Buffer<i32>> {
    let (len, is_hot, is_sorted) = (len as u64, spread == Spread::Hot, spread == Spread::Sorted);
    let index = op!(|position: u64| {
        let draw = mix64(!position);
        let draw = if is_hot && draw >> 63 == 1 { mix64(draw % 4) } else { draw };
        (if is_sorted { position * bins / len } else { draw % bins }) as i32
    });
    device.range(0..len).map(index).collect()
}

fn scatter_sum<T: Number>(harness: &Harness, len: usize, bins: usize, spread: Spread) -> Result<Outcome> {
    let device = &harness.device;
    let (items, indices) = (inputs::small::<T>(device, len)?, indices(device, len, bins as u64, spread)?);
    let mut sums = device.zeros::<T>(bins)?;
    let (timing, ()) = harness.measure_with_reset(
        Queued,
        &mut sums,
        |sums| sums.fill(T::zeroed()),
        |sums| items.iter().scatter_reduce_into(&indices, Add, sums),
    )?;
    harness.outcome(timing, len * (4 + size_of::<T>()), || {
        let (real, mut expected) = (op!(|item: T| item as f64), vec![0.0; bins]);
        for (item, index) in items.to_vec()?.into_iter().zip(indices.to_vec()?) {
            expected[index as usize] += real.call((item,));
        }
        let slack = if is_float::<T>() { (len as f64).sqrt() * 1e-4 } else { 0.0 };
        Ok(sums
            .to_vec()?
            .into_iter()
            .zip(expected)
            .all(|(sum, exact)| (real.call((sum,)) - exact).abs() <= slack))
    })
}

fn gather(
    harness: &Harness,
    len: usize,
    choices: usize,
    spread: Spread,
    is_captured: bool,
) -> Result<Outcome> {
    let device = &harness.device;
    let (items, indices) =
        (inputs::small::<f32>(device, choices)?, indices(device, len, choices as u64, spread)?);
    let mut output = inputs::poisoned(device, len)?;
    let (timing, ()) = harness.measure(Queued, || match is_captured {
        true => indices.iter().map(op!(|index: i32| items[index as usize])).write_into(&mut output),
        false => items.iter().gather(&indices).write_into(&mut output),
    })?;
    harness.outcome(timing, 8 * len + 4 * choices, || {
        let items = items.to_vec()?;
        Ok(indices.to_vec()?.into_iter().map(|index| items[index as usize]).eq(output.to_vec()?))
    })
}
