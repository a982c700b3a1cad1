"""Optimises a design's weights by projected gradient ascent, with Barzilai–Borwein step lengths.

A step costs two triangular matrix products, whereas a Newton step is cubic in the number of arms.
Steps are scaled by the Hessian's diagonal. Arms in many dimensions are nearly orthogonal, so that
is close to the whole Hessian, and few steps are needed.
"""

from collections import deque
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from solvers.design.weights.engines.projection import project_within
from solvers.numerics.arrays import Floats, Numbers
from solvers.numerics.design_space import Subproblem
from solvers.numerics.linalg import root_of_gram, row_forms, weighted_gram
from solvers.stopping import ShouldStop

_SINGLE_PRECISION_GAP = 3e-5  # below this, its rounding would drown the prices' differences
_MEMORY = 8  # a step may lose against all but the worst of so many earlier points
_SHORT_STEPS = 4
_MOST_HALVINGS = 20


class Smooth(Protocol):
    """What gradient ascent needs of a criterion: its score, gradient and scale of curvature.

    Every `SmoothCriterion` has these.
    """

    @property
    def step_power(self) -> float: ...

    def score_of_root(self, root: Floats) -> float: ...

    def gradient(self, root: Floats) -> Floats: ...


@dataclass(frozen=True)
class Point:
    """An iterate of gradient ascent: weights, with their score, gradient and optimality gap."""

    weights: Floats
    root: Floats  # W, with WWᵀ = M⁻¹
    log_score: float
    prices: Floats  # the gradient of the log score
    multipliers: Floats  # of the limits' rows, in the prices' units
    gap: float


class Ascent:
    """Projected gradient ascent of a design's log score, over the weights of some arms."""

    def __init__(self, criterion: Smooth, subproblem: Subproblem) -> None:
        self._criterion, self._limits = criterion, subproblem.limits
        self._base = subproblem.base
        self._base_gram = subproblem.base.T @ subproblem.base
        self._rows: Numbers = subproblem.rows
        self._rough = subproblem.rows.astype(np.float32)
        self._multipliers = np.zeros(len(self._limits.bounds))
        self.steps = 0

    def run(
        self, start: Floats, goal: float, most_steps: int, should_stop: ShouldStop
    ) -> Point | None:
        """Improve feasible weights until their optimality gap meets `goal`, or the steps run out.

        Return None if the starting weights give a singular design.
        """
        multipliers = self._multipliers
        point = self._at(start, multipliers, self._rough)
        if point is None:
            self._rough = self._rows
            if (point := self._at(start, multipliers, self._rows)) is None:
                return None
        variances = row_forms(self._rough, point.root)
        rows, length, is_stuck = self._rough, 0.7, False
        scores, short_lengths = deque([point.log_score], _MEMORY), deque[float]([], _SHORT_STEPS)
        while point.gap > goal and self.steps < most_steps and not should_stop():
            if rows is not self._rows and (is_stuck or point.gap < _SINGLE_PRECISION_GAP):
                rows = self._rows
                scores.append(point.log_score - _SINGLE_PRECISION_GAP)  # it may have been too high
            curvature = diagonal_curvature(self._criterion, point.weights, point.prices, variances)
            projected = project_within(
                point.weights, point.prices, length / curvature, self._limits, point.multipliers
            )
            if projected is None:
                break
            following = self._towards(point, *projected, min(scores), rows)
            is_stuck = following is None
            if following is None:
                if rows is self._rows:
                    break
                continue
            length = _spectral_length(point, following, curvature, short_lengths)
            point = following
            scores.append(point.log_score)
        self._multipliers = point.multipliers
        if rows is self._rows and point.gap < _SINGLE_PRECISION_GAP:
            self._rough = rows  # a further run starts as close
        return point

    def _towards(
        self, point: Point, moved: Floats, multipliers: Floats, floor: float, rows: Numbers
    ) -> Point | None:
        """Run a backtracking line search from the `moved` weights back towards the current `point`.

        Return the first iterate whose log score reaches `floor`, or None if none does.
        """
        noise = 100 * float(np.finfo(rows.dtype).eps)
        for halvings in range(_MOST_HALVINGS):
            self.steps += 1
            weights = moved + (1 - 0.5**halvings) * (point.weights - moved)
            following = self._at(weights, multipliers, rows)
            if following is not None and following.log_score >= floor - noise:
                return following
        return None

    def _at(self, weights: Floats, multipliers: Floats, rows: Numbers) -> Point | None:
        root = root_of_gram(weighted_gram(rows, weights) + self._base_gram, rows.dtype)
        if root is None:
            return None
        score = self._criterion.score_of_root(root)
        dual = self._criterion.gradient(root) / np.sqrt(score)
        prices = row_forms(rows, dual)
        limits = self._limits
        net = prices - multipliers @ limits.matrix if limits.has_rows else prices
        arms, filled = limits.fill(net)
        bound = float(net[arms] @ filled + multipliers @ limits.bounds)
        bound += float(np.square(self._base @ dual).sum())
        return Point(weights, root, float(np.log(score)), prices, multipliers, 1 - 1 / bound)


def diagonal_curvature(
    criterion: Smooth, weights: Floats, prices: Floats, variances: Floats
) -> Floats:
    """Approximate the diagonal of the negative Hessian of the log score in the weights.

    For D-optimality, each entry is the arm's gradient (`prices`) times its prediction variance. For
    A-optimality it is twice that. A term of rank one is ignored.
    """
    curvature = prices * variances / criterion.step_power
    return np.asarray(np.maximum(curvature, 1e-3 * float(weights @ curvature) + 1e-300))


def _spectral_length(
    point: Point, following: Point, curvature: Floats, short_lengths: deque[float]
) -> float:
    """Return the next step length, by Barzilai and Borwein's rule.

    That is sᵀHs/sᵀy, for the last step s, the change y in the gradient and the curvature H. Where
    that is far longer than sᵀy/yᵀH⁻¹y, it is the smallest recent value of the latter.
    """
    step = following.weights - point.weights
    moving = step != 0
    step, scale = step[moving], curvature[moving]
    change = (point.prices - following.prices)[moving]
    bend = float(step @ change)
    if bend <= 0:
        return 1.0
    change -= np.average(change, weights=1 / scale)
    long, short = float(step**2 @ scale) / bend, bend / float(change**2 @ (1 / scale) + 1e-300)
    short_lengths.append(short)
    return min(min(short_lengths) if short < 0.6 * long else long, 1e6)
