"""What the server and a worker say to each other.

A job goes down the pipe. `Checkpoint` and `ProgressUpdate` messages may come back, then `Done` or `Failed`.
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
    function: Callable[..., Any]
    args: tuple[Any, ...]


@dataclass(frozen=True)
class Checkpoint:
    """The answer to give if the job is still running at `deadline`, on the monotonic clock."""

    value: Any
    deadline: float


@dataclass(frozen=True)
class ProgressUpdate:
    value: Any


@dataclass(frozen=True)
class Done:
    value: Any


@dataclass(frozen=True)
class Failed:
    error: Exception
    traceback: str


def send_job(pipe: Connection, job: Job) -> None:
    """Open binary files among the arguments travel as descriptors: no byte is copied."""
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
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, pid: object) -> io.BufferedReader:
            return files.enter_context(os.fdopen(recv_handle(pipe), "rb"))

    job: Job = Unpickler(io.BytesIO(payload)).load()
    return job
