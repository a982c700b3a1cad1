"""When a reward is counted, and which decision it counts for."""

from concurrent.futures import ThreadPoolExecutor

import pytest

REAL = {"type": "real", "sigma": 1}


def reward(decision, value):
    return {"decision": decision["decision"], "reward": value}


def test_a_reward_waits_for_the_decisions_before_it_and_the_report_says_so(new_session):
    session = new_session()
    first, second = session.batch(2)
    answer = session.observe(reward(second, 1))
    assert answer["results"] == [{"status": "accepted", "counted": False}]
    assert answer["waiting_on"]["decision"] == first["decision"]
    report = session.report()
    assert (report["pending"], report["waiting_on"]) == (2, answer["waiting_on"])
    assert first["decision"] in report["counting"]
    assert session.observe(reward(first, 0)) == {
        "results": [{"status": "accepted", "counted": True}],
        "waiting_on": None,
    }
    assert sum(session.per_arm("observed").values()) == 2


def test_each_observation_gets_its_own_status(new_session):
    session = new_session()
    one, two = session.batch(2)
    cancel = {"decision": two["decision"], "cancel": True}
    assert (
        session.statuses(
            *(reward(one, 1), reward(one, 1), reward(one, 0), cancel, cancel, reward(two, 1)),
            *({"decision": "7-00000000", "reward": 1}, {"decision": "x", "reward": 1}),
            {"unit": "nobody", "reward": 1},
        )
        == ["accepted", "duplicate", "conflict"] * 2 + ["unknown"] * 3
    )
    report = session.report()
    assert (report["pending"], report["left_out"]) == (0, 1)
    assert sum(arm["observed"] for arm in report["arms"]) == 1


def test_a_late_reward_or_cancel_replaces_the_default(new_session):
    session = new_session(arms=["a", "b"])
    one, two, *_ = session.batch(5, eligible=["a"])
    session.end_windows()
    cancel = {"decision": two["decision"], "cancel": True}
    assert session.statuses(reward(one, 1), reward(one, 1), cancel) == ["late", "duplicate", "late"]
    assert (session.per_arm("observed")["a"], session.per_arm("mean")["a"]) == (4, 0.25)
    assert [row["status"] for row in session.log()] == ["late", "cancelled"] + ["defaulted"] * 3


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        ({"arm": "a", "reward": 2}, "reward"),
        ({"arm": "nobody", "reward": 1}, "nobody"),
        ({"unit": "u", "reward": None}, "reward"),
        ({"unit": "u", "arm": "a", "reward": 1}, "exactly one"),
        ({"unit": "u", "reward": 1, "cancel": True}, "cancel"),
        ({"unit": "u", "count": 5, "sum": 1}, "count"),
        ({"arm": "a", "count": 5, "sum": 6, "outside": True}, "sum"),
        ({"arm": "a", "count": 5, "sum": 1}, "outside"),
        ({"unit": "u", "rewrd": 1}, "rewrd"),
    ],
)
def test_one_bad_item_refuses_the_whole_list(new_session, bad, named):
    session = new_session()
    good = reward(session.next(unit="u"), 1)
    detail = session.refusal("/observations", [good, bad])
    assert named in detail
    assert "[1]" in detail
    assert session.statuses(good) == ["accepted"]


def test_an_arm_answers_its_oldest_open_decisions_and_then_stands_for_outside_pulls(new_session):
    session = new_session(reward=REAL)
    first, *_ = session.batch(3, eligible=["a"])
    items = [reward(first, 10.0)] + [{"arm": "a", "reward": value} for value in (1.0, 2.0, 7.0)]
    assert session.statuses(*items) == ["accepted"] * 4
    assert [row["reward"] for row in session.log()] == ["10.0", "1.0", "2.0"]
    assert (session.per_arm("observed")["a"], session.per_arm("mean")["a"]) == (4, 5)


def test_a_click_by_arm_is_refused_when_it_could_be_any_of_several(new_session):
    session = new_session()
    session.next(eligible=["a"])
    assert session.observe({"arm": "a", "reward": 1})["waiting_on"] is None
    session.batch(2, eligible=["a"])
    assert "`decision` or the `unit`" in session.refusal("/observations", {"arm": "a", "reward": 1})


def test_an_id_makes_totals_safe_to_retry(new_session):
    session = new_session()
    totals = {"arm": "a", "count": 900, "sum": 31, "id": "monday"}
    assert session.statuses(totals, totals) == ["accepted", "duplicate"]
    session.next()
    assert session.statuses(totals, {**totals, "sum": 32}) == ["duplicate", "conflict"]
    assert session.statuses({**totals, "arm": "b", "outside": True}) == ["accepted"]
    assert session.per_arm("observed") == {"a": 900, "b": 900}


def test_a_number_is_the_same_unit_as_its_text(new_session):
    session = new_session()
    assert session.next(unit=123) == session.next(unit="123")
    assert session.statuses({"unit": 123, "reward": 1, "id": 1001}) == ["accepted"]
    assert "unit" in session.refusal("/next", {"unit": True})


def test_a_cancelled_unit_that_comes_back_and_buys_is_counted(new_session):
    session = new_session()
    first, cancel = session.next(unit="u"), {"unit": "u", "cancel": True}
    assert session.statuses(cancel, cancel) == ["accepted", "duplicate"]
    assert session.next(unit="u") == first
    assert session.statuses({"unit": "u", "reward": 1}) == ["accepted"]
    assert (session.per_arm("sum")[first["arm"]], session.report()["left_out"]) == (1, 0)
    assert [row["status"] for row in session.log()] == ["observed"]


def test_a_reward_that_is_ignored_shows_in_the_log_alone(new_session):
    session = new_session(reward={"late": "ignore"})
    session.next(unit="u", eligible=["a"])
    session.end_windows()
    click = {"unit": "u", "reward": 1, "id": "click"}
    assert session.observe([click, click])["results"] == [
        {"status": status, "counted": False} for status in ("late", "duplicate")
    ]
    assert (session.per_arm("sum")["a"], session.log()[0]["status"]) == (0, "ignored")


def test_a_unit_keeps_its_decision_in_a_race_and_separately_in_each_session(new_session):
    session, other = new_session(), new_session()
    with ThreadPoolExecutor(16) as threads:
        answers = list(threads.map(lambda i: session.next(unit=f"u{i // 16}"), range(64)))
    assert len({answer["decision"] for answer in answers}) == session.report()["decisions"] == 4
    assert other.statuses({"unit": "u0", "reward": 1}) == ["unknown"]


def test_a_unit_moves_only_when_its_arm_may_not_be_served(new_session):
    session = new_session(arms=["a", "b", "c"])
    first = session.next(unit="u", eligible=["a"])
    session.end_windows()
    assert session.next(unit="u") == first
    assert session.next(unit="u", eligible=["b"])["arm"] == "b"
    session.call("DELETE", "/arms/b")
    latest = session.next(unit="u")
    assert latest["arm"] != "b"
    session.observe({"unit": "u", "reward": 1})
    assert [row["status"] for row in session.log()] == ["late", "observed", "observed"]


def test_a_long_backlog_is_counted_whole(new_session):
    session = new_session()
    decisions = session.batch(10_000)
    session.answer(decisions[1:], lambda arm: int(arm == "a"))
    assert session.report()["pending"] == 10_000
    session.answer(decisions[:1], lambda arm: int(arm == "a"))
    assert session.per_arm("mean") == {"a": 1, "b": 0}
    assert session.per_arm("observed") == session.per_arm("pulls")
