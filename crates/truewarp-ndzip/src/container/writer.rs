use std::io::{ErrorKind, Write};

use super::{Header, OFFSET_BYTES};
use crate::{Error, Result, Sizes, memory};

/// Lays out a container: the header, each chunk's frame and stream, and the index.
pub struct Writer<'a, W> {
    header: &'a Header,
    output: W,
    written: u64,
    index: Vec<u8>,
}

impl<'a, W: Write> Writer<'a, W> {
    pub fn new(header: &'a Header, output: W) -> Result<Self> {
        let mut writer = Writer { header, output, written: 0, index: Vec::new() };
        writer.write(header.bytes()).map(|()| writer)
    }

    /// Adds the stream of the next chunk.
    pub fn push(&mut self, stream: &[u8]) -> Result<()> {
        let checksum = self.header.checksum(self.index.len() / OFFSET_BYTES, stream);
        memory::reserve(&mut self.index, OFFSET_BYTES)?;
        self.index.extend(self.written.to_le_bytes());
        self.write(bytemuck::bytes_of(&[stream.len() as u32, checksum]))?;
        self.write(stream)
    }

    pub fn finish(mut self) -> Result<Sizes> {
        let index = std::mem::take(&mut self.index);
        self.write(&index)?;
        self.output.flush().map_err(Error::Write)?;
        Ok(Sizes { raw: self.header.array.bytes()? as u64, compressed: self.written })
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.written += bytes.len() as u64;
        self.output.write_all(bytes).map_err(|error| match error.kind() {
            ErrorKind::OutOfMemory => Error::out_of_memory(self.written as usize),
            _ => Error::Write(error),
        })
    }
}
