"""How arrays come from each array library and go back to it, through DLPack."""

import sys
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import _native
from ._devices import BORROWED, CPU, named, on_stream
from ._dtypes import PLAIN, TimesFound, is_float, is_time, name_of, numpy_type, widened
from ._exact import changed_places, converted
from ._host import host_array
from ._native import Array, Device, Exchange, from_capsule

#: An array of NumPy, PyTorch, CuPy or JAX. As an argument, also whatever `numpy.asarray` takes.
AnyArray: TypeAlias = Any

_VERSION = (1, 0)
_HOST_KINDS, _GPU_KINDS = (1, 3), (2, 13)
_PER_THREAD_STREAM = 2


class Library:
    """One whose streams we cannot see. Work runs on a stream of ours, and each call waits."""

    def __init__(self, module: AnyArray) -> None:
        self.module = module

    def device_of(self, array: AnyArray) -> Device:
        kind, ordinal = array.__dlpack_device__()
        if kind not in _HOST_KINDS + _GPU_KINDS:
            raise ValueError(f"the array is neither on the CPU nor on an NVIDIA GPU, but on {kind!r}")
        return CPU if kind in _HOST_KINDS else named(f"cuda:{ordinal}")

    def take(self, array: AnyArray, device: Device) -> Array:
        stream = {} if device.stream is None else {"stream": device.stream}
        try:
            capsule = array.__dlpack__(max_version=_VERSION, **stream)
        except TypeError:
            # A producer from before DLPack 1.0 does not know the keyword.
            capsule = array.__dlpack__(**stream)
        return from_capsule(capsule, device, False)

    def give(self, array: Array, device: Device) -> AnyArray:
        return self.module.from_dlpack(array)

    def give_later(self, array: Array, device: Device) -> AnyArray:
        """As `give`, for whatever stream is current by now."""
        return self.give(array, device)

    def require_writable(self, out: AnyArray) -> None:
        raise TypeError(f"out must be an array of NumPy, PyTorch or CuPy, not a {type(out).__name__}")

    def is_plain(self, array: AnyArray) -> bool:
        """Whether `take` gives the numbers of an array that may be written where they lie."""
        return False

    def note_write(self, array: AnyArray) -> None:
        """Tells the library that Truewarp has changed the array."""

    def type_of_sums(self, dtype: str) -> str:
        return dtype if is_float(dtype) or is_time(dtype) else "int64" if dtype == "bool" else widened(dtype)

    def widest_float(self) -> str:
        return "float64"


class Destination(NamedTuple):
    """Where later results go. It keeps no argument alive."""

    library: Library
    device: Device

    def give(self, result: Array) -> AnyArray:
        return self.library.give_later(result.to(self.device), self.device)


class _NumPy(Library):
    def device_of(self, array: AnyArray) -> Device:
        return CPU

    def take(self, array: AnyArray, device: Device = CPU) -> Array:
        if type(array) is not np.ndarray:
            array = host_array(array)
        if not self.is_plain(array):
            name = name_of(array.dtype)
            if is_time(name):
                raise TimesFound(f"the dtype {array.dtype} is not supported here, where numbers are needed")
            if name == "bfloat16":
                return self.take(array.view(np.dtype("u2").newbyteorder(array.dtype.byteorder))).view(name)
            array = array.astype(name, order="C")
        return from_capsule(array.__dlpack__(max_version=_VERSION), CPU, True)

    def give(self, array: Array, device: Device = CPU) -> AnyArray:
        if array.dtype == "bfloat16":
            return np.from_dlpack(array.view("uint16")).view(numpy_type("bfloat16"))
        return np.from_dlpack(array)

    def require_writable(self, out: AnyArray) -> None:
        if not isinstance(out, np.ndarray):
            super().require_writable(out)
        if not host_array(out).flags.writeable:
            raise ValueError("out is read-only")

    def is_plain(self, array: AnyArray) -> bool:
        flags = array.flags
        return bool(flags.c_contiguous and flags.aligned and array.dtype in PLAIN)


class _Producer(Library):
    """One that has DLPack but no namespace to make results in, so they are NumPy's."""

    def give(self, array: Array, device: Device) -> AnyArray:
        return NUMPY.give(array.to(CPU))


class _Jax(Library):
    """Without `jax_enable_x64` it cuts what it is given to 32 bits, so a result must fit those."""

    def __init__(self, jax: Any) -> None:
        super().__init__(jax.numpy)
        self._config = jax.config

    def device_of(self, array: AnyArray) -> Device:
        if not hasattr(array, "__dlpack_device__"):
            raise TypeError(
                f"a {type(array).__name__} has no numbers to read: call Truewarp outside `jax.jit`"
            )
        return super().device_of(array)

    def give(self, array: Array, device: Device) -> AnyArray:
        if array.dtype.endswith("64") and not self._config.jax_enable_x64:
            wide = array.dtype
            array, is_exact = converted(array, wide.replace("64", "32"))
            if changed_places(is_exact) is not None:
                raise OverflowError(
                    f"the result needs {wide}, which JAX would cut to {array.dtype}: call "
                    "`jax.config.update('jax_enable_x64', True)`, or pass NumPy arrays in place of JAX's"
                )
        result = self.module.from_dlpack(array)
        # JAX computes on a stream that it does not name, so no event could tell when our memory is free again.
        return result if device is CPU else self.module.array(result, copy=True).block_until_ready()

    def widest_float(self) -> str:
        return "float64" if self._config.jax_enable_x64 else "float32"


class _PyTorch(Library):
    """Work runs on the current stream, as PyTorch's own does."""

    def __init__(self, torch: Any) -> None:
        super().__init__(torch)
        # PyTorch has it from 2.10 on.
        self._exchange = Exchange.of(torch.Tensor)
        if self._exchange is not None:
            _native.register_torch(self._exchange, BORROWED)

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
        if self._exchange is not None and array.is_result_on(device):
            return self._exchange.give(array)
        return self.module.from_dlpack(array.__dlpack__(stream=device.stream))

    def give_later(self, array: Array, device: Device) -> AnyArray:
        return self.module.from_dlpack(array)

    def require_writable(self, out: AnyArray) -> None:
        if out.requires_grad:
            raise ValueError("Truewarp computes no gradients, so out must not require them")

    def is_plain(self, array: AnyArray) -> bool:
        return bool(array.is_contiguous() and not array.is_neg())

    def note_write(self, array: AnyArray) -> None:
        # Autograd then refuses to use what it had saved of the old contents.
        self.module.autograd.graph.increment_version(array)

    def type_of_sums(self, dtype: str) -> str:
        # PyTorch can do little with `uint64`, but nothing else holds sums of that type.
        return "int64" if dtype in ("uint8", "uint16", "uint32") else super().type_of_sums(dtype)


class _CuPy(Library):
    """Work runs on the current stream, unless that is another in each thread."""

    def __init__(self, cupy: Any) -> None:
        super().__init__(cupy)
        _native.register_cupy(cupy, BORROWED)

    def device_of(self, array: AnyArray) -> Device:
        ordinal = array.device.id
        stream = self.module.cuda.get_current_stream(ordinal)
        if stream.ptr == _PER_THREAD_STREAM:
            return super().device_of(array)
        return on_stream(ordinal, stream.ptr, stream)

    def take(self, array: AnyArray, device: Device) -> Array:
        if not array.dtype.isnative:
            array = array.astype(name_of(array.dtype))
        shares_stream = self.module.cuda.get_current_stream(array.device.id).ptr != _PER_THREAD_STREAM
        return from_capsule(array.__dlpack__(stream=device.stream), device, shares_stream)

    def give_later(self, array: Array, device: Device) -> AnyArray:
        # Dropping the result records an event on the stream.
        stream = self.module.cuda.get_current_stream(array.__dlpack_device__()[1])
        return self.module.from_dlpack(array.keeping(stream))

    def require_writable(self, out: AnyArray) -> None:
        """All of CuPy's arrays are."""

    def is_plain(self, array: AnyArray) -> bool:
        return bool(array.flags.c_contiguous and array.dtype.isnative)


NUMPY = _NumPy(np)
_native.register_numpy(np)

_by_type: dict[type, Library] = {np.ndarray: NUMPY}


def library_of(array: AnyArray) -> Library:
    return _by_type.get(type(array)) or _by_type.setdefault(type(array), _recognise(array))


def _recognise(array: AnyArray) -> Library:
    # A library that is not imported has no arrays.
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        return _PyTorch(torch)
    if (cupy := sys.modules.get("cupy")) and isinstance(array, cupy.ndarray):
        return _CuPy(cupy)
    if (jax := sys.modules.get("jax")) and isinstance(array, jax.Array):
        return _Jax(jax)
    if hasattr(array, "__dlpack__") and hasattr(array, "__array_namespace__"):
        module = array.__array_namespace__()
        return NUMPY if module is np else Library(module)
    if hasattr(array, "__dlpack__") and not hasattr(array, "__array__"):
        return _Producer(np)
    return NUMPY
