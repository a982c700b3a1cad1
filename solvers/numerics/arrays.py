"""Array types, and small array functions that the whole package uses."""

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
    """Yield slices that cut a matrix's rows into blocks, so that it is never copied whole."""
    # For a wide matrix, what counts is to use its factor many times while that is at hand.
    step = step or max(512, _BLOCK_CELLS // matrix.shape[1], min(4 * matrix.shape[1], 2048))
    return (slice(start, start + step) for start in range(0, len(matrix), step))


def squared_norms(rows: Floats) -> Floats:
    """Return the squared Euclidean length of each row."""
    count, columns = rows.shape
    narrow = count > 200 and columns < 32  # then a dot product for each row is mostly overhead
    norms: Floats = np.square(rows) @ np.ones(columns) if narrow else np.vecdot(rows, rows)
    return norms


def count_marks(content: bytes | memoryview, marks: bytes) -> int:
    """Count the bytes of `content` that are among `marks`, far faster than `bytes.count` does."""
    text, step = np.frombuffer(content, np.uint8), _COUNTED_AT_ONCE
    starts = range(0, len(text), step)
    return sum(int(np.count_nonzero(text[at : at + step] == m)) for at in starts for m in marks)


def union(*indices: Ints) -> Ints:
    """Return the sorted union of arrays of indices, about ten times as fast as NumPy's own."""
    merged = np.sort(np.concatenate(indices))
    first = np.ones(len(merged), dtype=bool)
    first[1:] = merged[1:] != merged[:-1]
    return merged[first]


def distinct_rows(rows: Floats) -> tuple[Ints, Ints]:
    """Find a matrix's distinct rows, in their order of first appearance.

    Return the index where each first appears, and for every row the number of the distinct row that
    it equals. Rows are compared by a 64-bit hash, since sorting takes twenty times as long.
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
    """Return the positions of the `count` largest values, and of an even sample of all the values
    above `floor`.

    The sample adds variety: on a grid, the largest values tend to belong to near neighbours.
    """
    above = np.flatnonzero(values > floor)
    return union(largest(values, count), above[:: max(1, 3 * len(above) // count)])


def largest(values: Numbers, count: int) -> Ints:
    """Return the positions of the `count` largest values, in no particular order."""
    if count >= len(values):
        return np.arange(len(values))
    if count <= 0:
        return np.arange(0)
    return np.argpartition(values, -count)[-count:]
