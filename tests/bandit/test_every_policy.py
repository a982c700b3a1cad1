"""What every policy in the registry must do, in every kind of session that it accepts."""

import copy
import itertools
import json
import pickle

import numpy as np
import pytest
from pydantic import ValidationError

from bandit.errors import BanditError, InvalidInput
from bandit.policies.registry import POLICIES
from bandit.session.session import Session
from bandit.spec import SessionSpec
from tests.bandit.worlds import PLANS, configure, outside

VECTORS = {"a": [1, 0, 0], "b": [0, 1, 0], "c": [0, 0, 1], "d": [0.5, 0.5, 0]}
MEANS = np.array([0.1, 0.2, 0.9, 0.15, 0.5])
ARMS = {
    "names": {"arms": list(VECTORS)},
    "vectors": {"arms": VECTORS},
    "context": {"arms": list(VECTORS), "context_size": 2},
}
REWARDS = {
    "binary": {},
    "bounded": {"type": "bounded", "low": -5, "high": 5, "default": None},
    "real": {"type": "real"},
    "revenue": {"type": "revenue"},
}
BOUNDS = frozenset({"lower", "upper"})
OPTIONS = {"plain": {}, "horizon": {"horizon": 600}, "forgetful": {"half_life": 300}}


def accepted_specs():
    specs = {}
    for policy, arms, reward, options in itertools.product(POLICIES, ARMS, REWARDS, OPTIONS):
        body = {
            **ARMS[arms],
            "reward": REWARDS[reward],
            "policy": {"type": policy, **OPTIONS[options]},
        }
        try:
            specs[f"{policy}-{arms}-{reward}-{options}"] = SessionSpec.model_validate(body)
        except ValidationError:
            continue
    return specs


SPECS = accepted_specs()


@pytest.fixture(params=SPECS)
def driver(request):
    return Driver(SPECS[request.param])


class Driver:
    def __init__(self, spec):
        self.session = Session(spec, PLANS)
        self.experiment = self.session.experiment
        self.rng = np.random.default_rng(1)

    def restored(self):
        twin = Driver(self.session.spec)
        twin.session.restore(pickle.loads(pickle.dumps(self.session.record())))
        twin.rng = self.rng
        return twin

    def context(self):
        return self.rng.normal(size=2).tolist() if self.experiment.spec.context_size else None

    def choose(self, count=1, eligible=None):
        return self.experiment.choose(self.rng, count, self.context(), eligible)

    def reward(self, arm):
        kind = self.experiment.spec.reward.type
        if kind == "real":
            return self.rng.normal(MEANS[arm], 0.5)
        hit = float(self.rng.random() < MEANS[arm])
        return 10 * hit - 5 if kind == "bounded" else hit

    def outcomes(self, choices):
        return [(choice, self.reward(choice.arm)) for choice in choices]

    def run(self, rounds, count=10):
        served = []
        for _ in range(rounds):
            choices = self.choose(count)
            self.experiment.count(self.outcomes(choices))
            served += [choice.arm for choice in choices]
        return served

    def add_arm(self):
        vector = [0.3, 0.3, 0.45] if self.experiment.arms.vectors.size else None
        assert self.session.add_arm("e", vector)

    def report(self):
        return self.experiment.report(np.random.default_rng(0))


def plain(value):
    """The state as JSON, which also proves that it is plain data."""
    return json.dumps(
        value, default=lambda array: np.asarray(list(array)).tolist(), allow_nan=False
    )


def test_every_policy_is_covered():
    assert {spec.policy.type for spec in SPECS.values()} == set(POLICIES)


def test_the_spec_survives_saving(driver):
    spec = driver.experiment.spec
    assert SessionSpec.model_validate_json(spec.model_dump_json()) == spec


@pytest.mark.slow
def test_it_finds_the_best_arm(driver):
    driver.run(20, 5)
    late = driver.run(30, 50)[-500:]
    report = driver.report()
    assert report.leader == "c"
    assert report.winner in ("c", None)
    if report.policy["type"] != "uniform":
        assert late.count(2) > 300
        assert max(report.arms, key=lambda arm: arm.share).arm == "c"


@pytest.mark.parametrize("name", [name for name in SPECS if "revenue" not in name])
@pytest.mark.slow
def test_a_test_of_min_mirrors_one_of_max(name):
    """Each vector's entries add up to 1, so a linear model can mirror a rate too."""
    spec = SPECS[name].model_copy(update={"duration": 0.0})
    shift = 1 if spec.reward.type == "binary" else 0
    more = Driver(spec)
    less = Driver(
        spec.model_copy(update={"reward": spec.reward.model_copy(update={"goal": "min"})})
    )
    less.reward = lambda arm: shift - Driver.reward(less, arm)
    for count in (5, 60):
        assert less.run(12, count) == more.run(12, count)
        high, low = more.report(), less.report()
        assert (low.leader, low.winner) == (high.leader, high.winner)
        assert low.advice.model_dump(exclude={"risk"}) == high.advice.model_dump(exclude={"risk"})
        assert low.advice.risk == pytest.approx(high.advice.risk, abs=1e-6)
        assert (low.gain and low.gain.total) == pytest.approx(high.gain and high.gain.total)
        for up, down in zip(high.arms, low.arms, strict=True):
            assert down.share == pytest.approx(up.share, abs=1e-6)
            if gap := up.difference:
                mirrored = [end and -end for end in (gap.estimate, gap.upper, gap.lower)]
                assert list(dict(down.difference).values()) == pytest.approx(mirrored, abs=1e-6)
    assert low.leader == "c"


@pytest.mark.parametrize("name", [name for name in SPECS if "revenue-plain" in name])
def test_the_lowest_cost_is_found(name):
    spec = SPECS[name]
    driver = Driver(
        spec.model_copy(update={"reward": spec.reward.model_copy(update={"goal": "min"})})
    )
    driver.reward = lambda arm: float(driver.rng.random() < [0.9, 0.8, 0.2, 0.85][arm])
    late = driver.run(40, 25)[-300:]
    assert driver.report().leader == "c"
    assert spec.policy.type == "uniform" or late.count(2) > 150


@pytest.mark.slow
def test_a_restored_session_continues_identically(driver):
    def history(reload):
        run, seen, waiting = Driver(driver.experiment.spec), [], []
        for step in range(24):
            if reload:
                run = run.restored()
            else:
                run.report()
            waiting += run.choose((1, 30, 3)[step % 3])
            seen += waiting
            settled, waiting = waiting[:-2], waiting[-2:]
            outcomes = run.outcomes(settled)
            run.experiment.count(outcomes)
            if step == 7:
                run.experiment.revise(*outcomes[0], run.reward(0))
            if step == 10:
                run.add_arm()
            if step == 16:
                run.session.retire_arm("b")
        return seen, plain(run.experiment.record()), run.report()

    assert history(reload=True) == history(reload=False)


@pytest.mark.slow
def test_probabilities_are_valid(driver):
    for _ in range(8):
        choices = driver.choose(20)
        for choice in choices:
            assert 0 < choice.probability <= 1
            if choice.propensities is None:
                assert (choice.probability, choice.even_share) == (1, 0)
            else:
                shares = choice.propensities.shares
                assert shares.min() >= 0 and shares.sum() == pytest.approx(1)
                assert choice.propensities.probabilities[choice.arm] == choice.probability
        driver.experiment.count(driver.outcomes(choices))
        assert sum(arm.share for arm in driver.report().arms) == pytest.approx(1)


@pytest.mark.parametrize("rounds", [0, 10])
@pytest.mark.slow
def test_a_retired_arm_is_never_served_but_takes_its_rewards(driver, rounds):
    driver.run(rounds)
    waiting = driver.choose(20)
    driver.session.retire_arm("c")
    driver.experiment.count(driver.outcomes(waiting))
    assert 2 not in driver.run(10)
    report = driver.report()
    retired = report.arms[2]
    assert (retired.active, retired.share, retired.observed) == (False, 0, retired.pulls)
    assert "c" not in (report.leader, report.winner)


@pytest.mark.slow
def test_an_ineligible_arm_is_never_served(driver):
    if not driver.experiment.policy.takes_eligible:
        with pytest.raises(InvalidInput, match="eligible"):
            driver.choose(eligible=["a"])
        return
    for _ in range(10):
        choices = driver.choose(5, ["d", "a"])
        assert {choice.arm for choice in choices} <= {0, 3}
        driver.experiment.count(driver.outcomes(choices))
        driver.run(1)


@pytest.mark.slow
def test_an_added_arm_is_explored(driver):
    driver.run(10)
    driver.add_arm()
    served = driver.run(20)
    if driver.session.spec.has_vectors and not getattr(driver.experiment.model, "warm_up", True):
        # It starts from what its features suggest, which is far below the best.
        assert driver.report().arms[4].share > 0
        return
    # A design may learn all about an arm from the others.
    assert 4 in served or 4 in driver.experiment.model.survivors or driver.report().winner == "c"


def test_a_burst_before_any_reward_is_spread(driver):
    pulls = np.bincount([choice.arm for choice in driver.choose(600)], minlength=4)
    assert np.count_nonzero(pulls > 100) >= 3
    assert driver.experiment.arms.pending.tolist() == pulls.tolist()


@pytest.mark.slow
def test_the_cut_of_the_outcomes_does_not_matter(driver):
    driver.run(5)
    outcomes = driver.outcomes(driver.choose(40) + driver.choose(40))
    outcomes[3] = (outcomes[3][0], None)
    twin = driver.restored().experiment
    driver.experiment.count(outcomes)
    for outcome in outcomes:
        twin.count([outcome])
    assert_close(twin.record(), driver.experiment.record())


def assert_close(found, expected):
    if isinstance(expected, dict):
        # These are looked at once for each call, so they are dated by the cut.
        for key in expected.keys() - {"beaten_at", "timeline", "drift"}:
            assert_close(found[key], expected[key])
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair)
    elif isinstance(expected, np.ndarray | float):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)
    else:
        assert found == expected


@pytest.mark.slow
def test_a_late_reward_leaves_the_sums_of_a_timely_one(driver):
    driver.run(3)
    outcomes = driver.outcomes(driver.choose(15))
    late = driver.restored()
    default = 0.0
    late.experiment.count([(choice, default) for choice, _ in outcomes])
    for choice, reward in outcomes:
        late.experiment.revise(choice, default, reward)
    driver.experiment.count(outcomes)
    for found, expected in zip(late.report().arms, driver.report().arms, strict=True):
        # The bounds of a comparison also depend on the baselines, which saw the defaults.
        others = {"share": True, "theta": True} | dict.fromkeys(["difference", "lift"], BOUNDS)
        assert_close(found.model_dump(exclude=others), expected.model_dump(exclude=others))


def test_a_concluded_session_serves_one_arm(driver):
    configure(driver.session, serve="b")
    assert driver.experiment.plan_request() is None
    assert set(driver.run(2)) == {1}
    report = driver.report()
    assert (report.serve, report.arms[1].share, report.winner) == ("b", 1, None)
    configure(driver.session, serve=None)
    assert len(set(driver.run(3))) > 1


def test_a_refusal_changes_nothing(driver):
    driver.run(2)
    experiment = driver.experiment
    before = copy.deepcopy(plain(experiment.record()))
    for refused in (
        lambda: driver.choose(0),
        lambda: driver.choose(10_001),
        lambda: driver.choose(eligible=[]),
        lambda: driver.choose(eligible=["a", "nobody"]),
        lambda: experiment.choose(driver.rng, context=[1, 2, 3]),
        lambda: experiment.choose(driver.rng, context=[1, np.nan]),
        lambda: outside(driver.session, 0, 10, 3, 0.1, driver.context()),
        lambda: outside(driver.session, 0, 1, 1, 1, [1e308, 0]),
        lambda: driver.session.add_arm("e", [1, 2]),
        lambda: driver.session.add_arm("a", [9, 9, 9]),
        lambda: driver.session.add_arm("new\nline"),
        lambda: driver.session.retire_arm("nobody"),
        lambda: configure(driver.session, serve="nobody"),
        lambda: configure(driver.session, control="nobody", policy={"floor": 0.5}),
        lambda: configure(driver.session, serve="nobody", control="b", margin=0.5),
    ):
        with pytest.raises(BanditError):
            refused()
    assert plain(experiment.record()) == before
