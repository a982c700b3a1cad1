"""Measure the quality and the CPU time of exact designs on pools.

    python -m benchmarks.exact_designs

They are compared with the recorded results of two R packages, with proven optima, and with a plain
Fedorov exchange.
"""

import time
from itertools import combinations_with_replacement, product

import numpy as np
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits

from solvers.design.exact import kernels
from solvers.design.result import AllocationResult
from solvers.numerics.arrays import Floats
from solvers.problem import DesignProblem
from solvers.solve import solve_design
from tests.solvers.pools import gaussian, main_effects, polynomial, quadratic_grid

# Each has a name, the arms, the runs, and the peers' values under D and A. A value is the better
# of OptimalDesign's od_KL (5 s) and AlgDesign's optFederov (20 starts).
PEERS = [
    ("quadratic, 3 factors", quadratic_grid(3), 10, -8.9273, 38.8),
    ("quadratic, 3 factors", quadratic_grid(3), 14, -7.6993, 32.2),
    ("quadratic, 4 factors", quadratic_grid(4), 15, -12.8333, 65.2621),
    ("quadratic, 5 factors", quadratic_grid(5), 21, -16.3547, 104.0904),
    ("quadratic, 5 factors", quadratic_grid(5), 30, -15.1378, 66.5883),
    ("main effects, 11 factors", main_effects(11), 12, 0.0, 12.0),
]
# The largest determinants of ±1 matrices of these orders, which are proven.
LARGEST_DETERMINANTS = {7: 576, 9: 14_336, 10: 73_728, 11: 327_680, 13: 14_929_920}


def interactions(factors: int) -> Floats:
    grid = np.array(list(product((-1.0, 1.0), repeat=factors)))
    pairs = [(i, j) for i, j in combinations_with_replacement(range(factors), 2) if i < j]
    return np.column_stack([np.ones(len(grid)), grid, *(grid[:, i] * grid[:, j] for i, j in pairs)])


def solve(
    arms: Floats, criterion: str, budget: int, max_pulls: int | None = None
) -> tuple[AllocationResult, int, float]:
    """Find an exact design, and return its allocation, its rank and the CPU seconds taken."""
    problem = DesignProblem(arms, criterion, budget=budget, rounding="exact", max_pulls=max_pulls)
    started = time.process_time()
    result = solve_design(problem)
    seconds = time.process_time() - started
    assert result.allocation is not None
    rank = np.linalg.matrix_rank(arms[result.support[result.allocation.pulls > 0]])
    return result.allocation, int(rank), seconds


def fedorov(arms: Floats, budget: int, starts: int = 20) -> float:
    """Return the best log det M that Fedorov's exchange finds.

    From each random start, it makes the best swap of one run until no swap gains.
    """
    random, best = np.random.default_rng(0), -np.inf
    for _ in range(starts):
        runs = random.integers(len(arms), size=budget)
        for _ in range(500):
            inverse = np.linalg.inv(arms[runs].T @ arms[runs] + 1e-8 * np.eye(arms.shape[1]))
            variances = np.einsum("ij,ij->i", arms @ inverse, arms)
            ratios = np.outer(1 - variances[runs], 1 + variances)
            ratios += (arms[runs] @ inverse @ arms.T) ** 2
            if ratios.max() < 1 + 1e-7:
                break
            leaving, entering = np.unravel_index(ratios.argmax(), ratios.shape)
            runs[leaving] = entering
        best = max(best, np.linalg.slogdet(arms[runs].T @ arms[runs] / budget)[1])
    return float(best)


def compare(name: str, arms: Floats, criterion: str, budget: int, reference: float) -> None:
    allocation, _, seconds = solve(arms, criterion, budget)
    lead = (allocation.value - reference) * (1 if criterion == "D" else -1)
    verdict = "better" if lead > 1e-4 else "equal" if lead > -1e-4 else "WORSE"
    print(
        f"{name:26} {criterion} S={budget:<3} {allocation.value:10.4f} against {reference:10.4f}"
        f"  {verdict:6}  efficiency ≥ {allocation.efficiency:.3f}  {seconds:.2f} s"
    )


def main() -> None:
    kernels.load(with_proof=False)
    print("Against the better of od_KL and optFederov")
    for name, arms, budget, best_d, best_a in PEERS:
        compare(name, arms, "D", budget, best_d)
        compare(name, arms, "A", budget, best_a)

    print("\nAgainst the proven optimum")
    for order, determinant in LARGEST_DETERMINANTS.items():
        optimum = 2 * np.log(determinant) - order * np.log(order)
        compare(f"main effects, {order - 1} factors", main_effects(order - 1), "D", order, optimum)
    compare("interactions, 5 factors", interactions(5), "D", 16, 0.0)
    compare("interactions, 6 factors", interactions(6), "D", 32, 0.0)

    print("\nAgainst Fedorov's exchange from 20 starts")
    for name, arms, budget in [
        ("quadratic, 4 factors", quadratic_grid(4), 24),
        ("quadratic, 6 factors", quadratic_grid(6), 34),
        ("quadratic, 11 levels³", quadratic_grid(3, 11), 12),
        ("quadratic, 7 factors", quadratic_grid(7), 40),
        ("main effects, 13 factors", main_effects(13), 14),
        ("interactions, 7 factors", interactions(7), 36),
        ("degree 6 on 201 points", polynomial(np.linspace(-1, 1, 201), 6), 10),
        ("Gaussian 5,000 × 12", gaussian(5000, 12), 15),
    ]:
        compare(name, arms, "D", budget, fedorov(arms, budget))

    print("\nSubsets (max_pulls = 1)")
    for name, arms, budget in [
        ("digits, rank 61", load_digits().data, 80),
        ("Gaussian 100,000 × 20", gaussian(100_000, 20), 200),
    ]:
        for criterion in "DGAEI":
            allocation, rank, seconds = solve(arms, criterion, budget, max_pulls=1)
            print(
                f"{name:26} {criterion} S={budget:<3} rank {rank}"
                f"  efficiency ≥ {allocation.efficiency:.3f}  {seconds:.2f} s"
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
