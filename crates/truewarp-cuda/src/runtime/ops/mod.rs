//! The operations that coordinate several parts of the runtime.

pub mod arrays;
pub mod capture;
pub mod contexts;
pub mod copies;
pub mod events;
pub mod graphs;
pub mod kernels;
pub mod memory;
pub mod modules;
pub mod pools;
pub mod streams;
