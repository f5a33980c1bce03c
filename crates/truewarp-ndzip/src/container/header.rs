//! A container's header: the array, and how it is cut into chunks.

use std::io::Read;
use std::ops::Range;

use bytemuck::pod_read_unaligned;

use super::MAX_CHUNK_BYTES;
use crate::array::checked_bytes;
use crate::bytes::{append, append_up_to};
use crate::grid::{Grid, side};
use crate::{ArrayInfo, Error, Result, ValueType, formats};

pub const MAGIC: &[u8] = b"\x89TWZ\r\n\x1a\n";
const VERSION: u16 = 1;

/// The magic number, the version, the type, the flags and the two counts of axes.
const FIXED_BYTES: usize = 16;
const CHECKSUM_BYTES: usize = 4;

const FORTRAN_ORDER: u8 = 1;
const BIG_ENDIAN: u8 = 2;
const FROM_NPY: u8 = 4;

#[derive(Debug)]
pub struct Header {
    pub array: ArrayInfo,
    /// The stored values seen as 1 to 3 axes, slowest first. Chunks divide the first.
    folded: Vec<usize>,
    /// A chunk's length along that axis. The last may be shorter.
    chunk_length: usize,
    bytes: Vec<u8>,
}

impl Header {
    pub fn new(array: &ArrayInfo, chunk_bytes: usize) -> Result<Header> {
        array.bytes()?;
        let folded = fold(array);
        let layers = chunk_bytes.min(MAX_CHUNK_BYTES) / layer_bytes(array.value_type, &folded);
        let chunk_length = layers.max(1) * side(folded.len());

        let flag = |is_set, bit| if is_set { bit } else { 0 };
        let flags = flag(array.fortran_order, FORTRAN_ORDER)
            | flag(array.big_endian, BIG_ENDIAN)
            | flag(array.from_npy, FROM_NPY);
        let mut bytes = [MAGIC, &VERSION.to_le_bytes(), &[array.value_type.size() as u8, flags]].concat();
        bytes.extend([&array.shape, &folded].into_iter().flat_map(|axes| (axes.len() as u16).to_le_bytes()));
        bytes.extend(array.shape.iter().chain(&folded).chain([&chunk_length]).flat_map(|n| n.to_le_bytes()));
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        Ok(Header { array: array.clone(), folded, chunk_length, bytes })
    }

    pub fn read(mut input: impl Read) -> Result<Header> {
        let (mut bytes, part) = (Vec::new(), "the container's header");
        append_up_to(&mut input, MAGIC.len(), &mut bytes)?;
        if bytes != MAGIC {
            let instead = formats::describe(&bytes).map(|it| format!(": it is {it}")).unwrap_or_default();
            return Err(Error::Unsupported(format!("the input is not a Truewarp container{instead}")));
        }
        append(&mut input, FIXED_BYTES - MAGIC.len(), &mut bytes, part)?;
        let [version, type_and_flags, axes, folded_axes] =
            pod_read_unaligned::<[u16; 4]>(&bytes[MAGIC.len()..]);
        if version != VERSION {
            return Err(Error::Unsupported(format!(
                "the container has version {version}, and this release reads only version {VERSION}"
            )));
        }
        let (axes, numbers) = (usize::from(axes), usize::from(axes) + usize::from(folded_axes) + 1);
        append(input, 8 * numbers + CHECKSUM_BYTES, &mut bytes, part)?;
        let (checked, checksum) = bytes.split_at(bytes.len() - CHECKSUM_BYTES);
        let damaged = |problem: &str| Err(Error::Damaged(format!("{part} {problem}")));
        if crc32fast::hash(checked).to_le_bytes() != checksum {
            return damaged("fails its checksum");
        }

        let (value_type, flags) = match type_and_flags.to_le_bytes() {
            [4, flags @ ..8] => (ValueType::F32, flags),
            [8, flags @ ..8] => (ValueType::F64, flags),
            _ => return damaged("has an unknown type or flag"),
        };
        let lengths: Vec<_> = checked[FIXED_BYTES..].chunks(8).map(pod_read_unaligned::<usize>).collect();
        let (shape, folded, chunk_length) =
            (&lengths[..axes], &lengths[axes..numbers - 1], lengths[numbers - 1]);
        let array = ArrayInfo {
            fortran_order: flags & FORTRAN_ORDER != 0,
            big_endian: flags & BIG_ENDIAN != 0,
            from_npy: flags & FROM_NPY != 0,
            ..ArrayInfo::new(value_type, shape)
        };
        if !(1..=3).contains(&folded.len()) || array.bytes()? != checked_bytes(value_type, folded)? {
            return damaged("has chunks that do not fit its shape");
        }
        let chunk_bytes = checked_bytes(value_type, &[&[chunk_length], &folded[1..]].concat());
        if !matches!(chunk_bytes, Ok(1..=MAX_CHUNK_BYTES)) {
            return damaged(&format!("claims chunks that are empty or pass {MAX_CHUNK_BYTES} bytes"));
        }
        Ok(Header { array, folded: folded.to_vec(), chunk_length, bytes })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn chunks(&self) -> usize {
        self.folded[0].div_ceil(self.chunk_length)
    }

    /// A chunk's part of the first folded axis.
    fn slices(&self, chunk: usize) -> Range<usize> {
        chunk * self.chunk_length..self.folded[0].min((chunk + 1) * self.chunk_length)
    }

    pub fn values(&self, chunk: usize) -> Range<usize> {
        let (slices, in_slice) = (self.slices(chunk), self.folded[1..].iter().product::<usize>());
        slices.start * in_slice..slices.end * in_slice
    }

    pub fn shape(&self, chunk: usize) -> Vec<usize> {
        [&[self.slices(chunk).len()], &self.folded[1..]].concat()
    }

    pub fn grid(&self, chunk: usize) -> Result<Grid> {
        Grid::new(self.array.value_type, &self.shape(chunk))
    }

    /// It covers the header's checksum and the chunk's number, so a chunk is good only in its own place.
    pub fn checksum(&self, chunk: usize, stream: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        for part in [&self.bytes[self.bytes.len() - CHECKSUM_BYTES..], &chunk.to_le_bytes(), stream] {
            hasher.update(part);
        }
        hasher.finalize()
    }
}

/// The bytes of one layer of cubes, which is the least that a chunk holds.
fn layer_bytes(value_type: ValueType, folded: &[usize]) -> usize {
    (value_type.size() * folded[1..].iter().product::<usize>()).saturating_mul(side(folded.len()))
}

/// Merges neighbouring axes, and keeps as many as it can. More axes predict better, but the border is not
/// compressed at all, so it may hold only a quarter of the values.
fn fold(array: &ArrayInfo) -> Vec<usize> {
    let mut fastest_first = array.shape.clone();
    if !array.fortran_order {
        fastest_first.reverse();
    }
    let values: usize = fastest_first.iter().product();
    let fold_to = |dimensions: usize| {
        let (side, mut rest, mut folded) = (side(dimensions), fastest_first.iter(), vec![1; dimensions]);
        for length in folded[1..].iter_mut().rev() {
            while *length < side {
                *length *= rest.next()?;
            }
        }
        folded[0] = rest.product();
        let covered: usize = folded.iter().map(|length| length - length % side).product();
        let fits = layer_bytes(array.value_type, &folded) <= MAX_CHUNK_BYTES;
        (fits && covered > 0 && values - covered <= values / 4).then_some(folded)
    };
    fold_to(3).or_else(|| fold_to(2)).unwrap_or_else(|| vec![values])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shapes_fold_to_the_axes_that_cubes_cover() {
        let folded = |shape: &[usize]| fold(&ArrayInfo::new(ValueType::F32, shape));
        assert_eq!(folded(&[1100, 1100, 900]), [1100, 1100, 900]);
        assert_eq!(folded(&[12, 19, 1, 90, 180]), [228, 90, 180]);
        assert_eq!(folded(&[5, 2000, 2000]), [10000, 2000]);
        assert_eq!(folded(&[1000, 1000, 3]), [1000, 3000]);
        assert_eq!(folded(&[2048, 2048, 2048]), [2048 * 2048, 2048]);
        assert_eq!(folded(&[31, 31, 31]), [31 * 31 * 31]);
        assert_eq!((folded(&[]), folded(&[64, 0, 64, 64])), (vec![1], vec![0]));
        let fortran = ArrayInfo { fortran_order: true, ..ArrayInfo::new(ValueType::F64, &[640, 128]) };
        assert_eq!(fold(&fortran), [128, 640]);
    }
}
