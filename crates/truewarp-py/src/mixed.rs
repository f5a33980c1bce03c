//! Exact comparisons between `int64`, `uint64` and `float64`, of which none holds another, and masks for their results.
//!
//! The types are arguments of the kernels, so one kernel serves every pair.

use pyo3::prelude::*;
use truewarp::{op, operator};

use crate::array::Array;
use crate::dtype::{BOOL, DType, Family, I64, unsupported};
use crate::keys::magnitude_bits;
use crate::work::{Result, invalid, run};

const INT: u8 = 0;
const UINT: u8 = 1;
const FLOAT: u8 = 2;

fn kind_of(dtype: DType) -> Result<u8> {
    match dtype {
        DType(Family::Int, 8) => Ok(INT),
        DType(Family::Uint, 8) => Ok(UINT),
        DType(Family::Float, 8) => Ok(FLOAT),
        other => Err(unsupported(other.name()).into()),
    }
}

#[operator]
fn nearest_float(bits: u64, kind: u8) -> f64 {
    match kind {
        INT => bits as i64 as f64,
        UINT => bits as f64,
        _ => f64::from_bits(bits),
    }
}

/// What `nearest_float` rounds away. An integer without its low 11 bits is exact as a float, so no step here rounds.
#[operator]
fn rounding_error(bits: u64, kind: u8) -> f64 {
    let low = bits & 0x7ff;
    if kind == FLOAT { 0.0 } else { nearest_float(bits - low, kind) - nearest_float(bits, kind) + low as f64 }
}

/// For each item, a value of the type `to` such that no other lies between the two. A NaN is above all integers.
pub fn adjacent_values(array: &Array, to: DType) -> Result<Array> {
    let (source, target) = (kind_of(array.dtype)?, kind_of(to)?);
    let convert = op!(|bits: u64| {
        let float = nearest_float(bits, source);
        let number = if float.is_nan() { f64::INFINITY } else { float };
        match target {
            FLOAT => float.to_bits(),
            INT if source == FLOAT => number as i64 as u64,
            UINT if source == FLOAT => number as u64,
            INT if source == UINT => bits.min(u64::MAX >> 1u32),
            UINT if source == INT => (bits as i64).max(0) as u64,
            _ => bits,
        }
    });
    Ok(array.result(array.items::<u64>()?.iter().map(convert).collect()?, to).shaped_as(array))
}

#[pyfunction]
pub fn adjacent(py: Python, array: &Array, dtype: &str) -> Result<Array> {
    let dtype = DType::named(dtype)?;
    if dtype == array.dtype { Ok(array.clone()) } else { run(py, || adjacent_values(array, dtype)) }
}

/// Whether each pair stands in the relation "<", "<=" or "==". As in a sort, NaNs are equal, and above all numbers.
#[pyfunction]
pub fn compare(py: Python, left: &Array, relation: &str, right: &Array) -> Result<Array> {
    let (if_below, if_equal) = match relation {
        "<" => (true, false),
        "<=" => (true, true),
        "==" => (false, true),
        _ => return Err(invalid(format!("there is no relation {relation:?}"))),
    };
    let (left_kind, right_kind) = (kind_of(left.dtype)?, kind_of(right.dtype)?);
    let holds = op!(|(a, b): (u64, u64)| {
        let (x, y) = (nearest_float(a, left_kind), nearest_float(b, right_kind));
        let (x_error, y_error) = (rounding_error(a, left_kind), rounding_error(b, right_kind));
        let is_below = (x < y) | ((x == y) & (x_error < y_error)) | (y.is_nan() & !x.is_nan());
        let is_equal = ((x == y) & (x_error == y_error)) | (x.is_nan() & y.is_nan());
        ((is_below & if_below) | (is_equal & if_equal)) as u8
    });
    run(py, || {
        let flags = left.items::<u64>()?.iter().zip(&*right.items::<u64>()?).map(holds).collect()?;
        Ok(left.result(flags, BOOL).shaped_as(left))
    })
}

/// As `numpy.where`, for items of eight bytes.
#[pyfunction]
pub fn choose(py: Python, flags: &Array, if_true: &Array, if_false: &Array) -> Result<Array> {
    run(py, || {
        let (conditions, first, second) = (flags.items::<u8>()?, if_true.items()?, if_false.items()?);
        let pick = op!(|((flag, a), b): ((u8, u64), u64)| if flag != 0 { a } else { b });
        let chosen = conditions.iter().zip(&*first).zip(&*second).map(pick).collect()?;
        Ok(flags.result(chosen, if_true.dtype).shaped_as(flags))
    })
}

/// As `numpy.flatnonzero`. Waits.
#[pyfunction]
pub fn nonzero(py: Python, array: &Array) -> Result<Array> {
    run(py, || {
        let magnitude = magnitude_bits(array.dtype);
        let flags = match array.dtype.size() {
            1 => array.clone(),
            _ => with_type!(array.dtype, T in [_, 2 => u16; _, 4 => u32; _, 8 => u64;] {
                let is_set = op!(|bits: T| (bits & magnitude as T != 0) as u8);
                array.result(array.items::<T>()?.iter().map(is_set).collect()?, BOOL)
            }),
        };
        let (items, is_set) = (flags.items::<u8>()?, op!(|(_, flag): (u64, u8)| flag != 0));
        let found = items.iter().enumerate().filter(is_set).collect()?;
        Ok(flags.result(found.iter().map(op!(|(index, _): (u64, u8)| index)).collect()?, I64))
    })
}

#[pyfunction]
pub fn both(py: Python, first: &Array, second: &Array) -> Result<Array> {
    run(py, || {
        let is_both = op!(|(a, b): (u8, u8)| a & b);
        let flags = first.items::<u8>()?.iter().zip(&*second.items::<u8>()?).map(is_both).collect()?;
        Ok(first.result(flags, BOOL).shaped_as(first))
    })
}

#[pyfunction]
pub fn negate(py: Python, flags: &Array) -> Result<Array> {
    run(py, || tested(flags, false))
}

/// 1 for each byte whose truth is `wanted`, and 0 for the others. Any byte but zero is true.
pub fn tested(bytes: &Array, wanted: bool) -> Result<Array> {
    let flags = bytes.items::<u8>()?.iter().map(op!(|byte: u8| ((byte != 0) == wanted) as u8)).collect()?;
    Ok(bytes.result(flags, BOOL).shaped_as(bytes))
}
