"""Working along axes, by moving them last."""

import math
from collections.abc import Sequence

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from . import _native
from ._native import Array, Device


def permuted(array: Array, axes: Sequence[int], shape: Sequence[int] | None = None) -> Array:
    """As `numpy.transpose`, in C order. With `shape`, it is cut to that first."""
    whole = array.shape
    lengths = [(shape or whole)[axis] for axis in axes]
    return _native.strided(array, lengths, [math.prod(whole[axis + 1 :]) for axis in axes])


class Rows:
    """An array as `count` rows of `length` items, which lie along the chosen axes."""

    __slots__ = ("axes", "count", "items", "length", "outer", "shape")

    def __init__(self, array: Array, axis: int | tuple[int, ...] | None) -> None:
        self.items, self.shape = array, array.shape
        rank = len(self.shape)
        if axis is None or (rank <= 1 and axis in (0, -1)):
            self.axes: Sequence[int] = range(rank)
            self.outer, self.count, self.length = [], 1, array.size
            return
        self.axes = normalize_axis_tuple(axis, rank)
        others = [other for other in range(rank) if other not in self.axes]
        self.items = permuted(array, [*others, *self.axes])
        self.outer = [self.shape[other] for other in others]
        self.count, self.length = math.prod(self.outer), math.prod(self.shape[own] for own in self.axes)

    @classmethod
    def along(cls, array: Array, axis: int | None) -> "Rows":
        """Along one axis, or with None along the flattened array."""
        if axis is None:
            return cls(array.reshape([array.size]), None)
        return cls(array, normalize_axis_index(axis, len(array.shape)))

    def offsets(self, device: Device) -> Array:
        return _native.steps(device, self.count + 1, self.length)

    def reduced(self, results: Array, keepdims: bool) -> Array:
        """Shapes one result for each row."""
        if keepdims:
            return results.reshape([1 if axis in self.axes else n for axis, n in enumerate(self.shape)])
        return results.reshape(self.outer)

    def restored(self, results: Array, kept: int | None = None) -> Array:
        """Moves the one axis back, for one result for each item. Only the first `kept` of each row stay."""
        results = results.reshape([*self.outer, self.length])
        if not self.outer and kept is None:
            return results
        axes = list(range(len(self.outer)))
        axes.insert(self.axes[0], len(self.outer))
        return permuted(results, axes, None if kept is None else [*self.outer, kept])
