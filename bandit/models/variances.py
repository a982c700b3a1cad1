"""The prior variance of each group of the linear model's weights, learnt by empirical Bayes."""

from dataclasses import dataclass, replace

import numpy as np

from bandit.records import Recorded, Stored
from solvers.numerics.arrays import Floats

# What a whole group may add to the variance of a reward, in units of the noise's.
_TOTALS = 2.0 ** np.arange(-22, 15)
_USUAL_TOTAL = 0.25
# A half-Cauchy prior on the root of that total.
_LOG_PRIOR = np.log(np.sqrt(_TOTALS) / (_USUAL_TOTAL + _TOTALS))
_LOG_PRIOR -= np.log(np.exp(_LOG_PRIOR).sum())
# See `Variances.widened`. These were tuned on MovieLens, letter, the digits and simulated clicks.
_LEVEL_WIDENING, _SLOPE_WIDENING = 2.0, 3.5
_FIRST_SLOPES_TOTAL, _REWARDS_PER_SLOPE = 2.5, 1.3
_LEAST_INFORMATION, _FEWEST_TERMS = 1e-9, 1e-3


@dataclass
class Variances(Recorded):
    """The prior variance of a weight in each of the linear model's groups of weights.

    The unit is the noise's variance.
    """

    vector: Stored[float] = _USUAL_TOTAL
    context: Stored[float] = _USUAL_TOTAL
    products: Stored[float] = 0.0
    level: Stored[float] = _USUAL_TOTAL  # an item's own
    slopes: Stored[float] = 0.0  # an item's own

    def copy(self) -> "Variances":
        return replace(self)

    def widened(self, untested_slopes: int, rewards_per_arm: float) -> "Variances":
        """Return a copy with larger prior variances for the per-arm weights, to explore more.

        Too narrow a prior stops the exploring that would correct it, while too wide a one costs
        little. If there are `untested_slopes`, the slopes get extra variance, which shrinks as
        `rewards_per_arm` grows.
        """
        slopes = _SLOPE_WIDENING * self.slopes
        if untested_slopes:
            age = 1 + rewards_per_arm / (_REWARDS_PER_SLOPE * untested_slopes)
            slopes += _FIRST_SLOPES_TOTAL / untested_slopes / age**2
        return replace(self, level=_LEVEL_WIDENING * self.level, slopes=slopes)

    @property
    def total(self) -> float:
        return sum(self.record().values(), 0.0)


def learnt_variance(
    squares: Floats, information: Floats, terms: Floats, size: int, evidence: float | None = None
) -> float:
    """Estimate the prior variance τ of a group of `size` weights, by empirical Bayes.

    The estimate is the geometric mean of τ's posterior. Each of `squares` is a sum of `terms`
    squared scores, and a score with the information t is normal with the variance t·(1 + τ·t). With
    `evidence`, the answer is 0 unless the group's log Bayes factor exceeds that.
    """
    used = (information > _LEAST_INFORMATION) & (terms > _FEWEST_TERMS)
    variances, information = _TOTALS / size, information[used]
    growth = np.outer(variances, information)
    explained = (growth / (1 + growth)) @ (squares[used] / information)
    logs = (explained - np.log1p(growth) @ terms[used]) / 2 + _LOG_PRIOR
    chances = np.exp(logs - (peak := logs.max()))
    if evidence is not None and not peak + np.log(chances.sum()) > evidence + 1e-6:
        return 0.0
    return float(np.exp(chances @ np.log(variances) / chances.sum()))
