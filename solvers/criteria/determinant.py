"""D-optimality: maximise the determinant of the information matrix."""

from typing import TYPE_CHECKING

import numpy as np

from solvers.criteria.base import ConicModel, SmoothCriterion
from solvers.criteria.local_model import Expansion, LocalModel
from solvers.numerics.arrays import Floats, squared_norms
from solvers.numerics.linalg import log_determinant, semidefinite_root, upper_gram

if TYPE_CHECKING:
    import cvxpy as cp


class DOptimality(SmoothCriterion):
    """D-optimality, which maximises the determinant of the information matrix M.

    The score is (det M)^(1/d), where d is the rank.
    """

    name = "D"
    summary = "the smallest confidence ellipsoid for the coefficients: maximises log det M"
    step_power = 1.0

    def score_of_root(self, root: Floats) -> float:
        return _score(root)

    def value(self, score: float) -> float:
        span = self.arms.span
        return float(span.rank * np.log(score) - 2 * log_determinant(span.orthonormal_axes))

    def sensitivity_bound(self, score: float) -> float:
        """Return the rank, which no arm's scaled prediction variance exceeds at a D-optimum."""
        return self.arms.span.rank

    def gradient(self, root: Floats) -> Floats:
        return _as_dual(root, _score(root))

    def local_model(self, looseness: float) -> LocalModel:
        return _DeterminantModel()

    def conic_model(self, matrix: "cp.Expression", root: Floats) -> ConicModel:
        import cvxpy as cp

        return ConicModel(
            cp.Maximize(cp.log_det(matrix)),
            [],
            lambda: self.gradient(root @ semidefinite_root(np.linalg.pinv(np.array(matrix.value)))),
        )


def _score(root: Floats) -> float:
    return float(np.exp(-2 * log_determinant(root) / len(root)))


def _as_dual(root: Floats, score: float) -> Floats:
    dual: Floats = root * np.sqrt(score / len(root))
    return dual


class _DeterminantModel(LocalModel):
    def expand(self, rows: Floats, root: Floats) -> Expansion:
        self.whitened = rows @ root
        self.prices = squared_norms(self.whitened) / len(root)
        score = _score(root)
        return Expansion(score, _as_dual(root, score), self.prices, score)

    def curvature(self) -> Floats:
        kernel = upper_gram(self.whitened * self.whitened.shape[1] ** -0.25)
        return np.square(kernel, out=kernel)
