//! Truewarp's benchmarks. They use the public API, with the inputs and the timing method of the peers'
//! benchmarks in `bench/peers`.

mod cases;
mod cpu;
mod harness;
mod inputs;
mod timer;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use truewarp::internals::{self, Setting};
use truewarp::{Device, vgpu};

use harness::{Harness, Mode};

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
    /// Time the CPU device beside rayon, as TSV
    BenchCpu,
    /// Time one benchmark under many settings of a policy, and print them fastest first
    Sweep {
        /// The name of a `Policy`
        policy: String,
        /// The case, as `op:type`
        case: String,
        /// The base-2 logarithm of the length
        #[arg(value_parser = clap::value_parser!(u32).range(10..=30))]
        size: u32,
        /// THREADS:REGISTERS:RESIDENT:KNOB, each a comma-separated list of which all combinations are tried
        #[arg(required = true)]
        settings: Vec<String>,
    },
    /// Write the PTX of the benchmarks' kernels to a folder, for `ptxas -v`; needs no GPU
    Ptx {
        /// Where the files go
        folder: PathBuf,
    },
}

fn main() -> Result<()> {
    // SAFETY: no other thread exists yet. First calls are to pay for the whole compilation.
    unsafe { std::env::set_var("CUDA_CACHE_DISABLE", "1") };
    match Command::parse() {
        Command::Bench { sizes, only } => bench(&sizes, &only),
        Command::BenchCpu => cpu::run(),
        Command::Sweep { policy, case, size, settings } => sweep(&policy, &case, 1 << size, &settings),
        Command::Ptx { folder } => write_ptx(&folder),
    }
}

fn bench(sizes: &[u32], only: &str) -> Result<()> {
    let harness = Harness::new(Device::cuda(0)?, Mode::TimeAndVerify)?;
    eprintln!("{}", harness.device);
    println!("{}", harness::HEADER);
    let mut failures = 0;
    for &size in sizes {
        for case in cases::ALL.iter().filter(|case| case.name().contains(only)) {
            let outcome = (case.run)(&harness, 1 << size)?;
            println!("{}", outcome.row(case.op, case.item, 1 << size));
            failures += usize::from(!outcome.correct);
        }
    }
    ensure!(failures == 0, "{failures} results were wrong");
    Ok(())
}

fn sweep(policy: &str, case: &str, len: usize, grids: &[String]) -> Result<()> {
    let case = cases::ALL.iter().find(|known| known.name() == case).with_context(|| {
        format!(
            "no case `{case}`; there are {}",
            cases::ALL.iter().map(cases::Case::name).collect::<Vec<_>>().join(", ")
        )
    })?;
    let harness = Harness::new(Device::cuda(0)?, Mode::Time)?;
    let mut results = Vec::new();
    for grid in grids {
        for setting in
            combinations(grid).with_context(|| format!("`{grid}` is not THREADS:REGISTERS:RESIDENT:KNOB"))?
        {
            internals::override_policy(&harness.device, policy, Some(setting));
            results.push(((case.run)(&harness, len)?.timing, setting));
        }
    }
    results.sort_by(|a, b| a.0.device_us.total_cmp(&b.0.device_us));
    println!("{policy}, {}, {len} items", case.name());
    for (timing, Setting { threads, registers, resident, knob }) in results {
        println!(
            "{:10.2} us  {threads}:{registers}:{resident}:{knob}  first call {:.0} ms",
            timing.device_us, timing.first_ms
        );
    }
    Ok(())
}

fn combinations(grid: &str) -> Result<Vec<Setting>> {
    let lists = grid.split(':').map(|list| list.split(',').map(str::parse).collect::<Result<Vec<u32>, _>>());
    let [threads, registers, resident, knobs] = &lists.collect::<Result<Vec<_>, _>>()?[..] else {
        anyhow::bail!("there must be four lists");
    };
    let mut settings = Vec::new();
    for &threads in threads {
        for &registers in registers {
            for &resident in resident {
                settings.extend(knobs.iter().map(|&knob| Setting { threads, registers, resident, knob }));
            }
        }
    }
    Ok(settings)
}

/// Runs each case on a virtual GPU so small that a short input gets the tuning of a long one.
fn write_ptx(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    for case in cases::ALL {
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
