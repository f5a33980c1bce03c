//! Conversions between types, as NumPy's `astype` makes them. Each pair is a kernel, so most go through a third type.

use pyo3::prelude::*;
use truewarp::{Number, bf16, f16};

use crate::array::Array;
use crate::dtype::Family::{Bool, Float, Int, Uint};
use crate::dtype::{BF16, BOOL, DType, F32, I64};
use crate::mixed::{adjacent_values, tested};
use crate::work::{Result, run};

/// Floats go only to floats. A `bool` is true if the lowest byte is not zero.
#[pyfunction]
pub fn cast(py: Python, array: &Array, dtype: &str) -> Result<Array> {
    let dtype = DType::named(dtype)?;
    if dtype == array.dtype { Ok(array.clone()) } else { run(py, || converted(array, dtype)) }
}

/// As the least of the five types that the rarer algorithms take.
#[pyfunction]
pub fn widen(py: Python, array: &Array) -> Result<Array> {
    run(py, || widened(array))
}

pub fn widened(array: &Array) -> Result<Array> {
    match array.dtype {
        DType(Float, 2) | BF16 => converted(array, F32),
        DType(Uint, 4) => converted(array, I64),
        DType(_, 1 | 2) => converted(array, DType(Int, 4)),
        _ => Ok(array.clone()),
    }
}

fn converted(array: &Array, to: DType) -> Result<Array> {
    fn direct<T: Number, U: Number>(array: &Array, to: DType) -> Result<Array> {
        Ok(array.result(array.items::<T>()?.iter().cast::<U>().collect()?, to).shaped_as(array))
    }
    let through = |middle| converted(&converted(array, middle)?, to);
    match (array.dtype, to) {
        (from, _) if from == to => Ok(array.clone()),
        (BF16, F32) => direct::<bf16, f32>(array, to),
        (F32, BF16) => direct::<f32, bf16>(array, to),
        (BF16, _) | (_, BF16) => through(F32),
        (DType(Float, 2), DType(Float, 4)) => direct::<f16, f32>(array, to),
        (DType(Float, 4), DType(Float, 2)) => direct::<f32, f16>(array, to),
        (DType(Float, 4), DType(Float, 8)) => direct::<f32, f64>(array, to),
        (DType(Float, 8), DType(Float, 4)) => direct::<f64, f32>(array, to),
        (DType(Float, _), DType(Float, _)) => through(DType(Float, 4)),
        (DType(Float, _), _) => Err(crate::dtype::unsupported(to.name()).into()),

        (DType(_, 8), DType(Float, 8)) => adjacent_values(array, to),
        (DType(_, 8), DType(Float, _)) => through(DType(Float, 8)),
        (_, DType(Float, _)) => through(I64),

        (DType(_, 1), BOOL) => tested(array, true),
        (_, BOOL) => through(DType(Uint, 1)),
        (DType(_, size), DType(_, same)) if size == same => Ok(Array { dtype: to, ..array.clone() }),
        (DType(_, 8), _) => {
            with_type!(to, U in [_, 1 => u8; _, 2 => u16; _, 4 => u32;] direct::<u64, U>(array, to))
        }
        (DType(Int, 4), DType(_, 8)) => direct::<i32, i64>(array, to),
        (DType(Uint, 4), DType(_, 8)) => direct::<u32, u64>(array, to),
        (DType(_, 4), _) => with_type!(to, U in [_, 1 => u8; _, 2 => u16;] direct::<u32, U>(array, to)),
        (DType(Int, 1), DType(_, 4)) => direct::<i8, i32>(array, to),
        (DType(Int, 2), DType(_, 4)) => direct::<i16, i32>(array, to),
        (DType(Bool | Uint, 1), DType(_, 4)) => direct::<u8, u32>(array, to),
        (DType(Uint, 2), DType(_, 4)) => direct::<u16, u32>(array, to),
        _ => through(DType(Int, 4)),
    }
}
