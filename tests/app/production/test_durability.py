"""Nothing acknowledged is lost or counted twice."""

import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psutil
import pytest

from tests.app.sessions.driver import SessionDriver
from tests.postgres import PASSWORD
from tests.server import Server, wait_for
from tests.traffic import NAME, Traffic


def test_kills_and_a_clean_stop_under_traffic(tmp_path, database_url):
    with Server(tmp_path, database_url=database_url) as server, server.client() as http:
        with Traffic([server.url]) as traffic:
            for sent in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
                traffic.wait_for_progress()
                server.stop(sent)
                server.start()
            traffic.wait_for_progress()
        assert traffic.retries
        assert traffic.audit(http) == (0, 0)


def test_replicas_start_together_act_as_one_and_outlast_the_database(tmp_path, postgres):
    url = postgres.new_database()
    replicas = [Server(tmp_path, database_url=url).launch() for _ in range(2)]
    with ExitStack() as stack:
        for replica in replicas:
            stack.callback(replica.stop)
        wait_for(lambda: all(replica.is_ready() for replica in replicas))
        http = stack.enter_context(replicas[1].client())
        with Traffic([replica.url for replica in replicas]) as traffic:
            traffic.wait_for_progress()
            postgres.stop()
            try:
                answers = [http.get("/healthz"), http.post(f"/v1/sessions/{NAME}/next")]
            finally:
                postgres.start()
            traffic.wait_for_progress()
        assert [(away.status_code, away.headers["retry-after"]) for away in answers] == [
            (503, "1")
        ] * 2
        assert traffic.audit(http) == (0, 0)
        assert http.get("/healthz").status_code == 200

        sessions = [SessionDriver(stack.enter_context(each.client()), NAME) for each in replicas]
        with ThreadPoolExecutor(8) as threads:
            raced = threads.map(lambda i: sessions[i % 2].next(unit=f"r{i // 8}"), range(80))
        assert len({answer["decision"] for answer in raced}) == 10
    assert all(PASSWORD not in replica.log.read_text() for replica in replicas)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit a running process")
def test_a_full_disk_refuses_writes_and_then_recovers(tmp_path):
    with Server(tmp_path) as server, server.client() as http:
        session = SessionDriver(http, "s").create(arms=["a", "b"])
        kept = session.batch(100)
        process = psutil.Process(server.process.pid)
        room = (tmp_path / "nextarm.db-wal").stat().st_size
        process.rlimit(psutil.RLIMIT_FSIZE, (room, psutil.RLIM_INFINITY))
        rewards = [{"decision": made["decision"], "reward": 1} for made in kept]
        session.call("POST", "/batch", {"count": 500}, 503)
        session.call("POST", "/observations", rewards, 503)
        assert http.get("/healthz").status_code == 503
        assert (session.report()["decisions"], session.report()["pending"]) == (100, 100)
        process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
        assert http.get("/healthz").status_code == 200
        assert set(session.statuses(*rewards)) == {"accepted"}
        assert len(session.log()) == sum(session.per_arm("observed").values()) == 100


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", disk]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("no right to mount a small disk")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_on_a_full_disk_the_health_check_fails_and_deleting_makes_room(tmp_path, small_disk):
    url = f"sqlite:///{small_disk}/nextarm.db"
    with Server(tmp_path, database_url=url) as server, server.client() as http:
        kept = SessionDriver(http, "kept").create(arms=["a", "b"])
        large = SessionDriver(http, "large").create(arms=["a", "b"])
        kept.next()
        for count in (2000, 100, 1):
            while http.post(f"{large.path}/batch", json={"count": count}).status_code == 200:
                pass
        server.kill()
        server.log.unlink()
        server.launch()
        wait_for(lambda: "Uvicorn running" in server.log.read_text())
        with server.client() as http:
            kept.http = large.http = http
            assert http.get("/healthz").status_code == 503
            large.call("POST", "/batch", {"count": 100}, 503)
            large.call("DELETE", status=204)
            assert http.get("/healthz").status_code == 200
            with closing(sqlite3.connect(small_disk / "nextarm.db")) as database:
                wait_for(lambda: len(database.execute("SELECT * FROM sessions").fetchall()) == 1)
            for _ in range(10):
                kept.batch(2000)
            assert kept.report()["decisions"] == 20_001


def test_sigterm_finishes_what_was_accepted(tmp_path):
    with Server(tmp_path) as server, server.client() as http, ThreadPoolExecutor() as threads:
        session = SessionDriver(http, "s").create(arms=["a", "b"])
        with closing(sqlite3.connect(tmp_path / "nextarm.db")) as blocker:
            blocker.execute("BEGIN IMMEDIATE")
            asked = threads.submit(session.next)
            wait_for(lambda: "requests_per_commit_count 2.0" in http.get("/metrics").text)
            server.process.terminate()
            wait_for(lambda: "Shutting down" in server.log.read_text())
        assert asked.result()["decision"].startswith("1-")


def test_windows_end_with_no_traffic_and_across_a_restart(tmp_path):
    def still_due():
        with closing(sqlite3.connect(tmp_path / "nextarm.db")) as database:
            return database.execute("SELECT count(due) FROM sessions").fetchone()[0]

    with Server(tmp_path) as server, server.client() as http:
        session = SessionDriver(http, "s").create(arms=["a", "b"], reward={"window": 1})
        session.batch(2500)
        server.kill()
        server.start()
        wait_for(lambda: not still_due())
        assert sum(session.per_arm("observed").values()) == 2500


def test_a_backup_taken_under_traffic_restores_whole(tmp_path, database_url, request):
    with Server(tmp_path, database_url=database_url) as server, Traffic([server.url]) as traffic:
        traffic.wait_for_progress()
        before = dict(traffic.acknowledged)
        if database_url.startswith("sqlite"):
            command = [sys.executable, "-m", "app", "backup", tmp_path / "copy.db"]
            subprocess.run(command, env=server.environment, check=True)
            restored_url = f"sqlite:///{tmp_path}/copy.db"
        else:
            postgres = request.getfixturevalue("postgres")
            postgres.run("pg_dump", "--format=custom", "--file=nextarm.dump", database_url)
            restored_url = postgres.new_database()
            postgres.run("pg_restore", f"--dbname={restored_url}", "nextarm.dump")
    with Server(tmp_path, database_url=restored_url) as restored, restored.client() as http:
        session = SessionDriver(http, NAME)
        rows = {row["unit"]: row for row in session.log()}
        assert len(rows) == session.report()["decisions"]
        for unit, (decision, _, reward) in before.items():
            assert (rows[unit]["decision"], float(rows[unit]["reward"])) == (decision, reward)
        assert session.next(unit="new")["decision"].startswith(f"{len(rows) + 1}-")
        SessionDriver(http, "another").create(arms=["a", "b"])
