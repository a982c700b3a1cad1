"""The LinUCB policy: serve the arm with the highest upper bound under a linear model."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from bandit.arms.choice import Propensities
from bandit.arms.offer import Visit
from bandit.fields import ErrorLevel, HalfLife, refusal
from bandit.models.base import Draw
from bandit.models.linear import Forecast, LinearModel, times_inverse_root
from bandit.models.plans import serve_greedily
from bandit.models.warm_up import DesignedWarmUp
from bandit.policies.base import SHARE_SAMPLE, LinearOptions, Policy, SessionTraits
from solvers.numerics.arrays import Floats, Ints, squared_norms

_BURST_WORK = 20_000_000  # past this, a burst's pulls are given out several at a time
_STEP_OVERHEAD = 20_000
_TIE = 1e-9


class LinUcbOptions(LinearOptions):
    """LinUCB: serves the arm whose predicted reward plus `beta` standard errors is highest.

    It is deterministic.
    """

    type: Literal["linucb"] = "linucb"
    beta: Annotated[float, Field(strict=True, ge=0, le=1e6)] | Literal["theory"] | None = None
    """The width in units of σ: 3 by default, or 1 with context or candidates. `theory` is the
    radius that holds with chance 1 − `delta`, and explores much more."""
    delta: ErrorLevel | None = None
    """The error level of `"beta": "theory"`. It defaults to the session's `alpha`."""
    half_life: HalfLife | None = None
    """Discounts old rewards: a reward's weight halves after this many further decisions."""

    def check(self, traits: SessionTraits) -> None:
        super().check(traits)
        if self.beta != "theory":
            if self.delta is not None:
                raise refusal('policy.delta is used by linucb only with "beta": "theory".')
            return
        if not traits.has_plain_vectors or self.half_life:
            raise refusal(
                'policy.beta "theory" holds neither with context nor with half_life, and needs '
                "arms that are fixed vectors."
            )
        self.require_fixed_sigma(traits, 'policy.beta "theory"')


class LinUcb(Policy[LinUcbOptions, LinearModel]):
    """LinUCB: serves the arm with the highest upper confidence bound under a linear model.

    Pulls that still wait for their rewards narrow the bounds too.
    """

    options_model = LinUcbOptions

    def new_model(self) -> LinearModel:
        is_exact, is_plain = self.options.beta == "theory", self.traits.has_plain_vectors
        warm_up = DesignedWarmUp(self.evidence, is_exact) if is_plain else None
        return LinearModel(self.evidence, self.traits.context_size, warm_up)

    def select(
        self, rng: np.random.Generator, count: int, allowed: Ints, visit: Visit | None
    ) -> Draw:
        return Draw(self._serve(count, allowed, visit) or self.model.explore(allowed), count)

    def _serve(self, count: int, allowed: Ints, visit: Visit | None) -> list[int] | None:
        if (forecast := self.model.predict(allowed, visit)) is None:
            return None
        pending, radius = self.model.pending_pulls(allowed, visit), self._radius(forecast)
        if self.model.warm_up:
            pulls = (self.evidence.tally.count + self.arms.pending)[allowed]
            return list(
                allowed[_correlated_burst(forecast, radius, pending, pulls, count)].tolist()
            )
        means, counts = forecast.means.tolist(), forecast.counts.tolist()
        widths = (radius * np.sqrt(forecast.variances)).tolist()
        worths = (forecast.counts + self.model.prior_worth).tolist()

        def index(place: int, made: float) -> float:
            """Return an arm's upper confidence bound, narrowed for pulls that await rewards."""
            growth = max(made - counts[place], 0.0) / worths[place]
            return float(means[place] + widths[place] / math.sqrt(1 + growth))

        return serve_greedily(index, allowed, forecast.counts + pending, count)

    def shares(self, rng: np.random.Generator) -> Propensities:
        if split := self.model.shares():
            return split
        served = self._serve(SHARE_SAMPLE, self.arms.live, None)
        return Propensities.of_served(served) if served else self.model.explore(self.arms.live)

    def _radius(self, forecast: Forecast) -> float:
        beta, warm_up = self.options.beta, self.model.warm_up
        if beta is None:
            beta = 3.0 if warm_up else 1.0
        if beta != "theory":
            return beta * forecast.sigma
        sigma = self.traits.family.fixed_sigma
        assert sigma is not None and warm_up and forecast.shared is not None
        confidence = 2 * math.log(2 / (self.options.delta or self.traits.alpha))
        terms = (forecast.shared.shape[1], confidence, confidence + warm_up.log_growth())
        return sigma * sum(map(math.sqrt, terms))


def _correlated_burst(
    forecast: Forecast, radius: float, pending: Floats, pulls: Floats, count: int
) -> list[int]:
    """Choose `count` arms in turn by upper confidence bound, and return their positions.

    Each choice counts as a pending pull, which narrows the bounds of all similar arms.
    """
    means, own, factors = forecast[:3]
    assert factors is not None
    covariance, own = np.eye(factors.shape[1]), own / (1 + own * pending)
    if len(waiting := pending.nonzero()[0]):
        rows = factors[waiting]
        factors = times_inverse_root(factors, covariance + (rows.T * pending[waiting]) @ rows)
    variances = squared_norms(factors)
    stride = math.ceil(count * (factors.size + _STEP_OVERHEAD) / _BURST_WORK)
    places: list[int] = []
    while True:
        widths = radius * np.sqrt(variances + own)
        scores = means + widths
        best = scores.argmax()
        # Arms that tie but for rounding are a tie, so that the features' units cannot break it.
        tied = (scores >= scores[best] - _TIE * widths[best]).nonzero()[0]
        place = int(tied[pulls[tied].argmin()])
        places += [place] * min(stride, count - len(places))
        if len(places) == count:
            return places
        pulls[place] += stride
        own[place] /= 1 + stride * own[place]
        direction = covariance @ factors[place]
        direction /= math.sqrt(1 / stride + max(factors[place] @ direction, 0))
        covariance -= np.outer(direction, direction)
        variances = np.maximum(variances - (factors @ direction) ** 2, 0)
