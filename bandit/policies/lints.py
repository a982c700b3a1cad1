"""Thompson sampling under a linear model."""

from typing import Literal

import numpy as np

from bandit.arms.choice import Propensities
from bandit.inference.levels import LevelComparison
from bandit.models.base import Draw
from bandit.models.contextual import ContextModel
from bandit.models.linear import LinearModel
from bandit.models.posterior import best_of_draws, best_of_normals, draw_count
from bandit.models.vectors import VectorModel
from bandit.policies.base import LinearOptions
from bandit.policies.challenge import by_closeness, challengers, readiness
from bandit.policies.sampling import SamplingOptions, SamplingPolicy
from solvers.numerics.arrays import Floats, Ints

# Where visitors or combinations share what they teach, draws from the whole posterior explore more
# than it takes. This was tuned on the digits, and on simulated clicks.
_NARROWING = 0.65
# Among combinations, the parts of the traffic that challenge the leader's levels, and the leader
# itself as in `top_two`. That explores too, so the draws are narrower still.
_LEVEL_CHALLENGE = 0.1
_ARM_CHALLENGE = 0.1
_ARM_PATIENCE = 5  # the model learns far sooner than single arms can, so their challenge waits
_NARROWING_BESIDE_CHALLENGE = 0.4
_SLOPE_CAUTION = 10.0  # see `shrunk_prior`


class LinTsOptions(LinearOptions, SamplingOptions):
    """Serves each arm as often as a linear model finds it likely to be the best. The default for
    vectors and for context."""

    type: Literal["lints"] = "lints"


class LinearThompson(SamplingPolicy[LinTsOptions, LinearModel]):
    """Serves each arm with its chance of being the best under a linear model."""

    options_model = LinTsOptions

    def new_model(self) -> LinearModel:
        if size := self.traits.context_size:
            return ContextModel(self.evidence, size, tracks_pending=False, caution=_SLOPE_CAUTION)
        return VectorModel(self.evidence)

    def select(
        self, rng: np.random.Generator, count: int, allowed: Ints, context: Floats | None
    ) -> Draw:
        source = self.split_for(rng, allowed, context) or self.model.explore(allowed)
        return Draw(source, count, self.model.mark)

    def shares(self, rng: np.random.Generator) -> Propensities:
        return self.model.shares() or super().shares(rng)

    def weights(
        self, rng: np.random.Generator, allowed: Ints, context: Floats | None
    ) -> Floats | None:
        forecast = self.model.predict(allowed, context, pending=False)
        if forecast is None:
            return None
        means, factors, sigma = forecast
        if self.traits.combinations and self.evidence.compares_pairs:
            sigma *= _NARROWING_BESIDE_CHALLENGE
        elif self.traits.context_size or self.traits.combinations:
            sigma *= _NARROWING
        if factors.ndim == 1:
            return best_of_normals(rng, means, sigma * factors)
        noise = rng.standard_normal((draw_count(len(allowed)), factors.shape[1]))
        return self._challenged(allowed, best_of_draws(means + noise @ (sigma * factors.T)))

    def _challenged(self, allowed: Ints, chances: Floats) -> Floats:
        """Mix in traffic for the leader's rivals, which sampling drops before they are proven poor.

        The model may be wrong about a combination, so each must be beaten directly as well.
        """
        combinations, evidence, arms = self.traits.combinations, self.evidence, allowed.tolist()
        if combinations is None or not evidence.compares_pairs:
            return chances
        weights = np.zeros(len(arms))
        for place in np.flatnonzero(chances).tolist():
            weights[arms.index(evidence.champion(arms[place], arms))] += chances[place]
        levels, factors = LevelComparison(evidence, combinations), combinations.factors
        part = _LEVEL_CHALLENGE * readiness(evidence, allowed, sum(len(f.levels) for f in factors))
        leader = arms[weights.argmax()]
        challenges = [
            (part / len(factors), by_closeness(arms, levels.unbeaten_twins(leader, factor)))
            for factor in range(len(factors))
        ]
        rivals = challengers(evidence, allowed, weights, self.caution.awaits_stop)
        ready = readiness(evidence, allowed, _ARM_PATIENCE * len(arms))
        challenges.append((_ARM_CHALLENGE * ready, rivals))
        extra = sum(
            (part * shares for part, shares in challenges if shares is not None), 0 * weights
        )
        mixed: Floats = (1 - extra.sum()) * weights + extra
        return mixed
