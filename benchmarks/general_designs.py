"""Measure designs with several guesses, arms of several rows, costs and subjects.

    python -m benchmarks.general_designs [--share 0.25] [CHECK ...]

The checks are speed (against a textbook CVXPY model), enumeration (exact designs against the true
best), subjects, and plain (the time of ordinary requests, against version 0.2.0); by default all
are run. `--share` makes only that fraction of the simulated runs.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import multiprocessing
import resource
import subprocess
import sys
import time
from itertools import combinations, cycle

import cvxpy as cp
import numpy as np
import pandas as pd

import nextarm
from benchmarks.checks import run_checks, show, show_rate
from benchmarks.released import ROOT, released
from benchmarks.textbook import information_of
from solvers.design.exact.exchange import NoExactDesign
from solvers.solve import solve_design
from tests.solvers.general_problems import Reference, go_together, made_up

PATIENCE, GIGABYTES = 120, 8  # the CPU seconds and the memory that CVXPY may take
PLAIN = {
    "100,000 × 20, D": "arms=random.normal(size=(100_000, 20))",
    "1,000 × 10, A": "arms=random.normal(size=(1000, 10)), criterion='A'",
    "quadratic on 3⁵, weights": "factors=dict.fromkeys('abcde', [-1, 0, 1]), model='quadratic'",
    "in 30 runs": "factors=dict.fromkeys('abcde', [-1, 0, 1]), model='quadratic', budget=30",
    "an Emax curve": "factors={'x': {'low': 0, 'high': 150}}, mean='a + b*x/(c + x)', "
    "parameters={'a': 0, 'b': 1, 'c': 25}",
}


def least_seconds(call):
    times = []
    for _ in range(3):
        started = time.process_time()
        answer = call()
        times.append(time.process_time() - started)
    return min(times), answer


def _textbook(stacks, outcome):
    resource.setrlimit(resource.RLIMIT_CPU, (PATIENCE, PATIENCE))
    resource.setrlimit(resource.RLIMIT_AS, (GIGABYTES << 30, GIGABYTES << 30))
    weights = cp.Variable(len(stacks[0]), nonneg=True)
    mean = sum(cp.log_det(information_of(arms, weights)) for arms in stacks) / len(stacks)
    problem = cp.Problem(cp.Maximize(mean), [cp.sum(weights) == 1])
    try:
        found = f"value {problem.solve(solver=cp.CLARABEL, max_threads=1):.6f}"
    except cp.SolverError:
        found = "Clarabel fails"
    outcome.put(f"{found} after {time.process_time():.1f} s")


def textbook(stacks):
    """Solve the textbook model in a process with limits, and return a line about how it went.

    `stacks` has the arms under each guess.
    """
    outcome = multiprocessing.SimpleQueue()
    process = multiprocessing.Process(target=_textbook, args=(stacks, outcome))
    process.start()
    process.join()
    return f"not finished in {PATIENCE} s and {GIGABYTES} GB" if outcome.empty() else outcome.get()


def speed(_):
    random, doses = np.random.default_rng(7), np.linspace(0.1, 100, 1000)
    halves, hills = np.exp(random.uniform(1, 4, 200)), random.uniform(1, 3, 200)
    guesses = [{"e0": 0, "top": 1, "half": a, "h": b} for a, b in zip(halves, hills, strict=True)]
    curve = {"factors": {"dose": doses.tolist()}, "mean": "e0 + top*dose^h/(half^h + dose^h)"}
    shares = 1 / (1 + (halves[:, None] / doses) ** hills[:, None])
    bends = shares * (1 - shares)
    slopes = -bends * (hills / halves)[:, None], bends * np.log(doses / halves[:, None])
    sensors = random.normal(size=(10_000, 3, 20))
    cases = {
        "200 guesses × 1,000 doses": (
            curve | {"parameters": guesses},
            np.stack([1 + 0 * shares, shares, *slopes], axis=-1),
        ),
        "10,000 arms of 3 rows × 20": ({"arms": sensors}, [sensors]),
    }
    for label, (fields, stacks) in cases.items():
        seconds, answer = least_seconds(lambda fields=fields: nextarm.design(**fields))
        print(f"{label}: {seconds:.3f} s, {answer.status}, value {answer.value:.6f}")
        print(f"  the textbook model: {textbook(stacks)}", flush=True)


def enumeration(seeds):
    kinds = ("costs", "guesses", "worst", "rows")
    mixes = cycle(
        each for size in (1, 2, 3) for each in combinations(kinds, size) if go_together(each)
    )
    equal = []
    for seed, features in zip(seeds(200), mixes, strict=False):
        problem = made_up(5000 + seed, features, arms=8, runs=8, exact=True)
        reference = Reference(problem)
        optima = reference.optima_if_needed()
        try:
            found = reference.score(reference.whole_pulls_of(solve_design(problem)), optima)
        except NoExactDesign:
            found = 0
        equal.append(found >= reference.best_by_enumeration(optima) * (1 - 1e-6))
    show_rate("exact designs that equal enumeration", "≥ 98%", equal)


def subjects(seeds):
    found = []
    for seed in seeds(10):
        table = pd.DataFrame(np.random.default_rng(seed).lognormal(0, 0.5, (200, 10)))
        fields = {"subjects": table.add_prefix("x"), "factors": {"drug": ["a", "b", "c"]}}
        seconds, answer = least_seconds(lambda fields=fields: nextarm.design(**fields))
        found.append((seconds, answer.allocation.efficiency))
    seconds, efficiencies = zip(*found, strict=True)
    worst = f"{min(efficiencies):.5f} in {max(seconds):.2f} s"
    show("200 subjects, 10 covariates, 3 treatments: the worst", worst, "0.999 in 2 s", len(found))


def plain(_):
    """Time ordinary requests in this version and in 0.2.0, each in a process of its own."""

    def seconds(fields, folder):
        script = (
            "import time, timeit, nextarm, numpy; random = numpy.random.default_rng(0)\n"
            f"fields = dict({fields})\n"
            "call = lambda: nextarm.design(**fields)\n"
            "print(min(timeit.repeat(call, timer=time.process_time, number=1, repeat=7)))"
        )
        return float(subprocess.check_output([sys.executable, "-c", script], cwd=folder))

    with released("0.2.0") as folder:
        for label, fields in PLAIN.items():
            ours, theirs = seconds(fields, ROOT), seconds(fields, folder)
            print(f"{label}: {1000 * ours:.1f} ms, {ours / theirs:.2f} of 0.2.0's time", flush=True)


if __name__ == "__main__":
    run_checks(__doc__, speed, enumeration, subjects, plain)
