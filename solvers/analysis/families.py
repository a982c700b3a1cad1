"""How a response scatters about its mean μ, and the link that makes a formula linear."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, rel_entr

from solvers.numerics.arrays import Floats
from solvers.space.nonlinear import Family

_MOST_LOG_ODDS = 30  # beyond, 1 − μ has no digits left


@dataclass(frozen=True)
class Distribution:
    variance: Callable[[Floats], Floats]
    deviance: Callable[[Floats, Floats], Floats]  # of a response and a mean
    start: Callable[[Floats, Floats], Floats]  # the link of responses with weights, kept finite
    mean: Callable[[Floats], Floats]  # the inverse of the canonical link
    limits: tuple[float, float]


DISTRIBUTIONS: dict[Family, Distribution] = {
    "gaussian": Distribution(
        np.ones_like,
        lambda y, mean: (y - mean) ** 2,
        lambda y, _: y,
        lambda linear: linear,
        (-math.inf, math.inf),
    ),
    "binomial": Distribution(
        lambda mean: mean * (1 - mean),
        lambda y, mean: 2 * (rel_entr(y, mean) + rel_entr(1 - y, 1 - mean)),
        lambda y, trials: logit((y * trials + 0.5) / (trials + 1)),
        lambda linear: expit(np.clip(linear, -_MOST_LOG_ODDS, _MOST_LOG_ODDS)),
        (0, 1),
    ),
    "poisson": Distribution(
        lambda mean: mean,
        lambda y, mean: 2 * (rel_entr(y, mean) - y + mean),
        lambda y, _: np.log(y + 0.5),
        lambda linear: np.exp(np.maximum(linear, -_MOST_LOG_ODDS)),
        (0, math.inf),
    ),
}
