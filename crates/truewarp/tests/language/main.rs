//! The kernel language as its users meet it: operators, and kernels written by hand.

#![cfg(feature = "virtual")]
#![deny(warnings)]

#[macro_use]
mod harness;

mod atomics;
mod block_collectives;
mod captures;
mod captures_in_algorithms;
mod casts;
mod composition;
mod control_flow;
mod device_flow;
mod device_functions;
mod floats;
mod hidden_state;
mod integers;
mod math;
mod memory;
mod mutation;
mod operands;
mod random;
mod random_programs;
mod small_atomics;
mod syntax;
mod trace_errors;
mod warp_collectives;
