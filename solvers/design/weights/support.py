"""Reduce a design to few arms: drop those that it hardly uses, and those that are redundant."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import blas, lapack, qr, solve_triangular

from solvers.criteria.base import Criterion
from solvers.design.weights.certificate import price
from solvers.design.weights.engines.base import Effort, Solution
from solvers.design.weights.engines.newton import NEWTON
from solvers.numerics.arrays import Flags, Floats, squared_norms
from solvers.numerics.design_space import StackedSubproblem, Subproblem

COSTLY_TO_POLISH = 600  # with more arms, a second solve on the support takes too long
_MOST_COMPARED = 3000  # a larger support that is within the bound is left as it is


def sparsified(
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


def support_bound(rank: int) -> int:
    """Return the most arms that an unconstrained optimal design needs: rank·(rank + 1)/2.

    That is the number of distinct entries of the information matrix.
    """
    return rank * (rank + 1) // 2


def reduce_support(subproblem: Subproblem, weights: Floats) -> Floats:
    """Return weights with no less information on fewer arms, by Carathéodory's theorem.

    Arms are dropped while their matrices xxᵀ are linearly dependent. Each constraint's total is
    preserved, and arms at their caps keep their weight. With several rows per arm, or several
    guesses at the model, the weights are returned unchanged.
    """
    if isinstance(subproblem, StackedSubproblem):
        return weights
    caps = np.inf if subproblem.limits.caps is None else subproblem.limits.caps
    support = np.flatnonzero((weights > 0) & (weights < caps * (1 - 1e-7)))
    entries = support_bound(subproblem.rows.shape[1])
    if len(support) <= 1 or _MOST_COMPARED < len(support) <= entries:
        return weights
    # Whitened by the design itself, every direction of M is kept to the same relative accuracy.
    rows = subproblem.rows[support] @ subproblem.information(weights).root
    # Without limits Σw may fall, since scaling it back to 1 only adds information.
    limits = subproblem.limits.on(support)
    keeps_sum = limits.has_rows or subproblem.limits.caps is not None or not rows.any()
    totals = np.vstack([limits.matrix, np.ones((int(keeps_sum), len(support)))])
    sizes = np.sqrt(squared_norms(rows) ** 2 + squared_norms(totals.T))
    sizes[sizes == 0] = 1
    rows, totals = rows / np.sqrt(sizes)[:, None], totals / sizes

    overlaps = np.square(rows @ rows.T) + totals.T @ totals
    if lapack.dpstrf(overlaps, tol=1e-12)[2] == len(support):
        return weights
    moments = np.vstack([_products(rows).T, totals])
    costs = np.zeros(len(support)) if keeps_sum else 1 / sizes
    ceilings = sizes * (np.inf if limits.caps is None else limits.caps)
    reduced = weights.copy()
    reduced[support] = _basic_solution(moments, weights[support] * sizes, costs, ceilings) / sizes
    return reduced / float(reduced.sum())


def _products(rows: Floats) -> Floats:
    """Return a vector for each row x, with the same linear dependencies as the matrices xxᵀ."""
    count, rank = rows.shape
    if support_bound(rank) <= 4 * count:
        first, second = np.triu_indices(rank)
        return rows[:, first] * rows[:, second]
    # Random mixtures of the entries serve as well, in far less memory.
    left, right = np.random.default_rng(0).normal(size=(2, rank, 2 * count))
    products: Floats = (rows @ left) * (rows @ right) / np.sqrt(2 * count)
    return products


def _basic_solution(matrix: Floats, amounts: Floats, costs: Floats, ceilings: Floats) -> Floats:
    """Pivot to a basic solution: amounts with the same matrix·amounts, at no more cost, whose
    columns strictly between 0 and their ceilings are linearly independent."""
    triangle, order = qr(matrix, mode="r", pivoting=True, check_finite=False)
    rank = int((np.abs(triangle.diagonal()) > 1e-11).sum())
    basic, others = order[:rank].copy(), order[rank:]
    # Row k says how the basic columns combine into column others[k].
    recipes = solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:]).T.copy()
    amounts, before = amounts.copy(), amounts
    for position, column in enumerate(others):
        recipe = recipes[position]
        used = np.flatnonzero(np.abs(recipe) > 1e-11)
        # Hand this column's amount to the basic ones, unless the reverse is cheaper.
        sign = 1.0 if costs[basic] @ recipe <= costs[column] * (1 + 1e-9) else -1.0
        rates, columns = sign * recipe[used], basic[used]
        ends = np.where(rates < 0, 0, ceilings[columns])
        room = np.maximum((ends - amounts[columns]) / rates, 0)
        moved = min(room.min(initial=np.inf), amounts[column] if sign > 0 else np.inf)
        amounts[columns] = np.maximum(amounts[columns] + moved * rates, 0)
        amounts[column] -= sign * moved
        if amounts[column] > 0:
            first = room.argmin()
            pivot = used[first]
            amounts[basic[pivot]], basic[pivot] = ends[first], column
            later = recipes[position + 1 :]
            multiples = later[:, pivot] / recipe[pivot]
            if len(later):
                blas.dger(-1.0, recipe, multiples, a=later.T, overwrite_a=1)  # in place
            later[:, pivot] = multiples
    # Columns that ran out together are left with rounding errors.
    return np.where(amounts > 1e-8 * before, amounts, 0)
