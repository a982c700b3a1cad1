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
