"""Time the solve of a design's weights: first in process, then as whole requests to a real server.

    python -m benchmarks.designs

It runs `benchmarks.solver_speed` first, and compares the requests with that run's baselines. It
also measures the server's peak memory, and how long other routes wait during a large request.
"""

import io
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import orjson
import polars
import psutil

from benchmarks import solver_speed
from benchmarks.solver_speed import Yardsticks
from tests.app.designs.support import QUADRATIC, npy
from tests.server import Server
from tests.solvers.pools import gaussian

JSON, CSV, NPY = "application/json", "text/csv", "application/x-npy"
EXAMPLE = orjson.dumps({"arms": QUADRATIC, "budget": 100})
PIECE = 2**20


class Bench:
    def __init__(self, server: Server, http: httpx.Client) -> None:
        self.server, self.http = server, http

    def post(self, body: bytes, kind: str = NPY, status: str = "optimal", **query: object) -> float:
        """Send one request for a design, and return the seconds that it takes."""

        def pieces() -> Iterator[bytes]:
            # httpx is slow to send a large body in one piece.
            return (body[start : start + PIECE] for start in range(0, len(body), PIECE))

        started = time.perf_counter()
        response = self.http.post(
            "/v1/designs",
            params=query,
            content=pieces(),
            headers={"content-type": kind, "content-length": str(len(body))},
        )
        elapsed = time.perf_counter() - started
        assert response.json()["status"] == status, response.text[:300]
        return elapsed

    def median(self, repeats: int, body: bytes, kind: str = NPY, **query: object) -> float:
        return statistics.median(self.post(body, kind, **query) for _ in range(repeats))

    def resident_bytes(self) -> int:
        """Return the memory of all the server's processes, with the upload that a worker maps."""
        root, total = psutil.Process(self.server.process.pid), 0
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
        return total

    def peak_above_idle(self, work: Callable[[], object]) -> int:
        """Return the most extra memory in ten runs, as sampling one run can miss its peak."""
        idle = self.resident_bytes()
        return int(max(highest_during(work, self.resident_bytes) for _ in range(10))) - idle

    def slowest_other_answer(self, work: Callable[[], object]) -> float:
        with self.server.client() as other:

            def ask() -> float:
                answers = (other.get("/healthz"), other.post("/v1/sessions/bench/next", json={}))
                return max(answer.raise_for_status().elapsed.total_seconds() for answer in answers)

            other.put("/v1/sessions/bench", json={"arms": ["a", "b"]})
            ask()
            return highest_during(work, ask)


def highest_during(work: Callable[[], object], measure: Callable[[], float]) -> float:
    with ThreadPoolExecutor(1) as thread:
        running, highest = thread.submit(work), measure()
        while not running.done():
            time.sleep(0.002)
            highest = max(highest, measure())
        running.result()
    return highest


def small_requests(bench: Bench, textbook: dict[str, float]) -> None:
    first = bench.post(EXAMPLE, JSON)
    first_conic = bench.post(EXAMPLE, JSON, solver="cvxpy")
    print(
        f"The 5 × 3 example: {bench.median(201, EXAMPLE, JSON) * 1e3:.1f} ms warm (target 10); "
        f"the first request after start {first * 1e3:.0f} ms, "
        f"and the first with solver cvxpy {first_conic * 1e3:.0f} ms"
    )
    print("Gaussian 10,000 × 20, the whole .npy request")
    body = npy(gaussian(10_000, 20))
    for criterion, target in (("D", 200), ("A", 200), ("E", 10)):
        taken = bench.median(15, body, criterion=criterion)
        print(
            f"  {criterion}: {taken * 1e3:.1f} ms, {textbook[criterion] / taken:.0f} times faster "
            f"than the textbook model (target {target})"
        )


def peak_on_new_server(body: bytes, criterion: str) -> int:
    """Return a request's peak memory on a new server, which has no freed memory to reuse."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, preload=True) as server,
        server.client() as http,
    ):
        bench = Bench(server, http)
        bench.post(EXAMPLE, JSON)
        return bench.peak_above_idle(lambda: bench.post(body, criterion=criterion))


def large_requests(bench: Bench, pricing_pass: float) -> None:
    print("Gaussian 1,000,000 × 20, the whole .npy request")
    pool = gaussian(1_000_000, 20)
    whole, tenth = npy(pool), npy(pool[:100_000])
    for criterion in "DA":
        small_peak, peak = (peak_on_new_server(body, criterion) for body in (tenth, whole))
        small, taken = (bench.median(5, body, criterion=criterion) for body in (tenth, whole))
        print(
            f"  {criterion}: {taken * 1e3:.0f} ms, {taken / pricing_pass:.1f} passes (target 20); "
            f"peak memory {peak / pool.nbytes:.2f} times the pool (target 3); against a tenth of "
            f"the arms, {taken / small:.1f} times the time and {peak / small_peak:.1f} times the "
            "memory (target 10)"
        )

    print("The slowest answer of other routes (target 250 ms)")
    text = io.BytesIO()
    polars.from_numpy(pool).write_csv(text)
    for name, body, kind in (
        ("that pool as .npy", whole, NPY),
        ("as CSV", text.getvalue(), CSV),
        ("as JSON", orjson.dumps({"arms": pool}, option=orjson.OPT_SERIALIZE_NUMPY), JSON),
        ("1,000,000 × 50 as .npy", npy(gaussian(1_000_000, 50)), NPY),
    ):
        during(bench, name, body, kind)
    hard = npy(gaussian(4000, 60))
    during(
        bench,
        "CVXPY with a time limit of 3 s",
        hard,
        NPY,
        "time_limit",
        solver="cvxpy",
        time_limit=3,
    )


def during(bench: Bench, name: str, *request: object, **query: object) -> None:
    taken = []
    slowest = bench.slowest_other_answer(lambda: taken.append(bench.post(*request, **query)))
    print(f"  {name}: {slowest * 1e3:.0f} ms, while the request took {taken[0]:.1f} s")


def whole_requests(yardsticks: Yardsticks) -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        Server(scratch, preload=True) as server,
        server.client() as http,
    ):
        bench = Bench(server, http)
        small_requests(bench, yardsticks.textbook)
        large_requests(bench, yardsticks.pricing_pass)


if __name__ == "__main__":
    whole_requests(solver_speed.main())
