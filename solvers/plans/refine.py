"""Moves an optimal design's points off the grid that found them, on continuous factors."""

from dataclasses import replace

import numpy as np

from solvers.criteria.registry import find_criterion
from solvers.design.exact.round_settings import round_settings
from solvers.design.prepared import PreparedProblem
from solvers.design.weights.optimum import Optimum
from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats, distinct_rows
from solvers.problem import DesignProblem
from solvers.space.factors import Values
from solvers.space.lattice import Lattice
from solvers.space.model_matrix import Model
from solvers.space.moves import Moves
from solvers.space.region import Region
from solvers.stopping import ShouldStop

_FINEST_REACH = 2e-6
_SAME = 1e-8
_SHRINKING = 0.5
_MOST_POINTS = 150  # with more, each of the small solves would take long


def refined_support(
    problem: DesignProblem, model: Model, region: Region, grid: Lattice, should_stop: ShouldStop
) -> Values:
    """Return the optimal design's support points, moved off the grid to where they do better.

    Each round optimises weights on the points and their neighbours, moves each point to the
    weighted mean of its neighbourhood, and then shrinks the neighbourhoods. `problem` must be
    stated on the grid, and ask for weights alone. The caller must solve again to prove the result's
    efficiency.
    """

    def solve(values: Values) -> tuple[Floats, float]:
        # A move that a limit blocks leaves its point as it is.
        distinct = distinct_rows(values)[0]
        few = replace(problem, arms=model.rows(values[distinct]), tolerance=1e-9)
        optimum, value = _solved(few, should_stop)
        if optimum.space.rank < found.space.rank or optimum.space.arms.padding.sum() > unused:
            raise InvalidProblem("These settings span too little.")
        design = optimum.certificate.design
        return np.bincount(distinct[design.arms], design.weights, len(values)).astype(float), value

    found, grid_value = _solved(problem, should_stop)
    unused = found.space.arms.padding.sum()
    support = grid.values[found.certificate.design.arms]
    moves, reach = Moves(region, region.continuous, 2), 1 / grid.steps
    if _are_peaks(support, found, model, moves, reach):
        return support
    points = _merged(region, support, found.certificate.design.weights, 1.5 / grid.steps)
    try:
        while reach > _FINEST_REACH and len(points) <= _MOST_POINTS and not should_stop():
            moved, allowed = moves.of(points, reach)
            moved = np.where(allowed[..., None], moved, points[:, None])
            families = np.concatenate([points[:, None], moved], axis=1)
            weights = solve(families.reshape(-1, points.shape[1]))[0].reshape(families.shape[:2])
            totals = weights.sum(axis=1)
            shifts = np.vecmat(weights, families - points[:, None])[totals > 0]
            points = region.snapped(points[totals > 0] + shifts / totals[totals > 0, None], ())
            # A mean of blends has all their components, which may be too many.
            heaviest = families[totals > 0, weights[totals > 0].argmax(axis=1)]
            points = np.where(region.has_too_many(points)[:, None], heaviest, points)
            reach *= _SHRINKING
        best = solve(points)[1]
        if len(support) <= len(points) and abs(grid_value - best) <= _SAME * max(abs(best), 1):
            return support

        def is_good(values: Values) -> bool:
            try:
                return abs(solve(values)[1] - best) <= _SAME * max(abs(best), 1)
            except InvalidProblem:
                return False

        return round_settings(region, points, np.zeros(len(region.factors), dtype=bool), is_good)
    except InvalidProblem:
        return support


def _solved(problem: DesignProblem, should_stop: ShouldStop) -> tuple[Optimum, float]:
    """Return the optimal weights with their proof, and the criterion's value."""
    prepared = PreparedProblem(problem)
    criterion = prepared.criterion(find_criterion(problem.criterion))
    space = prepared.space(problem.budget)
    optimum = prepared.optimise(criterion, space, should_stop, lambda *_: None)
    score = criterion.score(optimum.certificate.information)
    return optimum, criterion.value(space.per_pull(score))


def _are_peaks(points: Values, optimum: Optimum, model: Model, moves: Moves, reach: float) -> bool:
    """Whether each point is a local maximum of the sensitivity function, within `reach`.

    That is so on a box under a quadratic model, whose optimum needs only ends and middles.
    """
    arms, proof = optimum.space.arms, optimum.certificate

    def prices(values: Values) -> Floats:
        return arms.others(model.rows(values)).forms(proof.dual)

    ceilings = prices(points) + _SAME / 100 * proof.pricing.scale
    while (reach := reach * _SHRINKING**2) > _FINEST_REACH:
        moved, allowed = moves.of(points, reach)
        if not (prices(moved[allowed]) <= ceilings[allowed.nonzero()[0]]).all():
            return False
    return True


def _merged(region: Region, values: Values, weights: Floats, reach: float) -> Values:
    """Merge neighbouring grid points, which share one true point's weight, into their mean."""
    is_continuous = [factor.is_continuous for factor in region.factors]
    gaps = np.where(is_continuous, reach * (region.highs - region.lows), 0)
    points, is_left = [], np.ones(len(values), dtype=bool)
    for heaviest in np.argsort(-weights):
        if is_left[heaviest]:
            is_near = is_left & (np.abs(values - values[heaviest]) <= gaps).all(axis=1)
            if region.at_most and region.has_too_many(values[is_near].max(axis=0)):
                is_near &= (region.present(values) <= region.present(values[heaviest])).all(axis=1)
            shifts = np.average(
                values[is_near] - values[heaviest], axis=0, weights=weights[is_near]
            )
            points.append(values[heaviest] + shifts)
            is_left &= ~is_near
    return np.array(points)
