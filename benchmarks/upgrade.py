"""Time the first start on a database that an earlier release filled with a million decisions.

    python -m benchmarks.upgrade [--version 0.2.0] [--decisions 1000000]

It also checks that the session keeps its counts and its winner, and can take more traffic. It runs
on SQLite and on PostgreSQL, which must be installed.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.released import COMMITS, released
from tests.app.sessions.driver import SessionDriver
from tests.postgres import Postgres, copy_into
from tests.server import Server

RATES = {"a": 0.03, "b": 0.035, "c": 0.04}
BODY = {"arms": list(RATES), "seed": 1}


def play(session, decisions, rng):
    for _ in range(decisions // 2000):
        session.answer(session.batch(2000), lambda arm: int(rng.random() < RATES[arm]))


def record(folder, version, decisions):
    """Have the earlier release store the decisions, and return its last report."""
    server = Server(folder)
    with released(version) as code:
        server.start(cwd=code)
        try:
            with server.client() as http:
                session = SessionDriver(http, "long").create(**BODY)
                play(session, decisions, np.random.default_rng(0))
                return session.report()
        finally:
            server.stop()


def start(server):
    """Start the server. Return the seconds until it answers, and its peak memory in MB."""
    started, peak = time.perf_counter(), 0
    process = psutil.Process(server.launch().process.pid)
    while not server.is_ready():
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    return time.perf_counter() - started, peak / 1e6


def upgrade(label, server, then):
    seconds, megabytes = start(server)
    try:
        with server.client() as http:
            session = SessionDriver(http, "long")
            now = session.call("PUT", "", BODY, 200)
            for old, new in zip(then["arms"], now["arms"], strict=True):
                assert (new["observed"], new["sum"]) == (
                    old["observed"],
                    old.get("sum", round(old["mean"] * old["observed"])),
                )
            assert (now["policy"], now["winner"]) == (then["policy"], then["winner"])
            play(session, 4000, np.random.default_rng(1))
            assert session.report()["decisions"] == then["decisions"] + 4000
    finally:
        server.stop()
    usual_seconds, usual_megabytes = start(server)
    server.stop()
    print(
        f"{label}: the first start takes {seconds:.0f} s and {megabytes:.0f} MB, "
        f"and the next {usual_seconds:.0f} s and {usual_megabytes:.0f} MB\n  {now['verdict']}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=1_000_000)
    parser.add_argument("--version", choices=COMMITS, default=max(COMMITS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        then = record(folder, arguments.version, arguments.decisions)
        print(f"After {then['decisions']:,} decisions: {then['verdict']}", flush=True)
        url = postgres.new_database()
        copy_into(url, shutil.copy(Path(folder, "nextarm.db"), Path(folder, "copy.db")))
        upgrade("SQLite", Server(folder), then)
        upgrade("PostgreSQL", Server(folder, database_url=url), then)


if __name__ == "__main__":
    main()
