"""How arrays come from each array library and go back to it, through DLPack."""

import sys
from typing import Any, TypeAlias

import numpy as np

from ._devices import CPU, named, on_stream
from ._native import Array, Device, from_capsule

#: An array of NumPy, PyTorch, CuPy or JAX. As an argument, also whatever `numpy.asarray` takes.
AnyArray: TypeAlias = Any

_VERSION = (1, 0)
_HOST_KINDS, _GPU_KINDS = (1, 3), (2, 13)
_PER_THREAD_STREAM = 2

_DTYPES = frozenset(np.dtype(code) for code in "?bhilqBHILQefd")


def supported(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The same type in the machine's byte order."""
    native = dtype if dtype.isnative else dtype.newbyteorder()
    if native not in _DTYPES:
        raise TypeError(f"the dtype {dtype} is not supported: use bool, an integer, or float16 to float64")
    return native


class Library:
    """One whose streams we cannot see, such as JAX. Work runs on a stream of ours, and each call waits."""

    def __init__(self, module: AnyArray) -> None:
        self.module = module

    def device_of(self, array: AnyArray) -> Device:
        kind, ordinal = array.__dlpack_device__()
        if kind not in _HOST_KINDS + _GPU_KINDS:
            raise ValueError(f"the array is neither on the CPU nor on an NVIDIA GPU, but on {kind!r}")
        return CPU if kind in _HOST_KINDS else named(f"cuda:{ordinal}")

    def take(self, array: AnyArray, device: Device) -> Array:
        return from_capsule(array.__dlpack__(stream=device.stream, max_version=_VERSION), device, False)

    def give(self, array: Array, device: Device) -> AnyArray:
        return self.module.from_dlpack(array)


class _NumPy(Library):
    def device_of(self, array: AnyArray) -> Device:
        return CPU

    def take(self, array: AnyArray, device: Device = CPU) -> Array:
        if type(array) is not np.ndarray:
            if hasattr(array, "mask") and isinstance(array, np.ma.MaskedArray):
                raise TypeError("masked arrays are not supported: use `compressed` or `filled`")
            array = np.asarray(array)
        flags = array.flags
        if not (flags.c_contiguous and flags.aligned and array.dtype in _DTYPES):
            array = array.astype(supported(array.dtype), order="C")
        if array.dtype.kind == "b":
            # NumPy takes any byte but zero as True, and Pillow's masks hold 255.
            array = np.asarray(array.view(np.uint8) != 0)
        return from_capsule(array.__dlpack__(max_version=_VERSION), CPU, True)

    def give(self, array: Array, device: Device = CPU) -> AnyArray:
        return np.from_dlpack(array)


class _PyTorch(Library):
    """Work runs on the current stream, as PyTorch's own does."""

    def device_of(self, array: AnyArray) -> Device:
        if not array.is_cuda:
            return super().device_of(array)
        ordinal = array.get_device()
        # `torch.cuda.current_stream` would take a third of a call's time. PyTorch never destroys a stream.
        return on_stream(ordinal, self.module._C._cuda_getCurrentRawStream(ordinal))

    def take(self, array: AnyArray, device: Device) -> Array:
        if array.requires_grad:
            raise ValueError("Truewarp computes no gradients: use `detach` first")
        return from_capsule(self.module.to_dlpack(array.resolve_neg()), device, True)

    def give(self, array: Array, device: Device) -> AnyArray:
        return self.module.from_dlpack(array.__dlpack__(stream=device.stream))


class _CuPy(Library):
    """Work runs on the current stream, unless that is another in each thread."""

    def device_of(self, array: AnyArray) -> Device:
        ordinal = array.device.id
        stream = self.module.cuda.get_current_stream(ordinal)
        if stream.ptr == _PER_THREAD_STREAM:
            return super().device_of(array)
        return on_stream(ordinal, stream.ptr, stream)

    def take(self, array: AnyArray, device: Device) -> Array:
        if not array.dtype.isnative:
            array = array.astype(supported(array.dtype))
        shares_stream = self.module.cuda.get_current_stream(array.device.id).ptr != _PER_THREAD_STREAM
        return from_capsule(array.__dlpack__(stream=device.stream), device, shares_stream)


NUMPY = _NumPy(np)

_by_type: dict[type, Library] = {np.ndarray: NUMPY}


def library_of(array: AnyArray) -> Library:
    return _by_type.get(type(array)) or _by_type.setdefault(type(array), _recognise(array))


def _recognise(array: AnyArray) -> Library:
    # A library that is not imported has no arrays.
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        return _PyTorch(torch)
    if (cupy := sys.modules.get("cupy")) and isinstance(array, cupy.ndarray):
        return _CuPy(cupy)
    if hasattr(array, "__dlpack__") and hasattr(array, "__array_namespace__"):
        module = array.__array_namespace__()
        return NUMPY if module is np else Library(module)
    return NUMPY
