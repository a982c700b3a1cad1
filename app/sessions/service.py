"""Creating, changing and deleting sessions."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from pydantic import ValidationError

from app.errors import Conflict, InvalidRequest, NotFound
from app.sessions.schemas import NewSession, SessionPage
from app.sessions.upkeep import when_caught_up
from app.store import catalog
from app.store.catalog import StoredSpec
from app.store.migrations.defaults import policy_as_of
from app.store.operation import LockedSession, Operation, no_such_session
from app.store.state import first_state_bytes, read_spec
from app.store.store import Store
from app.yielding import yield_gil
from bandit.errors import InvalidInput, UnknownArm
from bandit.records import STATE_FORMAT
from bandit.report.build import check_report_size
from bandit.rewards.spec import goal_needed
from bandit.session.changes import SessionChange
from bandit.session.requests import NewArm
from bandit.spec import SessionSpec
from solvers.quoting import quoted

T = TypeVar("T")

# A change costs about as much as this many decisions.
_CHANGE_SIZE = 100


class Sessions:
    """The service that creates, lists, changes and deletes stored sessions."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def create(self, name: str, spec: SessionSpec, body: dict[str, Any]) -> bool:
        """Store a new session and return True, or return False if the same one already exists.

        `spec` is the validated form of `body`. Raise `Conflict` if the name belongs to a different
        session.
        """
        if refusal := _refusal_of_new(spec):
            stored = await self._store.read(partial(catalog.stored_spec, name=name))
            if stored is None or not await asyncio.to_thread(_is_same, stored, spec, body):
                raise InvalidRequest(refusal)
            return False
        new, size = await asyncio.to_thread(_as_stored, spec)
        row = name, spec.policy.type, new, size, self._store.clock()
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
        """Return up to `limit` sessions whose names come after `after`."""
        found, following = await self._store.page(catalog.page, after, limit)
        return SessionPage.model_validate({"sessions": found, "next": following})

    async def delete(self, name: str) -> None:
        """Delete a session, or raise `NotFound`. Its log is cleared later, in the background."""
        remove = partial(self._store.write, partial(catalog.remove, name=name))
        if not await self._store.with_disk_reserve(remove):
            raise no_such_session(name)

    async def change(self, name: str, change: SessionChange) -> None:
        """Apply a change of settings to a running session."""
        await self._run(name, lambda locked: locked.session.configure(locked.now, change))

    async def add_arm(self, name: str, arm: str, new: NewArm) -> bool:
        """Add an arm or bring a retired one back. Return False if it was already active."""
        parts = new.model_dump(exclude_unset=True)
        return await self._run(name, lambda locked: locked.session.add_arm(arm, **parts))

    async def retire_arm(self, name: str, arm: str) -> None:
        """Stop serving an arm, or raise `NotFound` if the session has no such arm."""
        try:
            await self._run(name, lambda locked: locked.session.retire_arm(arm))
        except UnknownArm:
            raise NotFound(f"arm: session {quoted(name)} has no arm {quoted(arm)}.") from None

    async def _run(self, name: str, action: Callable[[LockedSession], T]) -> T:
        return await when_caught_up(self._store.writer, Operation(name, action, size=_CHANGE_SIZE))


def _refusal_of_new(spec: SessionSpec) -> str | None:
    """Return the reason that this session may not be created, or None if it may.

    Sessions that are already stored are not held to these rules.
    """
    for metric in spec.guardrails_with_no_goal():
        return goal_needed(metric)
    try:
        check_report_size(len(spec.arm_names()), len(spec.metrics), "metrics")
    except InvalidInput as error:
        return str(error)
    return None


def _as_stored(spec: SessionSpec) -> tuple[StoredSpec, int]:
    """Serialise a session's spec, and return it with the bytes that the new session will take.

    That size is the spec's plus that of the session's initial state.
    """
    text = spec.model_dump_json()
    yield_gil(len(text))
    return StoredSpec(text, STATE_FORMAT), len(text) + first_state_bytes(spec)


def _is_same(stored: StoredSpec, spec: SessionSpec, body: dict[str, Any]) -> bool:
    """Return whether a request to create a session has the same settings as the stored session.

    If that session is from an older storage format, the request is read with that format's
    defaults.
    """
    if stored.format < STATE_FORMAT:
        try:
            spec = NewSession.model_validate({**body, "policy": policy_as_of(stored.format, body)})
        except ValidationError:
            return False
    return _meaning(spec) == _meaning(read_spec(stored.spec))


def _meaning(spec: SessionSpec) -> dict[str, Any]:
    """Return a spec's fields with the defaults filled in, so that two specs can be compared."""
    metrics = {name: each.model_dump() | {"goal": each.sign} for name, each in spec.metrics.items()}
    filled = spec.with_defaults()
    return {name: getattr(filled, name) for name in SessionSpec.model_fields} | {"metrics": metrics}
