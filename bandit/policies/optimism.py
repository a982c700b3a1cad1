"""What UCB and KL-UCB share: serve the arm whose mean could plausibly be the highest."""

import math
from abc import abstractmethod

import numpy as np

from bandit.policies.base import Draw, Options, Policy
from bandit.policies.greedy import serve_greedily
from solvers.arrays import Floats, Ints

SHARE_SAMPLE = 100  # a deterministic policy's split is that of so many requests at once


class IndexPolicy(Policy[Options]):
    """Pending pulls narrow an arm's index as counted ones do, but never change its mean."""

    @abstractmethod
    def index(self, mean: float, pulls: float, sigma: float, time: float) -> float:
        """An upper bound for an arm's mean after `pulls` > 0 of the session's `time` − 1."""

    def choose(
        self, rng: np.random.Generator, count: int, allowed: Ints, context: Floats | None
    ) -> list[Draw]:
        return [Draw(self._serve(count, allowed))]

    def shares(self, rng: np.random.Generator) -> Floats:
        return shares_of(self._serve(SHARE_SAMPLE, self.arms.live), len(self.arms))

    def _serve(self, count: int, allowed: Ints) -> list[int]:
        counts, means = self.arms.remembered()
        pulls = counts + self.arms.pending
        sigmas = self._sigmas(allowed)
        if sigmas is None:
            return self._serve_evenly(count, allowed, pulls[allowed])
        known = counts > 0
        if not known.all():
            means = np.where(known, means, means[known].max() if known.any() else 0.0)
        centres = means[allowed].tolist()
        time = float(pulls.sum()) + count

        def index(place: int, made: float) -> float:
            return self.index(centres[place], made, sigmas[place], time) if made else math.inf

        return serve_greedily(index, allowed, pulls[allowed], count)

    def _sigmas(self, allowed: Ints) -> list[float] | None:
        if fixed := self.setting.reward.fixed_sigma:
            return [fixed] * len(allowed)
        estimated = self.arms.estimated_sigmas(allowed)
        return None if estimated is None else list(estimated.tolist())

    def _serve_evenly(self, count: int, allowed: Ints, pulls: Floats) -> list[int]:
        # An arm's past beyond the two rewards that σ̂ needs must not send all traffic to a new one.
        past = np.maximum(pulls - self.arms.pending[allowed] - 2, 0).tolist()
        return serve_greedily(lambda place, made: past[place] - made, allowed, pulls, count)


def shares_of(served: list[int], size: int) -> Floats:
    shares: Floats = np.bincount(served, minlength=size) / len(served)
    return shares
