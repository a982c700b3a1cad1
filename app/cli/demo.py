"""`nextarm demo`, which serves the dashboard with made-up tests and studies."""

import signal
import threading
import time
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import typer
from pydantic import SecretStr

from app.cli.serve import Port, make_server, run_server
from app.demo.clock import Clock
from app.settings import ServerSettings

if TYPE_CHECKING:
    import uvicorn

NOTICE = "Demo: the traffic is simulated, and everything here is deleted when the demo ends."
_HOST = "127.0.0.1"
_SECONDS_PER_ROUND = 0.5
# Visitors come ever more slowly, so that a demo that is left running does not fill the disk.
_MOST_VISITORS, _BUSY_ROUNDS = 5, 120


# Not the port of `serve`, so that both can run and no real backend writes to the demo.
def demo(port: Port = 8001) -> None:
    """Show the dashboard with simulated traffic, on a throwaway database."""
    # Left to their defaults, these would end the process before the database is removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    with TemporaryDirectory(prefix="nextarm-demo-") as folder:
        database_url = SecretStr(f"sqlite:///{folder}/demo.db")
        settings = ServerSettings(database_url=database_url, admin_key=None, client_key=None)
        clock = Clock()
        server = make_server(settings, _HOST, port, NOTICE, clock)
        threading.Thread(target=_send_traffic, args=[server, clock], daemon=True).start()
        run_server(server)


def _send_traffic(server: "uvicorn.Server", clock: Clock) -> None:
    # Imported here so that the other commands start quickly.
    import httpx

    from app.demo.studies import bake_bread, brew_coffee
    from app.demo.visitors import Visitors

    # Until then the port may be another server's, whose data must not be touched.
    while not server.started:
        time.sleep(0.05)
    if not (sockets := server.servers[0].sockets):  # it is being stopped already
        return
    url = f"http://{_HOST}:{sockets[0].getsockname()[1]}"
    # A proxy named in the environment cannot reach this machine's loopback.
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
        try:
            visitors = Visitors(client)
            visitors.play_history(clock)
            bake_bread(client)
            brew_coffee(client)
            typer.echo(f"\n{NOTICE}\nOpen {url}/ in a browser. Press Ctrl-C to stop.\n")
            rounds = 0
            while not server.should_exit:
                visitors.arrive(max(_MOST_VISITORS - rounds // _BUSY_ROUNDS, 1))
                rounds += 1
                time.sleep(_SECONDS_PER_ROUND)
        except httpx.HTTPError:
            if not server.should_exit:
                raise
