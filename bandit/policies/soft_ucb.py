"""A softmax over upper bounds: optimism under a linear model, with a probability for each arm."""

from typing import Literal

import numpy as np

from bandit.arms.offer import Visit
from bandit.fields import Share
from bandit.policies.base import ModelOptions
from bandit.policies.sampling import LinearSampling, SamplingOptions
from solvers.numerics.arrays import Floats, Ints

_WIDTH = 1.0  # standard errors
_TEMPERATURE = 0.1  # of the top arm's standard error


class SoftUcbOptions(ModelOptions, SamplingOptions):
    """Mostly serves the highest prediction plus one standard error, and gives close rivals a share.
    The default with a context, with candidates, and for vectors with attributes."""

    type: Literal["soft_ucb"] = "soft_ucb"
    floor: Share = 0.01
    """The part of the traffic that is always split evenly."""


class SoftUcb(LinearSampling[SoftUcbOptions]):
    """Serves in proportion to exp(u/0.1s): u is an arm's upper bound, and s the top one's error."""

    options_model = SoftUcbOptions

    def weights(
        self, rng: np.random.Generator, allowed: Ints, visit: Visit | None
    ) -> Floats | None:
        if (forecast := self.model.predict(allowed, visit)) is None:
            return None
        errors = np.sqrt(forecast.variances)
        bounds = forecast.means / forecast.sigma + _WIDTH * errors
        top = bounds.argmax()
        bounds -= bounds.item(top)
        bounds /= _TEMPERATURE * errors.item(top) + 1e-100
        # The floor keeps exp off its slow path for results that underflow.
        weights: Floats = np.exp(np.maximum(bounds, -200.0))
        weights /= weights.sum()
        return weights
