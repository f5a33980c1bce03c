//! Arithmetic on `int64` indices and codes, and the items that indices pick.

use pyo3::prelude::*;
use truewarp::{Op, op};

use crate::array::{Array, size_of_shape};
use crate::dtype::I64;
use crate::work::{Result, invalid, run};

/// An index among `len` items, as the modes of `numpy.take` read it. One that "raise" refuses stays out of range.
fn index_among(len: usize, mode: &str) -> Result<impl Op<(i64,), Output = u64> + use<>> {
    if !["raise", "wrap", "clip"].contains(&mode) {
        return Err(invalid(format!("mode must be 'raise', 'wrap' or 'clip', not {mode:?}")));
    }
    let (len, wraps, clips) = (len as i64, mode == "wrap", mode == "clip");
    Ok(op!(|index: i64| {
        let near = if wraps { index % len } else { index };
        let from_start = if near < 0 { near + len } else { near };
        (if clips { index.clamp(0, len - 1) } else { from_start }) as u64
    }))
}

/// The items at these indices of the flattened array. With `is_checked`, it waits to report a bad index.
#[pyfunction]
#[pyo3(signature = (array, indices, mode = "raise", is_checked = false))]
pub fn take(py: Python, array: &Array, indices: &Array, mode: &str, is_checked: bool) -> Result<Array> {
    let index_of = index_among(array.size(), mode)?;
    run(py, || {
        let given = indices.items::<i64>()?;
        let taken = with_type!(array.dtype, T in bits, {
            array.result(array.items::<T>()?.iter().gather(given.iter().map(index_of)).collect()?, array.dtype)
        });
        taken.shaped_as(indices).checked_if(is_checked)
    })
}

/// As `take`, along the second of three axes.
#[pyfunction]
pub fn take_slices(
    py: Python,
    array: &Array,
    indices: &Array,
    mode: &str,
    is_checked: bool,
) -> Result<Array> {
    let &[outer, len, inner] = &array.shape[..] else { return Err(invalid("the array needs three axes")) };
    let (index_of, shape) = (index_among(len, mode)?, vec![outer, indices.size(), inner]);
    let size = size_of_shape(&shape).ok_or_else(|| invalid(format!("the shape {shape:?} is too large")))?;
    let [len, count, inner] = [len, indices.size(), inner].map(|length| length as u64);
    run(py, || {
        let (given, positions) = (indices.items::<i64>()?, array.device.inner.range(0..size as u64));
        let own = given.iter().gather(positions.clone().map(op!(|position: u64| position / inner % count)));
        let places = positions.zip(own.map(index_of)).map(op!(|(position, index): (u64, u64)| {
            if index < len {
                (position / inner / count * len + index) * inner + position % inner
            } else {
                u64::MAX
            }
        }));
        let taken = with_type!(array.dtype, T in bits, {
            array.result(array.items::<T>()?.iter().gather(places).collect()?, array.dtype)
        });
        taken.reshape(shape)?.checked_if(is_checked)
    })
}

/// Indices along an axis, as indices of a flattened array of their own shape.
#[pyfunction]
pub fn flat_indices(py: Python, indices: &Array, axis: usize) -> Result<Array> {
    let (len, inner) =
        (indices.shape[axis] as u64, indices.shape[axis + 1..].iter().product::<usize>() as u64);
    let place = op!(|(position, index): (u64, u64)| position + (index - position / inner % len) * inner);
    run(py, || {
        Ok(indices.result(indices.items()?.iter().enumerate().map(place).collect()?, I64).shaped_as(indices))
    })
}

/// The index of each item of the flattened array.
#[pyfunction]
pub fn positions(py: Python, array: &Array) -> Result<Array> {
    run(py, || Ok(array.result(array.device.inner.range(0..array.size() as u64).collect()?, I64)))
}

/// `codes // unit % radix`.
#[pyfunction]
pub fn digits(py: Python, codes: &Array, unit: u64, radix: u64) -> Result<Array> {
    let digit = op!(|code: u64| code / unit % radix);
    run(py, || Ok(codes.result(codes.items()?.iter().map(digit).collect()?, I64)))
}

/// `codes * radix + digits - least`, which wraps.
#[pyfunction]
pub fn with_digits(py: Python, codes: &Array, radix: u64, digits: &Array, least: u64) -> Result<Array> {
    let longer = op!(|(code, digit): (u64, u64)| code * radix + digit - least);
    run(py, || Ok(codes.result(codes.items()?.iter().zip(&*digits.items()?).map(longer).collect()?, I64)))
}
