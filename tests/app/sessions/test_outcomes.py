"""Which way is good, and which values count for which decision, through a real server."""

import numpy as np
import pytest

from tests.app.sessions.driver import SessionDriver
from tests.server import Server

EVEN = {"policy": {"type": "uniform"}, "duration": 0}
LOAD_TIME = {"type": "real", "goal": "min", "tolerance": 0.05}


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def values(decisions, value_of, metric=None, page=None):
    ids = ({} if page is None else {"id": f"{each['decision']}/{page}"} for each in decisions)
    return [
        {"decision": each["decision"], "metric": metric, "reward": value_of(each["arm"]), **own}
        for each, own in zip(decisions, ids, strict=True)
    ]


def column(rows, field):
    return [row[field] for row in rows]


def test_the_faster_page_wins_when_lower_is_better(new_session, rng):
    session = new_session(["old", "new"], reward={"type": "real", "goal": "min"}, duration=0)
    means = {"old": 2000, "new": 1200}
    for _ in range(8):
        session.answer(session.batch(100), lambda arm: rng.normal(means[arm], 300))
    report = session.report()
    assert (report["winner"], report["reward"]["goal"]) == ("new", "min")
    new = report["arms"][1]
    assert new["share"] > 0.95 and new["lift"]["lower"] < -0.4 < new["lift"]["upper"] < 0
    assert report["gain"]["total"] > 0 and report["verdict"].startswith("Ship 'new'.")


def test_a_comparison_that_gives_only_a_goal_still_finds_the_type(http):
    means = {"old": 300, "new": 260}
    totals = [
        {"arm": arm, "count": 900, "sum": 900 * mean, "sum_squares": 900 * (mean**2 + 50**2)}
        for arm, mean in means.items()
    ]
    rows = (f"{arm},{mean + row % 90}" for arm, mean in means.items() for row in range(900))
    for data in ({"totals": totals}, {"table": "\n".join(["arm,reward", *rows])}):
        answer = http.post("/v1/comparisons", json=data | {"reward": {"goal": "min"}}).json()
        assert (answer["reward_type"], answer["winner"]) == ("real", "new")


@pytest.mark.parametrize("name", ["load_time", "uninstall", "timeouts", "returns", "signups"])
def test_a_guardrail_must_say_which_way_is_good(http, name):
    body = {"arms": ["a", "b"], "metrics": {name: {"type": "real", "tolerance": 0.05}}}
    assert f"metrics.{name}.goal" in SessionDriver(http, name).refusal("", body, "PUT")
    assert http.get(f"/v1/sessions/{name}").status_code == 404


@pytest.mark.parametrize(("aggregate", "status"), [("first", "open"), ("mean", "breached")])
def test_an_arm_that_is_slow_from_the_second_page_on_is_not_cleared(
    new_session, rng, aggregate, status
):
    session = new_session(metrics={"load": LOAD_TIME | {"aggregate": aggregate}}, **EVEN)
    made = session.batch(600)
    session.answer(made, lambda arm: int(rng.random() < {"a": 0.1, "b": 0.5}[arm]))
    for page in range(3):
        means = {"a": 1000, "b": 3000 if page else 1000}
        sent = values(made, lambda arm, means=means: rng.normal(means[arm], 30), "load", page)
        session.observe(sent)
    session.observe(sent)  # a retry is no further value
    session.end_windows("load")
    report = session.report()
    rows = report["metrics"]["load"]["arms"]
    assert (report["advice"]["stop"], rows[1]["guardrail"]) == (False, status)
    if aggregate == "first":
        assert sum(column(rows, "conflicts")) == 1200 and "aggregate" in report["verdict"]
    else:
        assert column(rows, "mean") == pytest.approx([1000, 7000 / 3], abs=5)


@pytest.mark.parametrize(("aggregate", "expected"), [("mean", 3), ("max", 8), ("sum", 9)])
def test_a_decisions_values_are_aggregated_once_each(new_session, aggregate, expected):
    session = new_session(reward={"type": "real", "aggregate": aggregate})
    session.next(unit="u", eligible=["a"])
    assert "id" in session.refusal("/observations", {"unit": "u", "reward": 1})
    sent = [{"unit": "u", "reward": value, "id": str(value)} for value in (2, 8, 2, -1)]
    statuses = [session.statuses(each)[0] for each in sent]
    assert statuses == ["accepted", "accepted", "duplicate", "accepted"]
    assert (session.report()["pending"], session.per_arm("received")["a"]) == (1, expected)
    session.end_windows()
    assert (session.per_arm("sum")["a"], float(session.log()[0]["reward"])) == (expected, expected)


def test_a_click_counts_for_the_item_that_was_clicked(new_session):
    session = new_session(["mon", "tue"])
    _, second = (session.next(unit="reader", eligible=[day]) for day in ("mon", "tue"))
    session.answer([second], lambda arm: 1)
    session.end_windows()
    assert session.per_arm("sum") == {"mon": 0, "tue": 1}


def test_a_feed_decides_anew_on_every_request(new_session):
    session = new_session(["mon", "tue"], sticky=False)
    made = [session.next(unit="reader", eligible=[day]) for day in ("mon", "mon", "tue", "tue")]
    assert len(set(column(made, "decision"))) == 4
    assert "sticky cannot be changed" in session.refusal("", {"sticky": True}, "PATCH")
    session.observe({"unit": "reader", "reward": 1})
    session.observe({"unit": "reader", "arm": "mon", "reward": 1})
    session.end_windows()
    assert list(map(float, column(session.log(), "reward"))) == [0, 1, 0, 1]


def test_units_outside_a_ramp_keep_their_arm_until_the_fallback_is_moved(new_session):
    def outside():
        return {each["arm"] for each in session.batch(50) if not each["decision"]}

    session = new_session(["a", "b", "c"], traffic=0.1)
    assert "fallback" in session.refusal("/arms/a", None, "DELETE", 409)
    assert (session.patch(control="b")["fallback"], outside()) == ("a", {"a"})
    assert (session.patch(fallback="c")["fallback"], outside()) == ("c", {"c"})
    session.call("DELETE", "/arms/a")
    assert "retired" in session.refusal("", {"fallback": "a"}, "PATCH", 409)
    session.patch(traffic=1)
    session.call("DELETE", "/arms/c")
    assert "fallback" in session.refusal("", {"traffic": 0.5}, "PATCH", 409)


def test_a_metric_is_added_while_the_test_runs_and_outlives_a_kill(database_url, tmp_path, rng):
    crash = {"type": "binary", "goal": "min", "tolerance": 0.1}
    with Server(tmp_path, database_url=database_url) as server, server.client() as http:
        session = SessionDriver(http, "running").create(arms=["a", "b"], **EVEN)
        early = session.batch(300)
        session.answer(early, lambda arm: int(rng.random() < {"a": 0.1, "b": 0.6}[arm]))
        assert session.report()["advice"]["stop"]
        assert "type" in session.refusal("", {"metrics": {"crsh": {"goal": "min"}}}, "PATCH")
        assert session.patch(metrics={"crash": crash})["advice"]["reason"] == "guardrail"
        assert session.statuses(*values(early[:1], lambda arm: 1, "crash")) == ["unknown"]
        later = session.batch(400)
        crashes = values(later, lambda arm: int(rng.random() < 0.1 + 0.6 * (arm == "b")), "crash")
        session.observe(crashes[:200])
        server.kill()
        server.start()
        session.patch(metrics={"crash": crash})  # a retry
        session.observe(crashes[200:])
        rows = session.report()["metrics"]["crash"]["arms"]
        assert (sum(column(rows, "observed")), rows[1]["guardrail"]) == (400, "breached")
        assert sum(column(rows, "sum")) == sum(column(crashes, "reward"))
        exported = [row["metric_crash"] for row in session.log()]
        assert exported[:300] == [""] * 300 and "" not in exported[300:]
        assert session.patch(metrics={"crash": {"tolerance": None}})["advice"]["stop"]


def test_a_metrics_waiting_values_are_shown(new_session):
    session = new_session(metrics={"spent": {"type": "revenue"}})
    _, second = session.batch(2, eligible=["b"])
    session.observe(values([second], lambda arm: 30, "spent", page=1))
    row = session.report()["metrics"]["spent"]["arms"][1]
    assert (row["received"], row["observed"]) == (30, 0)


def test_a_refund_with_no_purchase_is_exported_as_it_counts(new_session):
    session = new_session(reward={"type": "revenue"}, metrics={"spent": {"type": "revenue"}})
    made = [session.next(eligible=["a"])]
    for page, metric in enumerate([None, "spent"]):
        session.observe(values(made, lambda arm: -20, metric, page))
        session.end_windows(metric)
    (row,) = session.log()
    assert float(row["reward"]) == float(row["metric_spent"]) == session.per_arm("sum")["a"] == 0


def test_rewards_go_on_being_received_after_a_conclusion(new_session):
    session = new_session()
    session.patch(serve="b")
    session.answer(session.batch(5), lambda arm: 1)
    report = session.report()
    assert (column(report["arms"], "received"), column(report["arms"], "sum")) == ([0, 5], [0, 0])
    assert report["verdict"].startswith("The session is concluded: everyone gets 'b'.")


def test_a_reward_may_be_true_or_false_and_an_arm_its_index(new_session):
    session = new_session([[1, 0], [0, 1]])
    sent = [{"arm": arm, "reward": arm == 1, "outside": True} for arm in (0, 1, 1)]
    assert session.statuses(*sent) == ["accepted"] * 3
    assert list(session.per_arm("sum").values()) == [0, 2]
    named = new_session(["x", "0"])
    named.observe([{"arm": arm, "reward": True, "outside": True} for arm in (0, 1)])
    assert named.per_arm("sum") == {"x": 0, "0": 2}
