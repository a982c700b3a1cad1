"""Simulations: their regret, their calls, their rewards and their refusals."""

import numpy as np
import pytest
from pydantic import ValidationError

from bandit.errors import InvalidInput
from bandit.simulation.environment import Environment
from bandit.simulation.simulate import simulate
from bandit.simulation.spec import SimulationSpec

BOUNDED = {"type": "bounded", "low": -1, "high": 3, "default": None}


def spec(**fields):
    body = {"arms": ["a", "b"], "means": [0.2, 0.6], "horizon": 1000, "runs": 3, "batch": 20}
    return SimulationSpec.model_validate(body | fields)


def test_the_regret_of_explore_then_commit_is_its_rotation():
    result = simulate(spec(policy={"type": "etc", "m": 100}), seed=1)
    (found,) = result.results
    assert result.times == list(range(10, 1001, 10))
    assert found.curve.mean == pytest.approx([0.2 * min(time, 200) for time in result.times])
    assert found.shares == pytest.approx({"a": 0.1, "b": 0.9})


def test_delay_lengthens_the_rotation():
    (found,) = simulate(spec(policy={"type": "etc", "m": 100}, delay=300), seed=1).results
    assert found.regret == pytest.approx(0.2 * 500)


def test_the_default_loses_less_and_decides_later():
    body = spec(policies=[{}, {"type": "uniform"}], means={"b": 0.6, "a": 0.2}, runs=8)
    default, uniform = simulate(body, seed=1).results
    assert uniform.regret == pytest.approx(200, rel=0.05)
    assert default.regret < uniform.regret / 4
    assert uniform.winner.median_decisions < default.winner.median_decisions
    assert (uniform.winner.named, uniform.winner.wrong) == (1, 0)


def test_any_winner_among_equal_arms_is_wrong():
    body = spec(policy={"type": "uniform"}, means=[0.5, 0.5], alpha=0.5, runs=100, batch=100)
    winner = simulate(body, seed=1).results[0].winner
    assert winner.wrong == winner.named > 0


def test_with_the_decisions_of_a_day_a_stop_waits_for_the_duration():
    body = {"means": [0.05, 0.1], "horizon": 300_000, "batch": None, "per_day": 20_000}
    for duration, least in ((None, 7), (2 * 86_400, 2), (0, 0)):
        (found,) = simulate(spec(**body, duration=duration), seed=1).results
        assert found.winner.median_days < 1 and least <= found.stop.median_days < least + 1.5
    timeless = simulate(spec(), seed=1)
    assert timeless.results[0].stop.median_days is None and "per_day" in timeless.notes[0]


def test_where_less_is_better_regret_and_wrong_calls_follow():
    (found,) = simulate(spec(reward={"goal": "min"}, policy={"type": "etc", "m": 300}), 1).results
    assert found.regret == pytest.approx(0.4 * 300) and found.shares["a"] == pytest.approx(0.7)
    assert (found.winner.named, found.winner.wrong, found.stop.wrong) == (1, 0, 0)


def test_the_seed_fixes_the_answer():
    assert simulate(spec(), seed=1) == simulate(spec(), seed=1)
    assert simulate(spec(), seed=1).results != simulate(spec(), seed=2).results


def test_vectors_and_context():
    real = {"means": None, "reward": {"type": "real", "sigma": 0.2}, "horizon": 200, "runs": 1}
    vectors = spec(arms=[[1, 0], [0, 1]], theta=[0, 1], policy={"type": "rage"}, **real)
    assert simulate(vectors, seed=1).results[0].winner.named == 1
    context = spec(context_size=1, theta=[[0, 1], [0, -1]], batch=None, **real)
    even_split_regret = 200 * np.sqrt(2 / np.pi)
    assert simulate(context, seed=1).results[0].regret < even_split_regret / 4


@pytest.mark.parametrize("reward", [BOUNDED, {"type": "real"}, {"type": "revenue"}])
def test_rewards_have_the_given_mean_and_noise(reward):
    body = spec(reward=reward, noise=0.8)
    rewards = Environment(body).rewards(np.random.default_rng(0), 1, 100_000, range(100_000), None)
    assert (rewards.mean, np.sqrt(rewards.scatter / rewards.size)) == pytest.approx(
        (0.6, 0.8), abs=0.02
    )
    body.reward.family.check(rewards.least)
    body.reward.family.check(rewards.greatest)


def test_stopping_keeps_the_finished_runs():
    def allowing(batches):
        answers = iter([True] * batches)
        return lambda _: next(answers, False)

    result = simulate(spec(), 1, allowing(120))
    assert result.results == simulate(spec(runs=2), 1).results
    assert result.notes[0] == "Time ran out after 2 of the 3 runs."
    with pytest.raises(InvalidInput, match="horizon"):
        simulate(spec(), 1, allowing(10))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"means": None}, "one of means and theta"),
        ({"means": [0.1]}, "each of the 2 arms"),
        ({"means": {"a": 0.1, "c": 0.2}}, "arm 'b'"),
        ({"means": [3, 4]}, "from 0 to 1"),
        ({"means": None, "theta": [1, 2]}, "needs arms that are vectors"),
        ({"arms": [[1], [2]], "means": None, "theta": [1, 2]}, "list of 1 numbers"),
        ({"context_size": 1}, "intercept"),
        ({"noise": 1}, "binary"),
        ({"duration": 60}, "per_day is required"),
        ({"noise": 2, "reward": BOUNDED}, "noise is more"),
        ({"policy": {}, "policies": [{}]}, "both"),
        ({"policies": [{"type": "rage"}]}, "must be vectors"),
    ],
)
def test_refusals(fields, cause):
    with pytest.raises(ValidationError) as refused:
        spec(**fields)
    assert cause in refused.value.errors()[0]["msg"]
