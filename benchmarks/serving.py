"""Measure the server's throughput and latency for sessions, against a route that does nothing.

    python -m benchmarks.serving [--seconds 5] [--rounds 3] [--released] [CASE ...]

`--help` lists the cases, and `--released` measures version 0.2.0 too. It needs wrk, PostgreSQL and
PgBouncer, and nginx for the case replicas.
"""

import argparse
import json
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import httpx
import orjson
import psutil

from benchmarks.released import released
from tests.neighbours import balanced, pooled
from tests.postgres import Postgres
from tests.server import Server

Code = Path | None  # a folder with a release's code, or None for this clone's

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
    def __init__(self, ceiling: Server, seconds: int, rounds: int, old: Path | None = None) -> None:
        """Set up the runs. If `old` is a folder with 0.2.0's code, that is measured too."""
        self.ceiling, self.seconds, self.rounds = ceiling, seconds, rounds
        self.versions = {"": None} | ({" (0.2.0)": old} if old else {})

    def wrk(
        self,
        server: Server,
        connections: int = 64,
        sessions: int = 1,
        mix: str = "next",
        url: str = "",
    ) -> Run:
        script = Path(__file__).with_name("traffic.lua")
        command = [
            "wrk",
            "-t1",
            f"-c{connections}",
            f"-d{self.seconds}s",
            f"-s{script}",
            url or server.url,
        ]
        process = psutil.Process(server.process.pid)
        cpu_before = sum(process.cpu_times()[:2])
        output = subprocess.check_output([*command, "--", uuid.uuid4().hex[:8], str(sessions), mix])
        cpu = sum(process.cpu_times()[:2]) - cpu_before
        done = json.loads(output.splitlines()[-1])
        assert not done["failed"], output.decode()
        rate = done["requests"] / done["seconds"]
        return Run(rate, done["p50"], done["p99"], 1e6 * cpu / done["requests"])

    def compare(self, label: str, ours: Callable[[Code], Run], connections: int = 64) -> None:
        """Print median rates. Rounds alternate with the empty route, so both meet equal noise."""
        runs = {version: [] for version in self.versions}
        for _ in range(self.rounds):
            for version, code in self.versions.items():
                runs[version].append((ours(code), self.wrk(self.ceiling, connections)))
        for version, pairs in runs.items():
            ratios = [a.rate / b.rate for a, b in pairs]
            print(
                f"{label}{version}: {median(a.rate for a, _ in pairs):,.0f}/s against "
                f"{median(b.rate for _, b in pairs):,.0f}/s, "
                f"ratio {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}); "
                f"p50 {median(a.p50 for a, _ in pairs):.2f} ms, "
                f"ratio {median(a.p50 / b.p50 for a, b in pairs):.1f}; "
                f"worst p99 {max(a.p99 for a, _ in pairs):.0f} ms",
                flush=True,
            )


@contextmanager
def serving(
    sessions: int = 1, spec: object = SPEC, code: Code = None, **settings: str
) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        server = Server(folder, **settings).start(cwd=code)
        stack.callback(server.stop)
        with server.client() as http:
            for number in range(sessions):
                http.put(f"/v1/sessions/s{number}", json=spec).raise_for_status()
        yield server


def asking(bench: Bench, code: Code, connections: int = 64, **settings: str) -> Run:
    with serving(code=code, **settings) as server:
        return bench.wrk(server, connections)


def sqlite(bench: Bench) -> None:
    bench.compare("next, SQLite", lambda code: asking(bench, code))


def postgresql(bench: Bench) -> None:
    with Postgres() as postgres:
        bench.compare(
            "next, PostgreSQL",
            lambda code: asking(bench, code, database_url=postgres.new_database()),
        )


def pgbouncer(bench: Bench) -> None:
    def run(code: Code) -> Run:
        with pooled(postgres) as url:
            return asking(bench, code, database_url=url)

    with Postgres() as postgres:
        bench.compare("next, through PgBouncer", run)


def mixed(bench: Bench) -> None:
    def run(code: Code) -> Run:
        with serving(sessions=100, code=code) as server, server.client() as http:
            measured = bench.wrk(server, sessions=100, mix="mixed")
            report = http.get("/v1/sessions/s7").json()
            assert report["pending"] < 5 < report["decisions"], "the rewards were not counted"
            return measured

    bench.compare("half next, half observations, 100 sessions", run)


def replicas(bench: Bench) -> None:
    """Compare two replicas with one, as 64 connections ask one session for `next`."""

    def shares(code: Code) -> list[float]:
        settings = {"code": code, "database_url": postgres.new_database()}
        with (
            serving(**settings) as one,
            serving(**settings) as two,
            ThreadPoolExecutor() as threads,
            tempfile.TemporaryDirectory() as folder,
        ):
            alone = bench.wrk(one).rate
            both = sum(run.rate for run in threads.map(bench.wrk, (one, two), (32, 32)))
            with balanced([one, two], Path(folder)) as url:
                return [both / alone, bench.wrk(one, url=url).rate / alone]

    with Postgres() as postgres:
        for version, code in bench.versions.items():
            found = zip(*(shares(code) for _ in range(bench.rounds)), strict=True)
            for label, own in zip(("sharing it", "behind nginx"), found, strict=True):
                print(
                    f"two replicas{version} {label}: {median(own):.2f} of one's rate "
                    f"({min(own):.2f} to {max(own):.2f})"
                )


def metrics(bench: Bench) -> None:
    """Measure what attributes and metrics cost. One request has a visitor's reward and metrics."""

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
    bench.compare("one connection", lambda code: asking(bench, code, 1), connections=1)


def answered_batch(http: httpx.Client, count: int) -> None:
    answer = http.post("/v1/sessions/s0/batch", json={"count": count}).raise_for_status()
    rewards = [
        {"decision": made["decision"], "reward": int(index % 20 == 0)}
        for index, made in enumerate(orjson.loads(answer.content)["decisions"])
    ]
    http.post("/v1/sessions/s0/observations", content=orjson.dumps(rewards)).raise_for_status()


def batch(bench: Bench) -> None:
    def run(code: Code) -> Run:
        with serving(code=code) as server, server.client() as http:
            started, laps = time.perf_counter(), []
            while (lap := time.perf_counter()) < started + bench.seconds:
                answered_batch(http, 1000)
                laps.append(1e3 * (time.perf_counter() - lap))
        return Run(1e6 * len(laps) / sum(laps), median(laps), max(laps), 0)

    bench.compare("decisions, in answered batches of 1,000", run)


def growth(bench: Bench) -> None:
    """Compare a request's CPU time after 2 million decisions with that on an empty database.

    Every decision has a unit, since the index of units is what could slow down.
    """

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
    for case in (sqlite, postgresql, pgbouncer, mixed, replicas, metrics, single, batch, growth)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--released", action="store_true", help="measure 0.2.0 too")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(folder, command=("-m", "benchmarks.ceiling")) as ceiling,
        released("0.2.0") if options.released else nullcontext() as old,
    ):
        for name in options.cases or CASES:
            CASES[name](Bench(ceiling, options.seconds, options.rounds, old))


if __name__ == "__main__":
    main()
