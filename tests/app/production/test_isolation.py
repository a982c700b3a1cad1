"""One session's work keeps no other waiting. Nothing here is timed: the slow work never ends."""

import asyncio
import json
import threading
from contextlib import asynccontextmanager

import numpy as np
import pytest

from app.errors import NotFound
from app.sessions import reports
from app.store import database, history, log, transaction
from app.store.bulk import BulkLookup, BulkWrite
from app.store.operation import MOST_WORK, Operation
from app.store.state import StoredSession
from bandit.errors import InvalidInput
from bandit.report import figures
from bandit.session import intake
from bandit.session.changes import SessionChange
from bandit.session.log import Answer, Reply
from bandit.session.observation import Observation
from bandit.session.session import Ask, Session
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


async def create_grown(service, name, body):
    """Create a session with a reward for every arm, as only then is a linear model large."""
    await service.create(name, body)
    if size := body.get("context_size"):
        pulls = [Observation(arm=arm, reward=1, context=[0.5] * size) for arm in body["arms"]]
        await service.traffic.observe(name, pulls)


@asynccontextmanager
async def stuck(start):
    """Keep some work stuck for the length of the block, and yield its task.

    `start(pause)` must return an awaitable that calls `pause`, which returns when the block ends.
    """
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
    await create_grown(service, "other", body)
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


async def test_loading_a_large_session_holds_up_no_other(service, database_url, monkeypatch):
    async with Service(database_url) as replica:
        await create_grown(replica, "large", LARGE)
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
        ("report", (reports, "session_report")),
        ("segments", (figures, "figures")),
        ("history", (history, "for_arms")),
    ],
)
async def test_a_reader_holds_up_not_even_its_own_session(service, monkeypatch, route, step):
    await service.create("read", SMALL | {"attributes": {"country": "category"}})
    await service.next("read", unit="u")
    await service.observe("read", unit="u", reward=1)
    work_of_step = getattr(*step)

    def start(pause):
        monkeypatch.setattr(*step, lambda *given: pause() and work_of_step(*given))
        return getattr(service.reports, route)("read")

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


@pytest.fixture
def threads(monkeypatch):
    """The writer's thread, "fast" or "slow", that ran each request for decisions or rewards."""
    found = []

    def noting(method):
        def noted(*given):
            result = method(*given)
            found.append(threading.current_thread().name.partition("_")[0])
            return result

        return noted

    for name in ("serve", "tell"):
        monkeypatch.setattr(Session, name, noting(getattr(Session, name)))
    return found


@pytest.fixture
def reads(monkeypatch):
    """The bulk lookups that have queried the database."""
    found, run = [], BulkLookup.run

    def noted(lookup, connection, keys):
        if keys:
            found.append(lookup)
        return run(lookup, connection, keys)

    monkeypatch.setattr(BulkLookup, "run", noted)
    return found


async def send(service, name, items):
    answer = await service.traffic.observe(name, [Observation(**item) for item in items])
    return [each["status"] for each in answer["results"]]


async def configure(service, name, **change):
    def action(locked):
        locked.session.configure(locked.now, SessionChange(**change))

    await service.store.writer.submit(Operation(name, action))


async def wander(service, units, steps, **body):
    """Make a session in which each unit has moved from arm to arm. Return the decisions."""
    arms = [str(arm) for arm in range(12)]
    await service.create("moves", {"arms": arms, **body})
    asks = [Ask(unit=unit, eligible=[arms[at % 12]]) for at in range(steps) for unit in units]
    return await service.traffic.decide("moves", asks)


def orders(count):
    return [{"unit": "u", "reward": 1, "id": str(at)} for at in range(count)]


@pytest.mark.parametrize(("units", "each", "thread"), [(100, 3, "fast"), (1, 21_000, "slow")])
async def test_rewards_by_unit_and_arm_share_one_search(
    service, threads, reads, units, each, thread
):
    await service.create("feed", SMALL | {"sticky": False})
    names = [f"u{at}" for at in range(units)]
    await service.traffic.decide("feed", [Ask(unit=u, eligible=["a"]) for u in names] * each)
    await service.traffic.decide("feed", [Ask(unit=u, eligible=["b"]) for u in names])
    reads.clear()
    items = [{"unit": names[at % units], "arm": "a", "reward": 1} for at in range(200)]
    assert await send(service, "feed", items) == ["accepted"] * units + ["duplicate"] * (
        200 - units
    )
    assert threads[-1] == thread and len(reads) < 12
    assert await service.store.writer.submit(
        Operation("feed", lambda at: at.session.log.by_number([units * each])[units * each].answers)
    ) == {0: Answer(Reply.REWARD, 1)}


async def test_a_search_by_unit_and_arm_sees_its_own_transaction(service):
    await service.create("feed", SMALL | {"sticky": False})
    await service.next("feed", unit="u", eligible=["b"])

    def action(locked):
        session, item, statuses = locked.session, Observation(unit="u", arm="a", reward=1), []
        for arms in ("", "ab", "", "ab"):
            session.serve(locked.now, [Ask(unit="u", eligible=[arm]) for arm in arms])
            statuses += [each.status for each in session.tell(locked.now, [item])]
        return statuses

    statuses = await service.store.writer.submit(Operation("feed", action))
    assert statuses == ["unknown", "accepted", "duplicate", "accepted"]


@pytest.mark.parametrize(
    ("count", "is_late", "thread"),
    [(5, False, "fast"), (30, False, "slow"), (1, True, "fast"), (5, True, "slow")],
)
async def test_values_that_reach_many_earlier_decisions_go_to_the_slow_thread(
    service, threads, monkeypatch, count, is_late, thread
):
    await wander(service, "u", 101, reward={"type": "revenue"})
    if is_late:
        await configure(service, "moves", reward={"window": 1e-6})
    extended = []
    monkeypatch.setattr(database.Database, "allow_long_work", lambda *_: extended.append(True))
    assert (
        await send(service, "moves", orders(count)) == ["late" if is_late else "accepted"] * count
    )
    assert (threads[-1], len(extended)) == (thread, thread == "slow")
    assert sum(arm["received"] for arm in (await service.report("moves"))["arms"]) == 101 * count


async def test_a_list_that_reaches_too_many_decisions_is_refused_whole(service, monkeypatch):
    monkeypatch.setattr(intake, "MOST_REACHED_DECISIONS", 3000)
    await wander(service, "u", 101, reward={"type": "revenue"})
    with pytest.raises(InvalidInput, match="3,000 of those; send fewer"):
        await send(service, "moves", orders(31))
    assert await send(service, "moves", orders(30)) == ["accepted"] * 30


async def test_rewards_walk_past_cancelled_decisions_together(service, threads, reads):
    units = [f"u{at}" for at in range(60)]
    made = await wander(service, units, 40, sticky=False)
    await send(service, "moves", [{"decision": d["decision"], "cancel": True} for d in made[60:]])
    reads.clear()
    items = [{"unit": unit, "reward": 1} for unit in units]
    assert await send(service, "moves", items) == ["accepted"] * 60
    assert threads[-1] == "slow" and len(reads) < 100


async def test_units_that_return_after_the_conclusion_are_read_together(service, threads, reads):
    units = [f"u{at}" for at in range(60)]
    await wander(service, units, 40)
    await configure(service, "moves", serve="0")
    reads.clear()
    await service.traffic.decide("moves", [Ask(unit=unit) for unit in units])
    assert threads[-1] == "slow" and len(reads) < 100


@pytest.mark.parametrize(
    ("body", "ask", "thread"),
    [
        ({}, {}, "fast"),
        ({}, {"eligible": ["a"]}, "slow"),
        ({"context_size": 1}, {"context": [0.5]}, "slow"),
        ({"attributes": {"n": "number"}, "policy": {"type": "lints"}}, {}, "slow"),
    ],
)
async def test_a_batch_whose_requests_each_need_a_split_goes_to_the_slow_thread(
    service, threads, body, ask, thread
):
    await service.create("batch", SMALL | body)
    for count in (20, 300):
        await service.traffic.decide("batch", [Ask(**ask)] * count)
    assert threads == ["fast", thread]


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
