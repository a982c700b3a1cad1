import gc
import os

# Before NumPy loads: threads make BLAS slower on matrices this small.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest

import app.quick_start  # noqa: F401
from solvers.design.exact import kernels
from tests.postgres import DATABASES, Postgres, find_programs
from tests.server import Server

Server.forks = True


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="run the slow tests too")
    parser.addoption("--no-skips", action="store_true", help="fail the run if a test is skipped")


def runs_slow_tests(config):
    return any(map(config.getoption, ["slow", "file_or_dir", "keyword", "markexpr"]))


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart():
    # Once and before the workers start, or each server would compile while a test waits for it.
    if not kernels.is_compiled():
        kernels.load()


def pytest_report_header(config):
    return [] if runs_slow_tests(config) else ["The slow tests are left out; --slow runs them too."]


def pytest_xdist_auto_num_workers(config):
    # The slow tests often wait for servers, so two processes more keep the cores busy.
    return os.cpu_count() + 2 if config.getoption("slow") else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        needs_a_program = {"browser", "postgres"} & set(item.fixturenames)
        if needs_a_program or item.path.parent.name == "production":
            item.add_marker("slow")
    if not runs_slow_tests(config):
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_collection_finish():
    gc.freeze()  # the libraries and the tests, which every full collection would walk again


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    # A missing program can be installed, and a missing right cannot.
    skipped = [each for each in skipped or () if "no right to" not in each.longrepr[2]]
    if skipped and session.config.getoption("--no-skips"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def postgres():
    if not find_programs():
        pytest.skip("PostgreSQL is not installed (no initdb found)")
    with Postgres() as running:
        yield running


@pytest.fixture(params=DATABASES)
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/nextarm.db"
    return request.getfixturevalue("postgres").new_database()
