"""Distinct values, histograms and membership."""

from typing import Any

import numpy as np

from . import _native
from ._call import Call, to_host
from ._devices import CPU
from ._libraries import NUMPY, AnyArray, library_of
from ._native import Array
from ._segments import Groups
from ._sorting import bounds, promoted
from ._tables import as_keys, differ_in_sign

# A flag for each integer in the members' range beats a hash table up to this many flags for each item.
_FLAGS_PER_ITEM = 8
# With fewer items, finding that range takes longer than the flags save.
_MIN_ITEMS_FOR_FLAGS = 1 << 12
# With fewer items, the waits of dropping repeats take longer than sorting them.
_MIN_ITEMS_FOR_THINNING = 1 << 23


def _gains_by_thinning(items: Array, call: Call) -> bool:
    return (
        items.size >= _MIN_ITEMS_FOR_THINNING
        and call.device is not CPU
        and np.dtype(items.dtype).itemsize >= 4
    )


def unique(
    ar: AnyArray,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    device: str | None = None,
) -> AnyArray:
    """As `numpy.unique` of the flattened array. Waits, to learn how many values there are."""
    call = Call(device, ar)
    items = call.take(ar)
    counts: Array | None
    if return_index:
        groups = Groups(items)
        values, counts = groups.keys, groups.counts
        results = [values, _native.take(groups.order, _native.strided(groups.offsets, [values.size], [1]))]
    else:
        is_thinned = not return_counts and _gains_by_thinning(items, call)
        values, counts = _native.runs(
            _native.sort(_native.thinned(items) if is_thinned else items), return_counts
        )
        results = [values]
    if return_inverse:
        results.append(bounds(values, items, False, call.device).reshape(items.shape))
    if return_counts and counts is not None:
        results.append(counts)
    return call.give(values) if len(results) == 1 else tuple(map(call.give, results))


def _extremes(items: Array) -> list[Any]:
    return [to_host(_native.reduce(items, op))[0] for op in ("min", "max")]


def _comparable(items: Array, edges: Array) -> tuple[Array, Array]:
    """Both in types that the histogram takes, and that compare as NumPy's common type does."""
    common = np.promote_types(items.dtype, edges.dtype)
    if common.kind != "f":
        dtype = "uint64" if common == np.uint64 else "int64"
    elif common != np.float64:
        dtype = "float32"
    elif items.dtype.startswith("int") or items.dtype in ("uint8", "uint16", "uint32"):
        return items if items.dtype == "uint8" else _native.widen(items), _native.cast(edges, "float64")
    else:
        dtype = "float64"
    return _native.cast(items, dtype), _native.cast(edges, dtype)


def histogram(
    a: AnyArray,
    bins: int | AnyArray = 10,
    range: tuple[float, float] | None = None,
    density: bool = False,
    *,
    device: str | None = None,
) -> tuple[AnyArray, AnyArray]:
    """As `numpy.histogram`, with a number of bins or their edges. Without a range or edges, it waits."""
    if isinstance(bins, str):
        raise TypeError(f"bins={bins!r} is not supported: pass the result of `numpy.histogram_bin_edges`")
    call = Call(device, a)
    items = call.take(a)
    if items.dtype == "bool":
        items = _native.cast(items, "uint8")
    if library_of(bins) is not NUMPY:
        bins = to_host(Call(None, bins).take(bins))
    # NumPy's even edges depend on nothing but the items' type and extremes.
    sample = _extremes(items) if range is None and items.size > 0 and np.ndim(bins) == 0 else []
    edges = np.histogram_bin_edges(np.array(sample, items.dtype), bins, range)
    own_edges = NUMPY.take(edges)
    if np.isnan(edges).any():
        raise ValueError("a bin's edge is a NaN")
    counts = _native.histogram(*_comparable(items, own_edges.to(call.device)))
    if density:
        on_host = to_host(counts)
        counts = NUMPY.take(on_host / np.array(np.diff(edges), float) / on_host.sum())
    return call.give(counts), call.give(own_edges)


def _is_in(items: Array, members: Array) -> Array:
    if differ_in_sign(items, members):
        members, items = _native.cast(members, "uint64"), _native.cast(items, "uint64")
        return _native.Set(members).contains(items, "negative")
    items, members = map(as_keys, promoted(items, members))
    if not items.dtype.startswith("float") and members.size > 0 and items.size >= _MIN_ITEMS_FOR_FLAGS:
        low, high = map(int, _extremes(members))
        if high - low < min(_FLAGS_PER_ITEM * (items.size + members.size), 1 << 31):
            return _native.is_in_range_table(items, members, low % (1 << 64), high - low + 1)
    return _native.Set(members).contains(items, "nan")


def isin(
    element: AnyArray, test_elements: AnyArray, *, invert: bool = False, device: str | None = None
) -> AnyArray:
    """As `numpy.isin`. Waits, to size its table."""
    call = Call(device, element, test_elements)
    items = call.take(element)
    found = _is_in(items, call.take(test_elements))
    return call.give((_native.negate(found) if invert else found).reshape(items.shape))
