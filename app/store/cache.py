"""The sessions that stay in memory between transactions, for both lanes of the writer."""

import threading
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cachetools import LRUCache

from app.store.state import StoredSession

CACHE_BYTES = 256 * 2**20


class SessionRow(NamedTuple):
    """What a session's row says without its state."""

    id: int
    name: str
    created: float
    revision: int
    size: int

    @property
    def key(self) -> tuple[int, float]:
        """A restored backup may use an id again, but not with the same time of creation."""
        return self.id, self.created


def _memory(stored: StoredSession) -> int:
    # A number in JSON takes about three times its length in memory. Policies keep their fits too.
    return min(
        stored.spec_bytes + 2 * stored.size + 40_000 + 1000 * len(stored.recent.numbered),
        CACHE_BYTES,
    )


class SessionCache:
    """A session leaves for a transaction, and returns only if that commits."""

    def __init__(self) -> None:
        self._sessions: LRUCache[tuple[int, float], StoredSession] = LRUCache(CACHE_BYTES, _memory)
        self._lock = threading.Lock()

    def lacks(self, rows: Iterable[SessionRow]) -> list[str]:
        """The names of those that would have to be loaded."""
        with self._lock:
            return [
                row.name
                for row in rows
                if (held := self._sessions.get(row.key)) is None or held.revision != row.revision
            ]

    def take(self, row: SessionRow) -> StoredSession | None:
        """It may be stale."""
        with self._lock:
            return self._sessions.pop(row.key, None)

    def put_back(self, taken: Mapping[SessionRow, StoredSession]) -> None:
        with self._lock:
            for row, stored in taken.items():
                self._sessions[row.key] = stored
