"""A real `nextarm serve` process on loopback, for tests and benchmarks."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx

from tests.forking import ForkedCommand

_SERVE = "-m", "app", "serve"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


def clean_environment(**settings):
    """This process's environment, with only the given NEXTARM_ settings."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("NEXTARM_")}
    return kept | {f"NEXTARM_{name.upper()}": str(value) for name, value in settings.items()}


class Server:
    """Keeps its database and log in `folder`. Keywords are settings, such as `admin_key`."""

    forks = False
    """Whether plain servers start as forks. Benchmarks measure a start as users have it."""

    def __init__(self, folder, command=_SERVE, **settings):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = Path(folder) / f"server-{self.port}.log"
        self.command = [sys.executable, *command, "--port", str(self.port)]
        self.environment = clean_environment(
            **{"database_url": f"sqlite:///{folder}/nextarm.db", "preload": False, **settings}
        )
        self.process = None

    def launch(self, **popen_options):
        self.log.touch()
        if self.forks and tuple(self.command[1:4]) == _SERVE and not popen_options:
            self.process = ForkedCommand(self.command[3:], self.environment, self.log)
            return self
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, env=self.environment, stdout=log, stderr=log, **popen_options
            )
        return self

    def start(self, **popen_options):
        self.launch(**popen_options)
        wait_for(self.is_ready)
        return self

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            socket.create_connection(("127.0.0.1", self.port)).close()  # far cheaper than a client
            return httpx.get(f"{self.url}/healthz", verify=False).status_code == 200
        except (httpx.TransportError, ConnectionError):
            return False

    def stop(self, sent=signal.SIGTERM):
        self.process.send_signal(sent)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    def kill(self):
        self.stop(signal.SIGKILL)

    def client(self, **options):
        return httpx.Client(**{"base_url": self.url, "timeout": 120, "verify": False, **options})

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class ClockedServer(Server):
    """A server whose clock stands still until the test sets it, so that weeks take no time."""

    def __init__(self, folder, now, **settings):
        self._clock = Path(folder) / "clock"
        self.set_clock(now)
        start = (
            "import pathlib, time\n"
            f"time.time = lambda: float(pathlib.Path({str(self._clock)!r}).read_text())\n"
            "from app.cli.main import run\n"
            "run()"
        )
        super().__init__(folder, ("-c", start, "serve"), **settings)

    def set_clock(self, now):
        self.now, draft = now, self._clock.with_suffix(".new")
        draft.write_text(repr(float(now)))
        draft.replace(self._clock)
