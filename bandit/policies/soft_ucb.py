"""The soft UCB policy: a softmax over the linear model's upper confidence bounds."""

import math
from typing import Literal

import numpy as np

from bandit.arms.offer import Visit
from bandit.fields import Share
from bandit.models.linear import Forecast
from bandit.policies.base import ModelOptions
from bandit.policies.sampling import LinearSampling, SamplingOptions
from bandit.rewards.families import Binary
from solvers.numerics.arrays import Floats, Ints

# These were tuned on MovieLens, letter, the digits and simulated clicks.
_WIDTH, _BINARY_WIDTH = 0.6, 0.2  # in standard errors, at first
_EARLY_REWARDS = (
    50  # the rewards of an average arm, past which the width grows with their logarithm
)
_SKEW = 3.0
_TEMPERATURE = 0.06  # of the top arm's standard error


class SoftUcbOptions(ModelOptions, SamplingOptions):
    """Mostly serves the arm with the highest upper confidence bound under a linear model.

    Close rivals get a share too. It is the default with a context, with candidates, and for vectors
    with attributes.
    """

    type: Literal["soft_ucb"] = "soft_ucb"
    floor: Share = 0.01
    """The part of the traffic that is always split evenly."""


class SoftUcb(LinearSampling[SoftUcbOptions]):
    """Draws arms from a softmax of their upper confidence bounds under a linear model.

    An arm with the bound u has a weight of exp(u/0.06s), where s is the top arm's standard error.
    """

    options_model = SoftUcbOptions

    def weights(
        self, rng: np.random.Generator, allowed: Ints, visit: Visit | None
    ) -> Floats | None:
        if (forecast := self.model.predict(allowed, visit)) is None:
            return None
        variances, model = forecast.variances, self.model
        if np.count_nonzero(pending := model.pending_pulls(allowed, visit)):
            # A pending pull is taken to teach as much as the arm's average one has.
            variances = variances / (1 + pending / (forecast.counts + model.prior_worth))
        errors, is_binary = np.sqrt(variances), isinstance(self.traits.family, Binary)
        width = _BINARY_WIDTH if is_binary else _WIDTH
        width *= math.log(math.e + model.fit.rewards_per_arm / _EARLY_REWARDS)
        bounds = forecast.means + forecast.sigma * width * errors
        if is_binary and (skew := self._skew(forecast)):
            bounds += skew * variances
        top = bounds.argmax()
        bounds -= bounds.item(top)
        bounds /= forecast.sigma * (_TEMPERATURE * errors.item(top) + 1e-100)
        # The floor keeps exp off its slow path for results that underflow.
        weights: Floats = np.exp(np.maximum(bounds, -200.0))
        weights /= np.add.reduce(weights)
        return weights

    def _skew(self, forecast: Forecast) -> float:
        """Return the coefficient of the Bernstein-style variance term in a rate's upper bound.

        It is largest when successes are rare, since a few failures then say less than a normal
        approximation suggests. It falls to 0 as the mean predicted rate reaches 50%.
        """
        rates, shift = forecast.means.tolist(), int(self.evidence.sign < 0)
        usual, best = sum(rates) / len(rates) + shift, max(rates) + shift
        rarity = _clipped(1 - 2 * usual) * _clipped(1 - best)
        return _SKEW * rarity**3


def _clipped(share: float) -> float:
    return min(max(share, 0.0), 1.0)
