"""A session's report, arms, segments and history, all worked out from a copy of its state."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from fastapi import Response
from pydantic_core import to_json

from app.errors import Unavailable
from app.sessions.planning import Planner
from app.sessions.schemas import ArmsPage, ArmsQuery, Snapshot
from app.sessions.upkeep import when_caught_up
from app.store import history
from app.store.operation import LockedSession, Operation
from app.store.store import Store
from app.web.streaming import json_list, json_model, json_object, stream_json
from bandit.models.plans import PlanRequest
from bandit.records import Record, copied
from bandit.session.requests import session_report
from bandit.session.session import Session
from bandit.spec import SessionSpec
from solvers.errors import SolverError

_COPY_SIZE = 10  # a copy costs the writer about as much as this many decisions
_MOST_COPIES = 8  # of sessions, waiting to be turned into answers


@dataclass(frozen=True)
class _SessionCopy:
    """A copy of a session's state, from which a report can be built without holding its lock.

    It is taken after counting every decision whose time to receive a reward has run out.
    """

    id: int
    name: str
    spec: SessionSpec
    record: Record
    now: float
    plan_request: PlanRequest | None

    @classmethod
    def of(cls, locked: LockedSession) -> "_SessionCopy":
        session, request = locked.session, locked.session.experiment.plan_request()
        record = copied(session.record())
        return cls(locked.id, session.name, session.spec, record, locked.now, request)

    def session(self) -> Session:
        session = Session(self.spec, name=self.name)
        session.restore(self.record)
        return session


class Reports:
    """Answers the requests that only read a session, as streamed JSON.

    Each answer is worked out in a thread from a copy of the state, so the session goes on serving.
    """

    def __init__(self, store: Store, planner: Planner) -> None:
        self._store, self._planner = store, planner
        self._copy_slots = asyncio.Semaphore(_MOST_COPIES)

    async def report(self, name: str, status: int = 200) -> Response:
        """Return a response with the session's report, first solving any design that it needs."""

        def parts(copy: _SessionCopy) -> Iterator[bytes]:
            yield from json_model(session_report(copy.session(), copy.now), "arms")

        async with self._copy_slots:
            if (request := (copy := await self._copy(name)).plan_request) is None:
                return await stream_json(parts(copy), status)
        # The shares come from the design. Without one, the rest of the report still stands.
        with suppress(Unavailable, SolverError):
            await self._planner.plan(name, request)
        return await self._answer(name, parts, status)

    def arms(self, name: str, query: ArmsQuery) -> Awaitable[Response]:
        """Return a response with one page of all the arms that the session has had."""

        def parts(copy: _SessionCopy) -> Iterator[bytes]:
            session = copy.session()
            found = session.arm_reports(copy.now, query.offset, query.limit)
            total = len(session.experiment.arms) - session.experiment.arms.first_listed
            yield from json_model(ArmsPage(arms=found, total=total), "arms")

        return self._answer(name, parts)

    def segments(self, name: str) -> Awaitable[Response]:
        """Return a response with the arms' results in each category of each attribute."""

        def parts(copy: _SessionCopy) -> Iterator[bytes]:
            control, found = copy.session().segments_in_turn(copy.now)
            attributes = (
                (attribute, json_object((category, [to_json(each)]) for category, each in own))
                for attribute, own in found.items()
            )
            fields = {"control": [to_json(control)], "segments": json_object(attributes)}
            yield from json_object(fields.items())

        return self._answer(name, parts)

    async def history(self, name: str) -> Response:
        """Return a response with the session's stored snapshots, and one of the present."""
        async with self._copy_slots:
            copy = await self._copy(name)
            read = partial(history.read, session_id=copy.id)
            return await stream_json(_history(copy, await self._store.read(read)))

    async def _answer(
        self, name: str, parts: Callable[[_SessionCopy], Iterator[bytes]], status: int = 200
    ) -> Response:
        async with self._copy_slots:
            return await stream_json(parts(await self._copy(name)), status)

    def _copy(self, name: str) -> Awaitable[_SessionCopy]:
        return when_caught_up(self._store.writer, Operation(name, _SessionCopy.of, size=_COPY_SIZE))


def _history(copy: _SessionCopy, earlier: list[dict[str, Any]]) -> Iterator[bytes]:
    session = copy.session()
    session.note_time(copy.now)
    experiment = session.experiment
    latest = history.snapshot_of(session, session.clock.latest_time or copy.now)
    if latest and earlier:
        latest["time"] = max(latest["time"], earlier[-1]["time"])
    arms = history.arms_in(latest) if latest else experiment.arms.live.tolist()
    arms = [] if experiment.arms.are_candidates else arms
    snapshots = (
        to_json(Snapshot(**history.for_arms(each, arms, experiment.settings.control)))
        for each in filter(None, [*earlier, latest])
    )
    names = to_json([experiment.names[arm] for arm in arms])
    yield from json_object([("arms", [names]), ("snapshots", json_list(snapshots))])
