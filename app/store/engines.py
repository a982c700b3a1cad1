"""Making a SQLAlchemy engine from a database URL, with durable commits and no endless wait."""

import re
import sqlite3
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL, Engine, create_engine, event, exc, make_url

from app.errors import CannotStart
from app.store.reserve import reserve_bytes

T = TypeVar("T")

TIMEOUT_SECONDS = 5
_PAGE_BYTES = 4096
_OLDEST_SQLITE = (3, 35)  # for RETURNING
# libpq never sees the password, so that no message of its own can hold it. After a bare @, the
# rest of a password would be taken for the host.
_POSTGRESQL = re.compile(
    r"(?P<scheme>postgres(?:ql)?://)(?:(?P<user>[^:/@]*)(?::(?P<password>[^@]*))?@)?"
    r"(?P<place>[^@?]*)(?P<query>\?.*)?"
)
_EXPECTED = (
    "NEXTARM_DATABASE_URL must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME, "
    "with any @ in the password written as %40."
)


class TimeoutConnection(psycopg.Connection[Any]):
    """A PostgreSQL connection that closes itself if the server does not answer in time.

    TCP's own timeouts do not notice a silent server behind a proxy.
    """

    # Longer than PostgreSQL's own statement timeout, whose error is more helpful.
    timeout_seconds: float | None = 2.4 * TIMEOUT_SECONDS

    def wait(self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        try:
            return super().wait(gen, interval, timeout or self.timeout_seconds)
        except psycopg.errors._WaitTimeout:  # private, so pyproject.toml caps the version
            self.close()
            raise psycopg.OperationalError(f"no answer in {self.timeout_seconds:g} s") from None


def sqlite_path(address: str) -> Path | None:
    """Return the file that a SQLite URL names, or None for a PostgreSQL URL.

    Any other URL raises `CannotStart`.
    """
    if _POSTGRESQL.fullmatch(address):
        return None
    try:
        url = make_url(address)
    except (exc.ArgumentError, ValueError):
        raise CannotStart(_EXPECTED) from None
    if url.drivername != "sqlite" or url.host or not url.database or url.database == ":memory:":
        raise CannotStart(_EXPECTED)
    return Path(url.database).expanduser().resolve()


def sqlite_engine(path: Path) -> Engine:
    """Return an engine for a SQLite file, which is created if it does not exist."""
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise CannotStart(
            f"This Python has SQLite {sqlite3.sqlite_version}: use one with 3.35 or later, "
            "or PostgreSQL."
        )
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            # Units may be personal data, so the file is its owner's alone.
            path.touch(mode=0o600)
    except OSError as error:
        raise CannotStart(f"Cannot create the database {path}: {error.strerror}.") from None
    # Commits change the same pages again and again, which a checkpoint then writes only once. On
    # a full disk the `DiskReserve` must have room for a checkpoint, and for the log after it.
    checkpoint_pages = max(reserve_bytes(path) // (4 * _PAGE_BYTES), 1)
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={
            "isolation_level": None,
            "timeout": TIMEOUT_SECONDS,
            "cached_statements": 512,
        },
        hide_parameters=True,
        # The writer gets the same connection each time, and so keeps its cache of pages.
        pool_use_lifo=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA fullfsync = ON")  # macOS's fsync stops at the drive's cache
        # Or a unit that was forgotten would linger in the file's free space.
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute(f"PRAGMA wal_autocheckpoint = {checkpoint_pages}")
        connection.execute("PRAGMA cache_size = -16000")  # KiB
        connection.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")

    return engine


def postgresql_engine(address: str) -> tuple[Engine, str]:
    """Return an engine for a PostgreSQL URL, and a form of the URL that is safe to log.

    That form lacks the password and the query string, which may hold a password too.
    """
    parts = _POSTGRESQL.fullmatch(address)
    assert parts is not None
    try:
        given = conninfo_to_dict(f"{parts['scheme']}{parts['place']}{parts['query'] or ''}")
    except psycopg.ProgrammingError:
        raise CannotStart(f"{_EXPECTED} libpq cannot read its hosts or its options.") from None
    parameters = {
        "connect_timeout": TIMEOUT_SECONDS,
        "tcp_user_timeout": 2000 * TIMEOUT_SECONDS,
        "keepalives_idle": TIMEOUT_SECONDS,
        # After a failover, one name may still lead to a standby, or to the old primary.
        "target_session_attrs": "read-write",
        **{name: unquote(parts[name]) for name in ("user", "password") if parts[name]},
        **given,
    }
    engine = create_engine(
        "postgresql+psycopg://",
        # A prepared plan dates from when its table was tiny, and scans it for ever after.
        connect_args={**parameters, "client_encoding": "utf8", "prepare_threshold": None},
        isolation_level="READ COMMITTED",
        hide_parameters=True,
        pool_timeout=TIMEOUT_SECONDS,
    )

    @event.listens_for(engine, "do_connect")
    def connect(_: object, __: object, ___: object, options: dict[str, Any]) -> TimeoutConnection:
        return TimeoutConnection.connect(**options)

    user = f"{parts['user']}@" if parts["user"] else ""
    return engine, f"{parts['scheme']}{user}{parts['place']}"
