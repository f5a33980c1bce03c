"""NumPy's reductions, running sums and differences."""

import builtins
import operator

from . import _native
from ._call import Call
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
        return call.give_scalar_or_array(rows.reduced(_native.reduce(rows.items, op), keepdims))
    return call.give(rows.reduced(reduce_segments(rows.items, rows.offsets(call.device), op), keepdims))


def sum(a: AnyArray, axis: Axes = None, *, keepdims: bool = False, device: str | None = None) -> AnyArray:
    """As `numpy.sum`. Floats are added in another order, which is the same on every run."""
    return _reduce(a, "sum", axis, keepdims, device)


def min(a: AnyArray, axis: Axes = None, *, keepdims: bool = False, device: str | None = None) -> AnyArray:
    """As `numpy.min`."""
    return _reduce(a, "min", axis, keepdims, device)


def max(a: AnyArray, axis: Axes = None, *, keepdims: bool = False, device: str | None = None) -> AnyArray:
    """As `numpy.max`."""
    return _reduce(a, "max", axis, keepdims, device)


def argmin(
    a: AnyArray, axis: int | None = None, *, keepdims: bool = False, device: str | None = None
) -> AnyArray:
    """As `numpy.argmin`."""
    return _reduce(a, "argmin", None if axis is None else operator.index(axis), keepdims, device)


def argmax(
    a: AnyArray, axis: int | None = None, *, keepdims: bool = False, device: str | None = None
) -> AnyArray:
    """As `numpy.argmax`."""
    return _reduce(a, "argmax", None if axis is None else operator.index(axis), keepdims, device)


def cumsum(a: AnyArray, axis: int | None = None, *, device: str | None = None) -> AnyArray:
    """As `numpy.cumsum`. Floats are added in another order, which is the same on every run."""
    call = Call(device, a)
    items = call.take(a)
    if axis is None:
        return call.give(_native.running_sums(items))
    rows = Rows.along(items if items.shape else items.reshape([1]), axis)
    if rows.count == 1:
        return call.give(rows.restored(_native.running_sums(rows.items)))
    terms, dtype = as_terms(rows.items)
    totals = _native.segmented_running_sums(terms, rows.offsets(call.device))
    return call.give(rows.restored(_native.cast(totals, dtype)))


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
