//! The runtime that the `cuda` and `virtual` devices share.

mod allocation;
mod backlog;
mod borrows;
mod call;
mod compiled;
mod context;
mod fill;
#[cfg(feature = "internals")]
mod hooks;
mod kernels;
mod long_arguments;
mod look_back;
mod module;
mod open_status;
mod pool;
mod queue;
mod slot;
mod stack;
mod status;

pub(crate) use allocation::{Allocation, Region, Role};
pub(crate) use borrows::Bind;
pub(crate) use call::{Call, checked_blocks};
pub use compiled::CompiledKernel;
pub(crate) use context::Context;
pub use context::Statistics;
pub(crate) use kernels::{AnyParameter, Cached, Exact, Flagged, Tuned, Variant, VariantKey};
pub(crate) use look_back::{LookBackArgument, ReportingLookBack};
pub(crate) use open_status::OpenStatus;
pub(crate) use pool::Purpose;
pub(crate) use queue::{Queue, StreamOwner};
pub(crate) use status::Link;
