//! One module for each check, with its rules. What they keep in memory is in `shadow`.
//!
//! `exec` reaches those that watch a launch through [`seam`] alone. Bounds and undefined bits are different:
//! they decide what an instruction does, so `exec` consults them.

pub(crate) mod access;
pub(crate) mod barriers;
pub(crate) mod bounds;
pub(crate) mod clusters;
pub(crate) mod copies;
pub(crate) mod livelock;
pub(crate) mod log;
pub(crate) mod output;
pub(crate) mod overlap;
pub(crate) mod progress;
pub(crate) mod propagation;
pub(crate) mod race;
pub(crate) mod seam;
pub(crate) mod warpgroups;
