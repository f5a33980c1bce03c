//! Finds the PTX in a fat binary, the container in which nvcc embeds device code.
//!
//! NVIDIA does not document the container. The offsets here are those seen in nvcc 12 and 13's output.

use std::io::Read;

pub const MAGIC: u32 = 0xba55_ed50;
pub const HEADER_BYTES: usize = 16;
/// The most PTX that the parser takes.
pub const MAX_PTX_BYTES: usize = 256 << 20;

/// Ends PTX that has options for `ptxas`, which follow it. As a comment, they go wherever the text does.
pub const OPTIONS_MARK: &str = "\n// truewarp: ptxas ";

const ENTRY_HEADER_BYTES: usize = 64;
const KIND_PTX: u64 = 1;
const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
/// As in `compute_90a`: for that one architecture.
const EXACT: u64 = 0x10_0000;
/// As in `compute_100f`: for later ones of the same major version too.
const FAMILY: u64 = 0x20_0000;
/// One byte of an LZ4 block gives at most this many.
const LZ4_MAX_RATIO: usize = 255;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FatbinError {
    #[error("the fat binary is malformed: {0}")]
    Malformed(&'static str),
    #[error("the fat binary holds more than {MAX_PTX_BYTES} bytes of PTX")]
    TooLarge,
    #[error("the fat binary has no PTX")]
    NoPtx,
    #[error("the fat binary has PTX only for other architectures, such as {0}")]
    OtherArchitecture(u32),
}

/// A little-endian number of `N` bytes.
pub fn field<const N: usize>(bytes: &[u8], offset: usize) -> Result<u64, FatbinError> {
    let field = bytes.get(offset..offset + N).ok_or(FatbinError::Malformed("a header is cut short"))?;
    Ok(field.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// The size of the fat binary that starts with this header.
pub fn size(header: &[u8]) -> Result<usize, FatbinError> {
    if field::<4>(header, 0)? != u64::from(MAGIC) {
        return Err(FatbinError::Malformed("it does not start with the magic number"));
    }
    let total = field::<8>(header, 8)?.checked_add(field::<2>(header, 6)?);
    total.and_then(|total| total.try_into().ok()).ok_or(FatbinError::Malformed("its size is absurd"))
}

/// The newest PTX that a card of this compute capability can run.
pub fn ptx(fatbin: &[u8], card: u32) -> Result<String, FatbinError> {
    let entries = entries(fatbin)?;
    let usable = entries.iter().filter(|entry| entry.runs_on(card));
    match (
        usable.max_by_key(|entry| (entry.architecture, entry.flags & (EXACT | FAMILY) != 0)),
        entries.first(),
    ) {
        (Some(best), _) => best.text(),
        (None, Some(other)) => Err(FatbinError::OtherArchitecture(other.architecture)),
        (None, None) => Err(FatbinError::NoPtx),
    }
}

struct Entry<'a> {
    architecture: u32,
    flags: u64,
    /// Padded to a multiple of 8 bytes.
    stored: &'a [u8],
    compressed_bytes: usize,
    raw_bytes: u64,
    /// What nvcc was to pass to `ptxas`, such as `-maxrregcount`.
    options: &'a [u8],
}

fn entries(fatbin: &[u8]) -> Result<Vec<Entry<'_>>, FatbinError> {
    let body = fatbin.get(field::<2>(fatbin, 6)? as usize..size(fatbin)?);
    let (mut rest, mut entries) = (body.ok_or(FatbinError::Malformed("it is cut short"))?, Vec::new());
    while !rest.is_empty() {
        let (header_bytes, stored_bytes) = (field::<4>(rest, 4)? as usize, field::<8>(rest, 8)? as usize);
        let split = rest.get(header_bytes..).and_then(|payload| payload.split_at_checked(stored_bytes));
        let (stored, next) = split
            .filter(|_| header_bytes >= ENTRY_HEADER_BYTES)
            .ok_or(FatbinError::Malformed("an entry does not fit"))?;
        if field::<2>(rest, 0)? == KIND_PTX {
            entries.push(Entry {
                architecture: field::<4>(rest, 28)? as u32,
                flags: field::<8>(rest, 40)?,
                stored,
                compressed_bytes: field::<4>(rest, 16)? as usize,
                raw_bytes: field::<8>(rest, 56)?,
                options: options(&rest[..header_bytes]).unwrap_or_default(),
            });
        }
        rest = next;
    }
    Ok(entries)
}

fn options(header: &[u8]) -> Option<&[u8]> {
    let table = field::<4>(header, 20).ok().filter(|&offset| offset != 0)? as usize;
    let (start, bytes) = (field::<4>(header, table).ok()?, field::<4>(header, table + 4).ok()?);
    header.get(start as usize..(start + bytes) as usize)
}

impl Entry<'_> {
    fn runs_on(&self, card: u32) -> bool {
        self.architecture <= card
            && (self.flags & EXACT == 0 || self.architecture == card)
            && (self.flags & FAMILY == 0 || self.architecture / 10 == card / 10)
    }

    fn text(&self) -> Result<String, FatbinError> {
        let is_compressed = self.flags & (LZ4 | ZSTD) != 0;
        if (if is_compressed { self.raw_bytes } else { self.stored.len() as u64 }) > MAX_PTX_BYTES as u64 {
            return Err(FatbinError::TooLarge);
        }
        let bytes = if is_compressed { self.decompress() } else { Some(self.stored.to_vec()) };
        let ptx = text(bytes.ok_or(FatbinError::Malformed("its PTX cannot be decompressed"))?);
        Ok(match text(self.options.to_vec()).lines().next() {
            Some(options) => ptx + OPTIONS_MARK + options,
            None => ptx,
        })
    }

    fn decompress(&self) -> Option<Vec<u8>> {
        let compressed = self.stored.get(..self.compressed_bytes)?;
        let mut raw = Vec::new();
        if self.flags & ZSTD != 0 {
            let decoder = ruzstd::decoding::StreamingDecoder::new(compressed).ok()?;
            decoder.take(self.raw_bytes + 1).read_to_end(&mut raw).ok()?;
        } else {
            let most = (self.raw_bytes as usize).min(compressed.len() * LZ4_MAX_RATIO);
            raw = lz4_flex::block::decompress(compressed, most).ok()?;
        }
        (raw.len() as u64 == self.raw_bytes).then_some(raw)
    }
}

/// The text before the first NUL. Only a file's name can be other than ASCII.
pub fn text(mut bytes: Vec<u8>) -> String {
    if let Ok(text) = std::ffi::CStr::from_bytes_until_nul(&bytes) {
        bytes.truncate(text.count_bytes());
    }
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
