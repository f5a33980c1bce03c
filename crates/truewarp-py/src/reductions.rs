//! Sums, extremes, running sums and differences: of a whole array, or of each of its segments.

use pyo3::prelude::*;
use truewarp::ops::Add;
use truewarp::{Buffer, Element, Number, Op, Segments, f16, op};

use crate::array::Array;
use crate::casts::with_bfloat16_widened;
use crate::dtype::{BOOL, DType, Family, I64};
use crate::work::{Failure, Result, invalid, run};

/// Evaluates `$body` with `$T` as the array's type, and `$Sum` as what NumPy adds that up in.
macro_rules! with_sum_type {
    ($dtype:expr, $T:ident, $Sum:ident, $body:expr) => {
        match $dtype {
            DType(Family::Float, _) => with_type!($dtype, $T in [_, 2 => f16; _, 4 => f32; _, 8 => f64;] {
                type $Sum = $T;
                $body
            }),
            _ => with_type!($dtype, $T in [
                Int, 1 => i8; Int, 2 => i16; Int, 4 => i32; _, 1 => u8; _, 2 => u16; _, 4 => u32; _, 8 => u64;
            ] {
                type $Sum = u64;
                $body
            }),
        }
    };
}

fn unknown(op: &str) -> Failure {
    invalid(format!("op must be 'sum', 'min', 'max', 'argmin' or 'argmax', not {op:?}"))
}

pub fn indices_of<T: Element>(array: &Array, bests: &Buffer<(u64, T)>) -> Result<Array> {
    Ok(array.result(bests.iter().map(op!(|(index, _): (u64, T)| index)).collect()?, I64))
}

/// One item.
#[pyfunction]
pub fn reduce(py: Python, array: &Array, op: &str) -> Result<Array> {
    fn extreme<T: Number>(array: &Array, op: &str) -> Result<Array> {
        let items = array.items::<T>()?;
        match op {
            "min" => Ok(array.result(items.iter().min()?.into_buffer(), array.dtype)),
            "max" => Ok(array.result(items.iter().max()?.into_buffer(), array.dtype)),
            "argmin" => indices_of(array, &items.iter().argmin()?.into_buffer()),
            "argmax" => indices_of(array, &items.iter().argmax()?.into_buffer()),
            _ => Err(unknown(op)),
        }
    }
    let reduce = |array: &Array| match op {
        "sum" => with_sum_type!(array.dtype, T, Sum, {
            let total = array.items::<T>()?.iter().cast::<Sum>().sum()?;
            Ok(array.result(total.into_buffer(), array.dtype.of_sums()))
        }),
        _ => with_type!(array.dtype, T in numbers, extreme::<T>(array, op)),
    };
    run(py, || with_bfloat16_widened(array, &reduce))
}

#[pyfunction]
pub fn running_sums(py: Python, array: &Array) -> Result<Array> {
    let scan = |array: &Array| {
        with_sum_type!(array.dtype, T, Sum, {
            Ok(array.result(array.items::<T>()?.iter().cast::<Sum>().inclusive_sum()?, array.dtype.of_sums()))
        })
    };
    run(py, || with_bfloat16_widened(array, &scan))
}

/// Each item's successor less the item. The last has no successor, and means nothing.
#[pyfunction]
pub fn differences(py: Python, array: &Array) -> Result<Array> {
    fn apply<T: Number>(array: &Array, op: impl Op<(T, T), Output = T>) -> Result<Array> {
        Ok(array.result(array.items::<T>()?.iter().adjacent_difference_right(op).collect()?, array.dtype))
    }
    let subtract = |array: &Array| match array.dtype {
        BOOL => apply(array, op!(|a: u8, b: u8| (a != b) as u8)),
        _ => with_type!(array.dtype, T in [
            Float, 2 => f16; Float, 4 => f32; Float, 8 => f64; _, 1 => u8; _, 2 => u16; _, 4 => u32; _, 8 => u64;
        ] apply(array, op!(|item: T, next: T| next - item))),
    };
    run(py, || with_bfloat16_widened(array, &subtract))
}

/// An empty segment's minimum or maximum has the bits of `if_empty`, and its index is -1. With `is_checked`, it waits
/// to report bad offsets.
#[pyfunction]
pub fn segmented_reduce(
    py: Python,
    array: &Array,
    offsets: &Array,
    op: &str,
    if_empty: &Array,
    is_checked: bool,
) -> Result<Array> {
    fn extreme<T: Number>(array: &Array, offsets: &Array, op: &str, if_empty: &Array) -> Result<Array> {
        let (items, offsets) = (array.items::<T>()?, offsets.items::<i64>()?);
        let bests = match op {
            "min" | "argmin" => items.iter().segmented_argmin(&Segments::from_offsets(&*offsets))?,
            "max" | "argmax" => items.iter().segmented_argmax(&Segments::from_offsets(&*offsets))?,
            _ => return Err(unknown(op)),
        };
        if op.starts_with("arg") {
            return indices_of(array, &bests);
        }
        let filler = if_empty.only_item::<T>()?;
        let values =
            bests.iter().map(op!(|(index, best): (u64, T)| if index == u64::MAX { filler } else { best }));
        Ok(array.result(values.collect()?, array.dtype))
    }
    run(py, || {
        let results = match op {
            "sum" => with_type!(array.dtype, T in sums, {
                let totals = array.items::<T>()?.iter().segmented_sum(&Segments::from_offsets(&*offsets.items::<i64>()?))?;
                array.result(totals, array.dtype)
            }),
            _ => with_type!(array.dtype, T in wide, extreme::<T>(array, offsets, op, if_empty)?),
        };
        if is_checked {
            array.device.inner.synchronize()?;
        }
        Ok(results)
    })
}

#[pyfunction]
pub fn segmented_running_sums(py: Python, array: &Array, offsets: &Array) -> Result<Array> {
    run(py, || {
        let offsets = offsets.items::<i64>()?;
        with_type!(array.dtype, T in sums, {
            let totals = array.items::<T>()?.iter().segmented_inclusive_scan(&Segments::from_offsets(&*offsets), Add)?;
            Ok(array.result(totals, array.dtype))
        })
    })
}
