"""The codec for Zarr 3, which finds it by the name "truewarp.ndzip"."""

import asyncio
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from zarr.abc.codec import ArrayBytesCodec
from zarr.core.array_spec import ArraySpec
from zarr.core.buffer import Buffer, NDBuffer
from zarr.core.common import JSON, parse_named_configuration

from ._codec import compress, decompress

_NAME = "truewarp.ndzip"


@dataclass(frozen=True)
class Ndzip(ArrayBytesCodec):
    """Stores each chunk of `float32` or `float64` as `truewarp.compress` does.

    Pass it as an array's `serializer`, with `compressors=None`.
    """

    is_fixed_size = False

    @classmethod
    def from_dict(cls, data: dict[str, JSON]) -> Self:
        _, configuration = parse_named_configuration(data, _NAME, require_configuration=False)
        if configuration:
            raise ValueError(f"{_NAME} has no settings, and was given {configuration}")
        return cls()

    def to_dict(self) -> dict[str, JSON]:
        return {"name": _NAME}

    def validate(self, **array: Any) -> None:
        dtype = array["dtype"].to_native_dtype()
        if dtype.newbyteorder("=") not in (np.float32, np.float64):
            raise TypeError(f"{_NAME} takes float32 and float64, not {dtype}")

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError("the size depends on the values")

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        stored = await asyncio.to_thread(compress, chunk_data.as_ndarray_like())
        return chunk_spec.prototype.buffer.from_bytes(stored)

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        values = await asyncio.to_thread(decompress, chunk_data.to_bytes())
        dtype = chunk_spec.dtype.to_native_dtype().newbyteorder("=")
        if (values.shape, values.dtype) != (chunk_spec.shape, dtype):
            raise ValueError(
                f"a chunk holds {values.dtype} {values.shape}, and not {dtype} {chunk_spec.shape}"
            )
        return chunk_spec.prototype.nd_buffer.from_numpy_array(values)
