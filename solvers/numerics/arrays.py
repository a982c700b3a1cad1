"""Array types, and the few array idioms that the package repeats."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
# As the caller has them: any real type, either order, perhaps a read-only memory map.
Numbers = NDArray[Any]

_BLOCK_CELLS = 16_384  # a block and its product fit in a core's cache
_COUNTED_AT_ONCE = 2**18  # bytes, likewise
_HASHED_AT_ONCE = 8192
_ODD_MIXER = 0x9E3779B97F4A7C15


def row_blocks(matrix: Numbers, step: int = 0) -> Iterator[slice]:
    """Cut the rows into runs, so that a pass over them never copies the whole matrix."""
    # For a wide matrix, what counts is to use its factor many times while that is at hand.
    step = step or max(512, _BLOCK_CELLS // matrix.shape[1], min(4 * matrix.shape[1], 2048))
    return (slice(start, start + step) for start in range(0, len(matrix), step))


def squared_norms(rows: Floats) -> Floats:
    count, columns = rows.shape
    narrow = count > 200 and columns < 32  # then a dot product for each row is mostly overhead
    norms: Floats = np.square(rows) @ np.ones(columns) if narrow else np.vecdot(rows, rows)
    return norms


def count_marks(content: bytes | memoryview, marks: bytes) -> int:
    """Return how many bytes are one of `marks`. On a huge text, `bytes.count` is far slower."""
    text, step = np.frombuffer(content, np.uint8), _COUNTED_AT_ONCE
    starts = range(0, len(text), step)
    return sum(int(np.count_nonzero(text[at : at + step] == m)) for at in starts for m in marks)


def union(*indices: Ints) -> Ints:
    """Ascending and without repeats. NumPy's own hashes first, which takes ten times as long."""
    merged = np.sort(np.concatenate(indices))
    first = np.ones(len(merged), dtype=bool)
    first[1:] = merged[1:] != merged[:-1]
    return merged[first]


def distinct_rows(rows: Floats) -> tuple[Ints, Ints]:
    """Where each different row first stands, and which of those each row is.

    Rows are told apart by a hash of 64 bits, since sorting them takes twenty times as long.
    """
    hashes = np.zeros(len(rows), dtype=np.uint64)
    for block in row_blocks(rows, _HASHED_AT_ONCE):
        own = hashes[block]
        # Adding 0 turns −0 into 0.
        for bits in np.add(rows[block].T, 0.0, order="C", dtype=float).view(np.uint64):
            own ^= bits ^ (bits >> 32)
            own *= _ODD_MIXER
            own ^= own >> 29
    _, firsts, groups = np.unique(hashes, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return firsts[order], places[groups]


def assorted(values: Floats, count: int, floor: float) -> Ints:
    """The positions of the `count` largest values, and of some others from all over above `floor`.

    On a grid, the largest values tend to be neighbours, and all say the same.
    """
    above = np.flatnonzero(values > floor)
    return union(largest(values, count), above[:: max(1, 3 * len(above) // count)])


def largest(values: Numbers, count: int) -> Ints:
    """The positions of the `count` largest values, in no particular order."""
    if count >= len(values):
        return np.arange(len(values))
    if count <= 0:
        return np.arange(0)
    return np.argpartition(values, -count)[-count:]
