"""Types by name, since NumPy has no `bfloat16` of its own, and which of them hold which."""

import functools
from typing import Any

import numpy as np

_INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]
# With the bits of their significands.
_FLOATS = {"float16": 11, "bfloat16": 8, "float32": 24, "float64": 53}

#: For each type, the range in which it has every integer.
WHOLE_NUMBERS = {
    "bool": (0, 1),
    **{name: (int(np.iinfo(name).min), int(np.iinfo(name).max)) for name in _INTEGERS},
    **{name: (-(1 << bits), 1 << bits) for name, bits in _FLOATS.items()},
}

#: The types that NumPy passes through DLPack.
PLAIN = frozenset(np.dtype(code) for code in "?bhilqBHILQefd")


class TimesFound(TypeError):
    """Code for numbers was given times. A function that takes times too then calls its form for them."""


def is_time(dtype: str) -> bool:
    return dtype.startswith(("datetime64", "timedelta64"))


def is_float(dtype: str) -> bool:
    return dtype in _FLOATS


def name_of(dtype: np.dtype[Any]) -> str:
    """Refuses a type that is not supported."""
    name = dtype.name
    if name not in WHOLE_NUMBERS and not is_time(name):
        raise TypeError(
            f"the dtype {dtype} is not supported: use bool, an integer, bfloat16, float16 to float64, "
            "datetime64 or timedelta64"
        )
    return name


def numpy_type(dtype: str) -> Any:
    """The `numpy.dtype`, or the name "bfloat16" where `ml_dtypes` is not installed."""
    if dtype != "bfloat16":
        return np.dtype(dtype)
    try:
        import ml_dtypes
    except ImportError:
        return dtype
    return np.dtype(ml_dtypes.bfloat16)


def size_of(dtype: str) -> int:
    return 2 if dtype == "bfloat16" else np.dtype(dtype).itemsize


@functools.cache
def widened(dtype: str, least_bytes: int = 8) -> str:
    """The least type of the same kind that has so many bytes. Times count as signed, and bools as unsigned."""
    kind = "float" if is_float(dtype) else "uint" if dtype.startswith(("uint", "bool")) else "int"
    return f"{kind}{8 * max(size_of(dtype), least_bytes)}"


@functools.cache
def holds(outer: str, inner: str) -> bool:
    """Whether `outer` has every value of `inner`. `numpy.can_cast` says so of `float64` and `int64` too."""
    if is_float(inner) and outer != inner and (not is_float(outer) or size_of(outer) <= size_of(inner)):
        return False
    (low, high), (inner_low, inner_high) = WHOLE_NUMBERS[outer], WHOLE_NUMBERS[inner]
    return low <= inner_low and inner_high <= high


@functools.cache
def common_type(first: str, second: str) -> str | None:
    """A type that holds both, if there is one."""
    candidates = [first, second, *WHOLE_NUMBERS]
    return next((dtype for dtype in candidates if holds(dtype, first) and holds(dtype, second)), None)
