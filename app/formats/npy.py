"""Reads pools of arms in NumPy's `.npy` format, mapped into memory rather than copied."""

import io
import math
from tokenize import TokenError
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.lib import format as npy

from app.errors import InvalidRequest
from app.formats.mapping import mapped
from solvers.numerics.arrays import Numbers
from solvers.sizes import check_size

MAGIC = b"\x93NUMPY"
MEDIA_TYPE = "application/x-npy"


def read_npy(file: BinaryIO) -> Numbers:
    """Read a `.npy` file of arms as an array. float32 is kept, and other types become float64."""
    shape, dtype, order, start = _read_layout(file, is_whole=True)
    array = np.frombuffer(mapped(file), dtype, offset=start).reshape(shape, order=order)
    return array if dtype == np.float32 else np.asarray(array, dtype=float)


def map_npy(file: BinaryIO) -> Numbers:
    """Memory-map a `.npy` matrix of any size, so that its rows are read only as they are used."""
    shape, dtype, order, start = _read_layout(file, is_whole=False)
    if len(shape) > 2:
        raise InvalidRequest("arms: those of several rows must be in one file that fits in memory.")
    return np.memmap(file, dtype, "r", start, shape, order)


def _read_layout(
    file: BinaryIO, is_whole: bool
) -> tuple[tuple[int, ...], np.dtype[Any], Literal["C", "F"], int]:
    """Check a `.npy` header, and return the array's shape, type, order and offset in the file.

    With `is_whole`, also refuse an array that is too large to hold in memory.
    """
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    try:
        is_short = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
    except (ValueError, TypeError, SyntaxError, TokenError, RecursionError):
        raise InvalidRequest("arms: not a .npy file; write it with numpy.save.") from None
    if dtype.kind not in "fiub":
        raise InvalidRequest(f"arms: the .npy file must hold real numbers, not {dtype.name}.")
    if len(shape) not in (2, 3) or min(shape) < 1:
        raise InvalidRequest(
            "arms: the .npy file must hold a matrix with a row for each arm, or arm × row × "
            f"column, not shape {shape}."
        )
    if is_whole:
        check_size(shape[0], math.prod(shape[1:]), "arms", math.prod(shape[1:-1]))
    start, needed = file.tell(), math.prod(shape) * dtype.itemsize
    if size - start != needed:
        raise InvalidRequest(
            f"arms: the .npy file has {size - start:,} bytes of data where its shape needs "
            f"{needed:,}; with curl, send it with --data-binary."
        )
    return shape, dtype, "F" if is_fortran else "C", start
