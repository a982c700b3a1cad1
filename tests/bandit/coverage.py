"""Reads one arm's interval after every reward of a sequence."""

import numpy as np

from bandit.inference.confidence_sequences import ArmStatistics, intervals
from bandit.rewards.spec import RewardSpec


def ever_misses(reward, rewards, mean, level=0.05):
    """Return whether a confidence sequence ever excludes the true mean along these rewards.

    Each prefix of the rewards plays an arm of its own, so that one call reads them all.
    """
    rewards = np.asarray(rewards, dtype=float)
    counts = np.arange(1.0, len(rewards) + 1)
    means = rewards.cumsum() / counts
    scatter = np.maximum((rewards**2).cumsum() - counts * means**2, 0)
    sigmas = np.sqrt(scatter / np.maximum(counts - 1, 1))
    prefixes = ArmStatistics(counts, means, scatter / counts, sigmas, (rewards != 0).cumsum())
    lower, upper = intervals(prefixes, RewardSpec.model_validate(reward).family, level)
    return bool(((lower > mean) | (upper < mean)).any())
