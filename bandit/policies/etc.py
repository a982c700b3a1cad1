"""The explore-then-commit policy: try every arm equally, and then serve only the best."""

import math
from typing import ClassVar, Literal, cast

import numpy as np

from bandit.arms.choice import Propensities
from bandit.arms.offer import Visit
from bandit.fields import Count, Positive, refusal
from bandit.models.base import Draw
from bandit.models.rotation import RotationModel
from bandit.policies.base import SHARE_SAMPLE, Policy, PolicyOptions, SessionTraits
from solvers.numerics.arrays import Ints


class EtcOptions(PolicyOptions):
    """Serves the arms in rotation, `m` times each, and then only the one with the best mean."""

    type: Literal["etc"] = "etc"
    default_duration: ClassVar[float] = 0.0
    m: Count | None = None
    """Rewards to collect for each arm before committing. Found from `horizon` if left out."""
    horizon: Count | None = None
    """The decisions expected in all."""
    gap: Positive | None = None
    """How far the other arms' means lie below the best. With `horizon`, it gives the best `m`."""

    def check(self, traits: SessionTraits) -> None:
        super().check(traits)
        if self.horizon is None:
            if self.gap is not None:
                raise refusal("policy.horizon is required with policy.gap.")
            if self.m is None:
                raise refusal("policy.m or policy.horizon is required for etc.")
        elif (least := (self.m or 1) * len(traits.names)) > self.horizon:
            raise refusal(f"policy.horizon must be at least the {least} pulls of the rotation.")
        if self.gap is not None:
            self.check_gap(traits, self.gap)

    def pulls_each(self, traits: SessionTraits) -> int:
        """Return how often to try each arm: `m` if given, or else from `horizon` and `gap`."""
        if self.m is not None or self.horizon is None:
            return self.m or 1
        size, sigma = len(traits.names), traits.family.fixed_sigma
        if self.gap is None or sigma is None:
            # Rounded first, as 1000^(2/3) is not exactly 100 in floating point.
            enough = math.ceil(round(self.horizon ** (2 / 3), 7))
            return max(1, min(self.horizon // (2 * size), enough))
        scale = 4 * sigma**2 / self.gap**2
        return max(1, min(math.ceil(scale * math.log(self.horizon / scale)), self.horizon // size))


class ExploreThenCommit(Policy[EtcOptions, RotationModel]):
    """Serves the arms in turn until each has its planned rewards, and then only the best."""

    options_model = EtcOptions

    def new_model(self) -> RotationModel:
        return RotationModel(self.evidence, self.options.pulls_each(self.traits))

    def select(
        self, rng: np.random.Generator, count: int, allowed: Ints, visit: Visit | None
    ) -> Draw:
        best = self.model.best(allowed)
        return self.model.extra_pulls(count, allowed) if best is None else Draw.of([best] * count)

    def shares(self, rng: np.random.Generator) -> Propensities:
        live = self.arms.live
        count = len(live) * math.ceil(SHARE_SAMPLE / len(live))  # whole rounds
        draws = self.choose(rng, count, live, None)
        return Propensities.of_served(
            [arm for draw in draws for arm in cast(list[int], draw.source)]
        )

    def regret_bound(self) -> float | None:
        horizon, family = self.options.horizon, self.traits.family
        sigma = family.fixed_sigma
        if horizon is None or sigma is None:
            return None
        if self.options.gap:
            gaps = np.array([self.options.gap])
        elif family.is_bounded:
            gaps = 2 * sigma * np.geomspace(1e-7, 1, 2000)
        else:
            return None
        size, pulls = len(self.arms), self.model.pulls_each
        mistakes = np.exp(-pulls * gaps**2 / (4 * sigma**2))
        return float(
            (size - 1) * (gaps * (pulls + max(horizon - pulls * size, 0) * mistakes)).max()
        )
