"""Weighted least squares that also works when the regressors are not of full rank."""

import math

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats, Ints, Numbers, row_blocks, squared_norms
from solvers.numerics.linalg import inverse_root
from solvers.numerics.span import find_span


class Regressors:
    """A weighted regression's design matrix, factorised to give the variances of predictions.

    The rows are in raw units, and V = Σ weight · xxᵀ is their information matrix. Only predictions
    in the rows' span can be estimated.
    """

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
        """Return the prediction variance xᵀV⁻¹x at each vector x, in units of the noise variance.

        V is the information matrix. A vector outside the regressors' span gets NaN.
        """
        blocks = [squared_norms(self.whiten(vectors[block])) for block in row_blocks(vectors)]
        return np.concatenate(blocks)

    def estimable(self, contrasts: Floats) -> Floats:
        """Return a basis of the estimable combinations of some linearly independent contrasts."""
        return self._span.combinations_inside(contrasts)

    def whiten(self, vectors: Numbers) -> Floats:
        """Transform vectors so that their inner products are the covariances of their predictions.

        The noise variance is taken as 1. A vector outside the regressors' span becomes NaN.
        """
        whitened = self._span.coordinates(vectors) @ self._whitener
        whitened[~self._span.contains(vectors)] = np.nan
        return whitened


class Fit(Regressors):
    """A weighted least-squares fit of `rewards` on `rows`, with one row for each observation.

    Each observation's weight is one over its entry in `variances`.
    """

    def __init__(self, rows: Numbers, rewards: Floats, variances: Floats | None = None) -> None:
        weights = np.ones(len(rows)) if variances is None else 1 / variances
        super().__init__(rows, weights, "observations")
        weighted = rewards * np.sqrt(weights)
        self.scores = self.basis.T @ weighted
        self.degrees_of_freedom = len(rows) - self.rank
        self.weighted_residuals: Floats = weighted - self.basis @ self.scores
        self.residual = math.hypot(*self.weighted_residuals.tolist())
        """The square root of the weighted residual sum of squares."""

        root = self._span.transform @ self._whitener
        if self.rank < rows.shape[1]:
            axes, _ = np.linalg.qr(self._span.inverse.T)
            root = axes @ (axes.T @ root)
        self.covariance_root: Floats = root
        """W with WWᵀ = V⁻¹, or its pseudo-inverse: the covariance of `theta` when σ is 1."""
        self.theta: Floats = root @ self.scores
        """The estimated coefficients. If they are not unique, the solution of least norm."""
        if not (np.isfinite(self.theta).all() and np.isfinite(np.vdot(root, root))):
            raise InvalidProblem("observations: the estimates overflow; use other units.")

    @property
    def residual_sigma(self) -> float | None:
        """The noise's standard deviation, from the residuals; None with no degrees of freedom."""
        degrees = self.degrees_of_freedom
        return self.residual / math.sqrt(degrees) if degrees else None

    def determined_columns(self) -> Ints:
        """Return the indices of the coefficients that might be estimable on their own.

        This is a quick screen: a coefficient that is left out is certainly not estimable.
        """
        span = self._span
        return np.flatnonzero(span.column_scales)[squared_norms(span.directions) > 0.999]

    def means(self, vectors: Numbers) -> Floats:
        """Return the fitted mean at each vector, or NaN where it cannot be estimated."""
        if self.rank == len(self.theta) and not self._span.is_ill_conditioned:
            return np.asarray(vectors @ self.theta)
        blocks = [self.whiten(vectors[block]) @ self.scores for block in row_blocks(vectors)]
        return np.concatenate(blocks)
