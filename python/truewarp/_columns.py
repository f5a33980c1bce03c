"""Keys of several columns, as one `int64` code for each row, so that the code for plain keys serves them too."""

from collections.abc import Sequence

from . import _native
from ._axes import extremes, repeated
from ._call import Call, require_one_axis
from ._dtypes import is_float
from ._exact import matchable
from ._host import frame_columns, host_array
from ._keys import as_stored
from ._libraries import AnyArray
from ._native import Array

_CODES = 2**63


def columns_of(keys: AnyArray) -> list[AnyArray] | None:
    """The columns of a tuple or list of arrays, of a data frame or of a matrix. Other keys have none."""
    if isinstance(keys, tuple | list) and keys:
        is_array = hasattr(keys[0], "__len__") and getattr(keys[0], "ndim", 1) > 0
        if not is_array or isinstance(keys[0], str | bytes):
            return None
        # A list of lists is a matrix, as everywhere else.
        if isinstance(keys, tuple) or not isinstance(keys[0], list | tuple):
            return list(keys)
        keys = host_array(keys)
    if (columns := frame_columns(keys)) is None and getattr(keys, "ndim", 0) == 2:
        columns = [keys[:, column] for column in range(keys.shape[1])]
    if columns is not None and not columns:
        raise ValueError("keys need at least one column")
    return columns


def take_columns(call: Call, columns: Sequence[AnyArray]) -> list[Array]:
    arrays = [call.take(column) for column in columns]
    for array in arrays:
        require_one_axis(**{"a column of keys": array})
        if array.size != arrays[0].size:
            raise ValueError(f"one column of keys has {arrays[0].size} items, and another {array.size}")
    return arrays


def matches(asked: Array, stored: Array, keeps_unmatched: bool) -> tuple[Array, Array]:
    """The indices of all pairs of equal keys, which may differ in type. Waits."""
    asked, stored, places = matchable(asked, stored)
    lefts, rights = _native.join(as_stored(asked, 8), as_stored(stored, 8), keeps_unmatched)
    return lefts, rights if places is None else _native.take_matched(places, rights)


def _ranks(sides: Sequence[Array]) -> tuple[list[Array], int, int]:
    """Each item's rank among the first side's distinct ones, or -1. Then the least rank, and how many there are."""
    distinct = _native.distinct(sides[0], False)[0]
    others = [matches(side, distinct, True)[1] for side in sides[1:]]
    return [_native.bounds(distinct, sides[0], False), *others], -1, distinct.size + 1


def _digits(sides: Sequence[Array], room: int) -> tuple[list[Array], int, int]:
    """As `_ranks`, but integers that span no more than `room` stand for themselves, which saves a sort."""
    if not any(is_float(side.dtype) or side.size == 0 for side in sides):
        ends = [int(end) for side in sides for end in extremes(side)]
        if (span := max(ends) - min(ends) + 1) <= room:
            return [_native.cast(side, "int64") for side in sides], min(ends), span
    return _ranks(sides)


def encode(call: Call, *tables: Sequence[Array]) -> list[Array]:
    """A code for each row of each table. A row of the first shares its code with just the rows that equal it, and
    the first's codes are in the order of its rows. Waits."""
    zeros = [repeated(call.take([0]), table[0].shape) for table in tables]
    codes, count = zeros, 1
    for sides in zip(*tables, strict=True):
        digits, least, radix = _digits(sides, _CODES // count)
        if count * radix > _CODES:
            ranks, lowest, count = _ranks(codes)
            codes = [_native.with_digits(z, 1, r, lowest % 2**64) for z, r in zip(zeros, ranks, strict=True)]
        if count * radix > _CODES:
            raise OverflowError(
                f"{count} distinct keys with {radix} values in one more column pass 2^63 codes"
            )
        codes = [_native.with_digits(c, radix, d, least % 2**64) for c, d in zip(codes, digits, strict=True)]
        count *= radix
    return codes
