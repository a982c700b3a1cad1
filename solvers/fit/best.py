"""Finds the arm or settings with the best predicted result, for one response or several."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from solvers.fit.desirability import merit_of_several
from solvers.fit.explored import ExploredRegion
from solvers.fit.optimum_search import OptimumSearch
from solvers.fit.surface import Surface
from solvers.numerics.arrays import Flags, Floats, Ints, largest
from solvers.space.candidates import NOT_FOUND, grid_size
from solvers.space.factors import Values

_KNOWN_STARTS = 500


@dataclass(frozen=True)
class Best:
    """The arm or settings predicted to be best, with each response's interval there."""

    arm: int  # NOT_FOUND for settings outside the pool
    values: Values | None  # one row, if there are factors
    intervals: list[list[float]]  # each response's mean, lower and upper
    merit: float
    at_an_end: list[str]  # the factors that are at an end of their range in the runs


class Selection:
    """Ranks a pool's arms by their predicted responses, and finds the best arm or settings.

    The confidence intervals at the best point are simultaneous over all the candidates, so they
    stay valid although that point was picked for its prediction.
    """

    def __init__(self, responses: Sequence[Surface]) -> None:
        self._responses, results = responses, responses[0].results
        self._is_own_pool = results.is_own_pool
        self._pool, settings = responses[0].pool, results.runs.settings
        self.count: float = len(self._pool)
        self.is_outside: Flags = np.zeros(len(self._pool), dtype=bool)
        self._search = None
        if (factorial := self._pool.factorial) and settings is not None:
            shared = np.all([response.is_measured for response in responses], axis=0)
            self._settings = settings[shared] if 0 < shared.sum() < len(shared) else settings
            self._explored = ExploredRegion(factorial, self._settings, results.is_own_pool)
            if not (results.is_own_pool and shared.all()):
                self.is_outside = factorial.candidates.where(self._explored.excludes)
            if results.region is not None:
                search = OptimumSearch(results.region, self._explored, factorial.model.used)
                is_whole = not (self._pool.is_partial or results.is_own_pool or search.sliding)
                self._search = None if is_whole else search
            if self._pool.is_partial:
                self.count = min(grid_size(factorial.model.factors), 10**100)
        means = [response.arm_means() for response in responses]
        # Desirability scales each response by the range of its results and predictions.
        seen = [
            np.append(response.responses, own[~self.is_outside & np.isfinite(own)])
            for response, own in zip(responses, means, strict=True)
        ]
        self._merit = merit_of_several([response.goal for response in responses], seen)
        self._merits = self._merit(means)

    def ranking(self) -> Ints:
        """Return the arms' indices, the best first.

        Extrapolated arms come after the others, and those with no prediction last.
        """
        return np.lexsort((-self._merits, self.is_outside, ~np.isfinite(self._merits)))

    def best(self) -> Best | None:
        """Return the best arm or settings within the range of the runs, or None if unknown."""
        if self._search is not None:
            return self._best_settings(self._search)
        arms = self.ranking()[:1]
        if self.is_outside[arms[0]] or not np.isfinite(self._merits[arms[0]]):
            return None
        return Best(
            int(arms[0]),
            self._pool.values(arms),
            [r.intervals(self._pool.points(arms), self.count)[0].tolist() for r in self._responses],
            float(self._merits[arms[0]]),
            [],
        )

    def _best_settings(self, search: OptimumSearch) -> Best | None:
        factorial, responses = self._pool.need_factors("factors"), self._responses
        model, explored = factorial.model, self._explored

        def merit_of(values: Values) -> Floats:
            return self._merit([response.means(values) for response in responses])

        merits = np.where(self.is_outside, -np.inf, np.nan_to_num(self._merits, nan=-np.inf))
        arms = factorial.candidates.values(np.sort(largest(merits, _KNOWN_STARTS)))
        runs = self._settings[:: 1 + len(self._settings) // _KNOWN_STARTS]
        is_flat = len(responses) == 1 and responses[0].has_one_peak
        values = search.best(merit_of, search.starts(np.vstack([arms, runs])), is_flat)
        if values is None:
            return None
        count = math.inf if search.sliding else min(grid_size(model.factors), 10**100)
        ends = (values[0] == explored.lows) | (values[0] == explored.highs)
        if explored.distances(values)[0] > explored.radius * (1 - 1e-5):
            ends |= np.abs(values[0] - explored.centre) > 0.3 * explored.units
        return Best(
            NOT_FOUND if self._is_own_pool else int(factorial.candidates.find(values)[0]),
            values,
            [response.intervals(values, count)[0].tolist() for response in responses],
            float(merit_of(values)[0]),
            [
                model.factors[at].name
                for at in search.sliding
                if ends[at] and at not in model.components
            ],
        )
