"""Estimates a policy's mean reward, with an interval, by inverse propensity weighting."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bandit.replays.spec import Estimators
from solvers.numerics.arrays import Floats

FEWEST_EFFECTIVE = 30
_CLEAR = 4.0  # standard errors


class WeightedRows(NamedTuple):
    """A policy's importance weight and a model's predicted rewards, for each row of a log."""

    weights: Floats  # its probability of the row's arm, over the logged one
    unsupported: Floats  # its probability of arms that are known to have had no chance
    predicted: Floats  # a model's mean reward for the policy
    fitted: Floats  # and for the row's own arm


class ValueEstimate(NamedTuple):
    """A policy's estimated mean reward on a log, with its interval and diagnostics."""

    estimators: Estimators
    effective_size: float
    unsupported: float
    interval: tuple[float, float] | None
    has_excess: bool  # the weights are too large for the logged probabilities to be right


def estimate_value(rewards: Floats, rows: WeightedRows, alpha: float) -> ValueEstimate:
    """Estimate a policy's mean reward from a log, by IPS, SNIPS and the doubly robust method.

    The confidence interval is built around the SNIPS (self-normalised) estimate. Some of the
    policy's traffic may go to arms that the log gave no chance. The interval allows for any reward
    in the log's range on that unsupported traffic.

    If the importance weights sum to clearly less than expected, the shortfall is unsupported too. A
    smaller shortfall is treated as one unseen row of large weight, which adds to the variance.
    """
    weights, count = rows.weights, len(rewards)
    total, squares, earned = (
        float(weights.sum()),
        float(weights @ weights),
        float(weights @ rewards),
    )
    robust = float(np.mean(rows.predicted + weights * (rewards - rows.fitted)))
    estimators = Estimators(
        ips=earned / count, snips=earned / total if squares else None, doubly_robust=robust
    )
    size, known = total**2 / squares if squares else 0.0, float(rows.unsupported.mean())
    lack = count * (1 - known) - total
    noise = _CLEAR * math.sqrt(float(np.sum((weights + rows.unsupported - 1) ** 2))) + 1e-6 * count
    unsupported = known + (lack / count if lack > noise else 0.0)
    if size < FEWEST_EFFECTIVE:
        return ValueEstimate(estimators, size, unsupported, None, lack < -noise)
    unseen = lack if 0 < lack <= noise else 0.0
    lower, upper = _interval(rewards, weights, total**2 / (squares + unseen**2), alpha)
    least, most = float(rewards.min()), float(rewards.max())
    if least >= 0:
        least, most = 0.0, most or 1.0
    ends = lower + unsupported * (least - lower), upper + unsupported * (most - upper)
    return ValueEstimate(estimators, size, unsupported, ends, lack < -noise)


def _interval(rewards: Floats, weights: Floats, size: float, alpha: float) -> tuple[float, float]:
    """Return a confidence interval for the importance-weighted mean of the rewards.

    It spans both the delta method's interval and a Wilson-style score interval for the effective
    sample `size`. The former alone is too narrow if the heavily weighted rows lack rare rewards.
    """
    z, mean = float(-ndtri(alpha / 2)), float(weights @ rewards / weights.sum())
    reach = z * float(np.linalg.norm(weights * (rewards - mean)) / weights.sum())
    if rewards.min() < 0:
        reach = max(reach, z * float(rewards.std()) / math.sqrt(size))
        return mean - reach, mean + reach
    # A reward that is 0 or `top`, with the log's first two moments, has the variance m·(top − m).
    top = float(rewards @ rewards / rewards.sum()) if rewards.any() else 1.0
    top, part = max(top, mean), z * z / size
    centre = (mean + part * top / 2) / (1 + part)
    half = math.sqrt(part * mean * (top - mean) + (part * top / 2) ** 2) / (1 + part)
    most = 1.0 if rewards.max() <= 1 else math.inf
    return max(min(mean - reach, centre - half), 0.0), min(max(mean + reach, centre + half), most)
