use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;

use bytemuck::pod_read_unaligned;
use truewarp::{Buffer, Device};

use super::{FRAME_BYTES, Header, OFFSET_BYTES, swap_if_big_endian};
use crate::buffers::output;
use crate::bytes::{Coder, append, append_up_to};
use crate::error::require_all_used;
use crate::{ArrayInfo, Error, Result, Sizes, Value, decompress_into, memory};

/// No stream is this many times smaller than its values.
const MAX_RATIO: u64 = 64;

/// A container whose header has been read and checked.
///
/// Values come out as they went in: in the byte order and the order of axes that [`array`](Self::array) gives.
/// Memory is taken only for chunks that have arrived and passed their checksum, whatever the header claims.
#[derive(Debug)]
pub struct Reader<R> {
    /// Between calls it stands at the first chunk.
    input: R,
    header: Header,
}

impl<R: Read> Reader<R> {
    /// Reads the header.
    pub fn new(mut input: R) -> Result<Reader<R>> {
        Ok(Reader { header: Header::read(&mut input)?, input })
    }

    /// The array's type, shape and order.
    pub fn array(&self) -> &ArrayInfo {
        &self.header.array
    }

    /// The number of chunks.
    pub fn chunks(&self) -> usize {
        self.header.chunks()
    }

    /// The values that a chunk holds, counted in stored order. `None` if there is no such chunk.
    pub fn chunk_range(&self, chunk: usize) -> Option<Range<usize>> {
        (chunk < self.chunks()).then(|| self.header.values(chunk))
    }

    /// Writes all the values, and checks every byte of the container, which must end the input.
    ///
    /// After an error, `output` has the chunks before the bad one.
    pub fn decompress(self, device: &Device, mut output: impl Write) -> Result<Sizes> {
        let mut coder = Coder::new(device);
        let sizes = self.for_each_stream(|header, chunk, stream| {
            output.write_all(decode(header, chunk, stream, &mut coder)?).map_err(Error::Write)
        })?;
        output.flush().map_err(Error::Write)?;
        Ok(sizes)
    }

    /// Visits each chunk's stream once it has passed its checksum, and then checks the rest.
    fn for_each_stream(
        mut self,
        mut visit: impl FnMut(&Header, usize, &[u8]) -> Result<()>,
    ) -> Result<Sizes> {
        let mut bytes = Vec::new();
        let mut sizes =
            Sizes { raw: self.array().bytes()? as u64, compressed: self.header.bytes().len() as u64 };
        // Two checksums compare the index with the true offsets, in constant memory.
        let (mut offsets, mut index) = (crc32fast::Hasher::new(), crc32fast::Hasher::new());
        for chunk in 0..self.chunks() {
            offsets.update(&sizes.compressed.to_le_bytes());
            self.next_stream(chunk, &mut bytes)?;
            visit(&self.header, chunk, &bytes)?;
            sizes.compressed += (FRAME_BYTES + bytes.len()) as u64;
        }
        for _ in 0..self.chunks() {
            index.update(&self.next::<u64>("the container's index")?.to_le_bytes());
            sizes.compressed += OFFSET_BYTES as u64;
        }
        if index.finalize() != offsets.finalize() {
            return Err(Error::Damaged("the container's index does not match its chunks".into()));
        }
        if append_up_to(self.input, 1, &mut bytes)? > 0 {
            return Err(Error::Damaged("bytes follow the end of the container".into()));
        }
        Ok(sizes)
    }

    fn next<T: bytemuck::Pod>(&mut self, part: &str) -> Result<T> {
        let mut bytes = Vec::new();
        append(&mut self.input, size_of::<T>(), &mut bytes, part)?;
        Ok(pod_read_unaligned(&bytes))
    }

    fn next_stream(&mut self, chunk: usize, stream: &mut Vec<u8>) -> Result<()> {
        let (grid, part) = (self.header.grid(chunk)?, format!("chunk {chunk}"));
        let [length, checksum] = self.next::<[u32; 2]>(&part)?;
        let length = length as usize;
        if !length.is_multiple_of(grid.word_bytes()) || length / grid.word_bytes() > grid.max_stream_words() {
            return Err(Error::Damaged(format!("{part} has an impossible length")));
        }
        stream.clear();
        append(&mut self.input, length, stream, &part)?;
        if self.header.checksum(chunk, stream) != checksum {
            return Err(Error::Damaged(format!("{part} fails its checksum")));
        }
        Ok(())
    }
}

fn decode<'a>(header: &Header, chunk: usize, stream: &[u8], coder: &'a mut Coder) -> Result<&'a [u8]> {
    let values = coder.decode(&header.grid(chunk)?, stream)?;
    swap_if_big_endian(&header.array, values);
    Ok(values)
}

impl<R: Read + Seek> Reader<R> {
    /// Refuses a container that is too short to hold the array that it claims. Call it before allocating
    /// that array.
    pub fn check_length(&mut self) -> Result<()> {
        self.returning(|reader, start| reader.find_index(start).map(drop))
    }

    /// All the values, in a buffer on `device`: in stored order, but always in the machine's byte order.
    /// It checks what [`decompress`](Self::decompress) does.
    pub fn decompress_to_buffer<T: Value>(mut self, device: &Device) -> Result<Buffer<T>> {
        let stored = self.array().value_type;
        if stored != T::TYPE {
            return Err(Error::Unsupported(format!("the container holds {stored} values, not {}", T::TYPE)));
        }
        self.check_length()?;
        // SAFETY: the chunks cover the array, and the buffer is dropped on failure.
        let mut values = unsafe { output(device, self.array().bytes()? / stored.size())? };
        self.for_each_stream(|header, chunk, stream| {
            let stream = device.upload(&memory::padded::<T::Word>(stream, stream.len() / stored.size())?)?;
            let mut part = values.slice_mut(header.values(chunk))?;
            require_all_used(
                decompress_into::<T>(&stream, &header.shape(chunk), &mut part)?.get()? as usize,
                stream.len(),
            )
        })?;
        Ok(values)
    }

    /// The values of one chunk. It reads and checks only that chunk and its entry of the index.
    pub fn read_chunk(&mut self, device: &Device, chunk: usize) -> Result<Vec<u8>> {
        if chunk >= self.chunks() {
            return Err(Error::Shape(format!(
                "there is no chunk {chunk}: the container has {}",
                self.chunks()
            )));
        }
        self.returning(|reader, start| {
            let index = reader.find_index(start)?;
            reader.seek(SeekFrom::Start(start + index + (chunk * OFFSET_BYTES) as u64))?;
            let offset = reader.next::<u64>("the container's index")?;
            if offset >= index {
                return Err(Error::Damaged(format!("the container's index puts chunk {chunk} past the end")));
            }
            reader.seek(SeekFrom::Start(start + offset))?;
            let mut stream = Vec::new();
            reader.next_stream(chunk, &mut stream)?;
            let mut coder = Coder::new(device);
            let values = decode(&reader.header, chunk, &stream, &mut coder)?;
            memory::padded(values, values.len())
        })
    }

    /// Calls `work` with the position of the container's start, and then goes back to the first chunk.
    fn returning<T>(&mut self, work: impl FnOnce(&mut Self, u64) -> Result<T>) -> Result<T> {
        let first_chunk = self.seek(SeekFrom::Current(0))?;
        let result = work(self, first_chunk.saturating_sub(self.header.bytes().len() as u64));
        self.seek(SeekFrom::Start(first_chunk))?;
        result
    }

    /// The offset of the index, which ends the input.
    fn find_index(&mut self, start: u64) -> Result<u64> {
        let (length, claimed) =
            (self.seek(SeekFrom::End(0))?.saturating_sub(start), self.array().bytes()? as u64);
        let overhead = self.chunks().saturating_mul(FRAME_BYTES + OFFSET_BYTES) as u64;
        if length.saturating_sub(overhead) < self.header.bytes().len() as u64 + claimed / MAX_RATIO {
            return Err(Error::Truncated(format!(
                "the container's {length} bytes cannot hold the {claimed} bytes of values that it claims"
            )));
        }
        Ok(length - (self.chunks() * OFFSET_BYTES) as u64)
    }

    fn seek(&mut self, to: SeekFrom) -> Result<u64> {
        self.input.seek(to).map_err(Error::Read)
    }
}
