//! Copies and fills of every shape, and which of them make the host wait.

use truewarp_diagnostics::Action;
use truewarp_vgpu::system::{Origin, Rows, System, Transfer};

use super::allocations::Kind;
use super::buffers::{self, Owner};
use super::call::Call;
use super::queue::Channel;
use super::work::Work;
use super::{Runtime, findings};
use crate::handles::Handle;
use crate::host::{heap, pages, process, watch};
use crate::protocol::Unchecked;
use crate::status::{Error, Result, Status, require};

/// Bytes in a row, rows in a slice, and slices.
pub type Extent = [u64; 3];

/// What the checks keep for each byte that a transfer touches, with the byte, rounded up.
const COST_OF_A_BYTE: u64 = 2;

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
fn check_side(
    runtime: &Runtime,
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
    let problem = match runtime.kind_near(rows.address) {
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
fn within(end: u64, address: u64, bytes: usize) -> usize {
    end.saturating_sub(address).min(bytes as u64) as usize
}

/// Runs a transfer, unless the host has no room for what the checks would keep of it.
fn run(
    gpu: &mut System,
    channel: Channel,
    origin: Origin,
    transfer: Transfer<'_>,
    device_side: Rows,
    extent: Extent,
) -> Result {
    let bytes = extent.into_iter().fold(1, u64::saturating_mul);
    let fits = || gpu.locate(device_side.address).is_some_and(|it| device_side.span(extent) <= it.bytes);
    if bytes > pages::physical_bytes() / COST_OF_A_BYTE && fits() {
        process::give_up(Unchecked {
            reason: format!(
                "`{}` touches {bytes} bytes, too many to check in this machine's memory",
                origin.name
            ),
            remedy: "check the program on a smaller input".into(),
        });
    }
    let moved = gpu.transfer(origin, channel, transfer, extent);
    if moved.map_err(|refusal| super::modules::refused(&format!("`{}`", origin.name), refusal))? {
        Ok(())
    } else {
        Err(Status::InvalidValue.quietly())
    }
}

impl Memcpy {
    pub fn new(
        runtime: &Runtime,
        to: Rows,
        from: Rows,
        extent: Extent,
        direction: Direction,
    ) -> Result<Memcpy> {
        if !extent.contains(&0) {
            check_side(runtime, "destination", to, extent, direction.to_device)?;
            check_side(runtime, "source", from, extent, direction.from_device)?;
        }
        Ok(Memcpy { from, to, extent })
    }

    pub fn linear(runtime: &Runtime, to: u64, from: u64, bytes: u64, direction: Direction) -> Result<Memcpy> {
        Memcpy::new(runtime, rows(to, bytes), rows(from, bytes), [bytes, 1, 1], direction)
    }

    pub fn owners(&self, runtime: &Runtime) -> Owners {
        [self.from, self.to]
            .map(|it| runtime.kind_near(it.address).is_none().then(|| Owner::of(it.address)).flatten())
    }

    /// Whether it writes a byte that it reads for another place.
    fn overlaps(&self) -> bool {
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
        runtime: &Runtime,
        to: Rows,
        value: u32,
        element_bytes: u32,
        [width, height, depth]: Extent,
    ) -> Result<Fill> {
        require(matches!(element_bytes, 1 | 2 | 4), "an element must have 1, 2 or 4 bytes")?;
        let extent = [width.saturating_mul(element_bytes.into()), height, depth];
        if !extent.contains(&0) {
            check_side(runtime, "destination", to, extent, true)
                .map_err(|error| Error { status: Status::InvalidValue, ..error })?;
            require(
                (to.address | if height > 1 { to.pitch } else { 0 }).is_multiple_of(element_bytes.into()),
                "the destination is not aligned to an element",
            )?;
        }
        Ok(Fill { to, value, element_bytes, extent })
    }
}

impl Runtime {
    /// The bytes past a buffer are not written, and are read as zeros, so the program can go on.
    pub(super) fn run_copy(
        &mut self,
        copy: &Memcpy,
        channel: Channel,
        origin: Origin,
        owners: &Owners,
    ) -> Result {
        let &Memcpy { from, to, extent } = copy;
        if extent.contains(&0) {
            return Ok(());
        }
        if self.kind_near(to.address).is_none() {
            self.check_deferred_reads(true);
        }
        let mut ends = [u64::MAX; 2];
        let sides = [("source", from, Action::Read), ("destination", to, Action::Write)];
        for (((side, rows, action), owner), end) in sides.into_iter().zip(owners).zip(&mut ends) {
            if self.kind_near(rows.address).is_none() {
                *end = buffers::check(rows.address, rows.span(extent), action, owner.as_ref(), origin)
                    .unwrap_or(u64::MAX);
                // Ordinary memory may run on into registered pages.
                watch::open(rows.address..rows.address.saturating_add(rows.span(extent)));
            }
            // A graph may have outlived its buffers.
            if *end == u64::MAX {
                check_side(self, side, rows, extent, false)?;
            }
        }
        let read = &|address, into: &mut [u8]| {
            let (inside, outside) = into.split_at_mut(within(ends[0], address, into.len()));
            outside.fill(0);
            // SAFETY: the program offered these rows, and the virtual GPU asks for no other bytes.
            unsafe { pages::read(address, inside) }
        };
        // SAFETY: as above.
        let write = &|address, bytes: &[u8]| unsafe {
            pages::write(address, &bytes[..within(ends[1], address, bytes.len())])
        };
        match (self.kind_near(from.address), self.kind_near(to.address)) {
            (None, None) => {
                for (from, to) in from.starts(extent).zip(to.starts(extent)) {
                    let bytes = within(ends[1], to, within(ends[0], from, extent[0] as usize));
                    // SAFETY: the program offered these rows.
                    unsafe { pages::copy(from, to, bytes as u64) }
                }
                Ok(())
            }
            (None, Some(_)) => {
                run(&mut self.gpu, channel, origin, Transfer::Upload { from, to, read }, to, extent)
            }
            (Some(_), None) => {
                run(&mut self.gpu, channel, origin, Transfer::Download { from, to, write }, from, extent)
            }
            (Some(_), Some(target)) => {
                let is_output = !target.is_on_device();
                run(&mut self.gpu, channel, origin, Transfer::Copy { from, to, is_output }, to, extent)
            }
        }?;
        if ends == [u64::MAX; 2] && copy.overlaps() {
            findings::overlapping_copy(origin);
        }
        Ok(())
    }

    pub(super) fn run_fill(&mut self, fill: &Fill, channel: Channel, origin: Origin) -> Result {
        let &Fill { to, value, element_bytes, extent } = fill;
        let pattern = std::array::from_fn(|byte| value.to_le_bytes()[byte % element_bytes as usize]);
        if extent.contains(&0) {
            Ok(())
        } else {
            run(&mut self.gpu, channel, origin, Transfer::Fill { to, pattern }, to, extent)
        }
    }
}

impl Call {
    /// With no stream, the call is one of those that are not named `Async`.
    pub fn copy(&mut self, copy: Memcpy, stream: Option<Handle>) -> Result {
        let [from, to] = [copy.from.address, copy.to.address].map(|address| self.kind_near(address));
        let [from_device, to_device] = [copy.from.address, copy.to.address].map(pages::is_device_address);
        let is_on_host = |kind: Option<Kind>| kind.is_none_or(|kind| !kind.is_on_device());
        let waits = match stream {
            None => !from_device || !to_device,
            Some(_) => to.is_none() || is_on_host(from) && is_on_host(to),
        };
        let stream = stream.unwrap_or(Handle::NULL);
        if self.stream(stream)?.capturing.is_some() || copy.extent.contains(&0) {
            return self.submit(stream, Work::copy(copy));
        }
        // It returns once the bytes are staged, which may be before they land.
        if waits && from.is_none() && to_device {
            self.channel(stream).and_then(|_| self.synchronize(stream))?;
        } else if waits {
            return self.submit(stream, Work::copy(copy)).and_then(|()| self.synchronize(stream));
        }
        // The program may reuse an ordinary source at once.
        let channel = self.channel(stream)?;
        let work = if from.is_none() && self.gpu.is_busy(channel) {
            self.stage_copy(copy)
        } else {
            Work::copy(copy)
        };
        self.submit(stream, work)
    }

    /// A copy of a batch, which may read its source at any time until the stream gets past it.
    pub fn copy_deferred(&mut self, copy: Memcpy, stream: Handle) -> Result {
        let is_upload =
            self.kind_near(copy.from.address).is_none() && self.kind_near(copy.to.address).is_some();
        if is_upload && copy.extent[0] > 0 {
            self.submit(stream, Work::DeferredCopy(copy))
        } else {
            self.copy(copy, Some(stream))
        }
    }

    fn stage_copy(&mut self, copy: Memcpy) -> Work {
        let (Rows { address, .. }, origin) = (copy.from, self.origin());
        let mut bytes = vec![0; copy.from.span(copy.extent) as usize];
        let end = buffers::check(address, bytes.len() as u64, Action::Read, None, origin).unwrap_or(u64::MAX);
        let inside = within(end, address, bytes.len());
        watch::open(address..address + inside as u64);
        // SAFETY: the program offered these bytes, and they were found to be mapped when the copy was made.
        unsafe { pages::read(address, &mut bytes[..inside]) };
        Work::StagedCopy(copy, bytes.into())
    }

    /// With no stream, the call is one of those that are not named `Async`.
    pub fn fill(&mut self, fill: Fill, stream: Option<Handle>) -> Result {
        self.submit(stream.unwrap_or(Handle::NULL), Work::Fill(fill))?;
        if stream.is_none() && !pages::is_device_address(fill.to.address) {
            self.synchronize(Handle::NULL)?;
        }
        Ok(())
    }
}
