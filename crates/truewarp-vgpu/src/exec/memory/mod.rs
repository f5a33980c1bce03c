//! The operations that reach memory.

pub(super) mod access;
pub(super) mod addressing;
pub(super) mod atomic;
mod bulk;
pub(super) mod copies;
pub(super) mod mbarriers;
pub(super) mod pages;
mod polling;
mod refusal;
pub(super) mod remote;
mod shared_load;
pub(super) mod single_lane;
pub(super) mod textures;
