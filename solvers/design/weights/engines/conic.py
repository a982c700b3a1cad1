"""The engine that optimises the weights as a conic program, through CVXPY and Clarabel."""

import warnings

import numpy as np

from solvers.criteria.base import Criterion
from solvers.design.weights.engines.base import Effort, Engine, Solution
from solvers.numerics.arrays import Floats
from solvers.numerics.design_space import Subproblem
from solvers.numerics.linalg import inverse_root


def _solve(
    criterion: Criterion, subproblem: Subproblem, start: Floats, effort: Effort
) -> Solution | None:
    import cvxpy as cp  # takes seconds, so only those who ask for this engine wait for it

    # Coordinates in which a fair design has M = I keep the cones well scaled.
    root = inverse_root(subproblem.weighted_rows(0.9 * start + 0.1 / len(start)))
    base, limits = subproblem.base @ root, subproblem.limits
    weights = cp.Variable(len(start), nonneg=True)
    entries = subproblem.grams(root).reshape(-1, len(start)) @ weights + (base.mT @ base).ravel()
    # With several guesses, their matrices stand one above another.
    matrix = cp.reshape(entries, (-1, root.shape[-1]), order="C")
    model = criterion.conic_model(matrix, root)

    constraints = [*model.constraints, cp.sum(weights) == 1]
    if limits.caps is not None:
        constraints.append(weights <= limits.caps)
    if (equal := limits.is_equality).any():
        constraints.append(limits.matrix[equal] @ weights == limits.bounds[equal])
    if not equal.all():
        constraints.append(limits.matrix[~equal] @ weights <= limits.bounds[~equal])

    gap = min(effort.gap, 1e-6)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about accuracy, which the certificate judges
        try:
            cp.Problem(model.objective, constraints).solve(
                solver=cp.CLARABEL, tol_gap_abs=gap, tol_gap_rel=gap, tol_feas=1e-10, max_threads=1
            )
        except cp.SolverError:
            return None
    if weights.value is None:
        return None
    found = np.maximum(np.asarray(weights.value), 0)
    return Solution(found / found.sum(), model.read_dual())


# Its memory grows with the fourth power of the rank, and near this limit a solve takes minutes.
LARGEST_RANK = 64
CVXPY = Engine("cvxpy", _solve, interruptible=False)
