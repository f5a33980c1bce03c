//! Follows the file that the checked processes append to.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result};
use truewarp_protocol::Record;

pub struct Events {
    reader: BufReader<File>,
    /// A line whose end has not been written yet.
    line: Vec<u8>,
    is_damaged: bool,
}

impl Events {
    pub fn create(path: &Path) -> Result<Self> {
        let file = File::create_new(path).with_context(|| format!("cannot create `{}`", path.display()))?;
        Ok(Self { reader: BufReader::new(file), line: Vec::new(), is_damaged: false })
    }

    /// Hands over the whole lines that have arrived.
    pub fn drain(&mut self, mut take: impl FnMut(Record) -> Result<()>) -> Result<()> {
        while self.reader.read_until(b'\n', &mut self.line)? > 0 && self.line.ends_with(b"\n") {
            match serde_json::from_slice(&self.line) {
                Ok(record) => take(record)?,
                Err(_) => self.is_damaged = true,
            }
            self.line.clear();
        }
        Ok(())
    }

    /// Hands over the rest, and fails if anything was lost.
    pub fn finish(mut self, take: impl FnMut(Record) -> Result<()>) -> Result<()> {
        self.drain(take)?;
        let is_whole = !self.is_damaged && self.line.is_empty();
        anyhow::ensure!(
            is_whole,
            "a message from the program was cut short; is the temporary directory full?"
        );
        Ok(())
    }
}
