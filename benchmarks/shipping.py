"""Simulate guardrails, segments, personalising and multivariate tests, and time `compare`.

    python -m benchmarks.shipping [--share 0.25] [CHECK ...]

It measures how often their findings are false, and how many views or clicks they cost. The checks
are guardrails, segments, personalising, multivariate and compare; by default all are run. `--share`
makes only that fraction of the simulated runs.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars
import psutil

from benchmarks.checks import run_checks, show, show_mean, show_median, show_rate
from tests.bandit import shipping

TRAFFIC = {
    "steady": {},
    "weekday drift": {"drift": lambda part: 1 + 0.5 * math.sin(40 * part)},
    "rates triple, and crashes come five updates late": {
        "drift": lambda part: 1 + 2 * part,
        "lag": 5,
    },
}


def guardrails(seeds):
    """Count advice for an arm that wins on clicks, but whose harm is just past the tolerance."""
    for label, traffic in TRAFFIC.items():
        advice = [shipping.guarded_test(seed, 1.101, **traffic)[0].advice for seed in seeds(400)]
        advised = [each.stop and each.arm == "arm1" for each in advice]
        show_rate(f"a harmful arm is advised: {label}", "at most 5%", advised)
    views = [shipping.guarded_test(seed, 1, horizon=3_000_000)[1] for seed in seeds(100)]
    show_median("views until a harmless one is", "", views)


def segments(seeds):
    shown = [shipping.any_null_segment_shows(seed) for seed in seeds(400)]
    show_rate("any of 20 null segments ever shows an effect", "at most 5%", shown)


def personalising(seeds):
    def clicks(policy):
        rates = [0.03, 0.035, 0.04]
        return [shipping.personalised(s, {"type": policy}, lambda _: rates)[1] for s in seeds(40)]

    plain = np.mean(clicks("top_two"))
    for policy in ("soft_ucb", "lints", "linucb"):
        label = f"{policy} on three irrelevant categories, in % of top_two's {plain:.0f} clicks"
        show_mean(label, "at least 97", 100 * np.array(clicks(policy)) / plain)


def multivariate(seeds):
    for policy in ("lints", "uniform"):
        views = [shipping.views_to_prove_a_level(seed, 0.18, policy) for seed in seeds(40)]
        show_median(f"{policy}: views to prove a headline of 18% against 10%", "", views)
    for horizon in (20_000, 100_000, 500_000):
        regrets = [
            [
                shipping.multivariate(seed, shipping.additive_rates(seed), horizon, as_names)[1]
                for as_names in (False, True)
            ]
            for seed in (1000 + run for run in seeds(100))  # seeds that tuning did not use
        ]
        ours, named = np.mean(regrets, axis=0)
        label = f"4 × 3 × 3 in {horizon:,} views: clicks lost, against 36 names"
        show(label, f"{ours:.0f} / {named:.0f} = {ours / named:.2f}", "under 0.5", len(regrets))


def compare(_):
    with tempfile.TemporaryDirectory() as folder:
        times = [_compared(Path(folder) / "units.csv", rows) for rows in (1_000_000, 10_000_000)]
    show("ten times the rows", f"{times[1] / times[0]:.1f} times", "at most 12", 1)


def _compared(file, rows):
    random = np.random.default_rng(0)
    frame = {
        "user_id": random.permutation(rows),
        "arm": polars.Series(["control", "new"])[random.integers(0, 2, rows)],
        "reward": ((random.random(rows) < 0.05) * random.lognormal(3, 1, rows)).round(2),
        "crashed": (random.random(rows) < 0.02).astype(int),
        "load_ms": random.lognormal(6, 0.4, rows).round(1),
    }
    polars.DataFrame(frame).write_csv(file)
    command = [sys.executable, "-m", "app", "compare", os.fspath(file), "--format", "json"]
    command += [f"--response={name}" for name in ("reward", "crashed", "load_ms")]
    started, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = (process, *process.children(recursive=True))
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.02)
        seconds, answer = time.perf_counter() - started, process.stdout.read()
    assert sum(arm["observed"] for arm in json.loads(answer)["arms"]) == rows
    found = f"{seconds:.1f} s, {peak / 1e6:.0f} MB"
    show(f"compare, {rows:,} rows", found, "under 1.5 GB", 1)
    return seconds


if __name__ == "__main__":
    run_checks(__doc__, guardrails, segments, personalising, multivariate, compare)
