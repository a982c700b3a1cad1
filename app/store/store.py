"""The asynchronous interface to the database, which the services use."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Connection, Row, exc

from app.errors import CannotStart, Unavailable, Uncertain
from app.store import catalog
from app.store.database import CommitGuard, CommitInDoubt, Database, DatabaseUnavailable
from app.store.engines import TIMEOUT_SECONDS
from app.store.schema import migrate
from app.store.writer import STALLED_SECONDS, Writer, wait_or_abort

T = TypeVar("T")

_TRIES_AT_START = 4
_CLEARING_SECONDS = 5.0


class Store:
    """Runs database work in threads, with timeouts, so that the event loop never blocks.

    Operations on a session's state go to `writer`. Other queries use `read` and `write`.
    """

    def __init__(self, address: str, clock: Callable[[], float] = time.time) -> None:
        """Connect to the database at this URL and migrate it, or raise `CannotStart`."""
        self._database = Database(address)
        self.location = self._database.location
        self._migrate()
        self.top_up_disk_reserve()
        self._threads = ThreadPoolExecutor(4, "store")
        self.clock = clock  # gives the time of what is stored; the demo's starts in the past
        self.writer = Writer(self._database, clock)

    async def read(self, query: Callable[[Connection], T]) -> T:
        """Run `query` on a connection in a thread, and return its result."""
        return await self._wait(
            self._threads, partial(self._read, query), CommitGuard(), STALLED_SECONDS
        )

    async def write(self, work: Callable[[Connection], T], is_repeatable: bool = True) -> T:
        """Run `work` in a transaction of its own, and return its result once that is committed.

        It must not touch a session's state. If the commit's outcome is unknown and the work is not
        safe to repeat, raise `Uncertain`.
        """
        guard = CommitGuard()

        def run() -> T:
            with self._database.write(guard) as connection:
                return work(connection)

        try:
            return await self._wait(self._threads, run, guard, STALLED_SECONDS)
        except DatabaseUnavailable as failure:
            self.writer.may_fail = True
            if isinstance(failure, CommitInDoubt) and not is_repeatable:
                raise Uncertain from None
            raise

    async def with_disk_reserve(self, deleting: Callable[[], Awaitable[T]]) -> T:
        """Run a write that deletes data. If the disk is full, free the reserved space and retry."""
        try:
            return await deleting()
        except DatabaseUnavailable:
            if not ((reserve := self._database.reserve) and reserve.is_needed()):
                raise
        reserve.release()
        await self._drop_old_pages()
        return await deleting()

    def top_up_disk_reserve(self) -> None:
        """Set disk space aside again, if the database is a SQLite file."""
        if self._database.reserve:
            self._database.reserve.top_up()

    async def clear_files(self) -> None:
        """Wait until SQLite's files hold no trace of deleted data.

        Raise `Unavailable` if another program's reading prevents that for several seconds.
        """
        deadline = time.monotonic() + _CLEARING_SECONDS
        while not await self._drop_old_pages():
            if time.monotonic() > deadline:
                raise Unavailable(
                    "Another program is reading the database, as a backup does, so its files "
                    "still hold what was deleted; retry when that has ended."
                )
            await asyncio.sleep(0.02)

    async def _drop_old_pages(self) -> bool:
        return await self._wait(
            self._threads, self._database.drop_old_pages, CommitGuard(), STALLED_SECONDS
        )

    async def page(
        self, query: Callable[..., Sequence[Row[*tuple[Any, ...]]]], after: str, limit: int
    ) -> tuple[list[dict[str, Any]], str | None]:
        """Return up to `limit` of a query's rows whose names come after `after`, and a cursor.

        The cursor is the `after` for the next page, or None on the last page.
        """
        rows = await self.read(partial(query, after=after, limit=limit + 1))
        following = rows[limit - 1].name if len(rows) > limit else None
        return [row._asdict() for row in rows[:limit]], following

    async def check_health(self) -> None:
        """Raise `Unavailable` unless the database can serve decisions.

        The check runs in the thread that makes the decisions, so it fails when they would.
        """
        probe = partial(self._read, catalog.probe_read)
        await self._wait(self.writer.fast.executor, probe, CommitGuard(), TIMEOUT_SECONDS)
        # A full disk can still be read, so after any failure a write is tried too.
        if self.writer.may_fail:
            await self.write(catalog.probe_write)
            self.writer.may_fail = False

    async def close(self) -> None:
        """Finish the waiting operations, close the connections and free the reserved space."""
        await self.writer.close()
        self._threads.shutdown(cancel_futures=True)
        self._database.close()
        if self._database.reserve:
            self._database.reserve.release()

    def _read(self, query: Callable[[Connection], T]) -> T:
        with self._database.read() as connection:
            return query(connection)

    async def _wait(
        self,
        threads: ThreadPoolExecutor,
        work: Callable[[], T],
        guard: CommitGuard,
        timeout_seconds: float,
    ) -> T:
        try:
            return await wait_or_abort(
                asyncio.wrap_future(threads.submit(work)), guard, timeout_seconds
            )
        except DatabaseUnavailable as failure:
            self._database.log_failure(failure)
            raise

    def _migrate(self) -> None:
        # The database may be starting too, or another server may be setting up the same file.
        for tries_left in reversed(range(_TRIES_AT_START)):
            try:
                migrate(self._database)
                return
            except DatabaseUnavailable as failure:
                if not tries_left:
                    raise CannotStart(f"Cannot open {self.location}: {failure.cause}.") from None
                time.sleep(0.5)
            except exc.ProgrammingError as error:
                cause = str(error.orig).partition("\n")[0]
                raise CannotStart(f"Cannot set up {self.location}: {cause}.") from None
