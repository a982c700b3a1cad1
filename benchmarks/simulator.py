"""Measure the CPU time of one simulated run of 400,000 views, against version 0.1.0.

python -m benchmarks.simulator
"""

import json
import os
import subprocess
import sys
from statistics import median

from benchmarks.released import ROOT, released

ROUNDS = 5
TWO, FIVE = [0.03, 0.04], [0.02, 0.025, 0.03, 0.035, 0.04]
TIMED = """
import json, sys, time
from bandit.simulation.simulate import simulate
from bandit.simulation.spec import SimulationSpec

body = json.loads(sys.argv[1])
simulate(SimulationSpec.model_validate({**body, "horizon": 1000}), 0)
started = time.process_time()
simulate(SimulationSpec.model_validate(body), 1)
print((time.process_time() - started) / body["runs"])
"""


def seconds_a_run(folder, means, runs, **fields):
    arms = [str(arm) for arm in range(len(means))]
    body = {"arms": arms, "means": means, "horizon": 400_000, "runs": runs, **fields}
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", TIMED, json.dumps(body)]
    return float(subprocess.check_output(command, cwd=folder, env=environment))


def main():
    with released("0.1.0") as old:
        for label, means, fields in (
            ("the default, two arms", TWO, {}),
            ("the default, five arms", FIVE, {}),
            ("uniform, two arms", TWO, {"policy": {"type": "uniform"}}),
            ("ucb, two arms", TWO, {"policy": {"type": "ucb"}}),
        ):
            pairs = [
                (seconds_a_run(ROOT, means, 20, **fields), seconds_a_run(old, means, 1, **fields))
                for _ in range(ROUNDS)
            ]
            ours, theirs = (1000 * median(side) for side in zip(*pairs, strict=True))
            ratio = median(then / now for now, then in pairs)
            print(f"{label}: {ours:.0f} ms against {theirs:,.0f} ms, {ratio:.0f} times", flush=True)


if __name__ == "__main__":
    main()
