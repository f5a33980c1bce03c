//! A finding's text in parts.

use std::fmt::{Result, Write};
use std::sync::Arc;

use super::{Kind, Location, Role, Severity};

/// What [`Defect::describe`](super::Defect::describe) returns.
#[derive(Clone, Debug, Default)]
pub struct Description {
    /// What happened, in one line. Names are in backticks, as the PTX spells them.
    pub message: String,
    /// The places involved.
    pub locations: Vec<LabelledLocation>,
    /// Places that only help to explain it.
    pub context: Vec<LabelledLocation>,
    /// The number by which the text calls the global allocation concerned.
    pub allocation: Option<usize>,
    /// Facts that belong to no place.
    pub notes: Vec<String>,
    /// What it does on a real GPU.
    pub why: &'static str,
    /// The usual fix.
    pub hint: &'static str,
}

/// A place that a finding involves.
#[derive(Clone, Debug)]
pub struct LabelledLocation {
    /// What happened there.
    pub role: Role,
    /// The kernel's name in the PTX. A call by the host has none.
    pub kernel: Option<Arc<str>>,
    /// The instruction's place, and then its callers.
    pub frames: Vec<Location>,
    /// The number that the host gave to the call, launch or access.
    pub call: Option<u32>,
}

impl Description {
    /// The `why` and the `hint` of a fault that a built-in suppression covers.
    pub const OF_KNOWN_FAULT: [&str; 2] =
        [HARMLESS, "this is inside the library, and there is nothing to change"];
}

const HARMLESS: &str = "this is formally a fault, but the pattern is known to be harmless";

/// Appends to the message.
impl Write for Description {
    fn write_str(&mut self, text: &str) -> Result {
        self.message.write_str(text)
    }
}

pub(super) fn consequence(kind: Kind, severity: Severity) -> &'static str {
    match (kind, severity) {
        (_, Severity::Note) => HARMLESS,
        (Kind::OutOfBounds, _) => "a GPU rarely faults on this: it reads or overwrites whatever lies there",
        (Kind::UseAfterFree, _) => "the memory may by now belong to another allocation",
        (Kind::Misaligned, _) => "a GPU aborts the kernel, and every later CUDA call fails",
        (Kind::InvalidFree, _) => "the call fails, or frees another allocation that now has this address",
        (Kind::Uninit, _) => "unwritten memory often holds zeros in a test, and old data in a longer run",
        (Kind::Race, _) => "the result depends on timing, so it can change with the GPU, compiler or load",
        (Kind::BarrierDivergence, _) => "a GPU may hang, or let threads pass before the others are ready",
        (Kind::BadMask, _) => "the result is undefined, and differs between generations of GPU",
        (Kind::Deadlock, _) => "on a GPU the program would hang",
        (Kind::StreamRace, _) => "either may run first, so the result depends on timing",
        (Kind::Trap, _) => "a GPU aborts the kernel, and every later CUDA call fails",
        // Each of these faults has its own.
        (Kind::Leak | Kind::ApiError | Kind::DuplicateKernel | Kind::UnusedMemory, _) => "",
    }
}
