"""Weighted least squares, on whatever the rows span."""

import math

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats, Ints, Numbers, row_blocks, squared_norms
from solvers.numerics.linalg import inverse_root
from solvers.numerics.span import find_span


class Regressors:
    """Weighted rows in raw units, and what V = Σ weight · xxᵀ says of predictions on their span."""

    def __init__(self, rows: Numbers, weights: Floats, field: str = "arms") -> None:
        self._span = find_span(rows, field)
        self.rank = self._span.rank
        self.basis: Floats = self._span.coordinates(rows)
        """Orthonormal columns that span those of the weighted rows."""
        self.basis *= np.sqrt(weights)[:, None]
        self._whitener = inverse_root(self.basis)
        for block in row_blocks(self.basis):
            self.basis[block] = self.basis[block] @ self._whitener

    def variances(self, vectors: Numbers) -> Floats:
        """xᵀV⁻¹x for each row, and NaN for a row outside the span."""
        blocks = [squared_norms(self.whiten(vectors[block])) for block in row_blocks(vectors)]
        return np.concatenate(blocks)

    def estimable(self, contrasts: Floats) -> Floats:
        """A basis of the combinations of these independent rows that lie in the span."""
        return self._span.combinations_inside(contrasts)

    def whiten(self, vectors: Numbers) -> Floats:
        """Rows a with aᵀa = xᵀV⁻¹x, and NaN for a row outside the span."""
        whitened = self._span.coordinates(vectors) @ self._whitener
        whitened[~self._span.contains(vectors)] = np.nan
        return whitened


class Fit(Regressors):
    """The fit of `rewards` to `rows`, one row for each observation, of these noise variances."""

    def __init__(self, rows: Numbers, rewards: Floats, variances: Floats | None = None) -> None:
        weights = np.ones(len(rows)) if variances is None else 1 / variances
        super().__init__(rows, weights, "observations")
        weighted = rewards * np.sqrt(weights)
        self.scores = self.basis.T @ weighted
        self.degrees_of_freedom = len(rows) - self.rank
        self.weighted_residuals: Floats = weighted - self.basis @ self.scores
        self.residual = math.hypot(*self.weighted_residuals.tolist())
        """The root of the weighted sum of squares."""

        root = self._span.transform @ self._whitener
        if self.rank < rows.shape[1]:
            axes, _ = np.linalg.qr(self._span.inverse.T)
            root = axes @ (axes.T @ root)
        self.covariance_root: Floats = root
        """W with WWᵀ = V⁻¹, or its pseudo-inverse: the covariance of `theta` when σ is 1."""
        self.theta: Floats = root @ self.scores
        """Of all the solutions, the shortest."""
        if not (np.isfinite(self.theta).all() and np.isfinite(np.vdot(root, root))):
            raise InvalidProblem("observations: the estimates overflow; use other units.")

    @property
    def residual_sigma(self) -> float | None:
        degrees = self.degrees_of_freedom
        return self.residual / math.sqrt(degrees) if degrees else None

    def determined_columns(self) -> Ints:
        """The coefficients that may be estimable on their own; no other is."""
        span = self._span
        return np.flatnonzero(span.column_scales)[squared_norms(span.directions) > 0.999]

    def means(self, vectors: Numbers) -> Floats:
        """⟨x, θ̂⟩ for each row, and NaN for a row outside the span."""
        if self.rank == len(self.theta) and not self._span.is_delicate:
            return np.asarray(vectors @ self.theta)
        blocks = [self.whiten(vectors[block]) @ self.scores for block in row_blocks(vectors)]
        return np.concatenate(blocks)
