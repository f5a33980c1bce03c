//! Searches, membership and distinct values. Both arrays of a call have one type, and bools are 0 or 1.

use pyo3::prelude::*;
use truewarp::{Order, Side};

use crate::array::Array;
use crate::dtype::{BOOL, I64};
use crate::mixed::tested;
use crate::work::{Result, run};

impl Array {
    /// Where each needle goes among these sorted items.
    pub fn bounds(&self, needles: &Array, is_upper: bool) -> Result<Array> {
        let side = if is_upper { Side::Right } else { Side::Left };
        let places = with_type!(self.dtype, T in numbers, {
            self.items::<T>()?.iter().search_sorted(&*needles.items::<T>()?, Order::Ascending, side)?
        });
        Ok(self.result(places, I64).shaped_as(needles))
    }

    pub fn is_in(&self, members: &Array, is_inverted: bool) -> Result<Array> {
        let flags =
            with_type!(self.dtype, T in numbers, self.items::<T>()?.iter().is_in(&*members.items::<T>()?)?);
        let found = self.result(flags, BOOL).shaped_as(self);
        if is_inverted { tested(&found, false) } else { Ok(found) }
    }

    /// Each value once, in order, and if asked for, how often it comes.
    pub fn distinct(&self, with_counts: bool) -> Result<(Array, Option<Array>)> {
        with_type!(self.dtype, T in numbers, {
            let items = self.items::<T>()?;
            if !with_counts {
                return Ok((self.result(items.iter().distinct()?, self.dtype), None));
            }
            let (values, counts) = items.iter().distinct_with_counts()?;
            Ok((self.result(values, self.dtype), Some(self.result(counts, I64))))
        })
    }
}

#[pyfunction]
pub fn bounds(py: Python, sorted: &Array, needles: &Array, is_upper: bool) -> Result<Array> {
    run(py, || sorted.bounds(needles, is_upper))
}

#[pyfunction]
pub fn is_in(py: Python, array: &Array, members: &Array, is_inverted: bool) -> Result<Array> {
    run(py, || array.is_in(members, is_inverted))
}

#[pyfunction]
pub fn distinct(py: Python, array: &Array, with_counts: bool) -> Result<(Array, Option<Array>)> {
    run(py, || array.distinct(with_counts))
}
