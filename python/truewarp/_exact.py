"""Conversions between types of numbers that never change a value unnoticed."""

from . import _native
from ._dtypes import common_type, holds, widened
from ._native import Array


def as_wide(array: Array) -> Array:
    """As `int64`, `uint64` or `float64`."""
    return _native.cast(array, widened(array.dtype))


def converted(array: Array, dtype: str) -> tuple[Array, Array | None]:
    """The items as `dtype`, and whether each kept its value. That is None where the types leave no doubt."""
    if array.dtype == dtype:
        return array, None
    if holds(dtype, array.dtype):
        return _native.cast(array, dtype), None
    wide = as_wide(array)
    items = _native.cast(_native.adjacent(wide, widened(dtype)), dtype)
    return items, _native.compare(wide, "==", as_wide(items))


def changed_places(is_exact: Array | None) -> Array | None:
    """The indices of the items that did not keep their values, if there are any. Waits."""
    if is_exact is None:
        return None
    places = _native.nonzero(_native.negate(is_exact))
    return places if places.size > 0 else None


def exactly_as(array: Array, dtype: str, what: str, advice: str = "") -> Array:
    """The items as `dtype`, or an error. It waits unless `dtype` holds all of their type."""
    items, is_exact = converted(array, dtype)
    if changed_places(is_exact) is not None:
        raise OverflowError(f"{what} of dtype {array.dtype} does not fit {dtype}{advice and ': '}{advice}")
    return items


def in_common_type(first: Array, second: Array) -> tuple[Array, Array]:
    """Both in a type that holds both. Where there is none, each has the widest type of its kind."""
    if first.dtype == second.dtype:
        return first, second
    if dtype := common_type(first.dtype, second.dtype):
        return _native.cast(first, dtype), _native.cast(second, dtype)
    return as_wide(first), as_wide(second)


def matchable(items: Array, others: Array) -> tuple[Array, Array, Array | None]:
    """Both in one type. If that leaves out some `others`, which equal no item, the indices of the rest."""
    items, others = in_common_type(items, others)
    others, is_exact = converted(others, items.dtype)
    if is_exact is None:
        return items, others, None
    places = _native.nonzero(is_exact)
    return items, _native.take(others, places), places
