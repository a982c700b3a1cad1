"""G-optimality for the gradient engine, by the method of multipliers on the targets."""

import numpy as np

from solvers.design.weights.engines.gradient import Ascent, Point
from solvers.design.weights.engines.projection import project
from solvers.numerics.arrays import Floats, squared_norms
from solvers.numerics.linalg import qr_triangle
from solvers.stopping import ShouldStop

_STIFFNESS = 3  # with more, the centre settles in fewer moves, but each takes more steps
_CUT = 0.5  # between moves of the centre, the gap falls to this share of the unevenness


class SmoothedWorstVariance:
    """A differentiable approximation of G-optimality, so that gradient ascent can solve it.

    G-optimality minimises the largest of the targets' prediction variances v. This minimises the
    largest πᵀlog v − ‖π − centre‖²/2ρ over probability vectors π on the targets, where ρ sets the
    smoothing. The two have the same optimum when `centre` is G's optimal Lagrange multipliers, and
    `minimise` moves it towards those.
    """

    step_power = 0.5

    def __init__(self, targets: Floats) -> None:
        self._targets = targets[targets.any(axis=1)]
        self._centre = np.full(len(self._targets), 1 / len(self._targets))
        self._reach = np.full(len(self._targets), 0.1)  # ρ
        self._unevenness = 0.1
        self._root: Floats | None = None

    def score_of_root(self, root: Floats) -> float:
        if root is not self._root:
            self._root, self._whitened = root, self._targets @ root
            self._variances = np.maximum(squared_norms(self._whitened), 1e-300)
            logs = np.log(self._variances)
            self._shares = project(self._centre, logs, self._reach, None)
            penalty = np.square(self._shares - self._centre) @ (0.5 / self._reach)
            self._score = float(np.exp(penalty - self._shares @ logs))
        return self._score

    def gradient(self, root: Floats) -> Floats:
        """Return F, where FFᵀ is the smoothed score's gradient in the information matrix M.

        FFᵀ = score · Σ π M⁻¹zzᵀM⁻¹ / v, over the targets z with their multipliers π and variances
        v.
        """
        score, used = self.score_of_root(root), self._shares > 0
        scales = np.sqrt(score * self._shares[used] / self._variances[used])
        return root @ qr_triangle(self._whitened[used] * scales[:, None]).T

    def dual(self, root: Floats) -> Floats:
        """Return a matrix F that gives an upper bound on the unsmoothed G-optimality score.

        That score is at most tr(FᵀMF) for every information matrix M. F is a multiple of
        `gradient`.
        """
        gradient = self.gradient(root)
        return gradient / float(np.sqrt(self._score * (self._shares @ self._variances)))

    def minimise(
        self, ascent: Ascent, start: Floats, goal: float, steps: int, should_stop: ShouldStop
    ) -> Point | None:
        """Minimise the worst variance, by turns of gradient ascent and updates of the multipliers.

        It ends when the optimality gap under true G-optimality meets `goal`, or the steps run out.
        """
        while True:
            if self._root is not None:
                self._centre, self._root = self._shares, None
            # The penalty's curvature is about ρ · support / rank times that of the variances.
            self._reach[:] = _STIFFNESS * self._targets.shape[1] / np.count_nonzero(start)
            before = ascent.steps
            point = ascent.run(start, max(goal / 2, _CUT * self._unevenness), steps, should_stop)
            if point is None:
                return None
            self.score_of_root(point.root)
            # The part of the gap that only a better centre can close.
            self._unevenness = float(1 - self._shares @ self._variances / self._variances.max())
            ascent.steps = max(ascent.steps, before + 1)
            if point.gap + self._unevenness <= goal or ascent.steps >= steps or should_stop():
                return point
            start = point.weights
