//! Truewarp's kernel language. Use it through the `truewarp` crate, as `truewarp::kernel`.
//!
//! A kernel is a Rust function that runs once, on the host. What it does to traced values ([`Val`],
//! [`Ptr`]) is recorded as PTX; everything else happens while tracing, and costs nothing on the GPU.
//!
//! ```
//! # extern crate truewarp_kernel as truewarp;
//! # mod kernel { pub use truewarp::*; }
//! use kernel::{DevicePtr, Kernel, Ptr, Val, device, thread};
//!
//! #[device]
//! fn halve((items, len): (Ptr<f32>, Val<u64>)) {
//!     let index = thread::global_index();
//!     if index < len {
//!         items.at(index).store(0.5 * items.at(index).load());
//!     }
//! }
//!
//! # fn main() -> Result<(), kernel::TraceError> {
//! let kernel = Kernel::<(DevicePtr<f32>, u64)>::trace("halve", 256, halve)?;
//! assert!(kernel.ptx().contains("mul.rn.f32"));
//! # Ok(())
//! # }
//! ```

#![deny(clippy::disallowed_methods)]

// The macros name their support code through `truewarp`, the only crate that users depend on.
extern crate self as truewarp;

#[doc(hidden)]
#[path = "support/mod.rs"]
pub mod __support;
mod collective;
mod control;
mod counting;
mod kernel;
mod math;
mod memory;
mod op;
mod position;
pub mod random;
mod record;
mod summable;
pub mod thread;
mod value;

// These serve the crate `truewarp`, and are not public API.
#[doc(hidden)]
pub mod erased;
#[doc(hidden)]
pub mod kind;
#[doc(hidden)]
pub mod packed;

pub use collective::{DigitRanks, LookBack, Maybe, Tile, TileShape, block, warp};
pub use control::{Target, Var, if_else, repeat, when};
pub use half::{bf16, f16};
pub use kernel::{BlockShape, Kernel, MAX_PARAMETER_BYTES};
pub use memory::{Atomic, DevicePtr, Global, Ordering, PACK_BYTES, Ptr, Scope, Shared, Space, fence, shared};
pub use op::{Commutative, Op};
pub use record::TraceError;
pub use summable::Summable;
pub use truewarp_macros::{Element, device, op, operator};
pub use value::element::{Dev, Element, Lift, Traced};
pub use value::order::Ordered;
pub use value::scalar::{Float, Integer, Number, Scalar};
pub use value::{IntoVal, Val, select};
#[doc(hidden)]
pub use {
    kernel::user_kernel,
    memory::layout::copy_fields,
    op::{BuiltIn, Closure, capture, slices},
    record::instructions_in,
    value::{host, scalar::Primitive},
};

#[cfg(not(all(target_pointer_width = "64", target_endian = "little")))]
compile_error!("Truewarp shares its data layout with the GPU, so it needs a 64-bit little-endian host");
