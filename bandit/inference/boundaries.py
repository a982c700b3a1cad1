"""How far a sum of surprises strays by chance, at any time that anyone looks.

For the method, see Howard, Ramdas, McAuliffe and Sekhon, "Time-uniform, nonparametric,
nonasymptotic confidence sequences" (arXiv:1810.08240).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

from scipy.optimize import brentq

from bandit.rewards.families import RewardFamily

_BETS = [2.0**-k for k in range(1, 10)]
_LOG_PRIOR = [math.log(weight / 32) for weight in (2, 4, 6, 6, 6, 4, 2, 1, 1)]
_MIXTURE = [
    (bet, -math.log1p(-bet) - bet, log_prior)
    for bet, log_prior in zip(_BETS, _LOG_PRIOR, strict=True)
]


class Boundary(ABC):
    """A sum of steps whose squares add up to `variance` ever passes it with chance `level`."""

    @abstractmethod
    def evidence(self, distance: float, variance: float, largest_step: float) -> float:
        """Above 0 exactly if `distance` is past the boundary."""

    @abstractmethod
    def radius(self, variance: float, largest_step: float) -> float: ...


class BernsteinMixture(Boundary):
    """u solves Σₖ πₖ·exp(λₖ·u − ψ(λₖ)·V) = 1/ε, with λₖ = 2⁻ᵏ and ψ(λ) = −log(1 − λ) − λ.

    It is exact for steps of at most `scale`, whatever their distribution and however it drifts.
    """

    def __init__(self, scale: float, level: float) -> None:
        self._scale, self._log_level = scale, math.log(level)

    def evidence(self, distance: float, variance: float, largest_step: float = 0.0) -> float:
        distance, variance = distance / self._scale, variance / self._scale**2
        logs = [prior + bet * distance - penalty * variance for bet, penalty, prior in _MIXTURE]
        top = max(logs)
        return top + math.log(sum([math.exp(log - top) for log in logs])) + self._log_level

    def radius(self, variance: float, largest_step: float = 0.0) -> float:
        scaled = variance / self._scale**2
        # Where one bet alone is twice enough.
        beyond = self._scale * min(
            (penalty * scaled - prior - self._log_level + 1) / bet
            for bet, penalty, prior in _MIXTURE
        )
        return crossing(lambda distance: self.evidence(distance, variance), 0.0, beyond)


class NormalMixture(Boundary):
    """u = (√V + 2b)·√((1 + 1000/n)·log((1 + n/1000)/4ε²)), for n rewards and a largest step b.

    It is approximate. Skewed amounts make V too small at first, just when the mean is, hence the
    1000 and the 2b. Noise that is known to have light tails takes 100 and no b.
    """

    def __init__(self, count: float, level: float, has_light_tails: bool = False) -> None:
        part = max(count, 1e-9) / (100 if has_light_tails else 1000)
        self._width = math.sqrt((1 + 1 / part) * (math.log1p(part) - 2 * math.log(2 * level)))
        self._steps = 0 if has_light_tails else 2

    def evidence(self, distance: float, variance: float, largest_step: float) -> float:
        return distance - self.radius(variance, largest_step)

    def radius(self, variance: float, largest_step: float) -> float:
        return (math.sqrt(variance) + self._steps * largest_step) * self._width


def boundary_for(family: RewardFamily, count: float, level: float) -> Boundary:
    if family.is_bounded:
        return BernsteinMixture(family.high - family.low, level)
    return NormalMixture(count, level, family.has_light_tails)


def crossing(evidence: Callable[[float], float], inside: float, outside: float) -> float:
    """Where `evidence` passes 0, or `outside` if it has not by then."""
    if evidence(outside) <= 0:
        return outside
    if evidence(inside) >= 0:
        return inside
    tolerance = 1e-14 * max(abs(inside), abs(outside)) + 1e-300
    return float(brentq(evidence, inside, outside, xtol=tolerance, disp=False))
