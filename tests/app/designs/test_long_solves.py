"""What happens to real server processes under long solves and large uploads."""

import http.client
import sys
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest

from tests.app.designs.support import NPY, QUADRATIC, answer, d_efficiency, npy, refusal
from tests.app.worker_jobs import has_ended
from tests.server import Server, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

# CVXPY takes minutes over this pool.
POOL = np.random.default_rng(0).normal(size=(4000, 60))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    running = Server(tmp_path_factory.mktemp("solves"), workers=2, queue=1, preload=True)
    running.environment["TMPDIR"] = str(tmp_path_factory.mktemp("uploads"))
    with running:
        yield running


@pytest.fixture(autouse=True)
def no_solve_left_over(server):
    """A worker that the last test had killed takes a moment to let go of its upload."""
    wait_for(lambda: not solving(server))


def connect(server):
    return closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=120))


def send_long_solve(connection):
    connection.request("POST", "/v1/designs?solver=cvxpy&time_limit=600", npy(POOL), NPY)


def uploads_of(process):
    try:
        paths = [str(link.readlink()) for link in Path(f"/proc/{process.pid}/fd").iterdir()]
    except FileNotFoundError:  # it closed a file, or ended, while we looked
        return uploads_of(process) if psutil.pid_exists(process.pid) else []
    return [path for path in paths if path.endswith("(deleted)")]


def solving(server):
    """The workers that hold an upload."""
    return list(filter(uploads_of, psutil.Process(server.process.pid).children(recursive=True)))


def solves_a_small_pool(client):
    return client.post("/v1/designs", json={"arms": QUADRATIC}).status_code == 200


@pytest.mark.slow
def test_a_time_limit_in_the_middle_of_cvxpy_gives_a_design_with_a_true_bound(client):
    url = "/v1/designs?solver=cvxpy&time_limit=0.5&budget=500"
    found = answer(client.post(url, content=npy(POOL), headers=NPY))
    assert found["status"] == "time_limit"
    assert 0 < found["efficiency"] <= d_efficiency(POOL, found) + 1e-9 < 1
    assert found["allocation"]["total"] >= 500


def test_a_long_solve_blocks_nothing_and_ends_when_its_client_hangs_up(server, client):
    with connect(server) as connection:
        send_long_solve(connection)
        (worker,) = wait_for(lambda: solving(server))
        assert solves_a_small_pool(client)
        assert client.get("/healthz").status_code == 200
        assert worker.is_running()
    wait_for(lambda: not worker.is_running())
    wait_for(lambda: not uploads_of(server.process))


def test_a_crash_fails_only_its_own_request(server, client):
    with connect(server) as first, connect(server) as second:
        send_long_solve(first)
        (victim,) = wait_for(lambda: solving(server))
        send_long_solve(second)
        wait_for(lambda: len(solving(server)) == 2)
        victim.kill()
        response = first.getresponse()
        assert (response.status, response.headers["content-type"]) == (
            503,
            "application/problem+json",
        )
        assert solves_a_small_pool(client)
        assert len(solving(server)) == 1
    wait_for(lambda: not solving(server))


def test_a_full_queue_says_to_retry(server, client):
    with connect(server) as first, connect(server) as second, connect(server) as third:
        for connection in (first, second, third):
            send_long_solve(connection)
        wait_for(lambda: len(solving(server)) == 2 and len(uploads_of(server.process)) == 3)

        def turned_away():
            try:
                return client.post("/v1/designs", json={"arms": QUADRATIC}, timeout=1)
            except httpx.TimeoutException:  # it took the last place in the queue
                return None

        response = wait_for(turned_away)
        assert "queue is full" in refusal(response, 503)
        assert response.headers["retry-after"]
    wait_for(lambda: solves_a_small_pool(client) and not solving(server))


def test_a_body_past_the_limit_is_refused_before_it_is_sent(server):
    with connect(server) as connection:
        connection.request("POST", "/v1/designs", headers=NPY | {"content-length": str(2**31)})
        assert connection.getresponse().status == 413


def test_a_broken_upload_leaves_no_file(server):
    with connect(server) as connection:
        headers = NPY | {"content-length": str(2**24)}
        connection.request("POST", "/v1/designs", bytes(2**22), headers)
        wait_for(lambda: uploads_of(server.process))
    wait_for(lambda: not uploads_of(server.process))
    assert not any(path.is_file() for path in Path(server.environment["TMPDIR"]).rglob("*"))


@pytest.mark.slow
def test_no_worker_outlives_a_killed_server(tmp_path):
    server = Server(tmp_path, preload=True)
    server.environment["TMPDIR"] = str(tmp_path)
    with server, connect(server) as connection:
        send_long_solve(connection)
        wait_for(lambda: solving(server))
        family = psutil.Process(server.process.pid).children(recursive=True)
        server.kill()
        wait_for(lambda: all(has_ended(process.pid) for process in family))


@pytest.mark.slow
def test_with_no_design_by_twice_the_limit_the_answer_says_so(client):
    """Parsing this body alone takes several times the two seconds that any limit allows."""
    body = b'{"time_limit": 0.01, "arms": [' + b",".join([b"[1.5,2.5,3,4,5,6]"] * 4_000_000) + b"]}"
    response = client.post("/v1/designs", content=body)
    assert "time_limit: 0.01 seconds were too few" in refusal(response, 503)
