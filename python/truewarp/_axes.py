"""NumPy's `axis` arguments, as the one axis that the library works along."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from . import _native
from ._call import to_host
from ._native import Array

Axes: TypeAlias = int | tuple[int, ...] | None


def flat(array: Array) -> Array:
    return array.reshape([array.size])


def repeated(item: Array, shape: list[int]) -> Array:
    return _native.strided(item, shape, [0] * len(shape))


def extremes(items: Array) -> list[Any]:
    """The least and the greatest of all. Waits."""
    return [to_host(_native.reduce(flat(items), 0, op))[0] for op in ("min", "max")]


def strides_of(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def permuted(array: Array, axes: Sequence[int]) -> Array:
    """As `numpy.transpose`, in C order."""
    shape, strides = array.shape, strides_of(array.shape)
    return _native.strided(array, [shape[axis] for axis in axes], [strides[axis] for axis in axes])


def along(array: Array, axis: int | None) -> tuple[Array, int]:
    """The array, which None flattens, and the axis counted from the start."""
    return (flat(array), 0) if axis is None else (array, normalize_axis_index(axis, len(array.shape)))


def axes_of(array: Array, axis: Axes) -> Sequence[int]:
    """Those that a reduction removes, in rising order."""
    rank = len(array.shape)
    if axis is None or (rank == 0 and axis in (0, -1)):
        return range(rank)
    return sorted(normalize_axis_tuple(axis, rank))


def reduced_shape(shape: Sequence[int], axes: Sequence[int], keepdims: bool) -> list[int]:
    return [1 if axis in axes else n for axis, n in enumerate(shape) if keepdims or axis not in axes]


def merged(array: Array, axes: Sequence[int]) -> Array:
    """As three axes, of which the second is these. It is a copy only if another axis lies between them."""
    shape = array.shape
    first, end = (axes[0], axes[-1] + 1) if axes else (0, 0)
    between = [axis for axis in range(first, end) if axis not in axes]
    if any(shape[axis] != 1 for axis in between):
        array = permuted(array, [*range(first), *between, *axes, *range(end, len(shape))])
    groups = [*range(first), *between], axes, range(end, len(shape))
    return array.reshape([math.prod(shape[axis] for axis in group) for group in groups])
