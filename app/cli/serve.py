"""`nextarm serve`."""

import logging
from typing import Annotated

import typer

from app.errors import CannotStart
from app.settings import Settings, read_settings

Host = Annotated[str, typer.Option(help="Address to listen on. Beyond loopback it needs a key.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="Port to listen on.")]


def serve(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Run the HTTP service."""
    run_server(read_settings(), host, port)


def run_server(settings: Settings, host: str, port: int) -> None:
    # Imported here so that the commands that need no server start quickly.
    import uvicorn

    from app.main import create_app
    from app.web.access import is_loopback

    if not (settings.has_keys or is_loopback(host)):
        raise CannotStart(
            f"--host {host} would let strangers in: set a key first, as in "
            "`export NEXTARM_ADMIN_KEY=$(openssl rand -hex 32)`."
        )
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    for name in ("nextarm", "uvicorn"):
        logging.getLogger(name).setLevel(logging.INFO)
    uvicorn.run(
        create_app(settings),
        host=host,
        port=port,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        # Longer than load balancers keep an idle connection, so that they are the ones to close it.
        timeout_keep_alive=75,
    )
