"""A-, I- and c-optimality, which each minimise a sum of variances.

The sum is tr(KᵀM⁻K), where M is the information matrix. They differ only in the matrix K.
"""

from abc import abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from solvers.criteria.base import ConicModel, SmoothCriterion
from solvers.criteria.local_model import Expansion, LocalModel
from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats, squared_norms
from solvers.numerics.linalg import semidefinite_root, upper_gram
from solvers.numerics.vectors import Vectors

if TYPE_CHECKING:
    import cvxpy as cp


class TraceCriterion(SmoothCriterion):
    """A criterion that minimises the total variance of some combinations of the coefficients.

    The score is 1 / tr(KᵀM⁻K), where M is the information matrix, and K is `combinations()` scaled
    to norm 1.
    """

    step_power = 0.5

    @abstractmethod
    def combinations(self) -> Floats:
        """Return the combinations of coefficients whose variances are added up, one per column.

        They are in the whitened coordinates of the arms' span.
        """

    @cached_property
    def _size(self) -> float:
        return float(np.linalg.norm(self.combinations()))

    @cached_property
    def loadings(self) -> Floats:
        """The combinations of coefficients whose variances are added up, scaled to a norm of 1."""
        return self.combinations() / self._size

    def score_of_root(self, root: Floats) -> float:
        spread = root.T @ self.loadings
        return 1 / float(np.vdot(spread, spread))

    def value(self, score: float) -> float:
        return self._size**2 / score

    def gradient(self, root: Floats) -> Floats:
        spread = root.T @ self.loadings
        dual: Floats = root @ spread / np.vdot(spread, spread)
        return dual

    @property
    def variance_loadings(self) -> Floats:
        return self.loadings

    def local_model(self, looseness: float) -> LocalModel:
        return _TraceModel(self.loadings)

    def conic_model(self, matrix: "cp.Expression", root: Floats) -> ConicModel:
        import cvxpy as cp

        spread = root.T @ self.loadings
        covariance, inverts = covariance_bound(matrix, spread / np.linalg.norm(spread))
        return ConicModel(
            cp.Minimize(cp.trace(covariance)),
            [inverts],
            lambda: dual_from_bound(inverts, root, self.loadings),
        )


class AOptimality(TraceCriterion):
    """A-optimality, which minimises the sum of the variances of the coefficients."""

    name = "A"
    summary = "the smallest total variance of the coefficients: minimises tr M⁻¹"

    def combinations(self) -> Floats:
        return self.arms.span.axes(self.arms.coefficient_scale)


class IOptimality(TraceCriterion):
    """I-optimality, which minimises the mean prediction variance at the targets, or the arms."""

    name = "I"
    summary = "the smallest mean variance of the predictions at the targets (default: the arms)"
    takes_targets = True

    def combinations(self) -> Floats:
        return self.targets.moment_root


class COptimality(IOptimality):
    """c-optimality, which minimises the variance of the prediction at a single target."""

    name = "c"
    summary = "the smallest variance of the prediction at one target: minimises cᵀM⁻c"

    def __init__(self, arms: Vectors, targets: Vectors | None = None) -> None:
        if not self.accepts(targets):
            count = 0 if targets is None else len(targets)
            raise InvalidProblem(
                f"targets must hold exactly one vector for criterion c, not {count}; "
                "criteria I and G take several."
            )
        super().__init__(arms, targets)

    @classmethod
    def accepts(cls, targets: Vectors | None) -> bool:
        return targets is not None and len(targets) == 1


def covariance_bound(
    matrix: "cp.Expression", columns: Floats
) -> "tuple[cp.Variable, cp.Constraint]":
    """Return a CVXPY variable U, and a constraint that makes it bound a covariance from above.

    The constraint is U ⪰ columnsᵀ matrix⁻ columns, written as a Schur complement.
    """
    import cvxpy as cp

    covariance = cp.Variable((columns.shape[1],) * 2, symmetric=True)
    return covariance, cp.bmat([[matrix, columns], [columns.T, covariance]]) >> 0


def dual_from_bound(inverts: "cp.Constraint", root: Floats, loadings: Floats) -> Floats:
    """Read from a solved CVXPY problem a matrix F that bounds a sum-of-variances criterion.

    Every information matrix M then has the score 1 / tr(KᵀM⁻K) ≤ tr(FᵀMF), by Cauchy–Schwarz, where
    K is `loadings`. `inverts` is the constraint that `covariance_bound` returned.
    """
    factor = root @ semidefinite_root(np.array(inverts.dual_value)[: len(root), : len(root)])
    dual: Floats = factor / np.linalg.norm(factor.T @ loadings, "nuc")
    return dual


def trace_curvature(whitened: Floats, gains: Floats) -> Floats:
    """Return the Hessian of a sum of variances, tr(KᵀM⁻¹K), with respect to the arms' weights.

    `whitened` has the arms' rows in coordinates where the information matrix M is the identity, and
    `gains` is rows·M⁻¹K. Only the upper triangle is filled in.
    """
    hessian = upper_gram(whitened)
    hessian *= upper_gram(gains * np.sqrt(2))
    return hessian


class _TraceModel(LocalModel):
    def __init__(self, loadings: Floats) -> None:
        self._loadings = loadings

    def expand(self, rows: Floats, root: Floats) -> Expansion:
        spread = root.T @ self._loadings
        score = 1 / float(np.vdot(spread, spread))
        self.whitened = rows @ root
        self._gains = self.whitened @ (spread * np.sqrt(score))
        self.prices = squared_norms(self._gains)
        return Expansion(score, root @ spread * score, self.prices, score)

    def curvature(self) -> Floats:
        return trace_curvature(self.whitened, self._gains)
