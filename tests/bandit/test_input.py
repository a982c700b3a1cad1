"""Defaults, refusals and extreme input of a session."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from bandit.errors import BanditError, InvalidInput, StateConflict
from bandit.rewards.spec import RewardSpec
from bandit.session.session import Session
from bandit.spec import SessionSpec
from tests.bandit.test_every_policy import SPECS, plain
from tests.bandit.worlds import PLANS, configure, outside, session

PLANE = [[1, 0], [0, 1]]
BOUNDED = {"type": "bounded", "low": 1, "high": 5, "default": 1}


def test_defaults():
    spec = session(2).spec
    assert (spec.policy.type, spec.policy.floor, spec.alpha) == ("top_two", 0.02, 0.05)
    assert (spec.policy.challenge, spec.reward.late) == (0.2, "count")
    assert (spec.reward.type, spec.reward.window, spec.reward.default) == ("binary", 3600, 0)
    assert session(PLANE).spec.policy.type == "lints"
    visitors = {"attributes": {"age": "number"}}
    assert session(2, **visitors).spec.policy.type == "top_two"
    for arms, fields in ((2, {"context_size": 3}), (PLANE, visitors), (None, {"vector_size": 2})):
        assert session(arms, **fields).spec.policy.type == "soft_ucb"
    assert RewardSpec(type="real").default is None
    assert RewardSpec(type="revenue").default == 0
    assert RewardSpec(default=None).default is None


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"arms": []}, "at least 1"),
        ({"arms": "ab"}, "list of names"),
        ({"arms": ["a", "a"]}, "'a' 2 times"),
        ({"arms": ["a", 1]}, "valid string"),
        ({"arms": ["a\x00"]}, "control"),
        ({"arms": ["a", ".."]}, "URL"),
        ({"arms": [str(n) for n in range(1001)]}, "at most 1000"),
        ({"arms": [[1, 0], [1]]}, "one length"),
        ({"arms": [[0, 0]]}, "only zeros"),
        ({"arms": [[1, 1e-320]]}, "smaller units"),
        ({"arms": [[float("nan")]]}, "finite"),
        ({"arms": [[10**400]]}, "number"),
        ({"arms": [[True]]}, "number"),
        ({"arms": None, "factors": {"x": [0, 1]}, "context_size": 2}, "context_size needs"),
        ({"vector_size": 2}, "arms cannot go with vector_size"),
        ({"arms": None, "vector_size": 2, "policy": {"type": "rage"}}, "vector_size cannot"),
        ({"arms": PLANE, "context_size": 2, "policy": {"type": "rage"}}, "context_size cannot"),
        ({"arms": PLANE, "policy": {"type": "ucb"}}, "would ignore vectors"),
        ({"arms": PLANE, "policy": {"type": "linucb", "delta": 0.1}}, "only with"),
        ({"arms": PLANE, "policy": {"type": "rage"}, "reward": {"type": "real"}}, "reward.sigma"),
        ({"arms": [str(n) for n in range(200)], "context_size": 100}, "may have 196"),
        ({"policy": {"type": "greedy"}}, "must be one of"),
        ({"policy": {"type": ["ucb"]}}, "must be one of"),
        ({"policy": {"horizon": 10}}, "not an option of top_two"),
        ({"policy": {"type": "linucb"}}, "must be vectors"),
        ({"policy": {"type": "etc"}}, "policy.m or policy.horizon"),
        ({"policy": {"type": "etc", "m": 10, "horizon": 19}}, "at least the 20"),
        ({"policy": {"type": "etc", "m": 10, "half_life": 5}}, "not an option of etc"),
        ({"policy": {"type": "ucb", "horizon": 1.5}}, "integer"),
        ({"policy": {"type": "ucb", "gap": 0.1}}, "needs policy.horizon"),
        ({"policy": {"type": "ucb"}, "context_size": 2}, "context_size cannot"),
        ({"policy": {"type": "klucb"}, "reward": {"type": "real"}}, "binary or bounded"),
        ({"policy": {"type": "uniform", "split": [1]}}, "each of the 2 arms"),
        ({"policy": {"type": "uniform", "split": {"a": 1, "x": 1}}}, "exactly the arms"),
        ({"reward": {"type": "bounded", "low": 0, "high": 1}}, "default is required"),
        ({"reward": {**BOUNDED, "default": 0}}, "reward.default must be from 1 to 5"),
        ({"reward": {**BOUNDED, "high": 1}}, "must exceed"),
        ({"reward": {"low": 0}}, "for bounded"),
        ({"reward": {"sigma": 1}}, "reward.sigma is for"),
        ({"reward": {"window": "60"}}, "number"),
        ({"reward": {"cap": 5}}, "reward.cap is for revenue"),
        ({"reward": {"type": "revenue", "cap": 5, "sigma": 1}}, "cannot go with"),
        ({"control": "c"}, "control names 'c'"),
        ({"fallback": "c"}, "fallback names 'c'"),
        ({"duration": -1}, "greater than or equal to 0"),
        ({"sticky": "no"}, "boolean"),
        ({"reward": {"goal": "lower"}}, "'max' or 'min'"),
        ({"reward": {"aggregate": "mean"}}, "reward.aggregate must be first for binary"),
        ({"metrics": {"m": {**BOUNDED, "aggregate": "sum"}}}, "metrics.m.aggregate must be"),
        ({"margin": 5}, "0.05 is 5%"),
        ({"alpha": 0}, "greater than"),
        ({"seed": True}, "integer"),
    ],
)
def test_refused_specs(fields, cause):
    with pytest.raises(ValidationError) as refused:
        SessionSpec.model_validate({"arms": ["a", "b"], **fields})
    assert cause in refused.value.errors()[0]["msg"]


@pytest.mark.parametrize(
    ("reward", "totals"),
    [
        ({}, (10, 11, None)),
        ({}, (10, 2.5, None)),
        ({}, (10, float("nan"), None)),
        ({}, (10, 3, 4)),
        ({}, (0, 0, None)),
        (BOUNDED, (10, 9, 10)),
        (BOUNDED, (10, 30, 131)),
        ({"type": "real"}, (10, 30, None)),
        ({"type": "real"}, (10, 30, 89)),
        ({"type": "real"}, (1, 3, 10)),
        ({"type": "real"}, (2, 0, 1e308)),
        ({"type": "revenue"}, (10, -1, 1)),
        ({"type": "revenue"}, (10, 30, 901)),
    ],
)
def test_impossible_totals(reward, totals):
    with pytest.raises(InvalidInput):
        RewardSpec.model_validate(reward).family.totals(*totals)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.floats(1, 5), min_size=1, max_size=20), st.sampled_from(["real", "revenue", None])
)
def test_real_totals_are_accepted(rewards, kind):
    spec = RewardSpec.model_validate({"type": kind} if kind else BOUNDED)
    scatter = spec.family.totals(len(rewards), sum(rewards), sum(y * y for y in rewards)).scatter
    assert scatter == pytest.approx(np.var(rewards) * len(rewards), abs=1e-9)


def test_changing_arms():
    running, rng = session(["a", "b", "c"]), np.random.default_rng(0)
    experiment = running.experiment
    assert running.retire_arm("c") and not running.retire_arm("c")
    with pytest.raises(StateConflict):
        experiment.choose(rng, eligible=["c"])
    with pytest.raises(StateConflict):
        configure(running, serve="c")
    configure(running, serve="a")
    assert experiment.choose(rng, eligible=["b", "c"])[0].arm == 1
    with pytest.raises(StateConflict, match="served to everyone"):
        running.retire_arm("a")
    configure(running, serve=None)
    running.retire_arm("a")
    with pytest.raises(StateConflict, match="last active"):
        running.retire_arm("b")
    assert running.add_arm("c") and not running.add_arm("c")
    assert experiment.names == ["a", "b", "c"]


EXTREMES = [0.0, 1.0, -1.0, 0.1, 5.0, 1e15, -1e15, 1e-15, 1e-160, 1e-320]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SPECS)
@pytest.mark.slow
def test_extreme_input_in_any_order_never_breaks_a_session(name):
    for seed in range(2):
        abuse(SPECS[name], seed, steps=50)


def abuse(spec, seed, steps):
    running, rng = Session(spec, PLANS), np.random.default_rng(seed)
    experiment = running.experiment
    values = rng.choice(EXTREMES, rng.integers(1, 5)).tolist()
    low, high = spec.reward.family.limits
    waiting, counted = [], []

    def numbers(size):
        return rng.choice(values, size).tolist() if size else None

    def reward():
        if spec.reward.type == "binary":
            return float(rng.integers(2))
        return min(max(numbers(1)[0], low), high)

    def choose():
        running.plan()
        eligible = [any_arm(), any_arm()] if rng.random() < 0.2 else None
        waiting.extend(
            experiment.choose(rng, int(rng.choice([1, 40])), numbers(spec.context_size), eligible)
        )

    def count():
        outcomes = [(choice, reward() if rng.random() < 0.9 else None) for choice in waiting[:60]]
        del waiting[:60]
        experiment.count(outcomes)
        counted.extend(outcomes)

    def revise():
        if counted:
            experiment.revise(
                *counted.pop(rng.integers(len(counted))), rng.choice([None, reward()])
            )

    def add_outside():
        size, value = int(rng.choice([1, 10**12])), reward()
        arm = experiment.arms.find(any_arm())
        outside(running, arm, size, size * value, size * value**2, numbers(spec.context_size))

    def any_arm():
        return experiment.names[rng.integers(len(experiment.names))]

    actions = [
        *(choose, count) * 4,
        *(revise, revise, add_outside),
        lambda: running.add_arm(f"new{rng.integers(3)}", numbers(experiment.arms.vectors.shape[1])),
        lambda: running.retire_arm(any_arm()),
    ]
    for step in range(steps):
        try:
            actions[rng.integers(len(actions))]()
        except BanditError:
            continue
        assert all(0 < choice.probability <= 1 for choice in waiting)
        if step % 5 == 0:
            report = experiment.report(rng)
            assert sum(arm.share for arm in report.arms) == pytest.approx(1)
            plain([report.model_dump(), experiment.record()])
