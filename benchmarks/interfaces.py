"""Time each feature through Python, HTTP and the command line, on a small and a large input.

    python -m benchmarks.interfaces [WORD ...]

With words, only the cases whose names contain one of them are run. The baseline is the plain way to
do the same job with a common library, where there is one. Each time is the lesser of two, in
seconds.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy import stats

import nextarm
from benchmarks.ways_in import least_times
from tests.server import Server
from tests.solvers.reference import greedy_subset

ROUTES = {
    "design": "designs",
    "estimate": "estimates",
    "evaluate": "evaluations",
    "compare": "comparisons",
    "replay": "replays",
}


def vectors(random, count, columns):
    return pd.DataFrame(random.standard_t(5, (count, columns))).add_prefix("x")


def ranges(count):
    return {f"f{at}": {"low": 1, "high": 9} for at in range(count)}


def greedy(frame, budget):
    return greedy_subset(frame.to_numpy(), budget, prior_variance=1.0)


def welch(frame):
    return stats.ttest_ind(*(own for _, own in frame.groupby("arm").reward), equal_var=False)


def cases(is_large):
    """Yield each case's name, command, table, request fields and baseline."""
    random, size = np.random.default_rng(41), partial(lambda *both: both[is_large])
    for criterion in "DAE":
        pool = vectors(random, size(300, 400_000), size(6, 15))
        yield (
            f"{criterion} on a pool",
            "design",
            pool,
            {"criterion": criterion, "budget": 500},
            None,
        )
    pool, budget = vectors(random, size(2000, 30_000), size(32, 384)), size(20, 200)
    subset = {"budget": budget, "max_pulls": 1, "rounding": "exact", "ridge": 1.0}
    yield "a subset of embeddings", "design", pool, subset, partial(greedy, budget=budget)
    lots = vectors(random, size(40, 50_000), 4).assign(site=lambda f: (f.x0 > 0).map(str))
    yield "candidates", "design", lots, {"model": "interactions", "budget": size(20, 60)}, None
    model = {"factors": ranges(size(3, 9)), "model": "quadratic"}
    yield "factors", "design", None, model | {"budget": size(14, 70)}, None
    blocks = {"sizes": size([5] * 3, [10] * 8)}
    yield "blocks", "design", None, model | {"blocks": blocks}, None
    spread = {"factors": model["factors"], "criterion": "spread", "budget": size(15, 500)}
    latin = stats.qmc.LatinHypercube(size(3, 9), optimization="random-cd", rng=0)
    yield "space filling", "design", None, spread, lambda _: latin.random(spread["budget"])
    curve = {"factors": {"t": {"low": 0.1, "high": 48}}, "mean": "a*(exp(-b*t) - exp(-c*t))"}
    guess = {"a": 9, "b": size(0.1, {"low": 0.03, "high": 0.2}), "c": 1.5}
    yield "a curve", "design", None, curve | {"parameters": guess, "budget": 12}, None

    count = size(40, 200_000)
    runs = pd.DataFrame(random.integers(1, 10, (count, size(3, 9))), columns=list(model["factors"]))
    yield "an evaluation", "evaluate", runs[:2000], model, None
    runs = runs.assign(reward=runs.f0 - (runs.f1 - 4) ** 2 / 9 + random.normal(size=count))
    names = list(model["factors"])
    formula = f"reward ~ ({' + '.join(names)}) ** 2" + "".join(f" + I({n} ** 2)" for n in names)
    stated = {"top": 5, "numbers": names}
    yield "an estimate", "estimate", runs, stated, lambda f: smf.ols(formula, f).fit().pvalues

    count = size(2000, 2_000_000)
    log = pd.DataFrame({"arm": random.choice(["old", "new"], count)})
    log["reward"] = (random.random(count) < 0.1).astype(int)
    yield "a comparison", "compare", log, {"control": "old"}, welch
    log = log[:200_000].assign(probability=0.5, hour=lambda f: random.random(len(f)))
    yield "a replay", "replay", log, {"policies": ["soft_ucb"], "context": ["hour"]}, None


def as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


def timings(http, path, command, table, fields, baseline):
    def post():
        route = f"/v1/{ROUTES[command]}"
        if table is None:
            return http.post(route, json=fields).raise_for_status()
        sent = {"params": options, "headers": {"content-type": "text/csv"}}
        with path.open("rb") as file:  # httpx is slow to send a large body in one piece
            return http.post(route, content=file, **sent).raise_for_status()

    options, arguments = {name: as_text(value) for name, value in fields.items()}, [path]
    if table is None:
        path.write_text(json.dumps(fields))
    else:
        table.to_csv(path, index=False)
        if command == "evaluate":
            (plan := path.with_name("plan")).write_text(json.dumps(fields))
            arguments += ["--pool", plan]
        else:
            for name, value in fields.items():
                text = ",".join(value) if isinstance(value, list) else as_text(value)
                arguments += [f"--{name.replace('_', '-')}", text]
    shell = [sys.executable, "-m", "app", command, *arguments]
    works = {
        "Python": partial(getattr(nextarm, command), table, **fields),
        "HTTP": post,
        "shell": partial(subprocess.run, shell, check=True, stdout=subprocess.DEVNULL),
    }
    return least_times(works | ({"baseline": partial(baseline, table)} if baseline else {}), 2)


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, preload=True) as server,
        server.client() as http,
    ):
        http.timeout = 600
        for is_large in (False, True):
            for name, *case in cases(is_large):
                if any(word in name for word in sys.argv[1:] or [""]):
                    times = timings(http, Path(folder) / "input", *case)
                    line = ", ".join(f"{way} {seconds:.3f}" for way, seconds in times.items())
                    print(f"{name}, {'large' if is_large else 'small'}: {line}", flush=True)


if __name__ == "__main__":
    main()
