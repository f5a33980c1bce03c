//! Where compute-sanitizer's lines go, each behind its prefix.
//!
//! CTest takes `== ` before a capital and a small letter for a defect, anywhere in such a line. So only
//! a finding's headline starts that way, and the user's own `a == Max` gets a second space.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::options::Output;
use crate::options::Scope;
use crate::report::{file, printable};

const BANNER: &str = "COMPUTE-SANITIZER";

pub struct Log<'a> {
    options: &'a Output,
    /// The log file, if there is one, and the copy that `--save` keeps.
    files: Vec<(File, &'a Path)>,
    /// The first failure to write one of them.
    outcome: Result<()>,
}

impl<'a> Log<'a> {
    pub fn open(options: &'a Output, scope: &Scope) -> Result<Self> {
        let mut files = Vec::new();
        let copy = options.save.as_deref().filter(|_| !options.xml.0);
        for (option, path) in [("--log-file", options.log_file.as_deref()), ("--save", copy)] {
            if let Some(path) = path {
                files.push((file::create(option, path, scope)?, path));
            }
        }
        Ok(Self { options, files, outcome: Ok(()) })
    }

    pub fn begin(&mut self) {
        self.remark(BANNER);
    }

    /// Prints a line that `--quiet` leaves out.
    pub fn remark(&mut self, line: &str) {
        if !self.options.quiet.0 {
            self.print([line]);
        }
    }

    pub fn print(&mut self, lines: impl IntoIterator<Item = impl AsRef<str>>) {
        let prefixed = |line: &str| {
            let line = printable(line).replace('\n', " ").replace("== ", "==  ");
            format!("{} {line}", self.options.prefix).trim_end().to_owned() + "\n"
        };
        let text: String = lines.into_iter().map(|line| prefixed(line.as_ref())).collect();
        self.write(&text);
    }

    /// CTest shows a failed test's own output but not the log that it asked for, so it gets a second copy
    /// on standard error. That has no prefix, and so is not counted again.
    pub fn tell_ctest(&self, report: impl FnOnce() -> String) {
        let name = self.options.log_file.as_deref().and_then(Path::file_name).unwrap_or_default();
        if name.as_encoded_bytes().starts_with(b"MemoryChecker.") {
            crate::show(&report());
        }
    }

    /// Prints what `--save` kept.
    pub fn replay(&mut self, path: &Path) -> Result<()> {
        let text = String::from_utf8(file::read(path)?).ok().filter(|text| !text.starts_with('<'));
        let is_text = text.as_ref().is_some_and(|text| !text.contains('\0'));
        ensure!(is_text, "only what Truewarp saved without --xml can be read");
        self.write(&text.unwrap_or_default());
        Ok(())
    }

    fn write(&mut self, text: &str) {
        if self.options.log_file.is_none() {
            // A closed pipe must not cost the saved file or the exit status.
            let _ = std::io::stdout().write_all(text.as_bytes());
        }
        for (file, path) in &mut self.files {
            if self.outcome.is_ok() {
                self.outcome = file.write_all(text.as_bytes()).with_context(|| file::cannot_write(path));
            }
        }
    }

    pub fn close(self) -> Result<()> {
        self.outcome
    }
}
