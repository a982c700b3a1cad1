"""Which sessions exist: creating, listing and deleting them, and reading their logs."""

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
    spec: str
    format: int


def stored_spec(connection: Connection, name: str) -> StoredSpec | None:
    query = select(specs.c.spec, specs.c.format).join(sessions, sessions.c.id == specs.c.session)
    row = connection.execute(query.where(sessions.c.name == name)).first()
    return None if row is None else StoredSpec(*row)


def create(
    connection: Connection, name: str, policy: str, spec: StoredSpec, size: int, now: float
) -> StoredSpec | None:
    """None if the session is new. Otherwise the spec of the one that has this name."""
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
    columns = sessions.c["name", "created", "policy", "decisions"]
    query = select(*columns).where(sessions.c.name > after).order_by(sessions.c.name).limit(limit)
    return connection.execute(query).all()


def remove(connection: Connection, name: str) -> bool:
    """Free the name and drop the state. `purge` clears the log away later, in short steps."""
    forget = update(sessions).where(sessions.c.name == name).values(name=None, state=b"", due=0)
    if (session_id := connection.scalar(forget.returning(sessions.c.id))) is None:
        return False
    keys = number_key(session_id, 0), number_key(session_id + 1, 0) - 1
    connection.execute(delete(states).where(states.c.key.between(*keys)))
    return True


def purge(connection: Connection, session_id: int) -> None:
    """Deletes some of a removed session's rows, and with the last of them the session's own."""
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
    """Return the numbers of some of a unit's decisions, by their session's id and name."""
    is_its = decisions.c.unit.between(unit_key(0, unit), unit_key(2**32 - 1, unit))
    numbers = defaultdict(list)
    for key in connection.scalars(select(decisions.c.key).where(is_its).limit(limit)).all():
        session_id, number = split_number_key(key)
        numbers[session_id].append(number)
    named = select(sessions.c.id, sessions.c.name).where(sessions.c.id.in_(numbers))
    names = {row.id: row.name for row in connection.execute(named)}
    return {(session_id, names.get(session_id)): own for session_id, own in numbers.items()}


def drop(connection: Connection, session_id: int, numbers: Sequence[int]) -> None:
    """Delete these decisions of a removed session now, ahead of `purge`."""
    keys = [number_key(session_id, number) for number in numbers]
    connection.execute(delete(decisions).where(decisions.c.key.in_(keys)))


def due(
    connection: Connection, now: float, limit: int, excluded: Collection[int]
) -> Sequence[Row[*tuple[Any, ...]]]:
    """The id and name of sessions with work to do. A removed one has no name."""
    query = select(sessions.c.id, sessions.c.name).where(sessions.c.due <= now)
    return connection.execute(query.where(sessions.c.id.not_in(excluded)).limit(limit)).all()


def probe_read(connection: Connection) -> None:
    connection.execute(select(sessions.c.id).limit(1)).all()


def probe_write(connection: Connection) -> None:
    """Really writes, yet leaves the data as it was. No session has id 0."""
    connection.execute(specs.insert(), {"session": 0, "spec": " " * 2**16, "format": 0})
    connection.execute(delete(specs).where(specs.c.session == 0))
