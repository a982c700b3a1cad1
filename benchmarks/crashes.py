"""Kill servers and databases under traffic, and count what was lost or counted twice.

    python -m benchmarks.crashes [--kills 1000]

Clients send decisions, rewards and a study's results, and retry when a request fails. What is
stored at the end is checked against the answers that they got. It needs PostgreSQL.
"""

import argparse
import itertools
import random
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx

from tests.postgres import Postgres
from tests.server import Server, wait_for
from tests.traffic import Traffic


class Laboratory:
    """A client that keeps adding two runs to a study and entering their results, with retries."""

    ROUNDS = 20

    def __init__(self, traffic: Traffic) -> None:
        self.traffic, self.stopping = traffic, threading.Event()
        self.promised: dict[str, list[float | None]] = {}
        self.writes = 0

    def work(self) -> None:
        rng, plan = random.Random(1), {"factors": {"dose": [0, 1]}, "budget": 2}
        with httpx.Client(timeout=60) as http:
            # A request may have to be retried through ten kills before it succeeds.
            send = partial(self.traffic.send, http, rng, patience=600)
            for turn in itertools.takewhile(
                lambda _: not self.stopping.is_set(), itertools.count()
            ):
                study, done = divmod(turn, self.ROUNDS)
                path = f"studies/{study}"
                if done:
                    send(f"{path}/runs", {"budget": 2, "round": done + 1})
                else:
                    send(path, plan, "PUT")
                rewards = [rng.random(), rng.random()]
                results = [{"run": 2 * done + at, "reward": y} for at, y in enumerate(rewards, 1)]
                send(f"{path}/results", results)
                self.promised.setdefault(path, []).extend(rewards)
                self.writes += 2

    def audit(self, http: httpx.Client) -> tuple[int, int]:
        lost = doubled = 0
        for path, rewards in self.promised.items():
            runs = http.get(f"/v1/{path}").json()["runs"]
            lost += len(set(rewards) - {run.get("reward") for run in runs})
            doubled += max(len(runs) - len(rewards), 0) + sum(bool(r.get("replaced")) for r in runs)
        return lost, doubled


def endure(label: str, servers: list[Server], blows: list[Callable[[], None]]) -> None:
    rng = random.Random(0)
    with Traffic([each.url for each in servers], 16) as traffic, ThreadPoolExecutor() as threads:
        laboratory = Laboratory(traffic)
        working = threads.submit(laboratory.work)
        try:
            for turn, blow in enumerate(blows):
                before = laboratory.writes
                if turn % 10 == 0:  # a study's round has to load the solvers first
                    wait_for(lambda at=before: laboratory.writes > at or working.done(), 120)
                traffic.wait_for_progress(rng.randint(20, 100))
                blow()
            traffic.wait_for_progress()
        finally:
            laboratory.stopping.set()
        working.result()
    with servers[0].client() as http:
        lost, doubled = map(sum, zip(traffic.audit(http), laboratory.audit(http), strict=True))
    print(
        f"{label}: {len(traffic.acknowledged):,} decisions with their rewards "
        f"({traffic.late:,} late) and metrics, and "
        f"{laboratory.writes:,} writes to studies acknowledged; {traffic.retries:,} retries, "
        f"{lost} lost, {doubled} doubled",
        flush=True,
    )


def killing(server: Server) -> Callable[[], None]:
    def kill_and_start() -> None:
        server.kill()
        server.start()

    return kill_and_start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    kills = parser.parse_args().kills
    Server.forks = True  # a start then takes a fraction of a second
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        with Server(folder) as server:
            endure(f"SQLite, {kills} kills", [server], [killing(server)] * kills)

        def crash_database() -> None:
            postgres.stop()
            postgres.start()

        url = postgres.new_database()
        with Server(folder, database_url=url) as one, Server(folder, database_url=url) as two:
            blows = [killing(one), crash_database, killing(two)] * 5
            endure("two replicas, 10 kills and 5 PostgreSQL crashes", [one, two], blows)


if __name__ == "__main__":
    main()
