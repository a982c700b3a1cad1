"""Measures how much the two-factor interactions that a model omits would bias its main effects."""

import numpy as np

from solvers.numerics.arrays import Floats
from solvers.space.factors import Values
from solvers.space.model_matrix import Model

_MOST_WORK = 2e10


class Aliasing:
    """Measures how much omitted two-factor interactions would bias a design's main effects.

    The measure is the largest absolute entry, in a main effect's row, of the alias matrix
    (X₁ᵀX₁)⁻¹X₁ᵀX₂. X₁ is the model matrix, and X₂ has the omitted interactions.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._mains = model, Model("linear", model.factors)
        self._rows = np.flatnonzero(model.degrees == 1)
        owners = self._mains.first_factors[1:]
        has_pair = np.eye(len(model.factors), dtype=bool)
        for term in model.terms:
            if sum(term) == 2 and max(term) == 1:
                has_pair[np.ix_(*[np.flatnonzero(term)] * 2)] = True
        self._is_omitted = ~has_pair[np.ix_(owners, owners)]

    def of(self, values: Values, pulls: Floats) -> float | None:
        """Return the worst aliasing of a main effect, for these settings and numbers of runs.

        Return None if computing it would take more than about a second.
        """
        if not self._is_omitted.any():
            return 0.0
        if len(self._rows) * self._is_omitted.size * len(values) > _MOST_WORK:
            return None
        mains, roots = self._mains.rows(values)[:, 1:], np.sqrt(pulls)
        estimators = np.linalg.pinv(self._model.rows(values) * roots[:, None])[self._rows] * roots
        biases = (((mains * row[:, None]).T @ mains)[self._is_omitted] for row in estimators)
        return round(max((float(np.abs(bias).max()) for bias in biases), default=0.0), 12)
