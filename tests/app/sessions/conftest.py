import itertools

import pytest

from tests.app.sessions.driver import SessionDriver
from tests.server import Server

_numbers = itertools.count()


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def http(request, tmp_path_factory):
    """A client of a real server, on each kind of database: one suite covers both."""
    settings = {}
    if request.param == "postgresql":
        settings["database_url"] = request.getfixturevalue("postgres").new_database()
    with Server(tmp_path_factory.mktemp("sessions"), **settings) as server, server.client() as http:
        yield http


@pytest.fixture
def new_session(http):
    def create(arms=("a", "b"), **body):
        return SessionDriver(http, f"session-{next(_numbers)}").create(
            arms=arms, **{"seed": 1, **body}
        )

    return create
