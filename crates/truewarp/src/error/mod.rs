//! What a call can fail with.

mod fault;

use std::fmt;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use truewarp_driver as driver;

pub use fault::Fault;

use crate::kernel::TraceError;

/// The result of a call to Truewarp.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. After any of these but `Driver`, the device is still usable.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// NVIDIA's driver is missing or too old.
    #[error("no usable NVIDIA driver: {0}")]
    NoDriver(String),
    /// The GPU asked for is absent or too old.
    #[error("no usable GPU: {0}")]
    NoDevice(String),
    /// An allocation did not fit, even after idle memory was given back.
    #[error("out of memory: could not allocate {bytes} bytes")]
    OutOfMemory {
        /// The size asked for, or `u64::MAX` if that overflows.
        bytes: u64,
    },
    /// Two arrays that must be equally long are not.
    #[error("lengths differ: expected {expected} items, found {found}")]
    LengthMismatch {
        /// The length of the first.
        expected: usize,
        /// The length of the second.
        found: usize,
    },
    /// A sub-slice does not lie within its slice.
    #[error("the range {start}..{end} does not lie within {len} items")]
    OutOfRange {
        /// The start asked for.
        start: usize,
        /// The end asked for.
        end: usize,
        /// The length of the slice.
        len: usize,
    },
    /// A shape overflows, does not match its items, or lacks the axis or the length that a call asks for.
    #[error("{0}")]
    BadShape(String),
    /// An argument lives on another device than the call runs on.
    #[error("this call runs on {expected}, but an argument lives on another device, {found}")]
    WrongDevice {
        /// The device of the call.
        expected: String,
        /// The device of the argument.
        found: String,
    },
    /// Bytes that should hold a sketch are damaged, or hold something else.
    #[error("these bytes cannot be read as a sketch: {0}")]
    Malformed(String),
    /// Two sketches differ in shape or seed.
    #[error("these sketches cannot be merged: {0}")]
    Incompatible(String),
    /// The operation has no result for no items.
    #[error("`{0}` needs at least one item")]
    Empty(&'static str),
    /// The call passes a limit, or cannot be made on this device or at this time.
    #[error("{0}")]
    Unsupported(String),
    /// This result was made from bad data.
    #[error(transparent)]
    Fault(#[from] Fault),
    /// The virtual device found bugs in the kernels that it ran.
    #[error(transparent)]
    Findings(Findings),
    /// A kernel misuses the kernel language.
    #[error(transparent)]
    Trace(#[from] TraceError),
    /// The driver refused a kernel or a call.
    #[error("{0}")]
    Driver(String),
}

/// What the virtual device found. It prints as a report that points at source lines.
#[derive(Clone, thiserror::Error)]
#[error("{0}")]
pub struct Findings(Arc<dyn std::error::Error + Send + Sync>);

impl Findings {
    /// The findings as data.
    #[cfg(feature = "virtual")]
    pub fn report(&self) -> &crate::vgpu::Report {
        self.0.downcast_ref().expect("only the virtual device makes findings")
    }
}

/// The report itself, since `unwrap` and a failing test show this form.
impl fmt::Debug for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{}", self.0)
    }
}

#[doc(hidden)]
impl From<driver::Error> for Error {
    fn from(error: driver::Error) -> Error {
        match error {
            driver::Error::NoDriver(reason) => Error::NoDriver(reason),
            driver::Error::NoDevice(reason) => Error::NoDevice(reason),
            driver::Error::OutOfMemory { bytes } => Error::OutOfMemory { bytes },
            driver::Error::Findings(report) => Error::Findings(Findings(report)),
            other => Error::Driver(other.to_string()),
        }
    }
}

pub(crate) fn same_length(expected: usize, found: usize) -> Result<()> {
    if expected == found { Ok(()) } else { Err(Error::LengthMismatch { expected, found }) }
}

/// The indices of `range`, if it lies within `len` items.
pub(crate) fn range_within(range: impl RangeBounds<usize>, len: usize) -> Result<Range<usize>> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    if start <= end && end <= len { Ok(start..end) } else { Err(Error::OutOfRange { start, end, len }) }
}

/// The size of `len` items, if it can be allocated at all.
pub(crate) fn bytes_of<T>(len: usize) -> Result<usize> {
    let bytes = len.saturating_mul(size_of::<T>());
    if bytes <= isize::MAX as usize { Ok(bytes) } else { Err(Error::OutOfMemory { bytes: bytes as u64 }) }
}
