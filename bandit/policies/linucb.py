"""LinUCB: optimism under a linear model."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from bandit.arms.choice import Propensities
from bandit.fields import ErrorLevel, HalfLife, refusal
from bandit.models.base import Draw
from bandit.models.contextual import ContextModel
from bandit.models.linear import Forecast, LinearModel
from bandit.models.plans import serve_greedily
from bandit.models.vectors import VectorModel
from bandit.policies.base import SHARE_SAMPLE, LinearOptions, Policy, SessionTraits
from solvers.numerics.arrays import Floats, Ints, squared_norms

_BURST_WORK = 20_000_000  # past this, a burst's pulls are given out several at a time
_STEP_OVERHEAD = 20_000
_TIE = 1e-9
_SLOPE_CAUTION = 0.05  # with no floor, only its own doubt about the slopes can explore them


class LinUcbOptions(LinearOptions):
    """Serves the highest prediction plus `beta` standard errors. Deterministic."""

    type: Literal["linucb"] = "linucb"
    beta: Annotated[float, Field(strict=True, ge=0, le=1e6)] | Literal["theory"] | None = None
    """The width in units of σ: 3 by default, or 1 with context. `theory` is the radius that holds
    with chance 1 − `delta`, and explores much more."""
    delta: ErrorLevel | None = None
    """The error level of `"beta": "theory"`. It defaults to the session's `alpha`."""
    half_life: HalfLife | None = None
    """Forget: a reward's weight halves with every so many decisions that follow it."""

    def check(self, traits: SessionTraits) -> None:
        super().check(traits)
        if self.beta != "theory":
            if self.delta is not None:
                raise refusal('policy.delta is used by linucb only with "beta": "theory".')
            return
        if traits.context_size or self.half_life:
            raise refusal('policy.beta "theory" holds neither with context nor with half_life.')
        self.require_fixed_sigma(traits, 'policy.beta "theory"')


class LinUcb(Policy[LinUcbOptions, LinearModel]):
    """Serves the highest upper bound under a linear model, which pending pulls narrow too."""

    options_model = LinUcbOptions

    def new_model(self) -> LinearModel:
        if size := self.traits.context_size:
            return ContextModel(self.evidence, size, tracks_pending=True, caution=_SLOPE_CAUTION)
        return VectorModel(self.evidence)

    def select(
        self, rng: np.random.Generator, count: int, allowed: Ints, context: Floats | None
    ) -> Draw:
        source = self._serve(count, allowed, context) or self.model.explore(allowed)
        return Draw(source, count, self.model.mark)

    def _serve(self, count: int, allowed: Ints, context: Floats | None) -> list[int] | None:
        forecast = self.model.predict(allowed, context, pending=True)
        if forecast is None:
            return None
        pulls = (self.evidence.tally.count + self.arms.pending)[allowed]
        radius = self._radius(forecast)
        if forecast.factors.ndim == 2:
            return list(allowed[_correlated_burst(forecast, radius, pulls, count)].tolist())
        means, before = forecast.means.tolist(), pulls.tolist()
        precisions = (forecast.factors**-2).tolist()

        def index(place: int, made: float) -> float:
            return float(
                means[place] + radius / math.sqrt(made - before[place] + precisions[place])
            )

        return serve_greedily(index, allowed, pulls, count)

    def shares(self, rng: np.random.Generator) -> Propensities:
        if split := self.model.shares():
            return split
        served = self._serve(SHARE_SAMPLE, self.arms.live, None)
        assert served is not None
        return Propensities.of_served(served)

    def _radius(self, forecast: Forecast) -> float:
        beta = self.options.beta
        if beta is None:
            beta = 1.0 if self.traits.context_size else 3.0
        if beta != "theory":
            return beta * forecast.sigma
        sigma = self.traits.family.fixed_sigma
        assert sigma is not None and isinstance(self.model, VectorModel)
        confidence = 2 * math.log(2 / (self.options.delta or self.traits.alpha))
        terms = (forecast.factors.shape[1], confidence, confidence + self.model.log_growth())
        return sigma * sum(map(math.sqrt, terms))


def _correlated_burst(forecast: Forecast, radius: float, pulls: Floats, count: int) -> list[int]:
    """The places to serve, where a pull of one arm narrows the widths of all that resemble it."""
    means, factors, _ = forecast
    variances = squared_norms(factors)
    covariance = np.eye(factors.shape[1])
    stride = math.ceil(count * (factors.size + _STEP_OVERHEAD) / _BURST_WORK)
    places: list[int] = []
    while True:
        widths = radius * np.sqrt(variances)
        scores = means + widths
        best = scores.argmax()
        # Arms that tie but for rounding are a tie, so that the features' units cannot break it.
        tied = (scores >= scores[best] - _TIE * widths[best]).nonzero()[0]
        place = int(tied[pulls[tied].argmin()])
        places += [place] * min(stride, count - len(places))
        if len(places) == count:
            return places
        pulls[place] += stride
        direction = covariance @ factors[place]
        direction /= math.sqrt(1 / stride + max(factors[place] @ direction, 0))
        covariance -= np.outer(direction, direction)
        variances = np.maximum(variances - (factors @ direction) ** 2, 0)
