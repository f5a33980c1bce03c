//! Creates the file of a report, and reads the files that the user gives.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::options::Scope;

const MAX_INPUT_BYTES: u64 = 16 << 20;

/// Call this before the run, so that a bad path fails at once and an old report never passes for a new one.
///
/// `--json ./app input`, with the file's name forgotten, must not wipe out the program.
pub fn create(option: &str, path: &Path, scope: &Scope) -> Result<File> {
    if path.is_file() {
        let mut start = Vec::new();
        File::open(path)
            .and_then(|old| old.take(4).read_to_end(&mut start))
            .with_context(|| cannot_write(path))?;
        let is_program = start == b"\x7fELF" || start.starts_with(b"#!") || is_source(path);
        let mut inputs = scope.suppressions.iter().chain(&scope.baseline);
        let is_input = inputs.any(|input| input.canonicalize().ok() == path.canonicalize().ok());
        let shown = path.display();
        ensure!(
            !is_program && !is_input,
            "{option} needs the name of a report, and would overwrite `{shown}`"
        );
    }
    File::create(path).with_context(|| cannot_write(path))
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write `{}`", path.display())
}

pub fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "cu")
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_INPUT_BYTES,
        "it is larger than the limit of {} MiB",
        MAX_INPUT_BYTES >> 20
    );
    Ok(bytes)
}
