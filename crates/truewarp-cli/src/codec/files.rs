//! A command's input and output: a file, a pipe or a device.

use std::fs::{self, File};
use std::io::{IsTerminal, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use same_file::Handle;
use truewarp_ndzip::{Error, formats};

use crate::replacement::Replacement;

/// The name of standard input and standard output.
pub const STANDARD: &str = "-";

pub struct Input {
    handle: Handle,
    /// Known only for a regular file, in which one can seek.
    pub length: Option<u64>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Input> {
        let handle = if path.as_os_str() == STANDARD { Handle::stdin() } else { Handle::from_path(path) };
        let handle = handle.with_context(|| format!("cannot open {}", path.display()))?;
        ensure!(!handle.as_file().is_terminal(), "the input is a terminal; name a file, or use a pipe");
        ensure!(
            !path.is_dir() || path.as_os_str() == STANDARD,
            "{} is a directory; name a file",
            path.display()
        );
        let length = handle.as_file().metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
        Ok(Input { handle, length })
    }

    pub fn file(&self) -> &File {
        self.handle.as_file()
    }

    /// What a regular file is, if it starts as a known format does. This moves its position.
    pub fn format(&self) -> Option<&'static str> {
        let mut start = [0; formats::SIGNATURE_BYTES];
        self.file().rewind().and_then(|()| self.file().read_exact(&mut start)).ok()?;
        formats::describe(&start)
    }
}

pub enum Output {
    Replacing(Replacement),
    /// Standard output, a pipe or a device.
    Direct(Handle),
}

impl Output {
    pub fn create(path: &Path, input: &Input) -> Result<Output> {
        let cannot = || format!("cannot write {}", path.display());
        let source = input.file().metadata().ok().filter(fs::Metadata::is_file);
        let replace =
            || Replacement::create(path, source.as_ref()).map(Output::Replacing).with_context(cannot);
        // A read-only input gives a read-only output, which the same command may replace.
        let is_read_only = source.as_ref().is_some_and(|source| source.permissions().readonly());
        let existing = match fs::metadata(path) {
            _ if path.as_os_str() == STANDARD => Handle::stdout(),
            Ok(old) if old.is_file() && is_read_only => Handle::from_path(path),
            Ok(old) if !old.is_dir() => File::options().write(true).open(path).and_then(Handle::from_file),
            _ => return replace(),
        };
        let existing = existing.with_context(cannot)?;
        ensure!(
            input.length.is_none() || existing != input.handle,
            "the output is the same file as the input"
        );
        ensure!(!existing.as_file().is_terminal(), "the output is a terminal; name a file, or use a pipe");
        match Handle::stdout() {
            // By any name, such as /dev/stdout, it is written where the shell left it.
            Ok(stdout) if stdout == existing => Ok(Output::Direct(stdout)),
            _ if path.is_file() => replace(),
            _ => Ok(Output::Direct(existing)),
        }
    }

    pub fn can_seek(&self) -> bool {
        matches!(self, Output::Replacing(_))
    }

    /// Keeps what `write` writes only if it succeeds, as far as it can be taken back.
    pub fn write_with<T>(self, write: impl FnOnce(&File) -> Result<T>) -> Result<T> {
        match self {
            Output::Direct(handle) => write(handle.as_file()),
            Output::Replacing(file) => {
                let result = write(file.file())?;
                file.commit().map_err(Error::Write)?;
                Ok(result)
            }
        }
    }
}
