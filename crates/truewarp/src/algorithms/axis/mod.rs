//! Work along one axis of an array in C order, with no transpose.
//!
//! Whatever its shape, the array is a set of [`Lines`](super::lines::Lines). Each call checks its arguments, settles the cases that
//! have no work, and hands the lines to `gpu/` or `cpu/`.

pub(super) mod cpu;
pub(super) mod gpu;
mod normalize;
mod reduce;
mod scan;
mod sort;
mod top;
