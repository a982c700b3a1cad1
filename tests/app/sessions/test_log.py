"""A session's exported log, and its history of snapshots."""

import pytest


def test_the_log_has_every_decision_with_its_probabilities(new_session):
    session = new_session()
    session.observe({"arm": "a", "count": 20, "sum": 3})
    decisions = session.batch(1201)
    session.answer(decisions[:1], lambda arm: 1)
    rows = session.log()
    assert list(rows[0])[:6] == ["decision", "time", "unit", "arm", "probability", "reward"]
    assert [(row["decision"], row["arm"], float(row["probability"])) for row in rows] == [
        (made["decision"], made["arm"], made["probability"]) for made in decisions
    ]
    assert all(row[f"p_{row['arm']}"] == row["probability"] for row in rows)
    assert float(rows[0]["p_a"]) + float(rows[0]["p_b"]) == pytest.approx(1)
    assert [(row["reward"], row["counted"]) for row in rows[:2]] == [("1.0", "true"), ("", "false")]


def test_the_log_has_the_contexts(new_session):
    session = new_session(context_size=2, policy={"type": "linucb"})
    session.next(context=[0.5, -3])
    assert (session.report()["context_size"], session.report()["vector_size"]) == (2, None)
    (row,) = session.log()
    assert (row["context_0"], row["context_1"]) == ("0.5", "-3.0")


def test_text_stays_text_in_a_spreadsheet(new_session):
    session = new_session(arms=["=1+1", "b"])
    session.next(unit='@SUM(A1),"x"\n', eligible=["=1+1"])
    (row,) = session.log()
    assert (row["arm"], row["unit"]) == ("'=1+1", '\'@SUM(A1),"x"\n')


def test_the_history_thins_out_and_ends_at_the_present(new_session):
    session = new_session()
    session.batch(5000)
    for _ in range(30):
        session.batch(10)
    history = session.call("GET", "/history")
    totals = [sum(snapshot["pulls"]) for snapshot in history["snapshots"]]
    assert history["arms"] == ["a", "b"]
    assert totals == [5000, 5110, 5230, 5300]
    assert history["snapshots"][-1]["means"] == [None, None]


def test_daily_totals_leave_a_daily_history(new_session):
    session = new_session()
    for _ in range(5):
        session.observe([{"arm": arm, "count": 10**12, "sum": 10**10} for arm in "ab"])
    observed = [
        snapshot["observed"][0] for snapshot in session.call("GET", "/history")["snapshots"]
    ]
    assert observed == [day * 10**12 for day in (1, 2, 3, 4, 5, 5)]
