"""The classical test, for a fixed split that is read once, when it was planned to be.

Each interval holds the differences or ratios that the test does not reject, so the two never
disagree: the score test for rates, and Welch's for anything else.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import stdtr, stdtrit

from bandit.inference.boundaries import crossing
from bandit.inference.contrast import Contrast
from bandit.inference.interval_judge import IntervalJudge
from bandit.inference.sequences import Bounds
from bandit.inference.verdict import Guarantee, Obstacle
from bandit.rewards.families import Binary
from solvers.numerics.arrays import Ints

_RIGHT_ANGLE = math.pi / 2
_EDGE = 1e-15


class OneLookJudge(IntervalJudge):
    """Judges by a fixed-sample test, which holds for one look alone."""

    @property
    def guarantee(self) -> Guarantee:
        return Guarantee("intervals", self.alpha, False, "one_look")

    def obstacle(self, leader: int) -> Obstacle:
        return Obstacle("one_look")

    def p_value(self, arm: int, rival: int) -> float | None:
        """Two-sided, for this pair alone."""
        if not self._can_compare(arm, rival):
            return None
        return 2 * float(stdtr(self._degrees(arm, rival), -abs(self._score(arm, rival, 1, 1, 0))))

    def contrast(self, arm: int, rival: int) -> Contrast | None:
        """With Bonferroni's level, so that all against the control hold together."""
        counts, means = self._samples[:2]
        if not (counts[arm] and counts[rival]):
            return None
        own, other, unknown = means.item(arm), means.item(rival), (-math.inf, math.inf)
        if not self._can_compare(arm, rival):
            return Contrast.of(own, other, unknown, unknown)
        level = self.alpha / (2 * max(len(self.arms.live) - 1, 1))
        limit = -float(stdtrit(self._degrees(arm, rival), level))

        def ends(
            score: Callable[[float], float], middle: float, low: float, high: float
        ) -> tuple[float, float]:
            lower, upper = (
                crossing(lambda at: abs(score(at)) - limit, middle, end) for end in (low, high)
            )
            return lower, upper

        if self._is_binary:
            gaps = ends(lambda gap: self._score(arm, rival, 1, 1, gap), own - other, -1, 1)
        else:
            width = limit * math.sqrt(self._noise(arm) + self._noise(rival))
            gaps = own - other - width, own - other + width

        def by_angle(angle: float) -> float:
            return self._score(arm, rival, math.cos(angle), math.sin(angle), 0)

        is_signed, ratios = self.family.is_signed, unknown
        if not is_signed or (other > 0 and abs(by_angle(_RIGHT_ANGLE)) > limit):
            lower, upper = ends(
                by_angle, math.atan2(own, other), -_RIGHT_ANGLE * is_signed, _RIGHT_ANGLE
            )
            ratios = math.tan(lower), math.inf if upper == _RIGHT_ANGLE else math.tan(upper)
        return Contrast.of(own, other, gaps, ratios)

    def _own_intervals(self, among: Ints) -> Bounds:
        """Wilson's for rates, and Student's otherwise."""
        counts, means, variances = (column[among] for column in self._samples[:3])
        level = self.alpha / (2 * len(self.arms))
        with np.errstate(divide="ignore", invalid="ignore"):
            if self._is_binary:
                added = float(stdtrit(math.inf, level)) ** 2
                widths = np.sqrt(added * (counts * variances + added / 4)) / (counts + added)
                means = (counts * means + added / 2) / (counts + added)
            else:
                widths = np.sqrt(variances / (counts - 1))
                widths *= -stdtrit(counts - 1, level)
        return np.maximum(means - widths, self.family.low), means + widths

    def risk(self, arm: int) -> float:
        return max((self._risk(arm, rival) for rival in self.rivals(arm)), default=math.inf)

    def _risk(self, arm: int, rival: int) -> float:
        contrast, family, own = self.contrast(rival, arm), self.family, self.mean(arm)
        if contrast is None:
            return math.inf
        hidden, sign = self.allowance(arm, rival), self.sign
        if family.is_signed or family.counts_failures(own):
            gap = contrast.difference.signed(sign).upper + hidden
            return gap / max(family.margin_unit(own), _EDGE)
        return contrast.lift.signed(sign).upper + hidden / max(own, _EDGE)

    def _find_winner(self) -> int | None:
        best = self.best(self.arms.live)
        rivals = [] if best is None else self.rivals(best)
        return best if best is not None and all(self._has_beaten(best, r) for r in rivals) else None

    def _has_beaten(self, arm: int, rival: int) -> bool:
        contrast = self.contrast(arm, rival)
        return bool(
            contrast and contrast.difference.signed(self.sign).lower > self.allowance(arm, rival)
        )

    @cached_property
    def _is_binary(self) -> bool:
        return isinstance(self.family, Binary)

    def _can_compare(self, arm: int, rival: int) -> bool:
        if self._samples.counts[[arm, rival]].min() < 2:
            return False
        return self._is_binary or self._noise(arm) + self._noise(rival) > 0

    def _noise(self, arm: int) -> float:
        """The variance of its mean."""
        return self._samples.variances.item(arm) / (self._samples.counts.item(arm) - 1)

    def _degrees(self, arm: int, rival: int) -> float:
        if self._is_binary:
            return math.inf
        shares = [
            self._noise(one) / (self._noise(arm) + self._noise(rival)) for one in (arm, rival)
        ]
        return 1 / float(np.sum(np.square(shares) / (self._samples.counts[[arm, rival]] - 1)))

    def _score(self, arm: int, rival: int, a: float, b: float, gap: float) -> float:
        """z against a·μ(arm) − b·μ(rival) = gap."""
        (n, m), (x, y) = (column[[arm, rival]].tolist() for column in self._samples[:2])
        noises = self._noise(arm), self._noise(rival)
        if self._is_binary:
            p, q = _likeliest_rates(n, x, m, y, a, b, gap)
            noises = p * (1 - p) / n, q * (1 - q) / m
        return float(a * x - b * y - gap) / math.sqrt(
            a * a * noises[0] + b * b * noises[1] + 1e-300
        )


def _likeliest_rates(
    n: float, x: float, m: float, y: float, a: float, b: float, gap: float
) -> tuple[float, float]:
    """Of those with a·p − b·q = gap, given rates of x in n and of y in m."""
    # Along the line, p = p₀ + b·t and q = q₀ + a·t.
    start, most = (max(gap, 0), max(-gap, 0)), (1 - abs(gap)) / max(a, b)

    def rates(t: float) -> tuple[float, float]:
        p, q = (
            min(max(at + step * t, _EDGE), 1 - _EDGE)
            for at, step in zip(start, (b, a), strict=True)
        )
        return p, q

    def slope(t: float) -> float:
        p, q = rates(t)
        return b * n * (x - p) / (p * (1 - p)) + a * m * (y - q) / (q * (1 - q))

    if slope(0) <= 0 or slope(most) >= 0:
        return rates(0 if slope(0) <= 0 else most)
    return rates(float(brentq(slope, 0, most, xtol=1e-18, disp=False)))
