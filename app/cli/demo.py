"""`nextarm demo`."""

import signal
import threading
import time
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import typer
from pydantic import SecretStr

from app.cli.serve import Port, make_server, run_server
from app.settings import ServerSettings

if TYPE_CHECKING:
    import uvicorn

NOTICE = "Demo: the traffic is simulated, and everything here is deleted when the demo ends."
_HOST = "127.0.0.1"
_SECONDS_PER_ROUND = 0.25


# Not the port of `serve`, so that both can run and no real backend writes to the demo.
def demo(port: Port = 8001) -> None:
    """Show the dashboard with simulated traffic, on a throwaway database."""
    # Left to their defaults, these would end the process before the database is removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    with TemporaryDirectory(prefix="nextarm-demo-") as folder:
        database_url = SecretStr(f"sqlite:///{folder}/demo.db")
        settings = ServerSettings(database_url=database_url, admin_key=None, client_key=None)
        server = make_server(settings, _HOST, port, NOTICE)
        threading.Thread(target=_send_traffic, args=[server], daemon=True).start()
        run_server(server)


def _send_traffic(server: "uvicorn.Server") -> None:
    # Imported here so that the other commands start quickly.
    import httpx

    from app.cli.bakery import run_study
    from app.cli.visitors import Visitors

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
            run_study(client)
            typer.echo(f"\n{NOTICE}\nOpen {url}/ in a browser. Press Ctrl-C to stop.\n")
            while not server.should_exit:
                visitors.arrive()
                time.sleep(_SECONDS_PER_ROUND)
        except httpx.HTTPError:
            if not server.should_exit:
                raise
