"""The simulated environment: draws rewards of each family, with the true means it was given."""

from functools import singledispatch

import numpy as np

from bandit.rewards.families import Binary, Bounded, Real, Revenue, RewardFamily
from bandit.rewards.totals import Totals
from bandit.simulation.spec import SimulationSpec
from solvers.numerics.arrays import Floats

_TINY = 1e-12


class Environment:
    """The truth in a simulation: it knows the arms' means, and draws their random rewards."""

    def __init__(self, spec: SimulationSpec) -> None:
        self._spec, self._family = spec, spec.reward.family
        self._noise = spec.noise or self._family.sigma
        self._fixed_means = None if spec.context_size else spec.true_means()

    def means(self, context: Floats | None) -> Floats:
        """Return each arm's true mean reward at this context."""
        return self._spec.true_means(context) if self._fixed_means is None else self._fixed_means

    @property
    def smallest_batch(self) -> int:
        """The smallest useful batch size: for binary rewards, enough for a few successes."""
        if self._fixed_means is None or not isinstance(self._family, Binary):
            return 1
        rarer = np.minimum(self._fixed_means, 1 - self._fixed_means).max()
        return int(min(len(self._fixed_means), 5) / max(rarer, np.ptp(self._fixed_means), 1e-3))

    def rewards(
        self, rng: np.random.Generator, arm: int, count: int, made: range, context: Floats | None
    ) -> Totals:
        """Draw `count` rewards of an arm at this context, and return their totals."""
        return _draw(self._family, rng, self.means(context).item(arm), self._noise, count)


@singledispatch
def _draw(
    family: RewardFamily, rng: np.random.Generator, mean: float, noise: float | None, count: int
) -> Totals:
    raise NotImplementedError(family.name)


@_draw.register
def _(
    family: Binary, rng: np.random.Generator, mean: float, noise: float | None, count: int
) -> Totals:
    return Totals.of_successes(count, rng.binomial(count, mean))


@_draw.register
def _(
    family: Bounded, rng: np.random.Generator, mean: float, noise: float | None, count: int
) -> Totals:
    """Draw `count` bounded rewards from a scaled Beta distribution, and return their totals.

    Their standard deviation is `noise`, or by default half the most that the mean allows.
    """
    span = family.high - family.low
    place = (mean - family.low) / span
    weight = 3.0 if noise is None else max(place * (1 - place) * (span / noise) ** 2 - 1, 1e-3)
    places = rng.beta(max(weight * place, _TINY), max(weight * (1 - place), _TINY), count)
    return Totals.of(family.low + span * places)


@_draw.register
def _(
    family: Real, rng: np.random.Generator, mean: float, noise: float | None, count: int
) -> Totals:
    return Totals.of(family.clip_each(rng.normal(mean, noise or 1.0, count)))


@_draw.register
def _(
    family: Revenue, rng: np.random.Generator, mean: float, noise: float | None, count: int
) -> Totals:
    """Draw `count` revenues with this mean and standard deviation, and return their totals.

    If the deviation exceeds the mean, a revenue is either 0 or an exponential amount. Otherwise it
    is gamma distributed.
    """
    shape = max((mean / (noise or 1.0)) ** 2, _TINY)
    if shape >= 1:
        return Totals.of(family.clip_each(rng.gamma(shape, mean / shape, count)))
    buyers = 2 * shape / (1 + shape)
    orders = rng.exponential(mean / buyers, count) * (rng.random(count) < buyers)
    return Totals.of(family.clip_each(orders))
