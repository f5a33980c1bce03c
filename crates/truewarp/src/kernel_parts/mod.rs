//! Pieces of kernels that several algorithms share, and that are too particular for [`crate::kernel`].

mod flags;
mod run_scan;
mod share;
mod staging;

pub(crate) use flags::Flags;
pub(crate) use run_scan::{heads_of, join_runs, scan_runs};
pub(crate) use share::{Share, leading_lanes};
pub(crate) use staging::{stage, write_out};
