"""Lossless compression of grids of floats."""

from . import _native
from ._axes import permuted
from ._call import Call
from ._entry import public
from ._libraries import AnyArray


@public
def compress(a: AnyArray, *, device: str | None = None) -> bytes:
    """The bytes of the file that `truewarp compress` writes, for `float32` or `float64`."""
    return _native.compress(Call(device, a).take(a))


@public
def decompress(
    data: bytes | bytearray | memoryview, *, like: AnyArray = None, device: str | None = None
) -> AnyArray:
    """The array in such bytes, in the library and the place of the array `like`, or else of NumPy."""
    call = Call(device, like)
    stored = data if isinstance(data, bytes) else bytes(memoryview(data))
    values, is_transposed = _native.decompress(stored, call.device)
    if is_transposed:
        values = permuted(values, range(len(values.shape))[::-1])
    return call.give(values)
