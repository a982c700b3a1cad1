"""Applying many requests to their sessions in one transaction (group commit)."""

import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection

from app.errors import ServiceError
from app.store import history
from app.store.bulk import BulkLookup, Writes, write_all
from app.store.cache import SessionCache, SessionRow
from app.store.database import CommitGuard, CommitInDoubt, Database, DatabaseUnavailable
from app.store.log import TransactionLogs
from app.store.operation import (
    MOST_WORK,
    LockedSession,
    Operation,
    SessionBusy,
    TooHeavy,
    no_such_session,
    too_heavy,
)
from app.store.state import PlanNeeded, StoredSession, state_writes
from bandit.errors import BanditError
from bandit.session.intake import Mentions
from bandit.session.log import FIRST_STEP

# The time that one session may take in a transaction of the fast thread.
_TURN_SECONDS = 0.05

# A session that another server holds must not keep the rest of a group waiting.
_LOCK = BulkLookup(
    f"SELECT {', '.join(SessionRow._fields)} FROM sessions WHERE name IN ({{keys}})",
    "FOR UPDATE SKIP LOCKED",
)
_EXISTING = BulkLookup("SELECT name FROM sessions WHERE name IN ({keys})")
_REVISIONS = BulkLookup(
    "SELECT revision FROM sessions WHERE id IN ({keys}) ORDER BY id", "FOR UPDATE"
)

Operations = Mapping[int, Operation[Any]]  # by their places in the group
Taken = dict[SessionRow, StoredSession]


class GroupCommitter:
    """Runs a group of operations on their sessions, and commits them in one transaction.

    Each of the writer's two threads has its own, as it is not thread-safe.
    """

    def __init__(
        self, database: Database, cache: SessionCache, is_fast: bool, clock: Callable[[], float]
    ) -> None:
        self._clock = clock
        self._database, self._cache, self._is_fast = database, cache, is_fast

    def commit(self, operations: Sequence[Operation[Any]], guard: CommitGuard) -> list[Any]:
        """Run and commit the operations, and return each one's result or exception.

        Whatever succeeded is durable by then.
        """
        try:
            return self._attempt(dict(enumerate(operations)), guard)
        except Exception as failure:
            if len(operations) == 1 or isinstance(failure, DatabaseUnavailable | SessionBusy):
                return [failure] * len(operations)
        # It was rolled back. Halving finds the request at fault, and spares its neighbours.
        middle = len(operations) // 2
        return self.commit(operations[:middle], guard) + self.commit(operations[middle:], guard)

    def _attempt(self, operations: Operations, guard: CommitGuard) -> list[Any]:
        taken: Taken = {}
        outcomes: dict[int, Any] = {}
        # On SQLite, locking for the slow thread's work would stop every other session.
        is_optimistic = self._database.is_sqlite and not self._is_fast
        run = self._run_optimistic if is_optimistic else self._run_locked
        try:
            run(operations, taken, outcomes, guard)
        except CommitInDoubt as doubt:
            self._confirm(taken, doubt)
        self._cache.put_back(taken)
        return [outcomes[place] for place in operations]

    def _run_locked(
        self, operations: Operations, taken: Taken, outcomes: dict[int, Any], guard: CommitGuard
    ) -> None:
        """Run the operations and commit them, with their sessions locked from start to end."""
        with self._database.write(guard) as connection:
            write_all(connection, self._prepare(connection, operations, taken, outcomes))

    def _run_optimistic(
        self, operations: Operations, taken: Taken, outcomes: dict[int, Any], guard: CommitGuard
    ) -> None:
        """Do the work with nothing locked, and commit only if no session has changed meanwhile.

        This is for SQLite, which can lock only the whole file.
        """

        def check_unchanged() -> None:
            if set(_lock(connection, {row.name for row in taken})) != taken.keys():
                raise SessionBusy

        with self._database.read() as connection:
            try:
                writes = self._prepare(connection, operations, taken, outcomes)
            except Exception:
                check_unchanged()  # a session that is deleted meanwhile loses its rows
                raise
            with self._database.writing(connection, guard):
                check_unchanged()
                write_all(connection, writes)

    def _confirm(self, taken: Taken, doubt: CommitInDoubt) -> None:
        """Check a commit that got no reply, and raise unless it is known to have been stored.

        This waits for that transaction to end, and reads the sessions' revision numbers. The old
        numbers raise `DatabaseUnavailable`, the new ones mean success, and anything else raises
        `doubt` again.
        """
        changed = {row: held for row, held in taken.items() if held.revision != row.revision}
        found = set()
        with suppress(DatabaseUnavailable), self._database.read() as connection:
            found = {each[0] for each in _REVISIONS.run(connection, [row.id for row in changed])}
        if not changed or any(row.revision in found for row in changed):
            raise DatabaseUnavailable(doubt.cause)
        if not any(stored.revision in found for stored in changed.values()):
            raise doubt

    def _prepare(
        self, connection: Connection, operations: Operations, taken: Taken, outcomes: dict[int, Any]
    ) -> Writes:
        """Load the sessions, run the operations in memory, and return the writes that save them.

        The sessions are added to `taken`, and each operation's result or refusal to `outcomes`.
        """
        rows = _lock(connection, {each.name for each in operations.values()})
        outcomes.update(self._refusals(connection, operations, rows))
        admitted = {place: each for place, each in operations.items() if place not in outcomes}
        logs = TransactionLogs(connection, self._is_fast, self._database.allow_long_work)
        if not self._is_fast and sum(each.size for each in admitted.values()) > MOST_WORK:
            logs.begin_long_work()
        names, locks = {each.name for each in admitted.values()}, {}
        now, token = self._clock(), secrets.randbits(32)
        for row in (row for row in rows if row.name in names):
            if (stored := self._cache.take(row)) and stored.revision == row.revision:
                log = logs.open(row.id, stored.recent)
            else:
                log = logs.open(row.id)
                stored = StoredSession.load(connection, log, row.name, stored)
                stored.revision, stored.recent = row.revision, log.recent
            taken[row], stored.session.log = stored, log
            locks[row.name] = LockedSession(row.id, stored.session, now, token)
        _prefetch(logs, locks, admitted.values())
        self._apply(admitted, locks, outcomes)
        # A change of the log alone needs a new revision too, by which a commit in doubt is known.
        changed = [
            stored
            for stored in taken.values()
            if stored.session.journal.has_changes or logs.of(stored.id).has_changes
        ]
        for stored in taken.values():
            del stored.session.log  # a session that stays in memory must not keep its rows there
        return [*logs.close(), *history.snapshot_writes(changed, now), *state_writes(changed)]

    def _refusals(
        self, connection: Connection, operations: Operations, rows: Sequence[SessionRow]
    ) -> dict[int, Exception]:
        """Return an exception for each operation that cannot run in this transaction, by its key.

        Its session may be missing or locked by another transaction, or it may be too much work for
        the writer's fast thread.
        """
        sizes = {row.name: row.size for row in rows}
        missed = {place: each.name for place, each in operations.items() if each.name not in sizes}
        existing = {each[0] for each in _EXISTING.run(connection, list(set(missed.values())))}
        refusals: dict[int, Exception] = {
            place: SessionBusy() if name in existing else no_such_session(name)
            for place, name in missed.items()
        }
        if self._is_fast:
            held = {place: each for place, each in operations.items() if place not in missed}
            refusals |= dict.fromkeys(too_heavy(held, sizes, self._cache.lacks(rows)), TooHeavy())
        return refusals

    def _apply(
        self, operations: Operations, locks: Mapping[str, LockedSession], outcomes: dict[int, Any]
    ) -> None:
        """Run the operations in order, and put each one's result or exception in `outcomes`.

        In the writer's fast thread, each session has a time allowance. Once that is spent, its
        remaining operations get `SessionBusy`, to be retried in a later transaction.
        """
        spent: dict[str, float] = defaultdict(float)
        last = time.perf_counter()
        for place, operation in operations.items():
            if self._is_fast and spent[operation.name] > _TURN_SECONDS:
                outcomes[place] = SessionBusy()
                continue
            try:
                outcomes[place] = operation.action(locks[operation.name])
            except (ServiceError, BanditError, PlanNeeded, TooHeavy) as refusal:
                outcomes[place] = refusal
            before, last = last, time.perf_counter()
            spent[operation.name] += last - before


def _lock(connection: Connection, names: Collection[str]) -> list[SessionRow]:
    return list(map(SessionRow._make, _LOCK.run(connection, list(names))))


def _prefetch(
    logs: TransactionLogs, locks: Mapping[str, LockedSession], operations: Iterable[Operation[Any]]
) -> None:
    """Fetch in bulk the rows of the logs that the operations are likely to need."""
    logs.fetch((logs.of(locks[each.name].id), each.mentions) for each in operations)
    # If a session's oldest pending decision is answered now, or has expired, then counting will
    # go on to the decisions after it.
    fronts = []
    for locked in locks.values():
        for ledger in locked.session.ledgers:
            first = ledger.counted + 1
            if first in logs.of(locked.id).numbered or ledger.is_behind(locked.now):
                front = range(first, min(first + FIRST_STEP, ledger.made + 1))
                fronts.append((logs.of(locked.id), Mentions(numbers=front)))
    if fronts:
        logs.fetch(fronts)
