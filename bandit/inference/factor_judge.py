"""A multivariate test, judged factor by factor.

Two levels are compared by adding up the pair sums of all arms that differ in that factor alone.
Each decision is in one such pair, so the sums keep their guarantee, and use all of the traffic.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from bandit.arms.combinations import Combinations
from bandit.inference.pair import Pair
from bandit.inference.pair_judge import PairJudge
from bandit.inference.verdict import Guarantee
from solvers.numerics.arrays import Floats, Ints


@dataclass(kw_only=True)
class FactorJudge(PairJudge):
    """Where the model says that effects add up, the best levels make the best arm."""

    combinations: Combinations

    def level_pair(self, factor: int, level: int, rival: int) -> Pair | None:
        """None with no sums, or if no two arms differ only so."""
        if not self.evidence.compares_pairs:
            return None
        if (key := (factor, level, rival)) not in self._pairs:
            levels = self.combinations.levels
            twins = (
                (arm, self._arm_with(levels[arm], factor, rival))
                for arm in np.flatnonzero(levels[:, factor] == level).tolist()
            )
            pairs = [(arm, twin) for arm, twin in twins if twin is not None]
            self._pairs[key] = self.evidence.pooled_pair(pairs, self._level)
        return self._pairs[key]

    def settled_level(self, factor: int) -> int | None:
        """The one that is proven ahead of every other that an active arm has."""
        active = self._active_levels(factor)
        for level in active:
            pairs = (self.level_pair(factor, level, rival) for rival in active if rival != level)
            if all(pair and pair.is_ahead(pair.allowance) for pair in pairs):
                return level
        return None

    def challengers(self, leader: int) -> Floats:
        """By arm, a whole for each factor in which the leader has a level still to beat.

        It goes to the arms that differ in that factor alone, by exp(−z²/2) of the level's lead.
        """
        levels, shares = self.combinations.levels[leader], np.zeros(len(self.arms))
        for factor, level in enumerate(levels.tolist()):
            scores = {}
            for rival in self._active_levels(factor):
                twin = None if rival == level else self._arm_with(levels, factor, rival)
                pair = None if twin is None else self.level_pair(factor, level, rival)
                if twin is not None and pair and not pair.is_ahead(pair.allowance):
                    scores[twin] = max(pair.score, 0.0)
            if scores:
                shares[list(scores)] = softmax(-np.square(list(scores.values())) / 2)
        return shares

    @cached_property
    def _winner_by_factors(self) -> int | None:
        if not self.combinations.is_additive or len(self.arms.live) == 1:
            return None
        settled = tuple(map(self.settled_level, range(len(self.combinations.factors))))
        arm = self._arms_by_levels.get(settled)
        return arm if arm is not None and self.arms.active[arm] else None

    @property
    def guarantee(self) -> Guarantee:
        is_direct = not self.combinations.is_additive or super()._find_winner() is not None
        direct = super().guarantee
        return direct if is_direct else direct._replace(basis="model", assumption="additive")

    def named_after(self) -> int | None:
        return None if self.guarantee.assumption else super().named_after()

    def _find_winner(self) -> int | None:
        direct = super()._find_winner()
        return self._winner_by_factors if direct is None else direct

    def risk(self, arm: int) -> float:
        """At most the sum of what each factor's best rival level may gain."""
        by_factors = 0.0 if self.combinations.is_additive else math.inf
        for factor, level in enumerate(self.combinations.levels[arm].tolist()):
            rivals = (rival for rival in self._active_levels(factor) if rival != level)
            pairs = (self.level_pair(factor, level, rival) for rival in rivals)
            by_factors += max([0.0, *(pair.risk() if pair else math.inf for pair in pairs)])
        return min(by_factors, super().risk(arm))

    def risk_is_within(self, arm: int, margin: float) -> bool:
        return self.risk(arm) <= margin

    @cached_property
    def _level(self) -> float:
        return self.alpha / (2 * sum(len(f.levels) - 1 for f in self.combinations.factors))

    @cached_property
    def _pairs(self) -> dict[tuple[int, int, int], Pair | None]:
        return {}

    @cached_property
    def _arms_by_levels(self) -> dict[tuple[int | None, ...], int]:
        return {tuple(own): arm for arm, own in enumerate(self.combinations.levels.tolist())}

    def _arm_with(self, levels: Ints, factor: int, level: int) -> int | None:
        changed = levels.tolist()
        changed[factor] = level
        return self._arms_by_levels.get(tuple(changed))

    def _active_levels(self, factor: int) -> list[int]:
        return sorted(set(self.combinations.levels[self.arms.live, factor].tolist()))
