"""Pools of vectors that are not one array in memory: files, a sparse matrix or a Dask array."""

from dataclasses import dataclass, replace

import numpy as np

from solvers.errors import InvalidProblem, ProblemTooLarge
from solvers.numerics.blocks import Block, RowBlocks
from solvers.quoting import quoted
from solvers.sizes import MAX_WIDTH, check_size, is_within_limits
from solvers.space.pool import Pool
from solvers.validation import first_repeat


@dataclass(frozen=True, eq=False)
class LargePool:
    """A pool of arms that is read in batches, from files, a sparse matrix or a Dask array."""

    first: Pool  # some arms, which show what the columns are and whether arms have names
    blocks: RowBlocks

    def __post_init__(self) -> None:
        count, columns = len(self.blocks), self.blocks.columns
        if columns > MAX_WIDTH + 1 and not self.fits_in_memory:  # one may be the intercept
            raise ProblemTooLarge(
                f"arms: a pool of {count:,} arms may have at most {MAX_WIDTH:,} columns, "
                f"not {columns:,}."
            )

    @property
    def fits_in_memory(self) -> bool:
        """Whether the pool is within the size limits for being loaded as one array."""
        return is_within_limits(len(self.blocks), self.blocks.columns)

    @property
    def first_arms(self) -> Block:
        """The pool's first few arms, with their indices and any names, as a block of rows."""
        names = None if self.first.names is None else np.array(self.first.names, dtype=object)
        return Block(np.arange(len(self.first)), self.first.vectors, names)

    def pool_of(self, arms: Block) -> Pool:
        """Return some of the arms as an in-memory pool, keeping their names and indices."""
        names = _names_of(arms) or list(map(str, arms.indices.tolist()))
        return replace(self.first, vectors=arms.rows, names=names, rows=None, indices=arms.indices)

    def gathered(self) -> Pool:
        """Load all the arms into an in-memory pool, and refuse if they are over the size limits."""
        check_size(len(self.blocks), self.blocks.columns, "arms")
        arms = self.blocks.gathered()
        return replace(self.first, vectors=arms.rows, names=_names_of(arms), rows=None)


def _names_of(arms: Block) -> list[str] | None:
    """Return the arms' names, or None if they have none. Refuse a name that is used twice."""
    if arms.names is None:
        return None
    names = list(arms.names)
    if (repeated := first_repeat(names)) is not None:
        raise InvalidProblem(
            f"arms: the name {quoted(repeated[:40])} is used twice; "
            "to go by the arms' indices, ignore the column of names."
        )
    return names
