"""Once a request to forget a unit answers, no file holds the unit. It delays no decision."""

import asyncio
import sqlite3
from contextlib import closing
from urllib.parse import unquote

import pytest
from sqlalchemy import Engine, event, func, select

from app.sessions import forgetting
from app.store import store
from app.store.tables import decisions
from bandit.session.session import Ask
from tests.app.production.service import Service
from tests.app.sessions.driver import SessionDriver
from tests.server import Server

BODY = {"arms": ["a", "b"], "attributes": {"team": "category"}}
HASTY = "import app.store.store as s; s._CLEARING_SECONDS = 0; from app.cli.main import run; run()"


def files_hold(folder, text):
    files = (folder / f"nextarm.db{end}" for end in ("", "-wal"))
    return any(text.encode() in file.read_bytes() for file in files)


def start_reading(folder):
    """Hold a read transaction open on the SQLite file, as a backup does."""
    reader = sqlite3.connect(folder / "nextarm.db", isolation_level=None)
    reader.execute("BEGIN")
    reader.execute("SELECT * FROM decisions").fetchall()
    return closing(reader)


def test_it_says_to_retry_while_a_reader_keeps_the_unit_on_disk(tmp_path):
    with Server(tmp_path, ("-c", HASTY, "serve")) as server, server.client() as http:
        SessionDriver(http, "s").create(**BODY).next(unit="ann-1984")
        with start_reading(tmp_path):
            refused = http.delete("/v1/units/ann-1984")
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
            assert "backup" in refused.json()["detail"] and files_hold(tmp_path, "ann-1984")
        assert any(http.delete("/v1/units/ann-1984").status_code == 204 for _ in range(20))
        assert not files_hold(tmp_path, "ann-1984")
    assert "ann-1984" not in server.log.read_text()


@pytest.mark.anyio
async def test_decisions_go_on_while_it_waits_for_a_reader(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_CLEARING_SECONDS", 120)
    async with Service(f"sqlite:///{tmp_path}/nextarm.db") as service:
        await service.create("s", BODY)
        await service.next("s", unit="ann-1984")
        with start_reading(tmp_path):
            waiting = asyncio.ensure_future(forgetting.forget(service.store, "ann-1984"))
            for _ in range(200):
                await service.next("s")
            assert not waiting.done()
        await waiting
        assert not files_hold(tmp_path, "ann-1984")


@pytest.mark.anyio
async def test_a_session_that_was_just_deleted_forgets_too(tmp_path):
    async with Service(f"sqlite:///{tmp_path}/nextarm.db") as service:  # which has no sweeper
        await service.create("s", BODY)
        await service.next("s", unit="ann-1984", attributes={"team": "of ann-1984"})
        await service.next("s", unit="bob-1990")
        await service.sessions.delete("s")
        await service.create("s", BODY)
        await forgetting.forget(service.store, "ann-1984")
        assert not files_hold(tmp_path, "ann-1984") and files_hold(tmp_path, "bob-1990")


@pytest.mark.anyio
async def test_a_long_history_goes_in_steps_and_other_sessions_are_not_looked_at(database_url):
    def named(connection):
        return connection.scalar(select(func.count(decisions.c.unit)))

    def note(connection, cursor, statement, values, *_):
        sizes.append(len(values))

    async with Service(database_url) as service:
        for number in range(30):
            await service.create(f"s{number}", BODY | {"sticky": False})
        await service.traffic.decide("s7", [Ask(unit="ann")] * 450 + [Ask(unit="anne")])
        await service.next("s9", unit="anne")
        await forgetting.forget(service.store, "ann")
        assert await service.store.read(named) == 2
        sizes = []
        event.listen(Engine, "before_cursor_execute", note)
        try:
            await forgetting.forget(service.store, "anne")
        finally:
            event.remove(Engine, "before_cursor_execute", note)
        assert await service.store.read(named) == 0 and max(sizes) < 10


@pytest.mark.parametrize("path", ["one%0Atwo", "one%0A", "one%0D%0A%00", "one%2F..%2Fx"])
def test_any_unit_that_can_be_stored_can_be_forgotten(http, request, path):
    session = SessionDriver(http, f"odd-{request.node.callspec.id.encode().hex()}").create(**BODY)
    for unit in (unquote(path), "one"):
        session.next(unit=unit)
    assert http.delete(f"/v1/units/{path}").status_code == 204
    assert [row["unit"] for row in session.log()] == ["", "one"]


def test_a_forgotten_category_leaves_its_place_empty_for_the_next(http):
    session = SessionDriver(http, "places").create(**BODY, max_categories=2)
    for number in range(5):
        unit = f"placed-{number}"
        session.next(unit=unit, attributes={"team": f"team {number}"})
        session.observe({"unit": unit, "reward": 1})
        found = session.call("GET", "/segments")["segments"]["team"]
        sums = {team: sum(arm["sum"] for arm in each["arms"]) for team, each in found.items()}
        assert sums == {"team 0": 1, f"team {number}": 1}
        if number:
            http.delete(f"/v1/units/{unit}").raise_for_status()
