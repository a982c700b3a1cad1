"""Thompson sampling under a linear model."""

from typing import Literal

import numpy as np

from bandit.arms.choice import Propensities
from bandit.inference.factor_judge import FactorJudge
from bandit.models.base import Draw
from bandit.models.contextual import ContextModel
from bandit.models.linear import LinearModel
from bandit.models.posterior import best_of_draws, best_of_normals, draw_count
from bandit.models.vectors import VectorModel
from bandit.policies.base import LinearOptions
from bandit.policies.sampling import SamplingOptions, SamplingPolicy
from solvers.numerics.arrays import Floats, Ints

# Where visitors or combinations share what they teach, draws from the whole posterior explore more
# than it takes. This was tuned on the digits, and on simulated clicks.
_NARROWING = 0.65
# Among combinations, the part of the traffic that proves the leader's levels, as in `top_two`.
# That explores too, so the draws are narrower still.
_CHALLENGE = 0.15
_NARROWING_BESIDE_CHALLENGE = 0.4
_EVENTS_TO_CHALLENGE = 100  # for each level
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
        """Sampling alone soon drops a poor level, before it can be proven poor."""
        combinations, tally = self.traits.combinations, self.evidence.tally
        if combinations is None or not self.evidence.compares_pairs:
            return chances
        judge = FactorJudge(self.evidence, combinations=combinations)
        rivals = judge.challengers(int(allowed[chances.argmax()]))[allowed]
        events = tally.nonzero.sum() / sum(len(each.levels) for each in combinations.factors)
        part = _CHALLENGE * min(events / _EVENTS_TO_CHALLENGE, 1.0) / len(combinations.factors)
        mixed: Floats = (1 - part * rivals.sum()) * chances + part * rivals
        return mixed
