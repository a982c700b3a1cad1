"""Turn an interior-point solution, whose weights are all positive, into a design on few arms."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from solvers.criteria.base import Criterion
from solvers.design.weights.caratheodory import reduce_support
from solvers.design.weights.certificate import price
from solvers.design.weights.engines.base import Effort, Solution
from solvers.design.weights.engines.newton import NEWTON
from solvers.numerics.arrays import Flags, Floats
from solvers.numerics.space import Subproblem

COSTLY_TO_POLISH = 600


def tidy(
    criterion: Criterion, subproblem: Subproblem, solution: Solution, effort: Effort, goal: float
) -> Solution:
    """Drop the arms that an interior-point solution hardly uses, and polish the other weights.

    Return the first sparser version whose optimality gap on the subproblem is within `goal`, or
    else the version with the smallest gap.
    """
    best, best_gap = solution, np.inf
    for weights in _sparser_weights(criterion, subproblem, solution, effort):
        if not subproblem.limits.allow(weights):
            continue
        information = subproblem.information(weights)
        score = criterion.score(information)
        # Anyone can check the dual that the weights imply, so it is preferred. Near a singular
        # optimum it is erratic, and the engine's serves as well.
        implied = criterion.dual(information)
        for dual in (implied, solution.dual):
            if dual is None:
                continue
            gap = 1 - score / price(subproblem, dual).bound
            if dual is not implied and implied is not None and not criterion.allows_singular:
                gap = max(gap, 0) + 1.01 * goal
            if gap < best_gap:
                best, best_gap = Solution(weights, dual), gap
            if gap <= goal:
                return best
    return best


def _sparser_weights(
    criterion: Criterion, subproblem: Subproblem, solution: Solution, effort: Effort
) -> Iterator[Floats]:
    """Yield versions of the solution's weights on fewer arms, the sparsest first."""
    if len(solution.weights) > COSTLY_TO_POLISH:
        # A few light arms are not worth a second solve, so all those in doubt are kept.
        shortfall = -price(subproblem, solution.dual).surplus
        weights = solution.weights * (len(shortfall) * solution.weights > 0.1 * shortfall)
        yield reduce_support(subproblem, weights / weights.sum())
    for kept in _supports(subproblem, solution):
        weights = np.where(kept, solution.weights, 0) / solution.weights[kept].sum()
        if criterion.score(subproblem.information(weights)) == 0:
            continue
        yield reduce_support(subproblem, weights)
        smaller = subproblem.on(np.flatnonzero(kept)).completed()
        polished = NEWTON.solve(criterion, smaller, weights[kept], replace(effort, looseness=1e-4))
        if polished is not None:
            weights = np.zeros(len(kept))
            weights[kept] = polished.weights
            yield reduce_support(subproblem, weights)


def _supports(subproblem: Subproblem, solution: Solution) -> Iterator[Flags]:
    """Yield guesses at which arms the optimum uses, the smallest set first."""
    weights = solution.weights
    # An arm belongs to the optimum if its weight outlasts its shortfall in price.
    shortfall = -price(subproblem, solution.dual).surplus
    busy = weights > np.clip(100 * shortfall, 1e-8, 1e-2 / len(weights))
    yield busy
    # However light, an arm may be all that holds M up in some direction.
    leverage = weights * subproblem.prices(subproblem.information(weights).root)
    needed = busy | (leverage > 1e-6)
    if needed.sum() > busy.sum():
        yield needed
    if not needed.all():
        yield weights > 0
