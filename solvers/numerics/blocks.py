"""A pool that is read a block at a time, whether it lies in memory, in files or on a cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from solvers.cores import usable_cores
from solvers.numerics.arrays import Ints, Numbers
from solvers.stopping import ShouldStop

T = TypeVar("T")
Names = Any  # text that an array of positions can index: an array, or a Polars series
Pieces = Iterable[tuple[Numbers, Names | None]]
Reader = Callable[[], Pieces]

PART_CELLS = 8_000_000  # enough to outweigh what it costs to hand a part to a thread or a worker
_BLOCK_CELLS = 2**21
_MOST_THREADS = 8  # each holds a block, and the copies that reading it takes


class PassStopped(Exception):
    """Raised when a read through a large pool is told to stop before it reaches the end."""


@dataclass(frozen=True)
class Block:
    """Some arms of a large pool, held in memory: their indices, vectors and names."""

    indices: Ints  # in the pool, ascending
    rows: Numbers
    names: Names | None = None

    def __len__(self) -> int:
        return len(self.indices)

    def take(self, positions: Ints) -> "Block":
        """Return a copy of the arms at these ascending positions."""
        names = None if self.names is None else np.asarray(self.names[positions], dtype=object)
        return Block(self.indices[positions], self.rows[positions], names)

    def join(self, *others: "Block") -> "Block":
        """Merge this block of arms with others, in the pool's order and without repeats."""
        parts = self, *others
        indices, places = np.unique(np.concatenate([p.indices for p in parts]), return_inverse=True)
        kind = np.result_type(*(part.rows for part in parts))
        rows = np.empty((len(indices), self.rows.shape[1]), kind)
        names = None if self.names is None else np.empty(len(indices), dtype=object)
        ends = list(accumulate(map(len, parts)))
        for part, own in zip(parts, np.split(places, ends[:-1]), strict=True):
            rows[own] = part.rows
            if names is not None:
                names[own] = part.names
        return Block(indices, rows, names)


@dataclass(frozen=True)
class Part:
    """A range of a pool's arms that can be read independently, in any thread or process."""

    count: int
    read: Reader


class RowBlocks:
    """A pool of arms that is read a block at a time, and never held whole.

    Solvers use it only through `fold`, a map-reduce over the blocks. This class reads in threads.
    """

    def __init__(self, parts: Sequence[Part], columns: int) -> None:
        self.parts, self.columns = [part for part in parts if part.count], columns
        self.passes = 0
        self.on_part: Callable[[float], None] = lambda _: None
        """Called after each part, with the share of the pass that is done."""
        self._adds_ones = False

    @classmethod
    def of_matrix(cls, matrix: Any) -> "RowBlocks":
        """Return a pool that reads from an array, a memory map or a row-major sparse matrix."""
        return cls(parts_of(matrix.shape, partial(read_rows, matrix)), matrix.shape[1])

    def __len__(self) -> int:
        return sum(part.count for part in self.parts)

    def add_ones(self) -> None:
        """Put a column of ones (an intercept) before the other columns, in every later read."""
        self._adds_ones, self.columns = True, self.columns + 1

    def fold(
        self,
        work: Callable[[Block], T],
        merge: Callable[[T, T], T],
        should_stop: ShouldStop = lambda: False,
    ) -> T:
        """Read the pool once: apply `work` to each block, and `merge` the results in order."""
        self.passes += 1
        self.on_part(0)
        starts = accumulate((part.count for part in self.parts), initial=0)
        jobs = [(start, part.read) for start, part in zip(starts, self.parts, strict=False)]
        return self._run(
            partial(_fold_part, work, merge, self._adds_ones), jobs, merge, should_stop
        )

    def gathered(self) -> Block:
        """Read the whole pool into memory, as one block."""
        first, *others = self.fold(lambda block: [block], list.__add__)
        return first.join(*others)

    def _run(
        self,
        fold_part: Callable[[int, Reader], T],
        jobs: Sequence[tuple[int, Reader]],
        merge: Callable[[T, T], T],
        should_stop: ShouldStop,
    ) -> T:
        def watched(results: Iterator[T]) -> Iterator[T]:
            for done, result in enumerate(results, 1):
                self.on_part(done / len(jobs))
                if done < len(jobs) and should_stop():
                    raise PassStopped
                yield result

        threads = ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS))
        try:
            return reduce(merge, watched(threads.map(fold_part, *zip(*jobs, strict=True))))
        finally:
            threads.shutdown(cancel_futures=True)


def parts_of(shape: Sequence[int], read: Callable[[range], Pieces]) -> list[Part]:
    """Cut a matrix of this shape into ranges of rows, each of which is read by calling `read`."""
    every, step = range(shape[0]), 1 + PART_CELLS // shape[1]
    runs = (every[start : start + step] for start in every[::step])
    return [Part(len(rows), partial(read, rows)) for rows in runs]


def read_rows(matrix: Any, rows: range) -> Iterator[tuple[Numbers, None]]:
    """Yield these rows of a dense or sparse matrix as dense blocks."""
    for start in rows[:: (step := 1 + _BLOCK_CELLS // matrix.shape[1])]:
        block = matrix[start : min(start + step, rows.stop)]
        yield block.toarray() if hasattr(block, "toarray") else np.asarray(block), None


def _fold_part(
    work: Callable[[Block], T],
    merge: Callable[[T, T], T],
    adds_ones: bool,
    start: int,
    read: Reader,
) -> T:
    def blocks() -> Iterator[Block]:
        first = start
        for rows, names in read():
            rows = np.insert(rows, 0, 1, axis=1) if adds_ones else rows
            yield Block(np.arange(first, first := first + len(rows)), rows, names)

    return reduce(merge, map(work, blocks()))
