"""Sketches that pickle and merge, so that they can be built in parts anywhere."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._call import Call
from ._devices import CPU, named
from ._dtypes import name_of, numpy_type, size_of
from ._entry import public
from ._keys import as_stored, masked, take_as, take_fitting
from ._libraries import AnyArray
from ._native import Device


class _Sketch:
    _NATIVE: ClassVar[type[_native.Registers] | type[_native.Bloom]]

    def _open(self, dtype: DTypeLike, device: str | None, make: Callable[[Device, int], Any]) -> None:
        self._type = dtype if isinstance(dtype, str) and dtype == "bfloat16" else name_of(np.dtype(dtype))
        self._key_bytes = max(size_of(self._type), 4)
        #: The type of the keys.
        self.dtype: np.dtype[Any] = numpy_type(self._type)
        self._follows_keys = device is None
        self._device = CPU if device is None else named(device)
        self._sketch = make(self._device, self._key_bytes)

    @property
    def device(self) -> str:
        """Where the sketch is."""
        return self._device.name

    def _copy_on(self, device: Device) -> Any:
        return self._NATIVE.from_bytes(device, self._key_bytes, self.to_bytes())

    def _call_for(self, keys: AnyArray) -> Call:
        call = Call(None if self._follows_keys else self.device, keys)
        if self._follows_keys and call.device is not CPU:
            device = named(call.device.name)
            self._sketch, self._device, self._follows_keys = self._copy_on(device), device, False
        return call

    @public
    def add(self, keys: AnyArray) -> None:
        """Adds keys of any type. If one does not fit the sketch's own, none is added."""
        taken = take_fitting(self._call_for(keys), keys, self._type, "keys")
        self._sketch.add(as_stored(taken))

    @public
    def merge(self, other: Self) -> None:
        """Adds all that `other` has seen, wherever it is. Both must have been made with the same arguments."""
        if type(other) is not type(self) or other.dtype != self.dtype:
            raise TypeError(f"{other!r} cannot be merged into {self!r}")
        self._sketch.merge(other._sketch if other._device is self._device else other._copy_on(self._device))

    @public
    def __or__(self, other: Self) -> Self:
        merged = self.from_bytes(
            self.to_bytes(), self.dtype, device=None if self._follows_keys else self.device
        )
        merged.merge(other)
        return merged

    @public
    def to_bytes(self) -> bytes:
        """The sketch in the library's format, which records the keys' size but not their type."""
        return bytes(self._sketch.to_bytes())

    @classmethod
    @public
    def from_bytes(cls, data: bytes, dtype: DTypeLike = np.int64, *, device: str | None = None) -> Self:
        """The inverse of `to_bytes`."""
        sketch, stored = cls.__new__(cls), bytes(memoryview(data))
        sketch._open(dtype, device, lambda where, size: cls._NATIVE.from_bytes(where, size, stored))
        return sketch

    def __reduce__(self) -> tuple[Any, ...]:
        # The device is left out, since the reader may not have it.
        return type(self).from_bytes, (self.to_bytes(), self._type)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.dtype} keys on {self.device}>"


class HyperLogLog(_Sketch):
    """Counts distinct keys, with a relative standard error of `1.04 / sqrt(2 ** precision)`.

    With no `device`, it starts on the CPU and moves to the GPU of the first keys that are on one.
    """

    # Pickles name it by its public path.
    __module__ = "truewarp"
    _NATIVE = _native.Registers

    @public
    def __init__(
        self, precision: int = 14, dtype: DTypeLike = np.int64, *, seed: int = 0, device: str | None = None
    ) -> None:
        self._open(dtype, device, lambda where, size: _native.Registers(where, size, precision, seed))

    @public
    def estimate(self) -> int:
        """About how many distinct keys were added."""
        return int(self._sketch.estimate())


class BloomFilter(_Sketch):
    """Says whether keys may have been added. With `capacity` keys in it, it is wrong at about `rate`.

    With no `device`, it starts on the CPU and moves to the GPU of the first keys that are on one.
    """

    __module__ = "truewarp"
    _NATIVE = _native.Bloom

    @public
    def __init__(
        self,
        capacity: int,
        rate: float = 0.01,
        dtype: DTypeLike = np.int64,
        *,
        seed: int = 0,
        device: str | None = None,
    ) -> None:
        self._open(dtype, device, lambda where, size: _native.Bloom(where, size, capacity, rate, seed))

    @public
    def contains(self, keys: AnyArray) -> AnyArray:
        """For each key, False only if it was never added."""
        call = self._call_for(keys)
        taken, is_exact = take_as(call, keys, self._type)
        return call.give(masked(self._sketch.contains(as_stored(taken)).reshape(taken.shape), is_exact))

    @public
    def __contains__(self, key: float) -> bool:
        return bool(self.contains(key))
