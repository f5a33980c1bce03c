//! Truewarp's chores. Each is a command of the benchmark program, built for release.

use std::process::{Command, ExitCode};

const USAGE: &str = "\
Usage: cargo xtask COMMAND [ARGUMENTS]    (each takes --help)

  bench         Time and verify the algorithms on GPU 0, as TSV
  bench-tables  Time and verify the hash tables and sketches on GPU 0, as TSV
  bench-rows    Time and verify row-wise top-k on GPU 0, as TSV
  bench-cpu     Time the CPU device beside rayon, rdst, std and hashbrown, as TSV
  sweep         Time one benchmark under many settings of a policy
  tune          Search for the fastest tile shapes on GPU 0, and write them to the library's source
  ptx           Write the PTX of the benchmarks' kernels to a folder; needs no GPU";

fn main() -> std::io::Result<ExitCode> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    if arguments.first().is_none_or(|command| command == "--help" || command == "-h") {
        println!("{USAGE}");
        return Ok(ExitCode::SUCCESS);
    }
    let status = Command::new(env!("CARGO"))
        .args(["run", "--release", "--package", "truewarp-bench", "--"])
        .args(arguments)
        .status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
