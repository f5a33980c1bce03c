//! One module for each check. Each holds its own state and rules; `exec` and `device` feed them.

pub(crate) mod barriers;
pub(crate) mod bounds;
pub(crate) mod copies;
pub(crate) mod definedness;
pub(crate) mod ordering;
pub(crate) mod probation;
pub(crate) mod progress;
pub(crate) mod propagation;
pub(crate) mod race;
pub(crate) mod streams;
mod view;
