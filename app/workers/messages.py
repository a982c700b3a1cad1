"""The messages between the server and a worker process.

The server sends a `Job`. The worker may send `Checkpoint` and `ProgressUpdate` messages, and ends
with `Done` or `Failed`.
"""

import io
import os
import pickle
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import Any


@dataclass(frozen=True)
class Job:
    """A function for a worker to call, with its arguments."""

    function: Callable[..., Any]
    args: tuple[Any, ...]


@dataclass(frozen=True)
class Checkpoint:
    """The answer to give if the job is still running at `deadline`, on the monotonic clock."""

    value: Any
    deadline: float


@dataclass(frozen=True)
class ProgressUpdate:
    """A value that a running job sends to show its progress."""

    value: Any


@dataclass(frozen=True)
class Done:
    """The result of a job that returned."""

    value: Any


@dataclass(frozen=True)
class Failed:
    """The exception that a job raised, with its traceback as text."""

    error: Exception
    traceback: str


def send_job(pipe: Connection, job: Job) -> None:
    """Pickle a job and send it to a worker.

    Open binary files among its arguments are passed as file descriptors, so their contents are not
    copied.
    """
    descriptors: list[int] = []

    class Pickler(pickle.Pickler):
        def persistent_id(self, obj: object) -> int | None:
            if not isinstance(obj, io.BufferedReader | io.BufferedRandom):
                return None
            descriptors.append(obj.fileno())
            return len(descriptors)

    payload = io.BytesIO()
    Pickler(payload, pickle.HIGHEST_PROTOCOL).dump(job)
    pipe.send_bytes(payload.getbuffer())
    for descriptor in descriptors:
        send_handle(pipe, descriptor, None)


def load_job(pipe: Connection, payload: bytes, files: ExitStack) -> Job:
    """Unpickle a job from `send_job`, and open its files, which `files` will close."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, pid: object) -> io.BufferedReader:
            return files.enter_context(os.fdopen(recv_handle(pipe), "rb"))

    job: Job = Unpickler(io.BytesIO(payload)).load()
    return job
