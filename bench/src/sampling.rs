//! Random numbers, and a row softmax as a user would write it. `bench/jobs.py` times the same in PyTorch.

use anyhow::Result;
use rayon::prelude::*;
use truewarp::kernel::{DevicePtr, Ptr, Tile, TileShape, Val, block};
use truewarp::{Commutative, Device, Number, Slice, Source, View, device, op};

use crate::cases::{Case, case};
use crate::harness::Call::Queued;
use crate::harness::{Harness, Outcome};
use crate::inputs::poisoned;

const SEED: u64 = 1;

macro_rules! drawn {
    ($name:literal, $type:ident, $method:ident $(, $argument:expr)?) => {
        case(concat!("random/", $name), stringify!($type), |harness, len| {
            draw::<$type, _>(harness, |device| device.$method(SEED, $($argument,)? len))
        })
    };
}

macro_rules! softmax {
    ($row:literal, $way:ident) => {
        case(concat!("softmax/", $row, "/", stringify!($way)), "f32", |harness, len| {
            softmax(harness, len, $row, $way)
        })
    };
}

pub const ALL: &[Case] = &[
    drawn!("uniform", f32, random),
    drawn!("normal", f32, random_normal),
    drawn!("uniform", f64, random),
    drawn!("normal", f64, random_normal),
    drawn!("range", i32, random_range, 0..1000),
    drawn!("permutation", u64, permutation),
    softmax!(256, operators),
    softmax!(1024, operators),
    softmax!(4096, operators),
    softmax!(32768, operators),
    softmax!(256, kernel),
    softmax!(1024, kernel),
    softmax!(4096, kernel),
    softmax!(32768, kernel),
];

fn draw<T: Number, S: Source<Item = T>>(
    harness: &Harness,
    view: impl Fn(&Device) -> View<'static, S>,
) -> Result<Outcome> {
    let numbers = view(&harness.device);
    let mut output = poisoned::<T>(&harness.device, numbers.len())?;
    let (timing, ()) = harness.measure(Queued, || numbers.write_into(&mut output))?;
    harness.outcome(timing, output.len() * size_of::<T>(), || {
        Ok(output.to_vec()? == view(&Device::cpu()).to_vec()?)
    })
}

type Softmax = fn(&Slice<f32>, usize, &mut Slice<f32>) -> truewarp::Result<()>;

fn softmax(harness: &Harness, len: usize, row: usize, way: Softmax) -> Result<Outcome> {
    let (device, row) = (&harness.device, row.min(len));
    let (scores, mut shares) = (device.random_normal(SEED, len).collect()?, poisoned(device, len)?);
    let (timing, ()) = harness.measure(Queued, || way(&scores, row, &mut shares))?;
    harness.outcome(timing, 8 * len, || {
        let (scores, shares) = (scores.to_vec()?, shares.to_vec()?);
        Ok(scores.par_chunks(row).zip(shares.par_chunks(row)).all(|(scores, shares)| {
            let powers = scores.iter().map(|&score| f64::from(score).exp());
            let total: f64 = powers.clone().sum();
            powers.zip(shares).all(|(power, &share)| (f64::from(share) * total / power - 1.0).abs() < 1e-5)
        }))
    })
}

/// A row's total is its maximum together with its sum of powers.
fn operators(scores: &Slice<f32>, row: usize, shares: &mut Slice<f32>) -> truewarp::Result<()> {
    let merge = op!(|a: (f32, f32), b: (f32, f32)| {
        let (high, low) = if a.0 < b.0 { (b, a) } else { (a, b) };
        (high.0, low.1.mul_add((low.0 - high.0).exp(), high.1))
    });
    let start = op!(|score: f32| (score.max(f32::MIN), 1.0f32));
    let share = op!(|score: f32, (greatest, sum): (f32, f32)| (score - greatest).exp() * (1.0 / sum));
    scores.iter().along(&[scores.len() / row, row], 1).normalize_into(
        start,
        Commutative(merge),
        share,
        shares,
    )
}

/// One pass, in which a block holds a row. It takes rows whose length is a power of two, from 128 on.
fn kernel(scores: &Slice<f32>, row: usize, shares: &mut Slice<f32>) -> truewarp::Result<()> {
    fn threads(row: u32) -> u32 {
        (row / 16).clamp(32, 1024)
    }

    #[device]
    fn body(row: u32, (scores, len, shares): (Ptr<f32>, Val<u64>, Ptr<f32>)) {
        let shape = TileShape { threads: threads(row), rows: row / (4 * threads(row)), width: 4 };
        let over_row = |items: &[Val<f32>], op: fn(Val<f32>, Val<f32>) -> Val<f32>| {
            let own = items.iter().copied().reduce(op).expect("a thread holds items");
            block::broadcast(block::reduce(own, shape.threads, op))
        };
        let tile = Tile::new(shape, block::index() as u64, len).padded();
        let items = tile.load(scores, true);
        let greatest = over_row(&items, |a, b| a.max(b));
        let powers: Vec<_> = items.iter().map(|&score| (score - greatest).exp()).collect();
        let factor = 1.0 / over_row(&powers, |a, b| a + b);
        tile.store(shares, true, &powers.iter().map(|&power| power * factor).collect::<Vec<_>>());
    }
    let launcher = scores.device().launcher()?;
    type Arguments = (DevicePtr<f32>, u64, DevicePtr<f32>);
    let kernel = launcher.kernel::<Arguments, _>("softmax", threads(row as u32), row as u32, body)?;
    let arguments = (launcher.reads(&scores.iter())?, scores.len() as u64, launcher.overwrites(shares)?);
    // SAFETY: each block reads and writes one whole row, of buffers that are aligned for packs.
    unsafe { kernel.launch(scores.len() / row, arguments) }
}
