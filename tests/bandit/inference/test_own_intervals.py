"""The confidence sequence of each arm's own mean."""

import math

import numpy as np
import pytest

from bandit.arms.choice import Choice
from bandit.inference.confidence_sequences import binary_interval, bounded_radius, normal_radius
from tests.bandit import worlds
from tests.bandit.coverage import ever_misses
from tests.bandit.worlds import THOMPSON, outside, session


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_interval_values():
    thousand = np.array([1000.0])
    ends = binary_interval(thousand, np.array([30.0]), 0.05)
    assert np.ravel(ends) == pytest.approx([0.01374, 0.05532], abs=5e-6)
    assert bounded_radius(thousand, np.array([0.04]), 0.05) == pytest.approx(0.02580, abs=5e-6)
    assert 2 * normal_radius(np.array([100.0]), 0.05) == pytest.approx(0.60756, abs=5e-6)


def test_binary_intervals_at_the_edges():
    lower, upper = binary_interval(np.array([100.0, 100.0]), np.array([0.0, 100.0]), 0.05)
    bound = 1 - (0.05 / 101) ** (1 / 100)
    assert (lower[0], upper[1]) == (0, 1)
    assert (upper[0], 1 - lower[1]) == pytest.approx((bound, bound))


def test_bounded_intervals_are_in_the_users_units(rng):
    running = session(
        2, reward={"type": "bounded", "low": 10, "high": 20, "default": 10}, alpha=0.1
    )
    outside(running, 0, 1000, 15_000, 1000 * (15**2 + 4))
    seen, unseen = running.report(0).arms
    assert (seen.lower, seen.upper) == pytest.approx((15 - 0.258, 15 + 0.258), abs=5e-5)
    assert (unseen.mean, unseen.lower, unseen.upper) == (None, 10, 20)


@pytest.mark.parametrize(
    ("reward", "mean", "draw"),
    [
        ({}, 0.03, lambda rng: rng.random(300) < 0.03),
        (
            {"type": "bounded", "low": 0, "high": 1, "default": 0},
            0.2,
            lambda rng: rng.beta(1, 4, 100),
        ),
        ({"type": "real", "sigma": 2}, 5, lambda rng: rng.normal(5, 2, 3000)),
        ({"type": "real"}, 1, lambda rng: rng.exponential(size=3000)),
        (
            {"type": "revenue"},
            math.exp(0.5) / 20,
            lambda rng: rng.lognormal(size=3000) * (rng.random(3000) < 0.05),
        ),
    ],
)
def test_intervals_hold_at_every_look(reward, mean, draw, rng):
    assert np.mean([ever_misses(reward, draw(rng), mean) for _ in range(200)]) <= 0.05


def test_a_large_offset_costs_the_intervals_no_digits(rng):
    widths = []
    for offset in (0, 1e9):
        running = session(2, {"type": "uniform"}, reward={"type": "real"})
        worlds.run(running, worlds.normal([offset, offset]), 1000, batch=20)
        widths.append([arm.upper - arm.lower for arm in running.report(0).arms])
    assert widths[1] == pytest.approx(widths[0], rel=1e-5)


@pytest.mark.parametrize(("kind", "known"), [("real", True), ("revenue", False)])
def test_revenue_totals_count_only_the_purchases_that_they_prove(kind, known, rng):
    running = session(2, reward={"type": kind})
    outside(running, 0, 1000, 60, 1200)
    assert (running.report(0).arms[0].upper is not None) == known


def test_importance_weights(rng):
    running = session(2)
    # All of the target split on the second arm: the first arm's rows weigh nothing.
    rows = [(0, 0.8, 1), (1, 0.2, 1), (0, 0.5, 0), (1, 0.5, 0)]
    running.experiment.count([(Choice(arm, p, float(arm)), y) for arm, p, y in rows])
    assert running.experiment.even_split.weighted_rewards / len(rows) == 1.25
    assert running.report(0).gain.even_split_mean == pytest.approx(0.71429, abs=5e-6)


def test_the_gain_is_that_over_an_even_split(rng):
    running = session(2, THOMPSON)
    worlds.run(running, worlds.clicks([0.2, 0.6]), 20_000, growth=0.1)
    gain = running.report(0).gain
    assert gain.even_split_mean == pytest.approx(0.4, abs=0.02)
    assert gain.total == pytest.approx(20_000 * (0.58 - 0.4), rel=0.1)
