"""Measure how often a session's first advice to stop is for the wrong arm, and how soon it comes.

    python -m benchmarks.advice [--share 0.25] [CHECK ...]

It simulates weeks of traffic at the default settings, with weekend effects, novelties that fade and
slow rewards. The checks are weekends, trends, slow_values, factors, all_guards, steady and
attributes; by default all are run. `--share` makes only that fraction of the simulated runs.
"""

import numpy as np

from bandit.fields import WEEK
from benchmarks.checks import run_checks, show, show_median, show_rate
from tests.bandit import shipping, weeks, worlds

SELDOM = "≤ 5%"
DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def _show(label, expected, runs, is_wrong):
    arms, days = zip(*runs, strict=True)
    show_rate(f"{label}: wrong advice", expected, [is_wrong(arm) for arm in arms])
    show_median("  median day", "any", days, ".1f")


def _last_arm_is_worse(label, expected, season, seeds):
    worse = len(season.rates(0)) - 1
    _show(label, expected, map(season.first_advice, seeds), lambda arm: arm == worse)


def weekends(seeds):
    for start, name in enumerate(DAYS):
        _last_arm_is_worse(f"from a {name}", SELDOM, weeks.good_weekends(start), seeds(400))
    for label, expected, season in (
        ("five arms", SELDOM, weeks.good_weekends(arms=5, views=lambda day: 50_000)),
        ("no traffic at night", SELDOM, weeks.good_weekends(views=weeks.by_day_only)),
        ("a pause of five days", "≤ 7%", weeks.good_weekends(views=weeks.paused)),
        ("a ramp", "≤ 7%", weeks.ramped()),
    ):
        _last_arm_is_worse(label, expected, season, seeds(400))


def trends(seeds):
    for label, expected, season in (
        ("a novelty that fades in 2 days", SELDOM, weeks.trend(0.32, -0.08, 2)),
        ("the same, added on day 10", "≤ 7%", weeks.trend(0.32, -0.08, 2, joins=10)),
    ):
        _last_arm_is_worse(label, expected, season, seeds(400))
    for body in ({}, {"duration": 2 * WEEK}):
        fading, growing = (
            weeks.trend(*ends, 5, body=body) for ends in ((0.32, -0.08), (-0.2, 0.08))
        )
        _last_arm_is_worse(f"a novelty that fades in 5 days {body}", "≤ 7.9%", fading, seeds(1000))
        runs = map(growing.first_advice, seeds(1000))
        _show(f"−20% that grows to +8% as slowly {body}", "≤ 17%", runs, lambda arm: arm == 0)


def slow_values(seeds):
    for label, play, wrong in (
        ("the better arm converts more slowly", weeks.slow_conversions, 0),
        ("its refunds take a week", weeks.slow_refunds, 1),
        ("it crashes on weekdays", weeks.weekday_crashes, 1),
    ):
        runs = [weeks.first_advice(play(seed)) for seed in seeds(100)]
        show_rate(f"{label}: wrong advice", SELDOM, [arm == wrong for arm, _ in runs])


def factors(seeds):
    for label, rates in (("2 × 2", weeks.TWO_BY_TWO), ("3 × 3", weeks.THREE_BY_THREE)):
        for body in ({}, {"duration": 0}):
            runs = map(weeks.interacting(rates, **body).first_advice, seeds(200))
            right = None, len(rates) - 1
            _show(f"{label} {body}", SELDOM, runs, lambda arm, right=right: arm not in right)


def all_guards(seeds):
    for goal in ("max", "min"):
        named = [weeks.everything_at_once(seed, goal) for seed in seeds(200)]
        show_rate(f"all the guards together, goal {goal}: false winners", SELDOM, named)


def steady(seeds):
    for lift, views, expected in ((0.1, 20_000, "≤ 8"), (1 / 3, 1000, "≤ 12"), (0, 20_000, "any")):
        days = [weeks.steady(lift, views).first_advice(seed).day for seed in seeds(400)]
        show_median(f"median day of the stop: {lift:+.0%}, {views:,} a day", expected, days, ".1f")


def attributes(seeds):
    def views(seed, declared):
        played = shipping.with_attributes(seed, declared)
        return next((made for made, each in played if worlds.winner(each) is not None), np.inf)

    plain = [views(seed, ()) for seed in seeds(600)]
    show_median("views to a winner, 3% against 4%, with no attribute", "any", plain)
    for label, declared, expected in (
        ("one of correlation 0.7", ["buyer"], "≤ 0.7"),
        ("three irrelevant ones", "xyz", "≤ 1.03"),
    ):
        ratio = np.median([views(seed, declared) for seed in seeds(600)]) / np.median(plain)
        show(f"  with {label}, against none", f"{ratio:.3f}", expected, len(plain))


if __name__ == "__main__":
    run_checks(__doc__, weekends, trends, slow_values, factors, all_guards, steady, attributes)
