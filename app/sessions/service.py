"""Creating, reading, changing and deleting sessions."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from pydantic import ValidationError

from app.errors import Conflict, InvalidRequest, NotFound, Unavailable
from app.sessions import views
from app.sessions.planning import Planner
from app.sessions.schemas import (
    ArmsPage,
    ArmsQuery,
    History,
    NewArm,
    NewSession,
    SessionPage,
    SessionReport,
)
from app.sessions.upkeep import when_caught_up
from app.store import catalog, history
from app.store.catalog import StoredSpec
from app.store.log import sessions_with
from app.store.migrations.defaults import policy_as_of
from app.store.operation import Locked, Operation, no_such_session
from app.store.state import STATE_FORMAT, PlanNeeded, first_state_bytes, read_spec
from app.store.store import Store
from app.yielding import give_way
from bandit.errors import UnknownArm
from bandit.report.schema import SegmentsReport
from bandit.rewards.spec import goal_needed
from bandit.session.changes import SessionChange
from bandit.session.intake import Mentions
from bandit.spec import SessionSpec
from solvers.errors import SolverError
from solvers.quoting import quoted

T = TypeVar("T")

# A report costs about as much as this many decisions.
_REPORT_SIZE = 100


class Sessions:
    def __init__(self, store: Store, planner: Planner) -> None:
        self._store = store
        self._planner = planner

    async def create(self, name: str, spec: SessionSpec, body: dict[str, Any]) -> bool:
        """False if the same session was there already. `spec` was made from `body`."""
        new, size = await asyncio.to_thread(_as_stored, spec)
        row = name, spec.policy.type, new, size, time.time()
        for metric in spec.guardrails_with_no_goal():
            stored = await self._store.read(partial(catalog.stored_spec, name=name))
            is_same = stored is not None and await asyncio.to_thread(_is_same, stored, spec, body)
            if not is_same:
                raise InvalidRequest(goal_needed(metric))
            return False
        existing = await self._store.write(lambda connection: catalog.create(connection, *row))
        if existing is None:
            return True
        if existing != new and not await asyncio.to_thread(_is_same, existing, spec, body):
            raise Conflict(
                f"name: session {quoted(name)} exists with another body; change it with PATCH, "
                "delete it, or pick another name."
            )
        return False

    async def page(self, after: str, limit: int) -> SessionPage:
        found, following = await self._store.page(catalog.page, after, limit)
        return SessionPage.model_validate({"sessions": found, "next": following})

    async def delete(self, name: str) -> None:
        if not await self._store.write(partial(catalog.remove, name=name)):
            raise no_such_session(name)

    async def report(self, name: str) -> SessionReport:
        def read(locked: Locked) -> SessionReport:
            return views.report(name, locked.session, locked.now)

        def read_if_planned(locked: Locked) -> SessionReport:
            locked.session.plan()
            return read(locked)

        # The shares come from the design. Without one, the rest of the report still stands.
        try:
            return await self._run(name, read_if_planned)
        except PlanNeeded as needed:
            with suppress(Unavailable, SolverError):
                await self._planner.plan(name, needed.request)
        return await self._run(name, read)

    async def arms(self, name: str, query: ArmsQuery) -> ArmsPage:
        def read(locked: Locked) -> ArmsPage:
            found = locked.session.arm_reports(locked.now, query.offset, query.limit)
            return ArmsPage(arms=found, total=len(locked.session.experiment.arms))

        return await self._run(name, read)

    async def history(self, name: str) -> History:
        def present(locked: Locked) -> tuple[int, int, dict[int, str], dict[str, Any] | None]:
            session, names = locked.session, locked.session.experiment.names
            latest = history.snapshot_of(session, session.clock.latest_time or locked.now)
            arms = history.arms_in(latest) if latest else session.experiment.arms.live.tolist()
            control = session.experiment.settings.control
            return locked.id, control, {arm: names[arm] for arm in arms}, latest

        session_id, control, names, latest = await self._run(name, present)
        earlier = await self._store.read(partial(history.read, session_id=session_id))
        if latest and earlier:
            latest["time"] = max(latest["time"], earlier[-1]["time"])

        def written() -> History:
            whole = filter(None, [*earlier, latest])
            snapshots = [history.narrowed(each, list(names), control) for each in whole]
            return History.model_validate({"arms": list(names.values()), "snapshots": snapshots})

        return await asyncio.to_thread(written)

    async def change(self, name: str, change: SessionChange) -> None:
        await self._run(name, lambda locked: locked.session.configure(locked.now, change))

    async def add_arm(self, name: str, arm: str, new: NewArm) -> bool:
        """False if the arm was active already."""
        parts = new.model_dump(exclude_unset=True)
        return await self._run(name, lambda locked: locked.session.add_arm(arm, **parts))

    async def segments(self, name: str) -> SegmentsReport:
        return await self._run(name, lambda locked: locked.session.segments(locked.now))

    async def forget(self, unit: str) -> None:
        def forget(locked: Locked) -> None:
            locked.session.forget(unit)

        names = await self._store.read(partial(sessions_with, unit=unit))
        for name in names:
            with suppress(NotFound):
                await self._store.writer.submit(Operation(name, forget, Mentions(units=(unit,))))
        await self._store.drop_old_pages()

    async def retire_arm(self, name: str, arm: str) -> None:
        try:
            await self._run(name, lambda locked: locked.session.retire_arm(arm))
        except UnknownArm:
            raise NotFound(f"arm: session {quoted(name)} has no arm {quoted(arm)}.") from None

    async def _run(self, name: str, action: Callable[[Locked], T]) -> T:
        return await when_caught_up(self._store.writer, Operation(name, action, size=_REPORT_SIZE))


def _as_stored(spec: SessionSpec) -> tuple[StoredSpec, int]:
    """And the bytes that it will take, with its state."""
    text = spec.model_dump_json()
    give_way(len(text))
    return StoredSpec(text, STATE_FORMAT), len(text) + first_state_bytes(spec)


def _is_same(stored: StoredSpec, spec: SessionSpec, body: dict[str, Any]) -> bool:
    """Whether the body, read with the defaults of the session's own day, describes it."""
    if stored.format < STATE_FORMAT:
        try:
            spec = NewSession.model_validate({**body, "policy": policy_as_of(stored.format, body)})
        except ValidationError:
            return False
    return _meaning(spec) == _meaning(read_spec(stored.spec))


def _meaning(spec: SessionSpec) -> dict[str, Any]:
    metrics = {name: each.model_dump() | {"goal": each.sign} for name, each in spec.metrics.items()}
    filled = spec.with_defaults()
    return {name: getattr(filled, name) for name in SessionSpec.model_fields} | {"metrics": metrics}
