"""The queue of operations on sessions, which commits them in groups and only then answers.

There are two threads. The fast one takes all the waiting operations and commits them together
(group commit). It hands any heavy operation to the slow one, where sessions take turns, so that one
session's heavy work delays no other's decisions. A session is in one thread at a time.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

from prometheus_client import Gauge, Histogram

from app.errors import Unavailable, Uncertain
from app.store.cache import SessionCache
from app.store.database import (
    LONGEST_WORK_SECONDS,
    CommitGuard,
    CommitInDoubt,
    Database,
    DatabaseUnavailable,
)
from app.store.engines import TIMEOUT_SECONDS
from app.store.operation import MOST_WORK, Operation, SessionBusy, TooHeavy
from app.store.transaction import GroupCommitter

T = TypeVar("T")

# Limits on the fast thread's queue, and on each session's queue for the slow thread. A size is a
# number of decisions or observations.
MAX_WAITING_REQUESTS = 4096
MAX_WAITING_SIZE = 200_000
_PAGE_VIEW_SIZE = 25  # a request up to this size still gets in when batches fill the queue
STALLED_SECONDS = 2 * TIMEOUT_SECONDS
# Long enough for a commit that gets no answer, and for asking what became of it.
_IN_DOUBT_SECONDS = 5 * TIMEOUT_SECONDS
_GROUP_SIZE = MOST_WORK // 2
_RETRY_SECONDS = 0.002
_LONGEST_GATHERING_SECONDS = 0.01
# Turns of the event loop: to send an answer, to read the next request, and to run its route.
_TURNS_TO_ARRIVE = 3
_FULL = "The server has more requests than it can store now; retry shortly."

_WAITING = Gauge("nextarm_store_waiting_requests", "Requests that wait for a commit.")
_GROUPS = Histogram(
    "nextarm_store_requests_per_commit", "Requests in one transaction.", buckets=(1, 4, 16, 64, 256)
)


class WriterThread:
    """A thread that commits one group of operations at a time, with a timeout on each group."""

    def __init__(self, name: str, committer: GroupCommitter, timeout_seconds: float) -> None:
        self.executor = ThreadPoolExecutor(1, name)
        self.timeout_seconds = timeout_seconds
        self._committer = committer

    async def commit(self, operations: Sequence[Operation[Any]]) -> list[Any]:
        """Commit the operations in this thread, and return each one's result or exception.

        An operation that failed is not stored, unless its exception is `CommitInDoubt`.
        """
        guard, loop = CommitGuard(), asyncio.get_running_loop()
        work = loop.run_in_executor(self.executor, self._committer.commit, operations, guard)
        try:
            return await wait_or_abort(work, guard, self.timeout_seconds)
        except DatabaseUnavailable as failure:
            return [failure] * len(operations)


async def wait_or_abort(work: asyncio.Future[T], guard: CommitGuard, timeout_seconds: float) -> T:
    """Await database work; if it times out, forbid its commit and raise `DatabaseUnavailable`.

    If the commit has already begun, wait longer, and raise `CommitInDoubt` if it still does not
    end.
    """
    try:
        await asyncio.wait([work], timeout=timeout_seconds)
        if not work.done() and guard.try_abort():
            raise DatabaseUnavailable()
        if not (work.done() or (await asyncio.wait([work], timeout=_IN_DOUBT_SECONDS))[0]):
            raise CommitInDoubt()
        return work.result()
    finally:
        work.cancel()


@dataclass(slots=True)
class _Request:
    """A waiting operation, and the future that its caller awaits."""

    operation: Operation[Any]
    answer: asyncio.Future[Any]
    busy_since: float | None = None

    def finish(self, outcome: Any) -> None:
        """Give the caller a result or an exception, unless it has one or has been cancelled."""
        if self.answer.done():
            return
        if not isinstance(outcome, Exception):
            self.answer.set_result(outcome)
        elif isinstance(outcome, CommitInDoubt) and not self.operation.is_repeatable():
            self.answer.set_exception(Uncertain())
        else:
            self.answer.set_exception(outcome)


class _Queue:
    """A bounded queue of requests, which fails those that it has no room for."""

    def __init__(self) -> None:
        self.requests: deque[_Request] = deque()
        self._size = 0

    def add(self, request: _Request) -> None:
        size = self._size + request.operation.size
        is_crowded_out = size > MAX_WAITING_SIZE and request.operation.size > _PAGE_VIEW_SIZE
        if len(self.requests) >= MAX_WAITING_REQUESTS or is_crowded_out:
            request.finish(Unavailable(_FULL))
            return
        self.requests.append(request)
        self._size = size

    def take(self, most: float = math.inf) -> list[_Request]:
        """Remove and return the oldest requests, until their sizes add up to `most`."""
        group, size = [], 0
        while self.requests and size < most:
            group.append(self.requests.popleft())
            size += group[-1].operation.size
        self._size -= size
        return group


class Writer:
    """Queues operations on sessions, and commits them in groups on a fast and a slow thread."""

    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self._database, cache = database, SessionCache()
        fast, slow = (GroupCommitter(database, cache, is_fast, clock) for is_fast in (True, False))
        self.fast = WriterThread("fast", fast, STALLED_SECONDS)
        self._slow = WriterThread("slow", slow, LONGEST_WORK_SECONDS)
        self._waiting = _Queue()
        self._heavy: dict[str, _Queue] = {}  # by session, waiting for the slow thread
        # The session that the slow thread is working on, and its requests that come meanwhile.
        self._slow_session: str | None = None
        self._parked = _Queue()
        self._fast_commit = asyncio.Lock()
        self._fast_task: asyncio.Task[None] | None = None
        self._slow_task: asyncio.Task[None] | None = None
        self.may_fail = True  # until a health check's write succeeds; any failure sets it again
        _WAITING.set_function(self._count_waiting)

    def submit(self, operation: Operation[T]) -> asyncio.Future[T]:
        """Queue an operation, and return a future of its result that is set after the commit."""
        request = _Request(operation, asyncio.get_running_loop().create_future())
        self._enqueue((request,))
        return request.answer

    async def close(self) -> None:
        """Wait for the queued operations to finish, and stop both threads."""
        while task := self._fast_task or self._slow_task:
            await task
        for thread in (self.fast, self._slow):
            thread.executor.shutdown()

    def _enqueue(self, requests: Iterable[_Request]) -> None:
        for request in requests:
            must_wait = request.operation.name == self._slow_session
            (self._parked if must_wait else self._waiting).add(request)
        if self._fast_task is None and self._waiting.requests:
            self._fast_task = asyncio.create_task(self._drain_fast())

    async def _drain_fast(self) -> None:
        while self._waiting.requests:
            await self._gather()
            async with self._fast_commit:
                await self._commit(self.fast, self._waiting.take(_GROUP_SIZE))
        self._fast_task = None

    async def _gather(self) -> None:
        """Wait briefly while requests keep arriving, so that one transaction commits more.

        One large transaction costs less than two small ones. Waiting also keeps the event loop and
        the writer's thread from competing for the GIL.
        """
        deadline, seen = time.monotonic() + _LONGEST_GATHERING_SECONDS, 0
        while seen < (seen := len(self._waiting.requests)) and time.monotonic() < deadline:
            for _ in range(_TURNS_TO_ARRIVE):
                await asyncio.sleep(0)

    async def _drain_slow(self) -> None:
        while self._heavy:
            name = self._slow_session = next(iter(self._heavy))
            async with self._fast_commit:
                self._enqueue(self._waiting.take())  # parks this session's requests
            queue = self._heavy.pop(name, None) or _Queue()
            group = queue.take(_GROUP_SIZE)
            if queue.requests:
                self._heavy[name] = queue
            await self._commit(self._slow, group)
            self._slow_session = None
            self._enqueue(self._parked.take())
        self._slow_task = None

    async def _commit(self, thread: WriterThread, taken: Sequence[_Request]) -> None:
        if not (group := [request for request in taken if not request.answer.done()]):
            return
        _GROUPS.observe(len(group))
        outcomes, busy = await thread.commit([request.operation for request in group]), []
        for request, outcome in zip(group, outcomes, strict=True):
            if isinstance(outcome, TooHeavy):
                self._heavy.setdefault(request.operation.name, _Queue()).add(request)
            elif isinstance(outcome, SessionBusy):
                busy.append(request)
            else:
                request.finish(outcome)
        if isinstance(outcomes[-1], DatabaseUnavailable):
            self._refuse_all(outcomes[-1])
        if busy:
            self._retry(busy)
        if self._heavy and self._slow_task is None:
            self._slow_task = asyncio.create_task(self._drain_slow())

    def _retry(self, requests: Sequence[_Request]) -> None:
        """Queue requests for busy sessions again after a delay, unless they waited too long."""
        now, least = time.monotonic(), float(STALLED_SECONDS)
        for request in requests:
            request.busy_since = request.busy_since or now
            least = min(least, waited := now - request.busy_since)
            if waited > STALLED_SECONDS:
                request.finish(Unavailable("The session is busy; retry shortly."))
        delay = max(_RETRY_SECONDS, least / 10)
        asyncio.get_running_loop().call_later(delay, self._enqueue, requests)

    def _refuse_all(self, failure: DatabaseUnavailable) -> None:
        """Fail every waiting request at once, as each would meet the same outage in its turn."""
        self.may_fail = True
        self._database.log_failure(failure)
        for queue in (self._waiting, *self._heavy.values()):
            for request in queue.take():
                request.finish(DatabaseUnavailable(failure.cause))
        self._heavy.clear()

    def _count_waiting(self) -> int:
        return sum(len(q.requests) for q in (self._waiting, self._parked, *self._heavy.values()))
