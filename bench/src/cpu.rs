//! The CPU device beside rayon, on the same threads and the same inputs.

use std::time::Instant;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use truewarp::{Device, Number, SortKey};

use crate::harness::median;
use crate::inputs;

const LEN: usize = 1 << 24;
const RUNS: usize = 15;

pub fn run() -> Result<()> {
    let device = Device::cpu();
    eprintln!("{device}");
    println!("op\ttype\tn\tus\trayon_us\tratio");
    sum(&device, |items: &[i32]| items.par_iter().copied().reduce(|| 0, i32::wrapping_add), 0)?;
    sum(&device, |items: &[f32]| items.par_iter().sum(), 0.5)?;
    sort::<u32>(&device)?;
    sort::<u64>(&device)
}

fn microseconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let started = Instant::now();
    work()?;
    Ok(started.elapsed().as_secs_f64() * 1e6)
}

fn report<T>(op: &str, ours: f64, rayon: f64) {
    println!("{op}\t{}\t{LEN}\t{ours:.0}\t{rayon:.0}\t{:.2}", std::any::type_name::<T>(), rayon / ours);
}

fn sum<T: Number + std::ops::Sub<Output = T>>(
    device: &Device,
    with_rayon: fn(&[T]) -> T,
    tolerance: T,
) -> Result<()> {
    let input = inputs::small::<T>(device, LEN)?;
    let (items, mut ours, mut theirs) = (input.to_vec()?, T::default(), T::default());
    let our_time = median(RUNS, || microseconds(|| Ok(input.iter().sum()?.get().map(|sum| ours = sum)?)))?;
    let their_time = median(RUNS, || {
        microseconds(|| {
            theirs = with_rayon(std::hint::black_box(&items));
            Ok(())
        })
    })?;
    ensure!(
        ours - theirs <= tolerance && theirs - ours <= tolerance,
        "the sums differ: {ours:?} and {theirs:?}"
    );
    report::<T>("sum", our_time, their_time);
    Ok(())
}

/// Both sort in place, and the unsorted keys are put back outside the timing.
fn sort<T: Number + SortKey + Ord>(device: &Device) -> Result<()> {
    let mut ours = inputs::bits::<T>(device, LEN, !0)?;
    let unsorted = ours.to_vec()?;
    let mut theirs = unsorted.clone();
    let our_time = median(RUNS, || {
        ours.copy_from_host(&unsorted)?;
        microseconds(|| Ok(ours.sort()?))
    })?;
    let their_time = median(RUNS, || {
        theirs.copy_from_slice(&unsorted);
        microseconds(|| {
            theirs.par_sort_unstable();
            Ok(())
        })
    })?;
    ensure!(ours.to_vec()? == theirs, "the sorted keys differ");
    report::<T>("sort", our_time, their_time);
    Ok(())
}
