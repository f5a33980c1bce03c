//! The usual call, from the public function's arguments to its result, with no Python code between.
//!
//! It has arrays in C order of NumPy, PyTorch or CuPy, and no `device`. For any other call these functions give
//! `None` or a `TypeError`, and the package's general code runs, which also words the errors of bad arguments.

use pyo3::prelude::*;

use crate::along::order_of;
use crate::array::Array;
use crate::dtype::BOOL;
use crate::libraries::{Library, take};
use crate::work::{Result, run};

type Object<'py> = Bound<'py, PyAny>;
type Answer<'py> = Result<Option<Object<'py>>>;

/// The array, flattened if there is no axis, and the axis counted from the start.
fn along(mut array: Array, axis: Option<isize>) -> Option<(Array, usize)> {
    let Some(axis) = axis else {
        array.shape = vec![array.size()];
        return Some((array, 0));
    };
    let rank = array.shape.len();
    let axis = if axis < 0 { rank.checked_add_signed(axis)? } else { axis as usize };
    (axis < rank).then_some((array, axis))
}

fn take_along(a: &Object, axis: Option<isize>, device: Option<Object>) -> Option<(Library, Array, usize)> {
    let (library, array) = take(a, device)?;
    along(array, axis).map(|(array, axis)| (library, array, axis))
}

fn reduce<'py>(
    a: &Object<'py>,
    op: &str,
    axis: Option<isize>,
    keepdims: bool,
    device: Option<Object>,
) -> Answer<'py> {
    let Some((library, array)) = take(a, device) else { return Ok(None) };
    let rank = array.shape.len();
    let Some((array, own)) = along(array, axis) else { return Ok(None) };
    let mut results = run(a.py(), || array.reduced(own, op))?;
    if op == "sum" {
        results.dtype = library.type_of_sums(array.dtype);
    }
    results.shape = array.shape;
    match (keepdims, axis) {
        (false, _) => _ = results.shape.remove(own),
        (true, Some(_)) => results.shape[own] = 1,
        (true, None) => results.shape = vec![1; rank],
    }
    library.give(a.py(), results).map(Some)
}

macro_rules! reductions {
    ($($name:ident),*) => {$(
        #[pyfunction]
        #[pyo3(signature = (a, axis = None, *, keepdims = false, device = None))]
        fn $name<'py>(a: &Object<'py>, axis: Option<isize>, keepdims: bool, device: Option<Object>) -> Answer<'py> {
            reduce(a, stringify!($name), axis, keepdims, device)
        }
    )*};
}

reductions!(sum, min, max, argmin, argmax);

#[pyfunction]
#[pyo3(signature = (a, axis = None, *, device = None))]
fn cumsum<'py>(a: &Object<'py>, axis: Option<isize>, device: Option<Object>) -> Answer<'py> {
    let Some((library, array, axis)) = take_along(a, axis, device) else { return Ok(None) };
    let totals = run(a.py(), || array.running_sums(axis, None))?;
    library.give(a.py(), Array { dtype: library.type_of_sums(array.dtype), ..totals }).map(Some)
}

fn is_stable(kind: Option<&str>) -> Option<bool> {
    match kind {
        None | Some("quicksort" | "heapsort") => Some(false),
        Some("stable" | "mergesort") => Some(true),
        Some(_) => None,
    }
}

#[pyfunction]
#[pyo3(signature = (a, axis = Some(-1), kind = None, *, descending = false, device = None))]
fn sort<'py>(
    a: &Object<'py>,
    axis: Option<isize>,
    kind: Option<&str>,
    descending: bool,
    device: Option<Object>,
) -> Answer<'py> {
    let Some(((library, array, axis), is_stable)) = take_along(a, axis, device).zip(is_stable(kind)) else {
        return Ok(None);
    };
    library.give(a.py(), run(a.py(), || array.sorted(axis, is_stable, order_of(descending), None))?).map(Some)
}

#[pyfunction]
#[pyo3(signature = (a, axis = Some(-1), kind = None, *, descending = false, device = None))]
fn argsort<'py>(
    a: &Object<'py>,
    axis: Option<isize>,
    kind: Option<&str>,
    descending: bool,
    device: Option<Object>,
) -> Answer<'py> {
    let Some((library, array, axis)) = is_stable(kind).and(take_along(a, axis, device)) else {
        return Ok(None);
    };
    library.give(a.py(), run(a.py(), || array.order(axis, order_of(descending), None))?).map(Some)
}

#[pyfunction]
#[pyo3(signature = (a, k, axis = Some(-1), *, largest = true, device = None))]
fn topk<'py>(
    a: &Object<'py>,
    k: usize,
    axis: Option<isize>,
    largest: bool,
    device: Option<Object>,
) -> Result<Option<(Object<'py>, Object<'py>)>> {
    let taken = take_along(a, axis, device).filter(|(_, array, axis)| k <= array.shape[*axis]);
    let Some((library, array, axis)) = taken else { return Ok(None) };
    let (values, indices) = run(a.py(), || array.top(axis, k, largest))?;
    Ok(Some((library.give(a.py(), values)?, library.give(a.py(), indices)?)))
}

/// Two arrays of one library, place and type, which is not `bool`.
fn take_both(first: &Object, second: &Object, device: Option<Object>) -> Option<(Library, Array, Array)> {
    let ((library, items), (_, others)) = (take(first, device)?, take(second, None)?);
    let is_alike = first.get_type().is(second.get_type()) && items.device.shares_memory_with(&others.device);
    (is_alike && items.dtype == others.dtype && items.dtype != BOOL).then_some((library, items, others))
}

#[pyfunction]
#[pyo3(signature = (a, v, side = "left", *, device = None))]
fn searchsorted<'py>(a: &Object<'py>, v: &Object, side: &str, device: Option<Object>) -> Answer<'py> {
    match (take_both(a, v, device), side) {
        (Some((library, items, needles)), "left" | "right") if items.shape.len() == 1 => {
            library.give(a.py(), run(a.py(), || items.bounds(&needles, side == "right"))?).map(Some)
        }
        _ => Ok(None),
    }
}

#[pyfunction]
#[pyo3(signature = (element, test_elements, *, invert = false, device = None))]
fn isin<'py>(
    element: &Object<'py>,
    test_elements: &Object,
    invert: bool,
    device: Option<Object>,
) -> Answer<'py> {
    // Unlike the other functions, NumPy's `isin` gives an array with no axes in place of a scalar.
    let taken = take_both(element, test_elements, device).filter(|(_, items, _)| !items.shape.is_empty());
    let Some((library, items, members)) = taken else { return Ok(None) };
    library.give(element.py(), run(element.py(), || items.is_in(&members, invert))?).map(Some)
}

#[pyfunction]
#[pyo3(signature = (ar, return_index = false, return_inverse = false, return_counts = false, *, device = None))]
fn unique<'py>(
    ar: &Object<'py>,
    return_index: bool,
    return_inverse: bool,
    return_counts: bool,
    device: Option<Object>,
) -> Answer<'py> {
    let taken = take(ar, device).filter(|(_, items)| items.dtype != BOOL && !return_index && !return_inverse);
    let (py, Some((library, items))) = (ar.py(), taken) else { return Ok(None) };
    let (values, counts) = run(py, || items.distinct(return_counts))?;
    let values = library.give(py, values)?;
    Ok(Some(match counts {
        Some(counts) => (values, library.give(py, counts)?).into_pyobject(py)?.into_any(),
        None => values,
    }))
}

/// The direct form of the public function of this name, if it has one.
#[pyfunction]
pub fn direct_form<'py>(py: Python<'py>, name: &str) -> PyResult<Option<Object<'py>>> {
    macro_rules! named {
        ($($function:ident),*) => {
            match name {
                $(stringify!($function) => Ok(Some(wrap_pyfunction!($function, py)?.into_any())),)*
                _ => Ok(None),
            }
        };
    }
    named!(sum, min, max, argmin, argmax, cumsum, sort, argsort, topk, searchsorted, isin, unique)
}
