//! What a check found, resolved to source, and its two formats.

pub mod json;
pub mod names;
mod places;
mod resolve;
mod sources;
pub mod text;

use std::process::ExitStatus;

pub use resolve::Resolver;
use serde::Serialize;
pub use sources::Sources;
use truewarp_protocol::{Gap, Severity};

/// The result of all schedules.
#[derive(Default)]
pub struct Outcome {
    pub findings: Vec<Finding>,
    pub gaps: Vec<Gap>,
    pub kernels_checked: u64,
    pub schedules: u32,
    pub is_strict: bool,
    /// That of the first run to fail, if any did.
    pub program_status: Option<ExitStatus>,
    pub exit_status: u8,
}

impl Outcome {
    pub fn has_failed(&self) -> bool {
        let least = if self.is_strict { Severity::Warning } else { Severity::Error };
        self.findings.iter().any(|finding| finding.severity >= least)
    }
}

/// A finding of the protocol, with its names demangled and its addresses looked up.
#[derive(Serialize)]
pub struct Finding {
    pub kind: String,
    pub severity: Severity,
    pub message: String,
    pub count: u64,
    /// The count when it was first shown.
    #[serde(skip)]
    pub first_count: u64,
    pub seed: u64,
    pub sites: Vec<Site>,
    pub context: Vec<Site>,
    pub allocation: Option<Allocation>,
    pub notes: Vec<String>,
    pub why: String,
    pub hint: String,
}

#[derive(Serialize)]
pub struct Site {
    pub label: String,
    pub kernel: Option<String>,
    /// Innermost first.
    pub frames: Vec<Frame>,
}

#[derive(Serialize)]
pub struct Allocation {
    pub name: String,
    pub bytes: u64,
    pub made: Vec<Frame>,
    pub freed: Option<Vec<Frame>>,
}

#[derive(PartialEq, Serialize)]
pub struct Frame {
    #[serde(flatten)]
    pub location: Option<Location>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    /// The executable or shared library of host code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    /// Whether it is in a toolkit or system header, and so not the user's to change.
    #[serde(rename = "library")]
    pub is_library: bool,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Location {
    pub file: String,
    pub line: u32,
    /// From 1, or 0 if unknown.
    pub column: u32,
}

impl Frame {
    /// Its position, if that is in the user's own source.
    fn own_location(&self) -> Option<&Location> {
        self.location.as_ref().filter(|_| !self.is_library)
    }
}

impl Finding {
    /// The frames of every place that it involves.
    fn frames(&self) -> impl Iterator<Item = &Frame> {
        let sites = self.sites.iter().chain(&self.context).flat_map(|site| &site.frames);
        let allocation =
            self.allocation.iter().flat_map(|it| it.made.iter().chain(it.freed.iter().flatten()));
        sites.chain(allocation)
    }

    /// Every source position involved, the user's own first.
    fn locations(&self) -> Vec<&Location> {
        let own = self.frames().filter_map(Frame::own_location);
        let all = self.frames().filter_map(|frame| frame.location.as_ref());
        let mut seen = std::collections::HashSet::new();
        own.chain(all).filter(|&location| seen.insert(location)).collect()
    }
}
