//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};

/// Finds the bugs in CUDA programs, with no GPU
#[derive(Parser)]
#[command(name = "truewarp", version)]
pub struct Options {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a program and its children on a virtual GPU, with every check on
    #[command(after_help = CHECK_STATUS, override_usage = "truewarp check [OPTIONS] [--] PROGRAM [ARGS...]")]
    Check(Check),
    /// Run a build (nvcc, make, CMake) so that what it makes can be checked
    #[command(after_help = BUILD_ADVICE, override_usage = "truewarp build [OPTIONS] [--] COMMAND [ARGS...]")]
    Build(Build),
}

const CHECK_STATUS: &str = "Exit status: 1 on errors, 125 if the program could not be fully checked, and \
                            otherwise the program's own.";
const BUILD_ADVICE: &str = "Start from a clean tree. With CMake, run both the configure step and the build \
                            under this command.";

#[derive(Args)]
pub struct Check {
    /// Also write the findings to FILE as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Fail on warnings too
    #[arg(long)]
    pub strict: bool,
    /// What to make of device memory that is never freed
    #[arg(long, value_name = "MODE", default_value = "warn")]
    pub leak_check: LeakCheck,
    /// The exit status on errors; 0 keeps the program's own
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub error_exitcode: u8,
    /// The card whose limits apply, such as 80, 8.0 or sm_80
    #[arg(long, value_name = "CC", default_value = "90", value_parser = compute_capability)]
    pub arch: u32,
    /// Chooses how blocks and warps interleave; the same seed gives the same findings
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Run the program N times, with consecutive seeds, and merge the findings
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    pub schedules: u32,
    /// The most threads that one launch may use, or 0 for one on each core; findings do not depend on it
    #[arg(long, short, value_name = "N", default_value_t = 0)]
    pub jobs: usize,
    /// The warp instructions that one launch may run before it counts as hung
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub instruction_budget: Option<u64>,
    /// More flags for compiling a .cu file, split as a shell would
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    pub nvcc_flags: Vec<String>,
    /// The program and its arguments. A .cu file is compiled first, with the nvcc on PATH
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LeakCheck {
    /// Say nothing
    No,
    /// A warning
    Warn,
    /// An error
    Full,
}

#[derive(Args)]
pub struct Build {
    /// The architecture to add PTX for
    #[arg(long, value_name = "CC", default_value = "90", value_parser = compute_capability)]
    pub arch: u32,
    /// Add no architecture, for a build that already keeps the PTX it needs
    #[arg(long, conflicts_with = "arch")]
    pub keep_arch: bool,
    /// The build command and its arguments
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

const CARDS: [u32; 12] = [75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121];

fn compute_capability(text: &str) -> Result<u32, String> {
    let number = text.strip_prefix("sm_").or(text.strip_prefix("compute_")).unwrap_or(text);
    let spells = |card: &u32| number == card.to_string() || number == format!("{}.{}", card / 10, card % 10);
    CARDS.into_iter().find(spells).ok_or_else(|| format!("the known compute capabilities are {CARDS:?}"))
}
