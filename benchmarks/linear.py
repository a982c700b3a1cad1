"""Measure the linear policies' reward and CPU time, against Vowpal Wabbit and MABWiser.

    python -m benchmarks.linear FOLDER [rewards] [cost] [policies] [noise] [slots] [replays]

The last three parts measure the cost of an irrelevant context, the clicks on a list of slots, and
how often a replay's interval misses. FOLDER holds letter.csv.gz, movielens_items.csv.gz,
movielens_users.csv.gz and movielens_responses.csv.gz.
"""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from estimators.bandits import ips, snips
from threadpoolctl import threadpool_limits

import nextarm
from benchmarks.streams import STEPS, STREAMS, MabwiserLinUcb, Nextarm, VowpalWabbit, play
from tests.bandit import feeds

SEEDS = range(5)  # the policies' constants were tuned on other seeds
SQUARECB = partial(VowpalWabbit, options="--squarecb")


def earned(bandit, streams, delay=0):
    """Return the mean reward over the seeds, and its standard error."""
    means = [np.mean(list(play(bandit(s, seed), s, delay))) for seed, s in enumerate(streams)]
    return np.mean(means), np.std(means, ddof=1) / np.sqrt(len(means))


def row(title, found):
    print(f"{title:<20}" + "".join(f"{m:>10.3f} ± {error:.3f}" for m, error in found), end="  ")


def rewards(folder):
    print("ours; VW; SquareCB; MABWiser; over the best. Then 500 steps late: ours; SquareCB")
    ratios = []
    for title, make in STREAMS.items():
        streams = [make(folder, seed) for seed in SEEDS]
        found = [earned(b, streams) for b in (Nextarm, VowpalWabbit, SQUARECB, MabwiserLinUcb)]
        ratios.append(found[0][0] / max(mean for mean, _ in found[1:]))
        row(title, found)
        row(f"{ratios[-1]:.3f}", [earned(b, streams, 500) for b in (Nextarm, SQUARECB)])
        print(flush=True)
    print(f"on average, {np.mean(ratios):.3f} of the best")


def policies(folder):
    kinds = ("linucb", "lints", "epsilon_greedy")
    print("; ".join(kinds))
    for title, make in STREAMS.items():
        streams = [make(folder, seed) for seed in SEEDS]
        row(title, [earned(partial(Nextarm, policy={"type": kind}), streams) for kind in kinds])
        print(flush=True)


def cost(folder):
    """Time a step of nextarm and of VW. They take turns, so a busy machine slows both alike."""
    seconds = np.zeros(2)
    for seed in SEEDS:
        stream = STREAMS["MovieLens"](folder, seed)
        games = [play(bandit(stream, seed), stream) for bandit in (Nextarm, VowpalWabbit)]
        for _ in range(STEPS // 500):
            for side, game in enumerate(games):
                began = time.process_time()
                sum(next(game) for _ in range(500))
                seconds[side] += time.process_time() - began
    ours, theirs = seconds / len(SEEDS) / STEPS * 1e6
    print(f"µs of CPU a step: {ours:.0f}, and VW {theirs:.0f}; {ours / theirs:.2f} times")


def noise(folder):
    """Measure the clicks that are lost to a context which says nothing about the reward."""
    rates = np.array([0.03, 0.035, 0.04])

    def clicks(seed, size):
        session = nextarm.Session(arms=["0", "1", "2"], context_size=size, seed=seed)
        rng, expected = np.random.default_rng(seed), 0.0
        for _ in range(20_000):
            made = session.next(context=size and rng.normal(size=size).tolist())
            expected += (rate := rates.item(int(made.arm)))
            session.observe(decision=made.decision, reward=rng.random() < rate)
        return expected

    plain = np.mean([clicks(seed, None) for seed in range(20)])
    for size in (4, 32):
        shares = np.array([clicks(seed, size) for seed in range(20)]) / plain
        error = shares.std(ddof=1) / np.sqrt(len(shares))
        print(f"{size} numbers of noise: {shares.mean():.1%} ± {error:.1%} of top_two's clicks")


def slots(folder):
    shares = np.array([feeds.share_of_best_slate(seed, 50, 20_000) for seed in SEEDS])
    whole, last = shares.mean(axis=1), shares[:, -2000:].mean(axis=1)
    for title, found in (("all 20,000 views", whole), ("the last 2,000", last)):
        print(f"of the best slate's clicks, {title}: {found.mean():.3f}, least {found.min():.3f}")


def replays(folder):
    worst = 0.0
    for policy in ("soft_ucb", "lints", "epsilon_greedy"):
        for title, traffic in feeds.TRAFFIC.items():
            verdicts = []
            for seed in range(100):
                log, truths = feeds.adaptive_log(seed, policy, **traffic)
                results = nextarm.replay(log, policies=feeds.TARGETS, context=["x"]).results
                verdicts += feeds.misses(results, truths)
                worst = max(worst, _disagreement(log, results[-1].estimators))
            print(f"{policy}, {title}: {np.mean(verdicts):.1%} of {len(verdicts)} intervals miss")
    print(f"IPS and SNIPS differ from vw-estimators' by at most {worst:.1e}")


def _disagreement(log, ours):
    theirs = ips.Estimator(), snips.Estimator()
    for logged, reward, chance in log.select("probability", "reward", "rival").iter_rows():
        for estimator in theirs:
            estimator.add_example(p_log=logged, r=reward, p_pred=chance)
    return max(abs(theirs[0].get() - ours.ips), abs(theirs[1].get() - ours.snips))


if __name__ == "__main__":
    checks = {each.__name__: each for each in (rewards, cost, policies, noise, slots, replays)}
    with threadpool_limits(1):
        for name in sys.argv[2:] or checks:
            checks[name](Path(sys.argv[1]))
