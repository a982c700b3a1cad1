"""Exact designs beside version 0.2.0, in the same run: their values, and warm CPU times.

python -m benchmarks.search_speed [--only WORD]

Each version answers in a process of its own. Runs in blocks are scored by the version itself, which
`benchmarks.experiments` checks.
"""

import argparse
import json
import subprocess
import sys
from statistics import geometric_mean

from benchmarks.exact_designs import PEERS
from benchmarks.experiments import PROBLEMS, Problem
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


def request_of(problem: Problem) -> dict:
    names = [f"f{n}" for n in range(problem.factors)]
    blocks = {"sizes": problem.sizes, "variance_ratio": problem.ratio}
    return {
        "factors": dict.fromkeys(names, problem.levels),
        "model": problem.model,
        "criterion": problem.criterion,
        "budget": sum(problem.sizes),
        "blocks": blocks if len(problem.sizes) > 1 else None,
        "hard_to_change": names[: problem.hard] or None,
    }


def on_pool(arms, criterion: str, budget: int, **fields) -> dict:
    exact = {"criterion": criterion, "budget": budget, "rounding": "exact"}
    return {"arms": arms.tolist(), **exact, **fields}


def groups() -> dict[str, dict[str, dict]]:
    """The search was not tuned on the group that is called new."""
    three = [-1, 0, 1]
    new = [
        Problem(5, 1, "interactions", [4] * 6),
        Problem(4, 2, "quadratic", [4] * 8, "I"),
        Problem(6, 0, "quadratic", [8] * 5),
        Problem(7, 0, "interactions", [9] * 4, "A"),
        Problem(7, 0, "quadratic", [45]),
        Problem(12, 0, "interactions", [90]),
    ]
    mixed = {"a": three, "b": three, "c": list("wxyz"), "d": list("pqr")}
    quota = [{"where": {"c": "w"}, "max": 0.15}]
    return {
        "pools": {
            f"{criterion}, {name}, {budget} runs": on_pool(arms, criterion, budget)
            for name, arms, budget, *_ in PEERS
            for criterion in "DA"
        },
        "blocks": {str(problem): request_of(problem) for problem in PROBLEMS},
        "new": {
            **{str(problem): request_of(problem) for problem in new},
            "D, Gaussian 300 × 14, 25 distinct": on_pool(gaussian(300, 14), "D", 25, max_pulls=1),
            "I, Gaussian 1,000 × 9, 16 runs": on_pool(gaussian(1000, 9), "I", 16),
            "A, categories, 40 runs": {"factors": mixed, "model": "quadratic", "budget": 40}
            | {"criterion": "A"},
            "D, categories with a quota, 36 runs": {"factors": mixed, "model": "interactions"}
            | {"budget": 36, "constraints": quota},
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
    if ratios:
        print(f"All {len(ratios)}: {geometric_mean(ratios):.1f} times faster")


if __name__ == "__main__":
    main()
