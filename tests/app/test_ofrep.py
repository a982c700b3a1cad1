"""Sessions as feature flags, through the real OpenFeature providers."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext
from openfeature.exception import ErrorCode

from tests.app.sessions.driver import SessionDriver

FLAGS = "/ofrep/v1/evaluate/flags"


@pytest.fixture
def flags(server):
    api.set_provider(OFREPProvider(server.url))
    yield api.get_client()
    api.clear_providers()


def test_the_real_provider_and_next_agree_on_a_visitor(client, flags):
    session = SessionDriver(client, "flag").create(arms=["a", "b", "c"], seed=3)
    for number in range(12):
        unit = f"visitor-{number}"
        earlier = session.next(unit=unit) if number % 2 else None
        details = flags.get_string_details("flag", "fallback", EvaluationContext(unit, {"plan": 1}))
        decision = earlier or session.next(unit=unit)
        assert (details.value, details.variant, details.reason) == (*[decision["arm"]] * 2, "SPLIT")
        assert details.flag_metadata["decision"] == decision["decision"]
    assert session.report()["decisions"] == 12
    assert session.statuses({"unit": "visitor-0", "reward": 1}) == ["accepted"]


def test_the_provider_understands_each_failure(client, flags):
    SessionDriver(client, "failing").create(arms=["a", "b"])
    for name, context, code in [
        ("missing", EvaluationContext("u"), ErrorCode.FLAG_NOT_FOUND),
        ("failing", None, ErrorCode.TARGETING_KEY_MISSING),
        ("failing", EvaluationContext("u", {"eligible": ["z"]}), ErrorCode.INVALID_CONTEXT),
        ("failing", EvaluationContext("u" * 300), ErrorCode.INVALID_CONTEXT),
    ]:
        details = flags.get_string_details(name, "fallback", context)
        assert (details.value, details.error_code) == ("fallback", code)
    broken = client.post(f"{FLAGS}/failing", content="{")
    assert (broken.status_code, broken.json()["errorCode"]) == (400, "PARSE_ERROR")
    assert broken.json()["key"] == "failing"


def test_a_bulk_prefetch_makes_no_decision(client):
    session = SessionDriver(client, "prefetched").create(arms=["a", "b"])
    answer = client.post(FLAGS, json={"context": {"targetingKey": "u"}})
    assert (answer.status_code, answer.json()["errorCode"]) == (400, "GENERAL")
    assert session.report()["decisions"] == 0


PAYLOADS = {"boolean": True, "number": 2.5, "string": "blé", "object": {"steps": [1, 2]}}


def typed_flags(client, prefix):
    """One for each kind of payload, and one that nobody takes part in."""
    body = {"arms": ["only"], "attributes": {"country": "category"}}
    bodies = {kind: body | {"values": {"only": value}} for kind, value in PAYLOADS.items()}
    bodies["closed"] = bodies["boolean"] | {"traffic": 0}
    return [SessionDriver(client, f"{prefix}-{kind}").create(**b) for kind, b in bodies.items()]


def test_the_python_provider_gets_typed_values_and_sends_attributes(client, flags):
    sessions = typed_flags(client, "python")
    visitor = EvaluationContext("u", {"country": "fr", "plan": {"tier": 1}})
    getters = [flags.get_boolean_details, flags.get_float_details, flags.get_string_details]
    getters += [flags.get_object_details, flags.get_boolean_details]
    fallbacks = [False, 0.0, "", {}, False]
    details = [
        get(s.name, x, visitor) for get, s, x in zip(getters, sessions, fallbacks, strict=True)
    ]
    assert [each.value for each in details] == [*PAYLOADS.values(), True]
    assert [each.reason for each in details] == ["SPLIT"] * 4 + ["STATIC"]
    assert sessions[0].log()[0]["attribute_country"] == "fr" and sessions[-1].log() == []


@pytest.mark.parametrize(
    ("values", "kind", "default"),
    [([9.99, 12], "float", 0.0), ([10, 12], "integer", 0), ([None, "new"], "string", "mine")],
)
def test_a_visitor_sees_the_value_of_the_arm_that_is_logged(client, flags, values, kind, default):
    values = dict(zip("ab", values, strict=True))
    session = SessionDriver(client, f"price-{kind}").create(arms=["a", "b"], values=values)
    for arm, value in values.items():
        visitor = EvaluationContext(arm, {"eligible": [arm]})
        details = getattr(flags, f"get_{kind}_details")(session.name, default, visitor)
        assert (details.value, details.variant, details.error_code) == (value or default, arm, None)
    assert [row["arm"] for row in session.log()] == ["a", "b"]


def test_values_that_no_one_type_holds_are_refused_before_a_decision(client, flags):
    session = SessionDriver(client, "mixed").create(arms=["a", "b"], values={"a": 5, "b": "free"})
    details = flags.get_integer_details("mixed", 7, EvaluationContext("u"))
    assert (details.value, details.error_code, session.log()) == (7, ErrorCode.GENERAL, [])
    assert "numbers and text" in details.error_message
    session.call("DELETE", "/arms/b")
    assert flags.get_integer_value("mixed", 7, EvaluationContext("u")) == 5


def test_the_type_follows_the_active_arms(client, flags):
    session = SessionDriver(client, "retyped").create(arms=["a", "b"], values={"a": 10, "b": 12})
    visitor = EvaluationContext("u", {"eligible": ["a"]})
    assert flags.get_integer_value("retyped", 0, visitor) == 10
    session.call("PUT", "/arms/c", {"value": 12.5}, 201)
    assert flags.get_float_value("retyped", 0.0, visitor) == 10
    session.call("DELETE", "/arms/c")
    assert flags.get_integer_value("retyped", 0, visitor) == 10


@pytest.mark.parametrize("sign", [1, -1])
def test_an_integer_that_no_float_holds_is_refused_beside_floats(client, flags, sign):
    values = {"a": sign * 10**400, "b": 1.5, "c": 3}
    session = SessionDriver(client, f"vast{sign}").create(arms=list(values), values=values)
    details = flags.get_float_details(session.name, 7.0, EvaluationContext("u"))
    assert (details.value, details.error_code, session.log()) == (7, ErrorCode.GENERAL, [])
    session.call("DELETE", "/arms/a")
    assert flags.get_float_value(session.name, 7.0, EvaluationContext("u")) in (1.5, 3)


def test_properties_that_are_meant_for_other_flags_are_passed_over(client, flags):
    SessionDriver(client, "plain").create(arms=["a"])
    SessionDriver(client, "contextual").create(arms=["a"], context_size=2)
    for name, properties, value in [
        ("plain", {"context": "checkout", "eligible": True}, "a"),
        ("plain", {"context": [0.5, 1.0], "eligible": "yes"}, "a"),
        ("contextual", {"context": [0.5, 1.0], "eligible": False}, "a"),
        ("contextual", {"context": "checkout"}, "fallback"),
    ]:
        assert flags.get_string_value(name, "fallback", EvaluationContext("u", properties)) == value


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
@pytest.mark.slow
def test_the_javascript_provider_does_too(server, client, tmp_path):
    sessions = typed_flags(client, "node")
    folder = shutil.copytree(Path(__file__).with_name("openfeature_js"), tmp_path / "js")
    subprocess.run(["npm", "ci", "--no-audit", "--silent"], cwd=folder, check=True, timeout=240)
    command = ["node", "flags.js", server.url, *(session.name for session in sessions)]
    details = json.loads(subprocess.check_output(command, cwd=folder, timeout=60))
    assert [each["value"] for each in details] == [*PAYLOADS.values(), True]
    assert [each["reason"] for each in details] == ["SPLIT"] * 4 + ["STATIC"]
    assert sessions[0].log()[0]["attribute_country"] == "de"
