//! Every algorithm against plain sequential Rust, on every device.
//!
//! `cargo test` runs the `cpu` and `virtual_gpu` copies of each test. The `cuda` copies need a GPU:
//! `cargo test -- --ignored`. Data and schedules follow from each test's name, and `TRUEWARP_TEST_SEED`
//! changes them all.

#[macro_use]
mod support;

mod adjacent;
mod checks_bite;
mod elements;
mod errors;
mod faults;
mod floats;
mod graphs;
mod huge;
mod pool;
mod reduce;
mod scan;
mod search;
mod select;
mod shared_libraries;
mod sort;
mod streams;
mod tiles;
mod transfers;
mod views;
