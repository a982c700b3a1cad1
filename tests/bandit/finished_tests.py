"""Finished tests of equal arms, in the forms that make a plain test too sure of itself."""

import numpy as np
import pandas as pd

from tests.solvers.tables.made_up import clustered, ramped


def repeated_units(random):
    """Return a test in which some units have many rows, and those convert more often."""
    sizes = np.ceil(random.lognormal(1, 1, 400)).astype(int)
    units = np.repeat(np.arange(400), sizes)
    rates = random.beta(1 + np.log(sizes), 5)
    arms = random.choice(["a", "b"], 400)[units]
    clicks = random.random(len(units)) < rates[units]
    return pd.DataFrame({"device": units + 5000, "arm": arms, "reward": clicks * 1}), {}


def stores(random):
    return clustered(random), {}


def ramp_by_day(random):
    table = ramped(random).groupby(["day", "arm"]).bought.agg(visitors="count", reward="sum")
    return table.reset_index(), {}


def ramp_by_probability(random):
    return ramped(random).drop(columns="day"), {"response": "bought"}


def orders(random, count=3000):
    """Return a test of revenue per order, in which big spenders order more often."""
    taste = random.lognormal(0, 0.7, count)
    made = random.poisson(0.6 * taste)
    revenue = made * taste * random.lognormal(3, 1, count)
    arms = random.choice(["a", "b"], count)
    table = pd.DataFrame({"arm": arms, "revenue": revenue.round(2), "orders": made})
    return table, {"response": "revenue", "per": {"revenue": "orders"}}


def with_covariate(random, count=1000):
    habit = random.lognormal(0, 1, count)
    before, after = random.poisson(habit), random.poisson(habit)
    table = pd.DataFrame(
        {"arm": random.choice(["a", "b"], count), "before": before, "reward": after}
    )
    return table, {"covariates": ["before"]}


EQUAL_ARMS = repeated_units, stores, ramp_by_day, ramp_by_probability, orders, with_covariate
