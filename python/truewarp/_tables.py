"""Hash tables, and the join that is built on them."""

from typing import Any, Literal, NoReturn, TypeAlias

import numpy as np

from . import _native
from ._call import Call, require_one_axis, to_host
from ._libraries import AnyArray
from ._native import Array
from ._sorting import promoted

Combine: TypeAlias = Literal["first", "last", "sum", "min", "max"]


def stored_as(dtype: np.dtype[Any] | str, least_bytes: int = 4) -> np.dtype[Any]:
    """The type of the same kind that tables and sketches hold."""
    dtype = np.dtype(dtype)
    return np.dtype(f"{dtype.kind.replace('b', 'u')}{max(dtype.itemsize, least_bytes)}")


def as_keys(array: Array, least_bytes: int = 4) -> Array:
    return _native.cast(array, stored_as(array.dtype, least_bytes).name)


def differ_in_sign(first: Array, second: Array) -> bool:
    """Whether these are integers that NumPy would compare as floats."""
    dtypes = {first.dtype, second.dtype}
    return "uint64" in dtypes and any(dtype.startswith("int") for dtype in dtypes)


class _Table:
    _KEY_BYTES: int
    _table: _native.Set | _native.Map

    def __init__(self, call: Call, keys: Array) -> None:
        self._give = call.for_later()
        #: The type of the keys.
        self.dtype: np.dtype[Any] = np.dtype(keys.dtype)
        #: Where the table is.
        self.device: str = call.device.name

    def _keys(self, call: Call, keys: AnyArray) -> Array:
        return as_keys(call.take_as(keys, self.dtype, "keys"), self._KEY_BYTES)

    def contains(self, keys: AnyArray) -> AnyArray:
        """Whether each key is there."""
        call = Call(self.device, keys)
        asked = self._keys(call, keys)
        return call.give(self._table.contains(asked).reshape(asked.shape))

    def discard(self, keys: AnyArray) -> int:
        """Removes keys, and gives the number that were there."""
        return self._table.erase(self._keys(Call(self.device, keys), keys))

    def __contains__(self, key: float) -> bool:
        found = self._table.contains(self._keys(Call(self.device, key), key))
        return bool(to_host(found).item())

    def __len__(self) -> int:
        return len(self._table)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"a {type(self).__name__} cannot be pickled or copied: build another from its contents"
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} {self.dtype} keys on {self.device}>"


class HashSet(_Table):
    """A set that works on whole arrays. The first keys, which may be none, fix its type and place.

    The two zeros are one key, and so are all NaNs.
    """

    _KEY_BYTES = 4
    _table: _native.Set

    def __init__(self, keys: AnyArray, *, device: str | None = None) -> None:
        call = Call(device, keys)
        first = call.take(keys)
        super().__init__(call, first)
        self._table = _native.Set(as_keys(first))

    def add(self, keys: AnyArray) -> int:
        """Gives the number of new keys."""
        return self._table.insert(self._keys(Call(self.device, keys), keys))

    def keys(self) -> AnyArray:
        """In no particular order, as an array of the first keys' library."""
        return self._give(_native.cast(self._table.keys(), self.dtype.name))


class HashMap(_Table):
    """A map that works on whole arrays. The first entries, which may be none, fix its types and place.

    `combine` says what becomes of the values of one key, in the order in which they come. Floats are
    held as `float64`, and rounded when they are read.
    """

    _KEY_BYTES = 8
    _table: _native.Map

    def __init__(
        self, keys: AnyArray, values: AnyArray, combine: Combine = "last", *, device: str | None = None
    ) -> None:
        call = Call(device, keys, values)
        first_keys, first_values = call.take(keys), call.take(values)
        super().__init__(call, first_keys)
        #: The type of the values.
        self.value_dtype: np.dtype[Any] = np.dtype(first_values.dtype)
        stored = (stored_as(dtype, 8).name for dtype in (self.dtype, self.value_dtype))
        self._table = _native.Map(call.device, *stored)
        self._insert(as_keys(first_keys, 8), first_values, combine)

    def _insert(self, keys: Array, values: Array, combine: Combine) -> int:
        if keys.shape != values.shape:
            raise ValueError(
                f"the keys have the shape {tuple(keys.shape)}, and the values {tuple(values.shape)}"
            )
        if combine == "sum" and self.value_dtype == np.bool:
            raise TypeError("values of dtype bool have no sums: use integers")
        return self._table.insert(keys, as_keys(values, 8), combine)

    def insert(self, keys: AnyArray, values: AnyArray, combine: Combine = "last") -> int:
        """Gives the number of new keys."""
        call = Call(self.device, keys, values)
        return self._insert(self._keys(call, keys), call.take_as(values, self.value_dtype, "values"), combine)

    def get(self, keys: AnyArray, default: float = 0) -> AnyArray:
        """The value of each key, or `default`."""
        call = Call(self.device, keys)
        asked = self._keys(call, keys)
        filler = as_keys(Call("cpu").take_as(default, self.value_dtype, "defaults"), 8)
        values = _native.cast(self._table.find(asked, filler), self.value_dtype.name)
        return call.give(values.reshape(asked.shape))

    def items(self) -> tuple[AnyArray, AnyArray]:
        """The keys and their values, in no particular order, as arrays of the first keys' library."""
        keys, values = self._table.entries()
        keys, values = _native.cast(keys, self.dtype.name), _native.cast(values, self.value_dtype.name)
        return self._give(keys), self._give(values)


def join(
    left: AnyArray, right: AnyArray, how: Literal["inner", "left"] = "inner", *, device: str | None = None
) -> tuple[AnyArray, AnyArray]:
    """The indices `i` and `j` of all pairs with `left[i] == right[j]`, ordered by `i` and then `j`. Waits.

    NaNs match each other. A left join also lists each unmatched `i`, with `j` as -1.
    """
    if how not in ("inner", "left"):
        raise ValueError(f"how must be 'inner' or 'left', not {how!r}")
    call = Call(device, left, right)
    asked, stored = call.take(left), call.take(right)
    require_one_axis(left=asked, right=stored)
    if differ_in_sign(asked, stored):
        raise TypeError(f"no type holds keys of both {asked.dtype} and {stored.dtype}")
    asked, stored = promoted(asked, stored)
    lefts, rights = _native.join(as_keys(asked, 8), as_keys(stored, 8), how == "left")
    return call.give(lefts), call.give(rights)
