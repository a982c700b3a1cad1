"""Measure the reward among ten arms, and the CPU time of a decision and update, against MABWiser.

python -m benchmarks.named_arms
"""

import time

import numpy as np
from mabwiser.mab import MAB, LearningPolicy
from threadpoolctl import threadpool_limits

from tests.bandit.worlds import session

DRAWS = 5000
ARMS = 10


def ours(policy):
    experiment = session(ARMS, {"type": policy}).experiment
    rng = np.random.default_rng(0)

    def step(rewards):
        (choice,) = experiment.choose(rng)
        experiment.count([(choice, rewards[choice.arm])])
        return rewards[choice.arm]

    return step


def theirs(policy):
    bandit = MAB(list(range(ARMS)), policy, seed=0)
    bandit.fit([], [])

    def step(rewards):
        arm = bandit.predict()
        bandit.partial_fit([arm], [rewards[arm]])
        return rewards[arm]

    return step


def compare(title, our_step, their_step, rewards):
    """Print both sides' reward and time. They take turns, so a busy machine slows both alike."""
    earned, seconds = np.zeros(2), np.zeros(2)
    for start in range(0, DRAWS, 250):
        turn = rewards[start : start + 250]
        for side, step in enumerate((our_step, their_step)):
            began = time.process_time()
            earned[side] += sum(map(step, turn))
            seconds[side] += time.process_time() - began
    ours_micros, their_micros = seconds / DRAWS * 1e6
    print(
        f"{title:<28}{earned[0]:>8,.0f}{earned[1]:>10,.0f}{ours_micros:>10,.0f}"
        f"{their_micros:>10,.0f}{their_micros / ours_micros:>8.1f}",
        flush=True,
    )


def main():
    rng = np.random.default_rng(0)
    clicks = (rng.random((DRAWS, ARMS)) < np.linspace(0.02, 0.05, ARMS)).astype(float).tolist()

    print(f"{DRAWS:,} draws{'reward':>35}{'µs of CPU a step':>20}")
    print(f"{'':<28}{'nextarm':>8}{'MABWiser':>10}{'nextarm':>10}{'MABWiser':>10}{'ratio':>8}")
    for policy, rival in (
        ("top_two", LearningPolicy.ThompsonSampling()),
        ("thompson", LearningPolicy.ThompsonSampling()),
        ("ucb", LearningPolicy.UCB1()),
    ):
        compare(policy, ours(policy), theirs(rival), clicks)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
