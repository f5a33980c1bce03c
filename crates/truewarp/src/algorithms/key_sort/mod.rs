//! The sorts of long arrays by an unsigned key. The public sorts and the sorts along an axis both build on them.

pub(super) mod cpu;
pub(super) mod gpu;
mod histogram;
mod pass;
mod plan;
#[cfg(target_arch = "x86_64")]
pub(super) mod quick;
pub(super) mod top_down;

pub(super) use cpu::sort_keys;

use super::destination::Placement;

/// What the CPU's radix sort is given. There is at least one item.
#[derive(Clone, Copy)]
pub(super) struct HostSort<S, D, O> {
    pub source: S,
    pub len: usize,
    pub radix: O,
    /// The radix lies within this many low bytes, at least one.
    pub bytes: usize,
    pub output: D,
    pub placement: Placement,
}
