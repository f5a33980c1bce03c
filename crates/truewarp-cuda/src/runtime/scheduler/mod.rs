//! Runs queued work when it is due, and makes the host wait for it.

pub mod callbacks;
mod children;
mod conversion;
mod profile;
pub mod queue;
pub mod stalls;
mod transfers;
pub mod waits;
