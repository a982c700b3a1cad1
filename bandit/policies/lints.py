"""Thompson sampling under a linear model."""

from typing import Literal

import numpy as np

from bandit.arms.offer import Visit
from bandit.inference.levels import LevelComparison
from bandit.models.linear import LinearModel
from bandit.models.posterior import best_of_draws, best_of_normals, draw_count
from bandit.models.warm_up import DesignedWarmUp
from bandit.policies.base import LinearOptions
from bandit.policies.challenge import by_closeness, challengers, readiness
from bandit.policies.sampling import LinearSampling, SamplingOptions
from solvers.numerics.arrays import Floats, Ints

# Where visitors or combinations share a model, draws from the full posterior explore more than is
# needed, so it is narrowed. This was tuned on the digits, and on simulated clicks.
_NARROWING = 0.65
# Among combinations, the parts of the traffic that challenge the leader's levels, and the leader
# itself as in `top_two`. That explores too, so the draws are narrower still.
_LEVEL_CHALLENGE = 0.1
_ARM_CHALLENGE = 0.1
_ARM_PATIENCE = 5  # the model learns far sooner than single arms can, so their challenge waits
_NARROWING_BESIDE_CHALLENGE = 0.4


class LinTsOptions(LinearOptions, SamplingOptions):
    """Serves each arm as often as a linear model finds it likely to be the best. The default for
    vectors and for factors."""

    type: Literal["lints"] = "lints"


class LinearThompson(LinearSampling[LinTsOptions]):
    """Serves each arm with its chance of being the best under a linear model."""

    options_model = LinTsOptions

    def new_model(self) -> LinearModel:
        warm_up = DesignedWarmUp(self.evidence, False) if self.traits.has_plain_vectors else None
        return LinearModel(self.evidence, self.traits.context_size, warm_up)

    def weights(
        self, rng: np.random.Generator, allowed: Ints, visit: Visit | None
    ) -> Floats | None:
        forecast = self.model.predict(allowed, visit)
        if forecast is None:
            return None
        means, own, shared, sigma, _ = forecast
        if self.traits.combinations and self.evidence.compares_pairs:
            sigma *= _NARROWING_BESIDE_CHALLENGE
        elif self.traits.combinations or not self.traits.has_plain_vectors:
            sigma *= _NARROWING
        if shared is None:
            return best_of_normals(rng, means, sigma * np.sqrt(own))
        count = draw_count(len(allowed))
        errors = rng.standard_normal((count, shared.shape[1])) @ shared.T
        if own.any():
            errors += np.sqrt(own) * rng.standard_normal(errors.shape)
        return self._challenged(allowed, best_of_draws(means + sigma * errors))

    def _challenged(self, allowed: Ints, chances: Floats) -> Floats:
        """Return the arms' probabilities with extra traffic mixed in for the leader's rivals.

        This applies only to multivariate tests. Their model may be wrong about a combination, so
        each rival needs enough traffic to be beaten in a direct comparison.
        """
        combinations, evidence, arms = self.traits.combinations, self.evidence, allowed.tolist()
        if combinations is None or not evidence.compares_pairs:
            return chances
        weights = np.zeros(len(arms))
        for place in np.flatnonzero(chances).tolist():
            weights[arms.index(evidence.unbeaten_from(arms[place], arms))] += chances[place]
        levels, factors = LevelComparison(evidence, combinations), combinations.factors
        part = _LEVEL_CHALLENGE * readiness(evidence, allowed, sum(len(f.levels) for f in factors))
        leader = arms[weights.argmax()]
        challenges = [
            (part / len(factors), by_closeness(arms, levels.unbeaten_neighbours(leader, factor)))
            for factor in range(len(factors))
        ]
        rivals = challengers(evidence, allowed, weights, self.constraints.awaits_stop)
        ready = readiness(evidence, allowed, _ARM_PATIENCE * len(arms))
        challenges.append((_ARM_CHALLENGE * ready, rivals))
        extra = sum(
            (part * shares for part, shares in challenges if shares is not None), 0 * weights
        )
        mixed: Floats = (1 - extra.sum()) * weights + extra
        return mixed
