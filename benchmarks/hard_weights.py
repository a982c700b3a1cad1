"""Time the slowest kinds of request for weights, in this version and in 0.2.0.

    python -m benchmarks.hard_weights [quotas] [G] [E] [unit] [ranges] [levels]

By default all cases are run. `CASES` describes each one, and gives its target.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import nextarm
from benchmarks.released import ROOT, released

TIME_LIMIT = 60  # the default time_limit, but counted in CPU seconds
CASES = {
    "quotas": ("Gaussian 10,000 × 100, D with five quotas", "4 times faster"),
    "G": ("the same, G on 200 Gaussian targets", "3 times faster"),
    "E": ("the same, E", "optimal"),
    "unit": ("the same, D with rows of length 1", "optimal"),
    "ranges": ("quadratic in five continuous factors", "0.5 s"),
    "levels": ("quadratic in ten factors of three levels", "no slower"),
}


def solve(case: str) -> tuple[float, str, float]:
    """Solve a case with the version on the path. Return its CPU seconds, status and efficiency."""
    from solvers.numerics.limits import Constraint
    from solvers.problem import DesignProblem
    from solvers.solve import solve_design

    random = np.random.default_rng(0)
    arms, targets = random.normal(size=(10_000, 100)), random.normal(size=(200, 100))
    groups, shares = np.arange(len(arms)) % 5, (0.1, 0.15, 0.2, 0.3, 0.4)
    quotas = [Constraint(groups == group, max=share) for group, share in enumerate(shares)]
    problems = {
        "quotas": DesignProblem(arms, constraints=quotas),
        "G": DesignProblem(arms, "G", targets),
        "E": DesignProblem(arms, "E"),
        "unit": DesignProblem(arms / np.linalg.norm(arms, axis=1, keepdims=True)),
    }
    factors = {
        "ranges": {f"x{at}": {"low": -1, "high": 1} for at in range(5)},
        "levels": {f"x{at}": [-1, 0, 1] for at in range(10)},
    }
    design, started = nextarm.design, time.process_time()
    if case in factors:
        result = design(factors=factors[case], model="quadratic")
    else:
        result = solve_design(problems[case], lambda: time.process_time() - started > TIME_LIMIT)
    return time.process_time() - started, result.status, result.efficiency


def measure(case: str, folder: Path) -> tuple[float, str]:
    """Solve a case with the code in a folder. Return the seconds, and a line to print."""
    environment = os.environ | {"PYTHONPATH": str(folder), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, __file__, "--solve", case]
    seconds, status, efficiency = json.loads(subprocess.check_output(command, env=environment))
    return seconds, f"{seconds:.2f} s, {status}, efficiency 1 − {1 - efficiency:.0e}"


def main(cases: list[str]) -> None:
    with released("0.2.0") as folder:
        for case in cases:
            (name, target), (ours, now) = CASES[case], measure(case, ROOT)
            theirs, before = measure(case, folder)
            print(f"{name} (target: {target})\n  now: {now}\n  0.2.0: {before}")
            print(f"  {theirs / ours:.1f} times faster", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--solve"]:
        print(json.dumps(solve(sys.argv[2])))
    else:
        main(sys.argv[1:] or list(CASES))
