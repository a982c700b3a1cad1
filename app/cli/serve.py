"""The `nextarm serve` command, and the setting up of its uvicorn server."""

import gc
import logging
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from app.errors import CannotStart
from app.settings import ServerSettings, read_settings
from app.workers import preload

if TYPE_CHECKING:
    import uvicorn

Host = Annotated[str, typer.Option(help="Address to listen on. Any but localhost needs a key.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="Port to listen on.")]


def serve(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Run the HTTP service and its dashboard.

    The dashboard is at /, and the API's reference at /docs. Data goes to a SQLite file in your user
    data folder, unless NEXTARM_DATABASE_URL names another database. To accept requests from other
    machines, set NEXTARM_ADMIN_KEY and give --host.
    """
    run_server(make_server(read_settings(), host, port))


def run_server(server: "uvicorn.Server") -> None:
    """Run a uvicorn server until Ctrl-C or SIGTERM. Raise `CannotStart` if it never started."""
    # Once it has shut down, uvicorn raises the signal again. Left to its default, SIGTERM would
    # then end the process before its temporary files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        server.run()
    if not server.started:
        raise CannotStart("The server did not start; the lines above say why.")


def make_server(
    settings: ServerSettings,
    host: str,
    port: int,
    notice: str = "",
    clock: Callable[[], float] = time.time,
) -> "uvicorn.Server":
    """Open the database, and return a uvicorn server for the application, not yet running.

    `notice` is a line of text for the top of the dashboard.
    """
    # First, so that the workers load their libraries while this process loads its own.
    services = "app.studies.jobs", "app.comparisons.service", "app.forms.columns"
    libraries = ("cvxpy", "polars", "openpyxl", "python_calamine") if settings.preload else ()
    analysis = "solvers.estimate", "solvers.evaluate"
    preload(*services, *analysis, *libraries, at_once=settings.preload)
    # Imported here so that the commands that need no server start quickly.
    import uvicorn

    from app.main import create_app
    from app.web.access import is_loopback
    from app.web.protocol import Http1Protocol

    if not (settings.has_keys or is_loopback(host)):
        raise CannotStart(
            f"--host {host} would let strangers in: set a key first, as in "
            "`export NEXTARM_ADMIN_KEY=$(openssl rand -hex 32)`."
        )
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    for name in ("nextarm", "uvicorn"):
        logging.getLogger(name).setLevel(logging.INFO)
    app = create_app(settings, notice, clock)
    # Requests that wait for a commit live long enough to set off full collections, which would
    # walk every module's objects and pause all requests meanwhile.
    gc.freeze()
    gc.set_threshold(20_000)
    # Beside heavy work, a quick request waits this long each time that it needs the GIL.
    sys.setswitchinterval(0.001)
    config = uvicorn.Config(
        app,
        host=host,
        port=port,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        http=Http1Protocol,
        ws="none",
        # Longer than load balancers keep an idle connection, so that they are the ones to close it.
        timeout_keep_alive=75,
        # Past a solve's default limit. A stalled client must not keep the server up for ever.
        timeout_graceful_shutdown=130,
    )
    return uvicorn.Server(config)
