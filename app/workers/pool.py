"""A bounded pool of worker processes, in which any one job can be killed.

The usual executors cannot stop a running job, or lose all their jobs when one worker dies, so each
worker here has a pipe of its own.
"""

import asyncio
import math
import os
import signal
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from app.errors import Unavailable
from app.workers.fork_server import ForkServer
from app.workers.job import STOP_SIGNAL
from app.workers.messages import Checkpoint, Done, Failed, Job, ProgressUpdate, send_job

T = TypeVar("T")

_fork_server = ForkServer()


class TimeLimitExceeded(Unavailable):
    """A job was killed at its time limit, and had saved no checkpoint to answer with."""


def preload(*modules: str, at_once: bool = True) -> None:
    """Have these modules imported once, for all workers to share.

    The import starts at once; or if `at_once` is false, when the first worker is needed.
    """
    _fork_server.modules = modules
    if at_once:
        _fork_server.start()


def share_imports() -> None:
    """Make future workers start with all that this process has imported.

    This forks the process, so it must not have started a thread yet.
    """
    _fork_server.start_as_copy()


class Workers:
    """A pool of worker processes that runs up to `size` jobs at once, and lets `queue` more wait.

    Processes start on demand.
    """

    def __init__(self, size: int, queue: int, niceness: int = 5) -> None:
        self._niceness = niceness
        self._capacity = size + queue
        self._slots = asyncio.Semaphore(size)
        self._threads = ThreadPoolExecutor(size, thread_name_prefix="worker")
        self._idle: list[_Worker] = []
        self._busy: set[_Worker] = set()
        self._is_closed = False
        self.jobs = 0
        """How many jobs are running or waiting."""

    async def warm_up(self) -> None:
        """Wait until a worker is ready."""
        await self.run(int, time_limit=math.inf)

    async def close(self) -> None:
        """Kill every worker. Running and waiting jobs fail as unavailable."""
        self._is_closed = True
        for worker in self._busy:
            worker.abort()
        await asyncio.to_thread(self._threads.shutdown)
        while self._idle:
            self._idle.pop().kill()

    def stop_early(self) -> bool:
        """Ask the running jobs to return their best answers so far, and return whether any ran.

        The request is permanent: any later timed job in those workers would also stop at once.
        """
        return sum(worker.signal(STOP_SIGNAL) for worker in self._busy) > 0

    def check_room(self) -> None:
        """Raise `Unavailable` if every worker is busy and the queue is full."""
        if self.jobs >= self._capacity:
            raise Unavailable("Every worker is busy and the queue is full; try again shortly.")

    async def run(
        self,
        function: Callable[..., T],
        *args: Any,
        time_limit: float,
        on_progress: Callable[[Any], None] | None = None,
    ) -> T:
        """Run `function(*args)` in a worker, and return its result or raise its exception.

        The worker is killed if the caller is cancelled. It is also killed after `time_limit`
        seconds of running, or at the deadline that the job gave to `save_checkpoint`, and the last
        checkpoint is then the answer. `on_progress` is called, in another thread, with whatever the
        job passes to `send_progress`.
        """
        self.check_room()
        self.jobs += 1
        try:
            async with self._slots:
                value: T = await self._run(Job(function, args), time_limit, on_progress)
                return value
        finally:
            self.jobs -= 1

    async def _run(
        self, job: Job, time_limit: float, on_progress: Callable[[Any], None] | None
    ) -> Any:
        if self._is_closed:
            raise Unavailable("The server is shutting down.")
        worker = self._take()
        self._busy.add(worker)
        call = self._threads.submit(worker.call, job, time_limit, on_progress)
        try:
            outcome = await asyncio.wrap_future(call)
        except BaseException:
            worker.abort()
            call.add_done_callback(lambda _: worker.kill())
            raise
        finally:
            self._busy.discard(worker)
        if not isinstance(outcome, Checkpoint):
            self._idle.append(worker)
        if isinstance(outcome, Failed):
            outcome.error.add_note(f"In the worker:\n{outcome.traceback}")
            raise outcome.error
        return outcome.value

    def _take(self) -> "_Worker":
        """Return the idle worker that ran last, whose caches are warmest, or else a new one."""
        while self._idle:
            worker = self._idle.pop()
            if not worker.has_died():
                return worker
            worker.kill()
        return _Worker(self._niceness)


class _Worker:
    """The server's handle on one worker process, which starts with its first job."""

    def __init__(self, niceness: int) -> None:
        self._niceness = niceness
        self._socket, self._far_end = socket.socketpair()
        self._pipe = Connection(self._socket.dup().detach())
        self._lifeline: Connection | None = None  # carries only the id; closes if either side dies
        self._id: int | None = None

    def call(
        self, job: Job, time_limit: float, on_progress: Callable[[Any], None] | None
    ) -> Done | Failed | Checkpoint:
        """Send the worker a job, and block until it has an outcome.

        The process is still alive only if the outcome is `Done` or `Failed`.
        """
        checkpoint = Checkpoint(None, math.inf)
        try:
            if self._id is None:
                self._start()
            send_job(self._pipe, job)
            started = time.monotonic()
            deadline = started + time_limit
            while self._pipe.poll(None if deadline == math.inf else deadline - time.monotonic()):
                message: Done | Failed | Checkpoint | ProgressUpdate = self._pipe.recv()
                if isinstance(message, Done | Failed):
                    return message
                if isinstance(message, Checkpoint):
                    checkpoint, deadline = message, min(started + time_limit, message.deadline)
                elif on_progress is not None:
                    on_progress(message.value)
        except (EOFError, OSError) as error:
            raise Unavailable(
                "The worker process ended before it answered, perhaps for want of memory."
            ) from error
        self.kill()
        if checkpoint.value is None:
            raise TimeLimitExceeded(f"No answer was found in {deadline - started:.3g} seconds.")
        if isinstance(checkpoint.value, Exception):
            raise checkpoint.value
        return checkpoint

    def has_died(self) -> bool:
        """Return whether an idle worker has died, which is the only reason its pipe is readable."""
        return self._pipe.poll()

    def abort(self) -> None:
        """Make a `call` that is blocking in another thread fail at once."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def signal(self, number: int) -> bool:
        """Send the process a signal if it is alive, and return whether it was.

        A dead worker's id may belong to another process by now.
        """
        if self._lifeline is None or self._id is None or self._lifeline.poll():
            return False
        with suppress(ProcessLookupError):
            os.kill(self._id, number)
        return True

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        if self._lifeline is not None:
            self._lifeline.close()
            self._lifeline = None
        for end in (self._pipe, self._socket, self._far_end):
            end.close()

    def _start(self) -> None:
        near_end, lifeline = socket.socketpair()
        self._lifeline = Connection(near_end.detach())
        with self._far_end, lifeline:
            _fork_server.fork_worker(self._far_end, lifeline, self._niceness)
        self._id = self._lifeline.recv()
