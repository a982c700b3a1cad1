"""Loading and saving a session's state, which is a full record plus a journal of later changes.

A commit appends its entries to the journal's tail, which is kept in the session's own row. A long
tail moves to a row of `states`. Once replaying the journal would cost about as much as loading the
record, the record is saved anew and the journal starts again.
"""

import secrets
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic_core import from_json
from sqlalchemy import Connection, bindparam, select

from app.errors import Unavailable
from app.store.bulk import Rows, Writes, bulk_delete, bulk_insert, bulk_update, write_all
from app.store.log import RecentDecisions, SessionLog, TransactionLogs
from app.store.migrations import format_1, format_2
from app.store.tables import number_key, sessions, specs, states
from app.yielding import yield_gil
from bandit.models.plans import PlanRequest, PullPlan
from bandit.packing import pack, unpack, unpack_each
from bandit.records import STATE_FORMAT
from bandit.session.recovery import replay
from bandit.session.session import Session
from bandit.spec import SessionSpec

_LONGEST_TAIL = 768  # bytes
# The journal may grow to the record's size, and to one unit of replay work per this many bytes.
_BYTES_PER_WORK = 256
_LEAST_RECORD_BYTES = 64 * 2**10  # a smaller one is treated as one of this size

_SAVE = bulk_update(sessions, ("decisions", "revision", "due", "state", "size"))
_WRITE_PART = bulk_insert(
    states, ("key", "content"), "ON CONFLICT (key) DO UPDATE SET content = excluded.content"
)
_DROP_PART = bulk_delete(states)
_HEADER = select(sessions.c.state).where(sessions.c.id == bindparam("id"))
_SPEC = select(specs.c.spec).where(specs.c.session == bindparam("id"))
_PARTS = (
    select(states)
    .where(states.c.key.between(bindparam("low"), bindparam("high")))
    .order_by(states.c.key)
)


class PlanNeeded(Exception):
    """A policy needs an optimal design to be solved before it can choose an arm.

    A design is never solved while its session is locked. The caller has a worker solve `request`,
    and then tries again.
    """

    def __init__(self, request: PlanRequest) -> None:
        self.request = request


def _leave_to_a_worker(request: PlanRequest) -> PullPlan:
    raise PlanNeeded(request)


@dataclass
class StateHeader:
    """The bookkeeping for a session's saved state, which is kept in its row of `sessions`.

    It includes `tail`, the newest part of the journal of changes since the state was last saved in
    full. The field names are stored, so they must not change.
    """

    format: int = STATE_FORMAT
    saved: int = 0  # a random id of the saved record; 0 if there is none yet, only the spec
    checksum: int = 0  # CRC-32 of the journal
    moved: int = 0  # the journal's bytes before its tail. Each row's number is where it ends
    tail: bytes = b""
    # How many snapshots the history has, and the decisions and rewards at the time of the last.
    snapshots: int = 0
    snapshot_events: int = 0

    def packed(self) -> bytes:
        return pack(vars(self))


@dataclass(slots=True)
class StoredSession:
    """A session in memory, with the bookkeeping needed to save its changes."""

    id: int
    session: Session
    spec_bytes: int
    revision: int = 0
    header: StateHeader = field(default_factory=StateHeader)
    record_bytes: int = 0
    journal_keys: list[int] = field(default_factory=list)  # of its rows in `states`
    journal_work: int = 0
    recent: RecentDecisions = field(default_factory=RecentDecisions)

    @classmethod
    def load(
        cls, connection: Connection, log: SessionLog, name: str, stale: Self | None = None
    ) -> Self:
        """Load a session from the database, upgrading it if it is in an older format.

        `stale` is an out-of-date copy from the cache. If possible, it is brought up to date by
        replaying only what other servers have added to the journal.
        """
        session_id = log.session
        held = unpack(connection.execute(_HEADER, {"id": session_id}).scalar_one())
        if held["format"] > STATE_FORMAT:
            raise Unavailable("A newer nextarm has changed this session; upgrade this server.")
        if stale and stale._catch_up(connection, log, StateHeader(**held)):
            return stale
        if stale:
            spec, spec_bytes = stale.session.spec, stale.spec_bytes
        else:
            text = connection.execute(_SPEC, {"id": session_id}).scalar_one()
            spec, spec_bytes = read_spec(text), len(text)
        stored = cls(session_id, Session(spec, _leave_to_a_worker, name), spec_bytes)
        yield_gil(spec_bytes)
        if held["format"] < STATE_FORMAT:
            stored._upgrade(connection, held)
            return stored
        if saved := held["saved"]:
            ((_, record),) = stored._read_parts(connection, 0, 0)
            stored.session.restore(unpack(record))
            stored.header.saved, stored.record_bytes = saved, len(record)
        is_current = stored._catch_up(connection, log, StateHeader(**held))
        assert is_current, "the journal does not match its checksum"
        return stored

    def _upgrade(self, connection: Connection, old: dict[str, Any]) -> None:
        if old["format"] == 1:
            format_1.upgrade(connection, self.id, self.session, old)
        else:
            format_2.upgrade(connection, self.id, self.session, old["session"])
        self.header = StateHeader(
            snapshots=old["snapshots"], snapshot_events=old["snapshot_events"]
        )

    def _catch_up(self, connection: Connection, log: SessionLog, latest: StateHeader) -> bool:
        """Update this cached session by replaying the journal entries that other servers added.

        Return False, with nothing changed, if the stored state `latest` does not follow on from
        this one.
        """
        own, journal = self.header, self.session.journal
        if own.saved != latest.saved:
            return False
        rows = self._read_parts(connection, own.moved + 1, latest.moved)
        added = b"".join([*(content for _, content in rows), latest.tail])[len(own.tail) :]
        # After a failover, the database may have gone on from an earlier commit than ours.
        if zlib.crc32(added, own.checksum) != latest.checksum:
            return False
        self.session.log = log
        journal.restart()
        replay(self.session, [entry for commit in unpack_each(added) for entry in commit])
        self.journal_keys += [key for key, _ in rows]
        self.header, self.journal_work = latest, self.journal_work + journal.work
        journal.restart()
        return True

    def _read_parts(self, connection: Connection, first: int, last: int) -> Sequence[Any]:
        keys = {"low": number_key(self.id, first), "high": number_key(self.id, last)}
        return connection.execute(_PARTS, keys).all() if first <= last else ()

    @property
    def size(self) -> int:
        """The stored size in bytes of the session's specification and its saved record."""
        return self.spec_bytes + self.record_bytes

    def as_row(self, written: Rows, dropped: Rows) -> tuple[Any, ...]:
        """Prepare the session's changes for saving, and return its new row of `sessions`.

        The rows of `states` to write are appended to `written`, and those to delete to `dropped`.
        """
        session, journal = self.session, self.session.journal
        if not (journal.is_whole and self.header.saved and self._extend_journal(written)):
            self._save_record(written, dropped)
        journal.restart()
        self.revision = new_revision()
        state = self.header.packed()
        return session.ledger.made, self.revision, session.due, state, self.size, self.id

    def _extend_journal(self, written: Rows) -> bool:
        """Append this commit's entries to the journal. Return False if it would be too long."""
        header, journal = self.header, self.session.journal
        room = max(self.record_bytes, _LEAST_RECORD_BYTES)
        self.journal_work += journal.work
        if self.journal_work * _BYTES_PER_WORK > room:
            return False
        added = pack(journal.entries)
        header.tail += added
        if (length := header.moved + len(header.tail)) > room:
            return False
        header.checksum = zlib.crc32(added, header.checksum)
        if len(header.tail) > _LONGEST_TAIL:
            self.journal_keys.append(number_key(self.id, length))
            written.append((self.journal_keys[-1], header.tail))
            header.moved, header.tail = length, b""
        return True

    def _save_record(self, written: Rows, dropped: Rows) -> None:
        header, record = self.header, pack(self.session.record())
        written.append((number_key(self.id, 0), record))
        dropped += [(key,) for key in self.journal_keys]
        header.saved, header.checksum, header.moved, header.tail = new_revision(), 0, 0, b""
        self.record_bytes, self.journal_keys, self.journal_work = len(record), [], 0


def read_spec(text: str) -> SessionSpec:
    """Parse and validate a session's stored JSON specification, pausing for other threads."""
    yield_gil(len(text))
    document = from_json(text)
    yield_gil(len(text))
    spec = SessionSpec.model_validate(document)
    yield_gil(len(text))
    return spec


def state_writes(changed: Sequence[StoredSession]) -> Writes:
    """Return the writes that save the state of each changed session."""
    written, dropped = Rows(), Rows()
    rows = [stored.as_row(written, dropped) for stored in changed]
    return [(_SAVE, rows), (_DROP_PART, dropped), (_WRITE_PART, written)]


def first_state_bytes(spec: SessionSpec) -> int:
    """Return the size in bytes of a new session's state, once packed."""
    return len(pack(Session(spec).record()))


def rewrite_all(connection: Connection) -> None:
    """Load and save every session, one at a time, to bring it to the current storage format."""
    named = (
        select(sessions.c.id, sessions.c.name)
        .where(sessions.c.name.is_not(None))
        .order_by(sessions.c.id)
    )
    for session_id, name in connection.execute(named.with_for_update()).all():
        log = TransactionLogs(connection, is_fast=False).open(session_id)
        write_all(connection, state_writes([StoredSession.load(connection, log, name)]))


def new_revision() -> int:
    """Return a random positive 63-bit number, which identifies one version of a session."""
    return secrets.randbits(63) or 1
