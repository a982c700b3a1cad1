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
    """A differentiable stand-in for G-optimality, so that gradient ascent can solve it.

    G's score is 1 / max v, over the targets' variances v = zᵀM⁻¹z. Here the score φ has −log φ
    equal to the largest πᵀlog v − ‖π − centre‖²/2ρ over shares π of the targets. If the centre is
    the optimal multipliers, φ has G's own optimum, and `minimise` moves it towards them.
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
        """Return a factor F of the smoothed score's gradient in the information matrix.

        In the class's notation, FFᵀ = φ · Σ π M⁻¹zzᵀM⁻¹ / v.
        """
        score, used = self.score_of_root(root), self._shares > 0
        scales = np.sqrt(score * self._shares[used] / self._variances[used])
        return root @ qr_triangle(self._whitened[used] * scales[:, None]).T

    def dual(self, root: Floats) -> Floats:
        """Return a dual matrix that bounds the best score under true G-optimality.

        It is the gradient, with one over the shares' mean variance in place of the smoothed score.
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
