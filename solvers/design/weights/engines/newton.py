"""A primal-dual interior-point method with Mehrotra's corrector, on the weights alone.

Its one large matrix is arms × arms, whatever the criterion, which is why it is so much faster than
a general conic solver, whose matrices grow with the square of the rank.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from solvers.criteria.base import Criterion
from solvers.criteria.local_model import Expansion, LocalModel, longest_step
from solvers.design.weights.engines.base import Effort, Engine, Solution
from solvers.numerics.arrays import Floats
from solvers.numerics.design_space import Subproblem
from solvers.numerics.limits import FEASIBLE
from solvers.numerics.linalg import inverse_root, semidefinite_solver

_MOST_STEPS = 150
_PATIENCE = 12  # steps without a smaller gap
_STEPS_TO_GET_INSIDE = 8  # if the limits are still broken then, they may have no interior


def _solve(
    criterion: Criterion, subproblem: Subproblem, start: Floats, effort: Effort
) -> Solution | None:
    model = criterion.local_model(effort.looseness)
    best, best_gap, best_step = None, np.inf, 0
    # Close to the optimum, rounding ends the path with one of these; the best point stands.
    with (
        suppress(np.linalg.LinAlgError, FloatingPointError),
        np.errstate(all="raise", under="ignore"),
    ):
        path = _Iterate(model, subproblem, start, effort.looseness)
        for step in range(_MOST_STEPS):
            gap = path.gap()
            if gap < best_gap and path.is_feasible():
                best_step = step if gap < 0.9 * best_gap else best_step
                best, best_gap = Solution(path.weights / path.weights.sum(), path.point.dual), gap
            stalled = best_gap < 1e-4 and step - best_step > _PATIENCE
            if best_gap <= effort.gap or stalled or effort.should_stop():
                break
            if best is None and step == _STEPS_TO_GET_INSIDE:
                limits = subproblem.limits.with_hidden_equalities()
                if limits is not None:
                    return _solve(criterion, replace(subproblem, limits=limits), start, effort)
            # Until the limits are met, the products must be free to fall along with the violation.
            path.advance(gap, 0.0 if best is None else effort.gap)
    return best


@dataclass(frozen=True)
class _Step:
    primal: Floats
    dual: Floats
    multipliers: Floats
    length: float  # the longest that keeps everything positive


class _Iterate:
    """The primal and dual variables of the interior-point method that optimises the weights.

    `primal` holds the weights, the room under the caps and the inequalities' slacks, and `dual`
    their multipliers. The rows of `matrix` are Σw = 1 and then the linear constraints.
    """

    def __init__(
        self, model: LocalModel, subproblem: Subproblem, start: Floats, looseness: float
    ) -> None:
        self.model, self.subproblem = model, subproblem
        limits, arms = subproblem.limits, len(start)
        self.caps = np.zeros(0) if limits.caps is None else limits.caps
        self.matrix = np.vstack([np.ones(arms), limits.matrix])
        self.bounds = np.append(1.0, limits.bounds)
        self.inequalities = 1 + np.flatnonzero(~limits.is_equality)
        self.arms = slice(arms)
        self.rooms = slice(arms, arms + len(self.caps))
        self.slacks = slice(arms + len(self.caps), None)

        even = np.full(arms, 1 / arms) if limits.caps is None else self.caps / self.caps.sum()
        weights = (1 - looseness) * start + looseness * even
        rooms = np.maximum(self.caps - weights[: len(self.caps)], 0.1 * looseness * self.caps)
        slacks = np.maximum((self.bounds - self.matrix @ weights)[self.inequalities], looseness)
        self.primal = np.concatenate([weights, rooms, slacks])
        self.point = self._expand()

        prices = self.point.prices
        level = float(prices[limits.fill(prices)[0][-1]])
        centre = 0.5 * max(looseness, model.complementarity(0)) / arms
        self.dual = centre / self.primal
        self.dual[self.arms] += np.maximum(level - prices, 0)
        self.dual[self.rooms] += np.maximum(prices - level, 0)[: len(self.caps)]
        self.multipliers = np.zeros(len(self.bounds))
        self.multipliers[0] = level + looseness
        self.multipliers[self.inequalities] = self.dual[self.slacks]

    @property
    def weights(self) -> Floats:
        return self.primal[self.arms]

    def is_feasible(self) -> bool:
        total = self.weights.sum()
        return abs(total - 1) <= FEASIBLE and self.subproblem.limits.allow(self.weights / total)

    def gap(self) -> float:
        """Return the relative duality gap: 1 minus the efficiency proven on the current arms."""
        point, limits = self.point, self.subproblem.limits
        prices, bound = point.prices, 0.0
        if limits.has_rows:
            prices = prices - self.multipliers[1:] @ limits.matrix
            bound += float(self.multipliers[1:] @ limits.bounds)
        filled, weights = limits.fill(prices)
        bound += float(prices[filled] @ weights)
        if self.subproblem.base.size:
            bound += np.square(self.subproblem.base @ point.dual).sum() / point.unit
        return float(abs(1 - point.score / (point.unit * bound)))

    def advance(self, gap: float, goal: float) -> None:
        """Take one predictor-corrector step."""
        self._factorise()
        products = self.primal * self.dual
        total = products.sum() + self.model.complementarity(0)
        pairs = len(products) + self.model.pairs

        probe = self._direction(0.0, None)
        length = min(1.0, probe.length)
        reached = (self.primal + length * probe.primal) @ (self.dual + length * probe.dual)
        share = ((reached + self.model.complementarity(length)) / total) ** 3
        # Products far below the gap would pin weights at 0 before the prices have settled.
        share = min(1.0, max(share, 0.003 * gap / total, 0.1 * goal / total))
        step = self._direction(share * total / pairs, probe)
        if step.length < 0.5 * length:
            step = self._direction(max(share, 0.3) * total / pairs, None)

        margin = min(0.1, max(share, 0.001))
        length = min(
            1.0, (1 - margin) * step.length, self.model.trusted_length(step.primal[self.arms])
        )
        self.primal = self.primal + length * step.primal
        self.dual = self.dual + length * step.dual
        self.multipliers = self.multipliers + length * step.multipliers
        self.multipliers[self.inequalities] = self.dual[self.slacks]
        self.model.advance(length)
        self.point = self._expand()

    def _expand(self) -> Expansion:
        root = inverse_root(self.subproblem.weighted_rows(self.weights))
        return self.model.expand(self.subproblem.rows, root)

    def _factorise(self) -> None:
        self.barrier_hessian = self.dual / self.primal
        hessian = self.model.curvature()
        diagonal = np.einsum("ii->i", hessian)  # a view that can be written to
        diagonal += self.barrier_hessian[self.arms]
        if len(self.caps):
            diagonal += self.barrier_hessian[self.rooms]
        self.solve_arms = semidefinite_solver(hessian)
        self.responses = self.solve_arms(self.matrix.T)
        schur = self.matrix @ self.responses
        if len(schur) > 1:
            schur[np.diag_indices(len(schur))] *= 1 + 1e-13  # equalities may repeat each other
            schur[self.inequalities, self.inequalities] += 1 / self.barrier_hessian[self.slacks]
        self.solve_rows = semidefinite_solver(schur)

    def _direction(self, target: float, probe: _Step | None) -> _Step:
        """Return the Newton step that aims to make each variable × multiplier equal `target`.

        With a `probe`, which is the predictor step, it has Mehrotra's second-order correction.
        """
        second_order = 0.0 if probe is None else probe.primal * probe.dual
        centred = (target - second_order) / self.primal
        primal = np.zeros(len(centred))

        pull = self.model.aim(target, probe is not None) - self.multipliers @ self.matrix
        pull += centred[self.arms]
        if len(self.caps):
            primal[self.rooms] = self.caps - self.weights - self.primal[self.rooms]
            pull -= (centred - self.barrier_hessian * primal)[self.rooms]
        free = self.solve_arms(pull)
        broken = self.matrix @ (self.weights + free) - self.bounds
        if len(self.inequalities):
            broken[self.inequalities] += centred[self.slacks] / self.barrier_hessian[self.slacks]
        multipliers = self.solve_rows(broken)

        primal[self.arms] = weights = free - self.responses @ multipliers
        if len(self.caps):
            primal[self.rooms] -= weights
        if len(self.inequalities):
            slacks = (centred - self.dual)[self.slacks] - multipliers[self.inequalities]
            primal[self.slacks] = slacks / self.barrier_hessian[self.slacks]
        dual = centred - self.dual - self.barrier_hessian * primal
        length = min(
            longest_step(self.primal, primal),
            longest_step(self.dual, dual),
            self.model.follow(weights),
        )
        return _Step(primal, dual, multipliers, length)


NEWTON = Engine("newton", _solve, interruptible=True)
