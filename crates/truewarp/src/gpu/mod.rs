//! The runtime that the `cuda` and `virtual` devices share.

mod allocation;
mod call;
mod compiled;
mod context;
mod flags;
mod input;
mod launcher;
mod pool;
mod queue;
mod run_scan;
mod share;
mod staging;

pub(crate) use allocation::Allocation;
pub(crate) use call::{Call, Tuned};
pub use compiled::CompiledKernel;
pub(crate) use context::Context;
pub use context::Statistics;
pub(crate) use flags::Flags;
pub(crate) use input::{Input, Reader};
pub use launcher::Launcher;
pub(crate) use pool::Purpose;
pub(crate) use queue::{Lender, Queue};
pub(crate) use run_scan::{heads_of, join_runs, scan_runs};
pub(crate) use share::{Share, leading_lanes};
pub(crate) use staging::{stage, write_out};
