"""Creating, changing, concluding and deleting sessions."""

import pytest

from tests.app.sessions.driver import SessionDriver


def test_put_is_safe_to_repeat_and_refuses_another_body(new_session):
    session = new_session()
    session.next()
    session.patch(reward={"window": 5}, policy={"floor": 0.3})
    assert session.call("PUT", "", {"seed": 1, "arms": ["a", "b"]})["decisions"] == 1
    session.call("PUT", "", {"seed": 1, "arms": ["a", "b"], "control": "a", "margin": 0.05})
    assert "another body" in session.refusal("", {"arms": ["a", "c"]}, "PUT", 409)
    new_session(policy={"type": "thompson"}).refusal(
        "", {"seed": 1, "arms": ["a", "b"]}, "PUT", 409
    )


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"control": "nobody"}, "control names 'nobody'"),
        ({"margin": 5}, "0.05 is 5%"),
        ({"reward": {"late": "ignore"}}, "reward.late cannot be changed"),
        ({"policy": {}}, "floor"),
        ({"policy": {"challenge": 0.5}}, "not an option of thompson"),
        ({"serve": "👩‍🍳 10\xa0%"}, "'👩‍🍳 10\xa0%'"),
    ],
)
def test_a_bad_change_is_refused_by_name(new_session, change, named):
    assert named in new_session(policy={"type": "thompson"}).refusal("", change, "PATCH")


def test_a_deleted_session_leaves_nothing_to_its_successor(new_session):
    session = new_session()
    old = session.next(unit="u")
    session.call("DELETE", status=204)
    for method, route in [("GET", ""), ("DELETE", ""), ("POST", "/next"), ("GET", "/decisions")]:
        assert session.name in session.refusal(route, None, method, 404)
    session.create(arms=["a", "b"], seed=1)
    assert session.statuses({"unit": "u", "reward": 1}) == ["unknown"]
    session.next()
    assert session.statuses({"decision": old["decision"], "reward": 1}) == ["unknown"]


def test_pages_hold_every_session_once(http, new_session):
    names = {new_session().name for _ in range(5)}
    seen, after = [], ""
    while after is not None:
        page = http.get("/v1/sessions", params={"limit": 2, "after": after}).json()
        seen += [session["name"] for session in page["sessions"]]
        after = page["next"]
    assert names <= set(seen)
    assert len(seen) == len(set(seen))


def test_plain_curl_needs_no_content_type_and_no_body(http, new_session):
    session = new_session()
    form = {"content-type": "application/x-www-form-urlencoded"}
    assert http.post(f"{session.path}/next", content='{"unit": "é"}', headers=form).is_success
    assert http.post(f"{session.path}/next").is_success
    assert [row["unit"] for row in session.log()] == ["é", ""]


def test_the_same_seed_serves_the_same_arms_however_often_the_report_is_read(new_session):
    def arms_served(peek):
        session, served = new_session(), []
        for _ in range(8):
            decisions = session.batch(5)
            session.answer(decisions, lambda arm: int(arm == "b"))
            served += [made["arm"] for made in decisions]
            if peek:
                session.report()
        return served

    assert arms_served(peek=True) == arms_served(peek=False)


def test_an_added_arm_is_explored_and_a_retired_one_keeps_its_history(new_session):
    session = new_session()
    first = session.batch(100)
    session.call("PUT", "/arms/c/1", status=201)
    session.call("PUT", "/arms/c/1")
    session.call("DELETE", "/arms/a")
    assert {made["arm"] for made in session.batch(200)} == {"b", "c/1"}
    session.answer(first, lambda arm: 1)
    assert session.per_arm("observed")["a"] == sum(made["arm"] == "a" for made in first)
    assert session.per_arm("active") == {"a": False, "b": True, "c/1": True}
    assert "nobody" in session.refusal("/arms/nobody", None, "DELETE", 404)


def test_concluding_gives_everyone_one_arm_until_it_is_resumed(new_session):
    session = new_session()
    units = [f"u{number}" for number in range(20)]
    assert {session.next(unit=unit)["arm"] for unit in units} == {"a", "b"}
    session.patch(serve="b")
    assert {session.next(unit=unit)["arm"] for unit in units} == {"b"}
    session.patch(reward={"window": 60})
    assert {made["arm"] for made in session.batch(50)} == {"b"}
    session.patch(serve=None)
    assert {made["arm"] for made in session.batch(50)} == {"a", "b"}


def test_a_refused_patch_changes_nothing(new_session):
    session = new_session()
    before = session.report()
    change = {"reward": {"window": 5}, "policy": {"floor": 0.5}, "control": "b", "serve": "nobody"}
    assert "nobody" in session.refusal("", change, "PATCH")
    session.next()
    after = session.report()
    assert all(after[part] == before[part] for part in ("reward", "policy", "control"))


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ('{"arms": []}', "arms"),
        ('{"arms": ["a", "a"]}', "arms"),
        ('{"arms": [[1, 2], [3]]}', "arms"),
        ('{"arms": [[0, 0], [0, 0]]}', "arms"),
        ('{"arms": [[1, NaN], [3, 4]]}', "arms[0][1]"),
        ('{"arms": ["a", "b"], "polcy": {}}', "polcy: unknown field"),
        ('{"arms": ["a", "b"], "policy": {"type": "ucb", "horizon": -1}}', "policy.horizon"),
        ('{"arms": ["a", "b"], "policy": {"type": "etc", "m": 5, "half_life": 9}}', "half_life"),
        ('{"arms": ["a", "b"], "reward": {"type": "bounded", "low": 0, "high": 5}}', "default"),
        ('{"arms": ["a", "b"', "not valid JSON"),
        ("[" * 5000, "not valid JSON"),
        ('{"arms": {"a": [1, 0], "a": [0, 1], "b": [1, 1]}}', "'a' appears twice"),
        ("", "body"),
    ],
)
def test_a_bad_session_is_refused_by_field_and_not_stored(http, body, named):
    answer = http.put("/v1/sessions/refused", content=body)
    assert answer.status_code == 422
    assert answer.headers["content-type"] == "application/problem+json"
    assert named in answer.json()["detail"]
    SessionDriver(http, "refused").call("GET", status=404)


@pytest.mark.parametrize(
    ("route", "body", "named"),
    [
        ("/next", {"unit": "u" * 257}, "unit"),
        ("/next", {"eligible": ["nobody"]}, "nobody"),
        ("/next", {"eligible": []}, "eligible"),
        ("/next", {"context": [1.0]}, "context"),
        ("/next?unit=u", {}, "query"),
        ("/batch", {"count": 10_001}, "count"),
        ("/observations", [{"arm": "a", "reward": 1}] * 10_001, "10000"),
    ],
)
def test_a_bad_request_makes_no_decision(new_session, route, body, named):
    session = new_session()
    assert named in session.refusal(route, body)
    assert session.report()["decisions"] == 0


def test_a_huge_body_is_refused_with_or_without_its_length(http, new_session):
    path = f"{new_session().path}/observations"
    assert http.post(path, content=b" " * 5 * 2**20).status_code == 413
    assert http.post(path, content=iter([b" " * 2**20] * 5)).status_code == 413
