"""The database's primary changes, or a replica behind nginx dies, under traffic."""

import re
from contextlib import ExitStack

import httpx
import pytest

from tests.neighbours import NGINX, balanced, fail_over, replicated
from tests.server import Server
from tests.traffic import Traffic


@pytest.mark.usefixtures("postgres")  # which skips if there is none
@pytest.mark.parametrize("old_primary", ["dies", "read-only"])
def test_a_promoted_standby_behind_the_same_name_takes_over(tmp_path, old_primary):
    with (
        replicated() as (primary, standby, relay),
        Server(tmp_path, database_url=relay.new_database()) as server,
        server.client() as http,
    ):
        with Traffic([server.url], 4) as traffic:
            traffic.wait_for_progress()
            fail_over(primary, standby, relay, old_primary)
            traffic.wait_for_progress()
        assert traffic.retries and traffic.audit(http) == (0, 0)
        assert http.get("/healthz").status_code == 200


def served(replica):
    metrics = httpx.get(f"{replica.url}/metrics").text
    return float(re.search(r"^nextarm_decisions_served_total (.*)", metrics, re.MULTILINE)[1])


@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
def test_the_manuals_nginx_keeps_a_session_on_one_replica_until_that_dies(tmp_path, postgres):
    database_url = postgres.new_database()
    with ExitStack() as stack:
        replicas = [stack.enter_context(Server(tmp_path, database_url=database_url)) for _ in "12"]
        url = stack.enter_context(balanced(replicas, tmp_path))
        http, homes = stack.enter_context(httpx.Client(base_url=url)), set()
        for name in [f"test {number}é" for number in range(24)]:
            http.put(f"/v1/sessions/{name}", json={"arms": ["a", "b"]}).raise_for_status()
            before = [served(each) for each in replicas]
            http.post(f"/v1/sessions/{name}/next").raise_for_status()
            http.post(f"/v1/sessions/{name}/batch", json={"count": 2}).raise_for_status()
            flag = {"context": {"targetingKey": "u"}}
            http.post(f"/ofrep/v1/evaluate/flags/{name}", json=flag).raise_for_status()
            homes.add(tuple(served(each) - was for each, was in zip(replicas, before, strict=True)))
        assert homes == {(4, 0), (0, 4)}

        before = served(replicas[0])
        with Traffic([url], 4) as traffic:
            traffic.wait_for_progress()
            replicas[served(replicas[0]) == before].kill()
            traffic.wait_for_progress()
        assert traffic.audit(http) == (0, 0)
