"""Sessions and reward sources that the bandit tests and benchmarks share."""

import numpy as np

from bandit.rewards.totals import Totals
from bandit.session.changes import SessionChange
from bandit.session.session import Session
from bandit.simulation.traffic import PlanCache, SimulatedTraffic
from bandit.spec import SessionSpec

UNIT_NOISE = {"type": "real", "sigma": 1}
THOMPSON = {"type": "thompson"}
UNIFORM = {"type": "uniform"}
_ANGLES = 2 * np.pi * np.arange(20) / 20
CIRCLE = np.column_stack([np.ones(20), np.cos(_ANGLES), np.sin(_ANGLES)])
# The last arm is nearly the first, and the second is what tells them apart.
NEAR_TWIN = np.vstack([np.eye(5), [np.cos(0.1), np.sin(0.1), 0, 0, 0]])
PLANS = PlanCache()


def session(arms, policy=None, solve=PLANS, **fields):
    """Return a seeded session with no `duration`. `arms` may be a count of names, or a matrix."""
    if isinstance(arms, int):
        arms = [f"arm{number}" for number in range(arms)]
    elif isinstance(arms, np.ndarray):
        arms = arms.tolist()
    body = {"arms": arms, "policy": policy or {}, "seed": 0, "duration": 0, **fields}
    return Session(SessionSpec.model_validate(body), solve)


def configure(session, now=0.0, **change):
    session.configure(now, SessionChange.model_validate(change))


def outside(session, arm, count, total, sum_squares=None, context=None):
    totals = session.spec.reward.family.totals(count, total, sum_squares)
    session.experiment.add_outside(arm, totals, context)


def winner(session):
    return session.experiment.judge().winner


def advised(session):
    """Return the arm that the report would advise to stop with, or None."""
    return session.experiment.adviser.arm_to_stop_with(session.experiment.judge())


def clicks(rates):
    return drifting_clicks(lambda made: rates)


def drifting_clicks(rates_at):
    """Return a source of clicks whose rates are `rates_at(decisions so far)`."""

    def rewards(rng, arm, count, decisions, context):
        rate = rates_at((decisions.start + decisions.stop) / 2)[arm]
        return Totals.of_successes(count, rng.binomial(count, rate))

    return rewards


def drawn(draw):
    """Return a source of rewards that calls `draw(generator, arm, count)`."""
    return lambda rng, arm, count, decisions, context: Totals.of(draw(rng, arm, count))


def normal(means, noise=1.0):
    return drawn(lambda rng, arm, count: rng.normal(means[arm], noise, count))


lognormal = drawn(lambda rng, arm, count: rng.lognormal(size=count))


def play(session, rewards, horizon, seed=0, **pace):
    session.rng = np.random.default_rng(seed)
    return SimulatedTraffic(rewards, horizon, **pace).play(session, session.rng)


def run(session, rewards, horizon, seed=0, **pace):
    """Play a session to the horizon, and return the arms that it served, batch by batch."""
    cohorts = [each for batch in play(session, rewards, horizon, seed, **pace) for each in batch[1]]
    return np.repeat([each.choice.arm for each in cohorts], [each.size for each in cohorts])


def regret(session, means, rewards, horizon, seed=0, **pace):
    means = np.asarray(means)
    return float((means.max() - means[run(session, rewards, horizon, seed, **pace)]).sum())


def first_winner(session, rewards, horizon, seed=0, **pace):
    """Play a session until it names a winner, and return that and the decisions it took.

    Returns None and infinity if it names none.
    """
    for batch in play(session, rewards, horizon, seed, **pace):
        if (arm := winner(session)) is not None:
            return arm, batch.decisions.stop
    return None, np.inf


def swap_regret(half_life, horizon, seed, policy=THOMPSON):
    """Return the regret of a policy with this `half_life`, when rates of 10% and 5% swap midway."""
    swapping = session(2, {**policy, "half_life": half_life})
    halves = ([0.1, 0.05], [0.05, 0.1])
    pace = {"batch": 20, "growth": 0.02}
    return sum(
        regret(swapping, rates, clicks(rates), horizon // 2, [seed, half], **pace)
        for half, rates in enumerate(halves)
    )


def pulls_to_identify(session, means, seed):
    """Return the pulls that a phased policy takes to name a winner, under unit normal noise."""
    rng = np.random.default_rng(seed)
    while winner(session) is None:
        session.plan()
        planned = session.experiment.model.quota.planned
        for arm in np.flatnonzero(planned):
            count = int(planned[arm])
            total = rng.normal(count * means[arm], np.sqrt(count))
            outside(session, arm, count, total, total**2 / count + count - 1)
    return session.experiment.evidence.tally.count.sum()
