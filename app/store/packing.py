"""Plain data to bytes and back: MessagePack, with NumPy arrays as extension type 1."""

from typing import Any

import msgpack
import numpy as np

_ARRAY = 1


def pack(data: object) -> bytes:
    packed: bytes = msgpack.packb(data, default=_pack_numpy)
    return packed


def unpack(packed: bytes) -> Any:
    return msgpack.unpackb(packed, ext_hook=_unpack_array, strict_map_key=False)


def _pack_numpy(value: np.ndarray[Any, Any] | np.generic) -> object:
    if isinstance(value, np.generic):
        return value.item()
    return msgpack.ExtType(_ARRAY, pack((value.dtype.str, value.shape, value.tobytes())))


def _unpack_array(code: int, packed: bytes) -> np.ndarray[Any, Any]:
    dtype, shape, content = unpack(packed)
    return np.frombuffer(content, dtype).reshape(shape).copy()
