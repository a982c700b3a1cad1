"""The runs that a search may choose from, and those that it has made so far."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from solvers.fit.gaussian_process import Coding
from solvers.fit.surrogate import coding_of
from solvers.numerics.arrays import Flags, Floats, distinct_rows
from solvers.space.moves import Moves
from solvers.space.pool import Pool
from solvers.space.region import Region

Score = Callable[[Floats], Floats]
"""Rates points. The higher the better."""

_DRAWN = 3000
# Significant digits of a range. A setting is rounded to the fewest that cost little of its score.
_DIGITS = (3, 4, 5, 6)
# The longest step of a move, as a share of a range. None is anywhere in the range.
_REACHES = (None, 0.07, 0.012, 0.002, 0.0003)
_MOST_MOVES, _MOST_STEPS = 400, 25
_REACH_OF_A_FAILURE = 0.25  # a mean square distance, in the inputs' units
_LEAST_CHANCE = 0.9  # of a result. Below it, a run is chosen only if nothing else is left


class SearchSpace:
    """The runs that a search may choose from: a pool's arms, or any settings in a region.

    `points` has all of them, or a sample of the region, in a random order.
    """

    def __init__(self, pool: Pool, region: Region | None, random: np.random.Generator) -> None:
        self.region, self.coding, self._random = region, coding_of(pool), random
        self.is_listed = region is None or not (region.continuous or pool.is_partial)
        if region is None or self.is_listed:
            self.points = pool.points(random.permutation(len(pool)))
            return
        drawn = region.sample(_DRAWN, random)
        if not pool.is_partial:  # its grid has the corners and edges, which a sample misses
            drawn = np.vstack([drawn, pool.points(random.permutation(len(pool))[: _DRAWN // 6])])
        drawn = self._rounded(drawn, _DIGITS[0])
        self.points = drawn[random.permutation(distinct_rows(drawn)[0])]

    def holding(self, points: Floats, run: Floats, hard: Sequence[int]) -> Floats:
        """Return candidate runs that share `run`'s settings of the hard-to-change factors `hard`.

        They are `run` itself, and those of `points` that the region allows with those settings.
        """
        assert self.region is not None
        held = points.copy()
        held[:, hard] = run[list(hard)]
        return np.vstack([run, held[self.region.allows(held)]])

    def climbed(self, score: Score, starts: Floats, hard: Sequence[int] = ()) -> Floats:
        """Improve each starting point by a local search on `score`, and return the rounded results.

        A step changes one factor, or shifts an amount between two. The factors in `hard` stay
        fixed. With a fixed list of arms, the starts are returned unchanged.
        """
        if self.region is None or self.is_listed:
            return starts
        free = sorted({*self.coding.numbers, *self.coding.categories} - {*hard})
        moves, runs, scores = Moves(self.region, free, stops=7), starts.copy(), score(starts)
        rising, reaches = np.arange(len(runs)), _REACHES if moves.has_lines else _REACHES[:1]
        for _ in range(_MOST_STEPS):
            found = zip(*(moves.of(runs[rising], reach) for reach in reaches), strict=True)
            moved, is_allowed = (np.concatenate(part, axis=1) for part in found)
            tried = self._random.permutation(moved.shape[1])[:_MOST_MOVES]
            moved, is_allowed = moved[:, tried], is_allowed[:, tried]
            if not is_allowed.any():
                break
            rated = np.full(is_allowed.shape, -np.inf)
            rated[is_allowed] = score(moved[is_allowed])
            best = rated.max(axis=1)
            is_up = best > scores[rising] + 1e-3 * np.abs(scores[rising])
            rising = rising[is_up]
            runs[rising], scores[rising] = moved[is_up, rated.argmax(axis=1)[is_up]], best[is_up]
            if not len(rising):
                break
        rounded = np.stack([self._rounded(runs, digits) for digits in _DIGITS])
        is_enough = np.array(list(map(score, rounded))) >= scores - 0.05 * np.abs(scores)
        is_enough[-1] = True
        rounded[..., hard] = starts[:, hard]
        return np.asarray(rounded[is_enough.argmax(axis=0), np.arange(len(runs))])

    def allowed(self, points: Floats) -> Floats:
        """Snap points to the factors' levels, and return those that the region allows.

        They are starting points for the local search, so with a fixed list of arms none is
        returned.
        """
        if self.region is None or self.is_listed:
            return points[:0]
        moved = self.region.snapped(points, range(points.shape[1]))
        return moved[self.region.allows(moved)]

    def _rounded(self, points: Floats, digits: int) -> Floats:
        """Round continuous settings to so many digits of their range, if the region allows."""
        region, rounded = self.region, points.copy()
        assert region is not None
        for at in region.continuous:
            decimals = digits - math.ceil(math.log10(region.highs[at] - region.lows[at]))
            rounded[:, at] = region.factors[at].to_decimals(points[:, at], decimals)
        if parts := [at for at in region.components if at in region.continuous]:
            room = np.minimum(rounded - region.lows, region.highs - rounded)[:, parts]
            freest = np.arange(len(points)), np.array(parts)[room.argmax(axis=1)]
            left = region.total - rounded[:, region.components].sum(axis=1)
            decimals = 12 - math.ceil(math.log10(region.total))
            rounded[freest] = (rounded[freest] + left).round(decimals)
        rounded = np.clip(rounded, region.lows, region.highs) + 0.0
        return np.where(region.allows(rounded)[:, None], rounded, points)


@dataclass(frozen=True)
class RunsSoFar:
    """The settings of a search's runs so far, and which of them were measured or have failed."""

    points: Floats
    is_measured: Flags
    has_failed: Flags

    def success_chance(self, coding: Coding, points: Floats) -> Floats:
        """Estimate the chance that a run at each point gives a result, and does not fail.

        The estimate is the share of successes among the runs so far, weighted by 1/distance⁴. A
        chance below 0.9 is returned as nearly 0, so that such a point is chosen last.
        """
        if not self.has_failed.any():
            return np.ones(len(points))
        inputs, count = coding.of(points), len(coding.numbers)

        def nearby(is_counted: Flags) -> Floats:
            runs = coding.of(self.points[is_counted])
            squares = cdist(inputs[:, :count], runs[:, :count], "sqeuclidean")
            squares += (inputs[:, None, count:] != runs[:, count:]).sum(axis=2)
            return np.asarray(np.sum((squares / len(coding) + 1e-12) ** -2, axis=1))

        worked = nearby(self.is_measured) + _REACH_OF_A_FAILURE**-2
        chances = worked / (worked + nearby(self.has_failed))
        return np.where(chances < _LEAST_CHANCE, 1e-150, 1) * chances
