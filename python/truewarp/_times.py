"""The functions' forms for `datetime64` and `timedelta64`, which run the code for `int64` on their ticks.

NaT is the least `int64`, but sorts last. So where there is one, all ticks are lowered by one, which wraps it
around to the top. Times exist only on the host, and so do the results that are times.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ._call import on_host
from ._counting import isin, unique
from ._entry import FOR_TIMES
from ._histogram import histogram
from ._host import HostArray, in_common_unit
from ._libraries import AnyArray
from ._reductions import argmax, argmin, cumsum, diff, max, min, sum
from ._segments import reduce_by_key, segmented_reduce
from ._sorting import argsort, searchsorted, sort, topk
from ._tables import join

Function: TypeAlias = Callable[..., Any]

_NAT = -(2**63)


def _form_of(*functions: Function) -> Callable[[Function], Function]:
    def register(form: Function) -> Function:
        FOR_TIMES.update(dict.fromkeys(functions, form))
        return form

    return register


class _Times:
    """Arrays in one unit, as `ticks`. With `nat_is_greatest`, they order as a sort does."""

    def __init__(self, *arrays: AnyArray, nat_is_greatest: bool = True) -> None:
        times = in_common_unit([on_host(array) for array in arrays])
        self.dtype = times[0].dtype
        self.ticks = [array.view(np.int64) for array in times]
        self.has_nat = any(ticks.min(initial=0) == _NAT for ticks in self.ticks)
        self._is_lowered = nat_is_greatest and self.has_nat
        if self._is_lowered:
            self.ticks = [np.subtract(ticks, 1) for ticks in self.ticks]

    def restored(self, ticks: AnyArray) -> AnyArray:
        return (np.add(ticks, 1) if self._is_lowered else ticks).view(self.dtype)


def _reduced(values: AnyArray, op: str, reduce: Function) -> AnyArray:
    """`reduce` does `op` to integers, and gives NumPy's arrays. A NaT wins, as a NaN does."""
    times = _Times(values, nat_is_greatest=op in ("max", "argmax"))
    if op == "sum" and times.dtype.kind == "M":
        raise TypeError(f"values of dtype {times.dtype} have no sums: subtract a start from them first")
    results = reduce(*times.ticks)
    if op == "sum" and times.has_nat:
        results = np.where(reduce(times.ticks[0] == _NAT) > 0, _NAT, results)[()]
    return results if op.startswith("arg") else times.restored(results)


@_form_of(sum, cumsum, min, max, argmin, argmax)
def _reduction(function: Function, a: AnyArray, *args: Any, **options: Any) -> AnyArray:
    op = function.__name__.removeprefix("cum")
    return _reduced(a, op, lambda ticks: function(ticks, *args, **options))


@_form_of(diff)
def _diff(function: Function, a: AnyArray, n: int = 1, axis: int = -1, **options: Any) -> AnyArray:
    times = _Times(a, nat_is_greatest=False)
    differences = function(*times.ticks, n, axis, **options)
    if times.has_nat and differences.size > 0:
        windows = np.lib.stride_tricks.sliding_window_view(times.ticks[0] == _NAT, n + 1, axis)
        differences[windows.any(-1)] = _NAT
    return differences.view(times.dtype.str.replace("M8", "m8"))


@_form_of(sort, argsort)
def _sort(function: Function, a: AnyArray, *args: Any, **options: Any) -> AnyArray:
    times = _Times(a)
    result = function(*times.ticks, *args, **options)
    return times.restored(result) if function is sort else result


@_form_of(topk)
def _topk(function: Function, a: AnyArray, *args: Any, largest: bool = True, **options: Any) -> AnyArray:
    times = _Times(a, nat_is_greatest=not largest)
    best, indices = function(*times.ticks, *args, largest=largest, **options)
    return times.restored(best), indices


@_form_of(unique)
def _unique(function: Function, ar: AnyArray, *args: Any, **options: Any) -> AnyArray:
    times = _Times(ar)
    found = function(*times.ticks, *args, **options)
    return (times.restored(found[0]), *found[1:]) if isinstance(found, tuple) else times.restored(found)


@_form_of(searchsorted)
def _searchsorted(function: Function, a: AnyArray, v: AnyArray, *args: Any, **options: Any) -> AnyArray:
    return function(*_Times(a, v).ticks, *args, **options)


@_form_of(join)
def _join(function: Function, left: AnyArray, right: AnyArray, *args: Any, **options: Any) -> AnyArray:
    return function(*_Times(left, right, nat_is_greatest=False).ticks, *args, **options)


@_form_of(isin)
def _isin(function: Function, element: AnyArray, test_elements: AnyArray, **options: Any) -> AnyArray:
    items, members = _Times(element, test_elements, nat_is_greatest=False).ticks
    return function(items, members[members != _NAT], **options)


@_form_of(histogram)
def _histogram(
    function: Function,
    a: AnyArray,
    bins: AnyArray = 10,
    range: Any = None,
    density: bool = False,
    **options: Any,
) -> AnyArray:
    edges = on_host(bins)
    if edges.ndim == 0:
        raise TypeError(f"a histogram of {on_host(a).dtype} needs its edges as `bins`, as in NumPy")
    if edges.dtype.kind in "Mm" and np.isnat(edges).any():
        raise ValueError("a bin's edge is NaT")
    counts: HostArray = function(*_Times(a, edges, nat_is_greatest=False).ticks, **options)[0]
    return counts / np.diff(edges).astype(float) / counts.sum() if density else counts, edges.astype(
        edges.dtype.name
    )


@_form_of(segmented_reduce)
def _segmented_reduce(
    function: Function, values: AnyArray, offsets: AnyArray, op: str = "sum", **options: Any
) -> AnyArray:
    bounds = on_host(offsets)
    if bounds.dtype.kind in "Mm":
        raise TypeError(f"offsets must be integers, not {bounds.dtype}")
    results = _reduced(values, op, lambda ticks: function(ticks, bounds, op, **options))
    if op in ("min", "max"):
        results[np.diff(bounds) == 0] = "NaT"
    return results


@_form_of(reduce_by_key)
def _reduce_by_key(
    function: Function, keys: AnyArray, values: AnyArray, op: str = "sum", **options: Any
) -> AnyArray:
    labels, items = on_host(keys), on_host(values)
    if labels.dtype.kind in "Mm":
        times = _Times(labels)
        distinct, results = function(*times.ticks, items, op, **options)
        return times.restored(distinct), results
    results = _reduced(items, op, lambda ticks: function(labels, ticks, op, **options)[1])
    return unique(labels, **options), results
