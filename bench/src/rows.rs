//! The benchmarks of row-wise top-k, with the cases and inputs of `bench/peers/top_k.cuh`.

use anyhow::{Result, ensure};
use rayon::prelude::*;
use truewarp::Order::Descending;
use truewarp::{Buffer, Device, Number, bf16, f16, op};

use crate::harness::Call::Queued;
use crate::harness::{HEADER, Harness, Mode, Outcome};
use crate::inputs::{mix64, normal_float, poisoned};

#[derive(Clone, Copy, Debug)]
enum Input {
    Normal,
    Ascending,
    Equal,
    /// 4,096 neighbouring floats, which agree in their top 20 bits.
    Clustered,
    /// Mostly `-inf`. About 50 items in a row of 128,256 are finite, so some rows have fewer than k.
    Masked,
}

/// The name of an item type, and the benchmark for it.
type Item = (&'static str, fn(&Harness, Problem) -> Result<Outcome>);

const F32: Item = ("f32", top_k::<f32>);
const F16: Item = ("f16", top_k::<f16>);
const BF16: Item = ("bf16", top_k::<bf16>);

#[derive(Clone, Copy)]
struct Problem {
    rows: usize,
    len: usize,
    k: usize,
    input: Input,
}

/// The top-k cases of `bench/shapes.tsv`, then one shape on hard inputs: item, rows, row length, k and input.
const CASES: &[(Item, usize, usize, usize, Input)] = &[
    (F32, 1, 1_000, 100, Input::Normal),
    (F32, 1, 30_000, 100, Input::Normal),
    (F32, 1, 1_000_000, 100, Input::Normal),
    (F32, 1, 10_000_000, 100, Input::Normal),
    (F32, 1, 151_936, 50, Input::Normal),
    (F32, 64, 151_936, 50, Input::Normal),
    (F16, 256, 128_256, 50, Input::Normal),
    (BF16, 256, 128_256, 50, Input::Normal),
    (F32, 16_384, 256, 8, Input::Normal),
    (F32, 128, 65_536, 2_048, Input::Normal),
    (F32, 1_024, 100_000, 100, Input::Normal),
    (F32, 100_000, 1_000, 5, Input::Normal),
    (F32, 256, 128_256, 50, Input::Normal),
    (F32, 256, 128_256, 50, Input::Ascending),
    (F32, 256, 128_256, 50, Input::Equal),
    (F32, 256, 128_256, 50, Input::Clustered),
    (F32, 256, 128_256, 50, Input::Masked),
];

/// Prints a row for each case whose name contains `only`.
pub fn run(only: &str) -> Result<()> {
    let harness = Harness::new(Device::cuda(0)?, Mode::TimeAndVerify)?;
    eprintln!("{}", harness.device);
    println!("{HEADER}");
    let mut failures = 0;
    for &((item, benchmark), rows, len, k, input) in CASES {
        let op = format!("top_k/{rows}x{len}/k{k}/{input:?}").to_lowercase();
        if format!("{op}:{item}").contains(only) {
            let outcome = benchmark(&harness, Problem { rows, len, k, input })?;
            println!("{}", outcome.row(&op, item, rows * len));
            failures += usize::from(!outcome.correct);
        }
    }
    ensure!(failures == 0, "{failures} results were wrong");
    Ok(())
}

fn scores(device: &Device, Problem { rows, len, input, .. }: Problem) -> truewarp::Result<Buffer<f32>> {
    let (indices, len) = (device.range(0..(rows * len) as u64), len as u64);
    match input {
        Input::Normal => indices.map(op!(|index: u64| normal_float(index) as f32)).collect(),
        Input::Ascending => indices.map(op!(|index: u64| (index % len) as f32)).collect(),
        Input::Equal => device.repeat(1.0, indices.len()).collect(),
        Input::Clustered => {
            indices.map(op!(|index: u64| 1.0 + (mix64(index) % 4096) as f32 * f32::EPSILON)).collect()
        }
        Input::Masked => {
            let score = op!(|index: u64| {
                if mix64(!index) % 2560 == 0 { normal_float(index) as f32 } else { f32::NEG_INFINITY }
            });
            indices.map(score).collect()
        }
    }
}

fn top_k<T: Number>(harness: &Harness, problem: Problem) -> Result<Outcome> {
    let (device, Problem { rows, len, k, .. }) = (&harness.device, problem);
    let items = scores(device, problem)?.iter().cast::<T>().collect()?;
    let (mut values, mut indices) = (poisoned::<T>(device, rows * k)?, poisoned::<u64>(device, rows * k)?);
    let (timing, ()) = harness.measure(Queued, || {
        items.iter().along(&[rows, len], 1).top_k_into(k, Descending, &mut values, &mut indices)
    })?;
    let bytes = items.len() * size_of::<T>() + values.len() * (size_of::<T>() + size_of::<u64>());
    harness.outcome(timing, bytes, || {
        let (items, values) = (items.iter().cast::<f32>().to_vec()?, values.iter().cast::<f32>().to_vec()?);
        let indices = indices.to_vec()?;
        let results = values.par_chunks(k).zip(indices.par_chunks(k));
        Ok(items.par_chunks(len).zip(results).all(|(row, (values, indices))| is_top(row, values, indices)))
    })
}

/// Whether these are the row's largest items in order, with ties to the lower index.
fn is_top(row: &[f32], values: &[f32], indices: &[u64]) -> bool {
    let largest_first = |a: &usize, b: &usize| row[*b].total_cmp(&row[*a]).then(a.cmp(b));
    let mut order: Vec<_> = (0..row.len()).collect();
    order.select_nth_unstable_by(values.len() - 1, largest_first);
    order.truncate(values.len());
    order.sort_unstable_by(largest_first);
    let given = values.iter().copied().zip(indices.iter().copied());
    order.into_iter().map(|index| (row[index], index as u64)).eq(given)
}
