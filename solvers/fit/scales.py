"""The scale on which a response is fitted: a family's link, or a transform of the results."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import boxcox1p, expit, inv_boxcox1p, logit, rel_entr

from solvers.answers.estimate import Transform
from solvers.numerics.arrays import Floats
from solvers.space.nonlinear import Family

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
_MOST_LOG_ODDS = 30  # beyond, 1 − μ has no digits left


@dataclass(frozen=True)
class Distribution:
    """A family of generalised linear models: its variance function, deviance and canonical link."""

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


@dataclass(frozen=True)
class Scale:
    """A transform of the response, such as its logarithm, with its inverse.

    It is increasing, and meant to make the noise about Gaussian with an even variance.
    """

    name: Transform
    forward: Callable[[Floats], Floats]
    back: Callable[[Floats], Floats]
    log_slope: Callable[[Floats], Floats]  # of `forward`, for comparing likelihoods

    def mean(self, middles: Floats, spreads: Floats | float) -> Floats:
        """Return the back-transformed mean of a variable that is normal on the transformed scale.

        `middles` and `spreads` are its mean and standard deviation on that scale. Transforming
        `middles` alone back would give the median.
        """
        if self is PLAIN:
            return middles
        shifts = zip(_NODES.tolist(), (_WEIGHTS / _WEIGHTS.sum()).tolist(), strict=True)
        return np.asarray(sum(w * self.back(middles + spreads * node) for node, w in shifts))


PLAIN = Scale("none", lambda y: y, lambda z: z, np.zeros_like)
_LOG = Scale("log", np.log, np.exp, lambda y: -np.log(y))


def scale_for(transform: Transform, results: Floats) -> Scale:
    """Return the named transform, set up for these results.

    Its `forward` is not finite for a result outside its domain.
    """
    if transform in ("none", "log"):
        return PLAIN if transform == "none" else _LOG
    if transform == "sqrt":
        # The slope at 0 is infinite, so a 0 counts as the stretch from 0 to half the next result.
        least = float(results[results > 0].min(initial=np.inf)) / 8
        return Scale(
            "sqrt",
            np.sqrt,
            lambda z: np.maximum(z, 0) ** 2,
            lambda y: -np.log(4 * np.maximum(y, least)) / 2,
        )
    whole = full_scale(results)
    gaps = np.minimum(results, whole - results)
    # Results of 0 or 100% have no log odds, so then both ends are moved out a little.
    room = float(gaps[gaps > 0].min(initial=whole / 50)) / 2 if (gaps <= 0).any() else 0.0
    width = whole + 2 * room
    return Scale(
        "logit",
        lambda y: np.where((y >= 0) & (y <= whole), logit((y + room) / width), np.nan),
        lambda z: np.clip(width * expit(z) - room, 0, whole),
        lambda y: np.log(width / ((y + room) * (whole + room - y))),
    )


def full_scale(results: Floats) -> float:
    """Return the value that stands for 100%: 1 if no result is above 1, and otherwise 100."""
    return 1.0 if results.max() <= 1 else 100.0


def nears_full_scale(results: Floats) -> bool:
    """Whether the results could be shares or percentages, of which some are over four fifths."""
    return bool(results.min() >= 0 and 0.8 < results.max() / full_scale(results) <= 1)


def yeo_johnson(power: float, middle: float, spread: float) -> Scale:
    """Return the Yeo–Johnson transform of (y − middle)/spread, which takes results of any sign.

    A power of 0 compresses the high values, 2 the low ones, and 1 none. A request cannot name it.
    """

    def by_sign(function: Callable[[Floats, Floats], Floats], values: Floats) -> Floats:
        return np.copysign(function(np.abs(values), np.where(values < 0, 2 - power, power)), values)

    return Scale(
        "none",
        lambda y: by_sign(boxcox1p, (y - middle) / spread),
        lambda z: middle + spread * by_sign(inv_boxcox1p, z),
        lambda y: (power - 1) * np.sign(y - middle) * np.log1p(np.abs(y - middle) / spread),
    )
