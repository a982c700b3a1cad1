"""Restates limits on pulls as limits on each arm's share of the money, for designs with costs.

An arm with the share v of `spend` gets v·spend/cost pulls. So a limit on a total is linear in v,
and so is one on a mean: Σ a·pulls ≤ b·Σ pulls is Σ v·(a − b)/cost ≤ 0.
"""

from dataclasses import replace

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats
from solvers.numerics.limits import Constraint, PoolLimits
from solvers.problem import DesignProblem


def spending_limits(problem: DesignProblem, costs: Floats, room: Floats | None) -> PoolLimits:
    """Restate a problem's constraints and caps as limits on each arm's share of the spending.

    `room` is the most pulls of each arm. If money may be left over, the limits have one extra arm,
    which takes it.
    """
    spend, restated = problem.spend or 1.0, []
    means = [replace(each, at_least=None, at_most=None) for each in problem.constraints]
    PoolLimits.of(means, None, len(costs))  # refuses, in the user's terms, any that cannot hold
    for index, each in enumerate(problem.constraints):
        own = np.asarray(each.coefficients, dtype=float)
        if each.min is not None and each.min == each.max:
            restated.append(Constraint((own - each.min) / costs, 0.0, 0.0))
        elif each.min is not None or each.max is not None:
            sides = ((1, each.max), (-1, each.min))
            restated += [
                Constraint(sign * (own - end) / costs, max=0.0)
                for sign, end in sides
                if end is not None
            ]
        if each.at_least is not None or each.at_most is not None:
            restated.append(_total(own * spend / costs, each, index))
    caps = None if room is None else np.minimum(room * costs / spend, 1)
    has_totals = any({each.at_least, each.at_most} != {None} for each in problem.constraints)
    if not has_totals and (caps is None or (not restated and caps.sum() > 1)):
        return PoolLimits.of(restated, caps, len(costs))
    # An idle arm, which teaches nothing and counts towards no limit, takes what cannot be spent.
    restated = [replace(each, coefficients=np.append(each.coefficients, 0)) for each in restated]
    return PoolLimits.of(restated, None if caps is None else np.append(caps, 1), len(costs) + 1)


def _total(coefficients: Floats, limit: Constraint, index: int) -> Constraint:
    least, most = min(float(coefficients.min()), 0), max(float(coefficients.max()), 0)
    if (limit.at_least or 0) > most * (1 + 1e-15) or (limit.at_most or 0) < least * (1 + 1e-15):
        raise InvalidProblem(
            f"constraints[{index}] is impossible: within spend, its total lies between {least:g} "
            f"and {most:g}."
        )
    return Constraint(coefficients, limit.at_least, limit.at_most)
