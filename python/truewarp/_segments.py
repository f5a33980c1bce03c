"""Reductions of segments, and of the values that share a key."""

from typing import Literal, TypeAlias

import numpy as np

from . import _native
from ._call import Call, require_one_axis
from ._libraries import NUMPY, AnyArray
from ._native import Array

Op: TypeAlias = Literal["sum", "min", "max", "argmin", "argmax"]


def as_terms(array: Array) -> tuple[Array, str]:
    """The items in a type that segments are added in, and the type that NumPy gives their sums."""
    kind = np.dtype(array.dtype).kind
    if kind == "f":
        return _native.widen(array), array.dtype
    dtype = "uint64" if kind == "u" else "int64"
    return _native.cast(array, dtype), dtype


def reduce_segments(array: Array, offsets: Array, op: Op, *, is_checked: bool = False) -> Array:
    if op == "sum":
        terms, total_type = as_terms(array)
        return _native.cast(_native.segmented_reduce(terms, offsets, op, terms, is_checked), total_type)
    wide, dtype = _native.widen(array), np.dtype(array.dtype)
    limits: tuple[float, float] = (-np.inf, np.inf) if dtype.kind == "f" else (0, 1)
    if dtype.kind in "iu":
        limits = (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if_empty = NUMPY.take(np.array(limits[op == "min"], wide.dtype))
    results = _native.segmented_reduce(wide, offsets, op, if_empty, is_checked)
    return results if op in ("argmin", "argmax") else _native.cast(results, array.dtype)


def segmented_reduce(
    values: AnyArray, offsets: AnyArray, op: Op = "sum", *, device: str | None = None
) -> AnyArray:
    """One result for each `values[offsets[i]:offsets[i + 1]]`. Waits, to report bad offsets.

    An index counts from its segment's start. An empty segment has the sum 0, the index -1, the largest value
    of the type as its minimum, and the least as its maximum.
    """
    call = Call(device, values, offsets)
    items, bounds = call.take(values), call.take(offsets)
    require_one_axis(values=items, offsets=bounds)
    if bounds.size == 0:
        raise ValueError("there must be one more offset than there are segments")
    if np.dtype(bounds.dtype).kind not in "iu":
        raise TypeError(f"offsets must be integers, not {bounds.dtype}")
    return call.give(reduce_segments(items, _native.cast(bounds, "int64"), op, is_checked=True))


class Groups:
    """The distinct keys in rising order, and for each the indices `order[offsets[i]:offsets[i + 1]]`."""

    def __init__(self, keys: Array) -> None:
        self.order = _native.argsort(keys)
        self.keys, counts = _native.runs(_native.take(keys, self.order), True)
        assert counts is not None
        self.counts, self.offsets = counts, _native.offsets(counts)


def reduce_by_key(
    keys: AnyArray, values: AnyArray, op: Literal["sum", "min", "max"] = "sum", *, device: str | None = None
) -> tuple[AnyArray, AnyArray]:
    """`unique(keys)`, and for each the reduction of its values. The keys may come in any order."""
    if op not in ("sum", "min", "max"):
        raise ValueError(f"op must be 'sum', 'min' or 'max', not {op!r}")
    call = Call(device, keys, values)
    labels, items = call.take(keys), call.take(values)
    require_one_axis(keys=labels, values=items)
    if labels.size != items.size:
        raise ValueError(f"there are {labels.size} keys and {items.size} values")
    groups = Groups(labels)
    totals = reduce_segments(_native.take(items, groups.order), groups.offsets, op)
    return call.give(groups.keys), call.give(totals)
