"""Units that move from arm to arm, and that come back after they were cancelled."""

import numpy as np
import pytest

from bandit.errors import StateConflict
from tests.bandit.untidy import DAY, tell
from tests.bandit.worlds import configure, session

REAL = {"type": "real"}
REVENUE = {"type": "revenue"}


def moved(*times, by_eligible=False, **reward):
    """A unit that gets a, b, c, … in turn, at these times, as the others are retired."""
    running, made = session(["a", "b", "c"], reward=reward), []
    for now, arm in zip(times, "abc", strict=False):
        if not by_eligible:
            running.add_arm(arm)
            for other in set("abc") - {arm}:
                running.retire_arm(other)
        made.append({"decision": running.ask(now, unit="u", eligible=[arm])[0].id})
    return running, made


def sums(running):
    return [arm.sum if arm.observed else None for arm in running.report(10 * DAY).arms]


def test_a_reward_counts_for_earlier_decisions_and_not_for_later_ones():
    running, (_, second, _) = moved(0, 1, 2)
    assert tell(running, 3, {**second, "reward": 1}) == ["accepted"]
    assert sums(running) == [1, 1, 0]


def test_after_a_move_by_eligible_a_reward_by_decision_is_for_that_decision_alone():
    running, (_, second, _) = moved(0, 1, 2, by_eligible=True)
    assert tell(running, 3, {**second, "reward": 1}) == ["accepted"]
    assert sums(running) == [0, 1, 0]


def test_and_one_by_unit_still_reaches_them_all():
    running, (_, second, _) = moved(0, 1, 2, by_eligible=True)
    tell(running, 3, {**second, "reward": 1}, {"unit": "u", "reward": 1})
    assert sums(running) == [1, 1, 1]


def test_a_feed_counts_each_click_once():
    running, rng, clicks = session(7), np.random.default_rng(0), 0
    for day in range(7):
        for reader in range(50):
            (made,) = running.ask(day, unit=str(reader), eligible=[f"arm{day}"])
            if rng.random() < 0.3:
                clicks += tell(running, day, {"decision": made.id, "reward": 1}) == ["accepted"]
    assert sum(sums(running)) == clicks > 0


@pytest.mark.parametrize(("by", "reason"), [("decision", "doubt"), ("unit", "too_early")])
def test_an_arm_whose_units_move_on_and_buy_there_does_not_lose_for_that(by, reason):
    running, rng = session(["a", "b", "help"], {"type": "uniform"}), np.random.default_rng(0)
    for unit in map(str, range(1500)):
        (made,) = running.ask(0, unit=unit, eligible=["a", "b"])
        if made.choice.arm == 1 and rng.random() < 0.5:
            (made,) = running.ask(0, unit=unit, eligible=["help"])
        if rng.random() < 0.5:
            tell(running, 0, {by: made.id if by == "decision" else unit, "reward": 1})
    running.retire_arm("help")
    report = running.report(DAY)
    assert (report.winner, report.advice.reason) == (None, reason)
    assert ("units moved on unevenly (0% of 'a'" in report.verdict) == (by == "decision")


@pytest.mark.parametrize("is_pending", [False, True])
def test_visitors_who_come_back_after_the_conclusion_leave_the_lift_as_it_was(is_pending):
    running, rng = session(["a", "b"], {"type": "uniform"}), np.random.default_rng(1)
    for unit in map(str, range(3000)):
        (made,) = running.ask(0, unit=unit)
        if rng.random() < (0.2, 0.3)[made.choice.arm]:
            tell(running, 0, {"unit": unit, "reward": 1})
    now = 1 if is_pending else DAY
    configure(running, now, serve="b")
    before, returned = running.report(now), [str(unit) for unit in range(3000) if unit % 3]
    assert {running.ask(now, unit=unit)[0].choice.arm for unit in returned} == {1}
    tell(running, now, *({"unit": unit, "reward": 1} for unit in returned[::2]))
    old, new = (after := running.report(2 * DAY)).arms
    assert (old.received, new.received - 1000) == tuple(arm.received for arm in before.arms)
    assert is_pending or new.lift == before.arms[1].lift
    assert [old.mean, new.mean] == pytest.approx([0.2, 0.3], abs=0.04)
    assert after.verdict.startswith("The session is concluded") and "stop" not in after.verdict


def test_where_the_window_has_closed_it_counts_as_late():
    for late, expected in (("count", [1, 1, None]), ("ignore", [0, 1, None])):
        running, _ = moved(0, DAY, late=late)
        assert tell(running, DAY, {"unit": "u", "reward": 1}) == ["accepted"]
        assert (sums(running), running.experiment.reward.late) == (expected, late == "count")


def test_amounts_add_up_in_each_of_them_once():
    running, (first, *_) = moved(0, 1, 2, **REVENUE)
    order = {"unit": "u", "reward": 30, "id": "order"}
    statuses = tell(running, 3, {**first, "reward": 5, "id": "early"}, order, order)
    assert (statuses, sums(running)) == (["accepted", "accepted", "duplicate"], [35, 30, 30])


def test_an_earlier_decision_keeps_a_reward_of_its_own():
    running, (first, second) = moved(0, 1, **REAL)
    tell(running, 2, {**first, "reward": 5}, {**second, "reward": 7})
    assert sums(running) == [5, 7, None]


@pytest.mark.parametrize(
    ("reward", "sent", "status", "expected"),
    [
        (REAL, (7, 5), "accepted", [5, 7]),
        ({}, (0, 1), "accepted", [1, 0]),
        ({}, (1, 0), "conflict", [1, 1]),
    ],
)
def test_its_own_reward_may_come_second_unless_it_says_nothing(reward, sent, status, expected):
    running, (first, second) = moved(0, 1, **reward)
    tell(running, 2, {**second, "reward": sent[0]})
    assert tell(running, 3, {**first, "reward": sent[1]}) == [status]
    assert (sums(running)[:2], running.experiment.reward.late) == (expected, 0)


def test_a_cancel_is_for_one_decision_and_a_reward_passes_over_it():
    running, (_, second, _) = moved(0, 1, 2)
    tell(running, 3, {**second, "cancel": True}, {"unit": "u", "reward": 1})
    assert sums(running) == [1, None, 1]


@pytest.mark.parametrize("reward", [{}, REAL, REVENUE, {"late": "ignore"}], ids=str)
@pytest.mark.parametrize("is_held_up", [False, True])
@pytest.mark.parametrize("back", [5, DAY])
def test_a_cancelled_unit_that_comes_back_and_buys_is_counted(reward, is_held_up, back):
    running = session(["a", "b"], reward=reward)
    if is_held_up:
        running.ask(0, eligible=["b"])
    (first,) = running.ask(0, unit="u", eligible=["a"])
    cancel = {"unit": "u", "cancel": True, "id": "cancel"}
    tell(running, 1, cancel)
    assert running.ask(back, unit="u") == [first]
    assert tell(running, back + 1, cancel) == ["duplicate"]
    assert tell(running, back + 2, {"unit": "u", "reward": 1, "id": "order"}) == ["accepted"]
    arm = running.report(10 * DAY).arms[0]
    assert (arm.pulls, arm.observed, arm.sum, running.experiment.reward.late) == (1, 1, 1, 0)


def test_and_so_is_one_that_comes_back_and_does_not_buy():
    running = session(["a", "b"])
    running.ask(0, unit="u", eligible=["a"])
    tell(running, 1, {"unit": "u", "cancel": True})
    assert (sums(running), running.experiment.reward.left_out) == ([None, None], 1)
    running.ask(2, unit="u")
    assert (sums(running), running.experiment.reward.left_out) == ([0, None], 0)


def test_a_reward_that_is_ignored_is_late_once_and_never_counted():
    running, (first,) = moved(0, late="ignore")
    click = {**first, "reward": 1}
    assert tell(running, DAY, click, click) == ["late", "duplicate"]
    assert (sums(running), running.experiment.reward.late) == ([0, None, None], 1)


def test_logged_decisions_and_cohorts_do_not_overtake_each_other():
    running = session(2)
    running.ask(0)
    with pytest.raises(StateConflict):
        running.ask_cohorts(5)
    running.advance(DAY)
    running.ask_cohorts(5)
    with pytest.raises(StateConflict):
        running.ask(DAY)


def test_a_reward_by_unit_reaches_the_decision_before_a_cancelled_one():
    running, _ = moved(0, 1)
    statuses = tell(running, 2, {"unit": "u", "cancel": True}, {"unit": "u", "reward": 1})
    assert (statuses, sums(running)) == (["accepted"] * 2, [1, None, None])


def test_a_unit_that_goes_to_and_fro_keeps_an_arm_on_each_page_and_counts_once():
    running = session(["a", "b", "c"], reward=REVENUE)
    made = [running.ask(0, unit="u", eligible=page)[0] for page in (["a", "b"], ["c"]) * 6]
    assert made == made[:2] * 6
    tell(running, 1, {"unit": "u", "reward": 100, "id": "order"})
    assert sorted(filter(None, sums(running))) == [100, 100]
