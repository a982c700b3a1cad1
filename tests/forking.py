"""Starts `nextarm` in a fork of a process that has imported it already.

The tests start over a hundred servers, and importing is most of a start.
"""

import multiprocessing
import os
import subprocess
import sys

_IMPORTED = "app.quick_start", "app.main", "uvicorn", "solvers.estimate", "solvers.evaluate"
_context = multiprocessing.get_context("forkserver")


class ForkedCommand:
    """A process of its own, with the part of `Popen` that a `Server` uses."""

    def __init__(self, arguments, environment, log):
        _context.set_forkserver_preload([*_IMPORTED, __name__])
        self._process = _context.Process(target=_run, args=(arguments, environment, log))
        self._process.start()
        self.pid, self.kill, self.terminate = (
            self._process.pid,
            self._process.kill,
            self._process.terminate,
        )

    def poll(self):
        return self._process.exitcode

    def send_signal(self, sent):
        if self.poll() is None:
            os.kill(self.pid, sent)

    def wait(self, seconds):
        self._process.join(seconds)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("nextarm", seconds)
        return self.poll()


def _run(arguments, environment, log):
    from app.cli.main import run
    from app.workers import share_imports

    output = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    for stream in (1, 2):
        os.dup2(output, stream)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["nextarm", *arguments]
    if environment.get("NEXTARM_PRELOAD", "").lower() == "false":
        share_imports()  # or the first solve would import it all again
    run()
