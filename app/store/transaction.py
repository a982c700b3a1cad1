"""Applies many requests to their sessions in one transaction."""

import secrets
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection

from app.errors import ServiceError
from app.store import history
from app.store.bulk import BulkLookup, Writes, write_all
from app.store.cache import Cache, Head
from app.store.database import CommitInDoubt, Database, DatabaseAway, Gate
from app.store.log import Logs
from app.store.operation import (
    MOST_WORK,
    Busy,
    Heavy,
    Locked,
    Operation,
    no_such_session,
    too_heavy,
)
from app.store.state import PlanNeeded, StoredSession, changes_of
from bandit.errors import BanditError
from bandit.session.intake import Mentions
from bandit.session.log import FIRST_STEP

# For one session in a transaction of the main lane.
_TURN_SECONDS = 0.05

# A session that another server holds must not keep the rest of a group waiting.
_LOCK = BulkLookup(
    f"SELECT {', '.join(Head._fields)} FROM sessions WHERE name IN ({{keys}})",
    "FOR UPDATE SKIP LOCKED",
)
_EXISTING = BulkLookup("SELECT name FROM sessions WHERE name IN ({keys})")
_REVISIONS = BulkLookup(
    "SELECT revision FROM sessions WHERE id IN ({keys}) ORDER BY id", "FOR UPDATE"
)

Operations = Mapping[int, Operation[Any]]  # by their places in the group
Taken = dict[Head, StoredSession]


class Transactions:
    """One lane's. Not thread-safe."""

    def __init__(self, database: Database, cache: Cache, is_main: bool) -> None:
        self._database, self._cache, self._is_main = database, cache, is_main

    def commit(self, operations: Sequence[Operation[Any]], gate: Gate) -> list[Any]:
        """Each operation's result or exception. Whatever succeeded is durable."""
        try:
            return self._attempt(dict(enumerate(operations)), gate)
        except Exception as failure:
            if len(operations) == 1 or isinstance(failure, DatabaseAway | Busy):
                return [failure] * len(operations)
        # It was rolled back. Halving finds the request at fault, and spares its neighbours.
        middle = len(operations) // 2
        return self.commit(operations[:middle], gate) + self.commit(operations[middle:], gate)

    def _attempt(self, operations: Operations, gate: Gate) -> list[Any]:
        taken: Taken = {}
        outcomes: dict[int, Any] = {}
        run = self._run_locked if self._is_main or not self._database.is_sqlite else self._run_open
        try:
            run(operations, taken, outcomes, gate)
        except CommitInDoubt as doubt:
            self._confirm(taken, doubt)
        self._cache.put_back(taken)
        return [outcomes[place] for place in operations]

    def _run_locked(
        self, operations: Operations, taken: Taken, outcomes: dict[int, Any], gate: Gate
    ) -> None:
        with self._database.write(gate) as connection:
            write_all(connection, self._prepare(connection, operations, taken, outcomes))

    def _run_open(
        self, operations: Operations, taken: Taken, outcomes: dict[int, Any], gate: Gate
    ) -> None:
        """SQLite can lock only the whole file, so the work comes first, and a check after it."""

        def check_unchanged() -> None:
            if set(_lock(connection, {head.name for head in taken})) != taken.keys():
                raise Busy

        with self._database.read() as connection:
            try:
                writes = self._prepare(connection, operations, taken, outcomes)
            except Exception:
                check_unchanged()  # a session that is deleted meanwhile loses its rows
                raise
            with self._database.writing(connection, gate):
                check_unchanged()
                write_all(connection, writes)

    def _confirm(self, taken: Taken, doubt: CommitInDoubt) -> None:
        """Returns if the commit happened. The lock waits for a transaction that has not ended."""
        changed = {head: held for head, held in taken.items() if held.revision != head.revision}
        found = set()
        with suppress(DatabaseAway), self._database.read() as connection:
            found = {row[0] for row in _REVISIONS.run(connection, [head.id for head in changed])}
        if not changed or any(head.revision in found for head in changed):
            raise DatabaseAway(doubt.cause)
        if not any(stored.revision in found for stored in changed.values()):
            raise doubt

    def _prepare(
        self, connection: Connection, operations: Operations, taken: Taken, outcomes: dict[int, Any]
    ) -> Writes:
        heads = _lock(connection, {each.name for each in operations.values()})
        outcomes.update(self._refusals(connection, operations, heads))
        admitted = {place: each for place, each in operations.items() if place not in outcomes}
        logs = Logs(connection, self._is_main, self._database.allow_long_work)
        if not self._is_main and sum(each.size for each in admitted.values()) > MOST_WORK:
            logs.begin_long_work()
        names, locks = {each.name for each in admitted.values()}, {}
        now, token = time.time(), secrets.randbits(32)
        for head in (head for head in heads if head.name in names):
            if (stored := self._cache.take(head)) and stored.revision == head.revision:
                log = logs.open(head.id, stored.recent)
            else:
                stored = StoredSession.load(
                    connection, log := logs.open(head.id), head.name, stored
                )
                stored.revision, stored.recent = head.revision, log.recent
            taken[head], stored.session.log = stored, log
            locks[head.name] = Locked(head.id, stored.session, now, token)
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
        return [*logs.close(), *history.changes_of(changed, now), *changes_of(changed)]

    def _refusals(
        self, connection: Connection, operations: Operations, heads: Sequence[Head]
    ) -> dict[int, Exception]:
        sizes = {head.name: head.size for head in heads}
        missed = {place: each.name for place, each in operations.items() if each.name not in sizes}
        existing = {row[0] for row in _EXISTING.run(connection, list(set(missed.values())))}
        refusals: dict[int, Exception] = {
            place: Busy() if name in existing else no_such_session(name)
            for place, name in missed.items()
        }
        if self._is_main:
            held = {place: each for place, each in operations.items() if place not in missed}
            refusals |= dict.fromkeys(too_heavy(held, sizes, self._cache.lacks(heads)), Heavy())
        return refusals

    def _apply(
        self, operations: Operations, locks: Mapping[str, Locked], outcomes: dict[int, Any]
    ) -> None:
        """A size does not always tell the cost, so a session that is slow gets a turn."""
        spent: dict[str, float] = defaultdict(float)
        last = time.perf_counter()
        for place, operation in operations.items():
            if self._is_main and spent[operation.name] > _TURN_SECONDS:
                outcomes[place] = Busy()
                continue
            try:
                outcomes[place] = operation.action(locks[operation.name])
            except (ServiceError, BanditError, PlanNeeded, Heavy) as refusal:
                outcomes[place] = refusal
            before, last = last, time.perf_counter()
            spent[operation.name] += last - before


def _lock(connection: Connection, names: Collection[str]) -> list[Head]:
    return list(map(Head._make, _LOCK.run(connection, list(names))))


def _prefetch(
    logs: Logs, locks: Mapping[str, Locked], operations: Iterable[Operation[Any]]
) -> None:
    logs.fetch((logs.of(locks[each.name].id), each.mentions) for each in operations)
    # Counting goes on from a first pending decision that is answered now, or has expired.
    fronts = []
    for locked in locks.values():
        for ledger in locked.session.ledgers:
            head = ledger.counted + 1
            if head in logs.of(locked.id).numbered or ledger.is_behind(locked.now):
                front = range(head, min(head + FIRST_STEP, ledger.made + 1))
                fronts.append((logs.of(locked.id), Mentions(numbers=front)))
    if fronts:
        logs.fetch(fronts)
