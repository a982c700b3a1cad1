"""Ordinary traffic that could mislead a test into a wrong winner, through a real server."""

import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def test_the_report_says_by_how_much_and_whether_to_stop(new_session, rng):
    session, rates = new_session(arms=["old", "new"]), {"old": 0.3, "new": 0.45}
    assert session.report()["advice"] == {
        "stop": False,
        "arm": None,
        "reason": "too_early",
        "risk": None,
    }
    for _ in range(25):
        session.answer(session.batch(200), lambda arm: int(rng.random() < rates[arm]))
    assert session.report()["advice"]["reason"] == "too_short"
    report = session.patch(duration=0)
    old, new = report["arms"]
    assert report["advice"] == {"stop": True, "arm": "new", "reason": "winner", "risk": 0}
    assert (report["control"], old["lift"], old["difference"]) == ("old", None, None)
    assert 0 < new["lift"]["lower"] < 0.5 < new["lift"]["upper"]
    assert new["difference"]["estimate"] == pytest.approx(new["mean"] - old["mean"])
    assert f"beats 'old' by {100 * new['lift']['estimate']:.3g}%" in report["verdict"]
    assert session.patch(control="new")["arms"][0]["lift"]["upper"] < 0


def test_a_price_test(new_session, rng):
    """One arm sells for 10 to 10%, and a better one for 300 to 0.5%."""
    session = new_session(reward={"type": "revenue"})
    for _ in range(10):
        orders = [
            {"decision": made["decision"], "reward": price, "id": made["decision"]}
            for made in session.batch(200)
            for price, rate in [{"a": (10, 0.1), "b": (300, 0.005)}[made["arm"]]]
            if rng.random() < rate
        ]
        session.observe(orders)
        session.end_windows()
        report = session.report()
        assert (report["winner"], report["advice"]["stop"]) == (None, False)
    assert min(session.per_arm("pulls").values()) > 900


@pytest.mark.parametrize("change", ["retire", "conclude"])
@pytest.mark.slow
def test_units_that_come_back_to_another_arm(new_session, change):
    session, units = new_session(), range(150)
    first = [session.next(unit=unit)["arm"] for unit in units]
    session.call("DELETE", "/arms/a") if change == "retire" else session.patch(serve="b")
    assert {session.next(unit=unit)["arm"] for unit in units[:105]} == {"b"}
    session.observe([{"unit": unit, "reward": 1} for unit in units if unit % 5 < 2])
    session.end_windows()
    # What a unit does once it has been served the concluded arm is no part of the test.
    compared = units if change == "retire" else units[105:]
    bought = {a: np.mean([unit % 5 < 2 for unit in compared if first[unit] == a]) for a in "ab"}
    assert session.per_arm("mean") == pytest.approx(bought)
    assert session.report()["winner"] is None


def test_late_conversions_withdraw_the_winner(new_session, rng):
    """a converts 30% at once; b 15% at once, and 25% much later."""
    session, slow = new_session(policy={"type": "uniform"}), []
    for _ in range(6):
        made = [(each, rng.random()) for each in session.batch(500)]
        quick = [each for each, luck in made if luck < {"a": 0.3, "b": 0.15}[each["arm"]]]
        session.answer(quick, lambda arm: 1)
        session.end_windows()
        slow.append([each for each, luck in made if each["arm"] == "b" and luck > 0.75])
    report = session.report()
    assert report["winner"] == "a" and "window of 1 hour" in report["verdict"]
    session.answer(slow[0], lambda arm: 1)
    # Only a slow machine takes so long over that that the other rewards are overdue.
    report = session.report()
    assert report["winner"] is None or report["arms"][1]["lift"]["upper"] < 0
    for rewards in slow[1:]:
        session.answer(rewards, lambda arm: 1)
    assert session.report()["winner"] == "b"


def test_uneven_cancellations(new_session, rng):
    session = new_session()
    for _ in range(10):
        session.observe(
            [
                {"decision": made["decision"]}
                | (
                    {"cancel": True}
                    if made["arm"] == "b" and luck > 0.84
                    else {"reward": int(luck < 0.5)}
                )
                for made, luck in zip(session.batch(1000), rng.random(1000), strict=True)
            ]
        )
        report = session.report()
        assert (report["winner"], report["advice"]["reason"]) == (None, "doubt")
    assert "left out unevenly" in report["verdict"]


def test_a_session_goes_on_past_fifty_arms_in_all(new_session, rng):
    session = new_session(arms=[*map(str, range(49)), "a"], control="a")
    for arm in range(49):
        session.call("DELETE", f"/arms/{arm}")
    session.call("PUT", "/arms/b", status=201)
    for _ in range(5):
        session.answer(
            session.batch(200), lambda arm: int(rng.random() < {"a": 0.05, "b": 0.5}[arm])
        )
    assert session.report()["winner"] == "b"
    page = session.http.get(f"{session.path}/arms", params={"offset": 49, "limit": 5}).json()
    assert (page["arms"], page["total"]) == (session.report()["arms"][49:], 51)
    history = session.call("GET", "/history")
    assert history["arms"] == ["a", "b"]
    assert history["snapshots"][-1]["means"] == [arm["mean"] for arm in page["arms"]]
    assert session.log()[0]["split"] == '{"a": 0.5, "b": 0.5}'
