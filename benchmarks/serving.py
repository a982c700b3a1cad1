"""Session throughput and latency, beside a route that does nothing. Needs wrk, PostgreSQL
and PgBouncer.

python -m benchmarks.serving [--seconds 5] [--rounds 3] [CASE ...]
"""

import argparse
import json
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import httpx
import orjson
import psutil

from tests.neighbours import pooled
from tests.postgres import Postgres
from tests.server import Server

SPEC = {"arms": [f"arm-{number}" for number in range(10)]}
RICH = SPEC | {
    "attributes": {"country": "category", "device": "category", "age": "number"},
    "metrics": {f"m{n}": {"goal": "min", "tolerance": 0.1} if n < 3 else {} for n in range(1, 6)},
}


@dataclass
class Run:
    rate: float
    p50: float
    p99: float
    cpu_microseconds: float


class Bench:
    def __init__(self, ceiling: Server, seconds: int, rounds: int) -> None:
        self.ceiling, self.seconds, self.rounds = ceiling, seconds, rounds

    def wrk(
        self, server: Server, connections: int = 64, sessions: int = 1, mix: str = "next"
    ) -> Run:
        script = Path(__file__).with_name("traffic.lua")
        command = [
            "wrk",
            "-t1",
            f"-c{connections}",
            f"-d{self.seconds}s",
            f"-s{script}",
            server.url,
        ]
        process = psutil.Process(server.process.pid)
        cpu_before = sum(process.cpu_times()[:2])
        output = subprocess.check_output([*command, "--", uuid.uuid4().hex[:8], str(sessions), mix])
        cpu = sum(process.cpu_times()[:2]) - cpu_before
        done = json.loads(output.splitlines()[-1])
        assert not done["failed"], output.decode()
        rate = done["requests"] / done["seconds"]
        return Run(rate, done["p50"], done["p99"], 1e6 * cpu / done["requests"])

    def compare(self, label: str, ours: Callable[[], Run], connections: int = 64) -> None:
        """Takes turns with the ceiling, so that both meet the same noise. Prints medians."""
        pairs = [(ours(), self.wrk(self.ceiling, connections)) for _ in range(self.rounds)]
        print(
            f"{label}: {median(a.rate for a, _ in pairs):,.0f}/s against "
            f"{median(b.rate for _, b in pairs):,.0f}/s, "
            f"ratio {median(a.rate / b.rate for a, b in pairs):.2f}; "
            f"p50 {median(a.p50 for a, _ in pairs):.2f} ms, "
            f"ratio {median(a.p50 / b.p50 for a, b in pairs):.1f}; "
            f"worst p99 {max(a.p99 for a, _ in pairs):.0f} ms",
            flush=True,
        )


@contextmanager
def serving(sessions: int = 1, spec: object = SPEC, **settings: str) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder, Server(folder, **settings) as server:
        with server.client() as http:
            for number in range(sessions):
                http.put(f"/v1/sessions/s{number}", json=spec).raise_for_status()
        yield server


def sqlite(bench: Bench) -> None:
    with serving() as server:
        bench.compare("next, SQLite", lambda: bench.wrk(server))


def postgresql(bench: Bench) -> None:
    with Postgres() as postgres, serving(database_url=postgres.new_database()) as server:
        bench.compare("next, PostgreSQL", lambda: bench.wrk(server))


def pgbouncer(bench: Bench) -> None:
    with Postgres() as postgres, pooled(postgres) as url, serving(database_url=url) as server:
        bench.compare("next, through PgBouncer", lambda: bench.wrk(server))


def mixed(bench: Bench) -> None:
    def run() -> Run:
        # Fresh sessions: the last visitors of an earlier round would hold up the counting.
        with serving(sessions=100) as server, server.client() as http:
            measured = bench.wrk(server, sessions=100, mix="mixed")
            report = http.get("/v1/sessions/s7").json()
            assert report["pending"] < 5 < report["decisions"], "the rewards were not counted"
            return measured

    bench.compare("half next, half observations, 100 sessions", run)


def metrics(bench: Bench) -> None:
    """Each visitor's one request of observations has the reward and all five metrics."""

    def rate(spec: object, mix: str) -> float:
        with serving(spec=spec) as server, server.client() as http:
            measured = bench.wrk(server, mix=mix)
            report = http.get("/v1/sessions/s0").json()
            for part in (report, *report.get("metrics", {}).values()):
                assert part["pending"] < 500 < report["decisions"], "they were not counted"
            return measured.rate

    pairs = [(rate(RICH, "rich"), rate(SPEC, "mixed")) for _ in range(bench.rounds)]
    print(
        f"3 attributes and 5 metrics: {median(a for a, _ in pairs):,.0f}/s against "
        f"{median(b for _, b in pairs):,.0f}/s, ratio {median(a / b for a, b in pairs):.2f}"
    )


def single(bench: Bench) -> None:
    with serving() as server:
        bench.compare("one connection", lambda: bench.wrk(server, connections=1), connections=1)


def answered_batch(http: httpx.Client, count: int) -> None:
    answer = http.post("/v1/sessions/s0/batch", json={"count": count}).raise_for_status()
    rewards = [
        {"decision": made["decision"], "reward": int(index % 20 == 0)}
        for index, made in enumerate(orjson.loads(answer.content)["decisions"])
    ]
    http.post("/v1/sessions/s0/observations", content=orjson.dumps(rewards)).raise_for_status()


def batch(bench: Bench) -> None:
    def run() -> Run:
        started, laps = time.perf_counter(), []
        while (lap := time.perf_counter()) < started + bench.seconds:
            answered_batch(http, 1000)
            laps.append(1e3 * (time.perf_counter() - lap))
        return Run(1e6 * len(laps) / sum(laps), median(laps), max(laps), 0)

    with serving() as server, server.client() as http:
        bench.compare("decisions, in answered batches of 1,000", run)


def growth(bench: Bench) -> None:
    """Every decision has a unit, as the index of units is what could slow down."""

    def megabytes(server: Server) -> float:
        return psutil.Process(server.process.pid).memory_info().rss / 1e6

    with serving() as full, full.client() as http:
        bench.wrk(full)
        memory_before = megabytes(full)
        while (made := http.get("/v1/sessions/s0").json()["decisions"]) < 2_000_000:
            bench.wrk(full)
        ratios = []
        for _ in range(bench.rounds):
            with serving() as empty:
                ratios.append(bench.wrk(full).cpu_microseconds / bench.wrk(empty).cpu_microseconds)
        print(
            f"after {made:,} decisions: {median(ratios):.2f} times an empty database's "
            f"CPU for each request; memory {memory_before:.0f} MB, then {megabytes(full):.0f} MB"
        )


CASES = {
    case.__name__: case
    for case in (sqlite, postgresql, pgbouncer, mixed, metrics, single, batch, growth)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, command=("-m", "benchmarks.ceiling")) as ceiling,
    ):
        for name in options.cases or CASES:
            CASES[name](Bench(ceiling, options.seconds, options.rounds))


if __name__ == "__main__":
    main()
