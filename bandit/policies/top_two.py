"""Serve the leader, and spend a fixed part of the traffic on whoever could still beat it."""

import math
from typing import Literal

import numpy as np

from bandit.fields import Share
from bandit.policies.common.independent import IndependentArms
from bandit.policies.common.matching import MatchingOptions
from bandit.policies.common.posterior import best_of_normals
from solvers.numerics.arrays import Floats, Ints

# These were tuned on real headline tests, and on the views that a winner takes.
_PRIOR_EVENTS = 4.0
_SHARPENING_POWER = 1.5
_EVENTS_TO_CHALLENGE = 100  # for each arm; with far fewer, no lead of a likely size can be proven
_TIE = 1e-9


class TopTwoOptions(MatchingOptions):
    """Serves the likely best arm, and tests it against its closest rivals until it has beaten
    them. It earns as much as `thompson` and decides far sooner. The default for named arms."""

    type: Literal["top_two"] = "top_two"
    floor: Share = 0.02
    """The part of the traffic that is always split evenly."""
    challenge: Share = 0.2
    """The part of the traffic for the rivals that the leader has not beaten. More names a winner
    sooner, and loses more reward meanwhile."""


class TopTwo(IndependentArms[TopTwoOptions]):
    """Thompson sampling starves the runner-up, whose rewards are what a verdict needs."""

    options_model = TopTwoOptions

    @property
    def _is_thompson(self) -> bool:
        return not self.comparison.is_on

    def chances_of_rates(self, rng: np.random.Generator, counts: Floats, rates: Floats) -> Floats:
        """From a prior at the pooled rate r, worth 4/min(r, 1 − r) views.

        Such a Beta posterior of n views is close to normal in arcsin √rate, with variance 1/4n.
        """
        if self._is_thompson:
            return super().chances_of_rates(rng, counts, rates)
        pooled = (float(counts @ rates) + 0.5) / (sum(counts.tolist()) + 1)
        prior = _PRIOR_EVENTS / min(pooled, 1 - pooled)
        views = counts + prior
        angles = np.arcsin(np.sqrt((counts * rates + prior * pooled) / views))
        return best_of_normals(rng, angles, 0.5 / np.sqrt(views))

    def allocate(self, arms: Ints, chances: Floats) -> Floats:
        """(1 − β)·w + β·h, with w ∝ chance^1.5. β grows to `challenge` with the first rewards."""
        if self._is_thompson:
            return chances
        sharpened = chances**_SHARPENING_POWER
        sharpened /= sum(weights := sharpened.tolist())
        challengers = self._challengers(arms.tolist(), weights)
        if challengers is None:
            return sharpened
        events = sum(self.arms.tally.nonzero[arms].tolist()) / len(arms)
        challenge = self.options.challenge * min(events / _EVENTS_TO_CHALLENGE, 1.0)
        mixed: Floats = (1 - challenge) * sharpened + challenge * challengers
        return mixed

    def _challengers(self, arms: list[int], weights: list[float]) -> Floats | None:
        """h ∝ exp(−z²/2), over the rivals that a leader is z ahead of and has not beaten."""
        comparison, top = self.comparison, max(weights) * (1 - _TIE)
        if not comparison.has_pairs:
            return None  # totals from outside prove nothing, however the traffic is split
        logs = [-math.inf] * len(arms)
        for leader in (arm for arm, weight in zip(arms, weights, strict=True) if weight >= top):
            for place, rival in enumerate(arms):
                if logs[place] == 0 or rival == leader:
                    continue
                if not comparison.remembers_beating(leader, rival):
                    pair = comparison.pair(leader, rival, remembered=True)
                    score = max(pair.score, 0.0) if pair else 0.0
                    logs[place] = max(logs[place], -score * score / 2)
        if (closest := max(logs)) == -math.inf:
            return None
        closeness = [math.exp(log - closest) for log in logs]
        shares: Floats = np.array(closeness) / sum(closeness)
        return shares
