"""Lists of runs, which a design returns and an analysis takes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from solvers.numerics.arrays import Floats, Ints
from solvers.space.blocks import Blocking
from solvers.space.candidates import NOT_FOUND
from solvers.space.factors import Values
from solvers.space.pool import Pool


def random_order(arms: Ints, pulls: Ints, seed: int) -> Ints:
    """Return each arm repeated by its number of pulls, in a random order.

    Randomising keeps a drift over the day from being mistaken for an effect.
    """
    return np.random.default_rng(seed).permutation(np.repeat(arms, pulls))


@dataclass(frozen=True)
class Runs:
    """A list of experimental runs: each one's arm, and any settings, block and response.

    Each array has an entry for each run.
    """

    arms: Ints  # NOT_FOUND for settings that the pool does not have
    settings: Values | None = None  # if the pool has factors
    blocks: Ints | None = None  # counted from 0
    responses: Floats | None = None
    variances: Floats | None = None  # of the noise, relative to each other
    repeats: Floats | None = None  # where an entry stands for many runs
    place: Callable[[int], str] = lambda run: f"run {run + 1}"  # for messages

    @classmethod
    def in_random_order(cls, pool: Pool, arms: Ints, pulls: Ints, seed: int) -> "Runs":
        """Return runs that pull each given arm its number of times, in a random order."""
        order = random_order(arms, pulls, seed)
        return cls(order, pool.values(order))

    @classmethod
    def in_blocks(
        cls, pool: Pool, arms: Ints, blocking: Blocking, seed: int, earlier: "Runs | None"
    ) -> "Runs":
        """Return a blocked design's runs in a randomised order that keeps each block together.

        Runs are shuffled within blocks, and blocks of equal size among themselves. The blocks are
        numbered on from those of any `earlier` runs.
        """
        random, sizes = np.random.default_rng(seed), blocking.sizes
        turns = np.empty(len(sizes), dtype=np.int64)
        turns[np.lexsort((random.random(len(sizes)), sizes))] = np.argsort(sizes, kind="stable")
        order = np.lexsort((random.random(len(arms)), turns[blocking.blocks]))
        first = 0 if earlier is None or earlier.blocks is None else int(earlier.blocks.max()) + 1
        return cls(arms[order], pool.values(arms[order]), first + turns[blocking.blocks][order])

    def __len__(self) -> int:
        return len(self.arms)

    @property
    def elsewhere(self) -> Ints:
        """The indices of the runs whose settings are not among the pool's arms."""
        return np.flatnonzero(self.arms == NOT_FOUND)

    @property
    def counts(self) -> Floats:
        """The number of identical runs that each entry of the list stands for; 1 by default."""
        return np.ones(len(self)) if self.repeats is None else self.repeats

    def each_repeat(self) -> Ints:
        """Return the index of each entry, repeated once for every run that the entry stands for."""
        repeats = 1 if self.repeats is None else self.repeats.astype(np.int64)
        return np.repeat(np.arange(len(self)), repeats)

    def points(self, pool: Pool) -> Floats:
        """Return the runs' coordinates: their numeric factor settings, or else their vectors."""
        return pool.points(self.arms) if self.settings is None else self.settings

    def vectors(self, pool: Pool, which: Ints | slice = slice(None)) -> Floats:
        """Return the design vectors (model rows) of the runs, or of those that `which` selects."""
        if pool.factorial is None or self.settings is None:
            return np.asarray(pool.vectors[self.arms[which]], dtype=float)
        return pool.factorial.model.rows(self.settings[which])

    def pulls(self, pool: Pool) -> Floats:
        """Return how many of the runs were made on each of the pool's arms."""
        inside = self.arms != NOT_FOUND
        repeats = None if self.repeats is None else self.repeats[inside]
        return np.bincount(self.arms[inside], repeats, len(pool)).astype(float)
