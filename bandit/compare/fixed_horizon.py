"""Classical fixed-horizon tests, for a fixed split whose results are read once, as planned.

Each interval holds the differences or ratios that the test does not reject, so the two never
disagree: the score test for rates, and Welch's for anything else.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from scipy.optimize import brentq
from scipy.special import stdtr, stdtrit

from bandit.compare.sample import ArmMean
from bandit.inference.boundaries import crossing
from bandit.inference.contrast import Contrast

_RIGHT_ANGLE = math.pi / 2
_EDGE = 1e-15


@dataclass(frozen=True)
class FixedHorizonTest:
    """The classical comparison of two arms: a score test for rates, or else Welch's t-test."""

    own: ArmMean
    rival: ArmMean
    are_rates: bool
    is_signed: bool

    def p_value(self) -> float | None:
        """Return the two-sided p-value for equal means, or None if the variance is unknown.

        It is not corrected for multiple comparisons.
        """
        if not self._can_compare:
            return None
        return 2 * float(stdtr(self._degrees, -abs(self._score(1, 1, 0))))

    def contrast(self, level: float) -> Contrast:
        """Return the difference and the lift, with confidence intervals.

        `level` is the probability with which each end of an interval may fail.
        """
        own, other, unknown = self.own.value, self.rival.value, (-math.inf, math.inf)
        if not self._can_compare:
            return Contrast.of(own, other, unknown, unknown)
        limit = -float(stdtrit(self._degrees, level))

        def ends(
            score: Callable[[float], float], middle: float, low: float, high: float
        ) -> tuple[float, float]:
            lower, upper = (
                crossing(lambda at: abs(score(at)) - limit, middle, end) for end in (low, high)
            )
            return lower, upper

        if self.are_rates:
            gaps = ends(lambda gap: self._score(1, 1, gap), own - other, -1, 1)
        else:
            width = limit * math.sqrt(self.own.variance + self.rival.variance)
            gaps = own - other - width, own - other + width

        def by_angle(angle: float) -> float:
            return self._score(math.cos(angle), math.sin(angle), 0)

        ratios = unknown
        if not self.is_signed or (other > 0 and abs(by_angle(_RIGHT_ANGLE)) > limit):
            lowest = -_RIGHT_ANGLE if self.is_signed else 0.0
            lower, upper = ends(by_angle, math.atan2(own, other), lowest, _RIGHT_ANGLE)
            ratios = math.tan(lower), math.inf if upper == _RIGHT_ANGLE else math.tan(upper)
        return Contrast.of(own, other, gaps, ratios)

    @property
    def _can_compare(self) -> bool:
        noise = self.own.variance + self.rival.variance
        return noise > 0 or (self.are_rates and noise == 0)

    @property
    def _degrees(self) -> float:
        """The Welch–Satterthwaite degrees of freedom, which are infinite for rates."""
        if self.are_rates:
            return math.inf
        noise = self.own.variance + self.rival.variance
        return 1 / sum((m.variance / noise) ** 2 / (m.count - 1) for m in (self.own, self.rival))

    def _score(self, a: float, b: float, gap: float) -> float:
        """Return the test statistic for the hypothesis a·μ(arm) − b·μ(rival) = gap."""
        x, y = self.own.value, self.rival.value
        noises = self.own.variance, self.rival.variance
        if self.are_rates:
            n, m = trials(self.own), trials(self.rival)
            p, q = _likeliest_rates(n, x, m, y, a, b, gap)
            noises = p * (1 - p) / n, q * (1 - q) / m
        return (a * x - b * y - gap) / math.sqrt(a * a * noises[0] + b * b * noises[1] + 1e-300)


def trials(rate: ArmMean) -> float:
    """Return a weighted rate's effective sample size: how many unweighted trials are as precise."""
    spread = rate.value * (1 - rate.value)
    return (
        spread * rate.weight**2 / rate.squares if min(spread, rate.squares) > 1e-12 else rate.count
    )


def own_interval(mean: ArmMean, is_rate: bool, level: float) -> tuple[float, float]:
    """Return a confidence interval for one arm's mean: Wilson's for a rate, or else Student's.

    `level` is the probability with which each end may fail.
    """
    if not is_rate:
        width = -float(stdtrit(mean.count - 1, level)) * math.sqrt(mean.variance)
        return mean.value - width, mean.value + width
    count, added = trials(mean), float(stdtrit(math.inf, level)) ** 2
    width = math.sqrt(added * (count * mean.value * (1 - mean.value) + added / 4)) / (count + added)
    middle = (count * mean.value + added / 2) / (count + added)
    return middle - width, middle + width


def _likeliest_rates(
    n: float, x: float, m: float, y: float, a: float, b: float, gap: float
) -> tuple[float, float]:
    """Return the maximum-likelihood rates p and q under the constraint a·p − b·q = gap.

    The observed rates are x in n trials and y in m.
    """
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
