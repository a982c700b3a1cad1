"""Finds the leader and the winner of a finished test, on one response."""

import math
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from bandit.compare.fixed_horizon import FixedHorizonTest, own_interval, trials
from bandit.compare.sample import ArmMean, Sample
from bandit.inference.confidence_sequences import ArmStatistics, intervals
from bandit.inference.contrast import Contrast
from bandit.inference.doubt import Omitted
from bandit.inference.judge import fewest_to_lead
from bandit.inference.pair import Pair
from bandit.inference.pair_sums import Side
from bandit.inference.verdict import Guarantee, Objection, Obstacle
from bandit.rewards.families import Binary, Real, RewardFamily
from bandit.rewards.spec import OutcomeSpec

_NOTHING_LATE = Omitted({}, lambda: (0.0, 0.0), None)


class _Adjusted(Real):
    """A bounded reward type treated as unbounded, for data that were reweighted or adjusted.

    After an adjustment such as CUPED the means stay in range, but one unit's value may not.
    """

    def __init__(self, family: RewardFamily) -> None:
        super().__init__(None)
        self._family, self.low, self.high = family, family.low, family.high

    def counts_failures(self, mean: float) -> bool:
        return self._family.counts_failures(mean)

    def room(self, mean: float, reach: float) -> tuple[float, float]:
        return self._family.room(mean, reach)


class SampleJudge:
    """Finds a finished A/B test's leading arm, its winner if any, and the confidence intervals.

    If the results were `peeked` at while the test ran, it uses confidence sequences. Otherwise it
    uses fixed-horizon tests.
    """

    def __init__(self, sample: Sample, spec: OutcomeSpec, alpha: float, peeked: bool) -> None:
        self._sample, self._alpha, self._peeked = sample, alpha, peeked
        self.family, self.sign = spec.family, spec.sign
        if sample.is_adjusted and self.family.is_bounded:
            self.family = _Adjusted(self.family)
        self._arms = range(sample.arm_count)
        self._level = alpha / (2 * (sample.arm_count - 1))
        self._are_rates = isinstance(self.family, Binary)
        self._pair = cache(self._pair_of)

    @property
    def guarantee(self) -> Guarantee:
        is_exact = self._peeked and self.family.is_bounded
        return Guarantee("pairs", self._alpha, is_exact, None)

    def _within_range(self, mean: ArmMean) -> ArmMean:
        return replace(mean, value=self.family.clip(mean.value))

    def mean(self, arm: int) -> float:
        own = self._sample.own_mean(arm)
        return self.family.clip(own.value) if own else math.nan

    def own_interval(self, arm: int) -> tuple[float, float]:
        """Return the confidence interval of an arm's mean, corrected for the number of arms."""
        if (mean := self._sample.own_mean(arm)) is None:
            return math.nan, math.nan
        mean, level = self._within_range(mean), self._alpha / len(self._arms)
        if not self._peeked:
            lower, upper = own_interval(mean, self._are_rates, level / 2)
            return max(lower, self.family.low), min(upper, self.family.high)
        count = trials(mean) if self._are_rates else mean.count
        variance = mean.squares / mean.weight**2 * count
        sigma = math.sqrt(max(mean.variance * count, self._pooled_variance, 0) if count > 1 else 0)
        figures = np.array([[count], [mean.value], [variance], [sigma], [mean.nonzero]])
        lowers, uppers = intervals(ArmStatistics(*figures), self.family, level)
        return lowers.item(), uppers.item()

    @cached_property
    def _pooled_variance(self) -> float:
        means = [m for m in map(self._sample.own_mean, self._arms) if m and m.variance >= 0]
        degrees = sum(mean.count - 1 for mean in means)
        return sum(m.variance * m.count * (m.count - 1) for m in means) / max(degrees, 1)

    def _pair_of(self, arm: int, rival: int) -> Pair | None:
        if (means := self._sample.pair(arm, rival)) is None:
            return None
        # Rows with no result leave the two a little apart, so both are scaled to the lesser.
        weight = min(mean.weight for mean in means)
        own, other = (self._side(mean, weight / mean.weight) for mean in means)
        steps = tuple(mean.step * weight / mean.weight for mean in means)
        omitted = (lambda: _NOTHING_LATE) if own.left_out or other.left_out else None
        return Pair(own, other, (steps[0], steps[1]), self.family, self.sign, self._level, omitted)

    def _side(self, mean: ArmMean, scale: float) -> Side:
        weight = scale * mean.weight
        # Bernstein's bound needs squares about one level for both arms. For the others, the split
        # did not follow the results, so a gap between the arms need not count as noise.
        squares = mean.squares_about_level if self.family.is_bounded else mean.squares
        return Side(
            weight=weight,
            baseline=weight * mean.level,
            surprise=weight * (mean.value - mean.level),
            squares=scale**2 * squares,
            kept=weight,
            kept_squares=scale**2 * mean.weight_squares,
            total=weight * mean.value,
            roots=scale * mean.roots,
            nonzero=mean.nonzero,
            nonzero_weight=scale * mean.nonzero_weight,
            left_out=scale * mean.left_out[0],
            left_out_squares=scale**2 * mean.left_out[1],
        )

    def _fixed_horizon_test(self, arm: int, rival: int) -> FixedHorizonTest | None:
        if (means := self._sample.pair(arm, rival)) is None:
            return None
        own, other = map(self._within_range, means)
        return FixedHorizonTest(own, other, self._are_rates, self.family.is_signed)

    def contrast(self, arm: int, rival: int) -> Contrast | None:
        """Return an arm's difference and lift over a rival, or None if they never ran together."""
        if self._peeked:
            return pair.contrast() if (pair := self._pair(arm, rival)) else None
        return (
            look.contrast(self._level) if (look := self._fixed_horizon_test(arm, rival)) else None
        )

    def p_value(self, arm: int, rival: int) -> float | None:
        """Return the two-sided p-value for two arms' difference.

        Returns None if the test was peeked at, or has too little data.
        """
        look = None if self._peeked else self._fixed_horizon_test(arm, rival)
        return look.p_value() if look else None

    def allowance(self, arm: int, rival: int) -> float:
        """Return the most by which missing results could have inflated the arm's lead."""
        return pair.allowance / pair.weight if (pair := self._pair(arm, rival)) else 0.0

    def _rivals(self, arm: int) -> list[int]:
        return [rival for rival in self._arms if rival != arm]

    def _has_beaten(self, arm: int, rival: int) -> bool:
        if (contrast := self.contrast(arm, rival)) is None:
            return False
        return contrast.difference.signed(self.sign).lower > self.allowance(arm, rival)

    @cached_property
    def leader(self) -> int | None:
        """The arm with the best mean, ignoring arms with very few results.

        None if all are equal.
        """
        observed = self._sample.observed
        fewest = fewest_to_lead(max(observed))
        means = {a: self.sign * m for a in self._arms if not math.isnan(m := self.mean(a))}
        known = [arm for arm in means if observed[arm] >= fewest]
        is_tied = not any(self._sample.totals) or (
            len(set(means.values())) == 1 and not self._pooled_variance
        )
        return None if is_tied else max(known, key=means.__getitem__, default=None)

    @cached_property
    def winner(self) -> int | None:
        """The leader if it has provably beaten every other arm, or else None."""
        arm = self.leader
        has_won = arm is not None and all(self._has_beaten(arm, r) for r in self._rivals(arm))
        return arm if has_won else None

    def risk(self, arm: int) -> float:
        """Return an upper confidence bound on how much better than this arm any rival could be.

        It is a fraction of the mean, or in the reward's units if rewards can be negative.
        """
        return max(self._risk(arm, rival) for rival in self._rivals(arm))

    def _risk(self, arm: int, rival: int) -> float:
        if (pair := self._pair(arm, rival)) is None:
            return math.inf
        if self._peeked:
            return pair.risk()
        contrast, family, own = self.contrast(rival, arm), self.family, self.mean(arm)
        assert contrast is not None
        hidden = self.allowance(arm, rival)
        if family.is_signed or family.counts_failures(own):
            gap = contrast.difference.signed(self.sign).upper + hidden
            return gap / max(family.margin_unit(own), 1e-15)
        return contrast.lift.signed(self.sign).upper + hidden / max(own, 1e-15)

    def objection(self) -> Objection | None:
        """Return any bias from unevenly missing results that keeps the leader from winning."""
        if (arm := self.leader) is None:
            return None
        for rival in self._rivals(arm):
            if (
                (pair := self._pair(arm, rival))
                and pair.doubts
                and not self._has_beaten(arm, rival)
            ):
                return Objection(rival, pair.doubts[0], 0.0, False)
        return None

    def obstacle(self, leader: int) -> Obstacle:
        """Return the reason why the leader is not the winner, and the rival that it concerns."""
        rivals = [rival for rival in self._rivals(leader) if not self._has_beaten(leader, rival)]
        for rival in rivals:
            if (pair := self._pair(leader, rival)) is None:
                has_results = self._sample.observed[rival] > 0
                return Obstacle("never_together" if has_results else "no_rewards", rival)
            if self._peeked and not pair.is_ready:
                return Obstacle("too_few_amounts", rival)
        return Obstacle("chance", max(rivals, key=lambda rival: self.sign * self.mean(rival)))
