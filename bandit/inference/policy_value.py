"""Compares the policy that ran with simpler ones: an even split, or one arm for everyone."""

from collections.abc import Sequence

import numpy as np

from bandit.arms.choice import Choice, Propensities
from bandit.inference.pair import Pair
from bandit.inference.pair_sums import SHARED_SUMS, Increment, Side, side_factors
from bandit.records import Recorded, Stored
from bandit.rewards.families import RewardFamily
from solvers.numerics.arrays import Floats

_POLICY, _ARM = range(2)
_LEAST_FLOOR = 0.01


class EvenSplitEstimate(Recorded):
    """Running sums that estimate what an even split would have earned on the same traffic.

    It uses inverse propensity weighting: each randomised decision is weighted by its arm's
    probability under an even split, over the probability that it really had.
    """

    decisions: Stored[int]
    rewards: Stored[float]
    weights: Stored[float]
    squared_weights: Stored[float]
    weighted_rewards: Stored[float]

    def __init__(self) -> None:
        self.decisions = 0
        self.rewards = 0.0
        self.weights = 0.0
        self.squared_weights = 0.0
        self.weighted_rewards = 0.0

    def amend(self, choice: Choice, count: float, total: float) -> None:
        """Add `count` decisions like `choice`, whose rewards sum to `total`, to the running sums.

        Either number may be negative, to correct an earlier reward.
        """
        if not choice.even_share:
            return
        weight = choice.even_share / choice.probability
        self.decisions += int(count)
        self.rewards += total
        self.weights += weight * count
        self.squared_weights += weight * weight * count
        self.weighted_rewards += weight * total


class PersonalisationSums(Recorded):
    """Running sums that compare a personalising policy with serving one arm to everyone.

    The policy is treated as one more arm, which every decision got. It is compared with each real
    arm by inverse propensity weighting. The weights are scaled to the minimum share that every arm
    gets, so that visitors count alike whichever arm suited them.
    """

    _sums: Stored[Floats]
    _largest_steps: Stored[Floats]

    def __init__(self, arms: int, floor: float, family: RewardFamily) -> None:
        """Create empty sums for this many arms.

        `floor` is the evenly split fraction of the traffic that the session began with. It is kept
        fixed, so that a decision's weight never changes.
        """
        self._floor, self._family = max(floor, _LEAST_FLOOR), family
        self._sums = np.zeros((arms, 2, len(Side._fields)))
        self._largest_steps = np.zeros((arms, 2))

    def grow(self) -> None:
        self._sums = np.pad(self._sums, ((0, 1), (0, 0), (0, 0)))
        self._largest_steps = np.pad(self._largest_steps, ((0, 1), (0, 0)))

    def add(self, split: Propensities, increments: Sequence[Increment]) -> None:
        """Add rewards of decisions that were made under one traffic split."""
        overlaps = np.minimum(split.shares, self._floor / len(split.arms))
        ratios = np.column_stack([overlaps, overlaps / np.maximum(split.shares, 1e-300)])
        factors = side_factors(np.column_stack([overlaps, overlaps]), ratios)
        for arm, side, reach in increments:
            took = np.column_stack([np.ones(len(overlaps)), split.arms == arm])
            rows = took[..., None] * side[:]
            rows[..., :SHARED_SUMS] = side[:SHARED_SUMS]
            self._sums[split.arms] += factors * rows
            self._largest_steps[split.arms] = np.maximum(
                self._largest_steps[split.arms], took * ratios * reach
            )

    def beside(self, arm: int, sign: int, level: float) -> Pair:
        """Return the comparison of the policy as it ran with serving this arm to everyone."""
        policy, fixed = map(Side._make, self._sums[arm].tolist())
        steps = self._largest_steps.item(arm, _POLICY), self._largest_steps.item(arm, _ARM)
        return Pair(policy, fixed, steps, self._family, sign, level)
