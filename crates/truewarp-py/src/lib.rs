//! `truewarp._native`: the library's algorithms for each of NumPy's numeric types, on flat arrays.
//!
//! Axes, promotion and the array libraries are the business of the Python files in `python/truewarp`. Each
//! algorithm is compiled for every type that it takes, so the rarer ones take few, and callers widen first.

#![deny(clippy::disallowed_methods)]

#[macro_use]
mod dtype;

mod array;
mod casts;
mod codec;
mod counting;
mod device;
mod dlpack;
mod fork;
mod groups;
mod keys;
mod mixed;
mod moves;
mod reductions;
mod release;
mod sketches;
mod sorting;
mod tables;
mod thinning;
mod work;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        array::Array,
        casts::{cast, widen},
        codec::{compress, decompress},
        counting::{histogram, is_in_range_table, offsets, runs},
        device::Device,
        dlpack::from_capsule,
        fork::{after_fork_in_child, after_fork_in_parent, before_fork},
        groups::group_without_sort,
        mixed::{adjacent, both, choose, compare, negate, nonzero},
        moves::{place, steps, strided, take},
        reductions::{differences, reduce, running_sums, segmented_reduce, segmented_running_sums},
        sketches::{Bloom, Registers},
        sorting::{argsort, argsort_rows, bounds, sort, top_indices},
        tables::{Map, Set, join, take_matched},
        thinning::thinned,
        work::DeviceError,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn run_command(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| truewarp_cli::run(arguments))
    }
}
