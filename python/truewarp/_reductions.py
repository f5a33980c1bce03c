"""NumPy's reductions, running sums and differences."""

import builtins
import operator

from . import _native
from ._call import Call
from ._entry import public
from ._libraries import AnyArray
from ._rows import Rows
from ._segments import Op, as_terms, reduce_segments

Axes = int | tuple[int, ...] | None


def _reduce(a: AnyArray, op: Op, axis: Axes, keepdims: bool, device: str | None) -> AnyArray:
    call = Call(device, a)
    rows = Rows(call.take(a), axis)
    if rows.length == 0 and op != "sum":
        raise ValueError(f"`{op}` needs at least one item")
    if rows.count == 1:
        results = _native.reduce(rows.items, op)
    else:
        results = reduce_segments(rows.items, rows.offsets(call.device), op)
    if op == "sum":
        results = call.as_sums(results, rows.items)
    return call.give_scalar_or_array(rows.reduced(results, keepdims))


@public
def sum(a: AnyArray, axis: Axes = None, *, keepdims: bool = False, device: str | None = None) -> AnyArray:
    """As `numpy.sum`. Floats are added in another order, which is the same on every run."""
    return _reduce(a, "sum", axis, keepdims, device)


@public
def min(a: AnyArray, axis: Axes = None, *, keepdims: bool = False, device: str | None = None) -> AnyArray:
    """As `numpy.min`."""
    return _reduce(a, "min", axis, keepdims, device)


@public
def max(a: AnyArray, axis: Axes = None, *, keepdims: bool = False, device: str | None = None) -> AnyArray:
    """As `numpy.max`."""
    return _reduce(a, "max", axis, keepdims, device)


@public
def argmin(
    a: AnyArray, axis: int | None = None, *, keepdims: bool = False, device: str | None = None
) -> AnyArray:
    """As `numpy.argmin`."""
    return _reduce(a, "argmin", None if axis is None else operator.index(axis), keepdims, device)


@public
def argmax(
    a: AnyArray, axis: int | None = None, *, keepdims: bool = False, device: str | None = None
) -> AnyArray:
    """As `numpy.argmax`."""
    return _reduce(a, "argmax", None if axis is None else operator.index(axis), keepdims, device)


@public
def cumsum(a: AnyArray, axis: int | None = None, *, device: str | None = None) -> AnyArray:
    """As `numpy.cumsum`. Floats are added in another order, which is the same on every run."""
    call = Call(device, a)
    items = call.take(a)
    if axis is None:
        return call.give(call.as_sums(_native.running_sums(items), items))
    rows = Rows.along(items if items.shape else items.reshape([1]), axis)
    if rows.count == 1:
        return call.give(rows.restored(call.as_sums(_native.running_sums(rows.items), items)))
    terms, dtype = as_terms(rows.items)
    totals = _native.segmented_running_sums(terms, rows.offsets(call.device))
    return call.give(rows.restored(call.as_sums(_native.cast(totals, dtype), items)))


@public
def diff(a: AnyArray, n: int = 1, axis: int = -1, *, device: str | None = None) -> AnyArray:
    """As `numpy.diff`."""
    if n < 0:
        raise ValueError(f"n must not be negative, and is {n}")
    if n == 0:
        return a
    call = Call(device, a)
    rows = Rows.along(call.take(a), axis)
    differences = rows.items
    for _ in range(builtins.min(n, rows.length) or 1):
        differences = _native.differences(differences)
    return call.give(rows.restored(differences, builtins.max(rows.length - n, 0)))
