"""Batches of keys and values, as the type of a table or sketch."""

import numpy as np

from . import _native
from ._call import Call, to_host
from ._dtypes import WHOLE_NUMBERS, TimesFound, is_time, widened
from ._exact import changed_places, converted
from ._host import NoCommonType, exactly, host_array, in_unit
from ._libraries import AnyArray
from ._native import Array


def as_stored(array: Array, least_bytes: int = 4) -> Array:
    """In the type of the same kind that tables and sketches hold."""
    return _native.cast(array, widened(array.dtype, least_bytes))


def take_with_type(call: Call, batch: AnyArray) -> tuple[Array, str]:
    """The batch and the name of its type. Times come as their ticks."""
    try:
        array = call.take(batch)
    except TimesFound:
        times = host_array(batch)
        return call.take(times.astype(np.int64)), times.dtype.name
    return array, array.dtype


def take_as(call: Call, batch: AnyArray, dtype: str) -> tuple[Array, Array | None]:
    """The batch as `dtype`, and whether each item kept its value. That is None if all surely did."""
    if is_time(dtype):
        times, is_same = in_unit(host_array(batch), np.dtype(dtype))
        return call.take(times.view(np.int64)), None if is_same.all() else call.take(is_same)
    if (
        type(batch) is int
        and dtype != "bfloat16"
        and WHOLE_NUMBERS[dtype][0] <= batch <= WHOLE_NUMBERS[dtype][1]
    ):
        return call.take(np.array(batch, dtype)), None
    try:
        return converted(call.take(batch), dtype)
    except NoCommonType as error:
        shape, wide = error.items.shape, widened(dtype)
        numbers = [exactly(number, wide) for number in error.items.flat]
    array, is_exact = converted(call.take(np.array([n or 0 for n in numbers], wide).reshape(shape)), dtype)
    is_held = call.take(np.array([n is not None for n in numbers]).reshape(shape))
    return array, is_held if is_exact is None else _native.both(is_exact, is_held)


def take_fitting(call: Call, batch: AnyArray, dtype: str, what: str) -> Array:
    """The batch as `dtype`, or an error. It waits unless `dtype` holds all of the batch's type."""
    array, is_exact = take_as(call, batch, dtype)
    if (places := changed_places(is_exact)) is None:
        return array
    try:
        found = f"of dtype {take_with_type(call, batch)[1]} "
    except NoCommonType:
        found = ""
    raise TypeError(
        f"{what} {found}do not fit {dtype}, which would change the one at index {to_host(places)[0]}: "
        f"convert them to {dtype} yourself, or make the table or sketch with a type that holds them"
    )


def masked(found: Array, is_exact: Array | None) -> Array:
    """A key that the table's type cannot hold is not in the table."""
    return found if is_exact is None else _native.both(found, is_exact)
