//! The files of ndzip's own tool.

mod pieces;

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};

use truewarp::Device;

use crate::bytes::{Coder, append, append_up_to, is_at_end};
use crate::grid::Grid;
use crate::{Error, Result, Sizes, ValueType, memory};

const PIECE_BYTES: usize = 32 << 20;
const BLOCK_BYTES: usize = 1 << 20;
const STREAM: &str = "with this type and shape, its last stream";

/// The layout of a file of ndzip's own tool: one or more chunks of one type and shape, each coded as a
/// stream, with nothing around or between them. The values are little-endian, in C order.
///
/// A chunk of more than 32 MiB is coded in pieces, so memory does not grow with the shape. The pieces lie
/// all over its values and its stream. So the plain calls keep both in temporary files, and the
/// `_seekable` ones need that only for the border of a chunk being compressed.
///
/// After an error the output has the chunks before the bad one, and perhaps a part of that.
#[derive(Clone, Copy, Debug)]
pub struct ChunkedFile {
    grid: Grid,
    piece_bytes: usize,
}

impl ChunkedFile {
    /// Chunks of 1 to 3 axes, slowest first.
    pub fn new(value_type: ValueType, shape: &[usize]) -> Result<ChunkedFile> {
        match Grid::new(value_type, shape)? {
            grid if grid.values() > 0 => Ok(ChunkedFile { grid, piece_bytes: PIECE_BYTES }),
            _ => Err(Error::Shape(format!("a chunk of the shape {shape:?} has no values"))),
        }
    }

    /// Holds at most this many bytes of values at a time, or one cube's if that is more.
    #[must_use]
    pub fn in_pieces_of(self, bytes: usize) -> ChunkedFile {
        ChunkedFile { piece_bytes: bytes, ..self }
    }

    /// Writes the streams of the chunks in `input`.
    pub fn compress(&self, device: &Device, input: impl Read, output: impl Write) -> Result<Sizes> {
        let (grid, mut values) = (&self.grid, Vec::new());
        self.each_chunk(device, input, output, |coder, input, output| {
            if grid.bytes() > self.piece_bytes {
                let work = |input: &mut File, output: &mut File| self.compress_pieces(coder, input, output);
                return through_files(input.take(grid.bytes() as u64), output, work);
            }
            values.clear();
            self.require_whole_chunk(append_up_to(input, grid.bytes(), &mut values)? as u64)?;
            let stream = coder.encode(grid, &values)?;
            output.write_all(stream).map_err(Error::Write)?;
            Ok(stream.len())
        })
    }

    /// Writes the values of the streams in `input`.
    pub fn decompress(&self, device: &Device, input: impl Read, output: impl Write) -> Result<Sizes> {
        let (grid, mut stream) = (&self.grid, Vec::new());
        self.each_chunk(device, input, output, |coder, input, output| {
            let rest = self.read_header(&mut *input, &mut stream)? - stream.len();
            if grid.bytes() > self.piece_bytes {
                let work = |input: &mut File, output: &mut File| self.decompress_pieces(coder, input, output);
                return through_files(stream.chain(input.take(rest as u64)), output, work);
            }
            append(input, rest, &mut stream, STREAM)?;
            output.write_all(coder.decode(grid, &stream)?).map_err(Error::Write)?;
            Ok(stream.len())
        })
    }

    /// As [`compress`](Self::compress). `output` must write where it is told, and so not be opened to append.
    pub fn compress_seekable(
        &self,
        device: &Device,
        input: impl Read + Seek,
        output: impl Write + Seek,
    ) -> Result<Sizes> {
        if self.grid.bytes() <= self.piece_bytes {
            return self.compress(device, input, output);
        }
        self.each_chunk(device, input, output, |coder, input, output| {
            self.compress_pieces(coder, input, output)
        })
    }

    /// As [`decompress`](Self::decompress), with the same condition on `output`.
    pub fn decompress_seekable(
        &self,
        device: &Device,
        input: impl Read + Seek,
        output: impl Write + Seek,
    ) -> Result<Sizes> {
        if self.grid.bytes() <= self.piece_bytes {
            return self.decompress(device, input, output);
        }
        self.each_chunk(device, input, output, |coder, input, output| {
            self.decompress_pieces(coder, input, output)
        })
    }

    /// `code` does one chunk, and gives the bytes of its stream.
    fn each_chunk<R: Read, W: Write>(
        &self,
        device: &Device,
        input: R,
        mut output: W,
        mut code: impl FnMut(&mut Coder, &mut BufReader<R>, &mut W) -> Result<usize>,
    ) -> Result<Sizes> {
        let (mut coder, mut input, mut sizes) = (Coder::new(device), BufReader::new(input), Sizes::default());
        if is_at_end(&mut input)? {
            return Err(Error::Truncated("it is empty".into()));
        }
        while !is_at_end(&mut input)? {
            sizes.compressed += code(&mut coder, &mut input, &mut output)? as u64;
            sizes.raw += self.grid.bytes() as u64;
        }
        output.flush().map_err(Error::Write)?;
        Ok(sizes)
    }

    fn require_whole_chunk(&self, left: u64) -> Result<()> {
        match self.grid.bytes() as u64 {
            bytes if bytes <= left => Ok(()),
            bytes => Err(Error::Shape(format!(
                "the input is not a whole number of chunks: with this type and shape each takes {bytes} \
                 bytes, and the last has {left}"
            ))),
        }
    }

    /// Reads and checks a stream's header, and gives the bytes of the whole stream.
    fn read_header(&self, input: impl Read, header: &mut Vec<u8>) -> Result<usize> {
        header.clear();
        append(input, self.grid.header_bytes(), header, STREAM)?;
        Ok(self.grid.stream_words(header)? * self.grid.word_bytes())
    }
}

/// Gives `work` a copy of `input` in which it can seek, and such a file to write.
fn through_files(
    input: impl Read,
    output: impl Write,
    work: impl FnOnce(&mut File, &mut File) -> Result<usize>,
) -> Result<usize> {
    let new_file = || tempfile::tempfile().map_err(Error::Temporary);
    let (mut staged, mut result) = (new_file()?, new_file()?);
    copy(input, Error::Read, &mut staged, Error::Temporary)?;
    staged.rewind().map_err(Error::Temporary)?;
    let bytes = work(&mut staged, &mut result).map_err(|error| match error {
        Error::Read(cause) | Error::Write(cause) => Error::Temporary(cause),
        other => other,
    })?;
    result.rewind().map_err(Error::Temporary)?;
    copy(result, Error::Temporary, output, Error::Write)?;
    Ok(bytes)
}

/// As `io::copy`, but its error says which side failed.
fn copy(
    mut from: impl Read,
    read_failed: fn(io::Error) -> Error,
    mut to: impl Write,
    write_failed: fn(io::Error) -> Error,
) -> Result<()> {
    let mut block = Vec::new();
    memory::reserve(&mut block, BLOCK_BYTES)?;
    while from.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut block).map_err(read_failed)? > 0 {
        to.write_all(&block).map_err(write_failed)?;
        block.clear();
    }
    Ok(())
}
