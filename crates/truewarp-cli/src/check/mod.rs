//! `truewarp check`: runs a program once for each schedule, and reaches a verdict.

mod events;
mod linkage;
mod tally;

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};
use truewarp_protocol::{Gap, Settings};

use crate::process::{Supervisor, is_running, shell_status};
use crate::report::{Outcome, json, text};
use crate::{NOT_CHECKED, build, install, options, show};
use events::Events;
use linkage::Linkage;
use tally::Tally;

/// The status with which the loader ends a program that lacks a symbol.
const LOADER_FAILED: i32 = 127;

pub fn run(options: &options::Check) -> Result<u8> {
    // Created first, so that a bad path fails at once and an old report never passes for this run's.
    let report = options.json.as_deref().map(create_report).transpose()?;

    let mut check = Check { options, supervisor: Supervisor::new()?, tally: Tally::new(options) };
    if let Err(error) = check.run_schedules() {
        check.tally.add_gap(Gap { reason: format!("{error:#}"), remedy: String::new() });
    }
    let mut outcome = check.tally.outcome;
    outcome.exit_status = exit_status(&outcome, options, check.supervisor.interruption);
    show(&text::summary(&outcome));
    if let Some((file, path)) = report.zip(options.json.as_ref()) {
        json::write(file, &outcome).with_context(|| cannot_write(path))?;
    }
    Ok(outcome.exit_status)
}

/// `--json ./app input`, with the file's name forgotten, must not wipe out the program.
fn create_report(path: &Path) -> Result<File> {
    let mut start = Vec::new();
    if path.is_file() {
        File::open(path)
            .and_then(|old| old.take(4).read_to_end(&mut start))
            .with_context(|| cannot_write(path))?;
    }
    let is_program = start == b"\x7fELF" || start.starts_with(b"#!") || is_source(path);
    ensure!(!is_program, "--json needs the name of a report, and would overwrite `{}`", path.display());
    File::create(path).with_context(|| cannot_write(path))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write `{}`", path.display())
}

fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "cu")
}

fn exit_status(outcome: &Outcome, options: &options::Check, interruption: Option<i32>) -> u8 {
    match interruption {
        _ if outcome.has_failed() && options.error_exitcode != 0 => options.error_exitcode,
        Some(signal) => 128 + signal as u8,
        None if !outcome.gaps.is_empty() => NOT_CHECKED,
        None => outcome.program_status.map_or(NOT_CHECKED, shell_status),
    }
}

struct Check<'a> {
    options: &'a options::Check,
    supervisor: Supervisor,
    tally: Tally<'a>,
}

impl Check<'_> {
    fn run_schedules(&mut self) -> Result<()> {
        let scratch = tempfile::Builder::new().prefix("truewarp-").tempdir();
        let scratch = scratch.context("cannot create a temporary directory")?;
        let program = self.program(scratch.path())?;
        let linkage = Linkage::of(&program);
        if linkage.has_static_runtime() {
            self.tally.add_gap(Gap::static_runtime(&self.options.command[0].to_string_lossy()));
            return Ok(());
        }
        let preload = install::preload()?;
        for schedule in 0..self.options.schedules {
            let settings = Settings {
                events: scratch.path().join(format!("events.{schedule}")),
                seed: self.options.seed.wrapping_add(schedule.into()),
                compute_capability: self.options.arch,
                instruction_budget: self.options.instruction_budget,
                jobs: self.options.jobs,
                ..Settings::default()
            };
            let status = self.run_once(&program, &preload, &settings)?;
            if status.code() == Some(LOADER_FAILED) {
                linkage.unknown_calls().into_iter().for_each(|gap| self.tally.add_gap(gap));
            }
            self.tally.end_run(status, self.supervisor.interruption);
            if !self.tally.outcome.gaps.is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn program(&mut self, scratch: &Path) -> Result<PathBuf> {
        let named = Path::new(&self.options.command[0]);
        if is_source(named) {
            return build::compile(named, scratch, self.options, &mut self.supervisor);
        }
        ensure!(self.options.nvcc_flags.is_empty(), "--nvcc-flags applies only to a .cu file");
        let is_unreachable = named.is_file() && !named.as_os_str().as_encoded_bytes().contains(&b'/');
        ensure!(
            !is_unreachable || which::which(named).is_ok(),
            "`{0}` is not on PATH; to check the file here, write `./{0}`",
            named.display()
        );
        Ok(named.into())
    }

    fn run_once(&mut self, program: &Path, preload: &OsString, settings: &Settings) -> Result<ExitStatus> {
        let mut events = Events::create(&settings.events)?;
        let mut command = Command::new(program);
        command.args(&self.options.command[1..]);
        command.env("LD_PRELOAD", preload).env(Settings::VARIABLE, serde_json::to_string(settings)?);
        // AddressSanitizer otherwise refuses to start behind another preloaded library.
        let mut sanitizer = OsString::from("verify_asan_link_order=0:");
        sanitizer.extend(std::env::var_os("ASAN_OPTIONS"));
        command.env("ASAN_OPTIONS", sanitizer);

        let Self { supervisor, tally, .. } = self;
        tally.begin_run(settings.seed);
        let status = supervisor.run(&mut command, || events.drain(|record| tally.add(record)))?;
        events.drain(|record| tally.add(record))?;

        // A child left in the background may yet have a bug.
        let mut is_announced = false;
        while supervisor.interruption.is_none() {
            let Some(process) = tally.processes().find(|&process| is_running(process)) else { break };
            if !std::mem::replace(&mut is_announced, true) {
                show(&format!("truewarp: waiting for process {process}, which still uses the GPU\n"));
            }
            supervisor.pause();
            events.drain(|record| tally.add(record))?;
        }
        events.finish(|record| tally.add(record))?;
        Ok(status)
    }
}
