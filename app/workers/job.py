"""The code that runs inside a worker process: its main loop, and the calls that a job may make."""

import fcntl
import gc
import math
import os
import pickle
import signal
import time
import traceback
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection

from threadpoolctl import threadpool_limits

from app.workers.messages import Checkpoint, Done, Failed, ProgressUpdate, load_job

THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "RAYON_NUM_THREADS",
    "POLARS_MAX_THREADS",
)

STOP_SIGNAL = signal.SIGUSR1

_server: Connection | None = None
_is_told_to_stop = False


def clock() -> float:
    """Return `time.monotonic()`, or infinity once the job has been asked to stop early.

    A job that checks its deadline on this clock then returns its best answer so far.
    """
    return math.inf if _is_told_to_stop else time.monotonic()


def _stop(*_: object) -> None:
    global _is_told_to_stop
    _is_told_to_stop = True


def save_checkpoint(value: object, deadline: float) -> None:
    """Give the server a fallback answer, to use if this job has not returned by `deadline`.

    The worker is killed at that deadline, which is a reading of `time.monotonic()`. If `value` is
    an exception, it is raised instead. Outside a worker this does nothing.
    """
    if _server is not None:
        _server.send(Checkpoint(value, deadline))


def send_progress(value: object) -> None:
    """Send `value` to the `on_progress` callback of whoever started this job."""
    if _server is not None:
        _server.send(ProgressUpdate(value))


def serve_jobs(pipe: Connection, lifeline: Connection, niceness: int) -> None:
    """Set up a new worker process, and run the jobs that come on `pipe` until it closes.

    `lifeline` is a second connection to the server. When it closes, the process ends at once.
    """
    global _server
    _server = pipe
    signal.signal(STOP_SIGNAL, _stop)
    _die_with_server(lifeline)
    os.nice(niceness)
    gc.freeze()  # the libraries, which are loaded by now
    gc.set_threshold(50_000)  # a large study has several times as many objects, and none is garbage
    # More threads make solves of this size slower, and would take the cores that sessions need.
    os.environ.update(dict.fromkeys(THREAD_SETTINGS, "1"))
    threadpool_limits(1)
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send_bytes(_run(pipe, pipe.recv_bytes()))


def _run(pipe: Connection, payload: bytes) -> bytes:
    with ExitStack() as files:
        try:
            job = load_job(pipe, payload, files)
            return pickle.dumps(Done(job.function(*job.args)), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            return pickle.dumps(Failed(error, traceback.format_exc()))


def _die_with_server(lifeline: Connection) -> None:
    """Tell the server this process's id, and have the kernel end it when the lifeline closes.

    A watching thread would not get to run while native code holds the interpreter lock.
    """
    with suppress(ConnectionError):
        lifeline.send(os.getpid())
    if os.uname().sysname != "Linux":  # elsewhere SIGIO is ignored unless it is handled
        signal.signal(signal.SIGIO, lambda *_: os._exit(1))
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    if lifeline.poll():
        os._exit(1)
