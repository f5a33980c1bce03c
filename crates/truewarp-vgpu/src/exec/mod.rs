//! The interpreter. Each layer uses only those before it:
//!
//! - `state`: the machine, a running launch and its warps.
//! - `memory` and `ops`: what each operation does, as functions of one warp's context.
//! - `interpreter`: the loop that gives a warp its turn.
//! - `schedule`: which blocks are resident, and whose turn it is.
//! - `launch`: a launch as a value that can pause.

mod interpreter;
pub(crate) mod launch;
mod memory;
mod ops;
mod profiling;
mod recording;
mod schedule;
mod shortcuts;
mod state;

pub(crate) use schedule::scheduler::{SpinLimit, Status};
pub(crate) use state::Machine;
pub(crate) use state::device_runtime::{Child, DeviceStream};

/// Actor numbers are 32 bits wide.
pub(crate) const MAX_WARPS: u64 = 1 << 31;
