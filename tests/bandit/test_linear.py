"""The policies for arms with vectors, and for requests with a context."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

from bandit.experiment import Experiment
from bandit.spec import SessionSpec
from tests.bandit import worlds
from tests.bandit.worlds import (
    CIRCLE,
    NEAR_TWIN,
    UNIT_NOISE,
    outside,
    session,
    winner,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def information(vectors, counts):
    return (vectors.T * counts) @ vectors


@pytest.mark.parametrize(
    ("policy", "expected"),
    [({"type": "linucb"}, 103), ({"type": "linucb", "beta": "theory"}, 252), ({}, 556)],
)
@pytest.mark.slow
def test_regret_round_a_circle(policy, expected):
    means = CIRCLE[:, 1]
    regrets = [
        worlds.regret(
            session(CIRCLE, policy, reward=UNIT_NOISE),
            means,
            worlds.normal(means),
            5000,
            seed,
            growth=0.05,
        )
        for seed in range(10)
    ]
    assert np.mean(regrets) == pytest.approx(expected, abs=35)


@pytest.mark.parametrize("reward", [UNIT_NOISE, {"type": "real"}])
def test_units_change_no_decision(reward, rng):
    vectors = np.column_stack([np.ones(15), rng.normal(size=(15, 2))])
    plain, rescaled = (
        worlds.run(
            session(vectors * scales, {"type": "linucb"}, reward=reward),
            worlds.normal(vectors[:, 1] + offset),
            400,
        )
        for scales, offset in ((1, 0), ([1, 1e6, 1e-6], 1000))
    )
    assert plain.tolist() == rescaled.tolist()


@pytest.mark.parametrize("beta", [3, "theory"])
def test_linucb_follows_its_formula_with_pending_pulls_in_the_width(beta, rng):
    vectors = rng.normal(size=(12, 3))
    running = session(vectors, {"type": "linucb", "beta": beta}, reward=UNIT_NOISE)
    worlds.run(running, worlds.normal(vectors[:, 0]), 30)
    counts, means = (
        running.experiment.evidence.tally.count.copy(),
        running.experiment.evidence.tally.means(),
    )
    counted = information(vectors, counts)
    theta = np.linalg.solve(counted, vectors.T @ (counts * np.nan_to_num(means)))
    if beta == "theory":
        warm = information(vectors, running.experiment.model.warm_up.pulls)
        level, growth = 2 * np.log(2 / 0.05), np.log(np.linalg.det(counted) / np.linalg.det(warm))
        beta = np.sqrt(3) + np.sqrt(level) + np.sqrt(level + growth)
    for choice in running.experiment.choose(rng, 50) + running.experiment.choose(rng, 50):
        widths = np.sqrt((vectors @ np.linalg.inv(information(vectors, counts)) * vectors).sum(1))
        assert choice.arm == (vectors @ theta + beta * widths).argmax()
        counts[choice.arm] += 1


@pytest.mark.parametrize("policy", ["linucb", "lints"])
def test_raw_features_are_still_right_after_many_updates(policy, rng):
    vectors = load_breast_cancer().data
    truth = rng.normal(size=30) / vectors.std(axis=0) / 5
    running = session(vectors, {"type": policy}, reward={"type": "real"})
    means = vectors @ truth
    served = worlds.run(running, worlds.normal(means), 100_000, growth=0.1)
    counts, observed = (
        running.experiment.evidence.tally.count,
        running.experiment.evidence.tally.means(),
    )
    roots, scales = np.sqrt(counts), vectors.std(axis=0)
    fitted = np.linalg.lstsq(vectors / scales * roots[:, None], np.nan_to_num(observed) * roots)[0]
    assert running.report(0).theta == pytest.approx(fitted / scales, rel=1e-7)
    prediction = running.experiment.model.predict(running.experiment.arms.live, None)
    assert prediction.means == pytest.approx(vectors / scales @ fitted, abs=1e-7)
    assert prediction.sigma == pytest.approx(1, abs=0.01)
    assert np.bincount(served[-10_000:]).argmax() == means.argmax()


def test_dependent_columns_and_a_new_direction(rng):
    running = session([[1, 1, 0], [2, 2, 0], [0, 0, 0]], {"type": "linucb"}, reward=UNIT_NOISE)
    worlds.run(running, worlds.normal([1, 2, 0], 0), 50)
    assert running.report(0).theta == pytest.approx([0.5, 0.5, 0])
    running.add_arm("new", [0, 0, 1])
    assert running.report(0).arms[3].predicted is None
    assert worlds.run(running, worlds.normal([1, 2, 0, 9], 0), 50)[-1] == 3
    assert running.report(0).theta == pytest.approx([0.5, 0.5, 9])


def test_an_arm_that_is_never_eligible_does_not_stall_the_warm_up(rng):
    running = session(np.eye(3), {"type": "linucb"}, reward=UNIT_NOISE)
    running.plan()
    for _ in range(200):
        (choice,) = running.experiment.choose(rng, eligible=["0", "1"])
        running.experiment.count([(choice, rng.normal(3 * choice.arm))])
    assert running.experiment.arms.pulls[1] > 150
    assert running.experiment.choose(rng)[0].arm == 2


@pytest.mark.parametrize("policy", ["lints", "linucb", "rage", "elimination"])
def test_an_experiment_on_vectors_learns_with_no_session(policy, rng):
    body = {"arms": {"a": [1, 0], "b": [0, 1]}, "policy": {"type": policy}}
    experiment = Experiment(SessionSpec.model_validate(body))
    for _ in range(40):
        choices = experiment.choose(rng, 50)
        experiment.count([(c, float(rng.random() < (0.1, 0.6)[c.arm])) for c in choices])
    assert experiment.report(rng).arms[1].share > 0.9


def test_a_stale_plan_is_ignored():
    running = session(np.eye(3))
    plan = pickle.loads(pickle.dumps(running.experiment.plan_request())).solve()
    running.retire_arm("0")
    running.install_plan(plan)
    assert running.experiment.plan_request().vectors.tolist() == [[0, 1, 0], [0, 0, 1]]


def play_contexts(running, contexts, rewards, rng):
    served = []
    for context, row in zip(contexts, rewards, strict=True):
        (choice,) = running.experiment.choose(rng, context=context)
        running.experiment.count([(choice, float(row[choice.arm]))])
        served.append(choice.arm)
    return np.array(served)


@pytest.mark.parametrize("policy", ["linucb", "lints"])
def test_context_is_learned_in_any_units(policy, rng):
    signals = rng.normal(size=(600, 2))
    means = np.column_stack([signals[:, 0], -signals[:, 0]]) + 50
    rewards = means + rng.normal(size=means.shape) / 4
    # A time stamp, a tiny feature, a constant and a repeat.
    raw = np.column_stack(
        [1.7e9 + signals[:, 0], 1e-8 * signals[:, 1], np.ones(600), signals[:, 1]]
    )
    running = session(2, {"type": policy}, context_size=4, reward={"type": "real"})
    served = play_contexts(running, raw, rewards, rng)
    assert (served == means.argmax(axis=1))[-300:].mean() > 0.9
    report = running.report(0)
    assert report.winner is None
    for arm, expected in zip(report.arms, means.T, strict=True):
        assert np.abs(arm.theta[0] + raw @ arm.theta[1:] - expected).mean() < 0.1
        assert arm.share == pytest.approx(0.5, abs=0.1)


def test_context_is_forgotten(rng):
    contexts = rng.normal(size=(1500, 1))
    signs = np.where(np.arange(1500) < 1000, 1, -1)[:, None]
    means = signs * contexts * [1, -1]
    rewards = means + rng.normal(size=means.shape) / 4
    right = {}
    for half_life in (None, 50):
        policy = {"type": "linucb", "half_life": half_life}
        running = session(2, policy, context_size=1, reward={"type": "real"})
        served = play_contexts(running, contexts, rewards, rng)
        right[half_life] = (served == means.argmax(axis=1))[-200:].mean()
    assert right[50] > 0.9 > 0.3 > right[None]


def test_pending_contexts_spread_a_burst(rng):
    running = session(3, {"type": "linucb"}, context_size=1, reward=UNIT_NOISE)
    for arm in range(3):
        for context in (-1, 1):
            outside(running, arm, 5, 0, 5, [context])
    singly = [running.experiment.choose(rng, context=[0.5])[0].arm for _ in range(30)]
    at_once = [choice.arm for choice in running.experiment.choose(rng, 30, [0.5])]
    assert np.bincount(singly).tolist() == np.bincount(at_once).tolist() == [10, 10, 10]


@pytest.mark.parametrize(("policy", "expected"), [("rage", 5520), ("elimination", 3.75e6)])
def test_pulls_to_the_best_arm(policy, expected):
    experiments = [session(NEAR_TWIN, {"type": policy}, reward=UNIT_NOISE) for _ in range(100)]
    pulls = [
        worlds.pulls_to_identify(running, 2 * NEAR_TWIN[:, 0], seed)
        for seed, running in enumerate(experiments)
    ]
    assert np.mean(pulls) == pytest.approx(expected, rel=0.15)
    assert np.mean([winner(running) != 0 for running in experiments]) <= 0.05


def test_a_phase_is_judged_on_its_planned_pulls_alone(rng):
    running = session(np.eye(2), {"type": "elimination"}, reward=UNIT_NOISE)
    running.plan()
    each = int(np.ceil(2 * 2 * 4 * np.log(2 * 2 * 2 / 0.05) / 2))
    choices = running.experiment.choose(rng, 1000)
    planned, extra = choices[: 2 * each], choices[2 * each :]
    assert [choice.arm for choice in planned].count(0) == each
    assert {choice.probability for choice in planned} == {1}
    assert [choice.probability for choice in extra] == pytest.approx([0.5] * len(extra))
    running.experiment.count(
        [(planned[0], None)] + [(choice, 2.0 * choice.arm) for choice in planned[1:]]
    )
    running.experiment.count([(choice, -100.0 * choice.arm) for choice in extra])
    assert "needs 1 more" in running.report(0).verdict
    (again,) = running.experiment.choose(rng)
    assert again.arm == planned[0].arm
    running.experiment.count([(again, 0.0)])
    report = running.report(0)
    assert (report.leader, report.winner) == ("1", "1")


@pytest.mark.parametrize("policy", ["rage", "elimination"])
def test_identical_vectors_merge_and_a_retired_winner_reopens_the_race(policy):
    running = session([[1, 0], [1, -0.0], [0, 1], [0.1, 0.1]], {"type": policy}, reward=UNIT_NOISE)
    means = np.array([3, 3, 1.5, 0.45])
    for retired, best in ((None, 0), ("0", 1), ("1", 2)):
        if retired:
            running.retire_arm(retired)
            assert winner(running) is None
        worlds.pulls_to_identify(running, means, 0)
        assert winner(running) == best


def test_rage_copes_with_many_arms(rng):
    vectors = rng.normal(size=(300, 4))
    running = session(vectors, {"type": "rage"}, reward=UNIT_NOISE)
    worlds.pulls_to_identify(running, vectors[:, 0], 0)
    assert winner(running) == vectors[:, 0].argmax()


@pytest.mark.parametrize("policy", ["linucb", "lints"])
@pytest.mark.parametrize("outlier", [1e6, 1e15])
def test_a_first_context_that_is_cancelled_leaves_no_trace(policy, outlier, rng):
    running = session(2, {"type": policy}, context_size=1, reward={"type": "real"})
    (first,) = running.experiment.choose(rng, context=[outlier])
    running.experiment.count([(first, None)])
    contexts = rng.normal(size=(600, 1))
    play_contexts(running, contexts, contexts * [1, -1] + rng.normal(size=(600, 2)) / 10, rng)
    assert [arm.theta[1] for arm in running.report(0).arms] == pytest.approx([1, -1], abs=0.05)


def test_nor_does_one_that_is_cancelled_after_it_was_counted(rng):
    running = session(2, {"type": "linucb"}, context_size=1, reward={"type": "real", "default": 0})
    (first,) = running.experiment.choose(rng, context=[1e6])
    running.experiment.count([(first, 0.0)])
    contexts = rng.normal(size=(600, 1))
    rewards = contexts * [1, -1] + rng.normal(size=(600, 2)) / 10
    play_contexts(running, contexts[:50], rewards[:50], rng)
    running.experiment.revise(first, 0.0, None)
    play_contexts(running, contexts[50:], rewards[50:], rng)
    assert [arm.theta[1] for arm in running.report(0).arms] == pytest.approx([1, -1], abs=0.1)
