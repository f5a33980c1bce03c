"""Distinct values and membership."""

from typing import Any

from . import _native
from ._axes import flat
from ._call import Call, to_host
from ._entry import public
from ._exact import matchable
from ._libraries import AnyArray
from ._native import Array
from ._segments import Groups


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
        values, counts = _native.distinct(items, bool(return_counts))
        results = [values]
    if return_inverse:
        results.append(_native.bounds(values, items, False))
    if return_counts and counts is not None:
        results.append(counts)
    return call.give(values) if len(results) == 1 else tuple(map(call.give, results))


def extremes(items: Array) -> list[Any]:
    return [to_host(_native.reduce(flat(items), 0, op))[0] for op in ("min", "max")]


@public
def isin(
    element: AnyArray, test_elements: AnyArray, *, invert: bool = False, device: str | None = None
) -> AnyArray:
    """As `numpy.isin`. It may wait."""
    call = Call(device, element, test_elements)
    items, members, _ = matchable(call.take(element), call.take(test_elements))
    return call.give(_native.is_in(items, members, bool(invert)))
