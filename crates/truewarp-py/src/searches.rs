//! Searches of what is sorted.

use pyo3::prelude::*;
use truewarp::Order;

use crate::array::Array;
use crate::casts::widened;
use crate::dtype::I64;
use crate::work::{Result, run};

impl Array {
    /// Where each needle, of the same type, goes among these sorted items.
    pub fn bounds(&self, needles: &Array, is_upper: bool) -> Result<Array> {
        let (sorted, needles) = (widened(self)?, widened(needles)?);
        let places = with_type!(sorted.dtype, T in wide, {
            let (sorted, needles) = (sorted.items::<T>()?, needles.items::<T>()?);
            match is_upper {
                false => sorted.iter().lower_bound(&*needles, Order::Ascending).collect()?,
                true => sorted.iter().upper_bound(&*needles, Order::Ascending).collect()?,
            }
        });
        Ok(self.result(places, I64).shaped_as(&needles))
    }
}

#[pyfunction]
pub fn bounds(py: Python, sorted: &Array, needles: &Array, is_upper: bool) -> Result<Array> {
    run(py, || sorted.bounds(needles, is_upper))
}
