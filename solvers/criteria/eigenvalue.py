"""E-optimality: maximise the smallest eigenvalue of the information matrix."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import blas

from solvers.criteria.base import ConicModel, WorstCaseCriterion
from solvers.criteria.local_model import Expansion, LocalModel
from solvers.criteria.trace import AOptimality
from solvers.numerics.arrays import Floats, squared_norms
from solvers.numerics.linalg import semidefinite_root, smallest_eigenvalue, upper_gram

if TYPE_CHECKING:
    import cvxpy as cp


class EOptimality(WorstCaseCriterion):
    """E-optimality, which maximises the smallest eigenvalue of the information matrix.

    The eigenvalue is taken in the arms' original units, not in the solver's whitened coordinates.
    """

    name = "E"
    summary = "the smallest variance in the worst direction: minimises M⁻¹'s largest eigenvalue"

    def guide(self) -> AOptimality:
        return self._total_variance

    @property
    def eigenvalue_axes(self) -> Floats:
        return self._total_variance.loadings

    def score_of_root(self, root: Floats) -> float:
        spread = root.T @ self._total_variance.loadings
        return 1 / float(np.linalg.eigvalsh(spread.T @ spread)[-1])

    def value(self, score: float) -> float:
        return self._total_variance.value(score)

    def local_model(self, looseness: float) -> LocalModel:
        return _EigenvalueModel(self._total_variance.loadings, looseness)

    def conic_model(self, matrix: "cp.Expression", root: Floats) -> ConicModel:
        import cvxpy as cp

        axes = self._total_variance.loadings
        spread = root.T @ axes
        spread /= np.linalg.norm(spread, 2)
        level = cp.Variable()
        dominates = matrix - level * (spread @ spread.T) >> 0
        return ConicModel(
            cp.Maximize(level),
            [dominates],
            lambda: _as_dual(root @ semidefinite_root(np.array(dominates.dual_value)), axes),
        )

    def mean_spread(self, root: Floats) -> Floats:
        spread = root.T @ self._total_variance.loadings
        variances, axes = np.linalg.eigh(spread.T @ spread)
        return np.asarray(spread @ axes * (variances / variances[-1]))

    def scores_after(self, root: Floats, gain: Floats, loss: Floats) -> Floats:
        spread = root.T @ self._total_variance.loadings
        gain, loss = gain @ spread, loss @ spread
        change = loss[:, :, None] * loss[:, None, :] - gain[:, :, None] * gain[:, None, :]
        return np.asarray(1 / np.linalg.eigvalsh(spread.T @ spread + change)[:, -1])

    @cached_property
    def _total_variance(self) -> AOptimality:
        return AOptimality(self.arms)


def _as_dual(factor: Floats, axes: Floats) -> Floats:
    dual: Floats = factor / np.linalg.norm(factor.T @ axes)
    return dual


class _EigenvalueModel(LocalModel):
    """The interior-point model of E-optimality, with the HKM direction of semidefinite programs.

    It maximises t subject to S = M − t·KKᵀ ⪰ 0, whose multiplier is Z.

    Each step is worked out in a basis where S = I and KKᵀ is diagonal. Z is near a multiple of I
    there, so it keeps its digits as both approach singular matrices.
    """

    def __init__(self, axes: Floats, looseness: float) -> None:
        self._axes = axes
        self._looseness = looseness
        self.pairs = len(axes)
        self._factor: Floats | None = None  # of Z, in the pool's coordinates

    def expand(self, rows: Floats, root: Floats) -> Expansion:
        rotation, singular, _ = np.linalg.svd(root.T @ self._axes)
        score = 1 / float(singular[0]) ** 2
        if self._factor is None:
            self._level, self._unit = score / (1 + self._looseness), score
        slack = 1 - self._level * singular**2
        if slack[0] <= 0:
            raise np.linalg.LinAlgError("Rounding has used up the slack.")
        self._basis = root @ rotation / np.sqrt(slack)
        self._load = singular**2 / slack  # the diagonal of KKᵀ
        if self._factor is None:
            self._factor = self._basis / np.sqrt(self._load.sum() * self._unit)
        self._root = np.linalg.solve(self._basis, self._factor)
        self._multiplier = self._root @ self._root.T
        self._step = (np.zeros_like(root), np.zeros_like(root), 0.0)

        self._rows = rows @ self._basis
        self._gains = self._rows @ self._root
        self.prices = squared_norms(self._gains)
        unit = 1 / float(self._multiplier.diagonal() @ self._load)
        return Expansion(score, self._factor * np.sqrt(unit), self.prices, unit)

    def curvature(self) -> Floats:
        self._coupling = np.einsum(
            "ij,ij->i", self._rows @ self._multiplier, self._rows * self._load
        )
        self._level_curvature = float(self._multiplier.diagonal() @ self._load**2)
        self._inverse_root = np.linalg.inv(self._root)
        hessian = upper_gram(self._rows)
        hessian *= upper_gram(self._gains)
        # Eliminating t cancels large terms, so allow for what that rounds away.
        rounding = 1e-15 * hessian.diagonal()
        blas.dsyr(-1 / self._level_curvature, self._coupling, lower=1, a=hessian.T, overwrite_a=1)
        np.fill_diagonal(hessian, hessian.diagonal() + rounding)
        return hessian

    def aim(self, target: float, corrected: bool) -> Floats:
        self._centred = target * np.eye(self.pairs)
        if corrected:
            self._centred -= _symmetric(self._step[0] @ self._step[1])
        self._rise = (
            1 / self._unit - self._centred.diagonal() @ self._load
        ) / self._level_curvature
        prices: Floats = np.einsum("ij,ij->i", self._rows @ self._centred, self._rows)
        prices += self._rise * self._coupling
        return prices

    def follow(self, step: Floats) -> float:
        level = float(self._rise + self._coupling @ step / self._level_curvature)
        slack = (self._rows.T * step) @ self._rows - np.diag(level * self._load)
        multiplier = self._centred - self._multiplier - _symmetric(self._multiplier @ slack)
        self._step = (slack, multiplier, level)
        relative = self._inverse_root @ multiplier @ self._inverse_root.T
        fastest = -min(smallest_eigenvalue(slack), smallest_eigenvalue(relative))
        return 1 / fastest if fastest > 0 else np.inf

    def complementarity(self, length: float) -> float:
        slack, multiplier, _ = self._step
        moved = self._multiplier + length * multiplier
        return float(moved.trace() + length * np.vdot(moved, slack))

    def advance(self, length: float) -> None:
        _, multiplier, level = self._step
        self._level += length * level
        self._factor = self._basis @ np.linalg.cholesky(self._multiplier + length * multiplier)

    def trusted_length(self, step: Floats) -> float:
        return np.inf  # S is linear in the weights


def _symmetric(matrix: Floats) -> Floats:
    return (matrix + matrix.T) / 2
