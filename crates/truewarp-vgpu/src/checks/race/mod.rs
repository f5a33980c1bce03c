//! Data races within a launch, in global and shared memory.
//!
//! # The model
//!
//! This follows the PTX memory consistency model. Two accesses conflict if they share a byte and one
//! writes. They race unless one happens before the other (see `ordering`) or they are *morally
//! strong*: both atomic, volatile or relaxed, of the same size, each within the other's scope.
//! Running in lockstep orders nothing, and neither do shuffles or votes.
//!
//! [`crate::shadow::history`] keeps the earlier accesses, and finds those that conflict with a new one.
//!
//! It is stricter than the model in two ways. A volatile read may race only if it is of a flag, and a read
//! through the non-coherent cache races with every earlier write of its launch. `classify` says what sort of
//! race a conflict is, and `uses` judges a read by what becomes of its value.
//!
//! # What it can miss
//!
//! - Races on paths that this schedule did not take, or that its order of atomics happened to hide.
//! - An access that releases and acquires have ordered after both last-access records, but not after a third.
//! - A barrier orders the accesses of threads that have exited, but for their plain writes to shared memory.
//! - Loads always see the latest store, so what only a stale relaxed value would cause never happens,
//!   and `fence.sc` is no stronger than `fence.acq_rel`.

pub(crate) mod classify;
pub(crate) mod exits;
mod keys;
pub(crate) mod observed_writes;
pub(crate) mod uses;

pub(crate) use classify::RaceCounts;
