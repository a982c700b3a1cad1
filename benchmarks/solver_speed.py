"""Time the solve of a design's weights in process, against two baselines.

    python -m benchmarks.solver_speed

One baseline is the textbook CVXPY model. The other is a pricing pass: one evaluation of a quadratic
form on every arm of the pool, as a proof of optimality needs.
"""

import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.textbook import solve_textbook
from solvers.numerics.arrays import Floats
from solvers.numerics.limits import Constraint
from solvers.problem import DesignProblem
from solvers.solve import solve_design
from tests.solvers.pools import gaussian, polynomial, quadratic_grid


@dataclass(frozen=True)
class Yardsticks:
    """The baselines' times in seconds, for other benchmarks in the same run to compare with."""

    textbook: dict[str, float]  # by criterion, on gaussian(10_000, 20)
    pricing_pass: float  # on gaussian(1_000_000, 20)


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """Return the median CPU time of the work."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return float(np.median(times))


def solver_seconds(problem: DesignProblem, repeats: int = 5) -> float:
    def solve() -> None:
        result = solve_design(problem)
        assert result.status == "optimal" and result.efficiency >= 1 - 1e-6

    return seconds(solve, repeats)


def pricing_pass(arms: Floats, repeats: int = 25) -> float:
    """Return the seconds to find max xᵀNx over the arms, which any proof of optimality needs.

    It works in double precision, on blocks that fit in the processor's cache.
    """
    factor = gaussian(arms.shape[1], arms.shape[1])

    def price() -> float:
        products = (arms[start : start + 2048] @ factor for start in range(0, len(arms), 2048))
        return max(np.einsum("ij,ij->i", product, product).max() for product in products)

    # Take the quickest pass, since a slow one would make the solver look better than it is.
    return min(seconds(price) for _ in range(repeats))


def peak_bytes(problem: DesignProblem) -> int:
    tracemalloc.start()
    solve_design(problem)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def against_textbook() -> dict[str, float]:
    arms, textbook = gaussian(10_000, 20), {}
    print("Gaussian 10,000 × 20")
    for criterion, target in (("D", 500), ("A", 500), ("E", 10)):
        textbook[criterion] = seconds(lambda name=criterion: solve_textbook(arms, name))
        ours = solver_seconds(DesignProblem(arms, criterion), 15)
        conic = solver_seconds(DesignProblem(arms, criterion, solver="cvxpy"), 1)
        print(
            f"  {criterion}: {ours * 1e3:.1f} ms, textbook {textbook[criterion]:.1f} s, "
            f"{textbook[criterion] / ours:.0f} times faster (target {target}); "
            f"solver cvxpy {conic:.2f} s"
        )
    random = np.random.default_rng(1)
    constraints = [
        Constraint(random.random(len(arms)), max=0.3),
        Constraint((arms[:, 0] > 0).astype(float), min=0.7),
        Constraint((arms[:, 1] > 1).astype(float), max=0.1),
    ]
    plain = seconds(lambda: solve_textbook(arms, "D", constraints))
    ours = solver_seconds(DesignProblem(arms, constraints=constraints))
    print(
        f"  D, three constraints: {ours * 1e3:.1f} ms, textbook {plain:.1f} s, "
        f"{plain / ours:.0f} times faster (target 5)"
    )
    return textbook


def against_pricing() -> float:
    arms = gaussian(1_000_000, 20)
    one_pass = pricing_pass(arms)
    print(f"Gaussian 1,000,000 × 20: one pricing pass takes {one_pass * 1e3:.0f} ms")
    for criterion in "DAE":
        whole, tenth = DesignProblem(arms, criterion), DesignProblem(arms[:100_000], criterion)
        ours, peak = solver_seconds(whole), peak_bytes(whole)
        target = "" if criterion == "E" else " (target 6)"
        print(
            f"  {criterion}: {ours * 1e3:.0f} ms, {ours / one_pass:.1f} passes{target}; "
            f"works in {peak / arms.nbytes:.2f} of the pool's size; against a tenth of the arms, "
            f"{ours / solver_seconds(tenth):.1f} times the time and "
            f"{peak / peak_bytes(tenth):.1f} times the memory (target 10)"
        )
    return one_pass


def other_pools() -> None:
    print("Other pools, in ms")
    for name, arms, criteria, repeats in [
        ("the 5 × 3 example", polynomial(np.linspace(-1, 1, 5), 2), "DAE", 51),
        ("Gaussian 1,000 × 10", gaussian(1000, 10), "DAE", 5),
        ("quadratic over 21³", quadratic_grid(3, 21), "DAE", 5),
    ]:
        times = {c: solver_seconds(DesignProblem(arms, c, budget=100), repeats) for c in criteria}
        print(f"  {name}: " + ", ".join(f"{c} {t * 1e3:.1f}" for c, t in times.items()))


def main() -> Yardsticks:
    with threadpool_limits(1):
        yardsticks = Yardsticks(against_textbook(), against_pricing())
        other_pools()
    return yardsticks


if __name__ == "__main__":
    main()
