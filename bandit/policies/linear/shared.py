"""One θ shared by all arms, each of which is a vector.

V and b are rebuilt from each arm's count and sum, so no error builds up however long it runs.
"""

import math
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from bandit.arms.arm_set import Arms
from bandit.arms.split import Split
from bandit.arms.tally import ROUNDING_VARIANCE
from bandit.inference.progress import ModelEstimates
from bandit.policies.common.greedy import serve_plan
from bandit.policies.common.least_squares import least_squares
from bandit.policies.common.plans import Plan, PlanRequest
from bandit.policies.linear.model import Forecast, LinearModel, inverse_root_of_gram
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


class SharedModel(LinearModel):
    """Warms up on the G-optimal design, whose pulls V₀ take the place of a ridge."""

    stored: ClassVar[Mapping[str, str]] = {"design": "design", "warm_up": "warm_up"}

    def __init__(self, arms: Arms) -> None:
        self.arms = arms
        self.design: Floats | None = None
        self.warm_up: Floats = np.zeros(len(arms))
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

    def install_plan(self, plan: Plan) -> None:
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
            still_serves = self.arms.tally.count[arm] >= self.warm_up[arm]
        if not still_serves:
            self.design = None

    def _forget_fit(self) -> None:
        self._request = self._space = self._fit = None
        self._fitted_at = -1.0

    def planned_pulls(self, count: int, allowed: Ints) -> list[int]:
        return serve_plan(self.warm_up, self.arms.tally.count + self.arms.pending, allowed, count)

    def explore(self, allowed: Ints) -> Split:
        weights = None if self.design is None else self.design[allowed]
        usable = weights is not None and allowed is self.arms.live and weights.any()
        return Split.over(allowed, weights if usable else None)

    def shares(self) -> Split | None:
        return None if self._fitted() else self.explore(self.arms.live)

    def predict(self, allowed: Ints, context: Floats | None, pending: bool) -> Forecast | None:
        if (fitted := self._fitted()) is None:
            return None
        (counts, factors, means), sigma = fitted
        if pending and np.count_nonzero(self.arms.pending):
            factors = self._factors(counts + self.arms.pending)
        return Forecast(means[allowed], factors[allowed], sigma)

    def log_growth(self) -> float:
        """log(det V / det V₀), over the counted pulls."""
        counts = np.maximum(self.arms.tally.count, self.warm_up)
        return max(float(np.linalg.slogdet(self._gram(counts))[1]), 0.0)

    def estimates(self) -> ModelEstimates:
        return least_squares(self.arms)

    def _fitted(self) -> tuple[_Solution, float] | None:
        if self._fitted_at != self.arms.counted:
            self._fit = self._refit() if self._is_warm() else None
            self._fitted_at = self.arms.counted
        return self._fit

    def _is_warm(self) -> bool:
        counts = self.arms.tally.count
        return self.design is not None and (
            not np.count_nonzero((counts < self.warm_up) & self.arms.active)
            or bool(counts.sum() >= _PATIENCE * self.warm_up.sum())
        )

    def _refit(self) -> tuple[_Solution, float] | None:
        tally, family = self.arms.tally, self.arms.family
        solution = self._solve(*self.arms.remembered())
        if family.sigma:
            return solution, family.sigma
        all_time = self._solve(tally.count, tally.means(0.0)) if self.arms.recent else solution
        sigma = self._residual_sigma(all_time.means) or family.fixed_sigma
        return (solution, sigma) if sigma else None

    def _solve(self, counts: Floats, means: Floats) -> _Solution:
        totals = counts * means
        shortfall = np.maximum(self.warm_up - counts, 0)
        if np.count_nonzero(shortfall):
            # Warm-up pulls that have faded, or could not be made, stand at the long-run mean.
            tally = self.arms.tally
            overall = tally.total.sum() / max(tally.count.sum(), 1)
            counts, totals = counts + shortfall, totals + shortfall * tally.means(overall)
        factors = self._factors(counts)
        return _Solution(counts, factors, factors @ (totals @ factors))

    def _residual_sigma(self, predicted: Floats) -> float:
        tally, (coordinates, inside) = self.arms.tally, self._spanned()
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
