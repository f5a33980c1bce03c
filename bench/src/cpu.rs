//! The CPU device beside rayon, rdst, the standard library's sorts and hashbrown, with the same inputs.

use std::time::Instant;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use rdst::{RadixKey, RadixSort};
use truewarp::{Device, HashSet, Number};

use crate::harness::median;
use crate::inputs;

const LEN: usize = 1 << 24;
const KEYS: usize = 10_000_000;
const RUNS: usize = 15;

pub fn run() -> Result<()> {
    let device = Device::cpu();
    eprintln!("{device}");
    println!("op\ttype\tn\tthreads\tus\tpeer\tpeer_us\tratio");
    sum(&device, |items: &[i32]| items.par_iter().copied().reduce(|| 0, i32::wrapping_add), 0)?;
    sum(&device, |items: &[f32]| items.par_iter().sum(), 0.5)?;
    sorts::<u32>(&device)?;
    sorts::<u64>(&device)?;
    set::<u32>(&device)?;
    set::<u64>(&device)
}

fn microseconds(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let started = Instant::now();
    work()?;
    Ok(started.elapsed().as_secs_f64() * 1e6)
}

/// `threads` are Truewarp's. A peer that can use threads has as many.
fn report<T>(op: &str, len: usize, ours: f64, (peer, theirs): (&str, f64)) {
    let (item, threads) = (std::any::type_name::<T>(), rayon::current_num_threads());
    println!("{op}\t{item}\t{len}\t{threads}\t{ours:.0}\t{peer}\t{theirs:.0}\t{:.2}", theirs / ours);
}

fn sum<T: Number + std::ops::Sub<Output = T>>(
    device: &Device,
    with_rayon: fn(&[T]) -> T,
    tolerance: T,
) -> Result<()> {
    let input = inputs::small::<T>(device, LEN)?;
    let (items, mut ours, mut theirs) = (input.to_vec()?, T::default(), T::default());
    let our_time =
        median(RUNS, &mut || microseconds(|| Ok(input.iter().sum()?.get().map(|sum| ours = sum)?)))?;
    let their_time = median(RUNS, &mut || {
        microseconds(|| {
            theirs = with_rayon(std::hint::black_box(&items));
            Ok(())
        })
    })?;
    ensure!(
        ours - theirs <= tolerance && theirs - ours <= tolerance,
        "the sums differ: {ours:?} and {theirs:?}"
    );
    report::<T>("sum", LEN, our_time, ("par_iter", their_time));
    Ok(())
}

/// A peer's name, and its sort.
type Sort<T> = (&'static str, fn(&mut [T]));

fn sorts<T: Number + Ord + RadixKey>(device: &Device) -> Result<()> {
    let threaded: [Sort<T>; 2] =
        [("par_sort_unstable", |keys| keys.par_sort_unstable()), ("rdst", |keys| keys.radix_sort_unstable())];
    let alone: [Sort<T>; 3] = [
        ("sort", <[T]>::sort),
        ("sort_unstable", <[T]>::sort_unstable),
        ("rdst", |keys| keys.radix_sort_builder().with_parallel(false).with_single_threaded_tuner().sort()),
    ];
    sort(device, &threaded)?;
    rayon::ThreadPoolBuilder::new().num_threads(1).build()?.install(|| sort(device, &alone))
}

/// All sort in place, and the unsorted keys are put back outside the timing.
fn sort<T: Number>(device: &Device, peers: &[Sort<T>]) -> Result<()> {
    let mut ours = inputs::bits::<T>(device, LEN, !0)?;
    let unsorted = ours.to_vec()?;
    let mut theirs = unsorted.clone();
    let our_time = median(RUNS, &mut || {
        ours.copy_from_host(&unsorted)?;
        microseconds(|| Ok(ours.sort()?))
    })?;
    for &(peer, sort) in peers {
        let their_time = median(RUNS, &mut || {
            theirs.copy_from_slice(&unsorted);
            microseconds(|| {
                sort(&mut theirs);
                Ok(())
            })
        })?;
        ensure!(ours.to_vec()? == theirs, "the keys that {peer} sorted differ");
        report::<T>("sort", LEN, our_time, (peer, their_time));
    }
    Ok(())
}

/// Both builds include allocating the table, and hashbrown is told the length and has its default hasher.
fn set<K: Number + Eq + std::hash::Hash>(device: &Device) -> Result<()> {
    let keys = inputs::distinct::<K>(device, KEYS)?;
    let (plain_keys, mut ours, mut theirs) =
        (keys.to_vec()?, HashSet::new(device)?, hashbrown::HashSet::new());
    let our_time = median(RUNS, &mut || microseconds(|| Ok(HashSet::build(&keys).map(|set| ours = set)?)))?;
    let their_time = median(RUNS, &mut || {
        microseconds(|| {
            theirs = plain_keys.iter().copied().collect();
            Ok(())
        })
    })?;
    report::<K>("set_build", KEYS, our_time, ("hashbrown", their_time));

    for (op, probes) in [
        ("set_contains_hit", inputs::present::<K>(device, KEYS)?),
        ("set_contains_miss", inputs::absent(device, KEYS)?),
    ] {
        let (plain_probes, mut answers, mut plain_answers) =
            (probes.to_vec()?, device.zeros(KEYS)?, vec![false; KEYS]);
        let our_time =
            median(RUNS, &mut || microseconds(|| Ok(ours.contains(&probes).write_into(&mut answers)?)))?;
        let their_time = median(RUNS, &mut || {
            microseconds(|| {
                plain_answers
                    .iter_mut()
                    .zip(&plain_probes)
                    .for_each(|(answer, key)| *answer = theirs.contains(key));
                Ok(())
            })
        })?;
        ensure!(answers.to_vec()? == plain_answers, "the answers differ");
        report::<K>(op, KEYS, our_time, ("hashbrown", their_time));
    }
    Ok(())
}
