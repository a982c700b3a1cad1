"""Distances between runs, by which a space-filling design is judged."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from solvers.numerics.arrays import Floats, Ints, row_blocks, squared_norms
from solvers.space.factors import Factor
from solvers.space.pool import Pool

_AT_ONCE = 1_000_000  # pairs


@dataclass(frozen=True)
class Cube:
    """Maps settings or vectors into the unit cube, where Euclidean distance compares them fairly.

    Each number runs from 0 to 1 over its range, and two levels of a category are 1 apart.
    """

    sources: Ints  # for each coordinate, the column of the points that it comes from
    lows: Floats
    widths: Floats
    levels: Floats  # for each coordinate, the category level that it indicates; NaN for a number

    @classmethod
    def of_factors(cls, factors: Sequence[Factor], among: Collection[int]) -> "Cube":
        """Return the map into the unit cube for the factors at the positions `among`."""
        coordinates: list[tuple[float, ...]] = []
        for at in among:
            factor = factors[at]
            if factor.is_numeric:
                coordinates.append((at, factor.level_values.min(), 2 * factor.half_width, np.nan))
            else:
                coordinates += [(at, 0, np.sqrt(2), level) for level in factor.level_values]
        sources, lows, widths, levels = np.array(coordinates, dtype=float).reshape(-1, 4).T
        return cls(sources.astype(np.int64), lows, widths, levels)

    @classmethod
    def of_pool(cls, pool: Pool) -> "Cube":
        """Return the map into the unit cube for a pool's factors, or else for its vectors' entries.

        In a table of candidates, only the columns that the model uses count: the others merely
        describe the rows.
        """
        if (factorial := pool.factorial) is not None:
            used = factorial.model.used if factorial.candidates.is_table else []
            return cls.of_factors(pool.factors, used or range(len(pool.factors)))
        lows, highs = pool.vectors.min(axis=0).astype(float), pool.vectors.max(axis=0)
        widths = np.where(highs > lows, highs - lows, 1)
        return cls(np.arange(len(lows)), lows, widths, np.full(len(lows), np.nan))

    def __len__(self) -> int:
        return len(self.sources)

    def of(self, points: Floats) -> Floats:
        """Return the unit-cube coordinates of rows of factor settings, or of vectors."""
        own = points[:, self.sources]
        return (np.where(np.isnan(self.levels), own, own == self.levels) - self.lows) / self.widths


def squared_distances(one: Floats, other: Floats) -> Floats:
    """Return the squared Euclidean distance from each row of `one` to each row of `other`.

    They are computed by a matrix product, so 0 may come out as ±1e-15.
    """
    squares = (-2 * one) @ other.T
    squares += squared_norms(one)[:, None]
    squares += squared_norms(other)
    return squares


def nearest_runs(runs: Floats, earlier: Floats) -> Floats:
    """Return each run's distance from its nearest neighbour among `runs` and `earlier` runs."""
    every, nearest = np.vstack([runs, earlier]), np.empty(len(runs), dtype=np.int64)
    if len(every) < 2:
        return np.full(len(runs), np.inf)
    for block in row_blocks(runs, max(_AT_ONCE // len(every), 1)):
        squares = squared_distances(runs[block], every)
        np.fill_diagonal(squares[:, block.start :], np.inf)
        nearest[block] = squares.argmin(axis=1)
    return np.sqrt(squared_norms(runs - every[nearest]))


def least_distance(runs: Floats, earlier: Floats | None = None) -> float:
    """Return the distance between the two closest runs, ignoring pairs of `earlier` runs."""
    return float(nearest_runs(runs, runs[:0] if earlier is None else earlier).min(initial=np.inf))
