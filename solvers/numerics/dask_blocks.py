"""A pool whose passes run on Dask: on the current client's cluster, or else in threads."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, TypeVar

from solvers.numerics.blocks import Part, Reader, RowBlocks, read_rows
from solvers.stopping import ShouldStop

T = TypeVar("T")

_MERGED_AT_ONCE = 4


class DaskBlocks(RowBlocks):
    """A large pool of arms that is read by Dask workers.

    The workers also merge the results, so only the final one comes back. A pass over the pool
    cannot be stopped halfway.
    """

    @classmethod
    def of_matrix(cls, matrix: Any) -> RowBlocks:
        """Return a pool that reads from a Dask array, with one part for each chunk of rows."""
        from dask.delayed import delayed

        if not all(map(float.is_integer, map(float, matrix.shape))):  # NaN, as from a Dask frame
            matrix = matrix.copy().compute_chunk_sizes()
        matrix = matrix.rechunk({1: -1})
        chunks = zip(matrix.chunks[0], matrix.to_delayed().ravel(), strict=True)
        parts = [Part(count, delayed(_reader_of)(chunk)) for count, chunk in chunks]
        return cls(parts, matrix.shape[1])

    def _run(
        self,
        fold_part: Callable[[int, Reader], T],
        jobs: Sequence[tuple[int, Reader]],
        merge: Callable[[T, T], T],
        should_stop: ShouldStop,
    ) -> T:
        from dask.delayed import delayed

        # As a task of its own, the work and its matrices go to each worker once.
        shared = delayed(fold_part, traverse=False)
        results = [delayed(operator.call)(shared, *job) for job in jobs]
        while len(results) > 1:
            starts = range(0, len(results), _MERGED_AT_ONCE)
            results = [delayed(reduce)(merge, results[at : at + _MERGED_AT_ONCE]) for at in starts]
        result: T = results[0].compute()
        return result


def _reader_of(chunk: Any) -> Reader:
    return partial(read_rows, chunk, range(chunk.shape[0]))
