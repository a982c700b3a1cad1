"""Pair sums of the policy as it ran, beside each arm served to everyone.

The policy is an arm that every decision got. So with m = min(pⱼ, the floor's share), its a is m,
and arm j's is m/pⱼ. Since m is all but constant, visitors count alike whichever arm suited them.
"""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from bandit.arms.split import Split
from bandit.inference.increments import Increment
from bandit.inference.pair import Pair
from bandit.inference.pair_sums import SHARED_SUMS, Side, side_factors
from bandit.records import Recorded
from bandit.rewards.family import Family
from solvers.numerics.arrays import Floats

_POLICY, _ARM = range(2)
_LEAST_FLOOR = 0.01


class Personalising(Recorded):
    stored: ClassVar[Mapping[str, str]] = {"sums": "_sums", "largest_steps": "_steps"}

    def __init__(self, arms: int, floor: float, family: Family) -> None:
        """`floor` is the one that the session began with, so that a decision's m never changes."""
        self._floor, self._family = max(floor, _LEAST_FLOOR), family
        self._sums: Floats = np.zeros((arms, 2, len(Side._fields)))
        self._steps: Floats = np.zeros((arms, 2))

    def grow(self) -> None:
        self._sums = np.pad(self._sums, ((0, 1), (0, 0), (0, 0)))
        self._steps = np.pad(self._steps, ((0, 1), (0, 0)))

    def add(self, split: Split, increments: Sequence[Increment]) -> None:
        overlaps = np.minimum(split.shares, self._floor / len(split.arms))
        ratios = np.column_stack([overlaps, overlaps / np.maximum(split.shares, 1e-300)])
        factors = side_factors(np.column_stack([overlaps, overlaps]), ratios)
        for arm, side, reach in increments:
            took = np.column_stack([np.ones(len(overlaps)), split.arms == arm])
            rows = took[..., None] * side[:]
            rows[..., :SHARED_SUMS] = side[:SHARED_SUMS]
            self._sums[split.arms] += factors * rows
            self._steps[split.arms] = np.maximum(self._steps[split.arms], took * ratios * reach)

    def beside(self, arm: int, level: float) -> Pair:
        policy, fixed = map(Side._make, self._sums[arm].tolist())
        steps = self._steps.item(arm, _POLICY), self._steps.item(arm, _ARM)
        return Pair(policy, fixed, steps, lambda: (0.0, 0.0), self._family, level)
