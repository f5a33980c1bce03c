"""NumPy's reductions, running sums and differences."""

import builtins
import operator

from . import _native
from ._axes import along, axes_of, flat, merged, strides_of
from ._call import Call
from ._entry import public
from ._libraries import AnyArray
from ._segments import Op

Axes = int | tuple[int, ...] | None


def _reduce(a: AnyArray, op: Op, axis: Axes, keepdims: bool, device: str | None) -> AnyArray:
    call = Call(device, a)
    items = call.take(a)
    axes = axes_of(items, axis)
    lines = merged(items, axes)
    if lines.shape[1] == 0 and op != "sum":
        raise ValueError(f"`{op}` needs at least one item")
    results = _native.reduce(lines, 1, op)
    if op == "sum":
        results = call.as_sums(results, items)
    shape = [1 if axis in axes else n for axis, n in enumerate(items.shape) if keepdims or axis not in axes]
    return call.give_scalar_or_array(results.reshape(shape))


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
    totals = _native.running_sums(*along(items if items.shape else flat(items), axis))
    return call.give(call.as_sums(totals, items))


@public
def diff(a: AnyArray, n: int = 1, axis: int = -1, *, device: str | None = None) -> AnyArray:
    """As `numpy.diff`."""
    if n < 0:
        raise ValueError(f"n must not be negative, and is {n}")
    if n == 0:
        return a
    call = Call(device, a)
    differences, axis = along(call.take(a), axis)
    shape, strides = differences.shape, strides_of(differences.shape)
    for _ in range(builtins.min(n, shape[axis]) or 1):
        differences = _native.differences(differences, strides[axis])
    # Those that reach past the end of a line are left out.
    shape[axis] = builtins.max(shape[axis] - n, 0)
    return call.give(_native.strided(differences, shape, strides))
