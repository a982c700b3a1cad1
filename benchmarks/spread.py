"""Compare space-filling designs with SciPy's optimised Latin hypercubes.

    python -m benchmarks.spread

It prints a Markdown table of the least distance between runs, and the CPU time. nextarm gets the
worst of five seeds, and SciPy the best.
"""

import json
import resource
import subprocess
import sys
import time

import numpy as np
from scipy.spatial.distance import pdist
from scipy.stats import qmc

FACTORS, RUNS = (2, 3, 5, 7, 10), (20, 50, 100, 200)
SEEDS = range(100, 105)  # no tuning has seen them
CPU_LIMIT = 60  # seconds, for all of SciPy's seeds: Lloyd's method builds Voronoi cells


def least_distance(runs: np.ndarray) -> float:
    """Return the distance between the two closest runs.

    Each factor is first stretched from 0 to 1, since SciPy's runs stop short of the ends.
    """
    return float(pdist((runs - runs.min(axis=0)) / np.ptp(runs, axis=0)).min())


def ours(factors: int, runs: int, seed: int) -> tuple[float, float]:
    import nextarm

    ranges = {f"x{at}": {"low": 0, "high": 1} for at in range(factors)}
    started = time.process_time()
    design = nextarm.design(factors=ranges, criterion="spread", budget=runs, seed=seed)
    seconds = time.process_time() - started
    return least_distance(np.array([list(run.settings.values()) for run in design.runs])), seconds


def print_scipys(method: str, factors: int, runs: int) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_LIMIT, CPU_LIMIT))
    for seed in SEEDS:
        started = time.process_time()
        design = qmc.LatinHypercube(factors, optimization=method, seed=seed).random(runs)
        seconds = time.process_time() - started
        print(json.dumps([least_distance(design), seconds]), flush=True)


def scipys(method: str, factors: int, runs: int) -> list[list[float]]:
    """Return the distance and the seconds of each seed that finishes within the limit."""
    command = [sys.executable, __file__, method, str(factors), str(runs)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode > 0:
        raise RuntimeError(f"SciPy's {method} failed.")
    return list(map(json.loads, done.stdout.splitlines()))


def main() -> None:
    print("| factors | runs | nextarm | time | `random-cd` | time | `lloyd` | time | ratio |")
    print("| --- " * 9 + "|")
    for factors in FACTORS:
        for runs in RUNS:
            distances, seconds = np.array([ours(factors, runs, seed) for seed in SEEDS]).T
            cells, best = [f"{distances.min():.3f}", f"{np.median(seconds):.2f} s"], 0.0
            for method in ("random-cd", "lloyd"):
                if not (found := scipys(method, factors, runs)):
                    cells += ["none", f"over {CPU_LIMIT} s"]
                    continue
                theirs, times = np.array(found).T
                seeds = "" if len(found) == len(SEEDS) else f" (of {len(found)})"
                cells += [f"{theirs.max():.3f}{seeds}", f"{np.median(times):.2f} s"]
                best = max(best, theirs.max())
            cells.append(f"{distances.min() / best:.2f}")
            print(f"| {factors} | {runs} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        print_scipys(sys.argv[1], *map(int, sys.argv[2:]))
    else:
        main()
