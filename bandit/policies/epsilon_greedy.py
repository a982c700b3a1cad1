"""The epsilon-greedy policy: serve the best prediction, except on a fixed share of traffic."""

from typing import Literal

import numpy as np

from bandit.arms.offer import Visit
from bandit.fields import HalfLife, Share
from bandit.policies.base import ModelOptions
from bandit.policies.sampling import LinearSampling
from solvers.numerics.arrays import Floats, Ints

_TIE = 1e-9  # in units of σ


class EpsilonGreedyOptions(ModelOptions):
    """Serves the arm with the best prediction, and splits `epsilon` of the traffic evenly."""

    type: Literal["epsilon_greedy"] = "epsilon_greedy"
    epsilon: Share = 0.1
    """The part of the traffic that is always split evenly."""
    half_life: HalfLife | None = None
    """Discounts old rewards: a reward's weight halves after this many further decisions."""

    @property
    def even_part(self) -> float:
        return self.epsilon


class EpsilonGreedy(LinearSampling[EpsilonGreedyOptions]):
    """Serves the arm with the best prediction, and a random arm with probability `epsilon`.

    Arms that tie for the best prediction share its traffic.
    """

    options_model = EpsilonGreedyOptions

    def weights(
        self, rng: np.random.Generator, allowed: Ints, visit: Visit | None
    ) -> Floats | None:
        if (forecast := self.model.predict(allowed, visit)) is None:
            return None
        is_best = forecast.means >= forecast.means.max() - _TIE * forecast.sigma
        return np.asarray(is_best / np.count_nonzero(is_best))
