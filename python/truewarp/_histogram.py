"""Histograms, whose counts are exact for their edges whatever the types of the two."""

import math
from typing import Any

import numpy as np

from . import _native
from ._axes import extremes
from ._call import Call, on_host, to_host
from ._dtypes import WHOLE_NUMBERS, TimesFound, common_type, holds, is_float, name_of
from ._entry import public
from ._exact import as_wide
from ._host import HostArray
from ._libraries import NUMPY, AnyArray
from ._native import Array, Device


def _comparable(items: Array, edges: Array) -> tuple[Array, Array]:
    """Both in types that the histogram takes. Those are floats where no type holds both."""
    common = common_type(items.dtype, edges.dtype) or "float64"
    if not is_float(common):
        dtype = "uint64" if common == "uint64" else "int64"
    elif holds("float32", common):
        dtype = "float32"
    elif items.dtype.startswith("int") or items.dtype in ("uint8", "uint16", "uint32"):
        return items if items.dtype == "uint8" else _native.widen(items), _native.cast(edges, "float64")
    else:
        dtype = "float64"
    return _native.cast(items, dtype), _native.cast(edges, dtype)


def _first_value(dtype: str, edge: float, is_above: bool) -> float | None:
    """The least value of a type of eight bytes that is at or above `edge`, or with `is_above` above it."""
    if is_float(dtype):
        value = float(edge)
        is_short = value <= edge if is_above else value < edge
        return (
            None if is_short and value == math.inf else math.nextafter(value, math.inf) if is_short else value
        )
    low, high = WHOLE_NUMBERS[dtype]
    edge = min(max(edge, low - 1), high + 1)
    whole = max(math.floor(edge) + 1 if is_above else math.ceil(edge), low)
    return whole if whole <= high else None


def _count_in_own_type(items: Array, edges: list[Any], device: Device) -> Array:
    """Moves each edge to the first value of the items' type that is in its bin. Waits."""
    items, counts = as_wide(items), np.zeros(len(edges), np.int64)
    firsts = [_first_value(items.dtype, edge, place == len(edges) - 1) for place, edge in enumerate(edges)]
    starts = [first for first in firsts if first is not None]
    if starts:
        # One more bin takes the items that are above them all.
        top = math.inf if is_float(items.dtype) else WHOLE_NUMBERS[items.dtype][1]
        own_edges = NUMPY.take(np.array([*starts, top], items.dtype)).to(device)
        counts[: len(starts)] = to_host(_native.histogram(items, own_edges))
    return NUMPY.take(counts[:-1])


def _even_edges(items: Array, bins: AnyArray, limits: Any) -> tuple[HostArray, list[Any] | None]:
    """NumPy's edges. Where they round the limits of integers, also the edges that are meant."""
    # They depend on nothing but the items' type and extremes.
    sample = extremes(items) if limits is None and items.size > 0 else []
    edges = np.histogram_bin_edges(np.array(sample, items.dtype), bins, limits)
    if is_float(items.dtype) or (limits is None and not sample) or max(-edges[0], edges[-1]) < 2**53:
        return edges, None
    low, high = (limit.item() if hasattr(limit, "item") else limit for limit in sample or limits)
    if float(edges[0]) > low:
        edges[0] = np.nextafter(edges[0], -np.inf)
    if float(edges[-1]) < high:
        edges[-1] = np.nextafter(edges[-1], np.inf)
    return edges, [low, *(min(max(edge, low), high) for edge in edges[1:-1].tolist()), high]


def _given_edges(bins: HostArray) -> HostArray:
    if bins.dtype.kind in "Mm":
        raise TimesFound(f"edges of dtype {bins.dtype} need items that are times")
    # The copy keeps the result apart from an argument that may be read-only.
    edges = bins.astype(name_of(bins.dtype).replace("bfloat16", "float32"))
    return np.histogram_bin_edges([], edges)


def densities(counts: HostArray, edges: HostArray) -> HostArray:
    widths = np.diff(edges if edges.dtype.kind in "fMm" else edges.astype(object))
    shares: HostArray = counts / widths.astype(float) / counts.sum()
    return shares


@public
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
    if items.dtype in ("bool", "bfloat16"):
        items = _native.cast(items, "uint8" if items.dtype == "bool" else "float32")
    if (given := on_host(bins)).ndim == 0:
        edges, meant = _even_edges(items, given, range)
    else:
        edges, meant = _given_edges(given), None
    own_edges = NUMPY.take(edges)
    if np.isnan(edges).any():
        raise ValueError("a bin's edge is a NaN")
    if meant is None and edges.size >= 2 and common_type(items.dtype, own_edges.dtype) is None:
        # An integer that `float64` rounds stays on its side of every edge below 2^53.
        sizes = np.abs(edges.astype(np.float64))
        if ((sizes >= 2**53) & (sizes < np.inf)).any():
            meant = edges.tolist()
    if meant is None:
        counts = _native.histogram(*_comparable(items, own_edges.to(call.device)))
    else:
        counts = _count_in_own_type(items, meant, call.device)
    if density:
        shares = densities(to_host(counts), edges)
        counts = NUMPY.take(shares.astype(call.library.widest_float(), copy=False))
    try:
        given_edges = call.give(own_edges)
    except OverflowError:
        # JAX cannot hold them, and its functions take NumPy's arrays too.
        given_edges = edges
    return call.give(counts), given_edges
