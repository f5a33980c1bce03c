//! The runtime that the `cuda` and `virtual` devices share.

mod allocation;
mod call;
mod compiled;
mod context;
mod input;
mod launcher;
mod long_arguments;
mod pool;
mod queue;
mod stack;

pub(crate) use allocation::Allocation;
pub(crate) use call::{Call, Tuned};
pub use compiled::CompiledKernel;
pub(crate) use context::Context;
pub use context::Statistics;
pub(crate) use input::{Input, Reader};
pub use launcher::Launcher;
pub(crate) use pool::Purpose;
pub(crate) use queue::{Lender, Queue};
