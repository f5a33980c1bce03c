"""The functions' forms for Dask arrays. They are lazy: each chunk gives a summary, and `dask.array.reduction` merges
summaries in a tree, in the order of their chunks."""

import builtins
import functools
import importlib
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ._axes import Axes, axes_of
from ._call import on_host
from ._columns import columns_of
from ._counting import isin, unique
from ._entry import FOR_DASK
from ._histogram import densities, histogram
from ._host import HostArray, is_dask
from ._libraries import AnyArray
from ._reductions import argmax, argmin, max, min, sum
from ._segments import reduce_by_key
from ._sorting import searchsorted, topk

Function: TypeAlias = Callable[..., Any]
DaskArray: TypeAlias = Any
#: What a chunk is worth, as arrays on the host. A tuple, since Dask puts its own arguments in lists.
Summary: TypeAlias = tuple[Any, ...]

_HALVES = ("float16", "bfloat16")
_UNKNOWN = math.nan


def _dask(module: str = "array") -> Any:
    return importlib.import_module(f"dask.{module}")


def _form_of(*functions: Function) -> Callable[[Function], Function]:
    def register(form: Function) -> Function:
        def without_out(*args: Any, out: AnyArray = None, **options: Any) -> Any:
            if out is not None:
                raise TypeError("a lazy result cannot go to `out`: use `dask.array.store`")
            return form(*args, **options)

        FOR_DASK.update(dict.fromkeys(functions, without_out))
        return form

    return register


def _chunked(array: AnyArray) -> DaskArray:
    return array if is_dask(array) else _dask().from_array(on_host(array), chunks=-1)


def _sample(array: DaskArray, length: int = 1) -> HostArray:
    """A call on this gives the types of the results, and the errors of bad arguments at once."""
    return np.zeros((length,) * array.ndim, array.dtype)


def _as_terms(chunk: AnyArray) -> AnyArray:
    """Sums of 16-bit floats are rounded only at the end."""
    return on_host(chunk).astype(np.float32) if chunk.dtype.name in _HALVES else chunk


def _flattened(nested: Any) -> list[Summary]:
    return [leaf for part in nested for leaf in _flattened(part)] if isinstance(nested, list) else [nested]


def _merged(merge: Function, nested: Any, **_: Any) -> Any:
    summaries = _flattened(nested)
    return summaries[0] if len(summaries) == 1 else merge(summaries)


class _Tree:
    """One summary for each line of chunks along `axes`. `summarize` gets a chunk of each array, and its `block_id`."""

    def __init__(self, summarize: Function, merge: Function, axes: Sequence[int], *arrays: DaskArray) -> None:
        self._axes, self._rank = tuple(axes), arrays[0].ndim
        objects = {"dtype": object, "meta": np.empty((0,) * self._rank, object)}
        chunks = [(1,) * len(own) if axis in axes else own for axis, own in enumerate(arrays[0].chunks)]
        self._summaries = _dask().map_blocks(summarize, *arrays, chunks=chunks, **objects)
        if axes:
            step = functools.partial(_merged, merge)
            self._summaries = _dask().reduction(
                self._summaries, step, step, self._axes, keepdims=True, concatenate=False, **objects
            )

    def result(self, finish: Function, dtype: Any, new: dict[int, float] | None = None) -> DaskArray:
        """`finish` of each summary. It lacks the reduced axes, and has one of each `new` length at its place."""
        new, axes = new or {}, range(self._rank)
        labels = [axis for axis in axes if axis not in self._axes]
        for place in sorted(new):
            labels.insert(place, self._rank + place)
        return _dask().blockwise(
            lambda nested: finish(_flattened(nested)[0]),
            labels,
            self._summaries,
            list(axes),
            align_arrays=False,
            new_axes={self._rank + place: length for place, length in new.items()},
            dtype=dtype,
            meta=np.empty((0,) * len(labels), dtype),
            token="truewarp",
        )

    def reduced(self, finish: Function, dtype: Any, keepdims: bool) -> DaskArray:
        kept = self._axes if keepdims else ()
        return self.result(
            lambda summary: np.expand_dims(finish(summary), kept)[()], dtype, dict.fromkeys(kept, 1)
        )


@_form_of(sum, min, max)
def _reduction(
    function: Function, a: DaskArray, axis: Axes = None, *, keepdims: bool = False, device: str | None = None
) -> DaskArray:
    dtype, axes, op = function(_sample(a), axis).dtype, tuple(axes_of(a, axis)), function.__name__

    def summarize(chunk: AnyArray) -> Summary:
        if op != "sum" and any(chunk.shape[axis] == 0 for axis in axes):
            return ()
        return (on_host(function(_as_terms(chunk) if op == "sum" else chunk, axes, device=device)),)

    def merge(summaries: list[Summary]) -> Summary:
        found = [array for summary in summaries for array in summary]
        return (function(np.stack(found), 0),) if found else ()

    def finish(summary: Summary) -> AnyArray:
        if not summary:
            raise ValueError(f"`{op}` needs at least one item")
        return summary[0].astype(dtype)

    return _Tree(summarize, merge, axes, a).reduced(finish, dtype, keepdims)


class _Picks(NamedTuple):
    """Some items, their indices along the last axis, and how far those of the next chunks are to be moved."""

    values: Any
    indices: Any
    length: int


def _flat_numbering(a: DaskArray) -> Function:
    """A function that makes picks of a flattened chunk, whose place it is told, count as those of the flattened array."""
    shape, starts = a.shape, [np.cumsum((0, *own)) for own in a.chunks]
    if len(shape) > 1 and math.isnan(a.size):
        raise ValueError("indices in several axes need known chunk sizes: call `compute_chunk_sizes` first")

    def numbered(values: Any, indices: Any, chunk: AnyArray, block_id: tuple[int, ...]) -> _Picks:
        if len(shape) <= 1 or indices.size == 0:
            return _Picks(values, indices, chunk.size if len(shape) <= 1 else 0)
        local = zip(np.unravel_index(indices, chunk.shape), starts, block_id, strict=True)
        return _Picks(
            values, np.ravel_multi_index([own + first[block] for own, first, block in local], shape), 0
        )

    return numbered


def _joined(parts: Sequence[_Picks]) -> _Picks:
    starts = np.cumsum([0, *(part.length for part in parts)])
    indices = [part.indices + start for part, start in zip(parts, starts, strict=False)]
    values = np.concatenate([part.values for part in parts], -1)
    return _Picks(values, np.concatenate(indices, -1), int(starts[-1]))


def _best(a: DaskArray, axis: int | None, choose: Function, device: str | None) -> _Tree:
    """The picks that `choose(items, axis, device)` makes, as values and indices, with ties to the lower index."""
    numbered = _flat_numbering(a) if axis is None else None

    def summarize(chunk: AnyArray, block_id: tuple[int, ...] = ()) -> _Picks:
        if numbered is not None:
            picks: _Picks = numbered(*map(on_host, choose(chunk.reshape(-1), 0, device)), chunk, block_id)
            return picks
        values, indices = (np.moveaxis(on_host(part), axis or 0, -1) for part in choose(chunk, axis, device))
        return _Picks(values, indices, chunk.shape[axis])

    def merge(parts: list[_Picks]) -> _Picks:
        values, indices, length = _joined(parts)
        if axis is None:
            # The chunks of several axes take turns in the flattened array.
            order = np.argsort(indices)
            values, indices = values[order], indices[order]
        values, places = choose(values, -1, None)
        return _Picks(values, np.take_along_axis(indices, places, -1), length)

    return _Tree(summarize, merge, range(a.ndim) if axis is None else [axis], a)


@_form_of(argmin, argmax)
def _index_of_extreme(
    function: Function,
    a: DaskArray,
    axis: int | None = None,
    *,
    keepdims: bool = False,
    device: str | None = None,
) -> DaskArray:
    function(_sample(a), axis)
    axes, extreme = axes_of(a, axis), min if function is argmin else max

    def choose(items: AnyArray, axis: int, device: str | None) -> tuple[AnyArray, AnyArray]:
        if items.shape[axis] == 0:
            return items, np.empty(items.shape, np.int64)
        return extreme(items, axis, keepdims=True, device=device), function(
            items, axis, keepdims=True, device=device
        )

    def finish(picks: _Picks) -> AnyArray:
        if picks.indices.shape[-1] == 0:
            raise ValueError(f"`{function.__name__}` needs at least one item")
        return picks.indices[..., 0]

    tree = _best(a, axes[0] if len(axes) == 1 else None, choose, device)
    return tree.reduced(finish, np.int64, keepdims)


@_form_of(topk)
def _topk(
    _: Function,
    a: DaskArray,
    k: int,
    axis: int | None = -1,
    *,
    largest: bool = True,
    device: str | None = None,
) -> tuple[DaskArray, DaskArray]:
    dtype = topk(_sample(a), 0, axis)[0].dtype
    own = 0 if axis is None else normalize_axis_index(axis, a.ndim)

    def require_within(length: float) -> None:
        if k < 0 or k > length:
            raise ValueError(f"k must be from 0 to {length}, not {k}")

    def choose(items: AnyArray, axis: int, device: str | None) -> tuple[AnyArray, AnyArray]:
        return topk(items, builtins.min(k, items.shape[axis]), axis, largest=largest, device=device)

    def finish(part: int, picks: _Picks) -> AnyArray:
        require_within(picks.indices.shape[-1])
        return np.moveaxis(picks[:2][part], -1, own)

    require_within(a.size if axis is None else a.shape[own])
    tree = _best(a, None if axis is None else own, choose, device)
    values, indices = (
        tree.result(functools.partial(finish, part), of, {own: operator.index(k)})
        for part, of in enumerate([dtype, np.int64])
    )
    return values, indices


def _limits(a: DaskArray, device: str | None) -> DaskArray:
    """The least and the greatest item, or nothing, in the type that a histogram counts them in."""
    dtype = {"bool": "uint8", "bfloat16": "float32"}.get(a.dtype.name, a.dtype)

    def of(items: AnyArray, device: str | None = None) -> Summary:
        return tuple(on_host(end(items, device=device)).astype(dtype) for end in (min, max) if items.size)

    tree = _Tree(lambda chunk: of(chunk, device), lambda parts: of(np.concatenate(parts)), range(a.ndim), a)
    return tree.result(lambda ends: np.array(ends, dtype), dtype, {0: _UNKNOWN})


@_form_of(histogram)
def _histogram(
    _: Function,
    a: DaskArray,
    bins: AnyArray = 10,
    range: Any = None,
    density: bool = False,
    *,
    device: str | None = None,
) -> tuple[DaskArray, AnyArray]:
    a, bins = _chunked(a), bins if isinstance(bins, str) else on_host(bins)
    edges, limits = histogram(_sample(a, 0).ravel()[:0], bins, range)[1], []
    if bins.ndim == 0 and range is None:
        limits = [_limits(a, device).to_delayed()[0]]
        # The chunks are made again once the limits are known. Otherwise all of them would be kept until then.
        a = _dask("graph_manipulation").bind(a, limits)

    def summarize(chunk: AnyArray, ends: Any = ()) -> Summary:
        return tuple(map(on_host, histogram(chunk, bins, tuple(ends) or range, device=device)))

    def merge(parts: list[Summary]) -> Summary:
        return np.sum([counts for counts, _ in parts], 0), parts[0][1]

    tree = _Tree(summarize, merge, axes_of(a, None), a, *limits)
    finish, dtype = (
        (lambda both: densities(*both), np.float64) if density else (operator.itemgetter(0), np.int64)
    )
    counts = tree.result(finish, dtype, {0: edges[1:].size})
    return counts, tree.result(operator.itemgetter(1), edges.dtype, {0: edges.size}) if limits else edges


@_form_of(unique)
def _unique(
    _: Function,
    ar: DaskArray,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    device: str | None = None,
) -> Any:
    if axis is not None:
        raise TypeError("`unique` of a Dask array takes no axis: `reduce_by_key` gives distinct rows")
    dtype, numbered = unique(_sample(ar)).dtype, _flat_numbering(ar) if return_index else None

    def summarize(chunk: AnyArray, block_id: tuple[int, ...] = ()) -> Summary:
        values, *firsts, counts = map(on_host, unique(chunk, return_index, False, True, device=device))
        return values, counts, numbered and numbered(values, firsts[0], chunk, block_id)

    def merge(parts: list[Summary]) -> Summary:
        keys, terms = (np.concatenate([part[field] for part in parts]) for field in (0, 1))
        values, counts = reduce_by_key(keys, terms, device=device)
        if not return_index:
            return values, counts, None
        _, firsts, length = _joined([part[2] for part in parts])
        return values, counts, _Picks(*reduce_by_key(keys, firsts, "min", device=device), length)

    tree = _Tree(summarize, merge, range(ar.ndim), ar)
    results = [tree.result(operator.itemgetter(0), dtype, {0: _UNKNOWN})]
    if return_index:
        results.append(tree.result(lambda summary: summary[2].indices, np.int64, {0: _UNKNOWN}))
    if return_inverse:
        values, meta = results[0].to_delayed()[0], _sample(ar, 0).astype(np.int64)
        again = _dask("graph_manipulation").bind(ar, values)
        results.append(
            again.map_blocks(lambda chunk, of: searchsorted(of, chunk, device=device), values, meta=meta)
        )
    if return_counts:
        results.append(tree.result(operator.itemgetter(1), np.int64, {0: _UNKNOWN}))
    return results[0] if len(results) == 1 else tuple(results)


@_form_of(isin)
def _isin(
    _: Function,
    element: AnyArray,
    test_elements: AnyArray,
    *,
    invert: bool = False,
    device: str | None = None,
) -> DaskArray:
    """Each chunk is tried against each chunk of the members, so neither array need fit one worker."""
    items, members = _chunked(element), _chunked(test_elements)
    isin(_sample(items), _sample(members, 0))
    own, others = tuple(range(items.ndim)), tuple(range(items.ndim, items.ndim + members.ndim))
    found = _dask().blockwise(
        lambda chunk, some: np.expand_dims(on_host(isin(chunk, some, device=device)), others),
        own + others,
        *(items, own, members, others),
        align_arrays=False,
        adjust_chunks=dict.fromkeys(others, 1),
        meta=np.empty((0,) * len(own + others), bool),
        token="truewarp-isin",
    )
    tree = _Tree(
        lambda flags: (flags.squeeze(others),), lambda parts: (np.any(parts, (0, 1)),), others, found
    )
    return tree.result(lambda summary: np.asarray(summary[0] ^ bool(invert)), bool)


@_form_of(reduce_by_key)
def _reduce_by_key(
    _: Function, keys: AnyArray, values: AnyArray, op: Any = "sum", *, device: str | None = None
) -> tuple[Any, DaskArray]:
    columns = columns_of(keys)
    arrays = [_chunked(array) for array in [*(columns or [keys]), values]]

    def reduce(*parts: AnyArray, device: str | None = device) -> Summary:
        distinct, results = reduce_by_key(parts[:-1] if columns else parts[0], parts[-1], op, device=device)
        return tuple(map(on_host, (*(distinct if columns else [distinct]), results)))

    def summarize(*chunks: AnyArray) -> Summary:
        return reduce(*chunks[:-1], _as_terms(chunks[-1]) if op == "sum" else chunks[-1])

    def finish(place: int, summary: Summary) -> AnyArray:
        return summary[place].astype(dtypes[place], copy=False)

    dtypes = [result.dtype for result in reduce(*map(_sample, arrays), device=None)]
    if len(lengths := {array.size for array in arrays if not math.isnan(array.size)}) > 1:
        raise ValueError(f"the keys and the values differ in length: {sorted(lengths)}")
    aligned = _dask().unify_chunks(*(part for array in arrays for part in (array, "i")))[1]
    tree = _Tree(
        summarize, lambda parts: reduce(*map(np.concatenate, zip(*parts, strict=True))), [0], *aligned
    )
    *distinct, results = (
        tree.result(functools.partial(finish, place), dtype, {0: _UNKNOWN})
        for place, dtype in enumerate(dtypes)
    )
    return tuple(distinct) if columns else distinct[0], results
