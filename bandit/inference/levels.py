"""Compares the levels of each factor in a multivariate test (the main effects).

Two levels are compared by adding up the pair sums of all arms that differ in that factor alone.
Each decision is in one such pair, so the sums keep their guarantee, and use all of the traffic.
The result is an average over the other factors: it does not say which combination is the best.
"""

import numpy as np

from bandit.arms.combinations import Combinations
from bandit.inference.evidence import Evidence
from bandit.inference.pair import Pair
from solvers.numerics.arrays import Ints


class LevelComparison:
    """Compares the levels of each factor in a multivariate test, averaged over the others.

    It caches its answers, so make a new one after any change to the evidence.
    """

    def __init__(self, evidence: Evidence, combinations: Combinations) -> None:
        self._evidence, self._levels = evidence, combinations.levels
        self._arms = {tuple(own): arm for arm, own in enumerate(combinations.levels.tolist())}
        rivals = sum(len(factor.levels) - 1 for factor in combinations.factors)
        self._error_level = evidence.alpha / (2 * max(rivals, 1))
        self._pairs: dict[tuple[int, int, int], Pair | None] = {}

    def pair(self, factor: int, level: int, rival: int) -> Pair | None:
        """Compare two levels of a factor, pooling all pairs of arms that differ only in them.

        Returns None if there are no such arms, or the session does not compare arms in pairs.
        """
        if not self._evidence.compares_pairs:
            return None
        if (key := (factor, level, rival)) not in self._pairs:
            neighbours = (
                (arm, self._neighbour(self._levels[arm], factor, rival))
                for arm in np.flatnonzero(self._levels[:, factor] == level).tolist()
            )
            pairs = [(arm, neighbour) for arm, neighbour in neighbours if neighbour is not None]
            self._pairs[key] = self._evidence.pooled_pair(pairs, self._error_level)
        return self._pairs[key]

    def best_level(self, factor: int) -> int | None:
        """Return the factor's level that has provably beaten every other active level, or None."""
        active = self._active_levels(factor)
        for level in active:
            pairs = (self.pair(factor, level, rival) for rival in active if rival != level)
            if all(pair and pair.is_ahead(pair.allowance) for pair in pairs):
                return level
        return None

    def unbeaten_neighbours(self, arm: int, factor: int) -> dict[int, float]:
        """Return the arms that differ from `arm` only in this factor, and are still in contention.

        An arm is in contention until `arm`'s level has provably beaten its level. The result maps
        each such arm to the z-score by which its level trails.
        """
        levels, scores = self._levels[arm], {}
        for rival in set(self._active_levels(factor)) - {levels.item(factor)}:
            neighbour = self._neighbour(levels, factor, rival)
            pair = self.pair(factor, levels.item(factor), rival)
            if neighbour is not None and pair and not pair.is_ahead(pair.allowance):
                scores[neighbour] = pair.score
        return scores

    def _neighbour(self, levels: Ints, factor: int, level: int) -> int | None:
        changed = levels.tolist()
        changed[factor] = level
        return self._arms.get(tuple(changed))

    def _active_levels(self, factor: int) -> list[int]:
        return sorted(set(self._levels[self._evidence.arms.live, factor].tolist()))
