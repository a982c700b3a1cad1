"""G-optimality."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from solvers.criteria.base import ConicModel, Criterion, SmoothCriterion, WorstCaseCriterion
from solvers.criteria.determinant import DOptimality
from solvers.criteria.local_model import Expansion, LocalModel, longest_step
from solvers.criteria.trace import IOptimality, covariance_bound, dual_from_bound, trace_curvature
from solvers.numerics.arrays import Floats, Ints, assorted, largest, squared_norms, union
from solvers.numerics.information import Information
from solvers.numerics.linalg import compressed, spanning_rows, upper_gram
from solvers.numerics.space import DesignSpace
from solvers.numerics.vectors import Vectors

if TYPE_CHECKING:
    import cvxpy as cp

_FEW_TARGETS = 300  # so many are cheaper to carry along than to choose among


class GOptimality(WorstCaseCriterion):
    """φ = 1 / max zᵀM⁻z over the targets z."""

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
    """G over a working set of the targets, which spans all of them."""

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
    """A narrow K with KKᵀ = Σ shares · zzᵀ."""
    return compressed(targets * np.sqrt(shares)[:, None]).T


class _WorstPredictionModel(LocalModel):
    """Minimises t subject to variance + slack = t for each target, with multipliers `shares`."""

    def __init__(self, targets: Floats, looseness: float) -> None:
        self._targets = targets
        self._looseness = looseness
        self.pairs = len(targets)
        self._scale = 0.0

    def expand(self, rows: Floats, root: Floats) -> Expansion:
        targets = self._targets @ root
        variances = squared_norms(targets)
        worst = float(variances.max())
        self._shortfalls = 1 - variances / worst
        if not self._scale:
            self._slacks = self._shortfalls + self._looseness
            self._shares = 1 / self._slacks / (1 / self._slacks).sum()
        else:
            self._slacks *= self._scale / worst
        self._scale = worst
        self._step = (np.zeros(self.pairs), np.zeros(self.pairs))

        targets /= np.sqrt(worst)
        self.whitened = rows @ root
        spread = _mean_root(targets, self._shares / self._shares.sum())
        mean = float(np.vdot(spread, spread))
        self._gains = self.whitened @ spread
        self._slopes = np.square(targets @ self.whitened.T)
        self.prices = squared_norms(self._gains)
        unit = 1 / (worst * mean**2)
        return Expansion(1 / worst, root @ spread * np.sqrt(unit), self.prices, unit)

    def curvature(self) -> Floats:
        self._barrier_hessian = self._shares / self._slacks
        # Eliminating t leaves each target's slope relative to their weighted mean.
        self._relative = (
            self._slopes - self._barrier_hessian @ self._slopes / self._barrier_hessian.sum()
        )
        scaled = self._relative * np.sqrt(self._barrier_hessian)[:, None]
        hessian = trace_curvature(self.whitened, self._gains)
        hessian += upper_gram(scaled.T)
        return hessian

    def aim(self, target: float, corrected: bool) -> Floats:
        second_order = self._step[0] * self._step[1] if corrected else 0
        self._centred = (target - second_order) / self._slacks
        drift = self._shortfalls - self._slacks
        rise = (
            self._centred.sum() - self._barrier_hessian @ drift - 1
        ) / self._barrier_hessian.sum()
        self._drift = drift + rise
        prices: Floats = (self._centred - self._barrier_hessian * self._drift) @ self._slopes
        return prices

    def follow(self, step: Floats) -> float:
        slacks = self._drift + self._relative @ step
        shares = self._centred - self._barrier_hessian * slacks - self._shares
        self._step = (slacks, shares)
        return min(longest_step(self._slacks, slacks), longest_step(self._shares, shares))

    def complementarity(self, length: float) -> float:
        slacks, shares = self._step
        return float((self._slacks + length * slacks) @ (self._shares + length * shares))

    def advance(self, length: float) -> None:
        self._slacks = self._slacks + length * self._step[0]
        self._shares = self._shares + length * self._step[1]
