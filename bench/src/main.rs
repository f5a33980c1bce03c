//! Truewarp's benchmarks. They use the public API, with the inputs and the timing method of the peers'
//! benchmarks in `bench/peers`.

mod cases;
mod cpu;
mod harness;
mod inputs;
mod jobs;
mod ordering;
mod rows;
mod sampling;
mod sketches;
mod streaming;
mod sweep;
mod tables;
mod timer;
mod tune;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use truewarp::{Device, internals, vgpu};

use cases::Case;
use harness::{Harness, Mode};

/// The cases of `bench`.
const ALGORITHMS: &[&[Case]] =
    &[cases::ALL, ordering::ALL, streaming::ALL, jobs::SCATTERS, jobs::GATHERS, sampling::ALL];

/// The cases of `bench-tables`.
const CONTAINERS: &[&[Case]] = &[tables::ALL, sketches::ALL];

/// The lengths that the benchmarks' inputs are made for.
const LENGTHS: std::ops::RangeInclusive<i64> = 1 << 10..=1 << 30;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    /// Time and verify the algorithms on GPU 0, as TSV
    Bench {
        /// Base-2 logarithms of the lengths
        #[arg(default_values_t = [16, 20, 24, 28], value_parser = clap::value_parser!(u32).range(10..=30))]
        sizes: Vec<u32>,
        /// Run only the cases whose name contains this
        #[arg(long, default_value = "")]
        only: String,
    },
    /// Time and verify the hash tables and sketches on GPU 0, as TSV
    BenchTables {
        /// The number of keys
        #[arg(long, default_value_t = 100_000_000, value_parser = clap::value_parser!(u32).range(LENGTHS))]
        len: u32,
        /// Run only the cases whose name contains this
        #[arg(long, default_value = "")]
        only: String,
    },
    /// Time and verify row-wise top-k on GPU 0, as TSV
    BenchRows {
        /// Run only the cases whose name contains this
        #[arg(long, default_value = "")]
        only: String,
    },
    /// Time the CPU device beside rayon, rdst, std and hashbrown, as TSV
    BenchCpu,
    /// Time one benchmark under many settings of a policy, and print them fastest first
    Sweep {
        /// The name of a `Policy`
        policy: String,
        /// The case, as `op:type`
        case: String,
        /// The length, or its base-2 logarithm
        #[arg(value_parser = length)]
        len: usize,
        /// THREADS:REGISTERS:RESIDENT:PARAMETER, each a comma-separated list of which all combinations are tried
        #[arg(required = true)]
        settings: Vec<String>,
    },
    /// Search for the fastest tile shapes on GPU 0, and write them to the library's source
    Tune(tune::Options),
    /// Write the PTX of the benchmarks' kernels to a folder, for `ptxas -v`; needs no GPU
    Ptx {
        /// Where the files go
        folder: PathBuf,
        /// Take only the cases whose name contains this
        #[arg(long, default_value = "")]
        only: String,
    },
}

fn main() -> Result<()> {
    // SAFETY: no other thread exists yet. First calls are to pay for the whole compilation.
    unsafe { std::env::set_var("CUDA_CACHE_DISABLE", "1") };
    match Command::parse() {
        Command::Bench { sizes, only } => bench(ALGORITHMS, sizes.iter().map(|size| 1 << size), &only),
        Command::BenchTables { len, only } => bench(CONTAINERS, [len as usize], &only),
        Command::BenchRows { only } => rows::run(&only),
        Command::BenchCpu => cpu::run(),
        Command::Sweep { policy, case, len, settings } => sweep::run(&policy, &case, len, &settings),
        Command::Tune(options) => tune::run(&options),
        Command::Ptx { folder, only } => write_ptx(&folder, &only),
    }
}

fn length(text: &str) -> Result<usize> {
    let number: i64 = text.parse()?;
    let len = if (0..=30).contains(&number) { 1 << number } else { number };
    ensure!(LENGTHS.contains(&len), "a length lies in {LENGTHS:?}");
    Ok(len as usize)
}

fn every_case() -> impl Iterator<Item = &'static Case> {
    ALGORITHMS.iter().chain(CONTAINERS).copied().flatten()
}

fn bench(groups: &[&[Case]], lengths: impl IntoIterator<Item = usize>, only: &str) -> Result<()> {
    let harness = Harness::new(Device::cuda(0)?, Mode::TimeAndVerify)?;
    eprintln!("{}", harness.device);
    println!("{}", harness::HEADER);
    let mut failures = 0;
    for len in lengths {
        for case in groups.iter().copied().flatten().filter(|case| case.name().contains(only)) {
            let outcome = (case.run)(&harness, len)?;
            println!("{}", outcome.row(case.op, case.item, len));
            failures += usize::from(!outcome.correct);
        }
    }
    ensure!(failures == 0, "{failures} results were wrong");
    Ok(())
}

/// Runs each case on a virtual GPU so small that a short input gets the tuning of a long one.
fn write_ptx(folder: &Path, only: &str) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    for case in every_case().filter(|case| case.name().contains(only)) {
        let mut config = vgpu::Config::default();
        config.multiprocessors = 1;
        let device = Device::virtual_gpu_with(config)?;
        let (sender, kernels) = std::sync::mpsc::channel();
        // SAFETY: the text is given back unchanged.
        unsafe {
            internals::intercept_ptx(&device, move |name, ptx| {
                _ = sender.send((name.to_owned(), ptx.to_owned()));
                ptx.to_owned()
            });
        }
        let outcome = (case.run)(&Harness::new(device, Mode::Verify)?, 1 << 19);
        for (number, (kernel, ptx)) in kernels.try_iter().enumerate() {
            let case = case.name().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            std::fs::write(folder.join(format!("{case}.{number}.{kernel}.ptx")), ptx)?;
        }
        ensure!(outcome.with_context(|| case.name())?.correct, "{} gave a wrong result", case.name());
    }
    Ok(())
}
