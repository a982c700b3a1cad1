"""Starting designs for the search for optimal weights: feasible, estimable and fairly good."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from solvers.criteria.base import Criterion, SmoothCriterion
from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats, Ints, assorted, largest, union
from solvers.numerics.design_space import DesignMeasure, DesignSpace
from solvers.numerics.limits import Limits
from solvers.numerics.linalg import inverse_root, qr_triangle
from solvers.stopping import ShouldStop

FEW_ARMS = 100  # a pool this small is its own working set

_FRANK_WOLFE_STEPS = 30
_NEW_DIRECTION = 1e-8  # the least reach in a direction that counts, where the mean square is 1
_MOST_ROUNDS = 200  # of column generation, in the search for feasible weights
_NO_GAIN = 1e-9


@dataclass(frozen=True)
class Start:
    """A starting design for the search for optimal weights, and the first arms to work on."""

    design: DesignMeasure
    anchor: Ints  # with these arms, any working set spans and can meet the constraints
    working: Ints  # the design's arms, and others that look promising
    dual: Floats | None = None  # if a better one is known than the design implies
    is_trial: bool = False  # whether to solve on its working set alone first


def find_start(criterion: Criterion, space: DesignSpace, should_stop: ShouldStop) -> Start:
    """Find a fairly good starting design that obeys the limits and estimates what is asked.

    Raises InvalidProblem if there is none.
    """
    shortlist = _shortlist(space)
    limits = space.limits
    if limits.has_rows:
        design = _feasible_design(space, shortlist)
        anchor = design.arms
    else:
        anchor = spanning_arms(space, shortlist)
        design = DesignMeasure(anchor, np.full(len(anchor), 1 / len(anchor)))
    if criterion.score(space.information(design)) == 0:
        if limits.has_rows or limits.caps is not None:
            raise InvalidProblem(
                f"constraints leave no design that can estimate {criterion.estimand}."
            )
        raise InvalidProblem(
            "existing and variances are too uneven: some directions would have 1e20 times the "
            "information of others."
        )

    shortlist = union(shortlist, anchor)
    rough = _rough_design(criterion.guide(), space, shortlist, anchor, should_stop)
    if not limits.has_rows:
        capped = limits.on(shortlist).caps is not None
        design = _capped_design(criterion.guide(), space, anchor, should_stop) if capped else rough
    return Start(design, anchor, union(design.arms, rough.arms, anchor))


def trial_start(criterion: Criterion, space: DesignSpace, arms: Ints) -> Start | None:
    """Return a starting design with equal weights on `arms`, a guess at those the optimum uses.

    Return None if they cannot estimate what is asked. The problem must have no caps or constraints.
    """
    arms = union(arms)
    design = DesignMeasure(arms, np.full(len(arms), 1 / len(arms)))
    if criterion.score(space.information(design)) == 0:
        return None
    return Start(design, arms, arms, is_trial=True)


def start_from(design: DesignMeasure, space: DesignSpace) -> Start:
    """Return a start for the working-set search from a design that another method has reached."""
    anchor = spanning_arms(space, design.arms[np.argsort(-design.weights)])
    if space.limits.has_rows:
        anchor = union(anchor, design.arms)
    return Start(design, anchor, union(design.arms, anchor))


def _open(space: DesignSpace, merits: Floats) -> Floats:
    """Return the per-arm values `merits`, with −1 for each arm whose weight is capped at 0."""
    return merits if space.limits.caps is None else np.where(space.limits.caps > 0, merits, -1.0)


def _shortlist(space: DesignSpace) -> Ints:
    """Return the first arms to consider: those of highest leverage, plus a random sample.

    The sample adds variety, since on a grid the arms of highest leverage are all corners.
    """
    leverage = space.arms.lengths if space.gains is None else space.arms.lengths * space.gains
    leverage = _open(space, leverage)
    count = max(FEW_ARMS, (16 + min(space.rank // 4, 25)) * space.rank)
    arms = largest(leverage, count)
    if count < len(leverage):
        arms = union(arms, np.random.default_rng(0).integers(len(leverage), size=count // 3))
    return arms[leverage[arms] >= 0]


def spanning_arms(space: DesignSpace, shortlist: Ints) -> Ints:
    """Return a minimal set of arms that spans the same space as all the allowed arms.

    Arms in `shortlist` are tried first.
    """
    floor = 0.01
    shortlist = shortlist[:: 1 + len(shortlist) // max(1000, 3 * space.rank)]
    while True:
        chosen, missing = space.arms.spanning(shortlist, floor)
        if not missing.size:
            break
        outside = _open(space, space.arms.forms(missing))
        reach = np.sqrt(outside.max())
        if reach < _NEW_DIRECTION:
            break
        floor = min(floor, reach / 4)
        added = largest(outside, 10 * missing.shape[-1])
        shortlist = union(shortlist, added[outside[added] > 0])
        if floor < _NEW_DIRECTION**2:
            break
    return np.sort(shortlist[chosen]) if len(chosen) else shortlist[:1]


def _rough_design(
    guide: SmoothCriterion, space: DesignSpace, arms: Ints, anchor: Ints, should_stop: ShouldStop
) -> DesignMeasure:
    """Return a rough design on `arms`, from a few steps of the multiplicative algorithm.

    Caps and constraints are ignored. Only the arms of most weight, and the `anchor` arms, are kept.
    """
    weights = np.full(len(arms), 1 / len(arms))
    if len(arms) <= FEW_ARMS:
        return DesignMeasure(arms, weights)
    subproblem = space.on(arms).completed() if guide.allows_singular else space.on(arms)
    for _ in range(round(max(10, space.rank / 3) / guide.step_power)):
        if should_stop():
            break
        dual = guide.gradient(inverse_root(subproblem.weighted_rows(weights)))
        prices = subproblem.prices(dual)
        if prices.max() <= 1.01 * (weights @ prices):
            break
        weights *= (prices / prices.max()) ** guide.step_power
        weights += 1e-9 / len(arms)
        weights /= weights.sum()
    per_rank = 8 + min(space.rank // 15, 10)  # optimal supports grow faster than the rank
    kept = union(
        largest(weights, max(FEW_ARMS // 2, per_rank * space.rank)), arms.searchsorted(anchor)
    )
    return DesignMeasure(arms[kept], weights[kept] / weights[kept].sum())


def _capped_design(
    guide: SmoothCriterion, space: DesignSpace, anchor: Ints, should_stop: ShouldStop
) -> DesignMeasure:
    """Return a starting design that obeys the arms' caps, found by some Frank–Wolfe steps."""
    limits = space.limits
    assert limits.caps is not None
    reserved = np.zeros(len(space.arms))
    reserved[anchor] = np.minimum(limits.caps[anchor], 1 / len(anchor)) / 2
    left = 1 - reserved.sum()
    room = (limits.caps - reserved) / left
    rest = replace(limits, caps=room)
    identity = np.tile(np.eye(space.rank), (*space.base.shape[:-2], 1, 1))
    factor = np.concatenate([identity, space.base], axis=-2)
    mean = np.zeros(len(room))
    for step in range(_FRANK_WOLFE_STEPS):
        prices = space.prices(guide.gradient(inverse_root(factor)))
        arms, weights = rest.fill(prices)
        share = 2 / (step + 3)
        mean *= 1 - share
        mean[arms] += share * weights
        added = space.on(arms).weighted_rows(weights) * np.sqrt(share)
        factor = qr_triangle(factor * np.sqrt(1 - share), added)
        if should_stop():
            break

    def filled(merits: Floats) -> DesignMeasure:
        arms, weights = rest.fill(merits)
        total = reserved.copy()
        total[arms] += left * weights
        return DesignMeasure(np.flatnonzero(total), total[total > 0])

    # Where prices tie, the top arms are all alike, and a draw by the mean weights is better.
    chances = mean / np.maximum(room, 1e-300)
    drawn = filled(chances - np.random.default_rng(0).random(len(room)))
    return max(filled(prices), drawn, key=lambda design: guide.score(space.information(design)))


def _feasible_design(space: DesignSpace, shortlist: Ints) -> DesignMeasure:
    """Return weights that obey the constraints and estimate as much as any such weights can.

    They are the mean of several vertices of the feasible set, each picked to raise the design's
    rank. Raises InvalidProblem if no weights obey the constraints.
    """
    arms = _with_room_under_caps(space, shortlist)
    vertices: list[DesignMeasure] = []
    used, missing = space.arms.spanning(np.arange(0), _NEW_DIRECTION)
    for searches_pool in (False, True):
        while missing.size:
            if searches_pool:
                reach = _reach(space.arms.forms(missing))
                arms = _generate_columns(space, arms, reach, Limits.maximise)
            vertex = _vertex(space, arms, missing)
            if vertex is None and not searches_pool:
                no_prices = np.zeros(space.limits.size)
                arms = _generate_columns(
                    space, arms, no_prices, lambda few, _: few.least_violation()
                )
                vertex = _vertex(space, arms, missing)
            if vertex is None:
                break
            weighted = vertex[0] > 1e-12
            vertices.append(DesignMeasure(arms[weighted], vertex[0][weighted]))
            used, before = union(used, arms[weighted]), _dimensions(missing)
            _, missing = space.arms.spanning(used, _NEW_DIRECTION)
            if _dimensions(missing) >= before:
                break
    if not vertices:
        caps = space.limits.caps
        others = " and max_pulls" if caps is not None and caps[caps > 0].min() < 1 else ""
        raise InvalidProblem(f"constraints{others} are impossible: no weights meet them all.")
    weights = np.mean([vertex.weights_on(used) for vertex in vertices], axis=0)
    return DesignMeasure(used, weights / weights.sum())


def _dimensions(orthonormal: Floats) -> int:
    return round(np.vdot(orthonormal, orthonormal))


def _vertex(space: DesignSpace, arms: Ints, missing: Floats) -> tuple[Floats, Floats] | None:
    return space.limits.on(arms).maximise(_reach(space.arms.forms(missing, arms)))


def _reach(forms: Floats) -> Floats:
    return np.where(forms > _NEW_DIRECTION**2, np.sqrt(forms), 0)


def _with_room_under_caps(space: DesignSpace, arms: Ints) -> Ints:
    """Return these arms, plus more of high leverage if their caps on weight add up to under 2.

    Weights sum to 1, so tighter caps would leave the optimiser little choice.
    """
    limits = space.limits
    if limits.caps is not None and limits.caps[arms].sum() < 2:
        leverage = np.where(limits.caps > 0, space.arms.lengths, -1)
        more = largest(leverage, 3 * len(limits.fill(leverage)[0]))
        arms = union(arms, more[leverage[more] >= 0])
    return arms


def _generate_columns(
    space: DesignSpace,
    arms: Ints,
    prices: Floats,
    solve: Callable[[Limits, Floats], tuple[Floats, Floats] | None],
) -> Ints:
    """Return `arms` plus the pool's other arms that a linear program needs, by column generation.

    `solve` solves the program on some arms, with `prices` as its objective's coefficients. Arms
    whose reduced cost shows that they would improve it are added, until none is left.
    """
    for _ in range(_MOST_ROUNDS):
        few = space.limits.on(arms)
        if (solved := solve(few, prices[arms])) is None:
            break
        net = prices - space.limits.charges(solved[1])
        if space.limits.caps is not None:
            net[space.limits.caps == 0] = -np.inf
        level = net[arms][few.fill(net[arms])[0][-1]]
        level += _NO_GAIN * max(float(prices.max()), float(np.abs(solved[1]).max()))
        net[arms] = -np.inf
        entering = assorted(net, max(100, 2 * len(few.bounds), len(arms) // 4), level)
        if not (net[entering] > level).any():
            break
        arms = union(arms, entering[net[entering] > level])
    return arms
