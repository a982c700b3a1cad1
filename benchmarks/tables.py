"""Check that tables are read rightly, and that comparisons of finished tests keep their error rate.

    python -m benchmarks.tables [FOLDER] [--runs 2000]

It also compares their figures with tea-tasting's. FOLDER holds five real experiments as CSV: oats,
rice, reaction, yarn and arylation. Without it, only made-up tables are used.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tea_tasting as tt

import nextarm
from tests.bandit import finished_tests
from tests.solvers.tables.made_up import gist, ordinary, traps

REAL = {
    "oats": "yield",
    "rice": "yield",
    "reaction": "Yield",
    "yarn": "elongation",
    "arylation": "yield",
}


def scrambled(seeds=range(1, 11)):
    tried, asked, wrong = 0, 0, []
    for seed in seeds:
        for name, case in traps(seed).items():
            right = gist(case.stated())
            for table, fields, headings in map(case.scrambled, range(3)):
                found, rounds = case.answered(table, fields, headings)
                tried, asked = tried + 1, asked + bool(rounds)
                if gist(found, headings) != pytest.approx(right, rel=1e-4):
                    wrong.append((name, seed))
    print(f"scrambled traps: {tried} tried, {asked} asked about, another answer in {wrong}")


def questions(folder, seeds=range(1, 11)):
    calls = [(name, case.call) for seed in seeds for name, case in ordinary(seed).items()]
    for name, response in REAL.items() if folder else ():
        text = (folder / f"{name}.csv").read_text()
        calls.append((name, lambda t=text, r=response: nextarm.estimate(t, response=r)))
    asked = []
    for name, call in calls:
        try:
            call()
        except nextarm.UnclearRoles:
            asked.append(name)
    print(f"ordinary tables: {len(calls)} tried, questions about {asked}")


def false_winners(runs):
    for make in finished_tests.EQUAL_ARMS:
        found = np.zeros(2)
        for seed in range(1000, 1000 + runs):
            table, fields = make(np.random.default_rng(seed))
            found += [
                bool(nextarm.compare(table, **fields, peeked=p).winner) for p in (True, False)
            ]
        print(f"{make.__name__}: {found[0] / runs:.2%} peeked, {found[1] / runs:.2%} at one look")


def beside_tea_tasting():
    random = np.random.default_rng(0)
    views, _ = finished_tests.repeated_units(random)
    devices = views.groupby(["device", "arm"]).reward.agg(["sum", "count"]).reset_index()
    orders, per = finished_tests.orders(random)
    habits, before = finished_tests.with_covariate(random)
    both = orders.assign(before=orders.revenue * random.lognormal(0, 0.5, len(orders)))
    for label, table, fields, theirs, metric in (
        ("clusters", views, {}, devices, tt.RatioOfMeans("sum", "count")),
        ("a ratio", orders, per, orders, tt.RatioOfMeans("revenue", "orders")),
        ("a covariate", habits, before, habits, tt.Mean("reward", "before")),
        ("both", both, per | before, both, tt.RatioOfMeans("revenue", "orders", "before")),
    ):
        arm = nextarm.compare(table, **fields, peeked=False).arms[1]
        peer = metric.analyze(pd.DataFrame(theirs), "a", "b", "arm")
        pairs = {
            "p": (arm.p_value, peer.pvalue),
            "difference": (arm.difference.estimate, peer.effect_size),
            "its lower end": (arm.difference.lower, peer.effect_size_ci_lower),
            "the lift's lower end": (arm.lift.lower, peer.rel_effect_size_ci_lower),
        }
        print(label, {name: f"{abs(a / b - 1):.1e}" for name, (a, b) in pairs.items()})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--runs", type=int, default=2000)
    given = parser.parse_args()
    beside_tea_tasting()
    questions(given.folder)
    scrambled()
    false_winners(given.runs)


if __name__ == "__main__":
    main()
