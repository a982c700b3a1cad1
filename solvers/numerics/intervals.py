"""Critical values for simultaneous confidence intervals, as multiples of the standard error."""

import math

import numpy as np
import scipy

from solvers.numerics.arrays import Floats


def simultaneous_multiplier(
    count: float, rank: int, delta: float, degrees: Floats | float
) -> Floats:
    """Return how many standard errors make `count` intervals all hold with probability 1 − delta.

    The noise is Gaussian, and the means lie in a space of this rank. The result is the smaller of
    Bonferroni's t(δ/2·count) and Scheffé's √(rank·F(δ)). With σ known, `degrees` is ∞.
    """
    distinct, places = np.unique(degrees, return_inverse=True)
    tail = np.maximum(scipy.special.betaincinv(distinct / 2, rank / 2, delta), 1e-300)
    with np.errstate(invalid="ignore", over="ignore"):
        squares = np.where(
            distinct == math.inf, scipy.special.chdtri(rank, delta), distinct * (1 - tail) / tail
        )
    bonferroni = (
        np.abs(scipy.special.stdtrit(distinct, delta / (2 * count))) if count < 1e30 else math.inf
    )
    return np.asarray(np.fmin(bonferroni, np.sqrt(squares))[places])


def sub_gaussian_multiplier(count: int, delta: float) -> float:
    """Return how many standard errors make `count` intervals all hold with probability 1 − delta,
    for any sub-Gaussian noise: √(2·log(2·count/delta))."""
    return math.sqrt(2 * (math.log(2 * count) - math.log(delta)))


def range_tail(ranges: Floats, count: int, degrees: float) -> Floats:
    """Return the upper tail probability of Tukey's studentized range of `count` means.

    There is one for each value in `ranges`.

    It is 1 − E ∫ count·φ(z)·(Φ(z) − Φ(z − range·s))^(count − 1) dz, with s² a χ² over its degrees.
    Both integrals are sums over even grids. SciPy's own takes about 10 ms for each value.
    """
    grid = np.linspace(-7, 7, 57)
    density = np.exp(-(grid**2) / 2) / np.exp(-(grid**2) / 2).sum()
    spreads = (
        np.sqrt(scipy.special.chdtri(degrees, scipy.special.ndtr(grid)) / degrees)
        if degrees < 1e7
        else np.ones(57)
    )
    below = scipy.special.ndtr(grid) - scipy.special.ndtr(
        grid - np.multiply.outer(ranges, spreads)[..., None]
    )
    return np.asarray(np.clip(1 - count * below ** (count - 1) @ density @ density, 0, 1))


def tukey_multiplier(count: int, delta: float, degrees: float) -> float:
    """Return Tukey's critical value for all pairwise differences of `count` means, at the
    confidence level 1 − delta. It is the studentized range's quantile, divided by √2."""
    from scipy.optimize import brentq  # slow to load

    alone, every = -scipy.special.stdtrit(degrees, [delta / 2, delta / (count * (count - 1))])

    def excess(multiplier: float) -> float:
        return float(range_tail(np.array(math.sqrt(2) * multiplier), count, degrees)) - delta

    # The sums are too coarse for the far tail, where Bonferroni's multiplier is close anyway.
    if count == 2 or delta < 1e-5 or not excess(alone) > 0 > excess(every):
        return float(every)
    return float(brentq(excess, alone, every, rtol=1e-8))
