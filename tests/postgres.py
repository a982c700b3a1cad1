"""A throwaway PostgreSQL server on loopback, for tests and benchmarks."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest
from alembic import command
from sqlalchemy import MetaData, Table, create_engine

from app.store.database import Database
from app.store.schema import alembic_config
from tests.server import free_port

PASSWORD = "pg-secret-5531"
DATABASES = ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)]


def find_programs():
    """The folder that holds initdb, or None. Debian keeps it off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    initdb = shutil.which("initdb", path=os.pathsep.join([*map(str, debian), os.environ["PATH"]]))
    return initdb and Path(initdb).resolve().parent


class Postgres:
    def __init__(self, primary=None):
        """With a `primary`, it is a standby that follows that one."""
        self._primary = primary
        self.programs = find_programs()
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="nextarm-postgres-"))
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        self._names = (f"db{number}" for number in itertools.count())

    def __enter__(self):
        if self._primary:
            if self._user:
                shutil.chown(self.folder, self._user)
            source = self._primary.url("postgres")
            self.run("pg_basebackup", "-d", source, "-D", "data", "-R", "-c", "fast", "--no-sync")
            self.start()
            return self
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, self._user)
        self.run(
            "initdb",
            "-U",
            "nextarm",
            "--pwfile=password",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--no-sync",
            "data",
        )
        self.start()
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            shutil.rmtree(self.folder)

    def run(self, program, *arguments):
        done = subprocess.run(
            [self.programs / program, *arguments],
            cwd=self.folder,
            user=self._user,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -k {self.folder}"
        self.run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        """As in a crash: no checkpoint, so the next start has to recover."""
        if (self.folder / "data" / "postmaster.pid").exists():
            self.run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")

    def promote(self):
        self.run("pg_ctl", "promote", "-w", "-D", "data")

    def execute(self, *statements):
        """Return the last one's rows, if it has any."""
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            *_, last = map(connection.execute, statements)
            return last.fetchall() if last.description else None

    def configure(self, **settings):
        changes = (f"ALTER SYSTEM SET {name} = '{value}'" for name, value in settings.items())
        self.execute(*changes, "SELECT pg_reload_conf()")

    def url(self, name):
        return f"postgresql://nextarm:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self, options=""):
        name = next(self._names)
        self.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)


def copy_into(database_url, sqlite_file):
    """The same rows, in PostgreSQL's tables of the same version."""
    source, target, tables = (
        create_engine(f"sqlite:///{sqlite_file}"),
        Database(database_url),
        MetaData(),
    )
    tables.reflect(source)
    with source.connect() as old, target.exclusive() as new:
        version = tables.tables["alembic_version"]
        command.upgrade(alembic_config(new), old.scalar(version.select()))
        for table in set(tables.sorted_tables) - {version}:
            add = Table(table.name, MetaData(), autoload_with=new).insert()
            for rows in old.execute(table.select()).mappings().partitions(10_000):
                new.execute(add, rows)
        for name in {"sessions", "studies"} & tables.tables.keys():
            new.exec_driver_sql(f"SELECT setval('{name}_id_seq', max(id)) FROM {name}")
    source.dispose()
    target.close()
