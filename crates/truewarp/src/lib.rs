//! Reductions, scans, searches, filters and sorts on NVIDIA GPUs and on CPUs. The GPU needs only
//! NVIDIA's driver, and the CPU nothing.
//!
//! ```
//! use truewarp::{Device, Element, op};
//!
//! #[derive(Clone, Copy, Element)]
//! struct Peak { value: f32, index: u64 }
//!
//! let device = Device::best();
//! let (x, y) = (device.upload(&[1.0f32, 4.0, 2.0])?, device.upload(&[3.0f32, 0.5, 8.0])?);
//!
//! // Views are lazy, so this is one pass. `gain` is a kernel argument: changing it compiles nothing.
//! let gain = 2.0;
//! let dot = x.iter().zip(&y).map(op!(|(a, b): (f32, f32)| a * b * gain)).sum()?;
//! let peak = x.iter().enumerate()
//!     .map(op!(|(index, value): (u64, f32)| Peak { value, index }))
//!     .reduce(Peak { value: f32::MIN, index: 0 }, op!(|a: Peak, b: Peak| if b.value > a.value { b } else { a }))?;
//! assert_eq!((dot.get()?, peak.get()?.index), (42.0, 1)); // `get` waits
//!
//! let mut even = device.range(0..10).filter(op!(|i: u64| i % 2 == 0)).collect()?;
//! even.sort_descending()?;
//! assert_eq!(even.to_vec()?, [8, 6, 4, 2, 0]);
//! # Ok::<(), truewarp::Error>(())
//! ```
//!
//! | To | See |
//! | --- | --- |
//! | choose where work runs, and get data there | [`Device`] |
//! | hold data, and change it in place | [`Buffer`], [`Slice`] |
//! | compute from data without changing it | [`View`], [`Filtered`] |
//! | work on the rows, the columns or any other axis | [`Along`] |
//! | treat one array as many, or count it in bins | [`Segments`], [`Bins`] |
//! | draw random numbers | [`random`] |
//! | look keys up, join and group | [`table`] |
//! | count or filter keys in little memory | [`HyperLogLog`], [`BloomFilter`] |
//! | work on another library's buffers and streams | [`Device::borrow_raw`], [`Device::from_raw_stream`], the feature `cudarc` |
//! | write an operator | [`op!`], [`macro@operator`], [`ops`] |
//! | write a kernel | [`kernel`], [`Device::compile`], [`Launcher`] |

#![deny(clippy::disallowed_methods)]

// The macros name their support code through this crate.
extern crate self as truewarp;

mod algorithms;
mod bitmap;
mod caller;
mod compose;
mod cpu;
#[cfg(feature = "cudarc")]
pub mod cudarc;
mod device;
mod device_kind;
mod distinct;
mod effect;
mod erased;
mod error;
mod fault;
mod gpu;
pub mod hash;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod kernel_parts;
mod launcher;
mod memory;
pub mod ops;
mod order;
pub mod random;
mod sketch;
pub mod table;
#[cfg_attr(not(feature = "internals"), expect(dead_code, reason = "only the tuner reads some of it"))]
mod tuning;
mod types;
pub mod view;

pub use algorithms::{Along, Bins, Combined, Segments, Side};
pub use device::Device;
pub use device_kind::DeviceKind;
pub use error::{Error, Fault, Findings, Result};
pub use fault::FaultKind;
pub use gpu::{CompiledKernel, Statistics};
pub use launcher::Launcher;
pub use memory::{Buffer, Pending, Pinned, Slice, SliceMut};
pub use order::Order;
pub use sketch::{BloomFilter, HyperLogLog, MayContain};
pub use table::{Capacity, HashMap, HashMultiMap, HashMultiSet, HashSet};
#[doc(hidden)]
pub use truewarp_kernel::__support;
#[doc = include_str!("reference/op.md")]
#[doc(inline)]
pub use truewarp_kernel::op;
pub use truewarp_kernel::{
    Commutative, Element, Float, Integer, Number, Op, Scalar, Summable, bf16, device, f16, operator,
};
pub use view::{Filtered, IntoView, Items, Source, View, zip};

/// The language that Truewarp's own kernels are written in, for writing yours.
///
/// A kernel is a Rust function that runs on the host. What it does to traced values is recorded
/// as PTX. [`Device::compile`] has an example.
///
#[doc = include_str!("reference/kernel.md")]
pub mod kernel {
    pub use truewarp_kernel::*;
}

/// Makes the manual's examples part of the tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;
    #[doc = include_str!("../../../docs/library/tutorial.md")]
    struct Tutorial;
    #[doc = include_str!("../../../docs/library/basics.md")]
    struct Basics;
    #[doc = include_str!("../../../docs/library/algorithms.md")]
    struct Algorithms;
    #[doc = include_str!("../../../docs/library/operators.md")]
    struct Operators;
    #[doc = include_str!("../../../docs/library/kernels.md")]
    struct Kernels;
    #[doc = include_str!("../../../docs/library/tables.md")]
    struct Tables;
    #[doc = include_str!("../../../docs/library/interop.md")]
    #[cfg(feature = "cudarc")]
    struct Interop;
}

/// The settings and the reports of the virtual device.
#[cfg(feature = "virtual")]
pub mod vgpu {
    pub use truewarp_vgpu::{Config, Finding, Kind, Location, Report, Severity};
}
