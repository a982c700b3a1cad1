"""Runs: what a design returns, and what an analysis takes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from solvers.numerics.arrays import Floats, Ints
from solvers.space.blocks import Blocking
from solvers.space.candidates import NOT_FOUND
from solvers.space.factors import Values
from solvers.space.pool import Pool


def random_order(arms: Ints, pulls: Ints, seed: int) -> Ints:
    """So that drift over the day is not mistaken for an effect."""
    return np.random.default_rng(seed).permutation(np.repeat(arms, pulls))


@dataclass(frozen=True)
class Runs:
    """Each array has an entry for each run."""

    arms: Ints  # NOT_FOUND for settings that the pool does not have
    settings: Values | None = None  # if the pool has factors
    blocks: Ints | None = None  # counted from 0
    responses: Floats | None = None
    variances: Floats | None = None  # of the noise, relative to each other
    repeats: Floats | None = None  # where an entry stands for many runs
    place: Callable[[int], str] = lambda run: f"run {run + 1}"  # for messages

    @classmethod
    def in_random_order(cls, pool: Pool, arms: Ints, pulls: Ints, seed: int) -> "Runs":
        order = random_order(arms, pulls, seed)
        return cls(order, pool.values(order))

    @classmethod
    def in_blocks(
        cls, pool: Pool, arms: Ints, blocking: Blocking, seed: int, earlier: "Runs | None"
    ) -> "Runs":
        """Each block together and random within; those of one size take their turns at random."""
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
        """The runs at settings outside the pool."""
        return np.flatnonzero(self.arms == NOT_FOUND)

    @property
    def counts(self) -> Floats:
        """How many runs each entry stands for."""
        return np.ones(len(self)) if self.repeats is None else self.repeats

    def each_repeat(self) -> Ints:
        """Each entry's position, once for every run that it stands for."""
        repeats = 1 if self.repeats is None else self.repeats.astype(np.int64)
        return np.repeat(np.arange(len(self)), repeats)

    def points(self, pool: Pool) -> Floats:
        """Return where they lie: their settings as numbers, or else their vectors."""
        return pool.points(self.arms) if self.settings is None else self.settings

    def vectors(self, pool: Pool, which: Ints | slice = slice(None)) -> Floats:
        if pool.factorial is None or self.settings is None:
            return np.asarray(pool.vectors[self.arms[which]], dtype=float)
        return pool.factorial.model.rows(self.settings[which])

    def pulls(self, pool: Pool) -> Floats:
        """Of each of the pool's arms."""
        inside = self.arms != NOT_FOUND
        repeats = None if self.repeats is None else self.repeats[inside]
        return np.bincount(self.arms[inside], repeats, len(pool)).astype(float)
