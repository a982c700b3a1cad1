"""The cache of sessions that stay in memory between transactions."""

import threading
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cachetools import LRUCache

from app.store.state import StoredSession

CACHE_BYTES = 256 * 2**20


class SessionRow(NamedTuple):
    """The small columns of a session's row, which can be read without loading its state."""

    id: int
    name: str
    created: float
    revision: int
    size: int

    @property
    def key(self) -> tuple[int, float]:
        """The session's key in the cache: its id and its time of creation.

        The id alone would not do, as a database restored from a backup may give it out again.
        """
        return self.id, self.created


def _memory(stored: StoredSession) -> int:
    """Estimate the bytes of memory that a loaded session takes."""
    # A number in JSON takes about three times its length in memory. Policies keep their fits too.
    return min(
        stored.spec_bytes + 2 * stored.size + 40_000 + 1000 * len(stored.recent.numbered),
        CACHE_BYTES,
    )


class SessionCache:
    """A least-recently-used cache of loaded sessions, shared by the writer's two threads.

    A transaction takes a session out, and puts it back only if it commits. So the cache never holds
    a change that was rolled back.
    """

    def __init__(self) -> None:
        self._sessions: LRUCache[tuple[int, float], StoredSession] = LRUCache(CACHE_BYTES, _memory)
        self._lock = threading.Lock()

    def lacks(self, rows: Iterable[SessionRow]) -> list[str]:
        """Return the names of the sessions that are missing from the cache or are out of date."""
        with self._lock:
            return [
                row.name
                for row in rows
                if (held := self._sessions.get(row.key)) is None or held.revision != row.revision
            ]

    def take(self, row: SessionRow) -> StoredSession | None:
        """Remove and return a cached session, or None. Another server may have changed it since."""
        with self._lock:
            return self._sessions.pop(row.key, None)

    def put_back(self, taken: Mapping[SessionRow, StoredSession]) -> None:
        """Store sessions in the cache again, after their transaction has committed."""
        with self._lock:
            for row, stored in taken.items():
                self._sessions[row.key] = stored
