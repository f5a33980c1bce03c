//! Findings as data. `words` is the one place that turns them into text.

mod description;
mod facts;
mod fault;
mod library;
mod log;
mod words;

use std::sync::Arc;

use description::consequence;
pub use description::{Description, Mention};
pub use facts::Facts;
pub(crate) use fault::*;
pub(crate) use log::{Cause, Log};

/// The bugs that a [`VirtualGpu`](crate::VirtualGpu) found, in the order that it met them.
#[derive(Clone)]
#[non_exhaustive]
pub struct Report {
    /// One for each cause; never empty.
    pub findings: Vec<Finding>,
}

impl Report {
    /// The report inside an error, if it holds one.
    pub fn of(error: &truewarp_driver::Error) -> Option<&Report> {
        let truewarp_driver::Error::Findings(payload) = error else { return None };
        payload.downcast_ref()
    }

    pub(crate) fn into_error(self) -> truewarp_driver::Error {
        truewarp_driver::Error::Findings(Arc::new(self))
    }
}

impl std::error::Error for Report {}

/// One bug, described by its first occurrence.
#[derive(Clone, Debug)]
pub struct Finding {
    pub(crate) fault: Fault,
    pub(crate) count: u64,
}

impl Finding {
    /// What kind of bug it is.
    pub fn kind(&self) -> Kind {
        self.fault.kind()
    }

    /// How sure it is to be a bug.
    pub fn severity(&self) -> Severity {
        self.fault.severity()
    }

    /// Every source position involved, each followed by the calls that it was inlined into.
    pub fn locations(&self) -> Vec<Location> {
        self.fault.sites().into_iter().flat_map(|site| site.frames.iter().cloned()).collect()
    }

    /// How many times it happened, counting each thread.
    pub fn count(&self) -> u64 {
        self.count
    }
}

/// A kind of bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// An access outside the array or allocation that its address came from.
    OutOfBounds,
    /// An access to freed memory.
    UseAfterFree,
    /// An address that is not a multiple of the size of the access.
    Misaligned,
    /// Freeing what is not the start of a live allocation.
    InvalidFree,
    /// Undefined bits decide something, or reach the host as output.
    Uninit,
    /// Conflicting accesses in one launch that the PTX memory model leaves unordered.
    Race,
    /// Threads of a block wait at different barriers.
    BarrierDivergence,
    /// The mask of a warp operation omits the caller, or a lane whose value is used.
    BadMask,
    /// Threads wait for what cannot happen, or loop for ever.
    Deadlock,
    /// Conflicting accesses by two streams that nothing orders.
    StreamRace,
    /// A kernel ran `trap`, failed an assertion, or did what makes a card abort it.
    Trap,
}

impl Kind {
    /// The name in reports, such as `out-of-bounds`.
    pub fn name(self) -> &'static str {
        match self {
            Kind::OutOfBounds => "out-of-bounds",
            Kind::UseAfterFree => "use-after-free",
            Kind::Misaligned => "misaligned",
            Kind::InvalidFree => "invalid-free",
            Kind::Uninit => "uninit",
            Kind::Race => "race",
            Kind::BarrierDivergence => "barrier-divergence",
            Kind::BadMask => "bad-mask",
            Kind::Deadlock => "deadlock",
            Kind::StreamRace => "stream-race",
            Kind::Trap => "trap",
        }
    }
}

/// How sure a finding is to be a bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    /// Formally a fault, but a pattern known to be harmless.
    Note,
    /// Perhaps a bug.
    Warning,
    /// A bug.
    Error,
}

impl Severity {
    /// `note`, `warning` or `error`.
    pub fn name(self) -> &'static str {
        match self {
            Severity::Note => "note",
            Severity::Warning => "warning",
            Severity::Error => "error",
        }
    }
}

/// A place in a kernel's source, as its `.loc` lines give it. Without those, the file is `<ptx>` and
/// the place is in the PTX text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Location {
    /// The path as the compiler wrote it.
    pub file: Arc<str>,
    /// The line, from 1.
    pub line: u32,
    /// The column from 1, or 0 if unknown.
    pub column: u32,
    /// The function that holds it, as the compiler names it (mangled, for C++).
    pub function: Option<Arc<str>>,
    /// Whether that function was inlined into the next location, rather than called from it.
    pub inlined: bool,
}
