"""Measure how long a small session's `next` waits while the same server does heavy work.

    python -m benchmarks.isolation [--postgresql] [CASE ...]

`--help` lists the cases. Two of them, hang and failover, instead measure how soon decisions resume
after the database fails. It needs Linux and PostgreSQL.
"""

import argparse
import multiprocessing
import socket
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median

import httpx
import numpy as np
import orjson
import psutil

from tests.app.production.test_bounds import HEAVY, ask_without_reading
from tests.app.production.test_forgetting import start_reading
from tests.neighbours import Relay, fail_over, replicated
from tests.postgres import Postgres
from tests.server import Server

SMALL = {"arms": ["a", "b"]}


def call(http: httpx.Client, method: str, path: str, body: object = None) -> httpx.Response:
    content = None if body is None else orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
    return http.request(method, f"/v1/sessions/{path}", content=content).raise_for_status()


def _keep_asking(url: str, name: str, pipe: Connection) -> None:
    waits = []
    with httpx.Client(base_url=url, timeout=120) as http:
        while not pipe.poll(0.005):
            started = time.perf_counter()
            call(http, "POST", f"{name}/next")
            waits.append(time.perf_counter() - started)
            if len(waits) == 1:
                pipe.send(None)
    pipe.send(waits)


@contextmanager
def beside(label: str, server: Server, name: str = "small") -> Iterator[None]:
    """Keep asking a session for `next` while the block runs, and print the longest wait.

    Another process does the asking, so that this one's own work does not count as a wait.
    """
    near, far = multiprocessing.Pipe()
    asker = multiprocessing.Process(target=_keep_asking, args=(server.url, name, far), daemon=True)
    asker.start()
    far.close()
    near.recv()
    started = time.perf_counter()
    yield
    took = time.perf_counter() - started
    near.send(None)
    waits = near.recv()
    print(
        f"{label} ({took:.3f} s): longest wait {1e3 * max(waits):.0f} ms, "
        f"median {1e3 * median(waits):.1f}",
        flush=True,
    )


def stalled(server: Server, http: httpx.Client) -> None:
    head = b"PUT /v1/sessions/s HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000\r\n\r\n"
    with beside("eight uploads stall at 8 MiB", server), ExitStack() as stack:
        address = "127.0.0.1", server.port
        clients = [stack.enter_context(socket.create_connection(address)) for _ in range(8)]
        for client in clients:
            client.sendall(head + b" " * 8 * 2**20)
        assert all(client.recv(12) == b"HTTP/1.1 400" for client in clients)


def by_arm(server: Server, http: httpx.Client) -> None:
    call(http, "PUT", "long", SMALL | {"reward": {"type": "real"}})
    for _ in range(2):
        call(http, "POST", "long/next", {"eligible": ["a"]})
        with beside("a million decisions, in batches of 10,000", server):
            for _ in range(100):
                call(http, "POST", "long/batch", {"count": 10_000, "eligible": ["b"]})
    call(http, "POST", "long/next", {"eligible": ["a"]})
    for place in ("first", "second", "last"):
        with beside(f"a reward by arm, for the {place} of three a million apart", server):
            call(http, "POST", "long/observations", {"arm": "a", "reward": 1})


def huge_body(server: Server, http: httpx.Client) -> None:
    body = orjson.dumps({"arms": {str(arm): [1] for arm in range(2_000_000)}})
    with beside("a body of 2 million named vectors", server):
        assert http.put("/v1/sessions/huge", content=body).status_code == 413


def planning(server: Server, http: httpx.Client) -> None:
    pool, rage = np.random.default_rng(0).normal(size=(3900, 128)), {"policy": {"type": "rage"}}
    with beside("a 3,900 × 128 rage session is created", server):
        with suppress(httpx.ReadTimeout):
            http.put("/v1/sessions/rage", json=rage | {"arms": pool.tolist()}, timeout=5)
        started = time.perf_counter()
        call(http, "PUT", "three", rage | {"arms": [[1, 0], [0, 1], [0.9, 0.3]]})
        call(http, "POST", "three/next")
        print(f"meanwhile, one of three arms plans in {time.perf_counter() - started:.3f} s")
        call(http, "POST", "rage/next")


def large(server: Server, http: httpx.Client) -> None:
    """Serve large sessions in turn: seven, which fit in memory, and then ten, which do not."""
    rng = np.random.default_rng(0)
    for made_before, count in ((0, 7), (7, 10)):
        with beside(f"{count} sessions of 10,000 × 50 are created", server):
            for number in range(made_before, count):
                call(http, "PUT", f"large{number}", {"arms": rng.normal(size=(10_000, 50))})
        with beside("they are served in turn", server):
            for turn in range(3 * count):
                made = call(http, "POST", f"large{turn % count}/next").json()
                reward = {"decision": made["decision"], "reward": turn % 2}
                call(http, "POST", f"large{turn % count}/observations", reward)
        with beside("their reports are read", server):
            for number in range(count):
                call(http, "GET", f"large{number}")


def unread(server: Server, http: httpx.Client) -> None:
    """Ask for huge answers and never read them, with the server's address space capped at 2 GB."""
    process = psutil.Process(server.process.pid)
    process.rlimit(psutil.RLIMIT_AS, (2 * 10**9,) * 2)
    call(http, "PUT", "s", HEAVY)
    for count in (4, 200):
        label = f"{count} answers of 650 MB are asked for and not read"
        with beside(label, server), ExitStack() as stack:
            clients = [
                stack.enter_context(ask_without_reading(server, 10_000)) for _ in range(count)
            ]
            statuses = Counter(client.recv(12)[9:].decode() for client in clients)
            print(f"{dict(statuses)}, with the server at {process.memory_info().rss / 1e6:.0f} MB")
    reading = http.stream("POST", "/v1/sessions/s/batch", json={"count": 10_000})
    with beside("one of them is read", server), reading as answer:
        assert sum(map(len, answer.iter_raw())) > 650e6


def forgetting(server: Server, http: httpx.Client) -> None:
    call(http, "PUT", "feed", SMALL | {"sticky": False})
    for _ in range(5):
        call(http, "POST", "feed/batch", {"requests": [{"unit": "ann"}] * 10_000})
    with beside("a unit with 50,000 decisions is forgotten", server, "feed"):
        http.delete("/v1/units/ann").raise_for_status()
    if (url := server.environment["NEXTARM_DATABASE_URL"]).startswith("sqlite"):
        call(http, "POST", "small/next", {"unit": "bob"})
        reading = start_reading(Path(url.removeprefix("sqlite:///")).parent)
        with reading, beside("a unit cannot be forgotten, as a backup reads the file", server):
            assert http.delete("/v1/units/bob").status_code == 503


def readers(server: Server, http: httpx.Client) -> None:
    """Read large reports while `next` is asked of the same session."""
    rng, names = np.random.default_rng(0), ["town", "page", "device"]
    body = {"arms": list("abcdefghij"), "attributes": dict.fromkeys(names, "category")}
    call(http, "PUT", "segmented", body | {"max_categories": 1000})
    factors = {name: list(range(10)) for name in "abcd"}
    call(http, "PUT", "combined", {"factors": factors, "metrics": {"x": {}, "y": {}}})
    for _ in range(30):
        traits = rng.integers(1000, size=(1000, 3)).tolist()
        requests = [{"attributes": dict(zip(names, each, strict=True))} for each in traits]
        made = call(http, "POST", "segmented/batch", {"requests": requests}).json()["decisions"]
        rewards = [{"decision": each["decision"], "reward": rng.random() < 0.1} for each in made]
        call(http, "POST", "segmented/observations", rewards)
    for name, route, what in (
        ("segmented", "/segments", "3 × 1,000 segments of 10 arms are read"),
        ("segmented", "/history", "their history is read"),
        ("combined", "", "a report on 10,000 combinations with two metrics is read"),
    ):
        with beside(what, server, name):
            call(http, "GET", name + route)


def among_many(server: Server, http: httpx.Client) -> None:
    def seconds() -> float:
        call(http, "POST", "small/next", {"unit": "ann"})
        started = time.perf_counter()
        http.delete("/v1/units/ann").raise_for_status()
        return time.perf_counter() - started

    def create(number: int) -> None:
        call(http, "PUT", f"s{number}", SMALL)
        call(http, "POST", f"s{number}/next", {"unit": f"visitor-{number}"})

    medians = []
    for numbers in (range(1000), range(1000, 10_000)):
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(create, numbers))
        medians.append(1e3 * median(seconds() for _ in range(101)))
    few, many = medians
    print(f"forgetting among 1,000 sessions: {few:.1f} ms; among 10,000: {many / few:.2f} times")


def written(server: Server, http: httpx.Client) -> None:
    """Count the bytes that the server writes for one `next`, to its files or to PostgreSQL."""
    rng, process = np.random.default_rng(0), psutil.Process(server.process.pid)
    for arms, size, policy in ((1000, 13, "lints"), (1000, 13, "linucb"), (50, None, "top_two")):
        names = [f"arm-{number}" for number in range(arms)]
        call(http, "PUT", policy, {"arms": names, "context_size": size, "policy": {"type": policy}})
        counts = []
        for turn in range(300):
            body = {"unit": str(turn), "context": size and rng.normal(size=size)}
            before = process.io_counters().write_chars
            call(http, "POST", f"{policy}/next", body)
            counts.append(process.io_counters().write_chars - before)
            reward = {"unit": str(turn), "reward": int(rng.random() < 0.3)}
            call(http, "POST", f"{policy}/observations", reward)
        print(
            f"a next on {arms:,} arms under {policy} writes {median(counts) / 1e3:.1f} KB; "
            f"the mean, with SQLite's checkpoints, is {np.mean(counts[100:]) / 1e3:.0f} KB"
        )


def failover() -> None:
    for old_primary in ("dies", "read-only"):
        with (
            tempfile.TemporaryDirectory() as folder,
            replicated() as (primary, standby, relay),
            Server(folder, database_url=relay.new_database()) as server,
            server.client() as http,
        ):
            call(http, "PUT", "small", SMALL)
            started = time.perf_counter()
            fail_over(primary, standby, relay, old_primary)
            while http.post("/v1/sessions/small/next").status_code != 200:
                pass
            took = time.perf_counter() - started
            print(f"old primary {old_primary}: resumes in {took:.1f} s, with the promotion")


def hang(postgres: Postgres) -> None:
    def answered(path: str, method: str = "POST") -> bool:
        return http.request(method, path).status_code == 200

    with (
        tempfile.TemporaryDirectory() as folder,
        Relay(postgres) as relay,
        Server(folder, database_url=relay.new_database()) as server,
        server.client() as http,
    ):
        call(http, "PUT", "small", SMALL)
        for moment in ("between transactions", "at a commit"):
            started = time.perf_counter()
            if moment == "at a commit":
                relay.at_commit = lambda _: relay.hang()
            else:
                relay.hang()
                assert not answered("/healthz", "GET")
            while not answered("/v1/sessions/small/next"):
                pass
            print(f"connections hang {moment}: resumes in {time.perf_counter() - started:.1f} s")
        relay.hang()
        started = time.perf_counter()
        answered("/healthz", "GET")
        server.stop()
        print(f"SIGTERM has ended it {time.perf_counter() - started:.1f} s after a hang")


CASES: dict[str, Callable[[Server, httpx.Client], None]] = {
    case.__name__: case
    for case in (
        stalled,
        by_arm,
        huge_body,
        planning,
        large,
        unread,
        forgetting,
        readers,
        among_many,
        written,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"hang, failover, or any of {', '.join(CASES)}")
    parser.add_argument("--postgresql", action="store_true", help="instead of SQLite")
    options = parser.parse_args()
    with Postgres() as postgres:
        for name in options.cases or [*CASES, "hang", "failover"]:
            if name in ("hang", "failover"):
                hang(postgres) if name == "hang" else failover()
                continue
            settings = {"database_url": postgres.new_database()} if options.postgresql else {}
            with (
                tempfile.TemporaryDirectory() as folder,
                Server(folder, preload=True, **settings) as server,
                server.client() as http,
            ):
                call(http, "PUT", "small", SMALL)
                CASES[name](server, http)


if __name__ == "__main__":
    main()
