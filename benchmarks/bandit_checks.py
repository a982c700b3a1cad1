"""Measure each policy's regret, and how often an arm's own interval misses, by simulation.

    python -m benchmarks.bandit_checks [--share 0.1] [CHECK ...]

Each figure is printed beside the one that an independent simulation leads us to expect. Unless a
line says otherwise, the policy learns whenever its decisions have grown by 2%. The checks are
coverage, regret, forgetting, identification and linear; by default all are run. `--share` makes
only that fraction of the simulated runs.
"""

import math

import numpy as np

from bandit.models.plans import PullPlan
from benchmarks.checks import run_checks, show_mean, show_rate
from tests.bandit import worlds
from tests.bandit.coverage import ever_misses
from tests.bandit.worlds import CIRCLE, NEAR_TWIN, UNIT_NOISE, session

PACE = {"growth": 0.02}
VIEWS = 100_000
RATES = [0.02, 0.025, 0.03, 0.035, 0.04]


def coverage(seeds):
    for reward, mean, draw in (
        ("binary", 0.03, lambda rng: rng.random(10_000) < 0.03),
        ("real", math.exp(0.5), lambda rng: rng.lognormal(size=10_000)),
        (
            "revenue",
            math.exp(0.5) / 20,
            lambda rng: rng.lognormal(size=10_000) * (rng.random(10_000) < 0.05),
        ),
    ):
        flags = [
            ever_misses({"type": reward}, draw(np.random.default_rng(seed)), mean)
            for seed in seeds(6000)
        ]
        show_rate(f"interval ever misses in 10,000 rewards: {reward}", "≤ 5%", flags)


def regret(seeds):
    ucb = {"type": "ucb", "horizon": VIEWS}
    for label, expected, policy, reward, pace, runs in (
        ("uniform", "1000", {"type": "uniform"}, {}, {"batch": 10_000}, 100),
        ("etc", "222 ± 25", {"type": "etc", "horizon": VIEWS}, {}, {"batch": 2155}, 2000),
        ("ucb, σ = 1", "795 ± 6", ucb, UNIT_NOISE, PACE, 200),
        ("ucb", "618 ± 10", ucb, {}, PACE, 200),
        ("ucb, anytime", "562 ± 13", {"type": "ucb"}, {}, PACE, 200),
        ("klucb", "171 ± 16", {"type": "klucb"}, {}, PACE, 200),
        ("thompson, no floor", "104 ± 25", {"type": "thompson", "floor": 0}, {}, PACE, 100),
        ("thompson", "178 ± 20", worlds.THOMPSON, {}, PACE, 100),
        ("top_two", "any", {}, {}, PACE, 100),
    ):
        rewards = worlds.clicks(RATES)
        values = [
            worlds.regret(session(5, policy, reward=reward), RATES, rewards, VIEWS, seed, **pace)
            for seed in seeds(runs)
        ]
        show_mean(f"regret at 2% to 4%: {label}", expected, values)


def forgetting(seeds):
    for half_life, expected in ((None, "836 ± 10%"), (2000, "209 ± 10%")):
        values = [worlds.swap_regret(half_life, 40_000, seed) for seed in seeds(200)]
        show_mean(f"regret when rates swap: half_life {half_life}", expected, values)


def equal_weights(request):
    vectors, contenders = request.vectors, request.vectors[request.contenders]
    differences = contenders[:, None] - contenders
    inverse = np.linalg.inv(vectors.T @ vectors / len(vectors))
    variance = (differences @ inverse * differences).sum(axis=-1).max()
    return PullPlan(request.key, np.full(len(vectors), 1 / len(vectors)), variance)


def identification(seeds):
    for label, expected, policy, solve in (
        ("rage", "5,520 ± 15%", "rage", worlds.PLANS),
        ("rage with equal weights", "28,600 ± 15%", "rage", equal_weights),
        ("elimination", "3,750,000 ± 15%", "elimination", worlds.PLANS),
    ):
        runs = {
            seed: session(NEAR_TWIN, {"type": policy}, solve, reward=UNIT_NOISE)
            for seed in seeds(1000)
        }
        pulls = [
            worlds.pulls_to_identify(run, 2 * NEAR_TWIN[:, 0], seed) for seed, run in runs.items()
        ]
        show_mean(f"pulls to the best arm: {label}", expected, pulls)
        show_rate("  and it is wrong", "≤ 5%", [worlds.winner(run) != 0 for run in runs.values()])


def linear(seeds):
    means, linucb = CIRCLE[:, 1], {"type": "linucb"}
    for label, expected, policy, scales, offset in (
        ("linucb", "103 ± 15", linucb, 1, 0),
        ("linucb, other units", "the same", linucb, [1, 1e6, 1e-6], 1000),
        ("linucb, theory", "252 ± 15", {**linucb, "beta": "theory"}, 1, 0),
        ("lints", "556 ± 15", {}, 1, 0),
    ):
        rewards = worlds.normal(means + offset)
        values = [
            worlds.regret(
                session(CIRCLE * scales, policy, reward=UNIT_NOISE),
                means,
                rewards,
                5000,
                seed,
                **PACE,
            )
            for seed in seeds(200)
        ]
        show_mean(f"regret on 20 arms round a circle: {label}", expected, values)


if __name__ == "__main__":
    run_checks(__doc__, coverage, regret, forgetting, identification, linear)
