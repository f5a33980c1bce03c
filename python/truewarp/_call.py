"""Where a call computes, and where its results go."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._devices import CPU, named
from ._libraries import NUMPY, AnyArray, Library, library_of
from ._native import Array, Device, cast


class Call:
    """Results go to the library and the place of the first argument on a GPU, or else not of NumPy."""

    __slots__ = ("_first", "_home", "_library", "device")

    def __init__(self, device: str | None, *arguments: AnyArray) -> None:
        self._library: Library = NUMPY
        self._home: Device = CPU
        self._first = None
        for argument in arguments:
            library = library_of(argument)
            if library is not NUMPY and self._home is CPU:
                home = library.device_of(argument)
                if home is not CPU or self._library is NUMPY:
                    self._library, self._home, self._first = library, home, argument
        if device is None or device == self._home.name or (device == "cuda" and self._home is not CPU):
            self.device = self._home
        else:
            self.device = named(device)

    def take(self, argument: AnyArray) -> Array:
        """The argument on the call's device, and ordered before its stream."""
        library = library_of(argument)
        home = self._home if argument is self._first else library.device_of(argument)
        if home is self.device:
            return library.take(argument, home)
        if home.name == self.device.name:
            return Library.take(library, argument, self.device)
        return library.take(argument, home).to(self.device)

    def take_as(self, argument: AnyArray, dtype: np.dtype[Any], what: str) -> Array:
        """As `take`, converted with no loss. Python's own numbers need only fit."""
        if type(argument) in (int, float, list, tuple, range):
            found = np.asarray(argument)
            if found.size == 0 or found.dtype.kind in "iu" or found.dtype.kind == dtype.kind:
                argument = np.asarray(argument, dtype)
        array = self.take(argument)
        if not np.can_cast(array.dtype, dtype):
            raise TypeError(f"{what} of dtype {array.dtype} do not fit {dtype}")
        return cast(array, dtype.name)

    def give(self, result: Array) -> AnyArray:
        return self._library.give(result.to(self._home), self._home)

    def give_scalar_or_array(self, result: Array) -> AnyArray:
        """As `give`, but NumPy gets a scalar for an array with no axes."""
        given = self.give(result)
        return given[()] if self._library is NUMPY and not given.ndim else given

    def for_later(self) -> Callable[[Array], AnyArray]:
        """A `give` that keeps no argument alive, and suits whatever stream is current by then."""
        library, home = self._library, self._home
        return lambda result: library.module.from_dlpack(result.to(home))


def to_host(array: Array) -> AnyArray:
    """As a NumPy array. Waits."""
    return NUMPY.give(array.to(CPU))


def require_one_axis(**arrays: Array) -> None:
    for name, array in arrays.items():
        if len(array.shape) != 1:
            raise ValueError(f"{name} must have one axis, not the shape {tuple(array.shape)}")
