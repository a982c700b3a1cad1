"""The pair sums and what is made of them, against their definitions and worked values."""

import itertools
import math

import numpy as np
import pytest
from scipy import optimize, special

from bandit.arms.choice import Choice, Cohort, Propensities
from bandit.inference.boundaries import BernsteinMixture, Noise, NormalMixture
from bandit.rewards.totals import Totals
from tests.bandit import worlds
from tests.bandit.worlds import UNIFORM, configure, outside, session

BETS = 2.0 ** -np.arange(1, 10)
PRIOR = np.array([2, 4, 6, 6, 6, 4, 2, 1, 1]) / 32


def boundary(variance, level):
    def excess(u):
        logs = BETS * u + (np.log1p(-BETS) + BETS) * variance
        return special.logsumexp(logs, b=PRIOR) + math.log(level)

    return optimize.brentq(excess, 0, 1e9)


def logged(arm, shares, serial):
    split = Propensities(np.arange(len(shares)), np.array(shares))
    return Choice(arm, shares[arm], split.even_share, split, serial=serial)


def stage(running, shares, *clicks_and_views):
    """One batch under a split of the test's choosing."""
    experiment = running.experiment
    cohorts = [
        Cohort(
            logged(arm, shares, experiment.reward.counted),
            views,
            Totals.of_successes(views, clicks),
        )
        for arm, (clicks, views) in enumerate(clicks_and_views)
        if views
    ]
    experiment.count_cohorts(cohorts)


def test_boundary_values():
    mixture = BernsteinMixture(1, 0.025)
    assert [mixture.radius(Noise(each)) for each in (100, 1e4)] == pytest.approx(
        (36.9189, 325.245), abs=5e-4
    )
    assert BernsteinMixture(7, 0.025).radius(Noise(4900)) == pytest.approx(7 * 36.9189, abs=5e-4)
    widened = 400 * (1 + 2 * 3 / 20) ** 2
    padding = 1000 * widened / 250
    expected = math.sqrt((widened + padding) * math.log((widened + padding) / (padding * 0.05**2)))
    assert NormalMixture(250, 0.025).radius(Noise(400, 3)) == pytest.approx(expected)


def test_a_change_of_split_does_not_pass_for_an_effect():
    running = session(2)
    stage(running, (0.5, 0.5), (30, 1000), (40, 1000))
    stage(running, (0.1, 0.9), (90, 1000), (1080, 9000))
    first, second = running.report(0).arms
    assert [arm.sum / arm.observed for arm in (first, second)] == pytest.approx([0.06, 0.112])
    assert (first.mean, second.mean) == pytest.approx((0.06, 0.08))
    assert (second.difference.estimate, second.lift.estimate) == pytest.approx((0.02, 1 / 3))
    assert (first.difference, first.lift) == (None, None)
    assert running.experiment.evidence.means(np.arange(2))[0] == pytest.approx([2000, 3600])
    assert second.lower < 0.08 and second.upper > 0.112


def baselines(rewards, first):
    """The mean of the earlier rewards, taken anew four times for each doubling of their number."""
    starts = {0, 1, 2, 3} | {start << shift for start in (4, 5, 6, 7) for shift in range(20)}
    for serial in range(len(rewards)):
        if serial in starts:
            baseline = np.mean(rewards[:serial]) if serial else first
        yield baseline


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("low, high", [(0, 1), (2, 7)])
def test_the_intervals_follow_their_definitions(seed, low, high):
    rng, span, size = np.random.default_rng(seed), high - low, 1500
    shares = np.repeat(rng.dirichlet([2, 2, 2], 30), size // 30, axis=0)
    shares[:300] = shares[:300] * [1, 1, 0] / shares[:300, :2].sum(axis=1, keepdims=True)
    arms = np.array([rng.choice(3, p=row) for row in shares])
    rewards = low + span * rng.beta(1 + arms, 3)
    running = session(3, reward={"type": "bounded", "low": low, "high": high, "default": low})
    running.experiment.count(
        [(logged(arms[at], shares[at], at), rewards[at]) for at in range(size)]
    )
    centres, level = np.array(list(baselines(rewards, low))), 0.05 / 4

    for arm, found in enumerate(running.report(0).arms[1:], 1):
        overlap = np.minimum(shares[:, arm], shares[:, 0])
        weights = [(arms == i) * overlap / np.maximum(shares[:, i], 1e-300) for i in (arm, 0)]
        own, control = (overlap @ centres + a @ (rewards - centres) for a in weights)
        squares = [((a * (rewards - centres) / span) ** 2).sum() for a in weights]
        means = [a @ rewards / a.sum() for a in weights]
        radius = span * boundary(sum(squares), level)
        ends = [(own - control + side * radius) / overlap.sum() for side in (-1, 1)]
        assert list(found.difference.model_dump().values()) == pytest.approx(
            [means[0] - means[1], *ends]
        )
        assert found.lift.estimate == pytest.approx(means[0] / means[1] - 1)
        for ratio in (1 + found.lift.lower, 1 + found.lift.upper):
            scale = max(1, ratio)
            variance = (squares[0] + ratio**2 * squares[1]) / scale**2
            assert abs(own - ratio * control) == pytest.approx(
                span * scale * boundary(variance, level)
            )


def test_a_late_reward_is_weighed_as_its_own_decision_was():
    """Within a block of decisions that share a baseline, late and timely sums are the same."""
    reports = []
    for is_late in (False, True):
        running = session(2)
        stage(running, (0.5, 0.5), (50, 512), (60, 512))
        choices = [logged(at % 2, (0.3, 0.7), 1024 + at) for at in range(200)]
        clicks = [float(at % 3 == 0) for at in range(200)]
        running.experiment.count(
            [(c, 0 if is_late else y) for c, y in zip(choices, clicks, strict=True)]
        )
        for choice, click in zip(choices, clicks, strict=True):
            if is_late and click:
                running.experiment.revise(choice, 0.0, click)
        reports.append(running.report(0).arms[1].lift.model_dump())
    assert reports[1] == pytest.approx(reports[0])


@pytest.mark.parametrize(
    ("reward", "rewards"),
    [
        ({}, worlds.clicks([0, 0.02, 0.5, 1])),
        ({"type": "real"}, worlds.normal([1e9, 1e9 - 1, 1e9 + 3, 1e9])),
        ({"type": "revenue"}, worlds.lognormal),
    ],
)
def test_a_constant_split_leaves_the_raw_means(reward, rewards):
    running = session(4, {"type": "uniform", "split": [70, 20, 9, 1]}, reward=reward)
    worlds.run(running, rewards, 3000, batch=100)
    outside(running, 1, 100, 100, 100)
    for arm in running.report(0).arms:
        assert arm.mean == pytest.approx(arm.sum / arm.observed, rel=1e-12, abs=1e-12)


def test_an_arm_that_came_after_the_rates_fell_is_placed_by_its_odds():
    running = session(3)
    stage(running, (0.5, 0.5, 0), (3000, 100_000), (3000, 100_000), (0, 0))
    stage(running, (0.25, 0.25, 0.5), (300, 1000), (300, 1000), (200, 2000))
    first, second, late = (arm.mean for arm in running.report(0).arms)
    odds_ratio = (late / (1 - late)) / (first / (1 - first))
    assert first == pytest.approx(second)
    assert odds_ratio == pytest.approx((0.1 / 0.9) / (0.3 / 0.7), rel=0.05)
    weights = np.array([102_000, 102_000, 2000])
    assert weights @ [first, second, late] == pytest.approx(6000 + 1200 + 200, rel=1e-3)


def test_groups_that_never_overlap_are_fitted_apart():
    running = session(5)
    stage(running, (0.5, 0.5, 0, 0, 0), (10, 100), (20, 100))
    stage(running, (0, 0, 0.5, 0.5, 0), (0, 0), (0, 0), (50, 100), (70, 100))
    stage(running, (0, 0, 0, 0, 1), *[(0, 0)] * 4, (90, 100))
    report = running.report(0)
    assert [arm.mean for arm in report.arms] == pytest.approx([0.1, 0.2, 0.5, 0.7, 0.9])
    assert [arm.lift is None for arm in report.arms] == [True, False, True, True, True]
    assert "who could have got either" in report.verdict


def test_totals_from_outside_are_pooled_by_count_and_prove_nothing():
    running = session(2, UNIFORM)
    stage(running, (0.5, 0.5), (10, 100), (10, 100))
    outside(running, 0, 10_000, 1000)
    outside(running, 1, 10_000, 5000)
    report = running.report(0)
    assert [arm.mean for arm in report.arms] == pytest.approx([0.1, 5010 / 10_100])
    assert (report.leader, report.winner, report.arms[1].lift.estimate) == ("arm1", None, 0)
    assert "own intervals are apart" in report.verdict


def test_the_control_can_change():
    running = session(["a", "b", "c"], control="b")
    stage(running, (1 / 3,) * 3, (100, 1000), (200, 1000), (300, 1000))
    for control, lifts in (("b", [-0.5, None, 0.5]), ("a", [None, 1, 2])):
        configure(running, control=control)
        report = running.report(0)
        assert report.control == control
        assert [arm.lift and arm.lift.estimate for arm in report.arms] == pytest.approx(lifts)


def test_a_lift_over_a_mean_that_may_be_negative_has_no_bounds():
    for means, is_bounded in (([0, 1], False), ([-5, -4], False), ([5, -4], True)):
        running = session(2, UNIFORM, reward={"type": "real"})
        worlds.run(running, worlds.normal(means), 2000, batch=50)
        arm = running.report(0).arms[1]
        assert arm.difference.lower < means[1] - means[0] < arm.difference.upper
        assert (arm.lift.lower is not None) == (arm.lift.upper is not None) == is_bounded
    assert arm.lift.lower < -1.8 < arm.lift.upper


@pytest.mark.parametrize("policy", [{"type": "ucb"}, {"type": "klucb"}, {"type": "etc", "m": 9999}])
def test_a_policy_with_no_randomness_takes_its_lift_from_its_intervals(policy):
    running = session(2, policy)
    outside(running, 0, 5000, 500)
    outside(running, 1, 5000, 1000)
    report = running.report(0)
    old, new = report.arms
    assert (report.winner, report.advice.reason) == ("arm1", "winner")
    assert list(new.lift.model_dump().values()) == pytest.approx(
        [1, new.lower / old.upper - 1, new.upper / old.lower - 1]
    )
    assert (new.difference.lower, new.difference.upper) == pytest.approx(
        (new.lower - old.upper, new.upper - old.lower)
    )


def test_a_large_offset_costs_the_difference_no_digits():
    found = []
    for offset in (0, 1e9):
        running = session(2, UNIFORM, reward={"type": "real"})
        worlds.run(running, worlds.normal([offset, offset + 1]), 1000, batch=20)
        found.append(running.report(0).arms[1].difference.model_dump())
    assert found[1] == pytest.approx(found[0], abs=1e-4)


@pytest.mark.parametrize(
    ("reward", "rewards", "margins"),
    [
        ({}, worlds.clicks([0.1, 0.11]), np.linspace(0.01, 0.9, 25)),
        ({}, worlds.clicks([0.9, 0.91]), np.linspace(0.01, 0.9, 25)),
        ({"type": "revenue"}, worlds.lognormal, np.linspace(0.01, 0.9, 25)),
        ({"type": "real"}, worlds.normal([0, 0]), np.linspace(0.01, 1, 25)),
    ],
)
def test_the_advice_stops_exactly_when_its_risk_is_within_the_margin(reward, rewards, margins):
    running, stops = session(2, UNIFORM, reward=reward), set()
    for _, margin in itertools.product(worlds.play(running, rewards, 4000, batch=4000), margins):
        configure(running, margin=margin)
        advice = running.report(0).advice
        assert advice.stop == (advice.risk <= margin)
        stops.add(advice.stop)
    assert stops == {False, True}
