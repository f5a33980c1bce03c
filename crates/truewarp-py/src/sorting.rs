//! Sorts, and searches of what is sorted.

use pyo3::prelude::*;
use truewarp::{DeviceKind, Number, Order, Segments, op};

use crate::array::Array;
use crate::casts::with_bfloat16_widened;
use crate::dtype::I64;
use crate::work::{Result, invalid, run};

/// A merge sort of this many items is one launch, where a radix sort has one for each byte.
const ONE_BLOCK: usize = 1024;

fn order(is_descending: bool) -> Order {
    if is_descending { Order::Descending } else { Order::Ascending }
}

#[pyfunction]
pub fn sort(py: Python, array: &Array) -> Result<Array> {
    fn sort<T: Number>(array: &Array) -> Result<Array> {
        let items = array.items::<T>()?;
        let is_short = items.len() <= ONE_BLOCK && array.device.inner.kind() != DeviceKind::Cpu;
        let write = |to: &mut _| {
            if const { size_of::<T>() >= 4 } && is_short {
                return items.iter().sort_by_into(Order::Ascending, to);
            }
            items.iter().sort_unstable_into(Order::Ascending, to)
        };
        // SAFETY: a sort writes every item.
        Ok(array.result(unsafe { array.written(items.len(), write)? }, array.dtype))
    }
    run(py, || with_bfloat16_widened(array, &|array| with_type!(array.dtype, T in numbers, sort::<T>(array))))
}

/// Stable.
#[pyfunction]
pub fn argsort(py: Python, array: &Array) -> Result<Array> {
    fn argsort(array: &Array) -> Result<Array> {
        // Narrow indices move so much faster that widening them afterwards pays.
        if u32::try_from(array.size()).is_err() {
            let whole = array.result(array.device.inner.upload(&[0, array.size() as i64])?, I64);
            return within_segments(&crate::casts::widened(array)?, &whole, Order::Ascending);
        }
        let narrow = with_type!(array.dtype, T in numbers, {
            let items = array.items::<T>()?;
            // SAFETY: a sort writes every item.
            unsafe { array.written::<u32>(items.len(), |to| items.iter().argsort_into(Order::Ascending, to))? }
        });
        Ok(array.result(narrow.iter().cast::<u64>().collect()?, I64))
    }
    run(py, || with_bfloat16_widened(array, &argsort))
}

fn within_segments(array: &Array, offsets: &Array, order: Order) -> Result<Array> {
    let (offsets, mut indices) =
        (offsets.items::<i64>()?, array.device.inner.range(0..array.size() as u64).collect()?);
    with_type!(array.dtype, T in wide, {
        let mut keys = array.items::<T>()?.iter().collect()?;
        keys.segmented_sort_pairs(&mut indices, &Segments::from_offsets(&*offsets), order)?;
    });
    Ok(array.result(indices, I64))
}

/// The stable order of each row of `len` items: as indices of the whole array, and as indices within the row.
#[pyfunction]
pub fn argsort_rows(py: Python, array: &Array, len: u64, is_descending: bool) -> Result<(Array, Array)> {
    let offsets = crate::moves::steps(py, &array.device, array.size() as u64 / len.max(1) + 1, len)?;
    run(py, || {
        let indices = within_segments(array, &offsets, order(is_descending))?;
        let columns = indices.items::<u64>()?.iter().map(op!(|index: u64| index % len)).collect()?;
        Ok((indices, array.result(columns, I64)))
    })
}

/// The first `k` indices of the stable order.
#[pyfunction]
pub fn top_indices(py: Python, array: &Array, k: usize, is_descending: bool) -> Result<Array> {
    fn top<T: Number>(array: &Array, k: usize, order: Order) -> Result<Array> {
        let (items, value) = (array.items::<T>()?, op!(|(_, item): (u64, T)| item));
        // SAFETY: there are at least `k` items, so all `k` are written.
        let best =
            unsafe { array.written(k, |to| items.iter().enumerate().top_k_by_key_into(value, order, to))? };
        crate::reductions::indices_of(array, &best)
    }
    if k > array.size() {
        return Err(invalid(format!("k is {k}, and there are only {} items", array.size())));
    }
    run(py, || with_type!(array.dtype, T in wide, top::<T>(array, k, order(is_descending))))
}

#[pyfunction]
pub fn bounds(py: Python, sorted: &Array, needles: &Array, is_upper: bool) -> Result<Array> {
    run(py, || {
        let places = with_type!(sorted.dtype, T in wide, {
            let (sorted, needles) = (sorted.items::<T>()?, needles.items::<T>()?);
            match is_upper {
                false => sorted.iter().lower_bound(&*needles, Order::Ascending).collect()?,
                true => sorted.iter().upper_bound(&*needles, Order::Ascending).collect()?,
            }
        });
        Ok(sorted.result(places, I64))
    })
}
