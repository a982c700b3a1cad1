"""Measure the clicks that policies save over an even split, at the rates of real headline tests.

    python -m benchmarks.upworthy FOLDER [--tests 1000]

FOLDER holds upworthy_tests.csv, with the columns test_id, impressions and clicks and a row for each
arm, from the Upworthy Research Archive (Matias, Munger, Aubin Le Quere and Ebersole, 2021; CC BY
4.0). Each arm's observed rate is taken as its true one.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from mabwiser.mab import MAB, LearningPolicy

from tests.bandit import worlds

VIEWS = 15_000
BATCH = 100


def ours(policy, rates, seed):
    session = worlds.session(len(rates), policy)
    return worlds.regret(session, rates, worlds.clicks(rates), VIEWS, seed, batch=BATCH)


def mabwiser_thompson(rates, seed):
    rng = np.random.default_rng(seed)
    bandit = MAB(list(range(len(rates))), LearningPolicy.ThompsonSampling(), seed=seed)
    bandit.fit([], [])
    lost = 0.0
    for _ in range(VIEWS // BATCH):
        arms = np.array(bandit.predict(np.zeros((BATCH, 1))))  # a row a decision; values unused
        bandit.partial_fit(arms, (rng.random(BATCH) < rates[arms]).astype(int))
        lost += (rates.max() - rates[arms]).sum()
    return lost


CONTENDERS = {
    "top_two (the default)": partial(ours, {}),
    "top_two, challenge 0": partial(ours, {"challenge": 0}),
    "thompson": partial(ours, worlds.THOMPSON),
    "ucb": partial(ours, {"type": "ucb", "horizon": VIEWS}),
    "etc": partial(ours, {"type": "etc", "horizon": VIEWS}),
    "MABWiser's Thompson sampling": mabwiser_thompson,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tests", type=int, default=1000)
    arguments = parser.parse_args()
    table = pl.read_csv(arguments.folder / "upworthy_tests.csv")
    by_test = table.group_by("test_id", maintain_order=True).agg(
        rate=pl.col("clicks") / pl.col("impressions")
    )
    drawn = np.random.default_rng(0).choice(len(by_test), arguments.tests, replace=False)
    tests = [by_test["rate"][int(row)].to_numpy() for row in drawn]
    even = np.array([VIEWS * (rates.max() - rates.mean()) for rates in tests])
    print(f"{len(tests):,} tests of {VIEWS:,} views; an even split loses {even.mean():.1f} clicks")
    for name, contender in CONTENDERS.items():
        lost = np.array([contender(rates, seed) for seed, rates in enumerate(tests)])
        ratio = lost.sum() / even.sum()
        error = (lost - ratio * even).std() / even.mean() / np.sqrt(len(tests))
        print(
            f"{name:<30} loses {lost.mean():5.1f}, saves {1 - ratio:.1%} ± {error:.1%}", flush=True
        )


if __name__ == "__main__":
    main()
