//! Truewarp's kernel language: Rust that records PTX.
