"""Sorts, and searches of what is sorted."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from . import _native
from ._axes import along, flat
from ._call import Call, require_one_axis
from ._entry import public
from ._exact import in_common_type
from ._host import frame_columns
from ._libraries import AnyArray
from ._native import Array
from ._output import deliver, deliver_like

Kind: TypeAlias = Literal["quicksort", "mergesort", "heapsort", "stable"] | None


def _is_stable(kind: Kind) -> bool:
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        raise ValueError(f"there is no sort of the kind {kind!r}")
    return kind in ("mergesort", "stable")


@public
def sort(
    a: AnyArray,
    axis: int | None = -1,
    kind: Kind = None,
    *,
    descending: bool = False,
    out: AnyArray = None,
    device: str | None = None,
) -> AnyArray:
    """As `numpy.sort`. Only a stable kind keeps the order among the two zeros, and among NaNs, which come last."""
    call = Call(device, a)
    items, own = along(call.take(a), axis)
    sort_into = partial(_native.sort, items, own, _is_stable(kind), bool(descending))
    return deliver_like(call, items, items.dtype, sort_into, out)


@public
def argsort(
    a: AnyArray,
    axis: int | None = -1,
    kind: Kind = None,
    *,
    descending: bool = False,
    out: AnyArray = None,
    device: str | None = None,
) -> AnyArray:
    """As `numpy.argsort`. It is stable whatever the kind and the direction."""
    _is_stable(kind)
    call = Call(device, a)
    given = call.take(a)
    items, own = along(given if given.shape else flat(given), axis)
    return deliver_like(call, items, "int64", partial(_native.argsort, items, own, bool(descending)), out)


def keys_of_lexsort(keys: AnyArray) -> list[AnyArray]:
    if frame_columns(keys) is not None:
        raise TypeError("pass a data frame's columns as a tuple, with the one that decides first at the end")
    if not (columns := list(keys)):
        raise TypeError("`lexsort` needs at least one key")
    return columns


def directions(descending: bool | Sequence[bool], count: int) -> list[bool]:
    flags = (
        list(map(bool, descending))
        if isinstance(descending, Sequence | np.ndarray)
        else [bool(descending)] * count
    )
    if len(flags) != count:
        raise ValueError(f"there are {count} keys and {len(flags)} directions")
    return flags


@public
def lexsort(
    keys: AnyArray,
    axis: int = -1,
    *,
    descending: bool | Sequence[bool] = False,
    out: AnyArray = None,
    device: str | None = None,
) -> AnyArray:
    """As `numpy.lexsort`, so the last key decides first. `descending` is one flag for all keys, or one for each."""
    columns = keys_of_lexsort(keys)
    call = Call(device, *columns)
    arrays, flags = [call.take(column) for column in columns], directions(descending, len(columns))
    if len(shapes := {tuple(array.shape) for array in arrays}) > 1:
        raise ValueError(f"all keys must have one shape, not {sorted(shapes)}")
    first, axis = along(arrays[0] if arrays[0].shape else flat(arrays[0]), axis)

    def in_order(items: Array, indices: Array) -> Array:
        return _native.take(items, indices if len(first.shape) == 1 else _native.flat_indices(indices, axis))

    order = _native.argsort(first, axis, flags[0])
    for array, is_descending in zip(arrays[1:], flags[1:], strict=True):
        order = in_order(order, _native.argsort(in_order(array, order), axis, is_descending))
    return deliver(call, order.reshape(arrays[0].shape), out)


@public
def topk(
    a: AnyArray,
    k: int,
    axis: int | None = -1,
    *,
    largest: bool = True,
    out: AnyArray = None,
    device: str | None = None,
) -> tuple[AnyArray, AnyArray]:
    """The `k` largest or smallest items along an axis, best first, and their indices.

    Ties go to the lower index, and NaNs come last either way.
    """
    call = Call(device, a)
    items, axis = along(call.take(a), axis)
    if not 0 <= k <= items.shape[axis]:
        raise ValueError(f"k must be from 0 to {items.shape[axis]}, not {k}")
    best: tuple[AnyArray, AnyArray] = deliver(call, _native.top_k(items, axis, k, bool(largest)), out)
    return best


def _mixed_bounds(items: Array, needles: Array, is_upper: bool) -> Array:
    """Searches for a neighbour of each needle in the items' type, on the side where the needle lies."""
    neighbours = _native.adjacent(needles, items.dtype)
    is_past = _native.compare(neighbours, "<=" if is_upper else "<", needles)
    upper, lower = (_native.bounds(items, neighbours, side) for side in (True, False))
    return _native.choose(is_past, upper, lower)


@public
def searchsorted(
    a: AnyArray,
    v: AnyArray,
    side: Literal["left", "right"] = "left",
    *,
    out: AnyArray = None,
    device: str | None = None,
) -> AnyArray:
    """As `numpy.searchsorted`, but it never compares integers as floats."""
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    call = Call(device, a, v)
    items, needles = in_common_type(call.take(a), call.take(v))
    require_one_axis(a=items)
    search = _native.bounds if items.dtype == needles.dtype else _mixed_bounds
    return deliver(call, search(items, needles, side == "right"), out)
