"""Connections and transactions, with one interface for SQLite and PostgreSQL."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from psycopg.errors import UntranslatableCharacter
from sqlalchemy import Connection, Table, exc, func, select
from sqlalchemy.dialects import postgresql, sqlite

from app.errors import InvalidRequest, Unavailable
from app.store.engines import (
    TIMEOUT_SECONDS,
    TimeoutConnection,
    postgresql_engine,
    sqlite_engine,
    sqlite_path,
)
from app.store.reserve import DiskReserve

log = logging.getLogger("nextarm.store")

LONGEST_WORK_SECONDS = 300
_MIGRATION_LOCK = int.from_bytes(b"nextarm")
_NOT_UTF8 = (
    "body: it or the path has a character that the database's encoding lacks; move nextarm to a "
    "database with ENCODING 'UTF8'."
)

# Each transaction sets these for itself, since a pooler hands it any of its connections. A frozen
# replica must not hold a session's lock for long, and a commit must not be answered from memory.
# With no statistics yet, the planner would read a whole table to find a few dozen keys. Turning
# such scans off gives them a huge cost, which would set off JIT for any that cannot be avoided.
_POSTGRESQL_SETTINGS = f"""SELECT
    current_setting('transaction_read_only') = 'on',
    set_config('statement_timeout', '{2 * TIMEOUT_SECONDS}s', true),
    set_config('idle_in_transaction_session_timeout', '{3 * TIMEOUT_SECONDS}s', true),
    set_config('enable_seqscan', 'off', true),
    set_config('jit', 'off', true),
    CASE current_setting('synchronous_commit')
        WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END"""


class DatabaseUnavailable(Unavailable):
    """The database cannot be reached, is too slow, or cannot store anything.

    `cause` is for the server's log. Clients learn nothing about the database.
    """

    def __init__(self, cause: str = "it does not answer") -> None:
        super().__init__("The database is unavailable; retry shortly.")
        self.cause = cause


class CommitInDoubt(DatabaseUnavailable):
    """A COMMIT was sent and got no answer, so the transaction may or may not be stored."""


class CommitGuard:
    """Settles the race between a transaction's commit and its request's timeout.

    Whichever comes first wins. If a request times out, its transaction is rolled back, so that a
    retry cannot count twice.
    """

    def __init__(self) -> None:
        # `setdefault` is atomic, so the first caller decides without a lock.
        self._first: dict[None, bool] = {}

    def try_commit(self) -> bool:
        """Claim the right to commit. Return False if the request has already timed out."""
        return self._first.setdefault(None, True)

    def try_abort(self) -> bool:
        """Forbid the commit. Return False if it has already begun."""
        return not self._first.setdefault(None, False)


class Database:
    """A SQLite or PostgreSQL database, which hands out connections and transactions.

    Its methods block, so the event loop uses it through `Store`.
    """

    def __init__(self, address: str) -> None:
        path = sqlite_path(address)
        self.is_sqlite = path is not None
        self._engine, self.location = (
            (sqlite_engine(path), str(path)) if path else postgresql_engine(address)
        )
        self.reserve = DiskReserve(path) if path else None
        # SQLite has one writer, and those who wait for it poll: a busy thread would starve them.
        self._write_lock = threading.Lock()
        self._logged_cause: str | None = None

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Yield a connection for reading. An outage raises `DatabaseUnavailable`."""
        try:
            with self._connect() as connection:
                yield connection
        except (exc.IntegrityError, exc.DataError, exc.ProgrammingError) as error:
            if isinstance(error.orig, UntranslatableCharacter):
                raise InvalidRequest(_NOT_UTF8) from None
            raise
        except (exc.DBAPIError, exc.TimeoutError) as error:
            raise DatabaseUnavailable(_cause(error)) from None

    @contextmanager
    def write(self, guard: CommitGuard | None = None) -> Iterator[Connection]:
        """Yield a connection in a transaction, which is committed durably when the block ends.

        Lock the rows that you change with FOR UPDATE. If `guard` was aborted, the transaction is
        rolled back instead.
        """
        with self.read() as connection, self.writing(connection, guard):
            yield connection

    @contextmanager
    def writing(self, connection: Connection, guard: CommitGuard | None) -> Iterator[None]:
        """Begin writing on a connection from `read`, and commit when the block ends.

        On SQLite, this is the moment from which other writers must wait.
        """
        with self._one_at_a_time():
            try:
                if self.is_sqlite:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield
                if guard and not guard.try_commit():
                    raise DatabaseUnavailable("a transaction took too long, and was rolled back")
                self._commit(connection)
            finally:
                if self.is_sqlite:  # before the next writer's turn
                    connection.rollback()

    @contextmanager
    def _one_at_a_time(self) -> Iterator[None]:
        if self.is_sqlite and not self._write_lock.acquire(timeout=2 * TIMEOUT_SECONDS):
            raise DatabaseUnavailable("another write does not end")
        try:
            yield
        finally:
            if self.is_sqlite:
                self._write_lock.release()

    def _commit(self, connection: Connection) -> None:
        try:
            connection.commit()
        except exc.DBAPIError as error:
            if self.is_sqlite:
                raise
            raise CommitInDoubt(_cause(error)) from None
        if self._logged_cause is not None:
            self._logged_cause = None
            log.info("The database takes commits again.")

    def _connect(self) -> Connection:
        """Return a working connection. On PostgreSQL, its transaction has already begun."""
        if self.is_sqlite:
            return self._engine.connect()
        for is_last_try in (False, True):
            connection = self._engine.connect()
            try:
                is_read_only = connection.exec_driver_sql(_POSTGRESQL_SETTINGS).scalar()
            except exc.DBAPIError as error:
                connection.close()
                # A pooled connection that died while it was idle is simply replaced.
                if is_last_try or not error.connection_invalidated:
                    raise
                continue
            if not is_read_only:
                return connection
            # Its server is no longer the primary, and the pool's other connections lead there too.
            connection.invalidate()
            connection.close()
            self._engine.dispose()
        raise DatabaseUnavailable("it is read-only")

    def log_failure(self, failure: DatabaseUnavailable) -> None:
        """Log the cause of an outage once, however many requests it fails."""
        if self._logged_cause != failure.cause:
            self._logged_cause = failure.cause
            log.error("The database failed: %s", failure.cause)

    def allow_long_work(self, connection: Connection) -> None:
        """Let this PostgreSQL transaction sit idle for minutes, while the server computes."""
        if not self.is_sqlite:
            connection.exec_driver_sql(
                f"SET LOCAL idle_in_transaction_session_timeout = '{LONGEST_WORK_SECONDS}s'"
            )

    @contextmanager
    def exclusive(self) -> Iterator[Connection]:
        """Yield a transaction for migrations, with no timeout on its statements.

        Only one server has it at a time, so servers that start together migrate in turn.
        """
        with self.write() as connection:
            driver = connection.connection.driver_connection
            if not isinstance(driver, TimeoutConnection):
                yield connection
                return
            connection.exec_driver_sql("SET LOCAL statement_timeout = 0")
            self.allow_long_work(connection)
            driver.timeout_seconds = None
            try:
                connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
                yield connection
            finally:
                del driver.timeout_seconds

    def use_write_ahead_log(self) -> None:
        """Switch a SQLite file to write-ahead logging (WAL).

        This changes the file for good, so call it only once the file is known to be nextarm's.
        """
        if self.is_sqlite:
            with self.read() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")

    def drop_old_pages(self) -> bool:
        """Empty SQLite's write-ahead log, which may still hold deleted data.

        Return False, without waiting, if a reader still needs the log. On PostgreSQL this does
        nothing, and old rows are left to VACUUM.
        """
        if not self.is_sqlite:
            return True
        with self.read() as connection:
            # This does the copying while others go on writing.
            _, pages, copied = connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").one()
            if copied < pages:
                return False
            connection.exec_driver_sql("PRAGMA busy_timeout = 0")
            try:
                with self._one_at_a_time():
                    return not connection.exec_driver_sql(
                        "PRAGMA wal_checkpoint(TRUNCATE)"
                    ).scalar()
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {1000 * TIMEOUT_SECONDS}")

    def close(self) -> None:
        self._engine.dispose()


def insert_for(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """Return an INSERT in the connection's SQL dialect, so that it can take ON CONFLICT."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def _cause(error: Exception) -> str:
    return str(getattr(error, "orig", error)).partition("\n")[0]
