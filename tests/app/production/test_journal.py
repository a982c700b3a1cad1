"""A saved record and its journal give the very session that was in memory."""

import asyncio

import numpy as np
import pytest
from sqlalchemy import func, select

from app.store import state
from app.store.log import TransactionLogs
from app.store.operation import Operation
from app.store.state import StoredSession
from app.store.tables import sessions, states
from bandit.errors import BanditError
from bandit.packing import pack, unpack_each
from bandit.session.changes import SessionChange
from bandit.session.journal import Change
from bandit.session.observation import Observation
from bandit.session.recovery import replay
from bandit.session.session import Ask, Session
from bandit.spec import SessionSpec
from tests.app.production.service import Service
from tests.bandit.test_every_policy import SPECS, VECTORS
from tests.bandit.worlds import PLANS

NAMES = ["a", "b", "c", "d"]
RICH = {
    "arms": NAMES,
    "attributes": {"country": "category", "age": "number"},
    "metrics": {
        "crash": {"goal": "min", "tolerance": 0.1, "window": 40, "late": "ignore"},
        "spent": {"type": "revenue", "window": 10},
    },
    "values": dict.fromkeys(NAMES, 2**64),
    "traffic": 0.9,
    "duration": 50,
}
BODIES = {name: spec.model_dump() for name, spec in SPECS.items() if "revenue" not in name} | {
    "rich": RICH,
    "rich-lints": RICH | {"policy": {"type": "lints"}},
    "rich-linucb": RICH | {"policy": {"type": "linucb"}},
    "feed": RICH | {"sticky": False},
    "vectors-attributes": {"arms": VECTORS, "attributes": RICH["attributes"]},
    "rich-candidates": {
        "vector_size": 2,
        "context_size": 2,
        "attributes": RICH["attributes"],
        "policy": {"half_life": 100},
        "traffic": 0.9,
        "sticky": False,
    },
}


class Backend:
    """A client that asks, sends rewards and changes arms at random, on a clock of its own."""

    def __init__(self, seed):
        self.rng, self.now, self.made, self.arms = np.random.default_rng(seed), 1e9, [], [*NAMES]

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def act(self, session):
        self.now += self.rng.exponential(1.0) - 400 * (self.rng.random() < 0.003)
        action = self.pick([self.ask] * 10 + [self.tell] * 14 + [self.change])
        try:
            (action if self.made else self.ask)(session)
        except BanditError:
            session.advance(self.now, 3)

    def context(self, session):
        return self.rng.normal(size=2).tolist() if session.spec.context_size else None

    def vector(self):
        return self.rng.integers(2, size=2).tolist()

    def ask(self, session):
        unit = self.pick([None, *(f"u{n}" for n in range(30))])
        eligible = self.pick([None, None, None, NAMES[:2], NAMES[2:]])
        known = {"country": self.pick(["fr", "de", "", 7]), "age": self.rng.normal()}
        attributes, count = session.spec.attributes and known, 1 if unit else 9
        ask = Ask(count, unit, self.context(session), eligible, attributes)
        if session.spec.vector_size:
            offered = [*NAMES, f"story{len(self.made) // 20}"]
            ask.eligible, ask.candidates = None, {name: self.vector() for name in offered}
        if not session.spec.sticky and self.rng.random() < 0.3:
            ask.count, ask.slots = 1, 2
        made = session.serve(self.now, [ask], 1)
        self.made += [each for each in made if hasattr(each, "id")]

    def tell(self, session):
        decision, arm = self.pick(self.made[-25:]), self.pick(NAMES)
        metric = self.pick([None, None, *session.spec.metrics])
        value = {"reward": int(self.rng.random() < 0.4), "metric": metric}
        value |= {"id": str(self.rng.integers(10**6))} if metric == "spent" else {}
        context = None if metric else self.context(session)
        setting = {"context": context, "slot": 2}
        setting |= {"vector": self.vector()} if session.spec.vector_size else {}
        item = self.pick(
            [{"decision": decision.id, **value}] * 5
            + [{"unit": decision.unit or "nobody", **value}] * 3
            + [{"decision": decision.id, "cancel": True}, {"arm": arm, **value}]
            + [{"arm": arm, "outside": True, **setting, **value}]
        )
        session.tell(self.now, [Observation(**item)])

    def change(self, session):
        if self.rng.random() < 0.5:
            session.retire_arm(self.pick(self.arms))
            return
        self.arms.append(name := self.pick([*self.arms, f"new{len(self.arms)}"]))
        vector = (
            None if name in session.experiment.names or not session.spec.has_vectors else [1, 1, 2]
        )
        session.add_arm(name, vector, **({"value": 2**64} if session.spec.values else {}))


def spec_of(name):
    body = BODIES[name]
    return SessionSpec.model_validate({**body, "reward": {**body.get("reward", {}), "window": 20}})


def replays_alike(name, seed):
    """Check that replaying random traffic's journal gives the same state, and return its kinds."""
    session, backend, kinds = Session(spec_of(name), PLANS), Backend(seed), set()
    twin = None
    for step in range(500 if "rich" in name else 160):
        if step == 100 and not session.spec.vector_size:
            session.configure(
                backend.now,
                SessionChange(serve=session.experiment.names[session.experiment.arms.live[0]]),
            )
        if step == 120:
            session.configure(backend.now, SessionChange(serve=None))
        backend.act(session)
        if session.journal.is_whole:
            (entries,) = unpack_each(pack(session.journal.entries))
            kinds |= {entry[0] for entry in entries}
            replay(twin, entries)
        else:
            twin = Session(session.spec, PLANS)
            twin.restore(session.record())
            twin.log = session.log
        session.journal.restart()
        if step % 20 == 19:
            assert pack(twin.record()) == pack(session.record()), step
    return kinds


@pytest.mark.parametrize("name", BODIES)
def test_a_replay_gives_the_same_record_to_the_last_bit(name):
    assert Change.COUNTED in replays_alike(name, 0)


def test_the_replays_meet_every_kind_of_entry():
    found = [replays_alike("rich", seed) for seed in (1, 2)]
    assert set().union(*found, replays_alike("top_two-names-real-plain", 1)) == set(Change)


def test_a_session_with_no_store_keeps_no_journal():
    session, backend = Session(spec_of("rich")), Backend(0)
    for _ in range(50):
        backend.act(session)
    assert session.ledger.made > 10 and session.journal.entries == []


async def record_in_memory(service):
    read = Operation("s", lambda locked: pack(locked.session.record()))
    return await service.store.writer.submit(read)


async def record_as_stored(service):
    def load(connection):
        log = TransactionLogs(connection, False).open(1)
        return pack(StoredSession.load(connection, log, "s").session.record())

    return await service.store.read(load)


@pytest.mark.anyio
async def test_replicas_that_take_turns_hold_what_a_fresh_load_gives(database_url, monkeypatch):
    loads, restore, backend, most_rows = [], Session.restore, Backend(3), 0
    async with Service(database_url) as one, Service(database_url) as two:
        await one.create("s", spec_of("rich").model_dump())
        for step in range(300):
            with monkeypatch.context() as patch:
                patch.setattr(Session, "restore", lambda *given: loads.append(restore(*given)))
                action = Operation("s", lambda locked: backend.act(locked.session))
                await (one, two)[step % 2].store.writer.submit(action)
            if step % 30 == 29:
                found = [record_in_memory(one), record_in_memory(two), record_as_stored(one)]
                assert len(set(await asyncio.gather(*found))) == 1
            rows = await one.store.read(
                lambda c: c.scalar(select(func.count()).select_from(states))
            )
            most_rows = max(most_rows, rows)
    # Most turns only replayed the other's entries, and each save dropped the journal's rows.
    assert 1 < len(loads) < 60 and 1 < most_rows < 10


@pytest.mark.anyio
async def test_a_copy_that_is_ahead_of_the_database_is_not_trusted(database_url, monkeypatch):
    """As after a failover to a standby that lacked the last commits, and has gone another way."""
    monkeypatch.setattr(state, "_LONGEST_TAIL", 10**6)
    async with Service(database_url) as one, Service(database_url) as two:
        await one.create("s", {"arms": ["a", "b"]})
        await one.next("s")
        row = await one.store.read(lambda c: c.execute(select(sessions)).one()._asdict())
        await one.observe("s", arm="a", reward=1, outside=True)
        await one.store.write(lambda c: c.execute(sessions.update().values(row)))
        for _ in range(2):
            await two.observe("s", arm="b", reward=1, outside=True)
        assert [arm["sum"] for arm in (await one.report("s"))["arms"]] == [0, 2]
