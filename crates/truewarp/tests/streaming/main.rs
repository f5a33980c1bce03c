//! Segments, runs, histograms, moves and the reproducible sum against sequential Rust, on every device.

#[macro_use]
#[allow(dead_code, unused_imports, unused_macros, reason = "it serves the whole suite")]
#[path = "../suite/support/mod.rs"]
mod support;

mod adaptors;
mod filters;
mod histograms;
mod huge;
mod lengths;
mod moves;
mod partitions;
mod reproducible_sum;
mod runs;
mod scatters;
mod segments;
mod tiles;
