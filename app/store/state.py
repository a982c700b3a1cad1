"""A session in memory, and its state as stored."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic_core import from_json
from sqlalchemy import Connection, bindparam, select

from app.errors import Unavailable
from app.store.bulk import Writes, bulk_update, write_all
from app.store.migrations import format_1, format_2
from app.store.packing import pack, unpack
from app.store.pages import Pages, PageWrites
from app.store.tables import sessions, specs
from app.yielding import give_way
from bandit.models.plans import PlanRequest, PullPlan
from bandit.session.session import Session
from bandit.spec import SessionSpec

# A new format comes with a migration, so that older servers refuse to start.
STATE_FORMAT = 3

_SAVE = bulk_update(sessions, ("decisions", "revision", "due", "state", "size"))
_STATE = select(sessions.c.state).where(sessions.c.id == bindparam("id"))
_SPEC = select(specs.c.spec).where(specs.c.session == bindparam("id"))


class PlanNeeded(Exception):
    """A design is never solved while its session is locked."""

    def __init__(self, request: PlanRequest) -> None:
        self.request = request


def _leave_to_a_worker(request: PlanRequest) -> PullPlan:
    raise PlanNeeded(request)


@dataclass(slots=True)
class StoredSession:
    id: int
    session: Session
    pages: Pages
    revision: int = 0
    spec_bytes: int = 0
    state_bytes: int = 0
    saved_changes: int = 0
    # How many snapshots the history has, and the decisions and rewards at the time of the last.
    snapshots: int = 0
    snapshot_events: int = 0

    @classmethod
    def load(
        cls,
        connection: Connection,
        session_id: int,
        name: str,
        revision: int,
        stale: Self | None = None,
    ) -> Self:
        if stale:
            spec, spec_bytes = stale.session.spec, stale.spec_bytes
        else:
            text = connection.execute(_SPEC, {"id": session_id}).scalar_one()
            spec, spec_bytes = read_spec(text), len(text)
        packed = connection.execute(_STATE, {"id": session_id}).scalar_one()
        session, pages = Session(spec, _leave_to_a_worker, name), Pages(session_id)
        stored = cls(session_id, session, pages, revision, spec_bytes, len(packed))
        give_way(spec_bytes)
        state = unpack(packed, lambda paged: pages.fill_in(paged, connection))
        if state["format"] > STATE_FORMAT:
            raise Unavailable("A newer nextarm has changed this session; upgrade this server.")
        if state["format"] == 1:
            format_1.upgrade(connection, session_id, session, state)
            session.changes += 1
        elif state["format"] == 2:
            format_2.upgrade(connection, session_id, session, state["session"])
            session.changes += 1
        elif state["session"]:
            session.restore(state["session"])
        stored.snapshots, stored.snapshot_events = state["snapshots"], state["snapshot_events"]
        return stored

    @property
    def size(self) -> int:
        return self.spec_bytes + self.state_bytes + self.pages.size

    @property
    def is_changed(self) -> bool:
        return self.session.changes != self.saved_changes

    def as_row(self, writes: PageWrites) -> tuple[Any, ...]:
        """The pages that changed go to `writes`."""
        record = self.pages.take_out(self.session.record(), writes)
        state = packed_state(record, self.snapshots, self.snapshot_events)
        self.revision, self.state_bytes = new_revision(), len(state)
        self.saved_changes = self.session.changes
        return self.session.ledger.made, self.revision, self.session.due, state, self.size, self.id


def read_spec(text: str) -> SessionSpec:
    give_way(len(text))
    document = from_json(text)
    give_way(len(text))
    spec = SessionSpec.model_validate(document)
    give_way(len(text))
    return spec


def changes_of(changed: Sequence[StoredSession]) -> Writes:
    writes = PageWrites()
    return [(_SAVE, [stored.as_row(writes) for stored in changed]), *writes.all()]


def first_state_bytes(spec: SessionSpec) -> int:
    return len(pack(Session(spec).record()))


def packed_state(record: object = None, snapshots: int = 0, snapshot_events: int = 0) -> bytes:
    """A session with no record is as its body describes it."""
    return pack(
        {
            "format": STATE_FORMAT,
            "session": record,
            "snapshots": snapshots,
            "snapshot_events": snapshot_events,
        }
    )


def rewrite_all(connection: Connection) -> None:
    """Bring every session to the present format, one at a time."""
    named = (
        select(sessions.c.id, sessions.c.name)
        .where(sessions.c.name.is_not(None))
        .order_by(sessions.c.id)
    )
    for session_id, name in connection.execute(named.with_for_update()).all():
        write_all(connection, changes_of([StoredSession.load(connection, session_id, name, 0)]))


def new_revision() -> int:
    return secrets.randbits(63)
