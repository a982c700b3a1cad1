"""Proves lower bounds on a design's efficiency, by convex duality.

A *dual* is a matrix F with score(M) ≤ tr(FᵀMF) for every information matrix M. It gives each arm x
a *price* ‖xᵀF‖². No design scores more than the largest Σ weight · price over the allowed weights
(plus a constant for existing pulls). A design's efficiency is therefore at least its score divided
by that bound.
"""

from dataclasses import dataclass

import numpy as np

from solvers.criteria.base import Criterion
from solvers.numerics.arrays import Floats, Ints
from solvers.numerics.design_space import DesignMeasure, DesignSpace, Subproblem
from solvers.numerics.information import Information
from solvers.numerics.limits import fill

_NEAR = 0.1  # arms this close to the marginal price are priced exactly too


@dataclass(frozen=True)
class Pricing:
    """An upper bound on every design's score, with a measure of which arms would improve a design.

    Both come from the arms' *prices*: the slopes, in each arm's weight, of a linear upper bound on
    the score. An arm whose `surplus` is positive is worth adding.
    """

    bound: float  # no allowed design scores more
    fixed: float  # the part of the bound that comes from existing pulls
    multipliers: Floats  # the Lagrange multipliers of the linear constraints
    level: float  # the marginal arm's price, net of the multipliers
    scale: float  # the highest price
    surplus: Floats  # each arm's net price above `level`, as a share of `scale`


@dataclass(frozen=True)
class Certificate:
    """A design with a proven lower bound on its efficiency, and the dual matrix that proves it."""

    design: DesignMeasure
    information: Information
    score: float
    efficiency: float
    dual: Floats
    working: Ints  # ascending: the arms that the multipliers were fitted on
    priced: Ints  # ascending: those, and every arm that might be priced higher
    pricing: Pricing  # of `priced`, with the level of `working`


def price(subproblem: Subproblem, dual: Floats) -> Pricing:
    """Return an upper bound on the score of any design on a subproblem's arms, by convex duality.

    `dual` is a matrix F with score(M) ≤ tr(FᵀMF) for every information matrix M. The bound is the
    largest value of the right side over the allowed weights.
    """
    limits = subproblem.limits
    prices = subproblem.prices(dual)
    vertex = limits.maximise(prices) if limits.has_rows else None
    multipliers = np.zeros(len(limits.bounds)) if vertex is None else vertex[1]
    fixed = float(np.square(subproblem.base @ dual).sum())
    # By weak duality, no allowed weights total more.
    net = prices - multipliers @ limits.matrix if limits.has_rows else prices
    arms, weights = limits.fill(net)
    level, bound = float(net[arms[-1]]), float(net[arms] @ weights + multipliers @ limits.bounds)
    scale = max(float(prices.max()), 1e-15 * fixed, 1e-300)
    return Pricing(fixed + bound, fixed, multipliers, level, scale, (net - level) / scale)


def certify(
    criterion: Criterion, space: DesignSpace, design: DesignMeasure, dual: Floats, working: Ints
) -> Certificate:
    """Prove a lower bound on a design's efficiency over the whole pool, by convex duality.

    `dual` is any matrix F with score(M) ≤ tr(FᵀMF) for every information matrix M. The constraints'
    Lagrange multipliers are fitted on the `working` arms. Arms whose ‖xᵀF‖² is sure to be too small
    to affect the bound are skipped.
    """
    local = price(space.on(working), dual)
    limits = space.limits
    floor: float | Floats = local.level - _NEAR * local.scale
    if limits.has_rows:
        charges = limits.charges(local.multipliers)
        floor = floor + charges
    if space.gains is not None:
        floor = floor / space.gains
    contending = space.arms.may_reach(dual, floor)
    if limits.caps is not None:
        contending &= limits.caps > 0
    contending[working] = True
    priced = np.flatnonzero(contending)
    net = space.prices(dual, priced) - (charges[priced] if limits.has_rows else 0)
    arms, weights = fill(net, None if limits.caps is None else limits.caps[priced])
    bound = float(net[arms] @ weights + local.multipliers @ limits.bounds)
    surplus = (net - local.level) / local.scale
    pricing = Pricing(
        local.fixed + bound, local.fixed, local.multipliers, local.level, local.scale, surplus
    )

    information = space.information(design)
    score = criterion.score(information)
    efficiency = _efficiency(space, design, score, pricing)
    return Certificate(design, information, score, efficiency, dual, working, priced, pricing)


def certify_priced(
    criterion: Criterion,
    space: DesignSpace,
    design: DesignMeasure,
    information: Information,
    dual: Floats,
    multipliers: Floats,
) -> Certificate:
    """Prove a lower bound on a design's efficiency, given the dual matrix and Lagrange multipliers.

    Unlike `certify`, it evaluates every arm. That suits a pool with many columns, where few arms
    could be skipped.
    """
    prices, limits = space.prices(dual), space.limits
    fixed = float(np.square(space.base @ dual).sum())
    net = prices - limits.charges(multipliers) if limits.has_rows else prices
    arms, weights = limits.fill(net)
    level, scale = float(net[arms[-1]]), max(float(prices[arms].max()), 1e-15 * fixed, 1e-300)
    bound = fixed + float(net[arms] @ weights + multipliers @ limits.bounds)
    pricing = Pricing(bound, fixed, multipliers, level, scale, (net - level) / scale)
    score = criterion.score(information)
    efficiency = _efficiency(space, design, score, pricing)
    priced = np.arange(len(prices))
    return Certificate(design, information, score, efficiency, dual, design.arms, priced, pricing)


def _efficiency(space: DesignSpace, design: DesignMeasure, score: float, pricing: Pricing) -> float:
    if not space.limits.on(design.arms).allow(design.weights):
        return 0.0
    return min(1.0, score / pricing.bound) * (1 - 2 * space.arms.rounding_error)
