"""Upper confidence bounds: serve the arm whose mean could plausibly be the highest."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, Literal

import numpy as np

from bandit.arms.choice import Propensities
from bandit.arms.offer import Visit
from bandit.fields import Count, ErrorLevel, HalfLife, Positive, refusal
from bandit.models.base import Draw
from bandit.models.independent import IndependentArms
from bandit.models.plans import serve_greedily
from bandit.policies.base import SHARE_SAMPLE, Options, Policy, PolicyOptions, SessionTraits
from solvers.numerics.arrays import Floats, Ints

# An upper bound for an arm's mean, from its mean so far, its pulls (above 0) and its σ.
Index = Callable[[float, float, float], float]


class IndexPolicy(Policy[Options, IndependentArms]):
    """The base of policies that serve the arm with the highest upper confidence bound (index).

    Pulls that still await their rewards narrow an arm's bound, but do not change its mean.
    """

    @abstractmethod
    def index_at(self, time: float) -> Index:
        """Return the function that computes an arm's upper bound at decision number `time`.

        Pending decisions are included in `time`.
        """

    def new_model(self) -> IndependentArms:
        return IndependentArms(self.evidence)

    def select(
        self, rng: np.random.Generator, count: int, allowed: Ints, visit: Visit | None
    ) -> Draw:
        return Draw.of(self._serve(count, allowed))

    def shares(self, rng: np.random.Generator) -> Propensities:
        return Propensities.of_served(self._serve(SHARE_SAMPLE, self.arms.live))

    def _serve(self, count: int, allowed: Ints) -> list[int]:
        counts, means = self.evidence.raw_means()
        means, pulls = self.evidence.merits(means), counts + self.arms.pending
        sigmas = self._sigmas(allowed)
        if sigmas is None:
            return self._serve_evenly(count, allowed, pulls[allowed])
        if np.count_nonzero(counts) < len(counts):
            known = counts > 0
            means = np.where(known, means, means[known].max() if known.any() else 0.0)
        centres = means[allowed].tolist()
        bound = self.index_at(float(np.add.reduce(pulls)) + count)
        return serve_greedily(
            lambda place, made: bound(centres[place], made, sigmas[place]) if made else math.inf,
            allowed,
            pulls[allowed],
            count,
        )

    def _sigmas(self, allowed: Ints) -> list[float] | None:
        if fixed := self.traits.family.fixed_sigma:
            return [fixed] * len(allowed)
        estimated = self.model.estimated_sigmas(allowed)
        return None if estimated is None else list(estimated.tolist())

    def _serve_evenly(self, count: int, allowed: Ints, pulls: Floats) -> list[int]:
        # An arm's past beyond the two rewards that σ̂ needs must not send all traffic to a new one.
        past = np.maximum(pulls - self.arms.pending[allowed] - 2, 0).tolist()
        return serve_greedily(lambda place, made: past[place] - made, allowed, pulls, count)


class UcbOptions(PolicyOptions):
    """Serves the arm with the highest upper confidence bound, mean + σ·√(2·log(1/δ)/pulls).

    Deterministic.
    """

    type: Literal["ucb"] = "ucb"
    default_duration: ClassVar[float] = 0.0
    horizon: Count | None = None
    """The decisions expected in all. Without it or `delta`, the bound widens slowly with time."""
    delta: ErrorLevel | None = None
    """The bound's error level δ. It defaults to 1/horizon²."""
    gap: Positive | None = None
    """How far the other arms' means lie below the best, for the report's `regret_bound`."""
    half_life: HalfLife | None = None
    """Discounts old rewards: a reward's weight halves after this many further decisions."""

    def check(self, traits: SessionTraits) -> None:
        super().check(traits)
        if self.gap is not None:
            if self.horizon is None or self.half_life is not None:
                raise refusal(
                    "policy.gap only serves ucb's regret bound, "
                    "which needs policy.horizon and rules out policy.half_life."
                )
            self.check_gap(traits, self.gap)


class Ucb(IndexPolicy[UcbOptions]):
    """The UCB policy, whose bound for an arm is mean + σ·√(2·log(1/δ)/pulls) at error level δ."""

    options_model = UcbOptions

    def index_at(self, time: float) -> Index:
        width = math.sqrt(2 * self._confidence(time))
        return lambda mean, pulls, sigma: mean + sigma * width / math.sqrt(pulls)

    def _confidence(self, time: float) -> float:
        """Return log(1/δ), for the bound's error level δ at decision number `time`."""
        if self.options.delta:
            return -math.log(self.options.delta)
        if self.options.horizon:
            return 2 * math.log(self.options.horizon)
        return math.log1p(time * math.log(time) ** 2)

    def regret_bound(self) -> float | None:
        horizon, family = self.options.horizon, self.traits.family
        sigma = family.fixed_sigma
        if horizon is None or sigma is None or self.options.half_life:
            return None
        size, confidence = len(self.arms), self._confidence(horizon)
        delta = math.exp(-confidence)
        # An arm Δ below the best expects at most `spare` + `cost`/Δ² pulls; δ = 1/T² gives 3.
        spare = 1 + horizon**2 * delta + max(1, horizon * delta)
        cost = 8 * sigma**2 * confidence
        if gap := self.options.gap:
            return (size - 1) * (spare * gap + cost / gap)
        if not family.is_bounded:
            return None
        widest = 2 * sigma
        any_gaps = 2 * math.sqrt(cost * size * horizon) + spare * (size - 1) * widest
        return min(any_gaps, horizon * widest)


class KlUcbOptions(PolicyOptions):
    """KL-UCB: serves the arm with the highest upper confidence bound on its rate. Deterministic."""

    type: Literal["klucb"] = "klucb"
    default_duration: ClassVar[float] = 0.0
    half_life: HalfLife | None = None
    """Discounts old rewards: a reward's weight halves after this many further decisions."""

    def check(self, traits: SessionTraits) -> None:
        super().check(traits)
        if not traits.family.is_bounded:
            raise refusal(
                f"reward.type must be binary or bounded for klucb, not {traits.family.name}."
            )


class KlUcb(IndexPolicy[KlUcbOptions]):
    """The KL-UCB policy, whose bounds use the Bernoulli divergence, and so suit rare rewards."""

    options_model = KlUcbOptions

    def index_at(self, time: float) -> Index:
        (low, high), confidence = self.traits.family.limits, math.log(time)

        def index(mean: float, pulls: float, sigma: float) -> float:
            rate = min(max((mean - low) / (high - low), 0.0), 1.0)
            return low + (high - low) * highest_rate(rate, confidence / pulls)

        return index


def highest_rate(rate: float, divergence: float) -> float:
    """Return the KL-UCB bound: the highest rate within a KL divergence of the observed `rate`.

    It solves kl(rate, u) = divergence for u, by Newton's method from above.
    """
    if rate == 1 or divergence <= 0:
        return rate
    rest = 1 - rate
    entropy = -rest * math.log(rest) - (rate * math.log(rate) if rate else 0.0)
    upper = min(
        rate + divergence + math.sqrt(divergence * (divergence + 2 * rate)),
        -math.expm1(-(divergence + entropy) / rest),
    )
    while rate < upper < 1:
        excess = -entropy - rate * math.log(upper) - rest * math.log1p(-upper) - divergence
        step = excess * upper * (1 - upper) / (upper - rate)
        upper -= step
        if step < 1e-7 * upper * (1 - upper) + 1e-15:
            break
    return max(upper, rate)
