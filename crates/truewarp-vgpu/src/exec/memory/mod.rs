//! The operations that reach memory.

pub(super) mod access;
mod atomic;
mod copies;
pub(super) mod pages;
mod phased;
pub(super) mod request;
mod textures;
