//! Runs, histograms and counts of indices.

use pyo3::prelude::*;
use truewarp::ops::Add;
use truewarp::{Bins, Buffer, Number, Source, View};

use crate::array::Array;
use crate::dtype::Family::{Float, Int, Uint};
use crate::dtype::{DType, I64, unsupported};
use crate::keys::canonical;
use crate::work::{Result, run};

/// One item of each run of equal ones, and the runs' lengths. All NaNs are equal.
#[pyfunction]
pub fn runs(py: Python, array: &Array) -> Result<(Array, Array)> {
    run(py, || {
        with_type!(array.dtype, T in bits, {
            let (keys, lengths) = array.items::<T>()?.iter().map(canonical(array.dtype)).run_length_encode::<u64>()?;
            Ok((array.result(keys, array.dtype), array.result(lengths, I64)))
        })
    })
}

/// Zero, and then the running sums of `lengths`.
#[pyfunction]
pub fn offsets(py: Python, lengths: &Array) -> Result<Array> {
    run(py, || {
        let mut offsets = lengths.device.inner.zeros(lengths.size() + 1)?;
        lengths
            .items::<u64>()?
            .iter()
            .cast::<u64>()
            .inclusive_scan_into(Add, &mut *offsets.slice_mut(1..)?)?;
        Ok(lengths.result(offsets, I64))
    })
}

/// The edges have the items' type, or are `float64` for integers. The caller has checked their order.
#[pyfunction]
pub fn histogram(py: Python, array: &Array, edges: &Array) -> Result<Array> {
    fn count<T: Number, E: Number>(array: &Array, edges: &Array) -> Result<Array> {
        let bins = Bins::from_edges(&*edges.items::<E>()?)?;
        Ok(array.result(array.items::<T>()?.iter().histogram(&bins)?, I64))
    }
    run(py, || match (array.dtype, edges.dtype) {
        (DType(Float, 4), DType(Float, 4)) => count::<f32, f32>(array, edges),
        (DType(Int, 8), DType(Int, 8)) => count::<i64, i64>(array, edges),
        (DType(Uint, 8), DType(Uint, 8)) => count::<u64, u64>(array, edges),
        (items, DType(Float, 8)) => with_type!(items, T in [
            Uint, 1 => u8; Int, 4 => i32; Int, 8 => i64; Float, 8 => f64;
        ] count::<T, f64>(array, edges)),
        (_, other) => Err(unsupported(other.name()).into()),
    })
}

/// For each of `len` bins, how often its index comes, or the sum of the weights there. The caller has checked the
/// indices. Weights have eight bytes.
#[pyfunction]
pub fn bincount(py: Python, indices: &Array, weights: Option<&Array>, len: usize) -> Result<Array> {
    fn add_up<T: Number>(
        indices: &Array,
        terms: View<impl Source<Item = T>>,
        len: usize,
    ) -> Result<Buffer<T>> {
        let mut sums = indices.device.inner.zeros(len)?;
        terms.scatter_reduce_into(&*indices.items::<i64>()?, Add, &mut sums)?;
        Ok(sums)
    }
    run(py, || {
        let Some(weights) = weights else {
            let ones = indices.device.inner.repeat(1u64, indices.size());
            return Ok(indices.result(add_up(indices, ones, len)?, I64));
        };
        with_type!(weights.dtype, T in [Int | Uint, 8 => u64; Float, 8 => f64;] {
            Ok(indices.result(add_up(indices, weights.items::<T>()?.iter(), len)?, weights.dtype))
        })
    })
}
