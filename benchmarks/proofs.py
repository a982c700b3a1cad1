"""Time proofs that exact designs are optimal, against the general solver SCIP.

    python -m benchmarks.proofs [--criteria DA] [--pools 0 1 2] [--seconds 20] [--no-scip]

SCIP gets a mixed-integer second-order-cone model. Both start from the design that `solve_design`
finds, and times are CPU seconds. The value is log det XᵀX for D and tr (XᵀX)⁻¹ for A. If a proof is
not finished, its lower bound on the efficiency is printed.
"""

import argparse
import time
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from solvers.design.exact import proof_kernel
from solvers.design.exact.proof import Proof, prove
from solvers.numerics.arrays import Floats, Ints
from solvers.problem import DesignProblem
from solvers.solve import solve_design
from solvers.stopping import Deadline
from tests.solvers.pools import quadratic_grid


def gaussian(arms: int, columns: int) -> Floats:
    return np.random.default_rng(arms + columns).normal(size=(arms, columns))


# The name, the arms, the runs and max_pulls.
POOLS = [
    ("quadratic, 3 factors", quadratic_grid(3), 14, None),
    ("quadratic, 3 factors", quadratic_grid(3), 10, None),
    ("Gaussian 50 × 12", gaussian(50, 12), 18, 1),
    ("Gaussian 60 × 15", gaussian(60, 15), 22, None),
    ("Gaussian 100 × 10", gaussian(100, 10), 15, 1),
    ("Gaussian 200 × 8", gaussian(200, 8), 20, 1),
    ("Gaussian 80 × 20", gaussian(80, 20), 30, 1),
]


def searched(arms: Floats, criterion: str, runs: int, cap: int | None) -> Ints:
    problem = DesignProblem(arms, criterion, budget=runs, rounding="exact", max_pulls=cap)
    result = solve_design(problem)
    assert result.allocation is not None
    pulls = np.zeros(len(arms), np.int64)
    pulls[result.support] = result.allocation.pulls
    return pulls


def value(arms: Floats, criterion: str, pulls: Ints) -> float:
    information = arms.T @ (pulls[:, None] * arms)
    if criterion == "D":
        return float(np.linalg.slogdet(information)[1])
    return float(np.trace(np.linalg.inv(information)))


def ours(arms: Floats, criterion: str, pulls: Ints, cap: int, seconds: float) -> tuple[Proof, int]:
    """Return nextarm's proof, and how many branch-and-bound nodes it visited in all."""
    whitening = np.linalg.inv(np.linalg.cholesky(arms.T @ arms / len(arms)))
    loadings = None if criterion == "D" else whitening
    kernel, nodes = proof_kernel.proof, []

    def counted(*state):
        result = kernel(*state)
        nodes.append(result[-1])
        return result

    deadline = Deadline(time.process_time, time.process_time(), seconds)
    most = np.full(len(arms), cap)
    with patch.object(proof_kernel, "proof", counted):
        return prove(arms @ whitening.T, arms[:0], loadings, pulls, most, deadline), sum(nodes)


def scip(arms: Floats, criterion: str, pulls: Ints, cap: int, seconds: float) -> tuple[Proof, int]:
    """Return SCIP's proof, and how many branch-and-bound nodes it visited.

    Both models have XᵀZ = J and zᵢⱼ² ≤ tᵢⱼ·nᵢ. For A, J = I and Σt is the trace. For D, J is lower
    triangular with Σᵢtᵢⱼ ≤ Jⱼⱼ, and the product of its diagonal is at most det M.
    """
    from pyscipopt import Model, log, quicksum

    (size, d), model = arms.shape, Model()
    model.hideOutput()
    model.setParams({"limits/time": seconds, "timing/clocktype": 1})
    n = model.addMatrixVar(size, vtype="I", ub=cap)
    z, t = model.addMatrixVar((size, d), lb=None), model.addMatrixVar((size, d))
    diagonal, logs = model.addMatrixVar(d, lb=1e-3), model.addMatrixVar(d, lb=None)
    model.addCons(quicksum(n) == int(pulls.sum()))
    for j in range(d):
        for i in range(size):
            model.addCons(z[i, j] * z[i, j] <= t[i, j] * n[i])
        for a in range(j + 1 if criterion == "D" else d):
            entry = quicksum(arms[i, a] * z[i, j] for i in range(size))
            model.addCons(entry == (diagonal[j] if a == j else 0))
        if criterion == "D":
            # Jⱼⱼ is a pivot of M. Without this limit SCIP's first relaxations are unbounded.
            model.chgVarUb(diagonal[j], pulls.sum() * np.max(arms[:, j] ** 2))
            model.addCons(quicksum(t[:, j]) <= diagonal[j])
            model.addCons(logs[j] <= log(diagonal[j]))
        else:
            model.addCons(diagonal[j] == 1)
    model.setObjective(quicksum(logs) if criterion == "D" else -quicksum(t.flat), "maximize")

    information = arms.T @ (pulls[:, None] * arms)
    root = np.linalg.cholesky(information)
    target = root * np.diag(root) if criterion == "D" else np.eye(d)
    each = arms @ np.linalg.solve(information, target)
    start = model.createSol()
    for variables, values in (
        (n, pulls),
        (z, pulls[:, None] * each),
        (t, pulls[:, None] * each**2),
        (diagonal, np.diag(target)),
        (logs, np.log(np.diag(target))),
    ):
        for variable, number in zip(variables.flat, values.flat, strict=True):
            model.setSolVal(start, variable, float(number))
    assert model.checkSol(start, original=True)
    model.addSol(start)
    model.optimize()

    best = np.array([round(model.getVal(each)) for each in n])
    reached, bound = value(arms, criterion, best), model.getDualbound()
    efficiency = np.exp((reached - bound) / d) if criterion == "D" else max(-bound / reached, 0)
    return Proof(best, 1.0 if model.getStatus() == "optimal" else efficiency), model.getNNodes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--criteria", default="DA", choices=["D", "A", "DA"])
    parser.add_argument("--pools", type=int, nargs="+", default=range(len(POOLS)))
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--no-scip", action="store_true")
    given = parser.parse_args()
    ours(np.eye(2), "D", np.array([3, 1]), 4, np.inf)  # so that compiling is not timed
    for criterion in given.criteria:
        for name, arms, runs, cap in (POOLS[i] for i in given.pools):
            pulls = searched(arms, criterion, runs, cap)
            print(f"{criterion}, {name}, {runs} runs: found {value(arms, criterion, pulls):.4f}")
            for label, method in [("nextarm", ours), ("SCIP", scip)][: 1 if given.no_scip else 2]:
                started = time.process_time()
                result, nodes = method(arms, criterion, pulls, cap or runs, given.seconds)
                verdict = "proven" if result.efficiency == 1 else f"≥ {result.efficiency:.4f}"
                print(
                    f"  {label:8}{value(arms, criterion, result.pulls):9.4f}  {verdict:9}"
                    f"{nodes:10,} nodes {time.process_time() - started:6.2f} s",
                    flush=True,
                )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
