//! compute-sanitizer's command line.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, ValueEnum, value_parser};

use crate::options::{Gpu, Scope, YesNo};

/// Options that have no meaning here. These take a value.
const IGNORED: [&str; 24] = [
    "check-bulk-copy",
    "check-warpgroup-mma",
    "coredump-behavior",
    "coredump-name",
    "destroy-on-device-error",
    "force-synchronization-limit",
    "injection-path",
    "injection-path32",
    "language",
    "launch-timeout",
    "max-connections",
    "missing-barrier-init-is-fatal",
    "num-cuda-barriers",
    "port",
    "racecheck-continue-on-deadlock",
    "racecheck-deadlock-timeout",
    "racecheck-detect-level",
    "racecheck-memcpy-async",
    "racecheck-num-workers",
    "racecheck-trace-sync",
    "report-device-side-allocation-failure",
    "unused-shared-memory-report-limit",
    // From older releases, and cuda-memcheck.
    "binary-patching",
    "flush-to-disk",
];

/// And these take none.
const IGNORED_SWITCHES: [&str; 13] = [
    "check-cache-control",
    "check-optix",
    "check-optix-leaks",
    "detect-missing-module-unload",
    "force-blocking-launches",
    "generate-coredump",
    "hmm-support",
    "ignore-getprocaddress-notfound",
    "kill",
    "print-session-details",
    "racecheck-indirect-barrier-dependency",
    "save-session-details",
    "support-32bit",
];

const SWITCHES: [&str; 3] = ["quiet", "track_unused_memory", "xml"];

/// Checks a CUDA program on Truewarp's virtual GPU, with compute-sanitizer's options and output
#[derive(Parser)]
#[command(
    name = "compute-sanitizer",
    version = concat!("(Truewarp) ", env!("CARGO_PKG_VERSION")),
    disable_version_flag = true,
    args_override_self = true,
    override_usage = "compute-sanitizer [OPTIONS] [--] PROGRAM [ARGS...]",
    after_help = "The tool's other options are accepted, and have no effect."
)]
pub struct Options {
    /// Whose findings to report
    #[arg(long, default_value = "memcheck")]
    pub tool: Tool,
    /// The exit status on errors; 0 keeps the program's own
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    pub error_exitcode: i32,
    /// Say so when the program fails
    #[arg(long, value_name = "yes|no", default_value = "yes")]
    pub check_exit_code: YesNo,
    /// Fail when the program never uses CUDA
    #[arg(long, value_name = "yes|no", default_value = "yes")]
    pub require_cuda_init: YesNo,
    /// With memcheck, report memory that is never freed
    #[arg(long, value_name = "MODE", default_value = "no")]
    pub leak_check: LeakCheck,
    /// Any amount holds already, since no allocation has a neighbour
    #[arg(long, value_name = "BYTES")]
    pub padding: Option<u64>,
    /// With memcheck, which failed calls to report
    #[arg(long, value_name = "MODE", default_value = "extended")]
    pub report_api_errors: ApiErrors,
    /// With memcheck, which races against cudaMallocAsync and cudaFreeAsync to report
    #[arg(long, value_name = "MODE", default_value = "all")]
    pub track_stream_ordered_races: OrderedRaces,
    /// Report faults in what kernels get from malloc
    #[arg(long, value_name = "yes|no", default_value = "yes")]
    pub check_device_heap: YesNo,
    /// With initcheck, report unwritten memory that is copied to the host
    #[arg(long, value_name = "yes|no", default_value = "yes")]
    pub check_api_memory_access: YesNo,
    /// With initcheck, the memory to check
    #[arg(long, value_name = "SPACE", default_value = "all")]
    pub initcheck_address_space: AddressSpace,
    /// With initcheck, report allocations that are partly never written
    #[arg(long, default_value = "no")]
    pub track_unused_memory: YesNo,
    /// The least percentage of an allocation that is reported as unused
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = value_parser!(u8).range(..=100))]
    pub unused_memory_threshold: u8,
    /// How racecheck words a race
    #[arg(long, value_name = "MODE", default_value = "analysis")]
    pub racecheck_report: RaceReport,
    /// Libraries to load into the program, with commas between
    #[arg(long, value_name = "LIBRARIES", value_delimiter = ',')]
    pub preload_library: Vec<OsString>,
    /// Attaching to a process that already runs is not possible
    #[arg(long, value_parser = ["launch-and-attach"])]
    pub mode: Option<String>,
    /// Print version
    #[arg(long, short = 'v', action = ArgAction::Version)]
    version: (),
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required_unless_present = "read", trailing_var_arg = true)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub scope: Scope,
    #[command(flatten)]
    pub gpu: Gpu,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Print to FILE, in whose name %p is the process's id, %q{NAME} a variable and %% a percent sign
    #[arg(long, value_name = "FILE", value_parser = OsStringValueParser::new().try_map(expand))]
    pub log_file: Option<PathBuf>,
    /// Also keep the findings in FILE, which is named in the same way
    #[arg(long, value_name = "FILE", value_parser = OsStringValueParser::new().try_map(expand))]
    pub save: Option<PathBuf>,
    /// Save as XML, which --suppressions takes
    #[arg(long, default_value = "no")]
    pub xml: YesNo,
    /// Print a file that was saved without --xml, and run nothing
    #[arg(long, value_name = "FILE", conflicts_with = "save")]
    pub read: Option<PathBuf>,
    /// Print at most N findings; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 100)]
    pub print_limit: usize,
    /// The least severe findings to print
    #[arg(long, value_name = "LEVEL", default_value = "warn")]
    pub print_level: Level,
    /// Print only the findings
    #[arg(long, short = 'q', default_value = "no")]
    pub quiet: YesNo,
    /// What each line starts with
    #[arg(long, value_name = "TEXT", default_value = "=========", allow_hyphen_values = true)]
    pub prefix: String,
    /// How functions are named [default: full, unless that is very long]
    #[arg(long, value_name = "MODE")]
    pub demangle: Option<Demangle>,
    /// Which stacks to print
    #[arg(long, value_name = "WHICH", default_value = "yes")]
    pub show_backtrace: Backtrace,
    /// Leave the toolkit's headers out of the host's stacks
    #[arg(long, value_name = "yes|no", default_value = "yes")]
    pub backtrace_short: YesNo,
    /// The most frames of a host stack; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub num_callers_host: usize,
    /// The most frames of a device stack; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub num_callers_device: usize,
    /// Print files without their directories
    #[arg(long, alias = "strip-path", value_name = "yes|no", default_value = "yes")]
    pub strip_paths: YesNo,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Tool {
    Memcheck,
    Racecheck,
    Initcheck,
    Synccheck,
    All,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LeakCheck {
    #[value(aliases = ["yes", "true"])]
    Full,
    #[value(alias = "false")]
    No,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum ApiErrors {
    /// Every failure
    All,
    /// Those that the program never reads
    #[value(aliases = ["yes", "true"])]
    Extended,
    /// The same
    Explicit,
    #[value(alias = "false")]
    No,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum OrderedRaces {
    #[value(aliases = ["yes", "true"])]
    All,
    UseBeforeAlloc,
    UseAfterFree,
    #[value(alias = "false")]
    No,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum AddressSpace {
    Global,
    Shared,
    All,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum RaceReport {
    Hazard,
    Analysis,
    All,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Level {
    Info,
    Warn,
    Error,
    Fatal,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Demangle {
    #[value(aliases = ["yes", "true"])]
    Full,
    Simple,
    #[value(alias = "false")]
    No,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Backtrace {
    #[value(alias = "true")]
    Yes,
    Host,
    Device,
    #[value(alias = "false")]
    No,
}

impl Options {
    pub fn read(arguments: Vec<OsString>) -> Result<Self, clap::Error> {
        let switch = |option: Arg| {
            option.num_args(0..=1).require_equals(true).default_missing_value("yes").value_name("yes|no")
        };
        let ignored = |name: &'static str| Arg::new(name).long(name).hide(true);
        let command = SWITCHES.into_iter().fold(Self::command(), |command, id| command.mut_arg(id, switch));
        let command = command.args(IGNORED.map(ignored)).args(IGNORED_SWITCHES.map(ignored).map(switch));
        let arguments = join_switches(&command, arguments);
        let options = Self::from_arg_matches(&command.no_binary_name(true).try_get_matches_from(arguments)?)?;
        if options.output.xml.0 && options.output.save.is_none() {
            return Err(clap::Error::raw(ErrorKind::MissingRequiredArgument, "--xml needs --save FILE\n"));
        }
        Ok(options)
    }
}

/// Older releases wanted `--xml yes`, and newer ones want `--xml`. This makes the first `--xml=yes`.
fn join_switches(command: &clap::Command, arguments: Vec<OsString>) -> Vec<OsString> {
    let is_switch = |word: &str| {
        let mut switches = command.get_arguments().filter(|option| option.is_require_equals_set());
        word == "-q" || switches.any(|option| option.get_long() == word.strip_prefix("--"))
    };
    let (mut joined, mut rest) = (Vec::new(), arguments.into_iter().peekable());
    while let Some(mut option) = rest.next_if(|word| word.as_bytes().starts_with(b"-") && word != "--") {
        let word = option.to_string_lossy().into_owned();
        let has_value = word.contains('=') || !word.starts_with("--") && word.len() > 2;
        // `yes` and `true` are programs too, and the last word must be one.
        if is_switch(&word)
            && rest.len() > 1
            && let Some(answer) =
                rest.next_if(|next| ["yes", "no", "true", "false"].iter().any(|it| next == it))
        {
            option.extend(["=".into(), answer]);
        }
        joined.push(option);
        joined.extend(rest.next_if(|_| !is_switch(&word) && !has_value));
    }
    joined.extend(rest);
    joined
}

/// Replaces the escapes in a file's name.
fn expand(name: OsString) -> Result<PathBuf, &'static str> {
    let (mut path, mut rest) = (Vec::new(), name.as_bytes());
    loop {
        rest = match rest {
            [] => return Ok(OsString::from_vec(path).into()),
            [b'%', b'p', rest @ ..] => {
                path.extend(std::process::id().to_string().bytes());
                rest
            }
            [b'%', b'q', b'{', rest @ ..] => {
                let end = rest.iter().position(|&byte| byte == b'}').ok_or("a `%q{` is not closed")?;
                path.extend(
                    std::env::var_os(std::ffi::OsStr::from_bytes(&rest[..end]))
                        .unwrap_or_default()
                        .as_bytes(),
                );
                &rest[end + 1..]
            }
            [b'%', byte @ b'%', rest @ ..] | [byte @ (..b'%' | b'&'..), rest @ ..] => {
                path.push(*byte);
                rest
            }
            [b'%', ..] => return Err("a percent sign must start %p, %q{NAME} or %%"),
        };
    }
}
