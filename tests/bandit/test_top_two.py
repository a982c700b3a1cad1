"""The default policy, and what it shares with Thompson sampling."""

import numpy as np
import pytest

from bandit.arms.choice import Cohort
from bandit.rewards.totals import Totals
from tests.bandit import worlds
from tests.bandit.inference.test_pair_sums import stage
from tests.bandit.worlds import THOMPSON, configure, outside, session


def shares(running):
    return [arm.share for arm in running.report(0).arms]


def test_it_splits_evenly_until_it_knows_anything():
    running = session(3)
    assert shares(running) == pytest.approx([1 / 3] * 3)
    stage(running, (1 / 3,) * 3, *[(300, 3000)] * 3)
    assert shares(running) == pytest.approx([1 / 3] * 3)


def test_the_closest_rival_is_challenged_until_it_is_beaten():
    running = session(3)
    stage(running, (1 / 3,) * 3, (1000, 10_000), (870, 10_000), (500, 10_000))
    floor = 0.02 / 3
    assert shares(running) == pytest.approx([0.784 + floor, 0.196 + floor, floor], abs=1e-3)
    configure(running, policy={"challenge": 0.5, "floor": 0})
    assert shares(running) == pytest.approx([0.5, 0.5, 0], abs=1e-3)
    stage(running, (0.5, 0.5, 0), (1000, 10_000), (800, 10_000))
    assert running.report(0).winner == "arm0"
    assert shares(running) == pytest.approx([1, 0, 0], abs=1e-3)


def test_totals_alone_can_prove_nothing_so_nothing_is_spent_on_proof():
    running = session(2)
    outside(running, 0, 10_000, 500)
    outside(running, 1, 10_000, 1000)
    assert shares(running) == pytest.approx([0.01, 0.99])


@pytest.mark.slow
def test_it_decides_sooner_than_thompson_and_loses_less():
    rates, pace = [0.03, 0.04], {"batch": 100, "growth": 0.1}
    times, regrets = {}, {}
    for kind in ("top_two", "thompson"):
        runs = [
            (session(2, {"type": kind}), worlds.clicks(rates), 300_000, seed) for seed in range(20)
        ]
        times[kind] = np.median([worlds.first_winner(*run, **pace)[1] for run in runs])
        regrets[kind] = np.mean(
            [worlds.regret(session(2, {"type": kind}), rates, *run[1:], **pace) for run in runs]
        )
    assert times["top_two"] < times["thompson"] / 1.5
    assert regrets["top_two"] < regrets["thompson"]


@pytest.mark.parametrize("policy", [{}, THOMPSON])
def test_an_arm_that_only_members_see_does_not_lead_for_that(policy):
    audiences = (
        (100, None, (0.2, 0.28, 0.18)),
        (400, ["a", "b"], (0.05, 0.07)),
    )
    for seed in range(3):
        running = session(["a", "b", "vip"], policy, seed=seed)
        served = np.zeros((2, 3))
        for step in range(80):
            for audience, (size, eligible, rates) in enumerate(audiences):
                cohorts = []
                for choice, count in running.ask_cohorts(size, eligible=eligible):
                    clicks = running.rng.binomial(count, rates[choice.arm])
                    cohorts.append(Cohort(choice, count, Totals.of_successes(count, clicks)))
                    served[audience, choice.arm] += count / size / 20 * (step >= 60)
                running.tell_cohorts(cohorts)
        assert running.report(0).leader == "b"
        assert served[:, 1].min() > 0.75 and served[1, 2] == 0


def test_each_eligible_set_has_a_split_of_its_own():
    running = session(["best", "fair", "poor"])
    stage(running, (1 / 3,) * 3, (3000, 10_000), (2000, 10_000), (1000, 10_000))
    assert shares(running)[0] > 0.98
    (made,) = running.ask(0, eligible=["fair", "poor"])
    assert made.choice.propensities.probabilities == pytest.approx({1: 0.99, 2: 0.01})


def test_a_new_arm_in_an_old_session_gets_its_turn_and_no_more():
    for rate, least, most in ((0.0, 0, 0.05), (0.3, 0.8, 1)):
        running = session(2)
        stage(running, (0.5, 0.5), (10**5, 10**6), (10**4, 10**6))
        running.add_arm("new")
        served = worlds.run(running, worlds.clicks([0.1, 0.01, rate]), 10_000, batch=20)
        assert least < (served == 2).mean() < most


@pytest.mark.parametrize(
    "body",
    [
        {"arms": 2},
        {"arms": 2, "policy": THOMPSON},
        {"arms": 2, "policy": {"type": "ucb"}},
        {"arms": [[1, 0], [0, 1]]},
        {"arms": [[1, 0], [0, 1]], "policy": {"type": "linucb"}},
        {"arms": 2, "context_size": 1},
        {"arms": 2, "context_size": 1, "policy": {"type": "linucb"}},
    ],
    ids=str,
)
def test_rewards_that_never_vary_are_still_told_apart(body):
    running = session(**body, reward={"type": "real"})
    served = worlds.run(running, worlds.normal([2, 8], 0), 500, batch=5)
    assert served[-200:].mean() > 0.85
    assert running.report(0).leader in ("arm1", "1")


def test_totals_that_never_vary_are_told_apart_too():
    running = session(2, reward={"type": "real"})
    outside(running, 0, 500, 500 * 8, 500 * 64)
    outside(running, 1, 500, 500 * 2, 500 * 4)
    assert shares(running) == pytest.approx([0.99, 0.01])
