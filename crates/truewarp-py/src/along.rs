//! Reductions, running sums, sorts and top-k along one axis, which the caller has checked.
//!
//! Any byte but zero is a true `bool` here, so a mask needs no pass of its own first.

use pyo3::prelude::*;
use truewarp::{Along, Number, Order, Source, bf16, f16, op};

use crate::array::Array;
use crate::dtype::{BOOL, Family, I64};
use crate::mixed::tested;
use crate::work::{Failure, Result, invalid, run};

/// Evaluates `$body` with `$lines` as the array's items along the axis.
macro_rules! with_lines {
    ($array:expr, $axis:expr, $lines:ident => $body:expr) => {
        if $array.dtype == BOOL {
            let bytes = $array.items::<u8>()?;
            let $lines = bytes.iter().map(op!(|byte: u8| byte.min(1))).along(&$array.shape, $axis);
            $body
        } else {
            with_type!($array.dtype, T in numbers, {
                let items = $array.items::<T>()?;
                let $lines = items.iter().along(&$array.shape, $axis);
                $body
            })
        }
    };
}

/// As `with_lines`, in the type that NumPy adds the items in. Signed sums have the bits of unsigned ones.
macro_rules! with_terms {
    ($array:expr, $axis:expr, $lines:ident => $body:expr) => {
        match ($array.dtype.0, $array.dtype.size()) {
            (Family::Bool | Family::Uint, 1) => {
                let (bytes, most) = ($array.items::<u8>()?, if $array.dtype == BOOL { 1 } else { u8::MAX });
                let $lines = bytes.iter().map(op!(|byte: u8| byte.min(most) as u64)).along(&$array.shape, $axis);
                $body
            }
            (Family::Int | Family::Uint, ..8) => with_type!($array.dtype, T in [
                Int, 1 => i8; Int, 2 => i16; Int, 4 => i32; Uint, 2 => u16; Uint, 4 => u32;
            ] {
                let items = $array.items::<T>()?;
                let $lines = items.iter().cast::<u64>().along(&$array.shape, $axis);
                $body
            }),
            _ => with_type!($array.dtype, T in [
                Float, 2 => f16; BFloat, 2 => bf16; Float, 4 => f32; Float, 8 => f64; _, 8 => u64;
            ] {
                let items = $array.items::<T>()?;
                let $lines = items.iter().along(&$array.shape, $axis);
                $body
            }),
        }
    };
}

pub fn unknown_reduction(op: &str) -> Failure {
    invalid(format!("op must be 'sum', 'min', 'max', 'argmin' or 'argmax', not {op:?}"))
}

pub fn order_of(is_descending: bool) -> Order {
    if is_descending { Order::Descending } else { Order::Ascending }
}

impl Array {
    /// One result for each line, on one axis.
    pub fn reduced(&self, axis: usize, op: &str) -> Result<Array> {
        fn extreme(array: &Array, lines: &Along<impl Source<Item: Number>>, op: &str) -> Result<Array> {
            Ok(match op {
                "min" => array.result(lines.min()?, array.dtype),
                "max" => array.result(lines.max()?, array.dtype),
                "argmin" => array.result(lines.argmin()?, I64),
                "argmax" => array.result(lines.argmax()?, I64),
                _ => return Err(unknown_reduction(op)),
            })
        }
        match op {
            "sum" => with_terms!(self, axis, terms => Ok(self.result(terms.sum()?, self.dtype.of_sums()))),
            _ => with_lines!(self, axis, lines => extreme(self, &lines, op)),
        }
    }

    pub fn running_sums(&self, axis: usize, out: Option<&Array>) -> Result<Array> {
        with_terms!(self, axis, terms => match out {
            Some(out) => out.filled(self, |totals| terms.inclusive_sum_into(totals)),
            None => Ok(self.result(terms.inclusive_sum()?, self.dtype.of_sums()).shaped_as(self)),
        })
    }

    /// A sort's loops on the CPU are compiled for each view, which is too much for bools alone.
    fn sortable(&self) -> Result<Array> {
        if self.dtype == BOOL { tested(self, true) } else { Ok(self.clone()) }
    }

    pub fn sorted(&self, axis: usize, is_stable: bool, order: Order, out: Option<&Array>) -> Result<Array> {
        // Equal integers cannot be told apart.
        let is_stable = is_stable && matches!(self.dtype.0, Family::Float | Family::BFloat);
        let keys = self.sortable()?;
        with_type!(self.dtype, T in numbers, {
            let items = keys.items::<T>()?;
            let lines = items.iter().along(&self.shape, axis);
            let sorted = match (out, is_stable) {
                (Some(out), true) => return out.filled(self, |sorted| lines.sort_into(order, sorted)),
                (Some(out), false) => return out.filled(self, |sorted| lines.sort_unstable_into(order, sorted)),
                (None, true) => lines.sorted(order)?,
                (None, false) => lines.sorted_unstable(order)?,
            };
            Ok(self.result(sorted, self.dtype).shaped_as(self))
        })
    }

    /// The indices of the stable sort.
    pub fn order(&self, axis: usize, order: Order, out: Option<&Array>) -> Result<Array> {
        let keys = self.sortable()?;
        with_type!(self.dtype, T in numbers, {
            let items = keys.items::<T>()?;
            let lines = items.iter().along(&self.shape, axis);
            match out {
                Some(out) => out.filled(self, |indices| lines.argsort_into(order, indices)),
                None => Ok(self.result(lines.argsort(order)?, I64).shaped_as(self)),
            }
        })
    }

    /// The first `k` items of each line's stable sort, and their indices.
    pub fn top(&self, axis: usize, k: usize, is_largest: bool) -> Result<(Array, Array)> {
        let order = order_of(is_largest);
        let (mut values, indices) = with_lines!(self, axis, lines => {
            let (values, indices) = lines.top_k(k, order)?;
            (self.result(values, self.dtype), self.result(indices, I64))
        });
        values.shape.clone_from(&self.shape);
        values.shape[axis] = k;
        let indices = indices.shaped_as(&values);
        Ok((values, indices))
    }
}

#[pyfunction]
pub fn reduce(py: Python, array: &Array, axis: usize, op: &str) -> Result<Array> {
    run(py, || array.reduced(axis, op))
}

#[pyfunction]
#[pyo3(signature = (array, axis, out = None))]
pub fn running_sums(py: Python, array: &Array, axis: usize, out: Option<&Array>) -> Result<Array> {
    run(py, || array.running_sums(axis, out))
}

#[pyfunction]
#[pyo3(signature = (array, axis, is_stable, is_descending = false, out = None))]
pub fn sort(
    py: Python,
    array: &Array,
    axis: usize,
    is_stable: bool,
    is_descending: bool,
    out: Option<&Array>,
) -> Result<Array> {
    run(py, || array.sorted(axis, is_stable, order_of(is_descending), out))
}

#[pyfunction]
#[pyo3(signature = (array, axis, is_descending = false, out = None))]
pub fn argsort(
    py: Python,
    array: &Array,
    axis: usize,
    is_descending: bool,
    out: Option<&Array>,
) -> Result<Array> {
    run(py, || array.order(axis, order_of(is_descending), out))
}

#[pyfunction]
pub fn top_k(py: Python, array: &Array, axis: usize, k: usize, is_largest: bool) -> Result<(Array, Array)> {
    run(py, || array.top(axis, k, is_largest))
}
