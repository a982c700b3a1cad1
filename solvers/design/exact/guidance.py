"""Uses the optimal weights to choose the starts and candidate arms of a search for whole pulls."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from solvers.criteria.base import Criterion
from solvers.design.weights.optimum import Optimum
from solvers.numerics.arrays import Floats, Ints, largest, union
from solvers.numerics.design_space import DesignMeasure, DesignSpace
from solvers.numerics.information import Information
from solvers.problem import TieBreak

_TIE = 1e-6  # of the highest price


@dataclass(frozen=True)
class Guidance:
    """Hints for an exact-design search, taken from the optimal continuous weights.

    They are starting designs, a ranking of the arms to try, and an upper bound on the score.
    """

    space: DesignSpace
    design: DesignMeasure  # rounded for the first start, and drawn from for the others
    information: Information  # of that design
    anchor: Ints  # arms that span, and can meet the constraints
    prices: Floats  # how much each arm would add, net of the constraints' multipliers
    marginal_price: float
    highest_price: float
    ceiling: float = math.inf  # a proven upper bound on every design's score
    starts: Sequence[Ints] = ()  # the arm of each run, of designs to try first
    tie_break: TieBreak | None = None

    @classmethod
    def from_optimum(cls, criterion: Criterion, optimum: Optimum) -> "Guidance":
        space, proof = optimum.space, optimum.certificate
        prices = space.prices(proof.dual) - space.limits.charges(proof.pricing.multipliers)
        ceiling = criterion.score(proof.information) / max(proof.efficiency, 1e-9)
        anchor = proof.design.arms[:0] if optimum.anchor is None else optimum.anchor
        level, scale = proof.pricing.level, proof.pricing.scale
        return cls(space, proof.design, proof.information, anchor, prices, level, scale, ceiling)

    def candidates(self, budget: int, swaps: int) -> Ints:
        """Return the arms for an exchange search: the optimal weights' support, and the most
        promising others. There are enough for about `swaps` possible exchanges at each step."""
        prices, support = self.prices.copy(), self.design.arms
        if self.space.limits.caps is not None:
            prices[self.space.limits.caps == 0] = -np.inf
        prices[support] = -np.inf
        leaving = max(min(budget, len(support), 100), 12)
        # Prices cannot choose among arms that tie, as all do on a two-level grid, so take more of
        # them, and at random: in the pool's order, they would share their first factors' levels.
        tied = int((prices >= self.marginal_price - _TIE * self.highest_price).sum())
        prices += _TIE * self.highest_price * np.random.default_rng(0).random(len(prices))
        others = largest(prices, max(swaps // leaving, min(tied, 4 * swaps // leaving)))
        return union(support, self.anchor, *self.starts, others[np.isfinite(prices[others])])
