"""Boundaries of confidence sequences: how far a sum of centred rewards can stray by chance.

The bounds hold at all times at once, so results may be read as often as anyone likes.

For the method, see Howard, Ramdas, McAuliffe and Sekhon, "Time-uniform, nonparametric,
nonasymptotic confidence sequences" (arXiv:1810.08240).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from scipy.optimize import brentq

from bandit.rewards.families import RewardFamily
from solvers.numerics.arrays import Floats

_BETS = [2.0**-k for k in range(1, 10)]
_LOG_PRIOR = [math.log(weight / 32) for weight in (2, 4, 6, 6, 6, 4, 2, 1, 1)]
_MIXTURE = [
    (bet, -math.log1p(-bet) - bet, log_prior)
    for bet, log_prior in zip(_BETS, _LOG_PRIOR, strict=True)
]

# For revenue with no cap. These were tuned on lognormal and Pareto amounts, and on shops in which
# one order in 200 is 100 times the usual: 600 orders lack such a one in 5% of tests.
_UNSEEN_ORDERS = 350
_UNSEEN_STEPS = 4

Radius = TypeVar("Radius", float, Floats)


class Noise(NamedTuple):
    """The variability of a sum of centred rewards, which sets the width of a boundary."""

    variance: float  # the sum of the squared terms
    largest_step: float = 0.0
    mean_order: float = 0.0  # for revenue with no cap: the mean term of a purchase


class Boundary(ABC):
    """A confidence sequence's boundary: a limit on how far a running sum can stray by chance.

    A sum of zero-mean terms crosses it, at any time at all, with probability at most `level`.
    """

    @abstractmethod
    def evidence(self, distance: float, noise: Noise) -> float:
        """Return a score that is positive exactly if a sum of `distance` exceeds the boundary."""

    @abstractmethod
    def radius(self, noise: Noise) -> float:
        """Return how far from 0 a running sum with this noise must be to cross the boundary."""


class BernsteinMixture(Boundary):
    """The empirical-Bernstein mixture boundary, for bounded rewards.

    For a sum of squares V and an error level ε, the radius u solves Σₖ πₖ·exp(λₖ·u − ψ(λₖ)·V) =
    1/ε, with prior weights πₖ, λₖ = 2⁻ᵏ and ψ(λ) = −log(1 − λ) − λ. It is exact for terms of at
    most `scale`, whatever their distribution and however it drifts.
    """

    def __init__(self, scale: float, level: float) -> None:
        self._scale, self._log_level = scale, math.log(level)

    def evidence(self, distance: float, noise: Noise) -> float:
        distance, variance = distance / self._scale, noise.variance / self._scale**2
        logs = [prior + bet * distance - penalty * variance for bet, penalty, prior in _MIXTURE]
        top = max(logs)
        return top + math.log(sum([math.exp(log - top) for log in logs])) + self._log_level

    def radius(self, noise: Noise) -> float:
        scaled = noise.variance / self._scale**2
        # An upper bracket for the root: here one term of the mixture alone crosses the boundary.
        beyond = self._scale * min(
            (penalty * scaled - prior - self._log_level + 1) / bet
            for bet, penalty, prior in _MIXTURE
        )
        return crossing(lambda distance: self.evidence(distance, noise), 0.0, beyond)


class NormalMixture(Boundary):
    """The normal-mixture confidence-sequence boundary for unbounded rewards. It is approximate.

    For n rewards, a sum of squares V, a largest term b and an error level ε, the radius is
    (√V + 2b)·√((1 + 1000/n)·log((1 + n/1000)/4ε²)). The 1000 and the 2b widen it early on, when
    skewed rewards understate both the mean and V. If the noise is known to have light tails, 100
    replaces 1000 and b is dropped.
    """

    def __init__(self, count: float, level: float, has_light_tails: bool = False) -> None:
        self._width = _normal_width(count / (100 if has_light_tails else 1000), level)
        self._steps = 0 if has_light_tails else 2

    def evidence(self, distance: float, noise: Noise) -> float:
        return distance - self.radius(noise)

    def radius(self, noise: Noise) -> float:
        return (math.sqrt(noise.variance) + self._steps * noise.largest_step) * self._width


class HeavyTailMixture(Boundary):
    """A confidence-sequence boundary for uncapped revenue, widened for large orders not yet seen.

    For n orders, a sum of squares V and an error level ε, the radius is √((w·√V + 4b)² + (350·m)²),
    with w = √((1 + 200/n)·log((1 + n/200)/4ε²)). Here b is the largest term and m the mean order of
    the arm that looks worse, since its unseen orders could reverse the result.
    """

    def __init__(self, orders: float, level: float) -> None:
        self._width = _normal_width(orders / 200, level)

    def evidence(self, distance: float, noise: Noise) -> float:
        return distance - self.radius(noise)

    def radius(self, noise: Noise) -> float:
        seen = self._width * math.sqrt(noise.variance) + _UNSEEN_STEPS * noise.largest_step
        return with_unseen_orders(seen, noise.mean_order)


def with_unseen_orders(radius: Radius, mean_order: Radius) -> Radius:
    """Widen a confidence radius for revenue, to allow for huge purchases that are not yet seen.

    It allows for purchases of about 100 times the mean one.
    """
    widened: Radius = (radius**2 + (_UNSEEN_ORDERS * mean_order) ** 2) ** 0.5
    return widened


def _normal_width(part: float, level: float) -> float:
    """Return a normal mixture's radius in standard deviations.

    `part` is the sample size over the size at which the mixture is tuned to be tight.
    """
    part = max(part, 1e-12)
    return math.sqrt((1 + 1 / part) * (math.log1p(part) - 2 * math.log(2 * level)))


def boundary_for(family: RewardFamily, count: float, nonzero: float, level: float) -> Boundary:
    """Return the boundary that suits a reward family, at this error level.

    `count` is the number of rewards, and `nonzero` the number of those that were not 0.
    """
    if family.is_bounded:
        return BernsteinMixture(family.high - family.low, level)
    if family.has_heavy_tail:
        return HeavyTailMixture(nonzero, level)
    return NormalMixture(count, level, family.has_light_tails)


def crossing(evidence: Callable[[float], float], inside: float, outside: float) -> float:
    """Find the root of `evidence` between `inside`, where it is negative, and `outside`.

    If it has no root there, return `outside` if it stays negative, or else `inside`.
    """
    if evidence(outside) <= 0:
        return outside
    if evidence(inside) >= 0:
        return inside
    tolerance = 1e-14 * max(abs(inside), abs(outside)) + 1e-300
    return float(brentq(evidence, inside, outside, xtol=tolerance, disp=False))
