"""The `nextarm backup` command."""

from pathlib import Path
from typing import Annotated

import typer

from app.settings import read_settings


def backup(target: Annotated[Path, typer.Argument(help="The new file to write.")]) -> None:
    """Copy the server's SQLite database to a new file.

    The server may keep running: the copy is the database as it was at one moment. The database is
    the one that NEXTARM_DATABASE_URL names, or the default one. For PostgreSQL, use pg_dump.
    """
    from app.store.backup import copy_database

    source = copy_database(read_settings().database_url.get_secret_value(), target)
    print(f"Copied {source} to {target}.")
