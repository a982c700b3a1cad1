"""A fitted model's means, on the response's own scale."""

import numpy as np

from solvers.analysis.families import DISTRIBUTIONS
from solvers.analysis.fitted import Contrasts, Fitted
from solvers.analysis.intervals import simultaneous_multiplier
from solvers.numerics.arrays import Floats, Ints
from solvers.space.factors import Values
from solvers.space.nonlinear import Family, NonlinearModel
from solvers.space.pool import Pool


class Predictor:
    """A formula's intervals are made on the link's scale; a mean's by the delta method."""

    def __init__(self, fitted: Fitted, pool: Pool, family: Family, delta: float) -> None:
        self._fitted, self._pool, self._delta = fitted, pool, delta
        self._family = DISTRIBUTIONS[family]
        model = pool.factorial.model if pool.factorial else None
        self._curve = model.expression if isinstance(model, NonlinearModel) else None
        self._width = pool.vectors.shape[1]

    def means(self, values: Values) -> Floats:
        if self._curve is not None:
            return self._curve.at(values, self._fitted.fit.theta[: self._width])[0]
        rows = self._pool.need_factors("settings").model.rows(values)
        return self._family.mean(self._fitted.means(rows))

    def arm_means(self) -> Floats:
        if self._curve is not None:
            return self.means(self._pool.need_factors("mean").candidates.values(slice(None)))
        return self._family.mean(self._fitted.means(self._pool.vectors))

    def intervals(self, values: Values, count: float) -> Floats:
        """A row of mean, lower and upper for each. They hold together with `count` in all."""
        if self._curve is None:
            return self._linked(self._pool.need_factors("settings").model.rows(values), count)
        means, gradients = self._curve.at(values, self._fitted.fit.theta[: self._width])
        widths = self.half_widths(self._fitted.contrasts(gradients), count)
        ends = np.column_stack([means, means - widths, means + widths])
        return np.asarray(np.clip(ends, *self._family.limits))

    def arm_intervals(self, arms: Ints, count: float) -> Floats:
        if self._curve is not None:
            return self.intervals(self._pool.need_factors("mean").candidates.values(arms), count)
        return self._linked(self._pool.vectors[arms], count)

    def half_widths(self, found: Contrasts, count: float) -> Floats:
        rank = min(self._fitted.fit.rank, self._width)
        return found.errors * simultaneous_multiplier(count, rank, self._delta, found.degrees)

    def _linked(self, rows: Floats, count: float) -> Floats:
        found = self._fitted.contrasts(rows)
        middles, widths = found.estimates, self.half_widths(found, count)
        return self._family.mean(np.column_stack([middles, middles - widths, middles + widths]))
