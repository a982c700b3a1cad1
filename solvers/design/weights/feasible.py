"""Weights that obey the constraints, from linear programs on a few of the arms at a time."""

from collections.abc import Callable

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats, Ints, assorted, largest, union
from solvers.numerics.limits import Limits
from solvers.numerics.space import DesignMeasure, DesignSpace

NEW_DIRECTION = 1e-8  # the least reach in a direction that counts, where the mean square is 1

_MOST_ROUNDS = 200
_NO_GAIN = 1e-9


def feasible_design(space: DesignSpace, shortlist: Ints) -> DesignMeasure:
    """Return weights that obey the constraints and estimate as much as any such weights can.

    They are the mean of vertices of the feasible set, each of which reaches a new direction. Raises
    InvalidProblem if no weights obey the constraints.
    """
    arms = _roomy_arms(space, shortlist)
    vertices: list[DesignMeasure] = []
    used, missing = space.arms.spanning(np.arange(0), NEW_DIRECTION)
    for searches_pool in (False, True):
        while missing.size:
            if searches_pool:
                reach = _reach(space.arms.forms(missing))
                arms = _generate(space, arms, reach, Limits.maximise)
            vertex = _vertex(space, arms, missing)
            if vertex is None and not searches_pool:
                no_prices = np.zeros(space.limits.size)
                arms = _generate(space, arms, no_prices, lambda few, _: few.least_violation())
                vertex = _vertex(space, arms, missing)
            if vertex is None:
                break
            weighted = vertex[0] > 1e-12
            vertices.append(DesignMeasure(arms[weighted], vertex[0][weighted]))
            used, before = union(used, arms[weighted]), _dimensions(missing)
            _, missing = space.arms.spanning(used, NEW_DIRECTION)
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
    return np.where(forms > NEW_DIRECTION**2, np.sqrt(forms), 0)


def _roomy_arms(space: DesignSpace, arms: Ints) -> Ints:
    """Return these arms, and as many more as it takes for their caps to leave a choice."""
    limits = space.limits
    if limits.caps is not None and limits.caps[arms].sum() < 2:
        leverage = np.where(limits.caps > 0, space.arms.lengths, -1)
        more = largest(leverage, 3 * len(limits.fill(leverage)[0]))
        arms = union(arms, more[leverage[more] >= 0])
    return arms


def _generate(
    space: DesignSpace,
    arms: Ints,
    prices: Floats,
    solve: Callable[[Limits, Floats], tuple[Floats, Floats] | None],
) -> Ints:
    """Column generation: add the arms that the multipliers favour, until there are none."""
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
