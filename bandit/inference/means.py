"""Combines the pairwise comparisons into one adjusted mean for each arm."""

import math

import numpy as np
from scipy.linalg import lapack

from bandit.inference.pair_sums import PairSums
from bandit.rewards.families import RewardFamily
from bandit.rewards.totals import FORGOTTEN
from solvers.numerics.arrays import Flags, Floats

_TINY = 1e-100
_RIDGE = 1e-10  # for rewards with no noise, whose differences fix the means only up to a shift
_NOISE = 4.0
_LEVELLING_ROUNDS = 8
_LEVEL_ENOUGH = 0.01  # after a correction this small, the remaining error is negligible


def adjusted_means(sums: PairSums, family: RewardFamily) -> tuple[Floats, Floats]:
    """Return each compared arm's effective count, and its mean adjusted for unequal traffic.

    Both arrays are indexed by the arm's row in `sums`. The means are a weighted least-squares fit
    to the arms' pairwise differences, on the reward's link scale (logit, log or identity), shifted
    to keep the overall mean. Under a constant traffic split they equal the raw means.

    The effective count is the arm's largest Kish sample size in any pair, or 0 if it never ran
    beside another arm.
    """
    kept = sums["kept"]
    linked = np.minimum(kept, kept.T) > FORGOTTEN
    kept, totals = kept * linked, sums.adjusted_totals() * linked
    counts = kept * kept / np.maximum(sums["kept_squares"], FORGOTTEN**2)
    weights = kept.sum(axis=1)
    means = family.clip_each(totals.sum(axis=1) / (weights + _TINY))
    if np.count_nonzero(linked) > 2:
        pair_means = family.clip_each(totals / (kept + _TINY))
        steps = _steps(sums, family, linked, counts, pair_means, means)
        means = _levelled(family, means, steps, _groups(linked) * weights)
    return counts.max(axis=1, initial=0.0), means


def _typical_reward(sums: PairSums, family: RewardFamily) -> float:
    """Return the scale of a non-zero reward: the mean purchase for revenue, or else the range."""
    if not family.is_amount:
        return family.high - family.low
    return max(float(sums["total"].sum() / max(sums["nonzero_weight"].sum(), _TINY)), _TINY)


def _steps(
    sums: PairSums,
    family: RewardFamily,
    linked: Flags,
    counts: Floats,
    pair_means: Floats,
    means: Floats,
) -> Floats:
    """Return the correction to each arm's mean that best fits the arms' pairwise differences.

    The corrections x are on the link scale, and minimise ΣWᵢⱼ·(xᵢ − xⱼ − dᵢⱼ)² + Σrᵢ·xᵢ². Wᵢⱼ is
    the traffic that two arms shared, and dᵢⱼ is their direct difference minus their difference in
    `means`. The ridge r is a prior that each arm's visitors were much like the others'.

    Noise in d would add up along a chain of arms that replaced each other. So among n pairs, a d
    with the variance σ² is shrunk by the factor 1 − max(4, 2·log n)·σ²/d².
    """
    # Half a typical reward, spread over the pair's thinner side.
    padding = _typical_reward(sums, family) / (2 * np.minimum(counts, counts.T) + 1)
    moves = family.link(pair_means, padding) - family.link(means[:, None], padding)
    gaps, squares = moves - moves.T, np.maximum(sums["squares"], 0)
    weights = np.maximum(sums["weight"], FORGOTTEN)
    slopes = family.slope((pair_means + pair_means.T) / 2, padding)
    variances = (squares + squares.T) * (slopes / weights) ** 2
    noise = max(_NOISE, 2 * math.log(np.count_nonzero(linked) / 2))
    gaps *= np.maximum(1 - noise * variances / (gaps * gaps + _TINY), 0)

    weights *= linked
    spread = math.sqrt(squares.sum() / max(sums["kept_squares"].sum(), _TINY))
    prior = np.vecdot(linked, family.likely_shift(spread) ** 2 + gaps * gaps) + _TINY
    system = -weights
    ridge = np.vecdot(weights, variances) / prior
    system.flat[:: len(weights) + 1] = weights.sum(axis=1) * (1 + _RIDGE) + ridge + _TINY
    steps: Floats = lapack.dgesv(system, np.vecdot(weights, gaps))[2]
    return steps


def _groups(linked: Flags) -> Floats:
    """Return a matrix with 1 for two arms that shared traffic, directly or through others."""
    groups = linked + np.eye(len(linked))
    while not groups.all() and np.count_nonzero(wider := groups @ groups) > groups.sum():
        groups = np.sign(wider)
    return groups


def _levelled(family: RewardFamily, means: Floats, steps: Floats, weights: Floats) -> Floats:
    """Return the means moved by `steps` on the link scale, with their weighted average kept.

    Each row of `weights` gives the average that is kept for that arm's group of arms.
    """
    averaging = weights / (weights.sum(axis=1, keepdims=True) + _TINY)
    target = family.link(family.clip_each(averaging @ means), _TINY)
    steps = steps - averaging @ steps
    for _ in range(_LEVELLING_ROUNDS):
        moved = family.shifted(means, steps)
        correction = target - family.link(family.clip_each(averaging @ moved), _TINY)
        steps += correction
        if correction @ correction < _LEVEL_ENOUGH**2:
            break
    return family.clip_each(family.shifted(means, steps))
