"""Reductions of segments, and of the values that share a key."""

from typing import Literal, TypeAlias

import numpy as np

from . import _native
from ._axes import flat
from ._call import Call, require_one_axis
from ._dtypes import WHOLE_NUMBERS, is_float
from ._entry import public
from ._libraries import NUMPY, AnyArray
from ._native import Array

Op: TypeAlias = Literal["sum", "min", "max", "argmin", "argmax"]


def as_terms(array: Array) -> tuple[Array, str]:
    """The items in a type that segments are added in, and the type that NumPy gives their sums."""
    if is_float(array.dtype):
        return _native.widen(array), array.dtype
    dtype = "uint64" if array.dtype.startswith("uint") else "int64"
    return _native.cast(array, dtype), dtype


def reduce_segments(array: Array, offsets: Array, op: Op, *, is_checked: bool = False) -> Array:
    if op == "sum":
        terms, total_type = as_terms(array)
        return _native.cast(_native.segmented_reduce(terms, offsets, op, terms, is_checked), total_type)
    wide = _native.widen(array)
    limits = (-np.inf, np.inf) if is_float(array.dtype) else WHOLE_NUMBERS[array.dtype]
    if_empty = NUMPY.take(np.array(limits[op == "min"], wide.dtype))
    results = _native.segmented_reduce(wide, offsets, op, if_empty, is_checked)
    return results if op in ("argmin", "argmax") else _native.cast(results, array.dtype)


@public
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
    if not bounds.dtype.startswith(("int", "uint")):
        raise TypeError(f"offsets must be integers, not {bounds.dtype}")
    results = reduce_segments(items, _native.cast(bounds, "int64"), op, is_checked=True)
    return call.give(call.as_sums(results, items) if op == "sum" else results)


class Groups:
    """The distinct keys in rising order, and for each the indices `order[offsets[i]:offsets[i + 1]]`."""

    def __init__(self, keys: Array) -> None:
        self.order = _native.argsort(flat(keys), 0)
        self.keys, self.counts = _native.runs(_native.take(keys, self.order))
        self.offsets = _native.offsets(self.counts)


def reduce_without_sort(keys: Array, values: Array, op: Op) -> tuple[Array, Array] | None:
    """`None` unless the keys are integers that span a narrow range."""
    if is_float(keys.dtype):
        return None
    terms, dtype = as_terms(values) if op == "sum" else (_native.widen(values), values.dtype)
    # A `uint64` key wraps, which keeps the order of keys that lie close together.
    groups = _native.group_without_sort(_native.cast(keys, "int64"), terms, op)
    if groups is None:
        return None
    return _native.cast(groups[0], keys.dtype), _native.cast(groups[1], dtype)


def reduce_sorted(keys: Array, values: Array, op: Op) -> tuple[Array, Array]:
    groups = Groups(keys)
    return groups.keys, reduce_segments(_native.take(values, groups.order), groups.offsets, op)


@public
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
    distinct, totals = reduce_without_sort(labels, items, op) or reduce_sorted(labels, items, op)
    return call.give(distinct), call.give(call.as_sums(totals, items) if op == "sum" else totals)
