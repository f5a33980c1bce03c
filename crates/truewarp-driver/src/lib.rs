//! What Truewarp asks of a GPU, and NVIDIA's driver behind it.
//!
//! [`Gpu`] is the whole contract. [`Cuda`] meets it with the driver library, found at run time;
//! `truewarp-vgpu` meets it with an interpreter.

#![deny(clippy::disallowed_methods)]

mod cuda;
mod error;
mod gpu;

pub use cuda::Cuda;
pub use error::{Error, Result};
pub use gpu::{Address, Event, Function, Gpu, Launch, Properties, Stream};
