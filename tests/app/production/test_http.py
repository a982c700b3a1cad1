"""What RFC 9110 asks for, and bodies that are refused before they are parsed."""

import gzip

import pytest

from app.formats import json_text

DESIGN = {"arms": [[1, 0], [0, 1]], "budget": 2}


@pytest.mark.parametrize(
    "route", ["POST designs", "PUT sessions/s", "PATCH sessions/s", "POST sessions/s/next"]
)
def test_a_compressed_body_is_told_what_to_send(client, route):
    method, path = route.split()
    headers = {"content-encoding": "gzip"}
    answer = client.request(method, f"/v1/{path}", content=gzip.compress(b"{}"), headers=headers)
    assert (answer.status_code, answer.headers["accept-encoding"]) == (415, "identity")
    assert answer.json()["detail"].startswith("content-encoding:")


@pytest.mark.parametrize(
    ("accept", "chosen"),
    [
        ("text/csv;q=0.5, */*", "application/json"),
        ("text/csv, */*", "text/csv"),
        ("text/*", "text/csv"),
        ("application/*;q=0.2, */*;q=0.3", "text/csv"),
        ("text/csv;q=0", "application/json"),
        ("text/html", "application/json"),
    ],
)
def test_the_most_specific_range_gives_a_format_its_quality(client, accept, chosen):
    answer = client.post("/v1/designs", json=DESIGN, headers={"accept": accept})
    assert answer.headers["content-type"].startswith(chosen)


@pytest.mark.parametrize(
    ("path", "allowed"),
    [
        ("/v1/sessions/s", "GET, PUT, PATCH, DELETE"),
        ("/v1/sessions/s/next", "POST"),
        ("/v1/studies/s/runs", "GET, POST"),
        ("/static/icon.svg", "GET, HEAD"),
    ],
)
def test_a_405_lists_every_method(client, path, allowed):
    answer = client.options(path)
    assert (answer.status_code, answer.headers["allow"]) == (405, allowed)


def test_too_many_named_vectors_are_refused_by_their_count(client):
    def refusal(count):
        arms = ",".join(f'"{arm}":[true]' for arm in range(count))
        answer = client.put("/v1/sessions/many", content=f'{{"arms":{{{arms}}}}}')
        return answer.status_code, answer.json()["detail"]

    assert refusal(10_001) == (422, "arms: it may name 10,000 arms, not 10,001.")
    assert refusal(300_000) == (413, "body: it may have 500,000 lists, objects and keys.")


def test_the_fullest_batch_is_within_the_counts():
    attributes = ",".join(f'"{n}":1' for n in range(20))
    request = f'{{"unit":"u","eligible":["a"],"context":[0],"attributes":{{{attributes}}}}}'
    content = f'{{"requests":[{",".join([request] * 10_000)}]}}'.encode()
    json_text.check_count(content, "body")
    assert len(json_text.parse_json(content, "body")["requests"]) == 10_000
