//! Truewarp's own files: ndzip streams with the array's type and shape, an index and checksums.
//!
//! The array is cut into chunks of consecutive values. Writing and reading both go from front to back and
//! hold one chunk at a time, so they suit pipes, and files larger than memory.
//!
//! ```
//! use truewarp_ndzip::container::{self, Reader};
//! use truewarp_ndzip::{ArrayInfo, ValueType};
//!
//! let (device, array) = (truewarp::Device::cpu(), ArrayInfo::new(ValueType::F64, &[3, 70, 90]));
//! let values: Vec<u8> = (0..3 * 70 * 90).flat_map(|i| f64::from(i).to_le_bytes()).collect();
//!
//! let (mut file, mut back) = (Vec::new(), Vec::new());
//! container::compress(&device, &array, container::CHUNK_BYTES, &values[..], &mut file)?;
//! let reader = Reader::new(&file[..])?;
//! assert_eq!(reader.array(), &array);
//! reader.decompress(&device, &mut back)?;
//! assert_eq!(back, values);
//! # Ok::<(), truewarp_ndzip::Error>(())
//! ```

mod header;
mod reader;
mod writer;

use std::io::{Read, Write};

use header::Header;
pub(crate) use header::MAGIC;
pub use reader::Reader;
use truewarp::{Device, Slice};
use writer::Writer;

use crate::buffers::require_values;
use crate::bytes::{Coder, append_up_to};
use crate::{ArrayInfo, Error, Result, Sizes, Value};

/// A size of chunk that keeps all cores or a GPU busy. Smaller ones are quicker to read alone.
pub const CHUNK_BYTES: usize = 16 << 20;

/// The most bytes of values in any chunk, which bounds the memory that a reader needs.
pub const MAX_CHUNK_BYTES: usize = 128 << 20;

/// Before each stream stand its length and its checksum.
const FRAME_BYTES: usize = 8;

/// The index has one offset for each chunk.
const OFFSET_BYTES: usize = 8;

/// Writes a container of the values in `input`, which must be stored as `array` says and end with the last.
///
/// A chunk holds up to `chunk_bytes` of values, but at least one layer of cubes. After an error, what was
/// written is not a valid container.
pub fn compress(
    device: &Device,
    array: &ArrayInfo,
    chunk_bytes: usize,
    mut input: impl Read,
    output: impl Write,
) -> Result<Sizes> {
    let (header, total) = (Header::new(array, chunk_bytes)?, array.bytes()?);
    let mismatch = |found: &str| {
        let ArrayInfo { value_type, shape, .. } = array;
        format!("{value_type} values in the shape {shape:?} take {total} bytes, and the input has {found}")
    };
    let (mut coder, mut values, mut read) = (Coder::new(device), Vec::new(), 0);
    let mut writer = Writer::new(&header, output)?;
    for chunk in 0..header.chunks() {
        let grid = header.grid(chunk)?;
        values.clear();
        read += append_up_to(&mut input, grid.bytes(), &mut values)?;
        if values.len() < grid.bytes() {
            return Err(Error::Truncated(mismatch(&read.to_string())));
        }
        swap_if_big_endian(array, &mut values);
        writer.push(coder.encode(&grid, &values)?)?;
    }
    if append_up_to(input, 1, &mut Vec::new())? > 0 {
        return Err(Error::Shape(mismatch("more")));
    }
    writer.finish()
}

/// As [`compress`], for an array in C order that is on a device already. Only its streams come to the host.
pub fn compress_slice<T: Value>(
    values: &Slice<T>,
    shape: &[usize],
    chunk_bytes: usize,
    output: impl Write,
) -> Result<Sizes> {
    let header = Header::new(&ArrayInfo::new(T::TYPE, shape), chunk_bytes)?;
    require_values(shape, values.len())?;
    let mut writer = Writer::new(&header, output)?;
    for chunk in 0..header.chunks() {
        let stream = crate::compress(values.slice(header.values(chunk)), &header.shape(chunk))?;
        writer.push(bytemuck::cast_slice(&stream.to_vec()?))?;
    }
    writer.finish()
}

/// Streams are made of little-endian values, whose neighbouring bits are alike.
fn swap_if_big_endian(array: &ArrayInfo, values: &mut [u8]) {
    match (array.big_endian, array.value_type.size()) {
        (false, _) => {}
        (true, 4) => values.as_chunks_mut::<4>().0.iter_mut().for_each(|value| value.reverse()),
        (true, _) => values.as_chunks_mut::<8>().0.iter_mut().for_each(|value| value.reverse()),
    }
}
