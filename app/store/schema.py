"""Upgrading a database to this version's format, or refusing it without changing it."""

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, inspect

from app.errors import CannotStart
from app.store.database import Database
from app.store.state import rewrite_all
from app.store.tables import metadata
from solvers.quoting import quoted


def migrate(database: Database) -> None:
    """Create or upgrade the tables and the stored sessions, all in one transaction.

    Raise `CannotStart` if the database belongs to a newer nextarm or to another program.
    """
    with database.exclusive() as connection:
        config = alembic_config(connection)
        known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
        _check_is_ours(connection, known, database.location)
        before = MigrationContext.configure(connection).get_current_revision()
        command.upgrade(config, "head")
        if MigrationContext.configure(connection).get_current_revision() != before:
            rewrite_all(connection)
    database.use_write_ahead_log()


def alembic_config(connection: Connection) -> Config:
    """Return the Alembic configuration that runs nextarm's migrations on this connection."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "app.store:migrations")
    return config


def _check_is_ours(connection: Connection, known: set[str], location: str) -> None:
    found = set(MigrationContext.configure(connection).get_current_heads())
    if found - known:
        raise CannotStart(
            f"{location} has format {min(found - known)}, from a newer nextarm or another "
            "program, and was left untouched: upgrade nextarm, or use another database."
        )
    if not found and (taken := set(inspect(connection).get_table_names()) & set(metadata.tables)):
        raise CannotStart(
            f"{location} already has another program's table {quoted(min(taken))}: "
            "give nextarm a database of its own."
        )
    if not found and connection.dialect.name != "sqlite":
        encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding not in ("UTF8", "SQL_ASCII"):  # the second keeps any bytes as they come
            raise CannotStart(
                f"{location} has the encoding {encoding}, which cannot hold every name: create "
                "the database with ENCODING 'UTF8'."
            )
