//! The codec on every device. The tests for `cuda` are ignored unless asked for.

#[macro_use]
mod support;

mod bad_input;
mod buffers;
mod chunked;
mod container;
mod golden;
mod huge;
mod npy;
mod reference;
