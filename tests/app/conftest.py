import pytest

from tests.postgres import DATABASES
from tests.server import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One real server for all the tests that leave it running."""
    with Server(tmp_path_factory.mktemp("server"), preload=True) as running:
        yield running


@pytest.fixture
def client(server):
    with server.client() as http:
        yield http


@pytest.fixture(scope="session", params=DATABASES)
def http(request, tmp_path_factory):
    """A client of a real server, on each kind of database: one suite covers both."""
    settings = {}
    if request.param == "postgresql":
        settings["database_url"] = request.getfixturevalue("postgres").new_database()
    with Server(tmp_path_factory.mktemp("stored"), **settings) as server, server.client() as http:
        yield http


@pytest.fixture
def anyio_backend():
    return "asyncio"
