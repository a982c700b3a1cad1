"""Measure how far a real server overruns `time_limit`, on requests that are hard to interrupt.

python -m benchmarks.time_limits
"""

import tempfile
import time

import numpy as np
import orjson

from tests.app.designs.support import npy
from tests.server import Server
from tests.solvers.pools import gaussian


def requests():
    wide, random = npy(gaussian(20_000, 1000)), np.random.default_rng(0)
    for limit in (1, 2, 3, 6):
        yield "20,000 × 1,000", limit, wide, {}
    yield (
        "1,200 distinct rows of them",
        6,
        wide,
        {"budget": 1200, "rounding": "exact", "max_pulls": 1},
    )
    yield "E on 20,000 × 200", 3, npy(gaussian(20_000, 200)), {"criterion": "E"}
    pairs = [{f"f{n % 6}": n % 10, f"f{(n + 1) % 6}": n // 10} for n in range(100)]
    grid = {
        "factors": {f"f{n}": list(range(10)) for n in range(6)},
        "constraints": [{"where": pair, "min": 0.003} for pair in pairs],
    }
    yield "100 constraints on a million settings", 3, orjson.dumps(grid), {}
    equal = {
        "arms": gaussian(1000, 6).tolist(),
        "constraints": [
            {"coefficients": random.random(1000).tolist(), "min": 0.5, "max": 0.5} for _ in range(3)
        ],
    }
    yield "equalities, exact", 1, orjson.dumps(equal), {"budget": 30, "rounding": "exact"}
    long = {"factors": {f"f{n}": [0, 1] for n in range(9)}, "model": ":".join(["(.^9)"] * 10)}
    yield "ten (.^9)", 1, orjson.dumps(long), {}
    yield "ten (.^9), 600 runs", 1, orjson.dumps(long), {"budget": 600}


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, preload=True) as server,
        server.client() as http,
    ):
        for name, limit, body, query in requests():
            pieces = (body[at : at + 2**20] for at in range(0, len(body), 2**20))
            started = time.perf_counter()
            response = http.post(
                "/v1/designs", params=query | {"time_limit": limit}, content=pieces
            )
            taken, found = time.perf_counter() - started, response.json()
            outcome = (
                found.get("detail") or f"{found['status']}, efficiency {found['efficiency']:.4f}"
            )
            print(f"{name}, limit {limit} s: {taken:.1f} s, {response.status_code}, {outcome}")
