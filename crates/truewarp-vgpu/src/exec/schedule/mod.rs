//! Which blocks are resident, whose turn it is, and how blocks run ahead on several threads.

mod ahead;
mod barrier;
mod block;
mod cluster;
mod deadlock;
mod replay;
mod round;
pub(super) mod scheduler;
mod workers;
