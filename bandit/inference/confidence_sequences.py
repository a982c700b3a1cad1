"""Confidence sequences: intervals for each arm's own mean that hold at all times at once."""

import math
from collections.abc import Callable
from functools import singledispatch
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, expit

from bandit.inference.boundaries import with_unseen_orders
from bandit.rewards.families import Binary, Bounded, RewardFamily
from bandit.rewards.totals import Tally
from solvers.numerics.arrays import Flags, Floats, Ints

FEWEST_NONZERO = 10  # rewards, before their spread is trusted

_BETS = 2.0 ** -np.arange(1, 9)
_BET_PENALTIES = -np.log1p(-_BETS) - _BETS
_BISECTIONS = 32

Bounds = tuple[Floats, Floats]


class ArmStatistics(NamedTuple):
    """The counts, means and variances of some arms' rewards, with an array entry for each arm."""

    counts: Floats
    means: Floats
    variances: Floats  # each arm's own
    sigmas: Floats  # σ̂, which borrows from the other arms
    nonzero: Floats

    @classmethod
    def of(cls, tally: Tally, among: Ints) -> "ArmStatistics":
        counts = tally.count[among]
        sizes = np.maximum(counts, 1)
        means, variances = tally.total[among] / sizes, tally.scatter[among] / sizes
        return cls(counts, means, variances, tally.sigmas(among), tally.nonzero[among])

    def reweighted(self, counts: Floats, means: Floats) -> "ArmStatistics":
        """Return the statistics with effective counts and adjusted means in place of raw ones."""
        nonzero = self.nonzero * counts / np.maximum(self.counts, 1)
        return self._replace(counts=counts, means=means, nonzero=nonzero)


def intervals(samples: ArmStatistics, family: RewardFamily, level: float) -> Bounds:
    """Return the lower and upper ends of a confidence sequence for each arm's mean.

    Each holds at all times with probability 1 − `level`. Where the data give no bound yet, an end
    is the family's limit, or infinite.
    """
    size = len(samples.counts)
    lower = np.full(size, family.low if family.is_bounded or not family.is_signed else -np.inf)
    upper = np.full(size, family.high if family.is_bounded else np.inf)
    known = samples.counts > 0
    if family.fixed_sigma is None:
        known = (samples.nonzero >= FEWEST_NONZERO * (1 - 1e-9)) & (samples.sigmas > 0)
    ends = _ends(family, ArmStatistics._make(column[known] for column in samples), level)
    lower[known], upper[known] = (
        np.maximum(ends[0], lower[known]),
        np.minimum(ends[1], upper[known]),
    )
    return lower, upper


@singledispatch
def _ends(family: RewardFamily, samples: ArmStatistics, level: float) -> Bounds:
    # Skewed rewards make σ̂ too small just when the mean is, so it is widened while young.
    sigma = family.sigma or samples.sigmas * (1 + 6 / np.sqrt(samples.nonzero))
    radii = sigma * normal_radius(samples.counts, level)
    # Unseen orders can only raise a mean. Each of them adds mean/nonzero to it.
    above = with_unseen_orders(radii, samples.means / np.maximum(samples.nonzero, 1))
    return samples.means - radii, samples.means + (above if family.has_heavy_tail else radii)


@_ends.register
def _(family: Bounded, samples: ArmStatistics, level: float) -> Bounds:
    span = family.high - family.low
    radii = span * bounded_radius(samples.counts, samples.variances / span**2, level)
    return samples.means - radii, samples.means + radii


@_ends.register
def _(family: Binary, samples: ArmStatistics, level: float) -> Bounds:
    return binary_interval(samples.counts, samples.counts * samples.means, level)


def binary_interval(count: Floats, wins: Floats, level: float) -> tuple[Floats, Floats]:
    """Return the ends of a confidence sequence for a rate, from trials and successes.

    It holds the rates that a uniform (beta-binomial) mixture of likelihood ratios has not ruled
    out.
    """
    # The upper end for the wins is one minus the lower end for the losses.
    hits, trials = np.concatenate([wins, count - wins]), np.concatenate([count, count])
    least = betaln(1 + hits, 1 + trials - hits) + math.log(level)
    log_odds = _bisect(
        lambda odds: hits * odds - trials * np.logaddexp(0, odds) > least,
        outside=np.full(len(hits), -150.0),
        inside=np.log(np.maximum(hits, 1e-3) / np.maximum(trials - hits, 1e-3)),
    )
    log_odds[hits == 0] = -np.inf
    return expit(log_odds[: len(count)]), expit(-log_odds[len(count) :])


def bounded_radius(count: Floats, variances: Floats, level: float) -> Floats:
    """Return the radius of an empirical-Bernstein confidence sequence for rewards in [0, 1].

    It is 1 if the data rule nothing out.
    """
    threshold = math.log(2 * len(_BETS) / level)

    def plausible(log_radii: Floats) -> Flags:
        radii = np.exp(log_radii)[:, None]
        gains = _BETS * radii - _BET_PENALTIES * (variances[:, None] + radii * radii)
        below: Flags = np.logaddexp.reduce(count[:, None] * gains, axis=1) < threshold
        return below

    return np.exp(_bisect(plausible, np.zeros(len(count)), np.full(len(count), -40.0)))


def normal_radius(count: Floats, level: float) -> Floats:
    """Return the radius of a normal-mixture confidence sequence, in standard deviations."""
    padded = count + 10
    radii: Floats = np.sqrt(padded * (np.log(padded / 10) - 2 * math.log(level))) / count
    return radii


def _bisect(is_inside: Callable[[Floats], Flags], outside: Floats, inside: Floats) -> Floats:
    """Find intervals' ends by bisection, and return the outer bracket so that errors widen them."""
    step = inside - outside
    for _ in range(_BISECTIONS):
        step = step / 2
        middle = outside + step
        outside = np.where(is_inside(middle), outside, middle)
    return outside
