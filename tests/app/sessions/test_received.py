"""`received` and the history's lifts, against the log and the report."""

import random

import pytest

from tests.app.sessions.driver import SessionDriver


@pytest.mark.parametrize("reward", [{}, {"type": "revenue", "cap": 30}], ids=["clicks", "revenue"])
def test_received_is_every_reward_in_the_log_counted_or_not(http, request, reward):
    rng = random.Random(0)
    session = SessionDriver(http, request.node.name).create(arms=["a", "b"], reward=reward)
    for turn in range(6):
        made = session.batch(40) + session.batch(1)
        items = [
            {"decision": each["decision"], "id": f"{turn}-{at}"}
            | (
                {"cancel": True}
                if at % 7 == 0
                else {"reward": rng.choice([25, 20, -9]) if reward else 1}
            )
            for at, each in enumerate(rng.choices(made, k=30))
        ]
        session.observe(items)
        logged = {"a": 0, "b": 0}
        for row in session.log():
            logged[row["arm"]] += min(float(row["reward"] or 0), 30)
        assert session.per_arm("received") == pytest.approx(logged) != session.per_arm("sum")
        if turn % 2:
            session.end_windows()
            assert session.per_arm("received") == session.per_arm("sum")


def test_the_history_has_the_lifts_that_the_reports_had_against_the_present_control(http):
    session = SessionDriver(http, "lifts").create(arms=["a", "b"], policy={"type": "uniform"})
    rng, seen = random.Random(0), []
    for _ in range(8):
        session.answer(session.batch(200), lambda arm: int(rng.random() < 0.2))
        seen.append([arm["lift"] for arm in session.report()["arms"]])

    def lifts():
        return [
            each["lifts"]
            for each in session.call("GET", "/history")["snapshots"]
            if "lifts" in each
        ]

    assert len(lifts()) > 4 and all(each in seen for each in lifts())
    report = session.patch(control="b")
    assert lifts() == [[arm["lift"] for arm in report["arms"]]]
