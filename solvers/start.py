"""A first design: allowed, able to estimate what is asked for, and fairly good."""

from dataclasses import dataclass, replace

import numpy as np

from solvers.arrays import Floats, Ints, largest, squared_norms
from solvers.criteria.base import Criterion, SmoothCriterion
from solvers.errors import InvalidProblem
from solvers.linalg import inverse_root, spanning_rows
from solvers.space import Design, DesignSpace

FEW_ARMS = 100  # a pool this small is its own working set

_NEW_DIRECTION = 1e-8  # the least reach in a direction that counts, where the mean square is 1


@dataclass(frozen=True)
class Start:
    design: Design
    anchor: Ints  # with these arms, any working set spans and can meet the constraints
    working: Ints  # the design's arms, and others that look promising


def find_start(criterion: Criterion, space: DesignSpace) -> Start:
    shortlist = _shortlist(space)
    limits = space.limits
    if limits.has_rows:
        design = _feasible_design(space, shortlist)
        anchor = design.arms
    else:
        anchor = _spanning_arms(space, shortlist)
        design = Design(anchor, np.full(len(anchor), 1 / len(anchor)))
    if criterion.score(space.information(design)) == 0:
        wanted = "the targets" if criterion.allows_singular else "every coefficient"
        raise InvalidProblem(f"constraints leave no design that can estimate {wanted}.")

    shortlist = np.union1d(shortlist, anchor)
    rough = _rough_design(criterion.guide(), space, shortlist, anchor)
    if not limits.has_rows:
        capped = limits.on(shortlist).caps is not None
        design = _capped_design(criterion.guide(), space, anchor) if capped else rough
    return Start(design, anchor, np.union1d(design.arms, rough.arms))


def _open(space: DesignSpace, merits: Floats) -> Floats:
    return merits if space.limits.caps is None else np.where(space.limits.caps > 0, merits, -1.0)


def _shortlist(space: DesignSpace) -> Ints:
    """Arms of high leverage, and a sample of the rest: on a grid the former are all corners."""
    leverage = space.arms.lengths if space.gains is None else space.arms.lengths * space.gains
    leverage = _open(space, leverage)
    count = max(FEW_ARMS, 20 * space.rank)
    arms = largest(leverage, count)
    if count < len(leverage):
        arms = np.union1d(arms, np.random.default_rng(0).integers(len(leverage), size=count // 3))
    return arms[leverage[arms] >= 0]


def _spanning_arms(space: DesignSpace, shortlist: Ints) -> Ints:
    """As few arms as span all that the open arms do."""
    floor = 0.01
    while True:
        chosen, missing = spanning_rows(space.arms.rows(shortlist), floor)
        if not missing.size:
            break
        outside = _open(space, space.arms.forms(missing))
        reach = np.sqrt(outside.max())
        if reach < _NEW_DIRECTION:
            break
        floor = min(floor, reach / 4)
        added = largest(outside, 10 * missing.shape[1])
        shortlist = np.union1d(shortlist, added[outside[added] > 0])
        if floor < _NEW_DIRECTION**2:
            break
    return np.sort(shortlist[chosen]) if len(chosen) else shortlist[:1]


def _feasible_design(space: DesignSpace, shortlist: Ints) -> Design:
    """The mean of vertices of the allowed weights, each of which reaches a new direction."""
    everything = np.flatnonzero(_open(space, np.ones(len(space.arms))) > 0)
    vertices: list[Design] = []
    used, missing = np.arange(0), np.eye(space.rank)
    for arms in (shortlist, everything):
        limits = space.limits.on(arms)
        while missing.size:
            reach = space.arms.forms(missing, arms)
            dearest = limits.dearest(np.where(reach > _NEW_DIRECTION**2, np.sqrt(reach), 0))
            if dearest is None:
                break
            weighted = dearest[0] > 1e-12
            vertices.append(Design(arms[weighted], dearest[0][weighted]))
            used, before = np.union1d(used, arms[weighted]), missing.shape[1]
            _, missing = spanning_rows(space.arms.rows(used), _NEW_DIRECTION)
            if missing.shape[1] >= before:
                break
    if not vertices:
        others = " and max_pulls" if space.limits.on(everything).caps is not None else ""
        raise InvalidProblem(f"constraints{others} are impossible: no weights meet them all.")
    weights = np.mean([vertex.weights_on(used) for vertex in vertices], axis=0)
    return Design(used, weights / weights.sum())


def _rough_design(guide: SmoothCriterion, space: DesignSpace, arms: Ints, anchor: Ints) -> Design:
    """Some multiplicative steps, which ignore the limits, and then the heaviest arms."""
    weights = np.full(len(arms), 1 / len(arms))
    if len(arms) <= FEW_ARMS:
        return Design(arms, weights)
    subproblem = space.on(arms).completed()
    for _ in range(round(8 / guide.step_power)):
        dual = guide.gradient(inverse_root(subproblem.weighted_rows(weights)))
        prices = squared_norms(subproblem.rows @ dual)
        weights *= (prices / max(prices.max(), 1e-300)) ** guide.step_power
        weights += 1e-9 / len(arms)
        weights /= weights.sum()
    kept = np.union1d(
        largest(weights, max(FEW_ARMS // 2, 8 * space.rank)), arms.searchsorted(anchor)
    )
    return Design(arms[kept], weights[kept] / weights[kept].sum())


def _capped_design(guide: SmoothCriterion, space: DesignSpace, anchor: Ints) -> Design:
    """The dearest arms, filled to their caps, after some Frank–Wolfe steps."""
    limits = space.limits
    assert limits.caps is not None
    reserved = np.zeros(len(space.arms))
    reserved[anchor] = np.minimum(limits.caps[anchor], 1 / len(anchor)) / 2
    left = 1 - reserved.sum()
    rest = replace(limits, caps=(limits.caps - reserved) / left)
    factor = np.vstack([np.eye(space.rank), space.base])
    for step in range(12):
        arms, weights = rest.fill(space.prices(guide.gradient(inverse_root(factor))))
        share = 2 / (step + 3)
        added = space.on(arms).weighted_rows(weights) * np.sqrt(share)
        factor = np.linalg.qr(np.vstack([factor * np.sqrt(1 - share), added]), mode="r")
    reserved[arms] += left * weights
    support = np.flatnonzero(reserved)
    return Design(support, reserved[support])
