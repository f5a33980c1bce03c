//! Differences, and the reductions of segments.

use pyo3::prelude::*;
use truewarp::{Buffer, Element, Number, Op, Segments, bf16, f16, op};

use crate::along::unknown_reduction;
use crate::array::Array;
use crate::dtype::{BOOL, I64};
use crate::work::{Result, run};

pub fn indices_of<T: Element>(array: &Array, bests: &Buffer<(u64, T)>) -> Result<Array> {
    Ok(array.result(bests.iter().map(op!(|(index, _): (u64, T)| index)).collect()?, I64))
}

/// For each item that has one `step` places on, that one less the item.
#[pyfunction]
pub fn differences(py: Python, array: &Array, step: usize) -> Result<Array> {
    fn apply<T: Number>(array: &Array, step: usize, op: impl Op<((T, T),), Output = T>) -> Result<Array> {
        let (items, count) = (array.items::<T>()?, array.size().saturating_sub(step));
        let pairs = items.slice(..count).zip(items.slice(items.len() - count..));
        Ok(array.result(pairs.map(op).collect()?, array.dtype))
    }
    run(py, || match array.dtype {
        BOOL => apply(array, step, op!(|(a, b): (u8, u8)| (a != b) as u8)),
        _ => with_type!(array.dtype, T in [
            Float, 2 => f16; BFloat, 2 => bf16; Float, 4 => f32; Float, 8 => f64;
            _, 1 => u8; _, 2 => u16; _, 4 => u32; _, 8 => u64;
        ] apply(array, step, op!(|(item, next): (T, T)| next - item))),
    })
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
            _ => return Err(unknown_reduction(op)),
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
        results.checked_if(is_checked)
    })
}
