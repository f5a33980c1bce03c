"""Sorts, and searches of what is sorted."""

from typing import Literal, TypeAlias

from . import _native
from ._call import Call, require_one_axis
from ._devices import CPU
from ._dtypes import is_float
from ._entry import public
from ._exact import in_common_type
from ._libraries import AnyArray
from ._native import Array, Device
from ._rows import Rows

Kind: TypeAlias = Literal["quicksort", "mergesort", "heapsort", "stable"] | None

# From this many items and needles on, the CPU gains by searching for the needles in order.
_MANY = 1 << 17


def _is_stable(kind: Kind) -> bool:
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        raise ValueError(f"there is no sort of the kind {kind!r}")
    return kind in ("mergesort", "stable")


def _order(rows: Rows) -> tuple[Array, Array]:
    """The stable order of each row, as indices of all the items and as indices within the row."""
    if rows.count == 1:
        indices = _native.argsort(rows.items)
        return indices, indices
    return _native.argsort_rows(_native.widen(rows.items), rows.length, False)


@public
def sort(a: AnyArray, axis: int | None = -1, kind: Kind = None, *, device: str | None = None) -> AnyArray:
    """As `numpy.sort`. Only a stable kind keeps the order among the two zeros, and among NaNs."""
    call = Call(device, a)
    rows = Rows.along(call.take(a), axis)
    if not (_is_stable(kind) and is_float(rows.items.dtype)) and rows.count == 1:
        return call.give(rows.restored(_native.sort(rows.items)))
    return call.give(rows.restored(_native.take(rows.items, _order(rows)[0])))


@public
def argsort(a: AnyArray, axis: int | None = -1, kind: Kind = None, *, device: str | None = None) -> AnyArray:
    """As `numpy.argsort`. It is stable whatever the kind."""
    _is_stable(kind)
    call = Call(device, a)
    items = call.take(a)
    rows = Rows.along(items if items.shape else items.reshape([1]), axis)
    return call.give(rows.restored(_order(rows)[1]))


@public
def topk(
    a: AnyArray, k: int, axis: int | None = -1, *, largest: bool = True, device: str | None = None
) -> tuple[AnyArray, AnyArray]:
    """The `k` largest or smallest items along an axis, best first, and their indices.

    Ties go to the lower index, and NaNs come last either way.
    """
    call = Call(device, a)
    rows = Rows.along(call.take(a), axis)
    if not 0 <= k <= rows.length:
        raise ValueError(f"k must be from 0 to {rows.length}, not {k}")
    keys = _native.widen(rows.items)
    if rows.count == 1:
        shape = [k if axis in rows.axes else 1 for axis in range(len(rows.shape))]
        indices = columns = _native.top_indices(keys, k, largest).reshape(shape)
    else:
        indices, columns = (
            rows.restored(each, k) for each in _native.argsort_rows(keys, rows.length, largest)
        )
    return call.give(_native.take(rows.items, indices)), call.give(columns)


def bounds(items: Array, needles: Array, is_upper: bool, device: Device) -> Array:
    """For arrays of one type."""
    shape, items, needles = needles.shape, _native.widen(items), _native.widen(needles)
    if device is not CPU or min(items.size, needles.size) < _MANY:
        return _native.bounds(items, needles, is_upper).reshape(shape)
    order = _native.argsort(needles)
    return _native.place(_native.bounds(items, _native.take(needles, order), is_upper), order).reshape(shape)


def _mixed_bounds(items: Array, needles: Array, is_upper: bool, device: Device) -> Array:
    """Searches for a neighbour of each needle in the items' type, on the side where the needle lies."""
    neighbours = _native.adjacent(needles, items.dtype)
    is_past = _native.compare(neighbours, "<=" if is_upper else "<", needles)
    upper, lower = (bounds(items, neighbours, side, device) for side in (True, False))
    return _native.choose(is_past, upper, lower)


@public
def searchsorted(
    a: AnyArray, v: AnyArray, side: Literal["left", "right"] = "left", *, device: str | None = None
) -> AnyArray:
    """As `numpy.searchsorted`, but it never compares integers as floats."""
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    call = Call(device, a, v)
    items, needles = in_common_type(call.take(a), call.take(v))
    require_one_axis(a=items)
    search = bounds if items.dtype == needles.dtype else _mixed_bounds
    return call.give_scalar_or_array(search(items, needles, side == "right", call.device))
