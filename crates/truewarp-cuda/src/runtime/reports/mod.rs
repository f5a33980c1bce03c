//! What the program and the command are told when something goes wrong.

pub mod failures;
pub mod findings;
pub mod refusals;
