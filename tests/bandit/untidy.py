"""Traffic as it really comes, for the tests and the benchmarks. Each function is one seeded run."""

import heapq
from typing import NamedTuple

import numpy as np

from bandit.fields import DAY
from bandit.session.observation import Observation
from tests.bandit import worlds
from tests.bandit.worlds import session

PACE = {"batch": 20, "growth": 0.02}

# The base rate, as a multiple of its first value, at each point of the run from 0 to 1.
DRIFTS = {
    "steady": lambda at: 1.0,
    "rising threefold": lambda at: 0.5 + at,
    "falling threefold": lambda at: 1.5 - at,
    "doubling after a tenth": lambda at: 1.0 + (at > 0.1),
}


def tell(running, now, *items):
    return [result.status for result in running.tell(now, [Observation(**item) for item in items])]


class Looks(NamedTuple):
    """What a reader who checked the report after every update would ever have seen."""

    winners: set
    lift_missed: bool
    own_intervals_parted: bool


def drifting(drift, lift, seed, views=100_000, rate=0.03, policy=None, pace=PACE):
    """Run a test whose base rate drifts while the second arm stays `lift` better."""
    running, winners, missed, parted = session(2, policy), set(), False, False

    def rates_at(made):
        base = rate * DRIFTS[drift](made / views)
        return base, base * (1 + lift)

    for _ in worlds.play(running, worlds.drifting_clicks(rates_at), views, seed, **pace):
        judge = running.experiment.judge()
        winners |= {judge.winner} - {None}
        if contrast := judge.contrast(1, 0):
            missed |= not contrast.lift.lower <= lift <= contrast.lift.upper
        if not lift:
            lower, upper = judge.own_intervals(np.arange(2))
            parted |= bool(lower.max() > upper.min())
    return Looks(winners, missed, parted)


def weekly(seed, policy=None):
    """Return the report after two weeks at 6% on weekdays and 10% at weekends.

    The second arm is 10% better throughout.
    """

    def rates_at(made):
        base = 0.1 if made // 2400 % 7 >= 5 else 0.06
        return base, 1.1 * base

    running = session(2, policy)
    worlds.run(running, worlds.drifting_clicks(rates_at), 33_600, seed, batch=200)
    return running.report(0)


def price_test(seed, visitors=2000, policy=None, **reward):
    """Return the first winner of a price test: 10 paid by 10%, against 300 paid by 0.5%."""
    sales = worlds.drawn(
        lambda rng, arm, count: (10.0, 300.0)[arm] * (rng.random(count) < (0.1, 0.005)[arm])
    )
    running = session(2, policy, reward={"type": "revenue", **reward})
    return worlds.first_winner(running, sales, visitors, seed, **PACE)[0]


def returning(seed, change, by="unit", units=400):
    """Return the report on equal arms whose units mostly come back after a `change`.

    Of the units, 40% buy, and only after the change.
    """
    rng, running = np.random.default_rng([seed, 1]), session(["a", "b"], seed=seed)
    latest = {f"u{unit}": None for unit in range(units)}
    for unit in latest:
        (latest[unit],) = running.ask(0, unit=unit)
    if change == "retire":
        running.retire_arm("a")
    else:
        worlds.configure(running, serve="b")
    for unit in latest:
        if rng.random() < 0.7:
            (latest[unit],) = running.ask(1, unit=unit)
    buyers = [(unit, made) for unit, made in latest.items() if rng.random() < 0.4]
    address = ({"unit": unit} if by == "unit" else {"decision": made.id} for unit, made in buyers)
    tell(running, 2, *({**to, "reward": 1} for to in address))
    return running.report(DAY)


def slow_converter(
    seed, days=42, daily=2000, slow=(0, 0.04), quick=(0.1, 0.08), delay=lambda rng: 7, **body
):
    """Run a test with delayed conversions, yielding the day and the session at each day's end.

    The arms convert at the rates `quick` at once, and at the rates `slow` after `delay` days.
    """
    rng, running = np.random.default_rng([seed, 1]), session(["a", "b"], seed=seed, **body)
    due, rounds = [], 8
    for step in range(days * rounds):
        now = step * DAY / rounds
        for made, luck in zip(running.ask(now, daily // rounds), rng.random(daily), strict=False):
            arm = made.choice.arm
            if luck < quick[arm] + slow[arm]:
                heapq.heappush(
                    due, (now + (delay(rng) * DAY if luck >= quick[arm] else 0), made.id)
                )
        arrived = []
        while due and due[0][0] <= now:
            arrived.append({"decision": heapq.heappop(due)[1], "reward": 1})
        tell(running, now, *arrived)
        if (step + 1) % rounds == 0:
            yield (step + 1) // rounds, running


def uneven_cancels(seed, views=20_000, rate=0.2, cancelled=(0, 0.16), rates=None, **body):
    """Run a test in which some of one arm's visitors, none of them buyers, are cancelled.

    Returns every winner that was ever named, and the last report.
    """
    rng, running = np.random.default_rng([seed, 1]), session(["a", "b"], seed=seed, **body)
    winners, rates = set(), rates or (rate, rate)
    for _ in range(views // 200):
        items = []
        for made, luck in zip(running.ask(0, 200), rng.random(200), strict=True):
            arm = made.choice.arm
            answer = (
                {"cancel": True}
                if luck > 1 - cancelled[arm]
                else {"reward": int(luck < rates[arm])}
            )
            items.append({"decision": made.id, **answer})
        tell(running, 0, *items)
        winners |= {worlds.winner(running)} - {None}
    return winners, running.report(0)


def rotating(seed, policy=None, stories=60, views=300):
    """Return the report on four equal arms, whose oldest is replaced after every `views`."""
    running = session(4, policy)
    for story in range(4, stories):
        rewards = worlds.clicks(np.full(stories, 0.1))
        worlds.run(running, rewards, views, [seed, story], batch=30)
        running.add_arm(f"arm{story}")
        running.retire_arm(f"arm{story - 4}")
    return running.report(0)


# Amounts with a mean of 1.
AMOUNTS = {
    "lognormal(σ = 1)": lambda rng, count: rng.lognormal(-0.5, 1, count),
    "lognormal(σ = 2)": lambda rng, count: rng.lognormal(-2, 2, count),
    "lognormal(σ = 2.5)": lambda rng, count: rng.lognormal(-3.125, 2.5, count),
    "one order in 200 is 100 times the usual": lambda rng, count: (
        np.where(rng.random(count) < 0.005, 100, 1) / 1.495
    ),
    "Pareto(1.5)": lambda rng, count: (1 + rng.pareto(1.5, count)) / 3,
    "a fixed price": lambda rng, count: np.ones(count),
}


def shop(seed, amounts, rates=(0.05, 0.05), visitors=100_000, pace=PACE, **body):
    """Return the first winner of a test of uncapped revenue, and the views that it took.

    `amounts` names each arm's distribution in `AMOUNTS`.
    """

    def sales(rng, arm, count):
        bought = 20 * AMOUNTS[amounts[arm]](rng, rng.binomial(count, rates[arm]))
        return np.append(bought, np.zeros(count - len(bought)))

    running = session(2, **{"reward": {"type": "revenue"}, "duration": None, **body})
    return worlds.first_winner(running, worlds.drawn(sales), visitors, seed, **pace)


def rising_rates(seed, policy, views=40_000, rates=(0.05, 0.05), rise=2, pace=PACE):
    """Return the first winner of a test whose rates rise after a tenth of the views."""
    rewards = worlds.drifting_clicks(
        lambda made: np.multiply(rates, rise if made > views / 10 else 1)
    )
    return worlds.first_winner(session(len(rates), policy), rewards, views, seed, **pace)[0]


def best_of_sixty_looks_worse(seed, views=200_000, pace=PACE):
    """Whether, as all rates triple, the best arm's interval ever lies wholly below another's."""
    rates, running = np.linspace(0.02, 0.04, 60), session(60)
    rewards = worlds.drifting_clicks(lambda made: rates * (1 + 2 * min(4 * made / views, 1)))
    for _ in worlds.play(running, rewards, views, seed, **pace):
        lower, upper = running.experiment.judge().own_intervals(running.experiment.arms.live)
        if upper[-1] < lower.max():
            return True
    return False
