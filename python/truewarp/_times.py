"""The functions' forms for `datetime64` and `timedelta64`, which run the code for `int64` on their ticks.

NaT is the least `int64`, but sorts last. So where there is one, all ticks are lowered by one, which wraps it
around to the top. Times exist only on the host, and so do the results that are times.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ._call import on_host
from ._columns import columns_of
from ._counting import columns_along, isin, unique
from ._entry import FOR_TIMES
from ._histogram import densities, histogram
from ._host import HostArray, host_array, in_common_unit
from ._indexing import take
from ._libraries import NUMPY, AnyArray, library_of
from ._output import store
from ._reductions import argmax, argmin, cumsum, diff, max, min, sum
from ._segments import reduce_by_key, segmented_argsort, segmented_reduce, segmented_sort, segmented_topk
from ._sorting import argsort, directions, keys_of_lexsort, lexsort, searchsorted, sort, topk
from ._tables import join, paired_columns

Function: TypeAlias = Callable[..., Any]

_NAT = -(2**63)


def _are_times(array: AnyArray) -> bool:
    return library_of(array) is NUMPY and host_array(array).dtype.kind in "Mm"


def _storable(results: AnyArray) -> AnyArray:
    if isinstance(results, tuple):
        return tuple(map(_storable, results))
    return results if _are_times(results) else NUMPY.take(results)


def _form_of(*functions: Function) -> Callable[[Function], Function]:
    def register(form: Function) -> Function:
        def with_out(*args: Any, out: AnyArray = None, **options: Any) -> AnyArray:
            results = form(*args, **options)
            return results if out is None else store(_storable(results), out)

        FOR_TIMES.update(dict.fromkeys(functions, with_out))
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


class _Columns:
    """Columns on the host, with `ticks` in place of those that are times."""

    def __init__(self, columns: list[AnyArray]) -> None:
        self._times = [_Times(column) if _are_times(column) else None for column in columns]
        pairs = zip(self._times, columns, strict=True)
        self.ticks = tuple(times.ticks[0] if times else on_host(column) for times, column in pairs)

    def restored(self, ticks: AnyArray) -> tuple[AnyArray, ...]:
        return tuple(
            times.restored(own) if times else own for times, own in zip(self._times, ticks, strict=True)
        )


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
def _sort(function: Function, a: AnyArray, *args: Any, descending: bool = False, **options: Any) -> AnyArray:
    times = _Times(a, nat_is_greatest=not descending)
    result = function(*times.ticks, *args, descending=descending, **options)
    return times.restored(result) if function is sort else result


@_form_of(lexsort)
def _lexsort(
    function: Function, keys: AnyArray, *args: Any, descending: Any = False, **options: Any
) -> AnyArray:
    columns = keys_of_lexsort(keys)
    pairs = zip(columns, directions(descending, len(columns)), strict=True)
    ticks = [
        _Times(key, nat_is_greatest=not falls).ticks[0] if _are_times(key) else key for key, falls in pairs
    ]
    return function(ticks, *args, descending=descending, **options)


def _integers(array: AnyArray, name: str) -> HostArray:
    if (integers := on_host(array)).dtype.kind in "Mm":
        raise TypeError(f"{name} must be integers, not {integers.dtype}")
    return integers


@_form_of(take)
def _take(function: Function, a: AnyArray, indices: AnyArray, *args: Any, **options: Any) -> AnyArray:
    places, times = _integers(indices, "indices"), _Times(a, nat_is_greatest=False)
    return times.restored(function(*times.ticks, places, *args, **options))


@_form_of(segmented_sort, segmented_argsort)
def _segmented_sort(
    function: Function, values: AnyArray, offsets: AnyArray, descending: bool = False, **options: Any
) -> AnyArray:
    bounds, times = _integers(offsets, "offsets"), _Times(values, nat_is_greatest=not descending)
    result = function(*times.ticks, bounds, descending=descending, **options)
    return times.restored(result) if function is segmented_sort else result


@_form_of(segmented_topk)
def _segmented_topk(
    function: Function, values: AnyArray, offsets: AnyArray, k: int, largest: bool = True, **options: Any
) -> AnyArray:
    bounds, times = _integers(offsets, "offsets"), _Times(values, nat_is_greatest=not largest)
    ticks, indices = function(*times.ticks, bounds, k, largest=largest, **options)
    best = times.restored(ticks)
    best[indices < 0] = "NaT"
    return best, indices


@_form_of(topk)
def _topk(function: Function, a: AnyArray, *args: Any, largest: bool = True, **options: Any) -> AnyArray:
    times = _Times(a, nat_is_greatest=not largest)
    best, indices = function(*times.ticks, *args, largest=largest, **options)
    return times.restored(best), indices


@_form_of(unique)
def _unique(function: Function, ar: AnyArray, *args: Any, **options: Any) -> AnyArray:
    named = (
        dict(zip(["return_index", "return_inverse", "return_counts", "axis"], args, strict=False)) | options
    )
    has_more = any(value for name, value in named.items() if name.startswith("return"))
    times: _Times | _Columns
    if columns := columns_along(ar, named.get("axis")):
        times = _Columns(columns)
        found = function(times.ticks, **named | {"axis": 1})
    else:
        times = _Times(ar)
        found = function(*times.ticks, **named)
    return (times.restored(found[0]), *found[1:]) if has_more else times.restored(found)


@_form_of(searchsorted)
def _searchsorted(function: Function, a: AnyArray, v: AnyArray, *args: Any, **options: Any) -> AnyArray:
    return function(*_Times(a, v).ticks, *args, **options)


@_form_of(join)
def _join(function: Function, left: AnyArray, right: AnyArray, *args: Any, **options: Any) -> AnyArray:
    pairs = [
        _Times(*pair, nat_is_greatest=False).ticks if any(map(_are_times, pair)) else pair
        for pair in zip(*paired_columns(left, right), strict=True)
    ]
    return function(*zip(*pairs, strict=True), *args, **options)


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
    return densities(counts, edges) if density else counts, edges.astype(edges.dtype.name)


@_form_of(segmented_reduce)
def _segmented_reduce(
    function: Function, values: AnyArray, offsets: AnyArray, op: str = "sum", **options: Any
) -> AnyArray:
    bounds = _integers(offsets, "offsets")
    results = _reduced(values, op, lambda ticks: function(ticks, bounds, op, **options))
    if op in ("min", "max"):
        results[np.diff(bounds) == 0] = "NaT"
    return results


@_form_of(reduce_by_key)
def _reduce_by_key(
    function: Function, keys: AnyArray, values: AnyArray, op: str = "sum", **options: Any
) -> AnyArray:
    columns = columns_of(keys)
    labels, items, found = _Columns(columns or [keys]), on_host(values), []

    def reduce(terms: HostArray) -> AnyArray:
        distinct, results = function(labels.ticks if columns else labels.ticks[0], terms, op, **options)
        found.append(labels.restored(distinct) if columns else labels.restored([distinct])[0])
        return results

    results = _reduced(items, op, reduce) if _are_times(items) else reduce(items)
    return found[0], results
