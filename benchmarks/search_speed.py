"""Compare the quality and CPU time of exact designs with those of version 0.2.0.

    python -m benchmarks.search_speed [--only pools|blocks|new|other|readme]

Each version answers in a process of its own, which is warmed up first. Each also scores its own
designs; `benchmarks.experiments` scores designs in blocks independently. The group readme times the
README's Python example in a new process, with and without compiling.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from statistics import geometric_mean, median

from benchmarks.exact_designs import PEERS
from benchmarks.experiments import PROBLEMS, Problem, request_of
from benchmarks.released import ROOT, released
from tests.solvers.pools import gaussian

ANSWERING = """
import json, sys, time, nextarm
nextarm.design(factors={"a": [0, 1, 2], "b": [0, 1, 2]}, model="quadratic", budget=7)
for line in sys.stdin:
    started = time.process_time()
    allocation = nextarm.design(**json.loads(line)).allocation
    seconds = time.process_time() - started
    print(json.dumps([allocation.value, allocation.total, seconds]), flush=True)
"""
RANGE = {"low": 0, "high": 10}


def on_pool(arms, criterion: str, budget: int, **fields) -> dict:
    exact = {"criterion": criterion, "budget": budget, "rounding": "exact"}
    return {"arms": arms.tolist(), **exact, **fields}


def groups() -> dict[str, dict[str, dict]]:
    """Return the requests by group and name. The search was not tuned on the group "new"."""
    three = [-1, 0, 1]
    new = [
        Problem(6, 2, "interactions", [4] * 8),
        Problem(3, 1, "quadratic", [3] * 6, "I"),
        Problem(4, 0, "quadratic", [7] * 4),
        Problem(6, 0, "interactions", [7] * 4, "A"),
        Problem(9, 0, "quadratic", [64]),
        Problem(13, 0, "interactions", [100]),
    ]
    mixed = {"a": three, "b": three, "c": list("wxy"), "d": list("pq")}
    quota = [{"where": {"c": "w"}, "max": 0.2}]
    return {
        "pools": {
            f"{criterion}, {name}, {budget} runs": on_pool(arms, criterion, budget)
            for name, arms, budget, *_ in PEERS
            for criterion in "DA"
        },
        "blocks": {str(problem): request_of(problem) for problem in PROBLEMS},
        "new": {
            **{str(problem): request_of(problem) for problem in new},
            "D, Gaussian 400 × 11, 19 distinct": on_pool(gaussian(400, 11), "D", 19, max_pulls=1),
            "I, Gaussian 800 × 7, 12 runs": on_pool(gaussian(800, 7), "I", 12),
            "A, categories, 26 runs": {"factors": mixed, "model": "quadratic", "budget": 26}
            | {"criterion": "A"},
            "D, categories with a quota, 25 runs": {"factors": mixed, "model": "interactions"}
            | {"budget": 25, "constraints": quota},
        },
        "other": {
            "five ranges, quadratic, 30 runs": {"factors": dict.fromkeys("abcde", RANGE)}
            | {"model": "quadratic", "budget": 30},
            "the fewest runs for a power": {"factors": dict.fromkeys("abcd", three)}
            | {"model": "interactions", "effect": 1.0, "power": 0.8},
        },
    }


def answering(folder) -> subprocess.Popen:
    command = [sys.executable, "-c", ANSWERING]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, text=True)


def ask(process: subprocess.Popen, request: dict) -> list[float]:
    print(json.dumps(request), file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def readme_seconds(folder, cache: str) -> float:
    """Return the wall time of the README's Python example, in a new process."""
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    environment, started = os.environ | {"NUMBA_CACHE_DIR": cache}, time.perf_counter()
    command = [sys.executable, "-c", code]
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - started


def time_the_readme(old) -> None:
    with tempfile.TemporaryDirectory() as cache:
        first = readme_seconds(ROOT, cache)
        turns = [[readme_seconds(folder, cache) for folder in (old, ROOT)] for _ in range(5)]
    before, now = map(median, zip(*turns, strict=True))
    print(f"The README's example: {first:.1f} s at first, then {now:.2f} s against {before:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="")
    only, ratios = parser.parse_args().only, []
    with released("0.2.0") as folder, answering(folder) as old, answering(ROOT) as new:
        for group, requests in groups().items():
            own = []
            for name, request in requests.items() if only in group else ():
                (before, runs, slow), (now, fewer, quick) = ask(old, request), ask(new, request)
                is_d = request.get("criterion", "D") == "D"
                lead = now - before if is_d else before / now - 1
                lead = runs - fewer if "power" in request else lead
                verdict = "better" if lead > 1e-5 else "equal" if lead > -1e-5 else "WORSE"
                own.append(slow / quick)
                print(
                    f"{name:66} {now:9.4f} against {before:9.4f} {verdict:6} {fewer} runs against "
                    f"{runs}; {quick:.3f} s against {slow:.2f} s, {own[-1]:.1f} times",
                    flush=True,
                )
            if own and group != "other":
                ratios += own
                print(f"{group}: {geometric_mean(own):.1f} times faster\n")
        if only in "readme":
            time_the_readme(folder)
    if ratios:
        print(f"All {len(ratios)}: {geometric_mean(ratios):.1f} times faster")


if __name__ == "__main__":
    main()
