"""Limits count the active arms, so that a session can go through very many."""

import numpy as np
import pytest

from bandit.errors import InvalidInput
from bandit.session.session import Session
from tests.bandit import worlds
from tests.bandit.untidy import DAY, tell
from tests.bandit.worlds import UNIFORM, session


def pass_through(running, names, views=0):
    for name in names:
        running.add_arm(name)
        if views:
            worlds.run(running, worlds.clicks(np.full(1000, 0.3)), views, batch=views)
        running.retire_arm(name)


def test_retired_arms_do_not_stand_in_the_way_of_a_winner():
    running = session(51)
    for arm in range(2, 51):
        running.retire_arm(f"arm{arm}")
    worlds.run(running, worlds.clicks([0.5, 0.05]), 1000, batch=50)
    assert running.report(0).winner == "arm0"


def test_past_fifty_active_arms_means_are_raw_and_the_verdict_says_so():
    running, rates = session(50), np.linspace(0.1, 0.9, 51)
    worlds.run(running, worlds.clicks(rates), 2000, batch=500)
    running.add_arm("one more")
    worlds.run(running, worlds.clicks(rates), 2000, batch=500)
    report = running.report(0)
    assert all(arm.mean == pytest.approx(arm.sum / arm.observed) for arm in report.arms)
    assert not any(arm.lift for arm in report.arms)
    assert "more than 50 active arms" in report.verdict
    running.retire_arm("arm1")
    assert running.report(0).arms[2].lift


def test_an_arm_that_gives_up_its_sums_keeps_its_figures():
    running = session(["a", "b"], UNIFORM)
    pass_through(running, ["early"], views=300)
    before = running.report(0).arms[2]
    pass_through(running, map(str, range(80)))
    assert running.experiment.evidence.pair(2, 0) is None
    assert running.report(0).arms[2].model_dump(include={"mean", "lift", "difference"}) == (
        before.model_dump(include={"mean", "lift", "difference"})
    )
    twin = Session(running.spec)
    twin.restore(running.record())
    assert twin.report(0) == running.report(0)


def test_an_arm_that_comes_back_is_compared_on_its_new_decisions_alone():
    running = session(["a", "b"], UNIFORM)
    running.add_arm("back")
    old = [made for made in running.ask(0, 300) if made.choice.arm == 2]
    running.advance(DAY)
    running.retire_arm("back")
    pass_through(running, map(str, range(80)))
    running.add_arm("back")
    tell(running, DAY, *({"decision": made.id, "reward": 0} for made in running.ask(DAY, 300)))
    tell(running, DAY, *({"decision": made.id, "reward": 1} for made in old))
    back = running.report(DAY).arms[2]
    assert (back.sum, back.difference.estimate) == (len(old), 0)


def test_thousands_come_and_go():
    running = session(["a", "b"])
    pass_through(running, map(str, range(3000)))
    worlds.run(running, worlds.clicks([0.1, 0.5]), 1000, batch=100)
    report = running.report(0)
    assert (report.winner, report.unlisted_arms) == ("b", 2002)
    assert [arm.arm for arm in report.arms] == ["a", "b", *map(str, range(2002, 3000))]
    assert [arm.arm for arm in running.arm_reports(0, 2, 2)] == ["0", "1"]


def test_only_active_arms_fill_a_session():
    running = session(1000)
    with pytest.raises(InvalidInput, match="1,000 that are active"):
        running.add_arm("new")
    running.retire_arm("arm0")
    running.add_arm("new")
    with pytest.raises(InvalidInput, match="1,000 that are active"):
        running.add_arm("arm0")
