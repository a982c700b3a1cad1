"""The base of randomised policies: a minimum share for every arm, and a cache of splits."""

import math
from abc import abstractmethod
from typing import TypeVar

import numpy as np

from bandit.arms.choice import Propensities
from bandit.arms.offer import Visit
from bandit.fields import HalfLife, Share
from bandit.inference.evidence import Evidence
from bandit.models.base import Draw
from bandit.models.linear import LinearModel
from bandit.policies.base import Beliefs, KeptSplit, Policy, PolicyOptions, SessionTraits
from bandit.records import Record
from bandit.rewards.families import Binary
from solvers.numerics.arrays import Floats, Ints

_REFRESH_FRACTION = 0.01
_SPARE_SHARES = 256  # cached for eligible sets, beside twice the active arms'


class SamplingOptions(PolicyOptions):
    """The options that the policies which sample arms at random have in common."""

    floor: Share = 0.1
    """The part of the traffic that is always split evenly."""
    half_life: HalfLife | None = None
    """Discounts old rewards: a reward's weight halves after this many further decisions."""

    @property
    def even_part(self) -> float:
        return self.floor


Options = TypeVar("Options", bound=PolicyOptions)


class SamplingPolicy(Policy[Options, Beliefs]):
    """The base of policies that draw arms at random, by weights mixed with an even split.

    Among K eligible arms, the probabilities are (1 − floor)·weights + floor/K. The weights are
    computed separately for each set of eligible arms.
    """

    randomised = True

    def __init__(self, options: Options, traits: SessionTraits, evidence: Evidence) -> None:
        super().__init__(options, traits, evidence)
        self._cache: dict[bytes, KeptSplit] = {}
        self._new_split: KeptSplit | None = None

    def record(self) -> Record:
        splits = {
            place: {"arms": split.arms, "shares": split.shares, "until": until}
            for place, (split, until) in enumerate(self._cache.values())
        }
        return {**super().record(), "splits": splits}

    def restore(self, record: Record) -> None:
        super().restore(record)
        for cached in record["splits"].values():
            split = Propensities(cached["arms"], cached["shares"])
            self._cache[split.arms.tobytes()] = KeptSplit(split, cached["until"])

    @abstractmethod
    def weights(
        self, rng: np.random.Generator, allowed: Ints, visit: Visit | None
    ) -> Floats | None:
        """Return the allowed arms' probabilities before the even split is mixed in.

        Returns None while there are too few rewards for a posterior.
        """

    def split_for(
        self, rng: np.random.Generator, allowed: Ints, visit: Visit | None
    ) -> Propensities | None:
        """Return the probabilities to serve a request with, or None while there is no posterior.

        A split that does not depend on the visitor is cached.
        """
        if visit is not None:
            return self._split(rng, allowed, visit)
        return self._cached(allowed) or self._refresh(rng, allowed)

    def shares(self, rng: np.random.Generator) -> Propensities:
        live = self.arms.live
        return self._cached(live) or self._split(rng, live, None) or Propensities.over(live)

    def drop_cache(self) -> None:
        self._cache.clear()

    def _cached(self, allowed: Ints) -> Propensities | None:
        cached = self._cache.get(allowed.tobytes())
        return cached.split if cached and self.evidence.updates < cached.until else None

    def _refresh(self, rng: np.random.Generator, allowed: Ints) -> Propensities | None:
        if (split := self._split(rng, allowed, None)) is not None:
            self._new_split = KeptSplit(
                split, self.evidence.updates + self._rewards_until_stale(split)
            )
            self.keep_split(*self._new_split)
        return split

    def keep_split(self, split: Propensities, until: float) -> None:
        self._cache.pop(key := split.arms.tobytes(), None)
        room = 2 * len(self.arms.live) + _SPARE_SHARES - len(split.arms)
        while sum(len(cached.split.arms) for cached in self._cache.values()) > room:
            del self._cache[next(iter(self._cache))]
        self._cache[key] = KeptSplit(split, until)

    def take_new_split(self) -> KeptSplit | None:
        new, self._new_split = self._new_split, None
        return new

    def _split(
        self, rng: np.random.Generator, allowed: Ints, visit: Visit | None
    ) -> Propensities | None:
        weights, floor = self._constrained_weights(rng, allowed, visit), self.options.even_part
        if weights is None:
            return None
        return Propensities.over(allowed, (1 - floor) * weights + floor / len(allowed))

    def _constrained_weights(
        self, rng: np.random.Generator, allowed: Ints, visit: Visit | None
    ) -> Floats | None:
        """Return the policy's weights for the allowed arms, adjusted for the guardrails.

        An arm that has breached a guardrail gets no weight. While the leader has an undecided one,
        the control gets at least half, since deciding it needs data on both arms.
        """
        control, breached, still_open, _ = self.constraints
        if not (breached or still_open):
            return self.weights(rng, allowed, visit)
        is_safe = np.array([arm not in breached for arm in allowed.tolist()])
        is_safe |= not is_safe.any()
        own = self.weights(rng, allowed[is_safe], visit)
        if own is None and is_safe.all():
            return None
        weights = np.zeros(len(allowed))
        weights[is_safe] = 1 / is_safe.sum() if own is None else own
        is_control = allowed == control
        is_waiting = visit is None and allowed[weights.argmax()] in still_open
        if is_waiting and is_control.any() and (share := weights[is_control].item()) < 0.5:
            weights = np.where(is_control, 0.5, weights * 0.5 / (1 - share))
        return weights

    def prior_views(self, arms: Ints) -> float:
        """Return the strength of each arm's prior, as an equivalent number of rewards.

        The stronger the prior, the longer a traffic split may stay cached.
        """
        return 0.0

    def _rewards_until_stale(self, split: Propensities) -> float:
        """Return for how many more rewards a split may be cached.

        That is until there is 1% more data, or twice as much for any one arm, so that a new arm in
        an old session does not keep its first, optimistic share for long.
        """
        counts = (self.evidence.recent or self.evidence.tally).count[split.arms].tolist()
        shares, prior = split.probabilities.values(), self.prior_views(split.arms)
        doubling = 1 / max(
            share / (count + prior + 1) for share, count in zip(shares, counts, strict=True)
        )
        growth = _REFRESH_FRACTION * sum(counts)
        if isinstance(self.evidence.family, Binary):  # of which a single one says little
            growth = max(growth, math.sqrt(sum(counts) + prior * len(counts)))
        return max(1.0, min(growth, doubling))


class LinearSampling(SamplingPolicy[Options, LinearModel]):
    """The base of randomised policies that weight the arms by the linear model's predictions."""

    def new_model(self) -> LinearModel:
        return LinearModel(self.evidence, self.traits.context_size)

    def select(
        self, rng: np.random.Generator, count: int, allowed: Ints, visit: Visit | None
    ) -> Draw:
        return Draw(self.split_for(rng, allowed, visit) or self.model.explore(allowed), count)

    def shares(self, rng: np.random.Generator) -> Propensities:
        return self.model.shares() or super().shares(rng)
