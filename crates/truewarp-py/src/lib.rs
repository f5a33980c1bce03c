//! `truewarp._native`: the library's algorithms for each of NumPy's numeric types.
//!
//! Promotion, and all but the usual arrays and arguments, are the business of the Python files in `python/truewarp`. Each
//! algorithm is compiled for every type that it takes, so the rarer ones take few, and callers widen first.

#![deny(clippy::disallowed_methods)]

#[macro_use]
mod dtype;

mod along;
mod array;
mod array_methods;
mod casts;
mod codec;
mod counting;
mod device;
mod direct;
mod dlpack;
mod exchange;
mod fork;
mod groups;
mod indices;
mod keys;
mod libraries;
mod mixed;
mod moves;
mod ranking;
mod reductions;
mod release;
mod searches;
mod sketches;
mod tables;
mod work;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        along::{argsort, reduce, running_sums, sort, top_k},
        array::Array,
        casts::{cast, widen},
        codec::{compress, compress_to_array, decompress, stored_shape},
        counting::{bincount, histogram, offsets, runs},
        device::Device,
        direct::direct_form,
        dlpack::from_capsule,
        exchange::Exchange,
        fork::{after_fork_in_child, after_fork_in_parent, before_fork},
        groups::group_without_sort,
        indices::{digits, flat_indices, positions, take, take_slices, with_digits},
        libraries::{register_cupy, register_numpy, register_torch},
        mixed::{adjacent, both, choose, compare, negate, nonzero},
        moves::strided,
        ranking::{interpolate, segmented_argsort, segmented_top_k},
        reductions::{differences, segmented_reduce},
        searches::{bounds, distinct, is_in},
        sketches::{Bloom, Registers},
        tables::{Map, Set, join, take_matched},
        work::DeviceError,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn run_command(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| truewarp_cli::run(arguments))
    }
}
