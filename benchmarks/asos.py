"""Replay real A/B tests, and count how often the first advice is for the arm that finally lost.

    python -m benchmarks.asos FOLDER

FOLDER holds asos.csv.gz, the ASOS Digital Experiments Dataset, which has the running counts and
means of real tests. Its first metric is a conversion. Each test's rates are played through a
session, once with the default `duration` and once with none.
"""

import argparse
import math
from pathlib import Path

import numpy as np
import polars as pl

from bandit.arms.choice import Cohort
from bandit.fields import DAY
from bandit.rewards.totals import Totals
from tests.bandit import weeks

STEP = 0.25  # days


def play(days, counts, sums, **body):
    """Play one real test through a session, and yield the day and the session after each step.

    Units may convert after the step in which they came, so a step can have more conversions than
    new units. The excess is carried over to later steps.
    """
    split = (counts[-1] / counts[-1].sum()).tolist()
    running = weeks.default_session(0, policy={"type": "uniform", "split": split}, **body)
    made, told = np.zeros(2), np.zeros(2)
    for day in np.arange(STEP, days[-1] + STEP, STEP).tolist():
        units, conversions = (
            np.array([np.interp(day, [0, *days], [0, *column]) for column in totals.T])
            for totals in (counts, sums)
        )
        cohorts, count = [], round(units.sum() - made.sum())
        for choice, size in running.ask_cohorts(count, now=day * DAY) if count > 0 else ():
            arm = choice.arm
            made[arm] += size
            owed = round(made[arm] * conversions[arm] / units[arm] - told[arm])
            told[arm] += (clicks := min(max(owed, 0), size))
            cohorts.append(Cohort(choice, size, Totals.of_successes(size, clicks)))
        if cohorts:
            running.tell_cohorts(cohorts)
        yield day, running


def final_loser(counts, means):
    """Return the worse arm if the final totals differ at the 5% level, and otherwise None."""
    error = math.sqrt((means * (1 - means) / counts).sum())
    return int(means.argmin()) if np.ptp(means) > 1.96 * error else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    file = parser.parse_args().folder / "asos.csv.gz"
    table = pl.read_csv(file, schema_overrides={"experiment_id": pl.String}).filter(metric_id=1)
    tests = table.sort("time_since_start").partition_by("experiment_id", "variant_id")
    for label, body in (("the default", {}), ("duration 0", {"duration": 0})):
        found = []
        for test in tests:
            counts, means = (test[f"{of}_c", f"{of}_t"].to_numpy() for of in ("count", "mean"))
            days = test["time_since_start"].to_list()
            advice = weeks.first_advice(play(days, counts, counts * means, **body))
            found.append((advice, final_loser(counts[-1], means[-1])))
        decided = [advice.arm == loser for advice, loser in found if loser is not None]
        print(
            f"{label}: {sum(a.arm is not None for a, _ in found)} of {len(tests)} get advice, "
            f"at a median of day {np.median([advice.day for advice, _ in found]):.1f}. Of the "
            f"{len(decided)} that ended significant, the loser is advised in {sum(decided)}.",
            flush=True,
        )


if __name__ == "__main__":
    main()
