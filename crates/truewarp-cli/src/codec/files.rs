//! A command's input and output: a file, a pipe or a device.

use std::fs::{self, File};
use std::io::IsTerminal;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use atomic_write_file::AtomicWriteFile;
use same_file::Handle;
use truewarp_ndzip::Error;

/// The name of standard input and standard output.
pub const STANDARD: &str = "-";

pub struct Input {
    handle: Handle,
    /// Known only for a regular file, in which one can seek.
    pub length: Option<u64>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Input> {
        let handle = if path == STANDARD { Handle::stdin() } else { Handle::from_path(path) };
        let handle = handle.with_context(|| format!("cannot open {}", path.display()))?;
        ensure!(!handle.as_file().is_terminal(), "the input is a terminal; name a file, or use a pipe");
        let length = handle.as_file().metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
        Ok(Input { handle, length })
    }

    pub fn file(&self) -> &File {
        self.handle.as_file()
    }
}

pub enum Output {
    /// It takes its name only once it is whole. On Linux it has no name until then, so even a killed
    /// process leaves nothing behind.
    Replacing(AtomicWriteFile),
    /// Standard output, a pipe or a device.
    Direct(Handle),
}

impl Output {
    pub fn create(path: &Path, input: &Input) -> Result<Output> {
        let cannot = || format!("cannot write {}", path.display());
        let existing = match fs::metadata(path) {
            _ if path == STANDARD => Some(Handle::stdout()),
            Ok(_) => Some(File::options().write(true).open(path).and_then(Handle::from_file)),
            Err(_) => None,
        };
        let Some(existing) = existing.transpose().with_context(cannot)? else {
            return AtomicWriteFile::open(path).map(Output::Replacing).with_context(cannot);
        };
        ensure!(
            input.length.is_none() || existing != input.handle,
            "the output is the same file as the input"
        );
        ensure!(!existing.as_file().is_terminal(), "the output is a terminal; name a file, or use a pipe");
        match Handle::stdout() {
            // By any name, such as /dev/stdout, it is written where the shell left it.
            Ok(stdout) if stdout == existing => Ok(Output::Direct(stdout)),
            // Through a link, it is the target that is replaced.
            _ if path.is_file() => fs::canonicalize(path)
                .and_then(AtomicWriteFile::open)
                .map(Output::Replacing)
                .with_context(cannot),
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
                let result = write(file.as_file())?;
                file.commit().map_err(Error::Write)?;
                Ok(result)
            }
        }
    }
}
