"""One θ shared by all arms, each of which is a vector.

V and b are rebuilt from each arm's count and sum, so no error builds up however long it runs.
"""

import math
from typing import NamedTuple

import numpy as np

from bandit.arms.choice import Propensities
from bandit.inference.evidence import Evidence
from bandit.inference.stages import ModelEstimates, WarmUp
from bandit.models.base import Draw
from bandit.models.linear import Forecast, LinearModel, inverse_root_of_gram, least_squares
from bandit.models.plans import PlanRequest, PullPlan, serve_plan
from bandit.records import Stored
from bandit.rewards.totals import ROUNDING_VARIANCE
from solvers.numerics.arrays import Flags, Floats, Ints
from solvers.numerics.span import find_span

_PATIENCE = 10  # times the warm-up's size, after which arms that are never eligible hold nothing up


class _Space(NamedTuple):
    coordinates: Floats  # in which V₀ is the identity; zeros for an arm outside the span
    inside: Flags


class _Solution(NamedTuple):
    counts: Floats
    factors: Floats
    means: Floats


class VectorModel(LinearModel):
    """Warms up on the G-optimal design, whose pulls V₀ take the place of a ridge."""

    design: Stored[Floats | None]
    warm_up: Stored[Floats]  # each arm's planned pulls

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self.design = None
        self.warm_up = np.zeros(len(self.arms))
        self._request: PlanRequest | None = None
        self._space: _Space | None = None
        self._fit: tuple[_Solution, float] | None = None
        self._fitted_at = -1.0

    def plan_request(self) -> PlanRequest | None:
        if self.design is not None:
            return None
        if self._request is None and self.arms.vectors[self.arms.live].any():
            self._request = PlanRequest(self.arms.vectors[self.arms.live])
        return self._request

    def install_plan(self, plan: PullPlan) -> None:
        self.design = np.zeros(len(self.arms))
        self.design[self.arms.live] = plan.weights
        rank = find_span(self.arms.vectors[self.design > 0]).rank
        # A weight of 1/d found as a hair more must not earn a third pull.
        self.warm_up = np.ceil(2 * rank * self.design * (1 - 1e-3))
        self._forget_fit()

    def arms_changed(self, arm: int) -> None:
        grown = (0, len(self.arms) - len(self.warm_up))
        self.warm_up = np.pad(self.warm_up, grown)
        self._forget_fit()
        if self.design is None:
            return
        self.design = np.pad(self.design, grown)
        if self.arms.active[arm]:
            span = find_span(self.arms.vectors[self.design > 0])
            still_serves = span.contains(self.arms.vectors[[arm]])[0]
            self.warm_up[arm] = max(self.warm_up[arm], 1)
        else:
            still_serves = self.evidence.tally.count[arm] >= self.warm_up[arm]
        if not still_serves:
            self.design = None

    def _forget_fit(self) -> None:
        self._request = self._space = self._fit = None
        self._fitted_at = -1.0

    def planned_pulls(self, count: int, allowed: Ints) -> Draw:
        made = self.evidence.tally.count + self.arms.pending
        return Draw.of(serve_plan(self.warm_up, made, allowed, count))

    def stage(self) -> WarmUp | None:
        return None if self._fitted() else WarmUp()

    def explore(self, allowed: Ints) -> Propensities:
        weights = None if self.design is None else self.design[allowed]
        usable = weights is not None and allowed is self.arms.live and weights.any()
        return Propensities.over(allowed, weights if usable else None)

    def shares(self) -> Propensities | None:
        return None if self._fitted() else self.explore(self.arms.live)

    def predict(self, allowed: Ints, context: Floats | None, pending: bool) -> Forecast | None:
        if (fitted := self._fitted()) is None:
            return None
        (counts, factors, means), sigma = fitted
        if pending and np.count_nonzero(self.arms.pending):
            factors = self._factors(counts + self.arms.pending)
        return Forecast(self.evidence.sign * means[allowed], factors[allowed], sigma)

    def log_growth(self) -> float:
        """log(det V / det V₀), over the counted pulls."""
        counts = np.maximum(self.evidence.tally.count, self.warm_up)
        return max(float(np.linalg.slogdet(self._gram(counts))[1]), 0.0)

    def estimates(self) -> ModelEstimates:
        return least_squares(self.evidence)

    def _fitted(self) -> tuple[_Solution, float] | None:
        if self._fitted_at != self.evidence.updates:
            self._fit = self._refit() if self._is_warm() else None
            self._fitted_at = self.evidence.updates
        return self._fit

    def _is_warm(self) -> bool:
        counts = self.evidence.tally.count
        return self.design is not None and (
            not np.count_nonzero((counts < self.warm_up) & self.arms.active)
            or bool(counts.sum() >= _PATIENCE * self.warm_up.sum())
        )

    def _refit(self) -> tuple[_Solution, float] | None:
        tally, family = self.evidence.tally, self.family
        solution = self._solve(*self.evidence.raw_means())
        if family.sigma:
            return solution, family.sigma
        all_time = self._solve(tally.count, tally.means(0.0)) if self.evidence.recent else solution
        sigma = self._residual_sigma(all_time.means) or family.fixed_sigma
        return (solution, sigma) if sigma else None

    def _solve(self, counts: Floats, means: Floats) -> _Solution:
        totals = counts * means
        shortfall = np.maximum(self.warm_up - counts, 0)
        if np.count_nonzero(shortfall):
            # Warm-up pulls that have faded, or could not be made, stand at the long-run mean.
            tally = self.evidence.tally
            overall = tally.total.sum() / max(tally.count.sum(), 1)
            counts, totals = counts + shortfall, totals + shortfall * tally.means(overall)
        factors = self._factors(counts)
        return _Solution(counts, factors, factors @ (totals @ factors))

    def _residual_sigma(self, predicted: Floats) -> float:
        tally, (coordinates, inside) = self.evidence.tally, self._spanned()
        counts, means = tally.count * inside, tally.total / np.maximum(tally.count, 1)
        freedom = counts.sum() - coordinates.shape[1]
        residual = tally.scatter @ inside + counts @ (means - predicted) ** 2
        if freedom <= 0:
            return 0.0
        if residual <= ROUNDING_VARIANCE * (counts @ means**2):
            return tally.spread()  # the fit is perfect, and must not wait for noise
        return math.sqrt(residual / freedom)

    def _gram(self, counts: Floats) -> Floats:
        pulled = counts.nonzero()[0]
        rows = self._spanned().coordinates[pulled]
        gram: Floats = (rows.T * counts[pulled]) @ rows
        return gram

    def _factors(self, counts: Floats) -> Floats:
        return self._spanned().coordinates @ inverse_root_of_gram(self._gram(counts))

    def _spanned(self) -> _Space:
        if self._space is None:
            vectors, planned = self.arms.vectors, self.warm_up > 0
            span = find_span(vectors[planned] * np.sqrt(self.warm_up[planned, None]))
            inside = self.arms.active | span.contains(vectors)
            coordinates = span.coordinates(vectors) * inside[:, None] / math.sqrt(planned.sum())
            self._space = _Space(coordinates, inside)
        return self._space
