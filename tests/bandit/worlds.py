"""Sessions and reward sources that the bandit tests and benchmarks share."""

import numpy as np

from bandit.experiment import Experiment
from bandit.simulation.traffic import Planner, Traffic
from bandit.spec import SessionSpec

UNIT_NOISE = {"type": "real", "sigma": 1}
_ANGLES = 2 * np.pi * np.arange(20) / 20
CIRCLE = np.column_stack([np.ones(20), np.cos(_ANGLES), np.sin(_ANGLES)])
# The last arm is nearly the first, and the second is what tells them apart.
NEAR_TWIN = np.vstack([np.eye(5), [np.cos(0.1), np.sin(0.1), 0, 0, 0]])
PLANNER = Planner()


def session(arms, policy=None, **fields):
    """`arms` may be a number of named arms, or a matrix."""
    if isinstance(arms, int):
        arms = [f"arm{number}" for number in range(arms)]
    elif isinstance(arms, np.ndarray):
        arms = arms.tolist()
    return Experiment(SessionSpec.model_validate({"arms": arms, "policy": policy or {}, **fields}))


def clicks(rates):
    rates = np.asarray(rates)
    return lambda rng, arms, made, context: (rng.random(len(arms)) < rates[arms]).astype(float)


def drifting_clicks(first, last, horizon):
    """Equal arms, whose rate moves steadily from `first` to `last`."""

    def rewards(rng, arms, made, context):
        rates = first + (last - first) * (made + np.arange(len(arms))) / horizon
        return (rng.random(len(arms)) < rates).astype(float)

    return rewards


def normal(means, noise=1.0):
    means = np.asarray(means)
    return lambda rng, arms, made, context: means[arms] + noise * rng.standard_normal(len(arms))


def lognormal(rng, arms, made, context):
    return rng.lognormal(size=len(arms))


def play(experiment, rewards, horizon, seed=0, **pace):
    traffic = Traffic(rewards, horizon, planner=PLANNER, **pace)
    return traffic.play(experiment, np.random.default_rng(seed))


def run(experiment, rewards, horizon, seed=0, **pace):
    """The arms that were served."""
    return np.concatenate([arms for _, arms, _ in play(experiment, rewards, horizon, seed, **pace)])


def regret(experiment, means, rewards, horizon, seed=0, **pace):
    means = np.asarray(means)
    return float((means.max() - means[run(experiment, rewards, horizon, seed, **pace)]).sum())


def time_to_winner(experiment, rewards, horizon, seed=0, **pace):
    """Read after every update; infinite if no winner is named."""
    for made, _, _ in play(experiment, rewards, horizon, seed, **pace):
        if experiment.winner() is not None:
            return made
    return np.inf


def swap_regret(half_life, horizon, seed):
    """Thompson's regret when rates of 10% and 5% swap midway."""
    experiment = session(2, {"half_life": half_life})
    halves = ([0.1, 0.05], [0.05, 0.1])
    pace = {"batch": 20, "growth": 0.02}
    return sum(
        regret(experiment, rates, clicks(rates), horizon // 2, [seed, half], **pace)
        for half, rates in enumerate(halves)
    )


def pulls_to_identify(experiment, means, seed, planner=PLANNER):
    """Each phase's planned pulls, with unit normal noise, are sent as totals."""
    rng = np.random.default_rng(seed)
    while experiment.winner() is None:
        planner.prepare(experiment)
        planned = experiment.policy.quota.planned
        for arm in np.flatnonzero(planned):
            count = int(planned[arm])
            total = rng.normal(count * means[arm], np.sqrt(count))
            experiment.add_outside(arm, count, total, total**2 / count + count - 1)
    return experiment.totals()[1].sum()
