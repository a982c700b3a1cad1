"""Random traffic through the ledger, against the rule written out in the plainest way."""

from dataclasses import dataclass

import numpy as np
import pytest

from bandit.session.observation import Observation
from bandit.session.session import Session
from bandit.spec import SessionSpec

WINDOW = 10
ARMS = ["a", "b", "c"]


@dataclass
class Promise:
    id: str
    arm: int
    time: float
    answered: bool = False
    reward: float | None = None


class PlainRule:
    def __init__(self, default, adds_up):
        self.default, self.adds_up = default, adds_up
        self.promises, self.outside = [], []

    def is_settled(self, promise, now):
        is_final = promise.answered and (promise.reward is None or not self.adds_up)
        return is_final or now >= promise.time + WINDOW

    def answer(self, promise, reward, now):
        if promise.answered:
            if not self.adds_up or None in (reward, promise.reward):
                return "duplicate" if reward == promise.reward else "conflict"
            reward += promise.reward
        promise.answered, promise.reward = True, reward
        return "late" if now >= promise.time + WINDOW else "accepted"

    def answer_arm(self, arm, reward, now):
        for promise in self.promises:
            if promise.arm == arm and not self.is_settled(promise, now):
                return self.answer(promise, reward, now)
        self.outside.append((arm, reward))
        return "accepted"

    def counted(self, now):
        values = []
        for promise in self.promises:
            if not self.is_settled(promise, now):
                break
            values.append((promise.arm, promise.reward if promise.answered else self.default))
        return values


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "reward",
    [{"type": "binary"}, {"type": "real"}, {"type": "real", "default": 5}, {"type": "revenue"}],
    ids=str,
)
@pytest.mark.slow
def test_the_ledger_agrees_with_the_plain_rule(reward, seed):
    rng = np.random.default_rng(seed)
    spec = SessionSpec(arms=ARMS, seed=seed, reward={**reward, "window": WINDOW})
    session, now = Session(spec), 0.0
    rule = PlainRule(spec.reward.default, reward["type"] == "revenue")
    for step in range(150):
        now += rng.exponential(1)
        while session.advance(now, limit=3):
            pass
        for made in session.ask(now, token=step, count=int(rng.integers(1, 4))):
            rule.promises.append(Promise(made.id, made.choice.arm, now))

        items, expected = [], []
        for position in range(rng.integers(5)):
            value = None if rng.random() < 0.1 else float(rng.integers(2))
            fields = {"cancel": True} if value is None else {"reward": value}
            if value is not None and rule.default is None and rng.random() < 0.5:
                arm = int(rng.integers(3))
                items.append(Observation(arm=ARMS[arm], **fields))
                expected.append(rule.answer_arm(arm, value, now))
            else:
                promise = rule.promises[-min(rng.geometric(0.1), len(rule.promises))]
                items.append(Observation(decision=promise.id, id=f"{step}-{position}", **fields))
                expected.append(rule.answer(promise, value, now))
        results = session.tell(now, items)
        assert [result.status for result in results] == expected

        record, log, session = session.record(), session.log, Session(spec)
        session.restore(record)
        session.log, experiment = log, session.experiment
        counted = rule.counted(now)
        assert experiment.reward.counted == len(counted)
        assert experiment.reward.left_out == sum(value is None for _, value in counted)
        observed, means = experiment.evidence.tally.count, experiment.evidence.tally.means()
        for arm in range(3):
            values = [y for a, y in counted + rule.outside if a == arm and y is not None]
            assert observed[arm] == len(values)
            assert not values or means[arm] == pytest.approx(np.mean(values), abs=1e-9)


def test_decisions_under_a_clock_that_was_a_year_ahead_hold_nothing_up():
    window = {"window": WINDOW}
    session = Session(SessionSpec(arms=ARMS, reward=window, metrics={"crash": window}))
    for now in (1000, 3e7, 3e7 + 1, 1001, 1005):
        session.ask(now)
    for now, counted in ((1010, 1), (1011, 4), (1015, 5)):
        session.advance(now)
        assert [ledger.counted for ledger in session.ledgers] == [counted] * 2
