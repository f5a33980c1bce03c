"""Lists, columns and data frames as NumPy arrays, where `numpy.asarray` would round or merge their values."""

import datetime
import functools
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ._dtypes import WHOLE_NUMBERS

HostArray: TypeAlias = np.ndarray[Any, Any]

_PYTHON_TIMES = (datetime.date, datetime.timedelta)


class NoCommonType(OverflowError):
    """No dtype holds all of these Python numbers."""

    def __init__(self, items: HostArray) -> None:
        super().__init__(
            "no dtype holds all of these numbers exactly: make an array of the dtype that you mean, "
            "or pass the integers and the floats apart"
        )
        self.items = items

    def __reduce__(self) -> tuple[Any, ...]:
        return OverflowError, self.args


class DaskFound(TypeError):
    """Code for arrays in memory was given one of Dask's. A function with a lazy form then calls that."""


def is_dask(values: Any) -> bool:
    return (module := sys.modules.get("dask.array")) is not None and isinstance(values, module.Array)


def host_array(values: Any) -> HostArray:
    """As `numpy.asarray`, but exact or refused."""
    if isinstance(values, np.ndarray | np.generic):
        if hasattr(values, "mask") and isinstance(values, np.ma.MaskedArray):
            raise TypeError("masked arrays are not supported: use `compressed` or `filled`")
        return np.asarray(values)
    if isinstance(values, (list, int, float, Sequence, *_PYTHON_TIMES)):
        return _from_python(values)
    if type(values).__module__.startswith(("dask.", "dask_expr.")):
        raise DaskFound(
            f"this would pull a whole Dask {type(values).__name__} into one process: call `compute` on it first, "
            "use `map_blocks`, or pass a Dask array to a function that stays lazy"
        )
    if (columns := frame_columns(values)) is not None:
        return _from_columns([host_array(column) for column in columns]) if columns else np.asarray(values)
    return _from_column(values)


def has_no_type(values: Any) -> bool:
    """Whether it is an empty list or the like, which NumPy would call floats."""
    return isinstance(values, list | tuple | range) and all(map(has_no_type, values))


def _is_plainly_floats(array: HostArray, values: Any) -> bool:
    """Whether NumPy can neither have rounded an integer, nor have made floats of integers of mixed signs."""
    if isinstance(values, float) or array.dtype != np.float64:
        return True
    if type(values) is list and type(values[0]) is float and len(set(map(type, values))) == 1:
        return True
    first = values
    while isinstance(first, list | tuple):
        first = first[0]
    may_be_integers = np.asarray(first).dtype.kind in "biu" and (array == np.trunc(array)).all()
    return not may_be_integers and not (np.isfinite(array) & (np.abs(array) >= 2**53)).any()


def _refuse_nulls(values: Any, axes: int) -> None:
    """NumPy makes NaNs of the nulls of columns that are within lists."""
    if not isinstance(values, Sequence):
        host_array(values)
    elif axes > 1 and not isinstance(values, memoryview):
        for part in values:
            _refuse_nulls(part, axes - 1)


def _from_python(values: Any) -> HostArray:
    array = np.asarray(values)
    kind = array.dtype.kind
    if kind == "f" and array.ndim > 1 and np.isnan(array).any():
        _refuse_nulls(values, array.ndim)
    if kind not in "fOMm" or array.size == 0 or (kind == "f" and _is_plainly_floats(array, values)):
        return array
    if kind in "Mm" and not all(type(item) is array.dtype.type for item in np.asarray(values, object).flat):
        # Arrays within a list lose their type as objects.
        return _in_one_unit([host_array(part) for part in values])
    items = np.asarray(values, object)
    flat = [_plain(item) for item in items.flat]
    if all(isinstance(item, np.datetime64 | np.timedelta64) for item in flat):
        return _in_one_unit([np.asarray(item) for item in flat]).reshape(items.shape)
    if not all(isinstance(item, int | float) for item in flat):
        return array
    return _from_numbers(flat, items.shape)


def _plain(item: Any) -> Any:
    """A number as Python's, which compare exactly, and a time as NumPy's."""
    if isinstance(item, _PYTHON_TIMES) and getattr(item, "tzinfo", None) is None:
        if hasattr(item, "to_numpy"):
            return item.to_numpy()
        if isinstance(item, datetime.timedelta):
            # NumPy would wrap what does not fit, where this raises.
            return np.int64(item // datetime.timedelta(microseconds=1)).view("m8[us]")
        return np.datetime64(item)
    is_number = hasattr(item, "item") and not isinstance(item, np.datetime64 | np.timedelta64)
    return item.item() if is_number and np.ndim(item) == 0 else item


def exactly(number: float, dtype: str) -> float | None:
    """The same number as a value of `int64`, `uint64` or `float64`, if that has it."""
    try:
        if dtype == "float64":
            return float(number) if isinstance(number, float) or float(number) == number else None
        low, high = WHOLE_NUMBERS[dtype]
        return int(number) if low <= number <= high and int(number) == number else None
    except OverflowError:
        return None


def _from_numbers(numbers: list[Any], shape: tuple[int, ...]) -> HostArray:
    # Integers never become floats, whose sums would round.
    floats = ["float64"] if any(isinstance(number, float) for number in numbers) else []
    for dtype in [*floats, "int64", "uint64"]:
        converted = [exactly(number, dtype) for number in numbers]
        if None not in converted:
            return np.array(converted, dtype).reshape(shape)
    raise NoCommonType(np.array(numbers, object).reshape(shape))


def in_unit(times: HostArray, dtype: np.dtype[Any]) -> tuple[HostArray, HostArray | np.bool]:
    """Times as the type `dtype`, and whether each is still the same time."""
    if times.dtype == dtype or times.size == 0:
        return times.astype(dtype, copy=False), np.True_
    is_count = dtype.kind == "m" and times.dtype.kind in "biu"
    if times.dtype.kind != dtype.kind and not is_count:
        raise TypeError(f"values of dtype {times.dtype} cannot be compared with {dtype}")
    if is_count:
        return times.astype(dtype), (times > -(2**63)) & (times.astype(np.int64) == times)
    # It refuses durations in months beside durations in days.
    np.promote_types(times.dtype, dtype)
    converted = times.astype(dtype)
    if np.datetime_data(times.dtype)[0] == "generic":
        return converted, np.True_
    return converted, converted.astype(times.dtype).astype(np.int64) == times.astype(np.int64)


def in_common_unit(arrays: Sequence[HostArray]) -> list[HostArray]:
    """Times, of which some may be counts or empty, in the finest of their units."""
    dtypes = {array.dtype.newbyteorder("=") for array in arrays if array.dtype.kind in "Mm"}
    dtype = functools.reduce(np.promote_types, dtypes)
    converted = [in_unit(array, dtype) for array in arrays]
    if not all(is_exact.all() for _, is_exact in converted):
        raise OverflowError(f"some of the times do not fit {dtype}: convert them all to a coarser unit")
    return [times for times, _ in converted]


def _in_one_unit(parts: Sequence[HostArray]) -> HostArray:
    return np.array(in_common_unit(parts))


def frame_columns(values: Any) -> list[Any] | None:
    # A library that is not imported has no frames.
    if (pandas := sys.modules.get("pandas")) and isinstance(values, pandas.DataFrame):
        return [column for _, column in values.items()]
    if (polars := sys.modules.get("polars")) and isinstance(values, polars.DataFrame):
        return list(values.get_columns())
    if (arrow := sys.modules.get("pyarrow")) and isinstance(values, arrow.Table | arrow.RecordBatch):
        return list(values.columns)
    return None


def _from_columns(columns: list[HostArray]) -> HostArray:
    if any(column.dtype.kind in "Mm" for column in columns):
        return np.stack(in_common_unit(columns), 1)
    stacked = np.stack(columns, 1)
    if stacked.dtype.kind != "f":
        return stacked
    integers = [column for column in columns if column.dtype.kind in "biu"]
    is_small = all(-(2**53) <= column.min(initial=0) <= column.max(initial=0) <= 2**53 for column in integers)
    if is_small and len(integers) < len(columns):
        return stacked
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return _from_numbers([number for row in rows for number in row], stacked.shape)


def _nulls_and_floats(column: Any) -> tuple[bool, bool]:
    """Whether it has nulls that are not NaNs already, and whether its own type is a float."""
    if (polars := sys.modules.get("polars")) and isinstance(column, polars.Series):
        if isinstance(column.dtype, polars.Array):
            return _nulls_and_floats(column.reshape((-1,)))
        return column.has_nulls(), column.dtype.is_float()
    if (arrow := sys.modules.get("pyarrow")) and isinstance(column, arrow.Array | arrow.ChunkedArray):
        if arrow.types.is_dictionary(column.type):
            return _nulls_and_floats(column.cast(column.type.value_type))
        return column.null_count > 0, arrow.types.is_floating(getattr(column.type, "value_type", column.type))
    dtype = getattr(column, "dtype", None)
    kind = getattr(getattr(getattr(dtype, "categories", None), "dtype", dtype), "kind", "f")
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(dtype, pandas.api.extensions.ExtensionDtype):
        marks_nulls = kind != "f" or not isinstance(dtype.na_value, float)
        return marks_nulls and bool(np.any(pandas.isna(column))), kind == "f"
    return False, kind == "f"


def _from_column(column: Any) -> HostArray:
    array, (has_nulls, is_float) = np.asarray(column), _nulls_and_floats(column)
    # A null time is NaT.
    if has_nulls and array.dtype.kind not in "Mm":
        raise ValueError(
            "the column has nulls: drop them (`dropna`, `drop_null`, `drop_nulls`) or fill them first"
        )
    if array.dtype.kind == "f" and not is_float and array.size > 0:
        raise TypeError(
            f"this {type(column).__name__} would be rounded to floats: cast it to a plain type first"
        )
    return array
