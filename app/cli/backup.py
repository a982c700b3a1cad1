"""`nextarm backup`."""

from pathlib import Path
from typing import Annotated

import typer

from app.settings import read_settings


def backup(target: Annotated[Path, typer.Argument(help="The new file to write.")]) -> None:
    """Copy the SQLite database as of one moment, while the server keeps running."""
    from app.store.backup import copy_database

    source = copy_database(read_settings().database_url.get_secret_value(), target)
    print(f"Copied {source} to {target}.")
