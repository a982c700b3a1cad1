"""The OpenAPI document is complete, its examples work, and the server keeps to it."""

import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.server import Server

CONFIG = Path(__file__).with_name("schemathesis.toml")


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("openapi")) as server:
        yield server


def operations(http):
    for path, methods in http.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            yield method, path, operation


def json_examples(operation):
    if "requestBody" not in operation:
        return [None]
    if (content := operation["requestBody"]["content"].get("application/json")) is None:
        return []
    named = [example["value"] for example in content.get("examples", {}).values()]
    return named or content["schema"].get("examples") or [content["example"]]


def test_every_route_has_a_summary_and_typed_answers(client):
    for _, path, operation in operations(client):
        assert " " in operation["summary"], path
        for status, answer in operation["responses"].items():
            assert status == "204" or all(
                content["schema"] for content in answer["content"].values()
            ), (path, status)
        assert "application/problem+json" in operation["responses"]["422"]["content"], path


def test_every_example_works(own_server):
    with own_server.client() as http:
        tags = [tag["name"] for tag in http.get("/openapi.json").json()["tags"]]

        def page_order_with_deletes_last(found):
            method, path, operation = found
            if method == "delete":
                return len(tags), -len(path)
            return tags.index(operation["tags"][0]), 0

        for method, path, operation in sorted(operations(http), key=page_order_with_deletes_last):
            names = {
                parameter["name"]: next(iter(parameter["examples"].values()))["value"]
                for parameter in operation.get("parameters", [])
                if parameter["in"] == "path"
            }
            query = {
                parameter["name"]: parameter["schema"]["examples"][0]
                for parameter in operation.get("parameters", [])
                if parameter["in"] == "query" and parameter.get("required")
            }
            for body in json_examples(operation):
                answer = http.request(method, path.format(**names), params=query, json=body)
                assert answer.is_success, (method, path, answer.text)


def test_schemathesis_finds_no_fault(own_server, tmp_path):
    httpx.put(f"{own_server.url}/v1/sessions/fuzzed", json={"arms": ["a", "b"]}).raise_for_status()
    study = {"factors": {"a": [1, 2, 3]}, "budget": 6}
    httpx.put(f"{own_server.url}/v1/studies/fuzzed", json=study, timeout=60).raise_for_status()
    command = [Path(sys.executable).with_name("schemathesis"), "--config-file", CONFIG, "run"]
    done = subprocess.run(
        [
            *command,
            f"{own_server.url}/openapi.json",
            "--phases=fuzzing",
            "--max-examples=15",
            "--seed=1",
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in own_server.log.read_text()
