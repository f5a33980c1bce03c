"""Distinct values and membership."""

from typing import Any

from . import _native
from ._axes import flat
from ._call import Call, to_host
from ._devices import CPU
from ._dtypes import is_float, size_of
from ._entry import public
from ._exact import matchable
from ._keys import as_stored
from ._libraries import AnyArray
from ._native import Array
from ._segments import Groups

# A flag for each integer in the members' range beats a hash table up to this many flags for each item.
_FLAGS_PER_ITEM = 8
# With fewer items, finding that range takes longer than the flags save.
_MIN_ITEMS_FOR_FLAGS = 1 << 12
# With fewer items, the waits of dropping repeats take longer than sorting them.
_MIN_ITEMS_FOR_THINNING = 1 << 23


def _gains_by_thinning(items: Array, call: Call) -> bool:
    return items.size >= _MIN_ITEMS_FOR_THINNING and call.device is not CPU and size_of(items.dtype) >= 4


@public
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
            _native.sort(flat(_native.thinned(items) if is_thinned else items), 0, False), return_counts
        )
        results = [values]
    if return_inverse:
        results.append(_native.bounds(values, items, False))
    if return_counts and counts is not None:
        results.append(counts)
    return call.give(values) if len(results) == 1 else tuple(map(call.give, results))


def extremes(items: Array) -> list[Any]:
    return [to_host(_native.reduce(flat(items), 0, op))[0] for op in ("min", "max")]


def _is_in(items: Array, members: Array) -> Array:
    items, members = map(as_stored, matchable(items, members)[:2])
    if not is_float(items.dtype) and members.size > 0 and items.size >= _MIN_ITEMS_FOR_FLAGS:
        low, high = map(int, extremes(members))
        if high - low < min(_FLAGS_PER_ITEM * (items.size + members.size), 1 << 31):
            return _native.is_in_range_table(items, members, low % (1 << 64), high - low + 1)
    return _native.Set(members).contains(items, finds_nan=False)


@public
def isin(
    element: AnyArray, test_elements: AnyArray, *, invert: bool = False, device: str | None = None
) -> AnyArray:
    """As `numpy.isin`. Waits, to size its table."""
    call = Call(device, element, test_elements)
    items = call.take(element)
    found = _is_in(items, call.take(test_elements))
    return call.give((_native.negate(found) if invert else found).reshape(items.shape))
