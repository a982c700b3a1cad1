"""Clients that offer HTTP/2 get the same answers as those that do not."""

import asyncio
import json
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

import httpx
import pytest
from fastapi import APIRouter, FastAPI

from app.web import problems
from app.web.json_route import JsonRoute

OFFER = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
ASK = b'{"unit": "u", "eligible": ["c"]}'


def conversation(url, name):
    path = f"{url}/v1/sessions/{name}"
    return [
        ("PUT", path, '{"arms": ["a", "b", "c"], "seed": 1}'),
        ("POST", f"{path}/next", ASK.decode()),
        ("POST", f"{path}/next", '{"unit": "u"}'),
        ("POST", f"{path}/observations", '{"unit": "u", "reward": 1}'),
        ("POST", f"{path}/observations", '{"unit": "u", "reward": 7}'),
        ("POST", f"{url}/v1/designs", '{"arms": [[1, -1], [1, 0], [1, 1]], "criterion": "Z"}'),
    ]


def comparable(printed, name):
    return re.sub(r"-[0-9a-f]{8}\b", "", printed.replace(name, "NAME")).splitlines()


def by_curl(url, name, *options):
    command = ["curl", "-sS", "-w", " %{http_code}\n", *options]
    printed = "".join(
        subprocess.check_output([*command, "-X", method, path, "-d", body], text=True)
        for method, path, body in conversation(url, name)
    )
    return comparable(printed, name)


def test_curl_with_http2(server):
    plain = by_curl(server.url, "plain-curl")
    assert [line[-3:] for line in plain] == ["201", "200", "200", "200", "422", "422"]
    assert by_curl(server.url, "offering-curl", "--http2") == plain


@pytest.mark.skipif(not shutil.which("javac"), reason="Java is not installed (no javac found)")
def test_javas_own_client(server):
    arguments = [part for request in conversation(server.url, "from-java") for part in request]
    command = ["java", Path(__file__).with_name("Client.java"), *arguments]
    printed = subprocess.check_output(command, text=True)
    assert comparable(printed, "from-java") == by_curl(server.url, "beside-java")


def answers_to(server, *pieces):
    """Send these pieces, and return all that the server sends until it closes the connection."""
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        for piece in pieces:
            connection.sendall(piece)
            time.sleep(0.02)
        return b"".join(iter(lambda: connection.recv(65536), b""))


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("piece", [37, 10_000])
def test_bodies_are_read_however_the_bytes_arrive(server, client, chunked, piece):
    client.put("/v1/sessions/offered", json={"arms": ["a", "b", "c"]})
    head = b"POST /v1/sessions/offered/next HTTP/1.1\r\nHost: localhost\r\n" + OFFER
    rest = (
        b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n"
        if chunked
        else b"Content-Length: %d\r\n\r\n%s"
    ) % (len(ASK), ASK)
    sent = (head + rest) * 2 + head + b"Connection: close\r\n" + rest
    received = answers_to(server, *(sent[at : at + piece] for at in range(0, len(sent), piece)))
    decisions = [json.loads(body) for body in re.findall(rb"\{.*?\}", received)]
    assert decisions == [client.post("/v1/sessions/offered/next", json={"unit": "u"}).json()] * 3
    assert decisions[0]["arm"] == "c"


def test_a_tunnel_is_refused(server):
    request = b"CONNECT localhost:%d HTTP/1.1\r\nHost: localhost\r\n\r\n" % server.port
    assert answers_to(server, request).startswith(b"HTTP/1.1 400")


def test_a_body_that_was_declared_and_not_delivered_is_refused():
    app, router = FastAPI(), APIRouter(route_class=JsonRoute)
    router.post("/")(lambda: None)
    app.include_router(router)
    problems.install(app)
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
    answer = asyncio.run(client.post("/", headers={"content-length": "20"}))
    assert (answer.status_code, answer.json()["detail"]) == (
        422,
        "body: only 0 of its 20 bytes arrived.",
    )


def test_a_client_that_waits_to_be_asked_for_its_body_is_asked(server):
    head = b"POST /v1/sessions/absent/next HTTP/1.1\r\nHost: localhost\r\n" + OFFER
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(head + b"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(b"{}")
        assert connection.recv(100).startswith(b"HTTP/1.1 404")


def test_a_url_past_the_limit_is_refused_for_its_length(server):
    request = b"GET /healthz?%s HTTP/1.1\r\nHost: localhost\r\n\r\n" % (b"a" * 66_000)
    assert answers_to(server, request).endswith(b'may take 65536 bytes."}')
