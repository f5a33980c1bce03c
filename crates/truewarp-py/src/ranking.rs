//! Sorts and top-k of segments, and what lies between two ranks.
//!
//! Items come in eight bytes and are sorted as unsigned keys, so one sort and one top-k serve every type.

use pyo3::prelude::*;
use truewarp::{Buffer, Order, Segments, op};

use crate::array::Array;
use crate::dtype::{Family, I64};
use crate::work::{Result, run};

/// Numbers that rise in the order of the sort, with the zeros equal and NaNs last.
fn sort_keys(array: &Array, is_descending: bool) -> Result<Buffer<u64>> {
    const SIGN: u64 = 1 << 63;
    let is_float = array.dtype.0 == Family::Float;
    let flip =
        if array.dtype.0 == Family::Uint { 0 } else { SIGN } ^ if is_descending { u64::MAX } else { 0 };
    let key = op!(|bits: u64| {
        let signed = if is_float & (bits >= SIGN) { SIGN - bits } else { bits };
        if is_float & f64::from_bits(bits).is_nan() { u64::MAX } else { signed ^ flip }
    });
    Ok(array.items()?.iter().map(key).collect()?)
}

/// The indices in the array of the stable sort of each segment. Waits, to report bad offsets.
#[pyfunction]
pub fn segmented_argsort(py: Python, array: &Array, offsets: &Array, is_descending: bool) -> Result<Array> {
    run(py, || {
        let (mut keys, offsets) = (sort_keys(array, is_descending)?, offsets.items::<i64>()?);
        let mut indices = array.device.inner.range(0..array.size() as u64).collect()?;
        keys.segmented_sort_pairs(&mut indices, &Segments::from_offsets(&*offsets), Order::Ascending)?;
        array.result(indices, I64).checked_if(true)
    })
}

/// `k` items and indices for each segment, padded with 0 and -1. Waits, to report bad offsets.
#[pyfunction]
pub fn segmented_top_k(
    py: Python,
    array: &Array,
    offsets: &Array,
    k: usize,
    is_largest: bool,
) -> Result<(Array, Array)> {
    run(py, || {
        let (keys, items, offsets) =
            (sort_keys(array, is_largest)?, array.items::<u64>()?, offsets.items::<i64>()?);
        let (_, indices) =
            keys.iter().segmented_top_k(&Segments::from_offsets(&*offsets), k, Order::Ascending)?;
        let (device, k) = (&array.device.inner, k as u64);
        device.synchronize()?;
        let values = if items.is_empty() {
            device.zeros(indices.len())?
        } else {
            let starts =
                offsets.iter().gather(device.range(0..indices.len() as u64).map(op!(|i: u64| i / k)));
            let place =
                op!(|(start, index): (i64, u64)| if index == u64::MAX { 0 } else { start as u64 + index });
            let padded = op!(|(item, index): (u64, u64)| if index == u64::MAX { 0 } else { item });
            items.iter().gather(starts.zip(&indices).map(place)).zip(&indices).map(padded).collect()?
        };
        Ok((array.result(values, array.dtype), array.result(indices, I64)))
    })
}

/// The `float64` that lies a share of the way from each lower item to its upper one, or NaN if `last` is. All four
/// have one shape. Without `shares` it is their mean.
#[pyfunction]
pub fn interpolate(
    py: Python,
    lower: &Array,
    upper: &Array,
    last: &Array,
    shares: Option<&Array>,
) -> Result<Array> {
    let is_mean = shares.is_none();
    let between = op!(|(((a, b), last), share): (((f64, f64), f64), f64)| {
        let share = if is_mean { 0.5 } else { share };
        // These are NumPy's formulas. The last one is for infinities, and for where they overflow.
        let from_nearer = if share < 0.5 { a + (b - a) * share } else { b - (b - a) * (1.0 - share) };
        let usual = if is_mean { (a + b) / 2.0 } else { from_nearer };
        if last.is_nan() {
            last
        } else if (share == 0.0) | (a == b) {
            a
        } else if usual.is_finite() {
            usual
        } else {
            a * (1.0 - share) + b * share
        }
    });
    run(py, || {
        let [a, b, last, shares] = [lower, upper, last, shares.unwrap_or(lower)].map(Array::items::<f64>);
        let results = a?.iter().zip(&*b?).zip(&*last?).zip(&*shares?).map(between).collect()?;
        Ok(lower.result(results, lower.dtype).shaped_as(lower))
    })
}
