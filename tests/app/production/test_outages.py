"""Every wait on PostgreSQL ends, and an answer tells what became of its write."""

import asyncio
import json
import logging
import threading
import time

import pytest

from app.errors import Unavailable, Uncertain
from app.sessions.reports import Reports
from app.sessions.service import Sessions
from app.sessions.traffic import Traffic
from app.store import store as store_module
from app.store.engines import TimeoutConnection
from app.store.operation import Operation
from app.store.store import Store
from bandit.session.observation import Observation
from bandit.session.session import Ask
from bandit.spec import SessionSpec
from tests.neighbours import Relay
from tests.server import Server

BODY = {"arms": ["a", "b"]}
HASTY = (
    "import app.store.engines as e; e.TimeoutConnection.timeout_seconds = 2; "
    "from app.cli.main import run; run()"
)

pytestmark = pytest.mark.anyio


@pytest.fixture
def relay(postgres):
    with Relay(postgres) as running:
        yield running


@pytest.fixture
async def store(relay):
    store = Store(relay.new_database())
    await Sessions(store).create("s", SessionSpec(**BODY), BODY)
    yield store
    await store.close()


async def observed(store):
    return json.loads((await Reports(store, None).report("s")).body)["arms"][0]["observed"]


def observe(store, **parts):
    return Traffic(store, None).observe("s", [Observation(arm="a", reward=1, **parts)])


async def test_hung_connections_fail_the_health_check_and_are_replaced(store, relay, monkeypatch):
    monkeypatch.setattr(TimeoutConnection, "timeout_seconds", 2)
    with monkeypatch.context() as patch:
        patch.setattr(store_module, "TIMEOUT_SECONDS", 0.1)
        relay.hang()
        with pytest.raises(Unavailable):
            await store.check_health()
    assert (await Traffic(store, None).decide("s", [Ask()]))[0]["decision"].startswith("1-")
    await store.check_health()


def test_sigterm_ends_a_server_whose_connections_hang(tmp_path, relay):
    server = Server(tmp_path, ("-c", HASTY, "serve"), database_url=relay.new_database()).start()
    relay.hang()
    time.sleep(1.2)  # so that the sweeper is waiting on one
    assert server.stop() == 0


async def test_a_write_that_was_refused_for_its_slowness_is_never_stored(store, monkeypatch):
    release = threading.Event()

    def slow(locked):
        release.wait(60)
        locked.session.tell(locked.now, [Observation(arm="a", reward=1)])

    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(store.writer.fast, "timeout_seconds", 0.05)
        await store.writer.submit(Operation("s", slow))
    release.set()
    assert await observed(store) == 0


async def test_a_commit_that_arrives_late_is_answered_as_stored(store, relay, monkeypatch):
    monkeypatch.setattr(TimeoutConnection, "timeout_seconds", 2)
    relay.at_commit = lambda pass_on: (time.sleep(2.5), pass_on())
    assert (await observe(store))["results"][0]["status"] == "accepted"
    assert await observed(store) == 1


async def test_a_commit_that_never_arrives_is_refused(store, relay):
    relay.at_commit = lambda _: relay.cut()
    with pytest.raises(Unavailable):
        await observe(store)
    assert await observed(store) == 0


@pytest.mark.parametrize(("parts", "error"), [({}, Uncertain), ({"id": "x"}, Unavailable)])
async def test_a_commit_in_doubt_invites_only_a_safe_retry(store, relay, parts, error):
    relay.at_commit = lambda pass_on: (relay.hang(), pass_on(), relay.vanish())
    with pytest.raises(error):
        await observe(store, **parts)


async def test_an_outage_is_logged_with_its_cause_once(store, relay, caplog):
    relay.vanish()
    for _ in range(3):
        await asyncio.gather(observe(store), store.check_health(), return_exceptions=True)
    (record,) = (each for each in caplog.records if each.levelno >= logging.ERROR)
    assert "refused" in record.getMessage()
