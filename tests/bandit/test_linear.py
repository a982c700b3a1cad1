import pickle

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

from tests.bandit import worlds
from tests.bandit.worlds import CIRCLE, NEAR_TWIN, PLANNER, UNIT_NOISE, session


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def information(vectors, counts):
    return (vectors.T * counts) @ vectors


@pytest.mark.parametrize(
    ("policy", "expected"),
    [({"type": "linucb"}, 103), ({"type": "linucb", "beta": "theory"}, 252), ({}, 556)],
)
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
    experiment = session(vectors, {"type": "linucb", "beta": beta}, reward=UNIT_NOISE)
    worlds.run(experiment, worlds.normal(vectors[:, 0]), 30)
    _, counts, means = experiment.totals()
    counted = information(vectors, counts)
    theta = np.linalg.solve(counted, vectors.T @ (counts * np.nan_to_num(means)))
    if beta == "theory":
        warm = information(vectors, experiment.policy.model.warm_up)
        level, growth = 2 * np.log(2 / 0.05), np.log(np.linalg.det(counted) / np.linalg.det(warm))
        beta = np.sqrt(3) + np.sqrt(level) + np.sqrt(level + growth)
    for choice in experiment.choose(rng, 50) + experiment.choose(rng, 50):
        widths = np.sqrt((vectors @ np.linalg.inv(information(vectors, counts)) * vectors).sum(1))
        assert choice.arm == (vectors @ theta + beta * widths).argmax()
        counts[choice.arm] += 1


@pytest.mark.parametrize("policy", ["linucb", "lints"])
def test_raw_features_are_still_right_after_many_updates(policy, rng):
    vectors = load_breast_cancer().data
    truth = rng.normal(size=30) / vectors.std(axis=0) / 5
    experiment = session(vectors, {"type": policy}, reward={"type": "real"})
    means = vectors @ truth
    served = worlds.run(experiment, worlds.normal(means), 100_000, growth=0.1)
    _, counts, observed = experiment.totals()
    roots, scales = np.sqrt(counts), vectors.std(axis=0)
    fitted = np.linalg.lstsq(vectors / scales * roots[:, None], np.nan_to_num(observed) * roots)[0]
    assert experiment.report(rng).theta == pytest.approx(fitted / scales, rel=1e-7)
    prediction = experiment.policy.model.predict(experiment.arms.live, None, pending=False)
    assert prediction.means == pytest.approx(vectors / scales @ fitted, abs=1e-7)
    assert prediction.sigma == pytest.approx(1, abs=0.01)
    assert np.bincount(served[-10_000:]).argmax() == means.argmax()


def test_dependent_columns_and_a_new_direction(rng):
    experiment = session([[1, 1, 0], [2, 2, 0], [0, 0, 0]], {"type": "linucb"}, reward=UNIT_NOISE)
    worlds.run(experiment, worlds.normal([1, 2, 0], 0), 50)
    assert experiment.report(rng).theta == pytest.approx([0.5, 0.5, 0])
    experiment.add_arm("new", [0, 0, 1])
    assert experiment.report(rng).arms[3].predicted is None
    assert worlds.run(experiment, worlds.normal([1, 2, 0, 9], 0), 50)[-1] == 3
    assert experiment.report(rng).theta == pytest.approx([0.5, 0.5, 9])


def test_an_arm_that_is_never_eligible_does_not_stall_the_warm_up(rng):
    experiment = session(np.eye(3), {"type": "linucb"}, reward=UNIT_NOISE)
    PLANNER.prepare(experiment)
    for _ in range(200):
        (choice,) = experiment.choose(rng, eligible=["0", "1"])
        experiment.count([(choice, rng.normal(3 * choice.arm))])
    assert experiment.totals()[0][1] > 150
    assert experiment.choose(rng)[0].arm == 2


def test_a_stale_plan_is_ignored():
    experiment = session(np.eye(3))
    plan = pickle.loads(pickle.dumps(experiment.plan_request())).solve()
    experiment.retire_arm("0")
    experiment.install_plan(plan)
    assert experiment.plan_request().vectors.tolist() == [[0, 1, 0], [0, 0, 1]]


def play_contexts(experiment, contexts, rewards, rng):
    served = []
    for context, row in zip(contexts, rewards, strict=True):
        (choice,) = experiment.choose(rng, context=context)
        experiment.count([(choice, float(row[choice.arm]))])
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
    experiment = session(2, {"type": policy}, context_size=4, reward={"type": "real"})
    served = play_contexts(experiment, raw, rewards, rng)
    assert (served == means.argmax(axis=1))[-300:].mean() > 0.9
    report = experiment.report(rng)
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
        experiment = session(2, policy, context_size=1, reward={"type": "real"})
        served = play_contexts(experiment, contexts, rewards, rng)
        right[half_life] = (served == means.argmax(axis=1))[-200:].mean()
    assert right[50] > 0.9 > 0.3 > right[None]


def test_pending_contexts_spread_a_burst(rng):
    experiment = session(3, {"type": "linucb"}, context_size=1, reward=UNIT_NOISE)
    for arm in range(3):
        for context in (-1, 1):
            experiment.add_outside(arm, 5, 0, 5, [context])
    singly = [experiment.choose(rng, context=[0.5])[0].arm for _ in range(30)]
    at_once = [choice.arm for choice in experiment.choose(rng, 30, [0.5])]
    assert np.bincount(singly).tolist() == np.bincount(at_once).tolist() == [10, 10, 10]


@pytest.mark.parametrize(("policy", "expected"), [("rage", 5520), ("elimination", 3.75e6)])
def test_pulls_to_the_best_arm(policy, expected):
    experiments = [session(NEAR_TWIN, {"type": policy}, reward=UNIT_NOISE) for _ in range(100)]
    pulls = [
        worlds.pulls_to_identify(experiment, 2 * NEAR_TWIN[:, 0], seed)
        for seed, experiment in enumerate(experiments)
    ]
    assert np.mean(pulls) == pytest.approx(expected, rel=0.15)
    assert np.mean([experiment.winner() != 0 for experiment in experiments]) <= 0.05


def test_a_phase_is_judged_on_its_planned_pulls_alone(rng):
    experiment = session(np.eye(2), {"type": "elimination"}, reward=UNIT_NOISE)
    PLANNER.prepare(experiment)
    each = int(np.ceil(2 * 2 * 4 * np.log(2 * 2 * 2 / 0.05) / 2))
    choices = experiment.choose(rng, 1000)
    planned, extra = choices[: 2 * each], choices[2 * each :]
    assert [choice.arm for choice in planned].count(0) == each
    assert {choice.probability for choice in planned} == {1}
    assert [choice.probability for choice in extra] == pytest.approx([0.5] * len(extra))
    experiment.count([(planned[0], None)] + [(choice, 2.0 * choice.arm) for choice in planned[1:]])
    experiment.count([(choice, -100.0 * choice.arm) for choice in extra])
    assert "needs 1 more" in experiment.report(rng).verdict
    (again,) = experiment.choose(rng)
    assert again.arm == planned[0].arm
    experiment.count([(again, 0.0)])
    report = experiment.report(rng)
    assert (report.leader, report.winner) == ("1", "1")


@pytest.mark.parametrize("policy", ["rage", "elimination"])
def test_identical_vectors_merge_and_a_retired_winner_reopens_the_race(policy):
    experiment = session(
        [[1, 0], [1, -0.0], [0, 1], [0.1, 0.1]], {"type": policy}, reward=UNIT_NOISE
    )
    means = np.array([3, 3, 1.5, 0.45])
    for retired, winner in ((None, 0), ("0", 1), ("1", 2)):
        if retired:
            experiment.retire_arm(retired)
            assert experiment.winner() is None
        worlds.pulls_to_identify(experiment, means, 0)
        assert experiment.winner() == winner


def test_rage_copes_with_many_arms(rng):
    vectors = rng.normal(size=(300, 4))
    experiment = session(vectors, {"type": "rage"}, reward=UNIT_NOISE)
    worlds.pulls_to_identify(experiment, vectors[:, 0], 0)
    assert experiment.winner() == vectors[:, 0].argmax()
