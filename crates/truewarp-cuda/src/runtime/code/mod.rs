//! Device code: the modules that the program has loaded, their kernels, and what those need of a card.

pub mod kernels;
pub mod modules;
pub mod occupancy;
pub mod registers;
pub mod validity;
