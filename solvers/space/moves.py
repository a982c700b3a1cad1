"""Generates the neighbours of a run's factor settings, for local searches."""

from collections.abc import Collection
from itertools import combinations

import numpy as np

from solvers.numerics.arrays import Flags, Floats
from solvers.space.factors import Factor, Values
from solvers.space.region import Region, chord

_FEW_LEVELS = 7
_MOST_TRADES = 60
MOST_OTHER_LEVELS = 24


def has_many_levels(factor: Factor) -> bool:
    """Return whether a factor is continuous, or numeric with more than seven levels.

    A search adjusts such a factor by numeric steps, rather than trying each of its levels.
    """
    return factor.is_continuous or (factor.is_numeric and len(factor.levels) > _FEW_LEVELS)


class Moves:
    """Generates the neighbours of a run within a region, for a local search over settings.

    A factor with few levels is switched to its other levels. The rest take numeric steps in fixed
    directions: one factor alone, one mixture component up and another down, or a combination that
    runs parallel to an inequality's boundary.
    """

    def __init__(self, region: Region, among: Collection[int], stops: int) -> None:
        """Prepare to generate neighbours that differ in the factors at the positions `among`.

        `stops` is how many evenly spaced points to try in a direction when no step size is given.
        """
        self._region, self._stops, factors = region, stops, region.factors
        self.changes, self.allows = np.isin(np.arange(len(factors)), list(among)), region.allows
        free = [at for at in among if at not in region.components]
        listed = [at for at in free if not has_many_levels(factors[at])]
        shifts = [
            (at, shift)
            for at in listed
            for shift in range(1, min(len(factors[at].levels), MOST_OTHER_LEVELS + 1))
        ]
        self._shifted, self._shifts = np.array(shifts, dtype=np.int64).reshape(-1, 2).T
        self._counts = np.array([len(factors[at].levels) for at in self._shifted], dtype=np.int64)
        self._levels = np.full((len(shifts), self._counts.max(initial=1)), np.nan)
        for levels, at in zip(self._levels, self._shifted, strict=True):
            levels[: len(factors[at].levels)] = factors[at].level_values

        sliding = [at for at in free if at not in listed]
        self._lines = _lines(region, sliding, [at for at in among if at in region.components])
        self._on_levels = [
            at
            for at in np.flatnonzero(self._lines.any(axis=0)).tolist()
            if not factors[at].is_continuous
        ]
        widths = np.diag(1 / (region.highs - region.lows))
        self._sides = np.vstack([region.matrix, widths, -widths])
        self._bounds = np.concatenate([region.bounds, widths @ region.highs, -widths @ region.lows])
        self._rates = self._lines @ self._sides.T

    @property
    def has_lines(self) -> bool:
        """Whether any factor is varied by numeric steps, rather than by switching among its levels.

        That is so for continuous factors, numeric ones with many levels, and mixture components.
        """
        return bool(len(self._lines))

    def of(self, runs: Values, reach: float | None) -> tuple[Values, Flags]:
        """Return the runs' neighbours, as run × neighbour × factor, and a mask of the allowed ones.

        `reach` is the size of a numeric step, as a share of the factor's range, and is tried both
        ways. With None, evenly spaced points are tried from one edge of the region to the other.
        """
        moved = np.repeat(runs[:, None], len(self._shifts), axis=1)
        if len(self._shifts):
            each = np.arange(len(self._shifts))
            now = (runs[:, self._shifted, None] == self._levels).argmax(axis=2)
            moved[:, each, self._shifted] = self._levels[each, (now + self._shifts) % self._counts]
        if self.has_lines:
            low, high = chord((self._bounds - runs @ self._sides.T)[:, None], self._rates)
            low, high = low[..., None], high[..., None]
            if reach is None:
                steps = low + (high - low) * np.linspace(0, 1, self._stops)
            else:
                steps = np.clip([-reach, reach], low, high)
            slid = runs[:, None, None] + steps[..., None] * self._lines[:, None]
            slid = self._region.snapped(slid.reshape(len(runs), -1, runs.shape[1]), self._on_levels)
            moved = np.concatenate([moved, slid], axis=1)
        if self._region.is_whole_grid:
            return moved, np.ones(moved.shape[:2], dtype=bool)
        return moved, self._region.allows(moved)

    def shuffled(self, runs: Values, random: np.random.Generator, times: int) -> Values:
        """Return the runs after a random walk of `times` steps within the region."""
        for _ in range(times if len(runs) and (len(self._shifts) or self.has_lines) else 0):
            moved, allowed = self.of(runs, None)
            each = np.arange(len(runs))
            picked = (allowed * random.random(allowed.shape)).argmax(axis=1)
            runs = np.where(allowed[each, picked, None], moved[each, picked], runs)
        return runs


def _lines(region: Region, sliding: list[int], components: list[int]) -> Floats:
    """Return the directions in which a search may step a run's numeric settings, one per row.

    Each is scaled so that a step of 1 changes no factor by more than the width of its range.
    """
    axes, widths = np.eye(len(region.factors)), region.highs - region.lows
    pairs = sorted(combinations(range(len(components)), 2), key=lambda pair: pair[1] - pair[0])
    trades = pairs[: max(_MOST_TRADES, 2 * len(components))]
    lines = [axes[at] for at in sliding]
    lines += [axes[components[one]] - axes[components[other]] for one, other in trades]
    along = [
        one * (row @ other) - other * (row @ one)
        for row in region.matrix
        for one, other in combinations([line for line in lines if abs(row @ line) > 1e-12][:6], 2)
    ]
    every = np.array([*lines, *along[:_MOST_TRADES]]).reshape(-1, len(widths))
    sizes = np.abs(every / widths).max(axis=1, keepdims=True)
    return np.asarray(every[sizes[:, 0] > 0] / sizes[sizes[:, 0] > 0])
