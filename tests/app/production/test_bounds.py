"""What one request can make the server hold, write or send is bounded."""

import json
import socket
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest

from app.web.protocol import MOST_WAITING_ANSWERS
from bandit.arms import inputs
from bandit.errors import InvalidInput
from bandit.session.session import Session
from bandit.spec import SessionSpec
from tests.app.sessions.driver import SessionDriver
from tests.server import Server, wait_for

HEAVY = {"arms": ["a", "b"], "values": {"a": "a" * 65_000, "b": "b" * 65_000}}
IMPATIENT = (
    "import app.web.protocol as p; p.PERIOD_SECONDS = 0.5; from app.cli.main import run; run()"
)


def ask_without_reading(server, count, times=1):
    body = b'{"count": %d}' % count
    head = b"POST /v1/sessions/s/batch HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    client = socket.create_connection(("127.0.0.1", server.port), timeout=120)
    client.sendall((head % len(body) + body) * times)
    return client


def bytes_until_closed(client):
    count = 0
    with suppress(ConnectionResetError):
        while piece := client.recv(2**20):
            count += len(piece)
    return count


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit a running process")
def test_answers_of_650_mb_that_nobody_reads_fit_in_2_gb(tmp_path):
    with Server(tmp_path) as server, server.client() as http, ExitStack() as stack:
        process = psutil.Process(server.process.pid)
        process.rlimit(psutil.RLIMIT_AS, (2 * 10**9,) * 2)
        session = SessionDriver(http, "s").create(**HEAVY)
        before = process.memory_info().rss
        clients = [stack.enter_context(ask_without_reading(server, 10_000)) for _ in range(8)]
        assert [client.recv(12) for client in clients] == [b"HTTP/1.1 200"] * 8
        assert session.next()["decision"].startswith("80001-")
        assert process.memory_info().rss - before < 200e6
        found = session.batch(100)
        assert [each["value"] for each in found] == [each["arm"] * 65_000 for each in found]


def test_a_client_that_stops_reading_is_cut_off(tmp_path):
    with Server(tmp_path, ("-c", IMPATIENT, "serve")) as server, server.client() as http:
        session = SessionDriver(http, "s").create(**HEAVY)
        with ask_without_reading(server, 1000) as one, ask_without_reading(server, 3, 999) as many:
            wait_for(lambda: server.log.read_text().count("was cut off") == 2)
            assert bytes_until_closed(one) < 30e6 and bytes_until_closed(many) < 30e6
        assert session.next()["decision"]


def test_only_so_many_clients_may_keep_their_answers_waiting(tmp_path):
    with Server(tmp_path) as server, server.client() as http, ExitStack() as stack:
        SessionDriver(http, "s").create(**HEAVY)
        for _ in range(MOST_WAITING_ANSWERS + 3):
            assert stack.enter_context(ask_without_reading(server, 500)).recv(12) == b"HTTP/1.1 200"
        wait_for(lambda: server.log.read_text().count("was cut off") >= 3, 25)  # before any is due


@pytest.mark.parametrize("value", [2**64, -(2**63) - 1, 10**400, {"n": [2**200]}, "\0", 5e-324])
def test_any_value_that_is_accepted_is_stored_served_and_reported(http, request, value):
    name = f"value-{request.node.callspec.id[:40]}-{len(str(value))}".replace("\\", "")
    session = SessionDriver(http, name).create(arms=["a"], values={"a": value})
    session.call("PUT", "/arms/b", {"value": value}, 201)
    assert [session.next(eligible=[arm])["value"] for arm in "ab"] == [value] * 2
    assert session.batch(2)[1]["value"] == value
    assert session.per_arm("value") == {"a": value, "b": value}
    flag = http.post(f"/ofrep/v1/evaluate/flags/{name}", json={"context": {"targetingKey": "u"}})
    assert (flag.json()["value"], len(session.log())) == (value, 5)


def test_a_level_past_64_bits_is_served(client):
    session = SessionDriver(client, "long-level").create(factors={"n": [2**64, 2**70]})
    assert session.next()["settings"]["n"] in (2**64, 2**70)


def test_what_a_batch_stores_and_checks_is_bounded(client):
    names = [f"attribute {number}" for number in range(20)]
    body = {"arms": ["a", "b"], "attributes": dict.fromkeys(names, "category")}
    session = SessionDriver(client, "wordy").create(**body)
    for number in (10**256, 1e300):
        assert "256 characters" in session.refusal("/next", {"attributes": {names[0]: number}})
    wordy = {"attributes": dict.fromkeys(names, "x" * 256)}
    for size in ({"count": 10_000}, {"requests": [{}] * 10_000}):
        assert session.refusal("/batch", wordy | size).startswith("attributes: every decision")
    many = {"eligible": ["a"] * 10_000, "requests": [{}] * 10_000}
    assert session.refusal("/batch", many).startswith("eligible: a batch's requests may name")
    assert session.report()["decisions"] == 0
    assert len(session.batch(10_000, attributes=dict.fromkeys(names, "an ordinary one"))) == 10_000


def test_a_report_has_a_bounded_number_of_rows(client):
    factors = {name: list(range(10)) for name in "abcd"}
    metrics = {f"m{number}": {"type": "binary"} for number in range(20)}
    session = SessionDriver(client, "crowded")
    refused = session.refusal("", {"factors": factors, "metrics": metrics}, "PUT")
    assert refused.startswith("metrics: 10,000 active arms are too many for 20 metrics")
    session.create(arms=[[arm, 1] for arm in range(1500)], metrics=dict([*metrics.items()][:19]))
    assert session.refusal("", {"metrics": metrics}, "PATCH").startswith("metrics: 1,500 active")
    assert session.refusal("/arms/new", {"vector": [1, 2]}, "PUT").startswith("arms: 1,501 active")
    report = session.report()
    assert [len(part["arms"]) for part in (report, *report["metrics"].values())] == [1500] * 20
    session.call("DELETE", status=204)


def test_the_values_of_added_arms_are_bounded_together(monkeypatch):
    monkeypatch.setattr(inputs, "MOST_ADDED_VALUE_BYTES", 2**20)
    session = Session(SessionSpec(**HEAVY))
    with pytest.raises(InvalidInput, match="1 MiB of values in all"):
        for number in range(20):
            session.add_arm(str(number), value="x" * 65_000)
    assert len(session.experiment.arms) == len(session.experiment.payloads.values) == 2 + 16


def test_segments_of_many_pieces_arrive_whole(client):
    body = {"arms": list("abcde"), "attributes": {"town": "category", "x": "category"}}
    session = SessionDriver(client, "towns").create(**body, max_categories=1000)
    requests = [{"attributes": {"town": f'"{number}"'}} for number in range(600)]
    session.answer(session.call("POST", "/batch", {"requests": requests})["decisions"], bool)
    answer = client.get(f"{session.path}/segments")
    found = answer.json()["segments"]
    assert "content-length" not in answer.headers and list(found["x"]) == ["(missing)"]
    assert list(found["town"]) == [each["attributes"]["town"] for each in requests]
    assert {sum(arm["sum"] for arm in each["arms"]) for each in found["town"].values()} == {1}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("GET /v1/sessions/café HTTP/1.1", "%C3%A9"),
        ("GET /v1/sessions?after=café HTTP/1.1", "%C3%A9"),
        ("GET /healthz HTTP/9", "not valid HTTP: "),
    ],
)
def test_a_request_that_cannot_be_parsed_is_told_why(server, line, cause):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as client:
        client.sendall(f"{line}\r\nHost: localhost\r\n\r\n".encode())
        head, _, body = client.makefile("rb").read().partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 400") and b"application/problem+json" in head
    assert cause in json.loads(body)["detail"]
