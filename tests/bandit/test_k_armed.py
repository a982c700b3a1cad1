"""The policies for independent arms: UCB, explore-then-commit, Thompson and a fixed split."""

import math

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

from bandit.models.posterior import best_of_betas, best_of_normals
from bandit.policies.ucb import highest_rate
from tests.bandit import worlds
from tests.bandit.worlds import THOMPSON, UNIT_NOISE, configure, outside, session, winner


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def served(running, rng, count=1, **request):
    return [choice.arm for choice in running.experiment.choose(rng, count, **request)]


def shares(running):
    return [arm.share for arm in running.report(0).arms]


def test_etc_lengths():
    known_gap = session(2, {"type": "etc", "gap": 0.1, "horizon": 10_000}, reward=UNIT_NOISE)
    assert known_gap.experiment.model.pulls_each == 1288
    assert session(5, {"type": "etc", "horizon": 100_000}).experiment.model.pulls_each == 2155
    assert session(2, {"type": "etc", "horizon": 1000}).experiment.model.pulls_each == 100


@pytest.mark.parametrize(
    ("policy", "bound", "batch", "runs"), [("etc", 158.46, 1288, 100), ("ucb", 1473.95, 50, 8)]
)
def test_regret_stays_within_its_bound(policy, bound, batch, runs, rng):
    def fresh():
        return session(2, {"type": policy, "gap": 0.1, "horizon": 10_000}, reward=UNIT_NOISE)

    assert fresh().report(0).regret_bound == pytest.approx(bound, abs=0.005)
    means = [0, 0.1]
    regrets = [
        worlds.regret(fresh(), means, worlds.normal(means), 10_000, seed, batch=batch)
        for seed in range(runs)
    ]
    assert 100 < np.mean(regrets) < bound


@pytest.mark.parametrize("policy", ["etc", "ucb"])
def test_the_bound_for_unknown_gaps_covers_every_gap(policy, rng):
    options = {"type": policy, "horizon": 10_000}
    bound = session(2, options).report(0).regret_bound
    assert bound < 10_000 / 2
    for gap in (0.02, 0.1, 0.9):
        rates = [0.05, 0.05 + gap]
        assert (
            worlds.regret(session(2, options), rates, worlds.clicks(rates), 10_000, batch=31)
            < bound
        )


def test_ucb_index_and_burst(rng):
    running = session(2, {"type": "ucb", "horizon": 10_000})
    assert running.experiment.policy.index_at(1)(0.03, 100, 0.5) == pytest.approx(0.33349, abs=5e-6)
    outside(running, 0, 100, 50)
    outside(running, 1, 100, 45)
    assert np.bincount(served(running, rng, 100)).tolist() == [79, 21]


def test_an_arm_with_only_pending_pulls_borrows_the_best_mean(rng):
    running = session(3, {"type": "ucb", "horizon": 1000})
    outside(running, 0, 10, 9)
    outside(running, 1, 10, 0)
    assert served(running, rng, 12) == [2] * 10 + [0, 2]


def test_ucb_splits_evenly_until_it_knows_the_noise(rng):
    running = session(2, {"type": "ucb"}, reward={"type": "real"})
    worlds.run(running, worlds.normal([0, 1]), 200)
    running.add_arm("new")
    assert np.bincount(served(running, rng, 92)).tolist() == [30, 30, 32]


def test_klucb_index():
    assert session(2, {"type": "klucb"}).experiment.policy.index_at(1000)(
        0.03, 100, 0.5
    ) == pytest.approx(0.13840, abs=5e-6)


@pytest.mark.parametrize("rate", [0, 1e-9, 0.03, 0.5, 0.999])
@pytest.mark.parametrize("divergence", [1e-11, 1e-4, 0.01])
def test_klucb_solves_its_equation(rate, divergence):
    def excess(upper):
        return special.rel_entr([rate, 1 - rate], [upper, 1 - upper]).sum() - divergence

    root = optimize.brentq(excess, rate, 1 - 1e-15, xtol=1e-18)
    assert highest_rate(rate, divergence) - rate == pytest.approx(root - rate, rel=1e-3)


def test_etc_rotates_until_its_planned_pulls_are_counted(rng):
    running = session(2, {"type": "etc", "m": 2})
    choices = running.experiment.choose(rng, 8)
    assert [choice.arm for choice in choices] == [0, 1] * 4
    running.experiment.count(list(zip(choices, [1, 0, 0, None, 0, 1, 0, 1], strict=True)))
    (again,) = running.experiment.choose(rng)
    assert again.arm == 1
    running.experiment.count([(again, 0)])
    assert served(running, rng, 3) == [0] * 3  # the extra pulls favoured the other arm
    running.experiment.revise(choices[1], 0, 1)
    running.experiment.revise(again, 0, 1)
    assert served(running, rng) == [1]


def test_etc_reports_the_split_that_it_serves(rng):
    running = session(2, {"type": "etc", "m": 300})
    assert shares(running) == [0.5, 0.5]
    worlds.run(running, worlds.clicks([0.1, 0.3]), 600, batch=600)
    assert shares(running) == [0, 1]
    running.add_arm("c")
    assert shares(running) == [0, 0, 1]
    assert served(running, rng, 300) == [2] * 300
    assert shares(running) == pytest.approx([1 / 3] * 3)


def test_etc_is_judged_on_its_rotation_alone(rng):
    running = session(2, {"type": "etc", "m": 30})
    running.experiment.count(
        [
            (choice, float(n % 12 == 0))
            for n, choice in enumerate(running.experiment.choose(rng, 60))
        ]
    )
    assert winner(running) is None
    running.experiment.count([(choice, 1.0) for choice in running.experiment.choose(rng, 5000)])
    report = running.report(0)
    assert report.arms[0].mean > 0.99 and report.arms[1].mean == 0
    assert report.winner is None


def test_thompson_probability():
    running = session(2, THOMPSON)
    outside(running, 0, 1000, 30)
    outside(running, 1, 1000, 40)
    assert shares(running)[1] == pytest.approx(0.84800, abs=5e-6)
    configure(running, policy={"floor": 1})
    assert shares(running) == [0.5, 0.5]


def chances_of_best(posteriors):
    def chance(own):
        rivals = [other for other in posteriors if other is not own]
        quantiles = special.expit(np.linspace(-16, 16, 4001))
        return integrate.trapezoid(
            math.prod(other.cdf(own.ppf(quantiles)) for other in rivals), quantiles
        )

    return [chance(own) for own in posteriors]


@pytest.mark.parametrize(
    ("wins", "losses"),
    [
        ([0, 0, 1], [0, 1000, 999]),
        ([3e7, 0, 30], [97e7, 50, 970]),
        ([1000, 5, 998], [0, 0, 2]),
        ([0.3, 2.5], [7.1, 40.2]),
    ],
)
def test_beta_quadrature(wins, losses, rng):
    expected = chances_of_best(
        [stats.beta(1 + a, 1 + b) for a, b in zip(wins, losses, strict=True)]
    )
    found = best_of_betas(rng, np.array(wins, float), np.array(losses, float))
    assert found == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("spreads", [[1, 1, 1], [1e-6, 1, 1e3], [1e-12, 1e-12, 0.1]])
def test_normal_quadrature(spreads, rng):
    means = [0.5, 0.2, 0.4]
    expected = chances_of_best([stats.norm(*pair) for pair in zip(means, spreads, strict=True)])
    found = best_of_normals(rng, np.array(means) + 1e6, np.array(spreads, float))
    assert found == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("policy", ["thompson", "top_two"])
def test_it_samples_what_it_logs(policy, rng):
    running = session(3, {"type": policy})
    for arm, wins in enumerate([30, 35, 40]):
        outside(running, arm, 1000, wins)
    choices = running.experiment.choose(rng, 5000) + [
        running.experiment.choose(rng)[0] for _ in range(5000)
    ]
    pulls = np.bincount([choice.arm for choice in choices])
    assert stats.chisquare(pulls, 10_000 * choices[0].propensities.shares).pvalue > 0.01


def test_a_bad_new_arm_in_an_old_session_soon_loses_its_share():
    running = session(1, THOMPSON)
    outside(running, 0, 10**7, 10**6)
    running.add_arm("bad")
    assert worlds.run(running, worlds.clicks([0.1, 0]), 1000).sum() < 150


def test_a_session_with_many_arms_keeps_learning_and_names_no_winner(rng):
    running, rates = session(60), np.r_[0.9, np.full(59, 0.1)]
    assert (worlds.run(running, worlds.clicks(rates), 3000, batch=100)[-500:] == 0).mean() > 0.8
    report = running.report(0)
    assert running.experiment.choose(rng)[0].propensities is None
    assert (report.leader, report.winner) == ("arm0", None)
    assert "more than 50 active arms" in report.verdict


def test_untried_arms_share_alike():
    assert shares(session(200)) == pytest.approx([1 / 200] * 200)


def test_one_lucky_click_does_not_lead(rng):
    running = session(2)
    outside(running, 1, 1, 1)
    assert running.report(0).leader == "arm1"
    outside(running, 0, 1000, 40)
    assert running.report(0).leader == "arm0"


@pytest.mark.parametrize("policy", ["thompson", "top_two"])
@pytest.mark.slow
def test_forgetting_follows_a_swap(policy):
    forgetful, steady = (
        np.mean(
            [worlds.swap_regret(half_life, 20_000, seed, {"type": policy}) for seed in range(3)]
        )
        for half_life in (1000, None)
    )
    assert forgetful < steady / 2


def test_uniform_keeps_its_split(rng):
    running = session(["a", "b"], {"type": "uniform", "split": {"b": 10, "a": 90}})
    assert shares(running) == pytest.approx([0.9, 0.1])
    assert np.mean(served(running, rng, 10_000)) == pytest.approx(0.1, abs=0.01)
    running.add_arm("c", share=1 / 3)
    assert shares(running) == pytest.approx([0.6, 0.1 / 1.5, 1 / 3])
