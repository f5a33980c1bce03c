"""NumPy's sorts, scans and counts, with hash tables, sketches and a codec, on NVIDIA GPUs and on CPUs.

Each function takes arrays of NumPy, PyTorch, CuPy or JAX, and answers in the same library and place.
`device` is "cpu", "cuda", "cuda:N" or "virtual", and says where to compute; by default, where the data is.
"""

import os

from . import _dask, _native, _times  # noqa: F401 (they register the functions' forms for Dask and times)
from ._codec import compress, decompress
from ._counting import isin, unique
from ._devices import trim
from ._histogram import histogram
from ._indexing import bincount, nonzero, take
from ._native import DeviceError
from ._quantiles import median, quantile
from ._reductions import argmax, argmin, cumsum, diff, max, min, sum
from ._segments import reduce_by_key, segmented_argsort, segmented_reduce, segmented_sort, segmented_topk
from ._sketches import BloomFilter, HyperLogLog
from ._sorting import argsort, lexsort, searchsorted, sort, topk
from ._tables import HashMap, HashSet, join

__version__ = _native.VERSION

__all__ = [
    "BloomFilter",
    "DeviceError",
    "HashMap",
    "HashSet",
    "HyperLogLog",
    "argmax",
    "argmin",
    "argsort",
    "bincount",
    "compress",
    "cumsum",
    "decompress",
    "diff",
    "histogram",
    "isin",
    "join",
    "lexsort",
    "max",
    "median",
    "min",
    "nonzero",
    "quantile",
    "reduce_by_key",
    "searchsorted",
    "segmented_argsort",
    "segmented_reduce",
    "segmented_sort",
    "segmented_topk",
    "sort",
    "sum",
    "take",
    "topk",
    "trim",
    "unique",
]

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_native.before_fork,
        after_in_parent=_native.after_fork_in_parent,
        after_in_child=_native.after_fork_in_child,
    )
