"""Measure a session's false winners, missed intervals and views to a verdict, on untidy traffic.

    python -m benchmarks.comparisons [--share 0.1] [CHECK ...]

The policy is the default unless a line names another, and `duration` is 0 except for revenue. The
report is read after every update. Updates come whenever the traffic has grown by 2%, or after each
round of a scenario that has rounds.

The checks are drift, amounts, no_randomness, moved_units, late_rewards, lost_rewards,
views_to_a_winner, views_to_a_stop and many_arms; by default all are run. `--share` makes only that
fraction of the simulated runs.
"""

import time

import numpy as np

from benchmarks.checks import run_checks, show_mean, show_median, show_rate
from tests.bandit import untidy, worlds
from tests.bandit.untidy import DAY, PACE
from tests.bandit.worlds import THOMPSON, UNIFORM, session

SELDOM = "≤ 5%"


def drift(seeds):
    for name in untidy.DRIFTS:
        equal = [untidy.drifting(name, 0, seed) for seed in seeds(500)]
        show_rate(f"{name}: false winners", SELDOM, [bool(run.winners) for run in equal])
        show_rate("  the lift's interval ever misses", SELDOM, [run.lift_missed for run in equal])
        show_rate("  own intervals ever part", SELDOM, [run.own_intervals_parted for run in equal])
        better = [untidy.drifting(name, 0.2, seed) for seed in seeds(500)]
        show_rate("  +20%: the interval ever misses", SELDOM, [run.lift_missed for run in better])
        show_rate("  +20%: it is named", "about 95%", [1 in run.winners for run in better])
    lifts = [untidy.weekly(seed).arms[1].lift.estimate for seed in seeds(1000)]
    show_median("weekdays and weekends: a lift of 10% reads", "10%", lifts, ".1%")


def amounts(seeds):
    for visitors in (2000, 100_000):
        winners = [untidy.price_test(seed, visitors) for seed in seeds(1000)]
        show_rate(
            f"price test, {visitors:,} visitors: the cheap arm wins", SELDOM, np.equal(winners, 0)
        )
    skewed = [name for name in untidy.AMOUNTS if name != "a fixed price"]
    for name in skewed:
        for label, rival in (("in both arms", name), ("against a fixed price", "a fixed price")):
            winners = [untidy.shop(seed, (rival, name))[0] for seed in seeds(400)]
            show_rate(f"{name} {label}: false winners", SELDOM, np.not_equal(winners, None))
    lifted = {"rates": (0.05, 0.05 * 4 / 3), "visitors": 10**6}
    views = [untidy.shop(seed, [skewed[0]] * 2, **lifted)[1] for seed in seeds(400)]
    show_median(f"views to a winner, +33% with {skewed[0]}", "≤ 90,000", views)


def no_randomness(seeds):
    for policy in ("ucb", "klucb"):
        winners = [untidy.rising_rates(seed, {"type": policy}) for seed in seeds(400)]
        show_rate(f"{policy}, rates double: false winners", SELDOM, np.not_equal(winners, None))
    looks_worse = [untidy.best_of_sixty_looks_worse(seed) for seed in seeds(200)]
    show_rate("60 arms, rates triple: the best is ever wholly below another", SELDOM, looks_worse)


def moved_units(seeds):
    for change in ("retire", "conclude"):
        named = [untidy.returning(seed, change).winner is not None for seed in seeds(1000)]
        show_rate(f"units come back after we {change}: false winners", SELDOM, named)


def late_rewards(seeds):
    def winners_by_day(seed, **rates):
        days = untidy.slow_converter(seed, **rates)
        return {day: running.report(day * DAY).winner for day, running in days}

    def ever(runs, arms):
        return [any(run[day] in arms for day in range(9, 43)) for run in runs]

    runs = [winners_by_day(seed) for seed in seeds(200)]
    show_rate(
        "10% at once against 8% + 4% a week later: a wins day 7",
        "any",
        [run[7] == "a" for run in runs],
    )
    show_rate("  a is the winner on any day from the ninth", SELDOM, ever(runs, {"a"}))
    show_rate("  b is the winner on day 42", "about 90%", [run[42] == "b" for run in runs])
    runs = [winners_by_day(seed, quick=(0.1, 0.06)) for seed in seeds(200)]
    show_rate(
        "10% against 6% + 4%: a winner on any day from the ninth", SELDOM, ever(runs, {"a", "b"})
    )


def lost_rewards(seeds):
    runs = [untidy.uneven_cancels(seed) for seed in seeds(400)]
    show_rate(
        "16% of one arm's misses cancelled: false winners", SELDOM, [bool(w) for w, _ in runs]
    )
    show_rate("  the verdict names the loss", "100%", ["unevenly" in r.verdict for _, r in runs])


def views_to_a_winner(seeds):
    two, five = [0.03, 0.04], [0.02, 0.025, 0.03, 0.035, 0.04]
    for label, expected, policy, rates, runs in (
        ("3% against 4%: top_two", "≤ 22,000", None, two, 2000),
        ("3% against 4%: uniform", "≤ 14,500", UNIFORM, two, 2000),
        ("3% against 4%: thompson", "about 57,000", THOMPSON, two, 400),
        ("five arms: top_two", "≤ 160,000", None, five, 1000),
        ("five arms: uniform", "about 186,000", UNIFORM, five, 400),
        ("five arms: thompson", "about 520,000", THOMPSON, five, 200),
    ):
        times = [
            worlds.first_winner(
                session(len(rates), policy), worlds.clicks(rates), 10**6, seed, **PACE
            )[1]
            for seed in seeds(runs)
        ]
        show_median(f"views to a winner, {label}", expected, times)


def views_to_a_stop(seeds):
    def views(seed):
        running = session(2)
        for batch in worlds.play(running, worlds.clicks([0.1, 0.1]), 10**7, seed, **PACE):
            if worlds.advised(running) is not None:
                return batch.decisions.stop
        return np.inf

    show_median(
        "views until equal arms at 10% are safe to stop",
        "about 87,000",
        [views(seed) for seed in seeds(400)],
    )


def many_arms(seeds):
    """Time a news site's session, which has five stories and replaces one every 200 views."""
    for _ in seeds(1):
        running, laps = session(5), []
        rewards = worlds.drawn(lambda rng, arm, count: rng.random(count) < 0.05)
        for story in range(5, 100_000):
            started = time.process_time()
            running.add_arm(f"arm{story}")
            running.retire_arm(f"arm{story - 5}")
            worlds.run(running, rewards, 200, story, batch=200)
            laps.append(1e6 * (time.process_time() - started))
        show_mean("µs to replace a story and count its views: the first 1,000", "any", laps[:1000])
        show_mean("  the last 1,000 of 100,000", "any", laps[-1000:])


if __name__ == "__main__":
    run_checks(
        __doc__,
        *(drift, amounts, no_randomness, moved_units, late_rewards, lost_rewards),
        *(views_to_a_winner, views_to_a_stop, many_arms),
    )
