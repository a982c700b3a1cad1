"""Finds a nearly E-optimal starting design for a pool with many columns.

The optimum has nearly all eigenvalues equal, on about rank²/2 arms. Gradient steps on a smoothed
score shortlist the arms, and Douglas–Rachford splitting then picks among them. Newton's method
usually needs only one round from there.
"""

import numpy as np
from scipy.linalg import blas, lapack

from solvers.design.weights.engines.gradient import Ascent
from solvers.design.weights.start import Start, spanning_arms
from solvers.numerics.arrays import Floats, Ints, largest, union
from solvers.numerics.design_space import DesignMeasure, DesignSpace
from solvers.stopping import ShouldStop

_SMOOTHING = ((4, 15), (16, 25), (64, 30))  # powers, and the steps at each
_LEAST_ARMS, _MOST_ARMS = 300, 7000  # with fewer, Newton is quick; with more, nothing is
_SPLITTING_STEPS = (50, 110)  # the arms are chosen anew in between
_COST_STEP, _RELAXATION = 0.2, 1.7  # tuned on Gaussian pools


class _PowerMean:
    """A differentiable approximation of E-optimality's score, the smallest eigenvalue.

    It is (tr (KᵀM⁻¹K)ᵖ)^(−1/p), for the information matrix M and the `axes` K, and becomes exact as
    the power p grows.
    """

    def __init__(self, axes: Floats, power: float) -> None:
        self._axes, self._power = axes, power
        self.step_power = 2 / (power + 1)
        self._root: Floats | None = None

    def score_of_root(self, root: Floats) -> float:
        if root is not self._root:
            spread = root.T @ self._axes
            variances, self._directions = np.linalg.eigh(spread @ spread.T)
            self._root, self._shares = root, np.maximum(variances / variances[-1], 0) ** self._power
            self._score = 1 / float(variances[-1] * self._shares.sum() ** (1 / self._power))
        return self._score

    def gradient(self, root: Floats) -> Floats:
        score = self.score_of_root(root)
        return np.asarray(
            root @ self._directions * np.sqrt(score * self._shares / self._shares.sum())
        )


def spectral_start(axes: Floats, space: DesignSpace, should_stop: ShouldStop) -> Start | None:
    """Return a nearly E-optimal starting design for a pool with many columns, or None on failure.

    The aim is the largest t for which the information matrix M ⪰ t·axes·axesᵀ. The space must have
    no limits and no existing pulls.
    """
    arms = np.sort(largest(space.prices(np.eye(space.rank)), space.rank**2))
    weights = np.full(len(arms), 1 / len(arms))
    for power, steps in _SMOOTHING:
        smooth = _PowerMean(axes, power)
        point = Ascent(smooth, space.on(arms)).run(weights, 1e-3, steps, should_stop)
        if point is None:
            return None
        design = DesignMeasure(arms[point.weights > 0], point.weights[point.weights > 0])
        merits = space.prices(smooth.gradient(point.root))
        merits[design.arms] = np.inf
        growth = 1.3 if power == _SMOOTHING[-1][0] else 1.7
        arms = np.sort(largest(merits, int(growth * len(design.arms))))
        weights = design.weights_on(arms)
    assert point is not None
    dual = smooth.gradient(point.root)
    if _LEAST_ARMS <= len(arms) <= _MOST_ARMS and not should_stop():
        splitting = _Splitting(axes, space, point.root, design)
        for steps in _SPLITTING_STEPS:
            found, factor = splitting.run(arms, steps, should_stop)
            if not (factor.any() and len(found.arms)) or space.information(found).is_singular:
                break
            design, dual = found, factor
            merits = space.prices(dual)
            merits[design.arms] = np.inf
            arms = np.sort(largest(merits, int(1.25 * len(design.arms))))
    anchor = spanning_arms(space, design.arms)
    dual = dual / np.linalg.norm(dual.T @ axes)
    return Start(design, anchor, union(design.arms, anchor), dual)


class _Splitting:
    """Douglas–Rachford splitting for E-optimality, in single precision.

    It minimises Σw subject to Σ w·xxᵀ − S = KKᵀ, w ≥ 0 and S ⪰ 0. The iterates hold the primal
    point where they are positive, and the dual where they are negative.
    """

    def __init__(
        self, axes: Floats, space: DesignSpace, root: Floats, start: DesignMeasure
    ) -> None:
        self._space, self._root = space, root
        floor = root.T @ axes @ axes.T @ root
        self._floor = (floor / np.linalg.eigvalsh(floor)[-1]).astype(np.float32)
        self._lengths = np.maximum(space.prices(root), 1e-30)
        self._costs = _COST_STEP * self._lengths[start.arms].mean() / self._lengths
        self._amounts, self._slack = self._costs.copy(), np.zeros_like(self._floor)
        self._amounts[start.arms] += start.weights * self._lengths[start.arms]

    def run(self, arms: Ints, steps: int, should_stop: ShouldStop) -> tuple[DesignMeasure, Floats]:
        """Run `steps` Douglas–Rachford iterations on these arms, and return the design reached.

        The second result is the dual solution, up to scale, from which an efficiency can be proven.
        """
        rows = self._space.rows(arms) @ self._root / np.sqrt(self._lengths[arms, None])
        units, amounts, costs = (
            a.astype(np.float32) for a in (rows, self._amounts[arms], self._costs[arms])
        )
        kernel = np.square(blas.ssyrk(1.0, units.T, trans=1))
        kernel[np.diag_indices(len(kernel))] += 1
        factor, slack = lapack.spotrf(kernel, overwrite_a=1, clean=0)[0], self._slack
        for _ in range(steps):
            allowed = np.maximum(amounts - costs, 0)
            values, vectors = np.linalg.eigh(slack)
            if should_stop():
                break
            semidefinite = (vectors * np.maximum(values, 0)) @ vectors.T
            residual = (units.T * (2 * allowed - amounts)) @ units - self._floor
            residual -= 2 * semidefinite - slack
            # The projection onto the equation, by the Woodbury identity.
            shift = blas.strsv(
                factor, blas.strsv(factor, np.vecdot(units @ residual, units), trans=1)
            )
            amounts += _RELAXATION * (allowed - amounts - shift)
            slack += _RELAXATION * (semidefinite - slack + residual - (units.T * shift) @ units)
        self._amounts[arms] = amounts
        weights = (allowed / self._lengths[arms])[allowed > 0]
        dual = self._root @ (vectors * np.sqrt(np.maximum(-values, 0)))
        return DesignMeasure(arms[allowed > 0], weights / weights.sum()), dual
