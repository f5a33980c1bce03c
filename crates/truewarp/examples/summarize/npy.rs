//! Reads NumPy's `.npy` format, trusting no size in the header until the file bears it out.

use std::error::Error;
use std::io::Read;

use crate::Result;

const MAGIC: &[u8] = b"\x93NUMPY";

pub struct Array {
    dtype: String,
    shape: Vec<usize>,
    fortran_order: bool,
    /// Little-endian.
    bytes: Vec<u8>,
}

impl Array {
    pub fn read(mut file: impl Read) -> Result<Array> {
        let header = read_header(&mut file)?;
        let malformed =
            || format!("the header is malformed: {:.200}", header.trim().escape_debug().to_string());
        let field = |key: &str| {
            let (_, rest) = header.split_once(&format!("'{key}'"))?;
            Some(rest.trim_start().strip_prefix(':')?.trim_start())
        };
        let enclosed = |key, open, close| Some(field(key)?.strip_prefix(open)?.split_once(close)?.0);

        if enclosed("descr", '[', ']').is_some() {
            return Err(unsupported("structured"));
        }
        let descr = enclosed("descr", '\'', '\'').ok_or_else(malformed)?;
        let dtype = descr.trim_start_matches(['<', '>', '|', '=']);
        let item_bytes = dtype.strip_prefix(['b', 'u', 'i', 'f']).and_then(|size| size.parse().ok());
        let item_bytes: usize = item_bytes.filter(|&size| size > 0).ok_or_else(|| unsupported(dtype))?;

        let fortran_order = field("fortran_order").filter(|rest| rest.starts_with(['T', 'F']));
        let fortran_order = fortran_order.ok_or_else(malformed)?.starts_with("True");

        // Python 2 wrote long integers as `3L`.
        let lengths = enclosed("shape", '(', ')').ok_or_else(malformed)?.split([',', ' ', 'L']);
        let shape = lengths.filter(|text| !text.is_empty()).map(|text| text.parse().ok());
        let shape: Vec<usize> = shape.collect::<Option<_>>().ok_or_else(malformed)?;
        let size = shape.iter().try_fold(item_bytes, |size, &len| size.checked_mul(len));

        let mut bytes =
            read_exactly(file, size.ok_or("the header claims an impossibly large array")?, "data")?;
        if descr.starts_with('>') {
            bytes.chunks_mut(item_bytes).for_each(<[u8]>::reverse);
        }
        Ok(Array { dtype: dtype.into(), shape, fortran_order, bytes })
    }

    /// NumPy's code for the type, without its byte order, such as `f4`.
    pub fn dtype(&self) -> &str {
        &self.dtype
    }

    /// The items in C order, each decoded from the little-endian bytes of the type that `dtype` names.
    pub fn items<const BYTES: usize, T, U: From<T>>(&self, decode: fn([u8; BYTES]) -> T) -> Vec<U> {
        let (stored, _) = self.bytes.as_chunks();
        (0..stored.len()).map(|index| decode(stored[self.place_of(index)]).into()).collect()
    }

    /// Where the file holds the item that has this index in C order.
    fn place_of(&self, index: usize) -> usize {
        if !self.fortran_order {
            return index;
        }
        self.shape
            .iter()
            .rev()
            .fold((0, index), |(place, rest), len| (place * len + rest % len, rest / len))
            .0
    }
}

pub fn unsupported(dtype: &str) -> Box<dyn Error> {
    let name = match dtype.as_bytes() {
        [b'c', ..] => "complex",
        [b'O', ..] => "object",
        b"f12" | b"f16" => "longdouble",
        _ => dtype,
    };
    format!("cannot summarise `{name}` arrays, only bool, integers and floats of up to 64 bits").into()
}

fn read_header(mut file: impl Read) -> Result<String> {
    let mut magic = Vec::new();
    file.by_ref().take(MAGIC.len() as u64).read_to_end(&mut magic)?;
    if magic != MAGIC {
        return Err("this is not a .npy file".into());
    }
    let length_bytes = match read_exactly(&mut file, 2, "header")?[0] {
        1 => 2,
        2 | 3 => 4,
        version => return Err(format!("version {version} of the .npy format is unknown").into()),
    };
    let length = read_exactly(&mut file, length_bytes, "header")?;
    let length = length.iter().rev().fold(0, |length, &byte| length << 8 | usize::from(byte));
    Ok(String::from_utf8_lossy(&read_exactly(file, length, "header")?).replace('"', "'"))
}

/// Memory grows with what is read, so a false `len` costs nothing.
fn read_exactly(file: impl Read, len: usize, part: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match file.take(len as u64).read_to_end(&mut bytes)? {
        found if found == len => Ok(bytes),
        found => {
            Err(format!("the file is truncated: its {part} should take {len} bytes, but has {found}").into())
        }
    }
}
