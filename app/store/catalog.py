"""Queries that create, list, find and delete sessions without loading their state."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Column, Connection, Row, delete, select, update

from app.store.database import insert_for
from app.store.state import StateHeader, new_revision
from app.store.tables import (
    decisions,
    number_key,
    receipts,
    sessions,
    snapshots,
    specs,
    split_number_key,
    states,
    text_key,
    unit_key,
)

_ROWS_PER_PURGE = 1000


class StoredSpec(NamedTuple):
    """A session's specification as JSON, and the storage format in force when it was created."""

    spec: str
    format: int


def stored_spec(connection: Connection, name: str) -> StoredSpec | None:
    """Return the specification of the session with this name, or None if there is none."""
    query = select(specs.c.spec, specs.c.format).join(sessions, sessions.c.id == specs.c.session)
    row = connection.execute(query.where(sessions.c.name == name)).first()
    return None if row is None else StoredSpec(*row)


def create(
    connection: Connection, name: str, policy: str, spec: StoredSpec, size: int, now: float
) -> StoredSpec | None:
    """Insert a new session and return None; or if the name is taken, return its stored spec."""
    row = {
        "name": name,
        "created": now,
        "policy": policy,
        "decisions": 0,
        "state": StateHeader().packed(),
    }
    add = insert_for(connection, sessions).on_conflict_do_nothing().returning(sessions.c.id)
    # Looking first keeps a repeated PUT from using up ids. Another replica may still be quicker.
    while (existing := stored_spec(connection, name)) is None:
        if session_id := connection.scalar(add, {**row, "revision": new_revision(), "size": size}):
            connection.execute(specs.insert(), {"session": session_id, **spec._asdict()})
            return None
    return existing


def page(connection: Connection, after: str, limit: int) -> Sequence[Row[*tuple[Any, ...]]]:
    """Return summaries of up to `limit` sessions whose names come after `after`, in order."""
    columns = sessions.c["name", "created", "policy", "decisions"]
    query = select(*columns).where(sessions.c.name > after).order_by(sessions.c.name).limit(limit)
    return connection.execute(query).all()


def remove(connection: Connection, name: str) -> bool:
    """Mark a session as deleted, and return whether it existed.

    This frees its name and drops its state. `purge` deletes its log later, in short steps.
    """
    forget = update(sessions).where(sessions.c.name == name).values(name=None, state=b"", due=0)
    if (session_id := connection.scalar(forget.returning(sessions.c.id))) is None:
        return False
    keys = number_key(session_id, 0), number_key(session_id + 1, 0) - 1
    connection.execute(delete(states).where(states.c.key.between(*keys)))
    return True


def purge(connection: Connection, session_id: int) -> None:
    """Delete one batch of a deleted session's rows; or if none is left, the session's own row."""
    numbers = number_key(session_id, 0), number_key(session_id + 1, 0)
    texts = text_key(session_id, ""), text_key(session_id + 1, "")
    if not (
        _delete_some(connection, decisions.c.key, *numbers)
        or _delete_some(connection, snapshots.c.key, *numbers)
        or _delete_some(connection, receipts.c.key, *texts)
    ):
        connection.execute(delete(specs).where(specs.c.session == session_id))
        connection.execute(delete(sessions).where(sessions.c.id == session_id))


def _delete_some(connection: Connection, key: Column[Any], low: object, high: object) -> int:
    some = select(key).where(key >= low, key < high).order_by(key).limit(_ROWS_PER_PURGE)
    return connection.execute(delete(key.table).where(key.in_(some))).rowcount


def decisions_of(
    connection: Connection, unit: str, limit: int
) -> dict[tuple[int, str | None], list[int]]:
    """Find up to `limit` decisions that were made for a unit (visitor), across all sessions.

    Return a dict from (session id, session name) to decision numbers. A deleted session's name is
    None.
    """
    is_its = decisions.c.unit.between(unit_key(0, unit), unit_key(2**32 - 1, unit))
    numbers = defaultdict(list)
    for key in connection.scalars(select(decisions.c.key).where(is_its).limit(limit)).all():
        session_id, number = split_number_key(key)
        numbers[session_id].append(number)
    named = select(sessions.c.id, sessions.c.name).where(sessions.c.id.in_(numbers))
    names = {row.id: row.name for row in connection.execute(named)}
    return {(session_id, names.get(session_id)): own for session_id, own in numbers.items()}


def drop(connection: Connection, session_id: int, numbers: Sequence[int]) -> None:
    """Delete these decisions of a deleted session at once, without waiting for `purge`."""
    keys = [number_key(session_id, number) for number in numbers]
    connection.execute(delete(decisions).where(decisions.c.key.in_(keys)))


def due(
    connection: Connection, now: float, limit: int, excluded: Collection[int]
) -> Sequence[Row[*tuple[Any, ...]]]:
    """Return the ids and names of sessions that have background work to do by `now`.

    That is counting decisions whose reward window has ended, or purging a deleted session, whose
    name is None. The ids in `excluded` are skipped.
    """
    query = select(sessions.c.id, sessions.c.name).where(sessions.c.due <= now)
    return connection.execute(query.where(sessions.c.id.not_in(excluded)).limit(limit)).all()


def probe_read(connection: Connection) -> None:
    """Run a trivial query, to check that the database can be read."""
    connection.execute(select(sessions.c.id).limit(1)).all()


def probe_write(connection: Connection) -> None:
    """Insert and delete a dummy row, to check that the database can be written.

    The row has the session id 0, which no session has.
    """
    connection.execute(specs.insert(), {"session": 0, "spec": " " * 2**16, "format": 0})
    connection.execute(delete(specs).where(specs.c.session == 0))
