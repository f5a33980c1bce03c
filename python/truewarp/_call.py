"""Where a call computes, and where its results go."""

from ._devices import CPU, named
from ._host import HostArray, host_array
from ._libraries import NUMPY, AnyArray, Destination, Library, library_of
from ._native import Array, Device, cast

_NOTHING = object()


class Call:
    """Results go to the library and the place of the first argument on a GPU, or else not of NumPy."""

    __slots__ = ("_first", "_home", "device", "library")

    def __init__(self, device: str | None, *arguments: AnyArray) -> None:
        self.library: Library = NUMPY
        self._home: Device = CPU
        self._first = _NOTHING
        for argument in arguments:
            library = library_of(argument)
            if library is not NUMPY and self._home is CPU:
                home = library.device_of(argument)
                if home is not CPU or self.library is NUMPY:
                    self.library, self._home, self._first = library, home, argument
        if device is None or device == self._home.name or (device == "cuda" and self._home is not CPU):
            self.device = self._home
        else:
            self.device = named(device)

    def take(self, argument: AnyArray) -> Array:
        """The argument on the call's device, and ordered before its stream."""
        if argument is self._first:
            library, home = self.library, self._home
        else:
            library = library_of(argument)
            home = library.device_of(argument)
        if home is self.device:
            return library.take(argument, home)
        if home.name == self.device.name:
            return Library.take(library, argument, self.device)
        return library.take(argument, home).to(self.device)

    def give(self, result: Array) -> AnyArray:
        return self.library.give(result.to(self._home), self._home)

    def give_scalar_or_array(self, result: Array) -> AnyArray:
        """As `give`, but NumPy gets a scalar for an array with no axes."""
        given = self.library.give(result.to(self._home), self._home)
        return given[()] if self.library is NUMPY and not given.ndim else given

    def as_sums(self, totals: Array, terms: Array) -> Array:
        """Totals in NumPy's type, as the type that the results' library gives sums of `terms`."""
        return cast(totals, self.library.type_of_sums(terms.dtype)) if totals.dtype == "uint64" else totals

    def destination(self) -> Destination:
        return Destination(self.library, self._home)


def to_host(array: Array) -> AnyArray:
    """As a NumPy array. Waits."""
    return NUMPY.give(array.to(CPU))


def on_host(argument: AnyArray) -> HostArray:
    """Any argument as a NumPy array. Another library's `bfloat16` comes as `float32`. Waits."""
    if library_of(argument) is NUMPY:
        return host_array(argument)
    array = Call(None, argument).take(argument)
    found: HostArray = to_host(cast(array, "float32") if array.dtype == "bfloat16" else array)
    return found


def require_one_axis(**arrays: Array) -> None:
    for name, array in arrays.items():
        if len(array.shape) != 1:
            raise ValueError(f"{name} must have one axis, not the shape {tuple(array.shape)}")
