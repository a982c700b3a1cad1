"""Making a consistent copy of a SQLite database while the server uses it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from app.errors import InvalidRequest
from app.store.engines import sqlite_path


def copy_database(address: str, target: Path) -> Path:
    """Copy the SQLite database at the URL `address` to a new file, and return the source's path."""
    source = sqlite_path(address)
    if source is None:
        raise InvalidRequest("NEXTARM_DATABASE_URL names PostgreSQL: back that up with pg_dump.")
    if not source.is_file():
        raise InvalidRequest(f"There is no database at {source}.")
    try:
        target.touch(mode=0o600, exist_ok=False)
    except OSError as error:
        raise InvalidRequest(f"Cannot create {target}: {error.strerror}.") from None
    try:
        with closing(sqlite3.connect(source)) as live, closing(sqlite3.connect(target)) as copy:
            live.backup(copy)
    except sqlite3.Error as error:
        target.unlink()
        raise InvalidRequest(f"Cannot copy {source}: {error}.") from None
    return source
