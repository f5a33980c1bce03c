//! The host's record of memory: what was allocated, mapped and pooled, and what copies may touch.

pub mod allocations;
pub mod arrays;
pub mod buffers;
pub mod deferred_reads;
pub mod mappings;
pub mod pools;
pub mod regions;
pub mod transfers;
pub mod view;
