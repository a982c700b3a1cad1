"""What the models keep of a unit that is forgotten."""

import numpy as np
import pytest

from bandit.arms.offer import Visit
from bandit.packing import pack, unpack
from bandit.session.session import Ask, Session
from tests.bandit.untidy import tell
from tests.bandit.worlds import session

OWN = 123456.789
POLICIES = [{"type": "lints"}, {"type": "linucb"}, {"type": "linucb", "half_life": 500}]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def play(running, asks, chance, rng):
    made = running.serve(0, asks)
    rewards = (
        {"decision": each.id, "reward": int(rng.random() < chance(ask, each.choice.arm))}
        for ask, each in zip(asks, made, strict=True)
    )
    tell(running, 0, *rewards)


def holds(running, value):
    stored = pack(running.record())
    return any(np.array(value, order).tobytes() in stored for order in ("<f8", ">f8"))


def forecast(running, context):
    model = running.experiment.model
    model.prepare()
    return model.predict(running.experiment.arms.live, Visit(np.array(context, float)))


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("is_attribute", [False, True])
@pytest.mark.parametrize(("own", "others"), [(1, 0), (1, 2), (40, 0)])
def test_the_first_visitors_number_is_not_kept(policy, is_attribute, own, others, rng):
    def ask(value, unit=None):
        known = {"attributes": {"n": value}} if is_attribute else {"context": [value]}
        return Ask(unit=unit, **known)

    body = {"attributes": {"n": "number"}} if is_attribute else {"context_size": 1}
    running = session(2, policy, sticky=False, **body)
    play(running, [ask(OWN, "v")] * own + [ask(1000.25)] * others, lambda *_: 0.5, rng)
    assert holds(running, OWN)
    running.forget("v")
    assert not holds(running, OWN)
    running.serve(0, [ask(5.0)])
    assert not holds(running, OWN)


@pytest.mark.parametrize("policy", POLICIES)
def test_forgetting_the_first_visitor_changes_no_forecast(policy, rng):
    running = session(2, policy, context_size=1)
    play(running, [Ask(unit="v", context=[OWN])], lambda *_: 1, rng)
    asks = [Ask(context=[OWN + x]) for x in rng.normal(size=200).tolist()]
    # Most rewards are like the first, so the sums stay centred on that visitor.
    play(running, asks, lambda ask, arm: 0.95 if (ask.context[0] > OWN) == arm else 0.4, rng)
    before = forecast(running, [OWN + 1])
    assert holds(running, OWN)
    running.forget("v")
    after = forecast(running, [OWN + 1])
    assert after.means == pytest.approx(before.means) and not holds(running, OWN)
    assert after.variances == pytest.approx(before.variances)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("others", [0, 40, 23])
@pytest.mark.slow
def test_a_new_category_inherits_nothing_from_a_forgotten_one(policy, order, others, rng):
    running = session(2, policy, sticky=False, attributes={"c": "category"})
    asks = [Ask(unit="v", attributes={"c": "only"})] * 40 + [Ask(attributes={"c": "fr"})] * others
    for _ in range(12):
        play(running, asks[::order], lambda ask, arm: float(arm) if ask.unit else 0.2, rng)
    running.serve(0, asks[:3])  # which stay pending
    running.forget("v")
    loaded = Session(running.spec)
    loaded.restore(unpack(pack(running.record())))
    for each in (running, loaded):
        (choice,) = each.experiment.choose(rng, traits={"c": "new"})
        assert len(each.experiment.attributes.segments) == 1 + bool(others)
        found = forecast(each, choice.features)
        if others:  # it is taken for the average of the rest
            (usual,) = each.experiment.choose(rng, traits={"c": "fr"})
            assert found.means == pytest.approx(forecast(each, usual.features).means)
            assert max(found.means) < 0.5
        else:
            assert found is None
        each.report(0)


def test_a_new_category_is_not_adjusted_as_the_forgotten_one_was(rng):
    running = session(2, {"type": "uniform"}, sticky=False, attributes={"c": "category"})
    asks = [Ask(unit="v", attributes={"c": "only"}), Ask(attributes={"c": "fr"})] * 40
    for _ in range(5):
        play(running, asks, lambda ask, _: 0.9 if ask.unit else 0.1, rng)
    covariates = running.experiment.evidence.covariates
    known, _ = running.serve(0, asks[:2])
    assert covariates.effect(known.choice) > 0.3
    running.forget("v")
    (new,) = running.ask(0, attributes={"c": "new"})
    assert new.choice.segments == (0,)
    for serial in (new.choice.serial, 10_000):  # in this block, and in one that is fitted anew
        assert covariates.effect(new.choice._replace(serial=serial)) == pytest.approx(0, abs=0.05)


def test_a_pending_decision_counts_in_the_totals_and_in_no_segment():
    running = session(["a", "b"], attributes={"c": "category"})
    made = running.serve(0, [Ask(1, unit, None, ["a"], {"c": "fr"}) for unit in "uv"])
    running.forget("u")
    tell(running, 0, *({"decision": each.id, "reward": 1} for each in made))
    assert running.report(0).arms[0].observed == 2
    assert running.segments(0).segments["c"]["fr"].arms[0].observed == 1
