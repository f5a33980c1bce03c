//! Sketches: one folder for each, laid out as an algorithm's is.
//!
//! Both see a key only through its XXH64, so their `gpu.rs` and `cpu.rs` take a source of hashes. Adding
//! a hash twice changes nothing, so the kernels need no guard against the padding of a tile.

mod bloom;
mod format;
mod hyperloglog;
mod recent;

pub use bloom::{BloomFilter, MayContain};
pub use hyperloglog::HyperLogLog;

use std::fmt::Display;

use crate::{Error, Result};

/// Checks that two sketches agree in `what`, as merging them needs.
fn require_same<T: Display + PartialEq>(what: &str, own: T, other: T) -> Result<()> {
    if own == other {
        return Ok(());
    }
    Err(Error::Incompatible(format!("the {what} is {own} in one and {other} in the other")))
}
