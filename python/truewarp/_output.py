"""The `out` argument: results that go to the caller's arrays."""

from collections.abc import Callable

import numpy as np

from ._call import Call
from ._dtypes import WHOLE_NUMBERS, is_time
from ._exact import changed_places, converted
from ._host import in_unit
from ._libraries import AnyArray, library_of
from ._native import Array


def _dtype_of(out: AnyArray) -> str:
    return str(getattr(out.dtype, "name", out.dtype)).removeprefix("torch.")


def _fitted(result: AnyArray, out: AnyArray) -> AnyArray:
    """The result in the type, the library and the place of `out`. It is an `Array`, or NumPy's times."""
    library = library_of(out)
    library.require_writable(out)
    if tuple(out.shape) != tuple(result.shape):
        raise ValueError(f"out must have the shape {tuple(result.shape)}, not {tuple(out.shape)}")
    dtype = _dtype_of(out)
    if isinstance(result, Array) and dtype in WHOLE_NUMBERS:
        fitted, is_exact = converted(result, dtype)
        if changed_places(is_exact) is None:
            home = library.device_of(out)
            return library.give(fitted.to(home), home)
    elif not isinstance(result, Array) and is_time(dtype):
        times, is_same = in_unit(np.asarray(result), out.dtype)
        if is_same.all():
            return times
    raise TypeError(f"this result of dtype {result.dtype} does not fit an out of dtype {dtype}")


def store(results: AnyArray, out: AnyArray) -> AnyArray:
    """Copies one result, or each of a tuple. If any does not fit, nothing is written."""
    if not isinstance(results, tuple):
        return store((results,), (out,))[0]
    if not isinstance(out, tuple) or len(out) != len(results):
        raise TypeError(f"out must be a tuple of {len(results)} arrays")
    for array, fitted in zip(out, list(map(_fitted, results, out)), strict=True):
        array[...] = fitted
    return out


def deliver(call: Call, results: AnyArray, out: AnyArray) -> AnyArray:
    """One `Array` or a tuple of them, in `out` if there is one. Otherwise NumPy gets a scalar for no axes."""
    if out is not None:
        return store(results, out)
    if isinstance(results, tuple):
        return tuple(map(call.give, results))
    return call.give_scalar_or_array(results)


def deliver_like(
    call: Call, items: Array, dtype: str, compute: Callable[[Array | None], Array], out: AnyArray
) -> AnyArray:
    """As `deliver`, for a result of `dtype` in the shape of `items`. Where it can, `compute` gets `out` to fill."""
    if out is not None:
        library = library_of(out)
        library.require_writable(out)
        # Taking bools, or an array that is not plain, makes a copy.
        is_alike = _dtype_of(out) == dtype != "bool" and list(out.shape) == items.shape
        if is_alike and library.is_plain(out) and library.device_of(out) is call.device:
            target = call.take(out)
            if not target.overlaps(items):
                compute(target)
                library.note_write(out)
                return out
    return deliver(call, compute(None), out)
