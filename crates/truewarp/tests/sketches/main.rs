//! Hashers and sketches, on every device.

#[macro_use]
#[allow(dead_code, unused_imports, unused_macros, reason = "it serves the whole suite")]
#[path = "../suite/support/mod.rs"]
mod support;

mod bloom;
mod formats;
mod hashers;
mod hyperloglog;
mod kernels;
mod reference;
