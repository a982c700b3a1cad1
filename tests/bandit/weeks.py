"""Traffic over days and weeks, at default settings. The tests and the benchmarks share it.

Day 0 is a Monday. Each function that takes a seed is one run.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bandit.arms.choice import Cohort
from bandit.fields import DAY, HOUR
from bandit.rewards.totals import Totals
from bandit.session.session import Session
from bandit.spec import SessionSpec
from tests.bandit import worlds
from tests.bandit.shipping import coins
from tests.bandit.untidy import tell

SATURDAY = 5
BASE = 0.05


def default_session(seed, arms=2, **body):
    names = {} if "factors" in body else {"arms": list("abcdefghij"[:arms])}
    return Session(SessionSpec.model_validate({**names, "seed": seed, **body}), worlds.PLANS)


def is_weekend(day):
    return day % 7 >= SATURDAY


class Advice(NamedTuple):
    arm: int | None  # the first that was advised
    day: float


@dataclass(frozen=True)
class Season:
    """A scenario of traffic over days: the arms' `rates` and the daily `views`, by time in days."""

    rates: Callable
    views: Callable = lambda day: 20_000
    start: float = 0
    days: int = 56
    joins: float | None = None  # the day on which the last arm is added
    body: dict = field(default_factory=dict)
    rounds: int = 8  # updates a day

    def play(self, seed):
        """Run the scenario, yielding the days so far and the session after each update."""
        arms, rng = len(self.rates(self.start)), np.random.default_rng([seed, 1])
        running = default_session(seed, arms - (self.joins is not None), **self.body)
        for step in range(self.days * self.rounds):
            day = self.start + step / self.rounds
            if day == self.joins:
                running.add_arm("abcdefghij"[arms - 1])
            if views := round(self.views(day) / self.rounds):
                made = running.ask_cohorts(views, now=day * DAY)
                running.tell_cohorts(coins(rng, made, self.rates(day)))
            yield day - self.start, running

    def first_advice(self, seed):
        since = 0 if self.joins is None else self.joins - self.start
        return first_advice((day, each) for day, each in self.play(seed) if day >= since)


def first_advice(updates):
    for day, running in updates:
        if (arm := worlds.advised(running)) is not None:
            return Advice(arm, day)
    return Advice(None, math.inf)


def steady(lift, views, arms=2):
    rates = [BASE] * (arms - 1) + [BASE * (1 + lift)]
    return Season(lambda day: rates, lambda day: views)


def good_weekends(start=SATURDAY, arms=2, views=lambda day: 20_000, **fields):
    """Return a scenario whose last arm is 20% better at weekends and 16% worse on weekdays.

    That makes it 5.7% worse in all.
    """

    def rates(day):
        return [BASE] * (arms - 1) + [BASE * (1.2 if is_weekend(day) else 0.84)]

    return Season(rates, views, start, **fields)


def by_day_only(day):
    return 40_000 if 8 <= day % 1 * 24 < 20 else 0


def paused(day):
    """Return a day's views in a test that has a weekend, five idle days, and then every day."""
    return 0 if 7 <= day < 12 else 20_000


def trend(first, last, days, joins=None, **fields):
    """Return a scenario whose last arm's lift decays from `first` to `last`.

    `days` is the time constant.
    """

    def rates(day):
        lift = last + (first - last) * math.exp(-max(day - (joins or 0), 0) / days)
        return [BASE] * (1 if joins is None else 2) + [BASE * (1 + lift)]

    return Season(rates, joins=joins, **fields)


def ramped():
    """Return a scenario that ramps to 1%, 10% and then all of 200,000 views, from a Thursday.

    Arm b is 40% worse at weekends, and otherwise 6% better.
    """

    def views(day):
        return 200_000 * (0.01 if day < 5 else 0.1 if day < 7 else 1)

    return Season(lambda day: [BASE, BASE * (0.6 if is_weekend(day) else 1.06)], views, start=3)


TWO_BY_TWO = [0.05, 0.045, 0.035, 0.056]
THREE_BY_THREE = [0.05, 0.05, 0.045, 0.05, 0.05, 0.045, 0.035, 0.035, 0.06]


def interacting(rates, **body):
    """Return a scenario of two factors whose best pairing has the levels worst on average."""
    side = math.isqrt(len(rates))
    factors = {"first": list("abc"[:side]), "second": list("xyz"[:side])}
    return Season(lambda day: rates, body={"factors": factors, **body})


def slow_values(seed, outcomes, views=10_000, days=42, rounds=8, **body):
    """Run a test with delayed events, yielding the days so far and the session.

    The backend sends only the events, and no zeros.

    `outcomes` has, for the reward and then each metric, each arm's rate of events that come at once
    and of those that do not, and the mean of the latter's delay in days.
    """
    rng, running, due = np.random.default_rng([seed, 1]), default_session(seed, **body), []
    experiment = running.experiment
    for step in range(days * rounds):
        now = step * DAY / rounds
        made = running.ask_cohorts(views // rounds, now=now)
        for place, (quick, slow, lag) in enumerate(outcomes):
            cohorts = []
            for choice, size in made:
                chances = quick[choice.arm], slow[choice.arm]
                prompt, tardy, _ = rng.multinomial(size, [*chances, 1 - sum(chances)]).tolist()
                delays = rng.exponential(lag * DAY, tardy)
                in_time = prompt + np.count_nonzero(delays < HOUR)
                cohorts.append(Cohort(choice, size, Totals.of_successes(size, in_time)))
                for delay in delays[delays >= HOUR].tolist():
                    heapq.heappush(due, (now + delay, place, delay, choice))
            experiment.count_cohorts(cohorts, place)
        while due and due[0][0] <= now:
            _, place, delay, choice = heapq.heappop(due)
            experiment.revise(choice, 0.0, 1.0, delay, place)
        running.advance(now)
        yield step / rounds, running


def slow_conversions(seed, **fields):
    """Run a test in which the better arm's conversions are the more delayed.

    Arm a converts 10%, 60% of it at once; b 11%, 30% of it at once. The rest take 3 days.
    """
    return slow_values(seed, [((0.06, 0.033), (0.04, 0.077), 3)], **fields)


def slow_refunds(seed, slow=(0.01, 0.02), **fields):
    """Run a test in which arm b sells 20% more, with a guardrail on delayed refunds.

    Each arm has 2% refunded at once, and its rate in `slow` after a week on average.
    """
    outcomes = [((0.1, 0.12), (0, 0), 1), ((0.02, 0.02), slow, 7)]
    metrics = {"refund": {"goal": "min", "tolerance": 0.25}}
    return slow_values(seed, outcomes, metrics=metrics, **fields)


def weekday_crashes(seed, days=28, rounds=8):
    """Run a test in which arm b wins on clicks, but crashes 14% more over a whole week.

    It crashes 40% less at weekends, and 35% more on weekdays.
    """
    rng = np.random.default_rng([seed, 1])
    running = default_session(seed, metrics={"crash": {"goal": "min", "tolerance": 0.1}})
    for step in range(days * rounds):
        day = SATURDAY + step / rounds
        made = running.ask_cohorts(50_000 // rounds, now=day * DAY)
        running.tell_cohorts(coins(rng, made, [0.05, 0.06]))
        running.tell_cohorts(coins(rng, made, [0.05, 0.03 if is_weekend(day) else 0.0675]), "crash")
        yield day - SATURDAY, running


def everything_at_once(seed, goal, days=16, daily=500, rounds=4):
    """Return whether equal arms ever get a winner, amid all that a session guards against.

    The rate doubles and has weekends. Rewards come up to days late, some decisions are cancelled,
    a third of the visits are by units who return, the test is ramped, and arms come and go.
    """
    rng, due, units = np.random.default_rng([seed, 1]), defaultdict(list), 0
    metrics = {"crash": {"goal": "min", "tolerance": 0.5}}
    running = default_session(seed, 3, reward={"goal": goal}, metrics=metrics, traffic=0.3)
    for step in range(days * rounds):
        now, day = step * DAY / rounds, step / rounds
        if day == 2:
            worlds.configure(running, now, traffic=1)
        elif day == 6:
            running.add_arm("d")
        elif day == 9:
            running.retire_arm("b")
        rate, fresh = 0.1 * (1 + day / days) * (1.4 if is_weekend(day) else 1), daily // rounds
        for unit in [*range(units, units + fresh), *rng.integers(units + fresh, size=fresh // 2)]:
            running.ask(now, unit=str(unit))
        for unit, (luck, fate) in enumerate(rng.random((fresh, 2)).tolist(), units):
            if luck < rate:
                due[step + int(rng.exponential(3))].append({"unit": unit, "reward": 1})
            if fate < 0.05:
                due[step].append({"unit": unit, "cancel": True})
            elif fate < 0.1:
                due[step].append({"unit": unit, "metric": "crash", "reward": 1})
        units += fresh
        tell(running, now, *due.pop(step, ()))
        if worlds.winner(running) is not None:
            return True
    return False
