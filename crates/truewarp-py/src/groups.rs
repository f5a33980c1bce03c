//! Reductions of the values that share a key.

use pyo3::prelude::*;
use truewarp::ops::{Max, Min};
use truewarp::{Number, op};

use crate::array::Array;
use crate::dtype::I64;
use crate::work::{Result, run};

/// The distinct `int64` keys in rising order and the "sum", "min" or "max" of each one's values, unless the library
/// finds that a sort is faster. Waits.
#[pyfunction]
pub fn group_without_sort(
    py: Python,
    keys: &Array,
    values: &Array,
    op: &str,
) -> Result<Option<(Array, Array)>> {
    // The rule is an argument of the kernels, so one set of them serves all three.
    fn group<T: Number>(keys: &Array, values: &Array, op: &str) -> Result<Option<(Array, Array)>> {
        let (adds, takes_least, least, greatest) = (op == "sum", op == "min", Min, Max);
        let combine = op!(|a: T, b: T| {
            if adds {
                a + b
            } else if takes_least {
                least.call((a, b))
            } else {
                greatest.call((a, b))
            }
        });
        let groups = keys.items::<i64>()?.iter().group_by_without_sort(&*values.items::<T>()?, combine)?;
        Ok(groups.map(|(distinct, totals)| (keys.result(distinct, I64), values.result(totals, values.dtype))))
    }
    run(py, || with_type!(values.dtype, T in wide, group::<T>(keys, values, op)))
}
