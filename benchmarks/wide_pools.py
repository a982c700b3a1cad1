"""Time designs on pools with hundreds of columns.

    python -m benchmarks.wide_pools [weights] [engines] [subsets] [screening]

The parts are weights, `newton` against `gradient`, large exact designs, and screening designs on
two-level factors. Some times are also given in pricing passes, the unit that
`benchmarks.solver_speed` defines.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

import nextarm
from benchmarks.solver_speed import pricing_pass, seconds, solver_seconds
from solvers.numerics.arrays import Floats
from solvers.problem import DesignProblem
from solvers.requests.pool_spec import PoolSpec
from solvers.requests.pools import read_pool
from solvers.solve import solve_design
from tests.solvers.pools import SEVEN_CATEGORIES, correlated, gaussian
from tests.solvers.reference import greedy_subset


def show_passes(name: str, arms: Floats, criteria: str, target: str) -> None:
    one_pass = pricing_pass(arms, 3)
    repeats = 1 if one_pass > 0.5 else 3
    times = {c: solver_seconds(DesignProblem(arms, c), repeats) for c in criteria}
    figures = ", ".join(f"{c} {t:.2f} s, {t / one_pass:.1f} passes" for c, t in times.items())
    print(f"{name}: {figures} (target {target})", flush=True)


def weights() -> None:
    for shape, target in [((20_000, d), 20) for d in (200, 384, 1000)] + [((100_000, 100), 18)]:
        name = f"Gaussian {shape[0]:,} × {shape[1]:,}"
        show_passes(name, gaussian(*shape), "DAI", f"{target}; A and I 3 times D")
    show_passes("correlated 17,970 × 256", correlated(), "DAI", "60; A and I 3 times D")
    show_passes("Gaussian 10,000 × 50", gaussian(10_000, 50), "E", "600")


def engines() -> None:
    for columns in (10, 20, 32, 48, 64):
        for name, arms in (
            ("Gaussian", gaussian(10_000, columns)),
            ("correlated", correlated(columns)),
        ):
            newton, gradient = (
                solver_seconds(DesignProblem(arms, solver=solver), 3)
                for solver in ("newton", "gradient")
            )
            print(f"{name}, {columns} columns: newton {newton:.3f} s, gradient {gradient:.3f} s")


def row_exchange(arms: Floats, budget: int, goal: float) -> tuple[float, float]:
    """Run a plain row exchange as a baseline, and return its log det M and the seconds taken.

    It replaces each run in turn by the best arm, until log det M reaches `goal` or no swap gains.
    """
    started = time.process_time()
    runs = np.random.default_rng(0).choice(len(arms), budget)
    inverse = np.linalg.inv(arms[runs].T @ arms[runs] + 1e-6 * np.eye(arms.shape[1]))
    variances, value = np.einsum("ij,ij->i", arms @ inverse, arms), -np.inf
    while value < goal:
        before = runs.copy()
        for at, run in enumerate(before):
            cross = arms @ (inverse @ arms[run])
            ratios = (1 - variances[run]) * (1 + variances) + cross**2
            if ratios.max() > 1 + 1e-6:
                runs[at] = ratios.argmax()
                for arm, sign in ((runs[at], 1), (run, -1)):
                    direction, share = inverse @ arms[arm], sign / (1 + sign * variances[arm])
                    variances -= share * (arms @ direction) ** 2
                    inverse -= share * np.outer(direction, direction)
        value = np.linalg.slogdet(arms[runs].T @ arms[runs] / budget)[1]
        if np.array_equal(before, runs):
            break
    return float(value), time.process_time() - started


def timed(work: Callable[[], object]) -> tuple[object, float]:
    answers = []
    taken = seconds(lambda: answers.append(work()))
    return answers[0], taken


def subsets() -> None:
    arms = gaussian(20_000, 384)
    problem = DesignProblem(arms, budget=500, rounding="exact", max_pulls=1)
    result, taken = timed(lambda: solve_design(problem))
    chosen = arms[greedy_subset(arms, 500)]
    lead = np.exp((result.allocation.value - np.linalg.slogdet(chosen.T @ chosen / 500)[1]) / 384)
    print(
        f"500 distinct rows of 20,000 × 384: {taken:.1f} s, {taken / pricing_pass(arms, 3):.0f} "
        f"passes (target 100), weights {result.status}, {lead:.4f} times as efficient as greedy"
    )
    design, taken = timed(lambda: nextarm.design(**SEVEN_CATEGORIES, budget=400))
    arms = read_pool(PoolSpec(**SEVEN_CATEGORIES)).vectors
    value, plain = row_exchange(arms, 400, design.value + design.rank * np.log(0.9))
    print(
        f"Seven categories and pairs, 400 runs: efficiency {design.allocation.efficiency:.4f}"
        f" (target 0.90) in {taken:.1f} s; a plain row exchange takes {plain:.1f} s to "
        f"{np.exp((value - design.value) / design.rank):.4f}"
    )


def screening() -> None:
    cases = [(k, "linear", runs) for runs in range(8, 49, 4) for k in range(1, runs)]
    for name, chosen in (
        ("main effects, N = 8 to 48", cases),
        ("pairs", [(11, "interactions", 128)]),
    ):
        found = [
            timed(
                lambda k=k, model=model, runs=runs: nextarm.design(
                    factors={f"f{n}": [-1, 1] for n in range(k)}, model=model, budget=runs
                )
            )
            for k, model, runs in chosen
        ]
        least = min(design.allocation.efficiency for design, _ in found)
        slowest = max(taken for _, taken in found)
        print(f"{name}: {len(found)} designs, efficiency ≥ {least:.9f}, at most {slowest:.3f} s")


if __name__ == "__main__":
    with threadpool_limits(1):
        for part in (weights, engines, subsets, screening):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part()
