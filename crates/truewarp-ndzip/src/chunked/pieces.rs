//! One stream of a chunk that is too large to hold.
//!
//! A *piece* is a box of consecutive cubes with the border beside them. Coded as an array of its own, it
//! gives the same cubes and the same border values as the whole does, so its stream is a part of each
//! section of the whole one.

use std::io::{Cursor, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use super::{ChunkedFile, STREAM, copy};
use crate::bytes::{Coder, append, lacking};
use crate::grid::{Grid, coordinates, cube_span};
use crate::{Error, Result, memory};

/// A border of up to this many bytes waits in memory for the cubes to be written.
const BORDER_IN_MEMORY: usize = 16 << 20;

struct Piece {
    grid: Grid,
    /// Where its values lie in the chunk, in bytes.
    values: Vec<Range<usize>>,
    /// Where its border lies in the chunk's, in bytes.
    border: Vec<Range<usize>>,
}

impl ChunkedFile {
    fn pieces(&self) -> impl Iterator<Item = Result<Piece>> {
        let (whole, sides) = (self.grid, self.grid.sides());
        // An axis is cut only once those before it are down to one cube, which keeps the cubes in order.
        let mut size = whole.lengths;
        for axis in 0..3 {
            let slice_bytes = size.iter().product::<usize>() / size[axis] * whole.word_bytes();
            if slice_bytes * size[axis] > self.piece_bytes {
                size[axis] =
                    size[axis].min((self.piece_bytes / slice_bytes / sides[axis]).max(1) * sides[axis]);
            }
        }
        let counts: [usize; 3] = std::array::from_fn(|axis| whole.lengths[axis].div_ceil(size[axis]));
        (0..counts.iter().product()).map(move |number| {
            let position = coordinates(number, counts);
            let corner: [usize; 3] = std::array::from_fn(|axis| position[axis] * size[axis]);
            Piece::new(
                &whole,
                corner,
                std::array::from_fn(|axis| size[axis].min(whole.lengths[axis] - corner[axis])),
            )
        })
    }

    /// Codes the chunk at which `input` stands, leaves both files after it, and gives its stream's bytes.
    pub(super) fn compress_pieces(
        &self,
        coder: &mut Coder,
        input: &mut (impl Read + Seek),
        output: &mut (impl Write + Seek),
    ) -> Result<usize> {
        let (whole, (chunk, left)) = (&self.grid, position_and_rest(input)?);
        self.require_whole_chunk(left)?;
        let start = output.stream_position().map_err(Error::Write)?;
        output.write_all(&memory::zeros(whole.header_bytes())?).map_err(Error::Write)?;

        let (mut entries, mut values, mut words) = (Vec::new(), Vec::new(), 0);
        memory::reserve(&mut entries, whole.header_bytes())?;
        let mut border = room_for_border(whole.border() * whole.word_bytes())?;
        for piece in self.pieces() {
            let (piece, size) = (piece?, whole.word_bytes());
            values.clear();
            gather(input, chunk, &piece.values, &mut values)?;
            let (header, rest) = coder.encode(&piece.grid, &values)?.split_at(piece.grid.header_bytes());
            let (cubes, own_border) = rest.split_at(rest.len() - piece.grid.border() * size);
            output.write_all(cubes).map_err(Error::Write)?;
            scatter(own_border, &piece.border, &mut border, 0).map_err(Error::Temporary)?;
            let end = |cube| (words + cube_span(header, 0..cube).end) as u32;
            entries.extend((1..=piece.grid.cubes()).flat_map(|cube| end(cube).to_le_bytes()));
            words += cubes.len() / size;
        }
        border.rewind().map_err(Error::Temporary)?;
        copy(border, Error::Temporary, &mut *output, Error::Write)?;

        let bytes = (whole.header_words() + words + whole.border()) * whole.word_bytes();
        write_at(output, start, &entries).map_err(Error::Write)?;
        output.seek(SeekFrom::Start(start + bytes as u64)).map_err(Error::Write)?;
        Ok(bytes)
    }

    /// The reverse of [`compress_pieces`](Self::compress_pieces).
    pub(super) fn decompress_pieces(
        &self,
        coder: &mut Coder,
        input: &mut (impl Read + Seek),
        output: &mut (impl Write + Seek),
    ) -> Result<usize> {
        let (whole, size, (start, left)) = (&self.grid, self.grid.word_bytes(), position_and_rest(input)?);
        let (mut header, mut stream, mut first) = (Vec::new(), Vec::new(), 0);
        let bytes = self.read_header(&mut *input, &mut header)?;
        if bytes as u64 > left {
            return Err(lacking(STREAM, bytes as u64 - left));
        }
        let chunk = output.stream_position().map_err(Error::Write)?;

        for piece in self.pieces() {
            let piece = piece?;
            let cubes = first..first + piece.grid.cubes();
            let span = cube_span(&header, cubes.clone());
            stream.clear();
            memory::reserve(&mut stream, piece.grid.header_bytes())?;
            let end = |cube| cube_span(&header, first..cube + 1).len() as u32;
            stream.extend(cubes.clone().flat_map(|cube| end(cube).to_le_bytes()));
            stream.resize(piece.grid.header_bytes(), 0);
            let coded = span.start * size..span.end * size;
            gather(input, start + header.len() as u64, &[coded], &mut stream)?;
            gather(input, start + (bytes - whole.border() * size) as u64, &piece.border, &mut stream)?;
            let values = coder.decode(&piece.grid, &stream).map_err(|error| match error {
                Error::BadCube { cube } => Error::BadCube { cube: first as u64 + cube },
                other => other,
            })?;
            scatter(values, &piece.values, output, chunk).map_err(Error::Write)?;
            first = cubes.end;
        }
        input.seek(SeekFrom::Start(start + bytes as u64)).map_err(Error::Read)?;
        Ok(bytes)
    }
}

impl Piece {
    fn new(whole: &Grid, [z, y, x]: [usize; 3], size: [usize; 3]) -> Result<Piece> {
        let grid = Grid::new(whole.value_type, &size[3 - whole.dimensions..])?;
        // Rows that follow each other in the chunk make one run.
        let run = match size {
            [_, _, width] if width < whole.lengths[2] => width,
            [_, height, width] if height < whole.lengths[1] => height * width,
            _ => grid.values(),
        };
        let starts = (0..grid.values()).step_by(run).map(|index| {
            let [slab, row, _] = coordinates(index, size);
            whole.index([z + slab, y + row, x])
        });
        let in_bytes = |start: usize, end: usize| start * whole.word_bytes()..end * whole.word_bytes();
        let (mut values, mut border) = (Vec::new(), Vec::new());
        memory::reserve(&mut values, starts.len())?;
        memory::reserve(&mut border, starts.len())?;
        for at in starts {
            values.push(in_bytes(at, at + run));
            border.push(in_bytes(whole.border_before(at), whole.border_before(at + run)));
        }
        Ok(Piece { grid, values, border })
    }
}

trait Temporary: Read + Write + Seek {}

impl<T: Read + Write + Seek> Temporary for T {}

fn room_for_border(bytes: usize) -> Result<Box<dyn Temporary>> {
    Ok(match bytes {
        ..=BORDER_IN_MEMORY => Box::new(Cursor::new(memory::zeros::<u8>(bytes)?)),
        _ => Box::new(tempfile::tempfile().map_err(Error::Temporary)?),
    })
}

/// Where `input` stands, and how many bytes follow.
fn position_and_rest(input: &mut impl Seek) -> Result<(u64, u64)> {
    let mut seek = |to| input.seek(to).map_err(Error::Read);
    let (position, end) = (seek(SeekFrom::Current(0))?, seek(SeekFrom::End(0))?);
    Ok((seek(SeekFrom::Start(position))?, end.saturating_sub(position)))
}

fn gather(input: &mut (impl Read + Seek), base: u64, runs: &[Range<usize>], to: &mut Vec<u8>) -> Result<()> {
    runs.iter().filter(|run| !run.is_empty()).try_for_each(|run| {
        input.seek(SeekFrom::Start(base + run.start as u64)).map_err(Error::Read)?;
        append(&mut *input, run.len(), to, "it shrank while it was read, and")
    })
}

fn scatter(
    mut bytes: &[u8],
    runs: &[Range<usize>],
    output: &mut (impl Write + Seek),
    base: u64,
) -> std::io::Result<()> {
    runs.iter().filter(|run| !run.is_empty()).try_for_each(|run| {
        let own;
        (own, bytes) = bytes.split_at(run.len());
        write_at(output, base + run.start as u64, own)
    })
}

fn write_at(output: &mut (impl Write + Seek), position: u64, bytes: &[u8]) -> std::io::Result<()> {
    output.seek(SeekFrom::Start(position))?;
    output.write_all(bytes)
}
