"""Serialises plain data and NumPy arrays to MessagePack, and back."""

from collections.abc import Callable
from typing import Any

import msgpack
import numpy as np

_ARRAY = 1


def pack(data: object) -> bytes:
    """Serialise plain data, which may hold NumPy arrays and scalars, to MessagePack."""
    packed: bytes = msgpack.packb(data, default=_pack_extension, buf_size=1024)
    return packed


def unpack(packed: bytes, extension: Callable[[int, bytes], object] | None = None) -> Any:
    """Deserialise the bytes from `pack`. `extension` replaces the decoder of extension types."""
    return msgpack.unpackb(packed, ext_hook=extension or unpack_array, strict_map_key=False)


def unpack_each(packed: bytes) -> list[Any]:
    """Deserialise a concatenation of `pack` results into a list of their values."""
    values = msgpack.Unpacker(ext_hook=unpack_array, max_buffer_size=len(packed))
    values.feed(packed)
    return list(values)


def unpack_array(code: int, content: bytes) -> object:
    """Decode the MessagePack extension type that holds a NumPy array. The array is read-only."""
    dtype, shape, values = msgpack.unpackb(content)
    return np.frombuffer(values, dtype).reshape(shape)


def _pack_extension(value: np.ndarray[Any, Any] | np.generic) -> object:
    if isinstance(value, np.ndarray):
        return msgpack.ExtType(_ARRAY, pack((value.dtype.str, value.shape, value.tobytes())))
    return value.item()
