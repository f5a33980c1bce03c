//! Tensor maps: what they hold, which of them the driver accepts, and the bytes that a copy through one moves.
//! This module is unstable.
//!
//! A map is opaque, so its layout here is our own. The rules follow a recording of an H100 where that differs from
//! the documents.

use crate::alu::{Alu, Float, Format, Operation};

/// The size of a map.
pub const BYTES: usize = 128;
/// What its address must be a multiple of.
pub const ALIGNMENT: u64 = 64;
/// Copies move this many bytes at a time.
pub(crate) const CHUNK_BYTES: u64 = 16;
const MAX_BOX_BYTES: u64 = 228 << 10;

/// The offset of each field. `tensormap.replace` stores to them, and Triton starts from zeros.
pub(crate) mod field {
    pub const ADDRESS: usize = 0;
    // CUTLASS clears a bit in the next word, to work round a fault of older drivers.
    pub const STRIDES: usize = 16;
    pub const EXTENTS: usize = 48;
    pub const BOX: usize = 68;
    pub const STEPS: usize = 88;
    pub const LAST_AXIS: usize = 108;
    pub const ELEMENT: usize = 109;
    pub const INTERLEAVE: usize = 110;
    pub const SWIZZLE: usize = 111;
    pub const ATOMICITY: usize = 112;
    pub const FILL: usize = 113;
    pub const IS_IM2COL: usize = 114;
    pub const CORNERS: usize = 116;
}

/// The type of a tensor's elements, in the order of PTX's numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum DataType {
    U8,
    U16,
    U32,
    S32,
    U64,
    S64,
    F16,
    F32,
    F32Ftz,
    F64,
    Bf16,
    Tf32,
    Tf32Ftz,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reduction {
    Add,
    Min,
    Max,
    Increment,
    Decrement,
    And,
    Or,
    Xor,
}

impl DataType {
    const ALL: [DataType; 13] = {
        use DataType::*;
        [U8, U16, U32, S32, U64, S64, F16, F32, F32Ftz, F64, Bf16, Tf32, Tf32Ftz]
    };

    /// By the driver's number, which differs from PTX's.
    pub fn from_driver(number: u32) -> Option<DataType> {
        Self::ALL
            .get(if (8..=10).contains(&number) { 8 + (number - 7) % 3 } else { number } as usize)
            .copied()
    }

    pub(crate) fn bytes(self) -> u64 {
        match self {
            DataType::U8 => 1,
            DataType::U16 | DataType::F16 | DataType::Bf16 => 2,
            DataType::U64 | DataType::S64 | DataType::F64 => 8,
            _ => 4,
        }
    }

    /// What combines a word or two of such elements, if the card can.
    pub(crate) fn combination(self, reduction: Reduction) -> Option<Alu> {
        use {DataType::*, Reduction::*};
        let halves = |operation| {
            let format = if self == F16 { Format::F16 } else { Format::Bf16 };
            Alu::Float(Float { paired: true, ..Float::new(operation, format) })
        };
        Some(match (reduction, self) {
            (Add, U32 | S32) => Alu::Add32,
            (Add, U64) => Alu::Add64,
            (Add, F32 | Tf32) => Alu::AddF32,
            (Add, F32Ftz | Tf32Ftz) => Alu::AddF32Flushing,
            (Add, F64) => Alu::AddF64InGlobal,
            (Add, F16 | Bf16) => halves(Operation::Add),
            (Min, F16 | Bf16) => halves(Operation::Minimum),
            (Max, F16 | Bf16) => halves(Operation::Maximum),
            (Min, U32) => Alu::MinU32,
            (Min, S32) => Alu::MinS32,
            (Min, U64) => Alu::MinU64,
            (Min, S64) => Alu::MinS64,
            (Max, U32) => Alu::MaxU32,
            (Max, S32) => Alu::MaxS32,
            (Max, U64) => Alu::MaxU64,
            (Max, S64) => Alu::MaxS64,
            (Increment, U32) => Alu::Increment,
            (Decrement, U32) => Alu::Decrement,
            (And, U32 | S32 | U64) => Alu::And,
            (Or, U32 | S32 | U64) => Alu::Or,
            (Xor, U32 | S32 | U64) => Alu::Xor,
            _ => return None,
        })
    }
}

/// The arguments of `cuTensorMapEncodeTiled` or `cuTensorMapEncodeIm2col`. The innermost axis comes first.
#[derive(Clone, Copy, Debug)]
pub struct TensorMap {
    /// Where the tensor starts.
    pub address: u64,
    /// The type of its elements.
    pub element: DataType,
    /// How many axes it has, up to 5.
    pub rank: usize,
    /// Its size along each.
    pub extents: [u64; 5],
    /// In bytes, from the second axis on.
    pub strides: [u64; 4],
    /// What one copy spans along each axis. For im2col, the channels and the pixels.
    pub span: [u32; 5],
    /// How far a copy steps along each axis.
    pub steps: [u32; 5],
    /// 1 or 2 for groups of channels of 16 or 32 bytes, or 0.
    pub interleave: u32,
    /// 1, 2 or 3 for a swizzle within 32, 64 or 128 bytes, or 0.
    pub swizzle: u32,
    /// Whether what lies outside the tensor reads as NaN, and not as zero.
    pub fills_with_nan: bool,
    /// For im2col, how far its bounding box starts after the image's start, and ends after its end.
    pub corners: Option<[[i32; 3]; 2]>,
}

/// Sixteen bytes of a copy.
#[derive(Clone, Copy)]
pub(crate) struct Chunk {
    /// Where they are in global memory, and how many of them lie inside the tensor.
    pub address: u64,
    pub inside: u8,
    /// From the start of the tile in shared memory, before any swizzle.
    pub offset: u32,
}

/// Permutes the chunks of a span of `16 << bits` bytes, by the line of 128 that a shared address is in.
pub(crate) fn swizzled(address: u32, bits: u32, first_line: u32) -> u32 {
    address ^ ((address >> 7).wrapping_sub(first_line) % (1 << bits)) << 4
}

fn require(holds: bool, rule: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(rule) }
}

impl TensorMap {
    /// The first of the driver's rules that it breaks.
    pub fn validate(&self) -> Result<(), &'static str> {
        let (rank, inner_bytes) = (self.rank, u64::from(self.span[0]) * self.element.bytes());
        require((1..=5).contains(&rank), "the rank is not from 1 to 5")?;
        let needs_images = self.interleave != 0 || self.corners.is_some();
        require(rank >= 3 || !needs_images, "im2col and interleaved tensors need a rank of 3 or more")?;
        require(self.interleave <= 2 && self.swizzle <= 3, "the interleave or the swizzle is unknown")?;
        let is_aligned = |it: &u64| it.is_multiple_of(if self.interleave == 2 { 32 } else { 16 });
        require(is_aligned(&self.address), "the address is not a multiple of 16, or of an interleave of 32")?;
        let (extents, strides) = (&self.extents[..rank], &self.strides[..rank - 1]);
        require(extents.iter().all(|it| (1..=1 << 32).contains(it)), "an extent is not from 1 to 2^32")?;
        require(
            strides.iter().all(is_aligned),
            "a stride is not a multiple of 16, or of an interleave of 32",
        )?;
        require(strides.iter().all(|&it| it < 1 << 40), "a stride is 2^40 or more")?;
        let steps = &self.steps[..rank];
        require(steps.iter().all(|it| (1..=8).contains(it)), "an element stride is not from 1 to 8")?;
        let is_float = self.element as u8 >= DataType::F16 as u8;
        require(is_float || !self.fills_with_nan, "integers cannot be filled with NaN")?;
        let elements = if let Some(corners) = self.corners {
            self.validate_columns(corners)?;
            u64::from(self.span[0] * self.span[1])
        } else {
            let sizes = &self.span[..rank];
            require(sizes.iter().all(|it| (1..=256).contains(it)), "a size of the box is not from 1 to 256")?;
            sizes.iter().zip(steps).map(|(size, step)| u64::from(size / step)).product()
        };
        require(inner_bytes.is_multiple_of(CHUNK_BYTES), "the box's rows are not a multiple of 16 bytes")?;
        let fits = self.interleave != 0 || self.swizzle == 0 || inner_bytes <= CHUNK_BYTES << self.swizzle;
        require(fits, "the box's rows are longer than the span of the swizzle")?;
        require(elements * self.element.bytes() <= MAX_BOX_BYTES, "the box is larger than shared memory")
    }

    fn validate_columns(&self, [lower, upper]: [[i32; 3]; 2]) -> Result<(), &'static str> {
        require((1..=256).contains(&self.span[0]), "the channels of a pixel are not from 1 to 256")?;
        require((1..=1024).contains(&self.span[1]), "the pixels of a column are not from 1 to 1024")?;
        let (limit, first) = (1 << (offset_bits(self.rank) - 1), usize::from(self.interleave == 0));
        (0..self.rank - 2).try_for_each(|axis| {
            let is_in_range = [lower[axis], upper[axis]].iter().all(|it| (-limit..limit).contains(it));
            require(is_in_range, "a corner is out of range for the rank")?;
            let size = (self.extents[first + axis] as i32).wrapping_add(upper[axis] - lower[axis]);
            require(size > 0, "the corners leave an empty box")
        })
    }

    /// Its opaque form.
    pub fn to_bytes(&self) -> [u8; BYTES] {
        let mut bytes = [0; BYTES];
        let mut put = |at: usize, value: &[u8]| bytes[at..][..value.len()].copy_from_slice(value);
        put(field::ADDRESS, &self.address.to_le_bytes());
        put(field::STRIDES, self.strides.map(u64::to_le_bytes).as_flattened());
        put(field::EXTENTS, self.extents.map(|it| (it as u32).to_le_bytes()).as_flattened());
        put(field::BOX, self.span.map(u32::to_le_bytes).as_flattened());
        put(field::STEPS, self.steps.map(u32::to_le_bytes).as_flattened());
        put(field::LAST_AXIS, &[self.rank as u8 - 1, self.element as u8]);
        put(field::INTERLEAVE, &[self.interleave as u8, self.swizzle as u8]);
        put(field::FILL, &[self.fills_with_nan.into(), self.corners.is_some().into()]);
        for (index, &corner) in self.corners.unwrap_or_default().as_flattened().iter().enumerate() {
            put(field::CORNERS + 2 * index, &(corner as i16).to_le_bytes());
        }
        bytes
    }

    /// Whether these bytes ask for packed elements or a swizzle that only Blackwell has.
    pub(crate) fn needs_blackwell(bytes: &[u8; BYTES]) -> bool {
        matches!(bytes[field::ELEMENT], 13..=15)
            || bytes[field::SWIZZLE] == 4
            || matches!(bytes[field::ATOMICITY], 1..=3)
    }

    /// The reverse of [`Self::to_bytes`]. A card counts sizes from 1, so a field left at zero holds that.
    pub fn from_bytes(bytes: &[u8; BYTES]) -> Result<Self, &'static str> {
        fn array<const N: usize>(bytes: &[u8], size: usize) -> [u64; N] {
            let number = |it: &[u8]| it.iter().rfold(0, |all, &byte| all << 8 | u64::from(byte));
            std::array::from_fn(|index| number(&bytes[index * size..][..size]))
        }
        let corner = |side: usize| array(&bytes[field::CORNERS + 6 * side..], 2).map(|it| (it as i16).into());
        let map = Self {
            address: array::<1>(&bytes[field::ADDRESS..], 8)[0],
            element: *DataType::ALL.get(usize::from(bytes[field::ELEMENT])).ok_or("the type is unknown")?,
            rank: usize::from(bytes[field::LAST_AXIS]) + 1,
            extents: array(&bytes[field::EXTENTS..], 4).map(|it| if it == 0 { 1 << 32 } else { it }),
            strides: array(&bytes[field::STRIDES..], 8),
            span: array(&bytes[field::BOX..], 4).map(|it| it.max(1) as u32),
            steps: array(&bytes[field::STEPS..], 4).map(|it| it.max(1) as u32),
            interleave: bytes[field::INTERLEAVE].into(),
            swizzle: bytes[field::SWIZZLE].into(),
            fills_with_nan: bytes[field::FILL] != 0,
            corners: (bytes[field::IS_IM2COL] != 0).then(|| [corner(0), corner(1)]),
        };
        map.validate().map(|()| map)
    }

    /// The chunks of a copy from these coordinates, or why a card would end the kernel.
    /// `offsets` are those of im2col, packed in [`offset_bits`] each.
    pub(crate) fn chunks(
        &self,
        start: [i64; 5],
        offsets: u32,
        stores: bool,
    ) -> Result<Vec<Chunk>, &'static str> {
        require(!stores || start.iter().all(|&it| it >= 0), "a store has a negative coordinate")?;
        let is_interleaved = self.interleave != 0;
        // An interleaved tensor counts whole groups of channels along its first axis.
        let unit = if is_interleaved { 8 << self.interleave } else { self.element.bytes() as i64 };
        require(start[0] * unit % 16 == 0, "the first coordinate is not a multiple of 16 bytes")?;
        let places: Vec<i64> = match is_interleaved {
            true if self.corners.is_some() => (0..unit).step_by(16).collect(),
            true => (0..self.span[0].into())
                .step_by(self.steps[0] as usize)
                .flat_map(|group: i64| (group * unit..(group + 1) * unit).step_by(16))
                .collect(),
            false => (0..i64::from(self.span[0]) * unit).step_by(16).collect(),
        };
        // A swizzled row takes the whole span, however short it is.
        let pitch = if self.swizzle != 0 && !is_interleaved { 1 << self.swizzle } else { places.len() };
        let rows = match self.corners {
            Some(corners) => self.pixels(start, corners, offsets, stores)?,
            None => self.rows(start)?,
        };
        let (mut chunks, row_bytes) = (Vec::new(), self.extents[0] as i64 * unit);
        for (index, row) in rows.iter().enumerate() {
            let has_row = (1..self.rank).all(|axis| (0..self.extents[axis] as i64).contains(&row[axis]));
            let offsets = (1..self.rank).map(|axis| (row[axis] as u64).wrapping_mul(self.strides[axis - 1]));
            let address = offsets.fold(self.address, u64::wrapping_add);
            chunks.extend((index * pitch..).zip(&places).map(|(offset, place)| {
                let at = row[0] * unit + place;
                let inside = if has_row && at >= 0 { (row_bytes - at).clamp(0, 16) as u8 } else { 0 };
                Chunk { address: address.wrapping_add_signed(at), inside, offset: 16 * offset as u32 }
            }));
        }
        Ok(chunks)
    }

    /// The coordinates of each row of a box.
    fn rows(&self, start: [i64; 5]) -> Result<Vec<[i64; 5]>, &'static str> {
        let mut rows = vec![start];
        // A copy takes one group of interleaved channels, whatever its box says.
        for axis in (1..self.rank).filter(|&axis| self.interleave == 0 || axis != self.rank - 2) {
            let inner = std::mem::take(&mut rows);
            for distance in (0..self.span[axis]).step_by(self.steps[axis] as usize) {
                rows.extend(inner.iter().copied().map(|mut row| {
                    row[axis] += i64::from(distance);
                    row
                }));
                // The driver rounds each count down, so it lets some such boxes through.
                require(
                    rows.len() as u64 * CHUNK_BYTES <= MAX_BOX_BYTES,
                    "the box is larger than shared memory",
                )?;
            }
        }
        Ok(rows)
    }

    /// The coordinates of each pixel of a column, which runs through the bounding box and on to the next image.
    fn pixels(
        &self,
        mut at: [i64; 5],
        [lower, upper]: [[i32; 3]; 2],
        offsets: u32,
        stores: bool,
    ) -> Result<Vec<[i64; 5]>, &'static str> {
        // The image's axes come after the channels, or before them if those are interleaved.
        let (first, count, bits) = (usize::from(self.interleave == 0), self.rank - 2, offset_bits(self.rank));
        let bounds = |it: usize| i64::from(lower[it])..self.extents[first + it] as i64 + i64::from(upper[it]);
        let starts_inside = (0..count).all(|it| bounds(it).contains(&at[first + it]));
        require(starts_inside, "the coordinates lie outside the bounding box")?;
        let is_padded = (0..count).any(|it| lower[it] < 0 || upper[it] > 0);
        require(!(stores && is_padded), "a store's bounding box reaches outside the image")?;
        let next = |_| {
            let mut pixel = at;
            (0..count)
                .for_each(|it| pixel[first + it] += i64::from((offsets >> (bits * it as u32)) % (1 << bits)));
            for (index, axis) in (first..first + count).enumerate() {
                at[axis] += i64::from(self.steps[axis]);
                if bounds(index).contains(&at[axis]) {
                    return pixel;
                }
                at[axis] = bounds(index).start;
            }
            at[self.rank - 1] += i64::from(self.steps[self.rank - 1]);
            pixel
        };
        Ok((0..self.span[1]).map(next).collect())
    }
}

/// The bits in each corner and offset of im2col, for a rank from 3 to 5.
pub(crate) fn offset_bits(rank: usize) -> u32 {
    16 / (rank as u32 - 2)
}
