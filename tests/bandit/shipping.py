"""Simulated tests with metrics, segments and factors. The benchmarks use these too."""

import itertools

import numpy as np

from bandit.arms.choice import Cohort
from bandit.inference.levels import LevelComparison
from bandit.rewards.totals import Totals
from bandit.session.session import Session
from bandit.spec import SessionSpec
from tests.bandit.worlds import PLANS, session

LEVELS = {"headline": list("abcd"), "image": list("xyz"), "button": list("pqr")}


def coins(random, made, rates):
    """Draw binary rewards at each arm's rate for the choices of `ask_cohorts`, as cohorts."""
    return [
        Cohort(choice, size, Totals.of_successes(size, random.binomial(size, rates[choice.arm])))
        for choice, size in made
    ]


def batches(horizon, growth, least=100):
    """Yield the size of each growing batch up to the horizon, and the decisions so far."""
    made = 0
    while made < horizon:
        size = min(max(least, int(growth * made)), horizon - made)
        yield size, (made := made + size)


def guarded_test(seed, harm, horizon=300_000, drift=lambda part: 1, lag=0, **fields):
    """Run a test until it advises a stop, and return its report and its number of decisions.

    The second arm gets more clicks, and `harm` times the crashes, which are a guardrail.
    """
    metrics = {"crash": {"goal": "min", "tolerance": 0.1}}
    running, random = session(2, metrics=metrics, seed=seed, **fields), np.random.default_rng(seed)
    waiting = []
    for size, made in batches(horizon, 0.1):
        asked, level = running.ask_cohorts(size), drift(made / horizon)
        running.tell_cohorts(coins(random, asked, level * np.array([0.1, 0.13])))
        waiting.append(coins(random, asked, level * np.array([0.05, 0.05 * harm])))
        if len(waiting) > lag:
            running.tell_cohorts(waiting.pop(0), "crash")
        if (report := running.report(0)).advice.stop:
            break
    return report, made


def any_null_segment_shows(seed, segments=20, horizon=60_000, looks=6):
    """Return whether any segment ever shows a difference between two equal arms.

    The segments have unlike sizes and rates, and their rates drift apart.
    """
    running = session(2, attributes={"country": "category"}, seed=seed)
    random = np.random.default_rng(seed)
    rates, shares = random.uniform(0.02, 0.3, segments), random.dirichlet([2] * segments)
    for look in range(3 * looks):
        for country, size in enumerate(random.multinomial(horizon // (3 * looks), shares).tolist()):
            if size:
                asked = running.ask_cohorts(size, traits={"country": str(country)})
                rate = rates[country] * (1 + look / (3 * looks) * (country % 3))
                running.tell_cohorts(coins(random, asked, [rate, rate]))
        if look % 3 == 2:
            found = running.segments(0).segments["country"].values()
            gaps = [each.arms[1].difference for each in found if each.arms[1].difference]
            if any(gap.lower > 0 or gap.upper < 0 for gap in gaps):
                return True
    return False


def personalised(seed, policy, rates_of, horizon=20_000, batch=25):
    """Run a session with three attributes, and return it with its expected clicks.

    Only the first attribute can change the rates, which `rates_of` gives.
    """
    attributes = dict.fromkeys("xyz", "category")
    running = session(len(rates_of(0)), policy, attributes=attributes, seed=seed)
    random, clicks = np.random.default_rng(seed), 0
    for _ in range(horizon // batch):
        visitor = random.integers(0, [4, 3, 5]).tolist()
        asked = running.ask_cohorts(batch, traits=dict(zip("xyz", map(str, visitor), strict=True)))
        running.tell_cohorts(coins(random, asked, rates := rates_of(visitor[0])))
        clicks += sum(size * rates[choice.arm] for choice, size in asked)
    return running, clicks


def additive_rates(seed, spread=0.008):
    random = np.random.default_rng([seed, 1])
    effects = [random.uniform(-spread, spread, len(levels)) for levels in LEVELS.values()]
    return np.array([0.05 + sum(parts) for parts in itertools.product(*effects)])


def views_to_prove_a_level(seed, rate, policy="lints"):
    """Return the views that a multivariate test takes to prove its second headline the best.

    That headline has this rate, against 10%, and nothing else matters.
    """
    body = {"factors": LEVELS, "seed": seed, "policy": {"type": policy}}
    running, random = Session(SessionSpec.model_validate(body), PLANS), np.random.default_rng(seed)
    rates = [rate if "headline=b" in name else 0.1 for name in running.experiment.names]
    for size, made in batches(10**6, 0.05):
        running.tell_cohorts(coins(random, running.ask_cohorts(size), rates))
        if (
            LevelComparison(running.experiment.evidence, running.spec.combinations).best_level(0)
            == 1
        ):
            return made
    return np.inf


def multivariate(seed, rates, horizon, as_names=False, until_advised=False):
    """Run a test of 36 combinations with these rates, and return the session and its regret."""
    body = {"arms": list(map(str, range(36)))} if as_names else {"factors": LEVELS}
    running = Session(SessionSpec.model_validate(body | {"seed": seed, "duration": 0}), PLANS)
    random, regret = np.random.default_rng(seed), 0
    for at, (size, _) in enumerate(batches(horizon, 0.03, 50)):
        asked = running.ask_cohorts(size)
        running.tell_cohorts(coins(random, asked, rates))
        regret += sum(size * (rates.max() - rates[choice.arm]) for choice, size in asked)
        if until_advised and at % 4 == 0 and running.experiment.judge().winner is not None:
            break
    return running, regret


def with_attributes(seed, attributes, horizon=10**6, growth=0.03, **body):
    """Run a default test of 3% against 4% with attributes, yielding the views and the session.

    Only `buyer` says anything of the reward: its correlation with it is 0.7. `x`, `y` and `z` have
    five categories each. Visitors come in groups that are alike, in no fixed order.
    """
    body |= {"attributes": dict.fromkeys(attributes, "category"), "duration": None, "seed": seed}
    running = session(2, **body)
    random, rates = np.random.default_rng([seed, 1]), 0.506 * np.array([1, 4 / 3])
    for size, made in batches(horizon, growth):
        sizes = random.multinomial(size, np.repeat([1 - 0.0593, 0.0593], 3) / 3).tolist()
        for group in random.permutation(6).tolist():
            traits = dict(zip("xyz", map(str, random.integers(5, size=3)), strict=True))
            if sizes[group]:
                asked = running.ask_cohorts(
                    sizes[group], traits=traits | {"buyer": str(group // 3)}
                )
                running.tell_cohorts(coins(random, asked, rates * (group // 3)))
        yield made, running
