"""Sorts, and searches of what is sorted."""

from typing import Literal, TypeAlias

from . import _native
from ._axes import along, flat
from ._call import Call, require_one_axis
from ._entry import public
from ._exact import in_common_type
from ._libraries import AnyArray
from ._native import Array

Kind: TypeAlias = Literal["quicksort", "mergesort", "heapsort", "stable"] | None


def _is_stable(kind: Kind) -> bool:
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        raise ValueError(f"there is no sort of the kind {kind!r}")
    return kind in ("mergesort", "stable")


@public
def sort(a: AnyArray, axis: int | None = -1, kind: Kind = None, *, device: str | None = None) -> AnyArray:
    """As `numpy.sort`. Only a stable kind keeps the order among the two zeros, and among NaNs."""
    call = Call(device, a)
    return call.give(_native.sort(*along(call.take(a), axis), _is_stable(kind)))


@public
def argsort(a: AnyArray, axis: int | None = -1, kind: Kind = None, *, device: str | None = None) -> AnyArray:
    """As `numpy.argsort`. It is stable whatever the kind."""
    _is_stable(kind)
    call = Call(device, a)
    items = call.take(a)
    return call.give(_native.argsort(*along(items if items.shape else flat(items), axis)))


@public
def topk(
    a: AnyArray, k: int, axis: int | None = -1, *, largest: bool = True, device: str | None = None
) -> tuple[AnyArray, AnyArray]:
    """The `k` largest or smallest items along an axis, best first, and their indices.

    Ties go to the lower index, and NaNs come last either way.
    """
    call = Call(device, a)
    items, axis = along(call.take(a), axis)
    if not 0 <= k <= items.shape[axis]:
        raise ValueError(f"k must be from 0 to {items.shape[axis]}, not {k}")
    values, indices = _native.top_k(items, axis, k, bool(largest))
    return call.give(values), call.give(indices)


def _mixed_bounds(items: Array, needles: Array, is_upper: bool) -> Array:
    """Searches for a neighbour of each needle in the items' type, on the side where the needle lies."""
    neighbours = _native.adjacent(needles, items.dtype)
    is_past = _native.compare(neighbours, "<=" if is_upper else "<", needles)
    upper, lower = (_native.bounds(items, neighbours, side) for side in (True, False))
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
    search = _native.bounds if items.dtype == needles.dtype else _mixed_bounds
    return call.give_scalar_or_array(search(items, needles, side == "right"))
