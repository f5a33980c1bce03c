//! Copies and fills of every shape, and what makes one valid.

use truewarp_vgpu::system::Rows;

use super::buffers::Owner;
use super::view::MemoryView;
use crate::host::{heap, pages};
use crate::status::{Error, Result, Status, require};

/// Bytes in a row, rows in a slice, and slices.
pub type Extent = [u64; 3];

#[derive(Clone, Copy, PartialEq)]
pub struct Memcpy {
    pub from: Rows,
    pub to: Rows,
    pub extent: Extent,
}

/// For the source and the destination.
pub type Owners = [Option<Owner>; 2];

#[derive(Clone, Copy)]
pub struct Fill {
    pub to: Rows,
    pub value: u32,
    /// 1, 2 or 4.
    pub element_bytes: u32,
    pub extent: Extent,
}

/// Which sides of a copy the program says are on the device.
#[derive(Clone, Copy)]
pub struct Direction {
    pub from_device: bool,
    pub to_device: bool,
}

impl Direction {
    pub const INFERRED: Direction = Direction { from_device: false, to_device: false };
    pub const TO_DEVICE: Direction = Direction { from_device: false, to_device: true };
    pub const FROM_DEVICE: Direction = Direction { from_device: true, to_device: false };
    pub const WITHIN_DEVICE: Direction = Direction { from_device: true, to_device: true };

    /// From a `cudaMemcpyKind`.
    pub fn of(kind: u32) -> Result<Direction> {
        let all = [Self::INFERRED, Self::TO_DEVICE, Self::FROM_DEVICE, Self::WITHIN_DEVICE, Self::INFERRED];
        let direction = all.get(kind as usize).copied();
        direction.ok_or_else(|| Status::InvalidDirection.because(format_args!("{kind} is not a direction")))
    }
}

/// One row, or the rows of one slice.
pub fn rows(address: u64, pitch: u64) -> Rows {
    Rows { address, pitch, slice: 0 }
}

/// The virtual GPU checks the bounds of all but the host's ordinary memory.
pub fn check_side(
    memory: MemoryView<'_>,
    side: &str,
    rows: Rows,
    extent @ [width, height, depth]: Extent,
    is_on_device: bool,
) -> Result {
    if height > 1 && rows.pitch < width {
        return Err(
            Status::InvalidPitch.because(format_args!("a row of {width} bytes exceeds the {side}'s pitch"))
        );
    }
    let problem = match memory.kind_near(rows.address) {
        _ if depth > 1 && rows.slice < rows.span([width, height, 1]) => {
            return Err(Status::InvalidPitch.because(format_args!("the {side} has slices that overlap")));
        }
        Some(_) => return Ok(()),
        None if rows.address == 0 => "is null",
        None if is_on_device => "should be on the device, but is ordinary host memory",
        None if pages::is_mapped(rows.address, rows.span(extent)) => return Ok(()),
        // It gets a finding of its own when it runs.
        None if heap::check(rows.address, rows.span(extent)).is_some() => return Ok(()),
        None => "runs outside the host's memory",
    };
    Err(Status::InvalidValue.because(format_args!("the {side} {problem}")))
}

/// How many of these bytes lie before `end`.
pub fn bytes_before(end: u64, address: u64, bytes: usize) -> usize {
    end.saturating_sub(address).min(bytes as u64) as usize
}

impl Memcpy {
    pub fn new(
        memory: MemoryView<'_>,
        to: Rows,
        from: Rows,
        extent: Extent,
        direction: Direction,
    ) -> Result<Memcpy> {
        if !extent.contains(&0) {
            check_side(memory, "destination", to, extent, direction.to_device)?;
            check_side(memory, "source", from, extent, direction.from_device)?;
        }
        Ok(Memcpy { from, to, extent })
    }

    pub fn linear(
        memory: MemoryView<'_>,
        to: u64,
        from: u64,
        bytes: u64,
        direction: Direction,
    ) -> Result<Memcpy> {
        Memcpy::new(memory, rows(to, bytes), rows(from, bytes), [bytes, 1, 1], direction)
    }

    pub fn owners(&self, memory: MemoryView<'_>) -> Owners {
        [self.from, self.to]
            .map(|it| memory.kind_near(it.address).is_none().then(|| Owner::of(it.address)).flatten())
    }

    /// Whether it writes a byte that it reads for another place.
    pub fn overlaps(&self) -> bool {
        let &Memcpy { from, to, extent } = self;
        let (mut sources, width) = (from.starts(extent).peekable(), extent[0]);
        from != to
            && to.starts(extent).any(|target| {
                while sources.next_if(|source| source + width <= target).is_some() {}
                sources.peek().is_some_and(|&source| source < target + width)
            })
    }
}

impl Fill {
    /// The extent's width is in elements.
    pub fn new(
        memory: MemoryView<'_>,
        to: Rows,
        value: u32,
        element_bytes: u32,
        [width, height, depth]: Extent,
    ) -> Result<Fill> {
        require(matches!(element_bytes, 1 | 2 | 4), "an element must have 1, 2 or 4 bytes")?;
        let extent = [width.saturating_mul(element_bytes.into()), height, depth];
        if !extent.contains(&0) {
            check_side(memory, "destination", to, extent, true)
                .map_err(|error| Error { status: Status::InvalidValue, ..error })?;
            require(
                (to.address | if height > 1 { to.pitch } else { 0 }).is_multiple_of(element_bytes.into()),
                "the destination is not aligned to an element",
            )?;
        }
        Ok(Fill { to, value, element_bytes, extent })
    }
}
