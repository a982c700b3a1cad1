"""Poolers, other people's database settings, stalled clients and broken sessions."""

import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import quote, unquote

import psutil
import psycopg
import pytest
from alembic import command

from app.errors import CannotStart
from app.store.database import Database
from app.store.schema import alembic_config
from app.store.store import Store
from solvers.cores import usable_cores
from tests.app.sessions.driver import SessionDriver
from tests.app.worker_jobs import has_ended
from tests.neighbours import PGBOUNCER, pooled
from tests.postgres import PASSWORD
from tests.server import Server, free_port, wait_for
from tests.traffic import Traffic

IMPATIENT = (
    "import app.web.protocol as p; p.PERIOD_SECONDS = 3; from app.cli.main import run; run()"
)


def administer(url, *statements):
    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


@pytest.mark.skipif(not PGBOUNCER, reason="PgBouncer is not installed")
def test_traffic_through_a_pooler_in_transaction_mode(tmp_path, postgres):
    with pooled(postgres) as url, Server(tmp_path, database_url=url) as server:
        with Traffic([server.url]) as traffic:
            traffic.wait_for_progress()
        with server.client() as http:
            assert traffic.audit(http) == (0, 0)


@pytest.mark.parametrize(("default", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_a_commit_waits_for_the_disk_whatever_the_default(postgres, default, used):
    url = postgres.new_database()
    administer(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = {default}")
    with closing(Database(url)) as database, database.write() as connection:
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == used


def test_a_connection_that_died_while_idle_is_replaced_unnoticed(postgres):
    with closing(Database(url := postgres.new_database())) as database:
        with database.read() as connection:
            first = connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()
        administer(url, f"SELECT pg_terminate_backend({first}, 60000)")
        with database.write() as connection:
            assert connection.exec_driver_sql("SELECT pg_backend_pid()").scalar() != first


def in_encoding(postgres, encoding):
    return postgres.new_database(f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")


def test_a_database_in_sql_ascii_keeps_any_name(tmp_path, postgres):
    url = in_encoding(postgres, "SQL_ASCII")
    with Server(tmp_path, database_url=url) as server, server.client() as http:
        assert SessionDriver(http, "日本").create(arms=["é"]).next()["arm"] == "é"
        assert [each["name"] for each in http.get("/v1/sessions").json()["sessions"]] == ["日本"]


def test_a_database_in_latin1_is_refused_unless_it_has_data_already(tmp_path, postgres):
    with pytest.raises(CannotStart, match="LATIN1, which cannot hold every name"):
        Store(url := in_encoding(postgres, "LATIN1"))
    with closing(Database(url)) as database, database.exclusive() as connection:
        command.upgrade(alembic_config(connection), "0002")
    with Server(tmp_path, database_url=url) as server, server.client() as http:
        assert SessionDriver(http, "café").create(arms=["é"]).next(unit="日本")["arm"] == "é"
        for name, arm in (("日本", "a"), ("new", "日本")):
            assert "UTF8" in SessionDriver(http, name).refusal("", {"arms": [arm]}, "PUT")


def test_solves_need_no_temporary_folder(tmp_path):
    (temporary := tmp_path / ("long" * 40)).mkdir()
    server = Server(tmp_path)
    server.environment["TMPDIR"] = str(temporary)
    with server, server.client() as http:
        for _ in range(2):
            assert http.post("/v1/designs", json={"arms": [[1, 0], [0, 1]]}).status_code == 200
            shutil.rmtree(temporary, ignore_errors=True)
            # The workers go, and so does the process that forks them.
            for child in (family := psutil.Process(server.process.pid).children(recursive=True)):
                child.kill()
            wait_for(lambda family=family: all(has_ended(child.pid) for child in family))


def test_the_images_health_check_goes_through_no_proxy(server):
    dockerfile = (Path(__file__).parents[3] / "Dockerfile").read_text()
    _, *arguments = json.loads(re.search(r"HEALTHCHECK.*\n *CMD (.*)", dockerfile)[1])
    environment = os.environ | {"http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": ""}
    for port, is_well in ((server.port, True), (free_port(), False)):
        check = [sys.executable, *(each.replace("8000", str(port)) for each in arguments)]
        assert (
            subprocess.run(check, env=environment, capture_output=True).returncode == 0
        ) == is_well


def test_a_role_that_may_not_create_tables_gets_one_line(postgres):
    url = postgres.new_database()
    guest = f"CREATE ROLE guest LOGIN PASSWORD '{PASSWORD}'"
    administer(url, guest, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    with pytest.raises(CannotStart, match=r"permission denied for schema public\.$"):
        Store(url.replace("nextarm:", "guest:"))


def test_addresses_mean_what_they_do_to_libpq(postgres):
    url, here = postgres.new_database(), f"127.0.0.1:{postgres.port}"
    for place in (
        f"127.0.0.1:{free_port()},{here}",
        f"{quote(str(postgres.folder), '')}:{postgres.port}",
    ):
        with closing(Database(url.replace(here, place))) as database, database.read() as connection:
            assert connection.exec_driver_sql("SELECT current_user").scalar() == "nextarm"
            assert PASSWORD not in database.location


@pytest.mark.parametrize("password", ["a/b+c=", "p%40ss", "50%?#:"])
def test_a_password_may_hold_any_mark(postgres, password):
    url, role = postgres.new_database(), f"role{len(password)}{ord(password[0])}"
    administer(url, f"CREATE ROLE {role} LOGIN PASSWORD '{unquote(password)}'")
    address = url.replace(f"nextarm:{PASSWORD}", f"{role}:{password}")
    with closing(Database(address)) as database, database.read() as connection:
        assert connection.exec_driver_sql("SELECT current_user").scalar() == role


def test_sqlite_flushes_the_drive_and_an_old_one_gets_one_line(tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path}/a.db"
    with closing(Database(url)) as database, database.read() as connection:
        found = [
            connection.exec_driver_sql(f"PRAGMA {p}").scalar() for p in ("synchronous", "fullfsync")
        ]
        assert found == [2, 1]
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(CannotStart, match=r"3\.35 or later"):
        Store(url)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ({}, 64),
    ],
)
def test_a_container_has_the_cores_of_its_quota(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_cores(tmp_path) == cores


def test_stalled_requests_are_cut_off_and_give_their_room_back(tmp_path):
    head = b"POST /v1/sessions/s/observations HTTP/1.1\r\nHost: localhost\r\n"
    stalled = [head] + [head + b"Content-Length: 4100000\r\n\r\n" + b" " * 4_000_000] * 16
    with ExitStack() as stack:
        server = stack.enter_context(Server(tmp_path, ("-c", IMPATIENT, "serve")))
        session = SessionDriver(stack.enter_context(server.client()), "s").create(arms=["a", "b"])
        clients = []
        for start in stalled:
            clients.append(
                stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            )
            clients[-1].settimeout(60)
            clients[-1].sendall(start)
        assert all(b"stalled" in client.makefile("rb").read() for client in clients)
        padded = b'{"arm": "a", "reward": 1}'.ljust(4_000_000)
        assert session.http.post(f"{session.path}/observations", content=padded).status_code == 200


def test_a_session_that_cannot_be_loaded_stops_no_other_and_is_logged_once(tmp_path):
    names, file = [f"broken{n}" for n in range(21)], tmp_path / "nextarm.db"
    spoil = "UPDATE sessions SET due = 0, revision = 0, state = x'c1' WHERE name != 'whole'"
    is_counted = "SELECT due IS NULL FROM sessions WHERE name = 'whole'"
    with Server(tmp_path) as server, server.client() as http:
        for name in [*names, "whole"]:
            SessionDriver(http, name).create(arms=["a", "b"], reward={"window": 1e6}).next()
        with closing(sqlite3.connect(file)) as raw:
            with raw:
                raw.execute(spoil)
            SessionDriver(http, "whole").patch(reward={"window": 2})
            wait_for(lambda: raw.execute(is_counted).fetchone()[0])
        time.sleep(1.5)
    assert all(server.log.read_text().count(f"Session '{name}' cannot") == 1 for name in names)
