"""Solve an optimal design the textbook way: in CVXPY with Clarabel, and a variable for each arm.

Other benchmarks import this module as a baseline; it is not run by itself.
"""

from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from solvers.numerics.arrays import Floats
from solvers.numerics.limits import Constraint


def information_of(arms: Floats, weights: cp.Variable) -> cp.Expression:
    """Return the information matrix M, for arms of one row or several."""
    count, columns = len(arms), arms.shape[-1]
    rows = arms.reshape(count, -1, columns)
    # One matrix-vector product: a sum of one expression for each arm would be slower still.
    products = np.einsum("kri,krj->ijk", rows, rows).reshape(-1, count)
    return cp.reshape(products @ weights, (columns, columns), order="C")


def solve_textbook(
    arms: Floats, criterion: str, constraints: Sequence[Constraint] = ()
) -> tuple[Floats, float]:
    """Return the weights and the value of the D-, A- or E-optimal design."""
    count, columns = arms.shape
    weights = cp.Variable(count, nonneg=True)
    information = information_of(arms, weights)
    objective = {
        "D": lambda: cp.Maximize(cp.log_det(information)),
        "A": lambda: cp.Minimize(cp.matrix_frac(np.eye(columns), information)),
        "E": lambda: cp.Maximize(cp.lambda_min(information)),
    }[criterion]()
    rules = [cp.sum(weights) == 1]
    for constraint in constraints:
        total = np.asarray(constraint.coefficients) @ weights
        if constraint.min is not None:
            rules.append(total >= constraint.min)
        if constraint.max is not None:
            rules.append(total <= constraint.max)
    value = float(cp.Problem(objective, rules).solve(solver=cp.CLARABEL, max_threads=1))
    return np.asarray(weights.value), 1 / value if criterion == "E" else value
