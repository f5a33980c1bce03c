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

use crate::hash::XxHash64;
use crate::{Element, Error, Items, Result, Source, View, op};

/// Checks that two sketches agree in `what`, as merging them needs.
fn require_same<T: Display + PartialEq>(what: &str, own: T, other: T) -> Result<()> {
    if own == other {
        return Ok(());
    }
    Err(Error::Incompatible(format!("the {what} is {own} in one and {other} in the other")))
}

/// The hash of each candidate, and whether it is kept. Hashing them all costs less than a branch.
fn flagged_hashes<'a, K: Element>(
    keys: impl Items<'a, Item = K>,
    hasher: XxHash64,
) -> View<'a, impl Source<Item = (u64, bool)>> {
    keys.into_filtered().flagged().map(op!(|(key, is_kept): (K, bool)| (hasher.call((key,)), is_kept)))
}
