"""Database queries on studies, their runs and their history of entered results.

Every write locks its study's row first, so concurrent writes take turns.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, and_, bindparam, delete, func, select, update

from app.store.database import insert_for
from app.store.tables import (
    NUMBER_BITS,
    number_key,
    split_number_key,
    studies,
    study_changes,
    study_runs,
)

_KEYS_AT_ONCE = 5000
_PAGE_CHARACTERS = 2**22  # a page of changes ends once its JSON is longer than this


@dataclass(frozen=True)
class StoredStudy:
    """A study as read from the database, with its plan, pool and runs still as JSON text.

    Parsing them may take long, and so is left to a worker.
    """

    id: int
    revision: int
    fingerprint: bytes
    plan: str
    pool: str | None
    runs: Sequence[str]


@dataclass(frozen=True)
class NewRuns:
    """A study's new plan and the runs to append, as JSON, and how many of those have results."""

    plan: str
    runs: Sequence[str]
    measured: int = 0


@dataclass(frozen=True)
class StoredChange:
    """A stored record of one request that entered results in a study, kept so it can be undone.

    `revisions` is a JSON list of the affected runs, each as it was before and after.
    """

    number: int
    time: float
    is_undone: bool
    revisions: str


def find(connection: Connection, name: str) -> int | None:
    """Return the id of the study with this name, or None if there is none."""
    found: int | None = connection.scalar(select(studies.c.id).where(studies.c.name == name))
    return found


def load(connection: Connection, name: str) -> StoredStudy | None:
    """Return the study with this name and all its runs, or None if there is none."""
    # Another request may delete it between the two queries.
    while row := connection.execute(select(studies).where(studies.c.name == name)).first():
        query = (
            select(study_runs.c.run).where(_runs_of(row.id, row.runs)).order_by(study_runs.c.key)
        )
        if len(runs := connection.scalars(query).all()) == row.runs:
            return StoredStudy(row.id, row.revision, row.fingerprint, row.plan, row.pool, runs)
    return None


def create(
    connection: Connection,
    name: str,
    fingerprint: bytes,
    pool: str | None,
    first: NewRuns,
    now: float,
) -> bool:
    """Insert a study with its first runs. Return False if the name is taken."""
    add = insert_for(connection, studies).on_conflict_do_nothing().returning(studies.c.id)
    row = {"name": name, "created": now, "fingerprint": fingerprint, "revision": 0, "pool": pool}
    counts = {"runs": len(first.runs), "measured": first.measured}
    if study_id := connection.scalar(add, {**row, **counts, "plan": first.plan}):
        _add_runs(connection, study_id, 0, first.runs)
    return bool(study_id)


def extend(connection: Connection, seen: StoredStudy, more: NewRuns) -> bool:
    """Replace a study's plan and append new runs, and return whether that was done.

    Nothing is written if the study was deleted, or its plan was changed, after `seen` was read.
    """
    is_as_seen = and_(studies.c.id == seen.id, studies.c.revision == seen.revision)
    values = {
        "revision": seen.revision + 1,
        "plan": more.plan,
        "runs": len(seen.runs) + len(more.runs),
    }
    if not connection.execute(update(studies).where(is_as_seen).values(values)).rowcount:
        return False
    _add_runs(connection, seen.id, len(seen.runs), more.runs)
    return True


def lock(connection: Connection, study_id: int) -> bool:
    """Lock a study's row until the transaction ends. Return False if the study is gone."""
    query = select(studies.c.id).where(studies.c.id == study_id).with_for_update()
    return connection.scalar(query) is not None


def read_runs(connection: Connection, study_id: int, numbers: Collection[int]) -> list[str]:
    """Return the JSON of a study's runs with these numbers, in order of number."""
    keys, found = sorted(number_key(study_id, number) for number in numbers), list[str]()
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        some = study_runs.c.key.in_(keys[start : start + _KEYS_AT_ONCE])
        found += connection.scalars(select(study_runs.c.run).where(some).order_by(study_runs.c.key))
    return found


def write_runs(
    connection: Connection, study_id: int, runs: Mapping[int, str], more_measured: int
) -> None:
    """Replace a study's runs by number, and add `more_measured` to its count of measured runs."""
    rows = [{"at": number_key(study_id, number), "run": run} for number, run in runs.items()]
    connection.execute(update(study_runs).where(study_runs.c.key == bindparam("at")), rows)
    measured = studies.c.measured + more_measured
    connection.execute(update(studies).where(studies.c.id == study_id).values(measured=measured))


def add_change(connection: Connection, study_id: int, revisions: str, now: float) -> int:
    """Record a submission of results in a study's undo history, and return its number, from 1.

    `revisions` is a JSON list of the affected runs, each as it was before and after.
    """
    last = connection.scalar(select(func.max(study_changes.c.key)).where(_changes_of(study_id)))
    key: int = (last or number_key(study_id, 0)) + 1
    row = {"key": key, "time": now, "undone": False, "revisions": revisions}
    connection.execute(study_changes.insert(), row)
    return split_number_key(key)[1]


def find_change(connection: Connection, study_id: int, number: int | None) -> StoredChange | None:
    """Return the record of a study's submission of results with this number, or None if absent.

    If `number` is None, return the latest submission that has not been undone.
    """
    key = study_changes.c.key
    wanted = ~study_changes.c.undone if number is None else key == number_key(study_id, number)
    query = select(study_changes).where(_changes_of(study_id), wanted).order_by(key.desc()).limit(1)
    row = connection.execute(query).first()
    return None if row is None else StoredChange(split_number_key(row.key)[1], *row[1:])


def mark_undone(connection: Connection, study_id: int, number: int) -> None:
    """Mark a study's submission of results with this number as undone."""
    is_it = study_changes.c.key == number_key(study_id, number)
    connection.execute(update(study_changes).where(is_it).values(undone=True))


def page_of_changes(
    connection: Connection, study_id: int, after: int, limit: int
) -> tuple[list[StoredChange], bool]:
    """Return a page of a study's history of entered results, and whether more pages follow.

    The page has up to `limit` records, starting after the one numbered `after`.
    """
    found, size = list[StoredChange](), 0
    while change := find_change(connection, study_id, after + len(found) + 1):
        if len(found) == limit or size > _PAGE_CHARACTERS:
            return found, True
        found.append(change)
        size += len(change.revisions)
    return found, False


def page(connection: Connection, after: str, limit: int) -> Sequence[Row[*tuple[Any, ...]]]:
    """Return summaries of up to `limit` studies whose names come after `after`, in order."""
    columns = studies.c["name", "created", "runs", "measured"]
    query = select(*columns).where(studies.c.name > after).order_by(studies.c.name).limit(limit)
    return connection.execute(query).all()


def remove(connection: Connection, name: str) -> bool:
    """Delete a study with its runs and its undo history, and return whether it existed."""
    forget = delete(studies).where(studies.c.name == name).returning(studies.c.id, studies.c.runs)
    if (row := connection.execute(forget).first()) is not None:
        connection.execute(delete(study_runs).where(_runs_of(row.id, row.runs)))
        connection.execute(delete(study_changes).where(_changes_of(row.id)))
    return row is not None


def _changes_of(study_id: int) -> ColumnElement[bool]:
    last = number_key(study_id, (1 << NUMBER_BITS) - 1)
    return study_changes.c.key.between(number_key(study_id, 1), last)


def _runs_of(study_id: int, count: int) -> ColumnElement[bool]:
    return study_runs.c.key.between(number_key(study_id, 1), number_key(study_id, count))


def _add_runs(connection: Connection, study_id: int, before: int, runs: Sequence[str]) -> None:
    rows = [{"key": number_key(study_id, n), "run": run} for n, run in enumerate(runs, before + 1)]
    if rows:
        connection.execute(study_runs.insert(), rows)
