"""From an engine's weights, which are all positive, to a design on few arms."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from solvers.arrays import Flags, Floats, squared_norms
from solvers.certificate import price
from solvers.criteria.base import Criterion
from solvers.engines.base import Effort, Solution
from solvers.engines.newton import NEWTON
from solvers.space import Subproblem


def tidy(
    criterion: Criterion, subproblem: Subproblem, solution: Solution, effort: Effort, goal: float
) -> Solution:
    """The sparsest version of a solution whose gap on the subproblem is within `goal`."""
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
    for kept in _supports(subproblem, solution):
        weights = np.where(kept, solution.weights, 0) / solution.weights[kept].sum()
        if criterion.score(subproblem.information(weights)) == 0:
            continue
        yield reduce_support(subproblem, weights)
        smaller = subproblem.on(np.flatnonzero(kept)).completed()
        polished = NEWTON.solve(criterion, smaller, weights[kept], replace(effort, looseness=1e-3))
        if polished is not None:
            weights = np.zeros(len(kept))
            weights[kept] = polished.weights
            yield reduce_support(subproblem, weights)


def _supports(subproblem: Subproblem, solution: Solution) -> Iterator[Flags]:
    """Guesses at the arms that matter, boldest first."""
    weights = solution.weights
    # An arm belongs to the optimum if its weight outlasts its shortfall in price.
    shortfall = -price(subproblem, solution.dual).surplus
    busy = weights > np.clip(100 * shortfall, 1e-8, 1e-2 / len(weights))
    yield busy
    # However light, an arm may be all that holds M up in some direction.
    leverage = weights * squared_norms(subproblem.rows @ subproblem.information(weights).root)
    needed = busy | (leverage > 1e-6)
    if needed.sum() > busy.sum():
        yield needed
    if not needed.all():
        yield weights > 0


def reduce_support(subproblem: Subproblem, weights: Floats) -> Floats:
    """Carathéodory: weights with no less information, on arms whose xxᵀ are independent.

    With constraints, their totals are kept too, at the cost of an arm or so each.
    """
    support = np.flatnonzero(weights)
    limits = subproblem.limits.on(support)
    if limits.caps is not None or len(support) == 1:
        return weights
    # Whitened by the design itself, every direction of M is kept to the same relative accuracy.
    rows = subproblem.rows[support] @ subproblem.information(weights).root
    totals = np.vstack([limits.matrix, np.ones((int(limits.has_rows), len(support)))])
    sizes = np.sqrt(squared_norms(rows) ** 2 + squared_norms(totals.T))
    if not sizes.any():
        return np.where(np.arange(len(weights)) == support[0], 1.0, 0.0)
    sizes[sizes == 0] = 1
    rows, totals = rows / np.sqrt(sizes)[:, None], totals / sizes

    overlaps = np.square(rows @ rows.T) + totals.T @ totals
    if lapack.dpstrf(overlaps, tol=1e-12)[2] == len(support):
        return weights
    first, second = np.triu_indices(rows.shape[1])
    moments = np.vstack([(rows[:, first] * rows[:, second]).T, totals])
    reduced = np.zeros(len(weights))
    reduced[support] = _basic_solution(moments, weights[support] * sizes, 1 / sizes) / sizes
    return reduced / reduced.sum()


def _basic_solution(matrix: Floats, amounts: Floats, costs: Floats) -> Floats:
    """Amounts ≥ 0 on independent columns, with the same matrix·amounts and no more cost."""
    triangle, order = qr(matrix, mode="r", pivoting=True, check_finite=False)
    rank = int((np.abs(triangle.diagonal()) > 1e-11).sum())
    basic, others = order[:rank].copy(), order[rank:]
    # Row k says how the basic columns combine into column others[k].
    recipes = solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:]).T.copy()
    amounts, before = amounts.copy(), amounts
    for position, column in enumerate(others):
        recipe = recipes[position]
        recipe[np.abs(recipe) < 1e-11] = 0
        # Hand this column's amount to the basic ones, unless the reverse is cheaper.
        sign = 1.0 if costs[basic] @ recipe <= costs[column] * (1 + 1e-9) else -1.0
        falling = np.flatnonzero(sign * recipe < 0)
        room = amounts[basic[falling]] / np.abs(recipe[falling])
        moved = min(room.min(initial=np.inf), amounts[column] if sign > 0 else np.inf)
        amounts[basic] = np.maximum(amounts[basic] + sign * moved * recipe, 0)
        amounts[column] -= sign * moved
        if amounts[column] > 0:
            pivot = falling[room.argmin()]
            amounts[basic[pivot]], basic[pivot] = 0, column
            later = recipes[position + 1 :]
            multiples = later[:, pivot] / recipe[pivot]
            later -= np.outer(multiples, recipe)
            later[:, pivot] = multiples
    # Columns that ran out together are left with rounding errors.
    return np.where(amounts > 1e-8 * before, amounts, 0)
