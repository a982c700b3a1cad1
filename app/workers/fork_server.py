"""The fork server: a process with the libraries loaded, which forks a worker in milliseconds.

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
    """A handle on the process that forks the workers.

    That process starts when it is first needed, and again if it has died.
    """

    def __init__(self) -> None:
        self.modules: Sequence[str] = ()  # to import once, for all workers
        self._has_ended: Callable[[], bool] = lambda: True
        self._lock = threading.RLock()

    def start_as_copy(self) -> None:
        """Start the fork server by forking this process, so that it shares what is imported.

        This process must not have started a thread yet.
        """
        self._requests, far_end = socket.socketpair()
        if (copy := os.fork()) == 0:
            self._requests.close()
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            serve_fork_requests(far_end.detach(), ())
        far_end.close()
        self._has_ended = lambda: os.waitpid(copy, os.WNOHANG)[0] != 0

    def start(self) -> None:
        """Start the fork server as a fresh interpreter, unless it is already running."""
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
        """Ask for a new worker that takes over these two sockets.

        The worker reads jobs from `pipe`, and sends its process id on `lifeline`.
        """
        with self._lock:
            self.start()
            socket.send_fds(self._requests, [bytes([niceness])], [pipe.fileno(), lifeline.fileno()])


def serve_fork_requests(descriptor: int, modules: Sequence[str]) -> None:
    """Import `modules`, then fork a worker for each request on the socket `descriptor`.

    This is the fork server's main loop. It ends when the server closes the socket.
    """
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
