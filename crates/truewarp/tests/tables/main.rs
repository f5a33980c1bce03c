//! The hash tables against `std::collections`, on every device.

#[macro_use]
#[allow(dead_code, unused_imports, unused_macros, reason = "it serves the whole suite")]
#[path = "../suite/support/mod.rs"]
mod support;

mod bulk;
mod capacity;
mod hashers;
mod in_kernels;
mod keys;
mod model;
mod secrets;
mod sequences;
