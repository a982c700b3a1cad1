"""One session's work keeps no other waiting. Nothing here is timed: the slow work never ends."""

import asyncio
import json
import threading
from contextlib import asynccontextmanager

import numpy as np
import pytest

from app.errors import NotFound
from app.sessions import views
from app.store import history, log, transaction
from app.store.bulk import BulkWrite
from app.store.operation import MOST_WORK, Operation
from app.store.state import StoredSession
from bandit.report import figures
from bandit.session.observation import Observation
from tests.app.production.service import Service
from tests.app.worker_jobs import EndlessPlan

SMALL = {"arms": ["a", "b"]}
LARGE = {"arms": [str(arm) for arm in range(1000)], "context_size": 13}

pytestmark = pytest.mark.anyio


@pytest.fixture
async def service(database_url):
    async with Service(database_url) as service:
        await service.create("small", SMALL)
        yield service


@asynccontextmanager
async def stuck(start):
    """`start(pause)` gives something to await, whose call of `pause` lasts as long as the block."""
    began, release = threading.Event(), threading.Event()
    work = asyncio.ensure_future(start(lambda *_: began.set() or release.wait(120)))
    try:
        assert await asyncio.to_thread(began.wait, 60)
        yield work
    finally:
        release.set()
        await asyncio.wait([work])


@pytest.mark.parametrize(("body", "size"), [(LARGE, 1), (SMALL, MOST_WORK + 1)])
async def test_heavy_work_holds_up_only_its_own_session(service, body, size):
    await service.create("other", body)
    submit = service.store.writer.submit
    async with stuck(lambda pause: submit(Operation("other", pause, size=size))) as work:
        own = submit(Operation("other", lambda _: "later"))
        assert (await service.next("small"))["decision"].startswith("1-")
        assert (await service.report("small"))["decisions"] == 1
        await service.create("new", SMALL)
        await service.store.check_health()
        with pytest.raises(NotFound):
            await service.next("nobody's")
        assert not own.done()
    assert (await work, await own) == (True, "later")


async def test_loading_a_large_session_holds_up_no_other(service, monkeypatch):
    await service.create("large", LARGE)
    await service.next("small")
    load = StoredSession.load

    def start(pause):
        monkeypatch.setattr(StoredSession, "load", lambda *given: pause() and load(*given))
        return service.report("large")

    async with stuck(start):
        assert (await service.next("small"))["decision"].startswith("2-")


@pytest.mark.parametrize(
    ("route", "step"),
    [
        ("report", (views, "report")),
        ("segments", (figures, "figures")),
        ("history", (history, "narrowed")),
    ],
)
async def test_a_reader_holds_up_not_even_its_own_session(service, monkeypatch, route, step):
    await service.create("read", SMALL | {"attributes": {"country": "category"}})
    await service.next("read", unit="u")
    await service.observe("read", unit="u", reward=1)
    work_of_step = getattr(*step)

    def start(pause):
        monkeypatch.setattr(*step, lambda *given: pause() and work_of_step(*given))
        return getattr(service.reading, route)("read")

    async with stuck(start) as work:
        assert (await service.next("read", unit="v"))["decision"].startswith("2-")
        await service.observe("read", unit="v", reward=1)
    # It tells of the session as it was, with one reward.
    arms = {
        "report": lambda found: [arm["observed"] for arm in found["arms"]],
        "segments": lambda found: [
            a["observed"] for a in found["segments"]["country"]["(missing)"]["arms"]
        ],
        "history": lambda found: found["snapshots"][-1]["observed"],
    }
    assert sum(arms[route](json.loads((await work).body))) == 1


async def test_another_server_holding_a_session_holds_up_no_other(service, database_url):
    await service.create("shared", SMALL)
    other = Service(database_url)

    def start(pause):
        def decide(locked):
            return pause() and locked.session.ask(locked.now)

        return other.store.writer.submit(Operation("shared", decide, size=MOST_WORK + 1))

    async with stuck(start):
        own = asyncio.ensure_future(service.next("shared"))
        for _ in range(3):
            await service.next("small")
    await own
    assert (await other.report("shared"))["decisions"] == 2
    await other.store.close()


async def test_a_slow_session_takes_turns_with_the_rest(service, monkeypatch):
    monkeypatch.setattr(transaction, "_TURN_SECONDS", 0)
    await service.create("slow", SMALL)
    order = []

    def work(locked):
        order.append(locked.id)
        return sum(range(10**6))

    submit = service.store.writer.submit
    await asyncio.gather(*(submit(Operation(name, work)) for name in [*["slow"] * 4, "small"]))
    assert order == [2, 1, 2, 2, 2]


@pytest.mark.parametrize("metric", [None, "m"])
async def test_a_reward_by_arm_reads_none_of_the_decisions_between(service, monkeypatch, metric):
    real = {"type": "real"}
    await service.create("long", SMALL | {"reward": real, "metrics": {"m": real}})
    monkeypatch.setattr(log, "_MOST_SCANNED", 500)
    for _ in range(3):
        await service.next("long", eligible=["a"])
        await service.next("long", eligible=["b"], count=900)
    read, from_row = [], log.from_row
    monkeypatch.setattr(log, "from_row", lambda row: read.append(row) or from_row(row))
    for reward in (1, 2, 3):
        await service.traffic.observe("long", [Observation(arm="a", reward=reward, metric=metric)])
    assert len(read) < 10

    def rewards(locked):
        found = locked.session.log.by_number([1, 902, 1803])
        return [found[at].answers[bool(metric)].reward for at in (1, 902, 1803)]

    assert await service.store.writer.submit(Operation("long", rewards)) == [1, 2, 3]


async def test_a_small_plan_does_not_wait_for_large_ones(service):
    planner = service.planner
    await service.create("three", {"arms": [[1, 0], [0, 1], [1, 1]], "policy": {"type": "rage"}})
    large = [
        asyncio.ensure_future(planner.plan(f"large{n}", EndlessPlan(np.eye(100)))) for n in range(3)
    ]
    assert (await service.next("three"))["decision"].startswith("1-")
    assert not any(each.done() for each in large)
    await planner.close()
    await asyncio.gather(*large, return_exceptions=True)


@pytest.mark.parametrize(
    "body",
    [LARGE, LARGE | {"policy": {"type": "linucb"}}, {"arms": [str(arm) for arm in range(50)]}],
)
async def test_a_decision_writes_what_it_changed(service, monkeypatch, body):
    rng, size = np.random.default_rng(0), body.get("context_size")
    await service.create("wide", body)
    for turn in range(40):
        await service.next("wide", unit=str(turn), context=size and rng.normal(size=size))
        await service.traffic.observe("wide", [Observation(unit=str(turn), reward=turn % 2)])
    written, run = [], BulkWrite.run

    def count(statement, connection, rows):
        written.extend(len(value) for row in rows for value in row if isinstance(value, bytes))
        run(statement, connection, rows)

    monkeypatch.setattr(BulkWrite, "run", count)
    await service.next("wide", context=size and rng.normal(size=size))
    assert 0 < sum(written) < 2000
