"""API keys, and the checks of host and origin on a server that has none."""

import socket
import subprocess
import sys

import pytest

from tests.server import Server, clean_environment

ADMIN, CLIENT = "admin-key-4410", "client-key-9027"
NEXT = "/v1/sessions/s/next"


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("keyed"), admin_key=ADMIN, client_key=CLIENT) as server:
        with server.client(headers={"x-api-key": ADMIN}) as http:
            http.put("/v1/sessions/s", json={"arms": ["a", "b"]}).raise_for_status()
        yield server


def test_every_route_needs_a_key_and_the_client_key_opens_only_traffic(keyed):
    with keyed.client() as http:
        open_to_all, open_to_clients = set(), set()
        for path, methods in http.get("/openapi.json").json()["paths"].items():
            for method in methods:
                url = path.format(name="s", arm="next", unit="next")
                if http.request(method, url).status_code != 401:
                    open_to_all.add(path)
                elif http.request(method, url, headers={"x-api-key": CLIENT}).status_code != 403:
                    open_to_clients.add(path.rsplit("/", 1)[1])
    assert open_to_all == {"/healthz"}
    assert open_to_clients == {"next", "batch", "observations", "{name}"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"authorization": f"Bearer {ADMIN}"}, 200),
        ({"authorization": f"bearer {CLIENT}", "host": "bandits.example"}, 200),
        ({"x-api-key": CLIENT}, 200),
        ({"authorization": f"Basic {ADMIN}"}, 401),
        ({"authorization": "Bearer"}, 401),
        ({"x-api-key": ADMIN[:-1]}, 401),
        ({"x-api-key": "é".encode()}, 401),
    ],
)
def test_ways_to_send_a_key(keyed, headers, status):
    with keyed.client() as http:
        answer = http.post(NEXT, headers=headers)
    assert answer.status_code == status
    assert ("www-authenticate" in answer.headers) == (status == 401)


def test_the_log_names_a_failed_request_but_no_key(keyed):
    with keyed.client() as http:
        http.get(f"/v1/sessions/absent?key={CLIENT}", headers={"x-api-key": ADMIN})
        http.get("/metrics", headers={"x-api-key": CLIENT})
    log = keyed.log.read_text()
    assert "GET '/v1/sessions/absent' answered 422" in log
    assert "The client key may only" in log
    assert ADMIN not in log
    assert CLIENT not in log


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://localhost:1", "host": "localhost:2"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 403),
        ({"host": "other.example"}, 403),
        ({"host": "localhost.other.example"}, 403),
        ({"host": "[::1]:8000"}, 200),
        (
            {
                "origin": "http://localhost:2",
                "host": "localhost:2",
                "sec-fetch-site": "same-origin",
            },
            200,
        ),
    ],
)
def test_without_keys_other_sites_are_refused(client, headers, status):
    assert client.get("/v1/sessions", headers=headers).status_code == status


def test_a_link_from_another_site_opens_the_docs(client):
    link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert client.get("/docs", headers=link).status_code == 200


@pytest.mark.parametrize(
    ("host", "settings", "advice"),
    [
        ("0.0.0.0", {}, "NEXTARM_ADMIN_KEY"),
        ("0.0.0.0", {"admin_key": " "}, "NEXTARM_ADMIN_KEY"),
        ("127.0.0.1", {"admin_key": "s3cret", "client_key": "s3cret"}, "must differ"),
        ("127.0.0.1", {"database_url": "postgresql://u:p@s3cret@127.0.0.1/db"}, "%40"),
        ("127.0.0.1", {"database_url": "mysql://u:s3cret@127.0.0.1/db"}, "sqlite:///FILE"),
    ],
)
def test_unsafe_settings_stop_the_start_with_one_line(tmp_path, host, settings, advice):
    quick = {"preload": False} if settings else {}  # one case shows that preloading adds no line
    done = subprocess.run(
        [sys.executable, "-m", "app", "serve", "--host", host, "--port", "0"],
        env=clean_environment(**{"database_url": f"sqlite:///{tmp_path}/db", **quick, **settings}),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert advice in line
    assert "s3cret" not in line


def test_metrics_have_no_label_that_a_client_chose(client):
    client.post("/v1/sessions/chosen-name/next")
    client.request("CHOSEN", "/chosen-path")
    metrics = client.get("/metrics").text
    assert 'method="POST",route="/v1/sessions/{name}/next",status="404"' in metrics
    assert "chosen" not in metrics.lower()


def test_endless_headers_are_cut_off(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX: ".ljust(2**16 + 1, b"a"))
        assert connection.recv(100).startswith(b"HTTP/1.1 400")
