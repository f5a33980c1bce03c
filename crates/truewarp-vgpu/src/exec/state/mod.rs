//! What the interpreter works on. A [`Run`] is one slice of a launch, and gives one warp at a time a [`WarpContext`].

mod context;
pub(super) mod device_runtime;
pub(super) mod frames;
mod headroom;
pub(super) mod journal;
pub(super) mod launch_view;
mod machine;
pub(super) mod machine_access;
pub(super) mod matrix_operands;
pub(super) mod paths;
pub(super) mod polled;
pub(super) mod registers;
mod reporting;
pub(super) mod request;
mod run;
pub(super) mod warp;

pub(super) use context::{Next, WarpContext};
pub(super) use launch_view::LaunchView;
pub(crate) use machine::Machine;
pub(super) use run::Run;
