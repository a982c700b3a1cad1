"""Measure what each file format and the command line's start cost, against a bare library.

    python -m benchmarks.ways_in [formats] [start] [--arms 1000000] [--rounds 7]

The part formats sends a large pool over HTTP in each format, and compares that with parsing alone.
The part start compares a tiny `nextarm design` with importing its libraries alone. Each time is the
least of several rounds, in which nextarm and the baseline take turns.
"""

import argparse
import compileall
import io
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

os.environ["POLARS_MAX_THREADS"] = "1"  # as in the server's worker processes

import numpy as np
import orjson
import polars as pl

from benchmarks.designs import CSV, JSON, NPY, Bench
from tests.app.designs.support import npy
from tests.server import Server

PARQUET, ARROW = "application/vnd.apache.parquet", "application/vnd.apache.arrow.file"
IMPORTS = "import numpy, scipy.linalg, pydantic"


def least_times(works, rounds):
    def timed(work):
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    times = [[timed(work) for work in works.values()] for _ in range(rounds)]
    return dict(zip(works, np.min(times, axis=0), strict=True))


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def bodies(pool):
    """Yield each format's name, body, media type, bare parser, and target ratio."""
    frame, dump = pl.from_numpy(pool), partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)
    yield "JSON", dump({"arms": pool}), JSON, lambda b: np.array(orjson.loads(b)["arms"]), 0.7
    named = dump({"arms": {f"arm {at}": row for at, row in enumerate(pool)}})
    yield "named JSON", named, JSON, lambda b: np.array([*orjson.loads(b)["arms"].values()]), None
    yield "CSV", written(frame.write_csv), CSV, lambda b: pl.read_csv(b).to_numpy(), 1.5
    parquet = written(frame.write_parquet)
    yield "Parquet", parquet, PARQUET, lambda b: pl.read_parquet(b).to_numpy(), 1.5
    yield "Arrow", written(frame.write_ipc), ARROW, lambda b: pl.read_ipc(b).to_numpy(), None


def formats(arms, rounds):
    print(f"Gaussian {arms:,} × 20 over HTTP: what a format adds to .npy, against its parser alone")
    pool = np.random.default_rng(0).normal(size=(arms, 20))
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, preload=True) as server,
        server.client() as http,
    ):
        post, matrix = Bench(server, http).post, npy(pool)
        for name, body, kind, parse, target in bodies(pool):
            works = {"npy": (post, matrix, NPY), "ours": (post, body, kind), "alone": (parse, body)}
            least = least_times({key: partial(*work) for key, work in works.items()}, rounds)
            print(
                f"  {name}, {len(body) / 1e6:.0f} MB: {least['ours']:.2f} s, .npy "
                f"{least['npy']:.2f} s, alone {least['alone']:.2f} s; ratio "
                f"{(least['ours'] - least['npy']) / least['alone']:.2f} (target {target})",
                flush=True,
            )


def start(rounds):
    print(f"nextarm design on three arms, against python -c {IMPORTS!r}")
    for package in ("app", "bandit", "solvers"):  # an installed package has its bytecode
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    # The command sets this for itself, and it shortens NumPy's import.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    run = partial(subprocess.run, check=True, stdout=subprocess.DEVNULL, env=environment)
    files = {"JSON": b'{"arms": [[1, 0], [0, 1], [1, 1]]}', "CSV": b"a,b\n1,0\n0,1\n1,1\n"}
    with tempfile.TemporaryDirectory() as folder:
        works = {"imports": partial(run, [sys.executable, "-c", IMPORTS])}
        for name, content in files.items():
            (path := Path(folder) / name).write_bytes(content)
            works[name] = partial(run, [Path(sys.executable).with_name("nextarm"), "design", path])
        least = least_times(works, 3 * rounds)
    for name in files:
        print(
            f"  {name}: {least[name]:.2f} s, the imports {least['imports']:.2f} s; ratio "
            f"{least[name] / least['imports']:.2f} (target 1.7)"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["formats", "start"])
    parser.add_argument("--arms", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=7)
    given = parser.parse_args()
    if "formats" in given.parts:
        formats(given.arms, given.rounds)
    if "start" in given.parts:
        start(given.rounds)


if __name__ == "__main__":
    main()
