"""Independent answers: the definitions in raw coordinates, and a direct CVXPY model."""

from itertools import combinations

import cvxpy as cp
import numpy as np


def dense(result, arms, of=None):
    """A result's weights, or other numbers in step with its support, for every arm."""
    values = np.zeros(len(arms))
    values[result.support] = result.weights if of is None else of
    return values


def information(problem, amounts, total=None):
    """M for weights (a `total` of pulls, by default the budget) on top of the existing pulls."""
    arms = np.asarray(problem.arms, dtype=float)
    shares = amounts
    if problem.existing is not None:
        total = total or problem.budget
        shares = (problem.existing + total * amounts) / (problem.existing.sum() + total)
    if problem.variances is not None:
        arms = arms / np.sqrt(problem.variances)[:, None]
    if isinstance(shares, cp.Expression):
        return arms.T @ cp.diag(shares) @ arms
    return arms.T * shares @ arms


def targets_of(problem):
    return np.asarray(problem.arms if problem.targets is None else problem.targets, dtype=float)


def value(problem, matrix):
    """The criterion's value for a pool of full rank; the worst there is if it is not estimable."""
    name, targets = problem.criterion, targets_of(problem)
    inverse = np.linalg.pinv(matrix, rcond=1e-12, hermitian=True)
    if not np.allclose(targets @ inverse @ matrix, targets, atol=1e-6):
        return -np.inf if name == "D" else np.inf
    variances = np.einsum("ij,jk,ik->i", targets, inverse, targets)
    return {
        "D": np.linalg.slogdet(matrix)[1],
        "A": np.trace(inverse),
        "E": np.linalg.eigvalsh(inverse)[-1],
        "G": variances.max(),
        "I": variances.mean(),
        "c": variances[0],
    }[name]


def efficiency(problem, found, best):
    rank = np.shape(problem.arms)[1]
    return np.exp((found - best) / rank) if problem.criterion == "D" else best / found


def best_value(problem):
    """The optimum by one conic program over the whole pool, in raw coordinates."""
    count, columns = np.shape(problem.arms)
    weights = cp.Variable(count, nonneg=True)
    matrix = information(problem, weights)
    matrix = (matrix + matrix.T) / 2
    rules = [cp.sum(weights) == 1]
    for constraint in problem.constraints:
        if constraint.min is not None:
            rules.append(np.asarray(constraint.coefficients) @ weights >= constraint.min)
        if constraint.max is not None:
            rules.append(np.asarray(constraint.coefficients) @ weights <= constraint.max)
    if problem.max_pulls is not None:
        existing = 0 if problem.existing is None else problem.existing
        rules.append(weights <= np.maximum(problem.max_pulls - existing, 0) / problem.budget)

    def solve(objective):
        return cp.Problem(objective, rules).solve(solver=cp.CLARABEL)

    targets = targets_of(problem)
    match problem.criterion:
        case "D":
            return solve(cp.Maximize(cp.log_det(matrix)))
        case "E":
            return 1 / solve(cp.Maximize(cp.lambda_min(matrix)))
        case "A":
            return solve(cp.Minimize(cp.matrix_frac(np.eye(columns), matrix)))
        case "G":
            variances = cp.hstack([cp.matrix_frac(target, matrix) for target in targets])
            return solve(cp.Minimize(cp.max(variances)))
    root = np.linalg.qr(targets, mode="r").T
    return solve(cp.Minimize(cp.matrix_frac(root, matrix))) / len(targets)


def equivalence_bound(arms, weights, criterion):
    """The equivalence theorem's bound for D, G, A or I (at the arms), from the weights alone."""
    arms = np.asarray(arms, dtype=float)
    scales = np.linalg.norm(arms, axis=0)
    arms, scales = arms[:, scales > 0], scales[scales > 0]
    left, singular, right = np.linalg.svd(arms / scales, full_matrices=False)
    rank = (singular > 1e-12 * singular[0]).sum()
    basis = left[:, :rank]
    root = np.linalg.inv(np.linalg.qr(basis * np.sqrt(weights)[:, None], mode="r"))
    if criterion in "DG":
        return rank / np.square(basis @ root).sum(axis=1).max()
    spread = root.T
    if criterion == "A":
        # The raw coefficients are these combinations of the coefficients in `basis`.
        raw = singular[:rank, None] * right[:rank] * scales
        full = rank == len(scales)
        spread = root.T @ (right / singular[:, None] / scales if full else np.linalg.pinv(raw).T)
    return np.square(spread).sum() / np.square(basis @ root @ spread).sum(axis=1).max()


def greedy_subset(arms, count, prior_variance=1e6):
    """Pick `count` arms greedily: each time, the one that those picked so far predict worst."""
    inverse = prior_variance * np.eye(arms.shape[1])
    variances, chosen = prior_variance * np.vecdot(arms, arms), []
    for _ in range(count):
        chosen.append(int(variances.argmax()))
        direction = inverse @ arms[chosen[-1]] / np.sqrt(1 + variances[chosen[-1]])
        inverse -= np.outer(direction, direction)
        variances -= (arms @ direction.astype(np.result_type(arms, np.float32))) ** 2
        variances[chosen[-1]] = -np.inf
    return chosen


def polynomial_rows(runs, model):
    """Return the model matrix of a linear, interactions or quadratic model at these runs."""
    pairs = [a * b for a, b in combinations(runs.T, 2)] if model != "linear" else []
    return np.column_stack(
        [np.ones(len(runs)), runs, *pairs, *(runs.T**2 if model == "quadratic" else [])]
    )


def blocked_information(rows, blocks, ratio):
    """XᵀV⁻¹X, where V = I + ratio·ZZᵀ; with None, each block has a fixed effect of its own."""
    marks = (np.asarray(blocks)[:, None] == np.unique(blocks)).astype(float)
    if ratio is None:
        return rows.T @ (rows - marks @ np.linalg.pinv(marks) @ rows)
    return rows.T @ np.linalg.solve(np.eye(len(rows)) + ratio * marks @ marks.T, rows)
