"""Reductions and sorts of segments, and reductions of the values that share a key."""

from typing import Literal, TypeAlias

import numpy as np

from . import _native
from ._axes import flat
from ._call import Call, require_one_axis
from ._columns import columns_of, encode, take_columns
from ._dtypes import WHOLE_NUMBERS, is_float
from ._entry import public
from ._exact import as_wide
from ._libraries import NUMPY, AnyArray
from ._native import Array
from ._output import deliver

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


def _take_segments(call: Call, values: AnyArray, offsets: AnyArray) -> tuple[Array, Array]:
    items, bounds = call.take(values), call.take(offsets)
    require_one_axis(values=items, offsets=bounds)
    if bounds.size == 0:
        raise ValueError("there must be one more offset than there are segments")
    if not bounds.dtype.startswith(("int", "uint")):
        raise TypeError(f"offsets must be integers, not {bounds.dtype}")
    return items, _native.cast(bounds, "int64")


@public
def segmented_reduce(
    values: AnyArray, offsets: AnyArray, op: Op = "sum", *, out: AnyArray = None, device: str | None = None
) -> AnyArray:
    """One result for each `values[offsets[i]:offsets[i + 1]]`. Waits, to report bad offsets.

    An index counts from its segment's start. An empty segment has the sum 0, the index -1, the largest value
    of the type as its minimum, and the least as its maximum.
    """
    call = Call(device, values, offsets)
    items, bounds = _take_segments(call, values, offsets)
    results = reduce_segments(items, bounds, op, is_checked=True)
    return deliver(call, call.as_sums(results, items) if op == "sum" else results, out)


@public
def segmented_sort(
    values: AnyArray,
    offsets: AnyArray,
    *,
    descending: bool = False,
    out: AnyArray = None,
    device: str | None = None,
) -> AnyArray:
    """`values`, with each `values[offsets[i]:offsets[i + 1]]` sorted stably. Waits, to report bad offsets."""
    call = Call(device, values, offsets)
    items, bounds = _take_segments(call, values, offsets)
    order = _native.segmented_argsort(as_wide(items), bounds, bool(descending))
    return deliver(call, _native.take(items, order), out)


@public
def segmented_argsort(
    values: AnyArray,
    offsets: AnyArray,
    *,
    descending: bool = False,
    out: AnyArray = None,
    device: str | None = None,
) -> AnyArray:
    """The indices in `values` of the items of `segmented_sort`, so that `take` orders other columns alike. Waits."""
    call = Call(device, values, offsets)
    items, bounds = _take_segments(call, values, offsets)
    return deliver(call, _native.segmented_argsort(as_wide(items), bounds, bool(descending)), out)


@public
def segmented_topk(
    values: AnyArray,
    offsets: AnyArray,
    k: int,
    *,
    largest: bool = True,
    out: AnyArray = None,
    device: str | None = None,
) -> tuple[AnyArray, AnyArray]:
    """`topk` of each segment, as two arrays with a row for each. Waits, to report bad offsets.

    An index counts from its segment's start. A segment of fewer than `k` items is padded with 0 and the index -1.
    """
    if k < 0:
        raise ValueError(f"k must not be negative, and is {k}")
    call = Call(device, values, offsets)
    items, bounds = _take_segments(call, values, offsets)
    wide, indices = _native.segmented_top_k(as_wide(items), bounds, k, bool(largest))
    results = tuple(part.reshape([bounds.size - 1, k]) for part in (_native.cast(wide, items.dtype), indices))
    best: tuple[AnyArray, AnyArray] = deliver(call, results, out)
    return best


class Groups:
    """The distinct keys in rising order, and for each the indices `order[offsets[i]:offsets[i + 1]]`."""

    def __init__(self, keys: Array) -> None:
        self.order = _native.argsort(flat(keys), 0)
        self.keys, self.counts = _native.runs(_native.take(keys, self.order))
        self.offsets = _native.offsets(self.counts)

    def firsts(self) -> Array:
        """The index at which each key first comes."""
        return _native.take(self.order, _native.strided(self.offsets, [self.keys.size], [1]))

    def reduce(self, values: Array, op: Op) -> Array:
        return reduce_segments(_native.take(values, self.order), self.offsets, op)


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


def _reduce_by_column(keys: Array, values: Array, op: Op) -> tuple[Array, Array]:
    if found := reduce_without_sort(keys, values, op):
        return found
    groups = Groups(keys)
    return groups.keys, groups.reduce(values, op)


def _reduce_by_codes(codes: Array, values: Array, op: Op) -> tuple[Array, Array]:
    """Gives the index of a row for each key, in place of its code."""
    if firsts := reduce_without_sort(codes, _native.positions(codes), "min"):
        return firsts[1], _reduce_by_column(codes, values, op)[1]
    groups = Groups(codes)
    return groups.firsts(), groups.reduce(values, op)


@public
def reduce_by_key(
    keys: AnyArray, values: AnyArray, op: Literal["sum", "min", "max"] = "sum", *, device: str | None = None
) -> tuple[AnyArray, AnyArray]:
    """`unique(keys)`, and for each the reduction of its values. The keys may come in any order.

    Keys of several columns come back as a tuple of columns, ordered by the first.
    """
    if op not in ("sum", "min", "max"):
        raise ValueError(f"op must be 'sum', 'min' or 'max', not {op!r}")
    columns = columns_of(keys)
    call = Call(device, *(columns or [keys]), values)
    labels, items = take_columns(call, columns or [keys]), call.take(values)
    require_one_axis(values=items)
    if labels[0].size != items.size:
        raise ValueError(f"there are {labels[0].size} keys and {items.size} values")
    if columns is None:
        found, totals = _reduce_by_column(labels[0], items, op)
        distinct = call.give(found)
    else:
        rows, totals = _reduce_by_codes(encode(call, labels)[0], items, op)
        distinct = tuple(call.give(_native.take(column, rows)) for column in labels)
    return distinct, call.give(call.as_sums(totals, items) if op == "sum" else totals)
