"""A clean process that has the libraries loaded and forks the workers, in milliseconds each.

multiprocessing's forkserver does the same, but through a socket in the temporary folder, which
cleaners remove and whose path may be too long. This one needs no file.
"""

import importlib
import os
import signal
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection

from app.workers.job import serve_jobs

_START = """import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)  # it reaches the whole group, and the server decides
import app.quick_start, app.workers.fork_server
app.workers.fork_server.serve_fork_requests(int(sys.argv[1]), sys.argv[2:])"""


class ForkServer:
    """The server's side. The process starts when it is needed, and again if it has died."""

    def __init__(self) -> None:
        self.modules: Sequence[str] = ()  # to import once, for all workers
        self._has_ended: Callable[[], bool] = lambda: True
        self._lock = threading.RLock()

    def start_as_copy(self) -> None:
        """Fork it from this process, which must have the libraries loaded, and no thread yet."""
        self._requests, far_end = socket.socketpair()
        if (copy := os.fork()) == 0:
            self._requests.close()
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            serve_fork_requests(far_end.detach(), ())
        far_end.close()
        self._has_ended = lambda: os.waitpid(copy, os.WNOHANG)[0] != 0

    def start(self) -> None:
        with self._lock:
            if not self._has_ended():
                return
            self._requests, far_end = socket.socketpair()
            with far_end:
                # -P, or it would look in the working folder, where a user may have another `app`.
                process = subprocess.Popen(
                    [sys.executable, "-P", "-c", _START, str(far_end.fileno()), *self.modules],
                    stdin=subprocess.DEVNULL,
                    pass_fds=[far_end.fileno()],
                    env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
                )
            self._has_ended = lambda: process.poll() is not None

    def fork_worker(self, pipe: socket.socket, lifeline: socket.socket, niceness: int) -> None:
        """Have a worker forked that takes over these two ends, and sends its id on the second."""
        with self._lock:
            self.start()
            socket.send_fds(self._requests, [bytes([niceness])], [pipe.fileno(), lifeline.fileno()])


def serve_fork_requests(descriptor: int, modules: Sequence[str]) -> None:
    """The nursery's side. It ends when the server does."""
    for module in modules:
        importlib.import_module(module)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that no worker is left as a zombie
    requests = socket.socket(fileno=descriptor)
    while True:
        niceness, ends, _, _ = socket.recv_fds(requests, 1, 2)
        if not niceness:
            os._exit(0)
        if os.fork() == 0:
            try:
                requests.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                serve_jobs(Connection(ends[0]), Connection(ends[1]), niceness[0])
            except BaseException:
                traceback.print_exc()
            os._exit(0)
        for end in ends:
            os.close(end)
