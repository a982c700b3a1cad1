"""Compare designs in blocks, split plots and large designs with those of pyoptex.

    python -m benchmarks.experiments [--without-peer]

Both sides' designs are scored here, from their runs. pyoptex gets 10 CPU seconds for each problem,
in an environment that uv installs. `--without-peer` skips it.
"""

import json
import resource
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import nextarm
from benchmarks.wide_pools import timed
from solvers.design.exact import kernels
from tests.solvers.reference import blocked_information, polynomial_rows

PEER_SECONDS = 10
TWO, THREE = [-1, 1], [-1, 0, 1]


class Problem(NamedTuple):
    factors: int
    hard: int
    model: str
    sizes: list[int]  # one size means no blocks
    criterion: str = "D"
    ratio: float = 1.0

    @property
    def levels(self) -> list[int]:
        return THREE if self.model == "quadratic" else TWO

    def __str__(self) -> str:
        runs = f"{sum(self.sizes)} runs" + f" in {len(self.sizes)} blocks" * (len(self.sizes) > 1)
        ratio = f", η = {self.ratio:g}" * (self.ratio != 1)
        factors = f"{self.factors} factors, {self.hard} hard"
        return f"{self.criterion}, {factors}, {self.model}, {runs}{ratio}"


PROBLEMS = [
    Problem(4, 2, "quadratic", [3] * 10),
    Problem(5, 1, "quadratic", [2] * 21),
    Problem(7, 2, "interactions", [6] * 8),
    Problem(3, 0, "quadratic", [4] * 7),
    Problem(5, 0, "quadratic", [6] * 6),
    Problem(8, 0, "quadratic", [54]),
    Problem(16, 0, "interactions", [150]),
    Problem(4, 1, "quadratic", [4] * 6),
    Problem(6, 3, "quadratic", [4] * 12),
    Problem(6, 2, "quadratic", [5] * 8, ratio=5.0),
    Problem(9, 3, "interactions", [5] * 12),
    Problem(5, 2, "quadratic", [3, 3, 4, 4, 4, 5, 5, 6]),
    Problem(5, 2, "quadratic", [4] * 9, "A"),
    Problem(4, 0, "quadratic", [3, 5, 7, 9]),
    Problem(8, 0, "interactions", [8] * 6, ratio=10.0),
    Problem(4, 0, "quadratic", [5] * 5, "A"),
    Problem(6, 0, "quadratic", [34], "A"),
    Problem(10, 0, "quadratic", [80]),
    Problem(25, 0, "linear", [30]),
]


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


def ours(problem: Problem) -> list[list[float]]:
    design = nextarm.design(**request_of(problem))
    return [list(run.settings.values()) for run in design.runs]


def value(problem: Problem, runs: list[list[float]]) -> float:
    """Score the runs: log det XᵀV⁻¹X under D, or the trace of that matrix's inverse under A."""
    blocks = np.repeat(np.arange(len(problem.sizes)), problem.sizes)
    for block in set(blocks):
        assert not np.ptp(np.array(runs)[blocks == block, : problem.hard], axis=0).any()
    rows = polynomial_rows(np.array(runs), problem.model)
    information = blocked_information(rows, blocks, problem.ratio * (len(problem.sizes) > 1))
    if problem.criterion == "D":
        return float(np.linalg.slogdet(information)[1])
    return float(np.trace(np.linalg.inv(information)))


def peers() -> list[list[list[float]]]:
    script = Path(__file__).with_name("peer_pyoptex.py")
    command = [
        "uv",
        "run",
        "--isolated",
        "--no-project",
        "--with",
        "pyoptex==1.2.1",
        "python",
        "-P",
    ]
    lines = "".join(json.dumps(p._asdict() | {"levels": p.levels}) + "\n" for p in PROBLEMS)
    done = subprocess.run(
        [*command, script, str(PEER_SECONDS)], input=lines, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return [json.loads(line) for line in done.stdout.splitlines()]


def main() -> None:
    theirs = [None] * len(PROBLEMS) if "--without-peer" in sys.argv else peers()
    kernels.load(with_proof=False)
    for problem, peer in zip(PROBLEMS, theirs, strict=True):
        runs, seconds = timed(lambda problem=problem: ours(problem))
        beside = f" against {value(problem, peer):.4f}" if peer else ""
        print(f"{problem}: {value(problem, runs):.4f}{beside} in {seconds:.2f} s", flush=True)
    for problem in (Problem(100, 0, "linear", [104]), Problem(20, 0, "quadratic", [250])):
        runs, seconds = timed(lambda problem=problem: ours(problem))
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{problem}: {value(problem, runs):.4f} in {seconds:.1f} s and {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
