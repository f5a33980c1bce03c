//! The process that the library lives in: its pages, signals, stacks, forks and exit.

pub mod faults;
pub mod nvrtc;
pub mod pages;
pub mod process;
mod python;
pub mod stacks;
mod system_calls;
pub mod watch;
