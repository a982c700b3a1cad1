"""The writer and the schema, on both databases."""

import asyncio
import json
import threading
from contextlib import ExitStack

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import func, select

from app.errors import CannotStart, Unavailable
from app.sessions.planning import Planner
from app.sessions.reports import Reports
from app.sessions.service import Sessions
from app.sessions.traffic import Traffic
from app.sessions.upkeep import sweep_for_ever
from app.store import writer
from app.store.database import Database
from app.store.log import TransactionLogs
from app.store.operation import Operation
from app.store.store import Store
from app.store.tables import metadata
from bandit.session.intake import Mentions
from bandit.session.observation import Observation
from bandit.session.session import Ask
from bandit.spec import SessionSpec

BODY = {"arms": ["a", "b"]}
WIDE = {"arms": ["a", *map(str, range(40))]}

pytestmark = pytest.mark.anyio


@pytest.fixture
async def store(database_url):
    store = Store(database_url)
    await Sessions(store).create("s", SessionSpec(**BODY), BODY)
    yield store
    await store.close()


@pytest.fixture
def traffic(store):
    return Traffic(store, Planner(store))


async def report(store):
    return json.loads((await Reports(store, None).report("s")).body)


async def test_a_faulty_request_leaves_no_trace_and_spares_its_neighbours(store, traffic):
    def faulty(locked):
        locked.session.ask(locked.now, count=50)
        raise ZeroDivisionError

    async def submit_faulty():
        return await store.writer.submit(Operation("s", faulty))

    group = [traffic.decide("s", [Ask()]) for _ in range(6)]
    group.insert(3, submit_faulty())
    outcomes = await asyncio.gather(*group, return_exceptions=True)
    assert isinstance(outcomes.pop(3), ZeroDivisionError)
    assert [made["decision"][0] for (made,) in outcomes] == list("123456")
    assert sum(arm["pulls"] for arm in (await report(store))["arms"]) == 6


async def test_a_full_queue_sheds_load_and_keeps_what_it_took(store, traffic):
    asked = [traffic.decide("s", [Ask()]) for _ in range(writer.MAX_WAITING_REQUESTS + 10)]
    outcomes = await asyncio.gather(*asked, return_exceptions=True)
    assert sum(isinstance(outcome, Unavailable) for outcome in outcomes) == 10
    assert (await report(store))["decisions"] == writer.MAX_WAITING_REQUESTS


async def test_batches_that_fill_the_queue_do_not_shut_out_a_page_view(traffic, monkeypatch):
    monkeypatch.setattr(writer, "MAX_WAITING_SIZE", 1000)
    asked = [traffic.decide("s", [Ask(count)]) for count in (500, 500, 500, 1)]
    outcomes = await asyncio.gather(*asked, return_exceptions=True)
    assert [isinstance(outcome, Unavailable) for outcome in outcomes] == [False, False, True, False]


async def test_a_database_that_hangs_does_not_hang_requests(store, traffic, monkeypatch):
    release = threading.Event()
    with ExitStack() as stack, monkeypatch.context() as patch:
        stack.callback(release.set)
        patch.setattr(store.writer.fast, "timeout_seconds", 0.05)
        with pytest.raises(Unavailable):
            await store.writer.submit(Operation("s", lambda _: release.wait()))
        with pytest.raises(Unavailable):
            await traffic.decide("s", [Ask()])
    assert (await traffic.decide("s", [Ask()]))[0]["decision"].startswith("1-")


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
async def test_a_log_with_no_statistics_is_not_read_whole(store, traffic):
    units = [f"visitor-{number}" for number in range(2000)]
    await traffic.decide("s", [Ask(unit=unit) for unit in units])

    def look_up(connection):
        scanned = "SELECT seq_tup_read FROM pg_stat_xact_user_tables WHERE relname = 'decisions'"
        before, logs = (
            connection.exec_driver_sql(scanned).scalar(),
            TransactionLogs(connection, True),
        )
        logs.fetch([(logs.open(1), Mentions(units=units[::10]))])
        found = [decision.number for decision in logs.of(1).latest.values()]
        return found, connection.exec_driver_sql(scanned).scalar() - before

    assert await store.read(look_up) == (list(range(1, 2001, 10)), 0)


async def test_a_deleted_session_is_cleared_away_and_no_other(store, traffic):
    def row_counts(connection):
        count = select(func.count())
        return [connection.scalar(count.select_from(table)) for table in metadata.sorted_tables]

    async def fill(name, count):
        await traffic.decide(name, [Ask(count)])
        await traffic.observe(name, [Observation(arm="a", reward=1, outside=True, id="x")])

    await fill("s", 3)
    before = await store.read(row_counts)
    await Sessions(store).create("doomed", SessionSpec(**WIDE), WIDE)
    await fill("doomed", 6000)
    await Sessions(store).delete("doomed")
    sweeper = asyncio.create_task(sweep_for_ever(store))
    for _ in range(600):
        await asyncio.sleep(0.05)
        if await store.read(row_counts) == before:
            break
    sweeper.cancel()
    assert await store.read(row_counts) == before


async def test_the_migrations_build_the_tables_that_the_code_expects(store):
    def differences(connection):
        return compare_metadata(MigrationContext.configure(connection), metadata)

    assert await store.read(differences) == []


@pytest.mark.parametrize(
    ("table", "cause"), [("alembic_version", "newer nextarm"), ("sessions", "another program")]
)
def test_a_database_that_is_not_ours_is_refused_untouched(database_url, tmp_path, table, cause):
    database = Database(database_url)
    with database.write() as connection:
        connection.exec_driver_sql(f"CREATE TABLE {table} (version_num TEXT)")
        connection.exec_driver_sql(f"INSERT INTO {table} VALUES ('9999')")
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(CannotStart, match=cause):
        Store(database_url)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files
    with database.read() as connection:
        assert connection.dialect.get_table_names(connection) == [table]
    database.close()
