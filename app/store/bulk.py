"""SQL statements that read or write many rows at once, which every commit runs.

They go straight to the database driver, as SQLAlchemy's work on each row would cost more than the
database's.
"""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import psycopg
from sqlalchemy import Connection, Table, exc

Rows = list[tuple[Any, ...]]

# Each number of rows makes a different SQL text, and sqlite3 caches a limited number of those.
_MOST_ROWS = 64
_MOST_KEYS = 5000


def _run(connection: Connection, statement: str, values: tuple[Any, ...]) -> Sequence[Any]:
    driver = connection.connection.driver_connection
    if not isinstance(driver, sqlite3.Connection):
        return connection.exec_driver_sql(statement, values).all()
    try:
        return driver.execute(statement, values).fetchall()
    except sqlite3.Error as error:
        raise exc.DBAPIError.instance(statement, None, error, sqlite3.Error) from None


class BulkWrite:
    """An INSERT, UPDATE or DELETE that is applied to many rows of `width` values each.

    SQLite runs `for_many`, in which `{rows}` stands for a list of VALUES. PostgreSQL runs `for_one`
    for each row; by default that is `for_many` with a single row.
    """

    def __init__(self, width: int, for_many: str, for_one: str | None = None) -> None:
        self._row = f"({', '.join('?' * width)})"
        # SQLite would copy each page that a statement changes, to undo that statement alone if it
        # failed. Here a failure undoes the whole transaction.
        self._for_many = re.sub("^(INSERT|UPDATE)", r"\1 OR FAIL", for_many)
        self._for_one = (for_one or for_many.format(rows=self._row)).replace("?", "%s")

    def run(self, connection: Connection, rows: Rows) -> None:
        if connection.dialect.name != "sqlite":
            connection.exec_driver_sql(self._for_one, rows)
            return
        # Few statements are faster: sqlite3 releases the GIL for each, and waits to get it back.
        for first in range(0, len(rows), _MOST_ROWS):
            some = rows[first : first + _MOST_ROWS]
            statement = self._for_many.format(rows=", ".join([self._row] * len(some)))
            _run(connection, statement, tuple(chain.from_iterable(some)))


class _BulkAppend(BulkWrite):
    """A plain INSERT of many rows. On PostgreSQL it uses COPY, which is far cheaper per row."""

    def __init__(self, width: int, target: str) -> None:
        super().__init__(width, f"INSERT INTO {target} VALUES {{rows}}")
        self._copy = f"COPY {target} FROM STDIN"

    def run(self, connection: Connection, rows: Rows) -> None:
        driver = connection.connection.driver_connection
        if not isinstance(driver, psycopg.Connection) or len(rows) == 1:
            super().run(connection, rows)
            return
        try:
            with driver.cursor() as cursor, cursor.copy(self._copy) as copy:
                for row in rows:
                    copy.write_row(row)
        except psycopg.Error as error:
            raise exc.DBAPIError.instance(self._copy, None, error, psycopg.Error) from None


Writes = list[tuple[BulkWrite, Rows]]


def write_all(connection: Connection, writes: Writes) -> None:
    """Run each statement on its rows, in order, skipping the statements that have none."""
    for statement, rows in writes:
        if rows:
            statement.run(connection, rows)


def bulk_insert(table: Table, columns: Sequence[str], on_conflict: str = "") -> BulkWrite:
    """Return a statement that inserts rows of these columns, with any ON CONFLICT clause."""
    target = f"{table.name} ({', '.join(columns)})"
    if not on_conflict:
        return _BulkAppend(len(columns), target)
    return BulkWrite(len(columns), f"INSERT INTO {target} VALUES {{rows}} {on_conflict}")


def bulk_update(table: Table, columns: Sequence[str]) -> BulkWrite:
    """Return a statement that updates these columns. Each row given ends with its primary key."""
    (key,), width = table.primary_key, len(columns) + 1
    changes = ", ".join(f"{name} = new.column{at}" for at, name in enumerate(columns, 1))
    return BulkWrite(
        width,
        f"UPDATE {table.name} SET {changes} FROM (VALUES {{rows}}) AS new "
        f"WHERE {key.name} = new.column{width}",
        f"UPDATE {table.name} SET {' = ?, '.join(columns)} = ? WHERE {key.name} = ?",
    )


def bulk_delete(table: Table) -> BulkWrite:
    """Return a statement that deletes rows by their primary keys."""
    (key,) = table.primary_key
    return BulkWrite(1, f"DELETE FROM {table.name} WHERE {key.name} IN (VALUES {{rows}})")


class BulkLookup:
    """A SELECT that looks up many keys at once, for which `{keys}` stands in the query.

    `locking` is a clause such as FOR UPDATE. It is added on PostgreSQL only, as SQLite has no row
    locks.
    """

    def __init__(self, query: str, locking: str = "") -> None:
        self._query, self._locking = query, locking

    def run(self, connection: Connection, keys: Sequence[object]) -> Iterator[Sequence[Any]]:
        is_sqlite = connection.dialect.name == "sqlite"
        place, locking = ("?", "") if is_sqlite else ("%s", self._locking)
        for first in range(0, len(keys), _MOST_KEYS):
            some = tuple(keys[first : first + _MOST_KEYS])
            query = self._query.format(keys=", ".join([place] * len(some)))
            yield from _run(connection, f"{query} {locking}", some)
