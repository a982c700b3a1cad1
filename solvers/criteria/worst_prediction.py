"""G-optimality: minimise the largest variance of a prediction."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from solvers.criteria.base import ConicModel, Criterion, SmoothCriterion, WorstCaseCriterion
from solvers.criteria.determinant import DOptimality
from solvers.criteria.local_model import Expansion, LocalModel, MinimaxModel
from solvers.criteria.trace import IOptimality, covariance_bound, dual_from_bound, trace_curvature
from solvers.numerics.arrays import Floats, Ints, assorted, largest, squared_norms, union
from solvers.numerics.design_space import DesignSpace
from solvers.numerics.information import Information
from solvers.numerics.linalg import qr_triangle, spanning_rows
from solvers.numerics.vectors import Vectors

if TYPE_CHECKING:
    import cvxpy as cp

_FEW_TARGETS = 300  # so many are cheaper to carry along than to choose among


class GOptimality(WorstCaseCriterion):
    """G-optimality, which minimises the largest prediction variance at the targets, or the arms.

    The score is 1 / max zᵀM⁻z over the targets z, where M is the information matrix.
    """

    name = "G"
    summary = "the smallest worst variance of a prediction at the targets (default: the arms)"
    takes_targets = True

    def score_of_root(self, root: Floats) -> float:
        return 1 / self.targets.largest_form(root)

    def value(self, score: float) -> float:
        return 1 / score

    def equivalent(self, space: DesignSpace) -> Criterion:
        by_kiefer_wolfowitz = space.is_plain and self.targets is self.arms
        return DOptimality(self.arms) if by_kiefer_wolfowitz else self

    def guide(self) -> SmoothCriterion:
        if self.targets is self.arms:
            return DOptimality(self.arms)
        return IOptimality(self.arms, self.targets)

    def narrowed(self, information: Information, previous: Criterion | None) -> Criterion:
        if len(self.targets) <= _FEW_TARGETS:
            return self
        variances = self.targets.forms(information.root)
        count = max(_FEW_TARGETS // 2, 10 * information.rank)
        kept = previous.chosen if isinstance(previous, _SomeTargets) else np.arange(0)
        floor = 0.98 * variances[kept].max(initial=0)
        variances[kept] = 0
        worse = assorted(variances, count, floor)
        return _SomeTargets(self, union(kept, worse[variances[worse] >= floor]))

    def local_model(self, looseness: float) -> LocalModel:
        return _WorstPredictionModel(self._rows, looseness)

    def conic_model(self, matrix: "cp.Expression", root: Floats) -> ConicModel:
        import cvxpy as cp

        basis = np.linalg.qr(root.T @ self.directions)[0]
        targets = self._rows @ root @ basis
        targets /= np.sqrt(squared_norms(targets).max())
        covariance, inverts = covariance_bound(matrix, basis)
        worst = cp.Variable()
        products = np.einsum("ti,tj->tij", targets, targets).reshape(len(targets), -1)
        covers = products @ cp.vec(covariance, order="C") <= worst

        def read_dual() -> Floats:
            shares = np.maximum(np.array(covers.dual_value), 0)
            return dual_from_bound(inverts, root, self._rows.T * np.sqrt(shares / shares.sum()))

        return ConicModel(cp.Minimize(worst), [inverts, covers], read_dual)

    def mean_spread(self, root: Floats) -> Floats:
        targets = self._rows @ root
        variances = squared_norms(targets)
        return _mean_root(targets, (variances / variances.max()) ** 4)

    def scores_after(self, root: Floats, gain: Floats, loss: Floats) -> Floats:
        targets = self._rows @ root
        changes = np.square(loss @ targets.T) - np.square(gain @ targets.T)
        return np.asarray(1 / (squared_norms(targets) + changes).max(axis=1))

    @cached_property
    def _rows(self) -> Floats:
        return self.targets.rows(slice(None))


class _SomeTargets(GOptimality):
    """G-optimality over a subset of the targets, which is extended until it spans them all."""

    def __init__(self, whole: GOptimality, chosen: Ints) -> None:
        for _ in range(whole.directions.shape[1]):
            rows = whole.targets.rows(chosen) @ whole.directions
            _, missing = spanning_rows(rows, 1e-9 * float(np.abs(rows).max()))
            if not missing.size:
                break
            outside = whole.targets.forms(whole.directions @ missing)
            chosen = union(chosen, largest(outside, missing.shape[1]))
        super().__init__(whole.arms, Vectors(whole.targets.raw[chosen], whole.arms.span))
        self.chosen = chosen
        self.directions = whole.directions


def _mean_root(targets: Floats, shares: Floats) -> Floats:
    """Return a matrix K of few columns with KKᵀ = Σ share · zzᵀ, over the targets z."""
    return qr_triangle(targets * np.sqrt(shares)[:, None]).T


class _WorstPredictionModel(MinimaxModel):
    """The interior-point model of G-optimality. Each target's loss is its prediction variance."""

    def __init__(self, targets: Floats, looseness: float) -> None:
        super().__init__(len(targets), looseness)
        self._targets = targets

    def expand(self, rows: Floats, root: Floats) -> Expansion:
        targets = self._targets @ root
        worst = self._move_to(squared_norms(targets))
        targets /= np.sqrt(worst)
        self.whitened = rows @ root
        spread = _mean_root(targets, self._shares / self._shares.sum())
        mean = float(np.vdot(spread, spread))
        self._gains = self.whitened @ spread
        self._slopes = np.square(targets @ self.whitened.T)
        self.prices = squared_norms(self._gains)
        unit = 1 / (worst * mean**2)
        return Expansion(1 / worst, root @ spread * np.sqrt(unit), self.prices, unit)

    def _mean_curvature(self) -> Floats:
        return trace_curvature(self.whitened, self._gains)
