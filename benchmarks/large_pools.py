"""Measure the time and memory that the command line needs for pools that are read in passes.

    python -m benchmarks.large_pools FOLDER [files] [cluster] [embeddings] [--arms 50000000]

The parts are a tall pool in Parquet files, the same pool on a Dask cluster, and a subset of wide
embeddings. It writes its pools into FOLDER, about 9 GB, and reuses the tall one if it is there.
Memory is the peak of the command's processes together, with shared pages counted once.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import LocalCluster

from tests.solvers.reference import greedy_subset

ROWS_IN_A_FILE = 2_000_000
EMBEDDINGS, WIDTH, PICKED, RIDGE = 100_000, 1536, 500, 0.01


def design(*arguments):
    """Run `nextarm design`, and return its answer, the seconds taken, and a line to print."""
    command = [sys.executable, "-m", "app", "design", *map(str, arguments), "--format", "json"]
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as output:
        process = psutil.Popen(command, stdout=output, stderr=subprocess.PIPE)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
            time.sleep(0.2)
        seconds = time.perf_counter() - started
        assert process.returncode == 0, process.stderr.read()
        output.seek(0)
        answer = json.load(output)
    passes = re.search(r"read in (\d+) passes", " ".join(answer["notes"]))[1]
    report = f"{answer['status']}, 1 − {1 - answer['efficiency']:.0e}, value {answer['value']:.7g}"
    return answer, seconds, f"{report}; {passes} passes, {seconds:.1f} s, {peak / 1e9:.2f} GB"


def tall_pool(folder, arms):
    """Write a pool of 20 columns as Parquet files, and return their folder.

    The columns are correlated and in uneven units, so that the best arms under A and D differ.
    """
    (folder := folder / f"tall-{arms}").mkdir(parents=True, exist_ok=True)
    mixing = np.random.default_rng(0).normal(size=(20, 20)) / 8 + np.eye(20)
    for number, start in enumerate(range(0, arms, ROWS_IN_A_FILE), 1):
        if not (path := folder / f"part-{number}.parquet").exists():
            rows = np.random.default_rng(number).normal(
                size=(20, min(ROWS_IN_A_FILE, arms - start))
            )
            columns = mixing @ rows * np.geomspace(1, 10, 20)[:, None]
            table = pa.table({f"x{at}": column for at, column in enumerate(columns)})
            pq.write_table(table, path, use_dictionary=False)
    return folder


def files(folder, arms):
    for criterion in "DA":
        line = design(tall_pool(folder, arms), "--criterion", criterion)[2]
        print(f"{arms:,} × 20 from Parquet, {criterion}: {line}", flush=True)


def cluster(folder, arms):
    times = []
    for count in (1, 2):
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=count, **options) as own:
            _, seconds, line = design(tall_pool(folder, arms), "--scheduler", own.scheduler_address)
        times.append(seconds)
        print(f"D on {count} Dask workers of one thread: {line}", flush=True)
    print(f"two workers are {times[0] / times[1]:.2f} times as fast as one")


def made_up_embeddings():
    """Return unit vectors that resemble a text model's embeddings.

    They cluster about topics of uneven size, and their variance falls off axis by axis.
    """
    random = np.random.default_rng(1)
    sizes = (1 + np.arange(WIDTH, dtype=np.float32)) ** -0.5
    topics, odds = random.standard_normal((2000, WIDTH), np.float32), 1 / np.arange(1, 2001)
    rows = topics[random.choice(2000, EMBEDDINGS, p=odds / odds.sum())]
    rows += random.standard_normal(rows.shape, np.float32)
    rows = rows * sizes @ np.linalg.qr(random.normal(size=(WIDTH, WIDTH)))[0].astype(np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def embeddings(folder, _):
    def gain(picked):
        chosen = rows[picked].astype(float)
        return np.linalg.slogdet(np.eye(PICKED) + chosen @ chosen.T / RIDGE)[1]

    rows, path = made_up_embeddings(), folder / "embeddings.parquet"
    vectors = pa.FixedSizeListArray.from_arrays(rows.ravel(), WIDTH)
    table = pa.table({"id": [f"text {at}" for at in range(EMBEDDINGS)], "embedding": vectors})
    pq.write_table(table, path, row_group_size=10_000, use_dictionary=False)
    started = time.perf_counter()
    greedy = greedy_subset(rows, PICKED, 1 / RIDGE)
    print(f"greedy: {gain(greedy):.2f} in {time.perf_counter() - started:.0f} s", flush=True)
    options = "--budget", PICKED, "--max-pulls", 1, "--rounding", "exact", "--ridge", RIDGE
    answer, _, line = design(path, *options)
    picked = [arm["index"] for arm in answer["support"] if arm["pulls"]]
    print(f"nextarm: {gain(picked):.2f}, as log det(I + XXᵀ/ridge); {line}")


def main():
    parts = {each.__name__: each for each in (files, cluster, embeddings)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--arms", type=int, default=50_000_000)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    for name in given.parts:
        parts[name](given.folder, given.arms)


if __name__ == "__main__":
    main()
