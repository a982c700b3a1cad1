"""Simulated feeds and adaptive logs, which the tests and the benchmarks share."""

from collections import deque

import numpy as np
import polars as pl

import nextarm
from tests.bandit.shipping import coins
from tests.bandit.worlds import session

SEEN = np.array([1, 0.6, 0.35])  # the chance that each slot is looked at
RATES = np.array([[0.10, 0.15, 0.22], [0.20, 0.15, 0.08]])  # by kind of visitor, and arm
RIVAL = np.array([[0.1, 0.2, 0.7], [0.7, 0.2, 0.1]])
TARGETS = [{"arm": "arm0"}, {"arm": "arm1"}, {"type": "uniform"}, {"column": "rival"}]
TRAFFIC = {
    "steady": {},
    "rates double, and rewards are late": {"growth": 1.0, "lag": 8},
}


def share_of_best_slate(seed, items, views, rates=None):
    """Return each view's expected clicks in three slots, over those of the best slate."""
    rng = np.random.default_rng(seed)
    rates = rng.beta(2, 30, items) if rates is None else rates
    names = list(map(str, range(items)))
    feed = nextarm.Session(arms=names, policy={"type": "soft_ucb"}, sticky=False, seed=seed)
    clicks = np.empty(views)
    for view in range(views):
        slate = feed.batch(slots=3).decisions
        chances = rates[[int(each.arm) for each in slate]] * SEEN
        hits = zip(slate, (rng.random(3) < chances).tolist(), strict=True)
        feed.observe([{"decision": each.decision, "reward": hit} for each, hit in hits])
        clicks[view] = chances.sum()
    return clicks / (np.sort(rates)[:-4:-1] @ SEEN)


def adaptive_log(seed, policy, growth=0.0, lag=0, batches=80, size=50):
    """Return a session's log, and what each of `TARGETS` would have earned on its traffic."""
    running = session(3, {"type": policy}, context_size=1, seed=seed)
    rng, waiting, rows, truths = np.random.default_rng([seed, 1]), deque(), [], []
    for batch in range(batches):
        kind = int(rng.integers(2))
        rates = RATES[kind] * (1 + growth * batch / batches)
        waiting.append(cohorts := coins(rng, running.ask_cohorts(size, [kind]), rates))
        if len(waiting) > lag:
            running.tell_cohorts(waiting.popleft())
        own = [
            (f"arm{choice.arm}", kind, choice.probability, RIVAL[kind, choice.arm], at < won.total)
            for choice, pulls, won in cohorts
            for at in range(pulls)
        ]
        rows += [own[at] for at in rng.permutation(size)]
        truths.append([rates[0], rates[1], rates.mean(), rates @ RIVAL[kind]])
    log = pl.DataFrame(rows, ["arm", "x", "probability", "rival", "reward"], orient="row")
    return log.cast({"reward": pl.Int64}), np.mean(truths, axis=0)


def misses(results, truths):
    """Say of each interval that was given whether it misses the truth."""
    pairs = zip(results, truths, strict=True)
    return [not own.lower <= truth <= own.upper for own, truth in pairs if own.lower is not None]
