"""Sufficient statistics of rewards: totals of one batch, and running sums for each arm."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bandit.records import Recorded, Stored
from solvers.numerics.arrays import Floats, Ints

# A spread this small beside the mean is rounding in the sums, not noise in the rewards.
ROUNDING_VARIANCE = 1e-24
FORGOTTEN = 1e-9  # a faded count below which an arm is as good as untried


class Totals(NamedTuple):
    """The sufficient statistics of a batch of one arm's rewards: count, sum, spread and range."""

    size: float
    total: float
    scatter: float  # Σ(y − mean)², so that a large mean loses no precision
    nonzero: float
    least: float
    greatest: float
    roots: float = 0.0  # Σ√|y|, which shows how skewed amounts are; 0 if that is not known

    @classmethod
    def of(cls, rewards: Sequence[float] | Floats) -> Self:
        """Summarise a list of rewards."""
        if len(rewards) == 1:
            (reward,) = rewards
            return cls(1, reward, 0.0, float(reward != 0), reward, reward, abs(reward) ** 0.5)
        values = np.asarray(rewards, dtype=float)
        total = float(values.sum())
        deviations = values - total / len(values)
        return cls(
            len(values),
            total,
            float(deviations @ deviations),
            int(np.count_nonzero(values)),
            float(values.min()),
            float(values.max()),
            float(np.sqrt(np.abs(values)).sum()),
        )

    @staticmethod
    def of_each(rewards: Floats) -> Floats:
        """Return a matrix with a row of `Totals` fields for each single reward."""
        ones, roots = np.ones(len(rewards)), np.sqrt(np.abs(rewards))
        return np.column_stack([ones, rewards, 0 * ones, rewards != 0, rewards, rewards, roots])

    @classmethod
    def pooled(cls, rows: Floats) -> Self:
        """Combine several batches into one. `rows` has each batch's `Totals` fields in a row."""
        sizes, totals, _, _, leasts, greatests, _ = rows.T
        size, total, scatter, nonzero, _, _, roots = rows.sum(axis=0).tolist()
        scatter += float(sizes @ (totals / sizes - total / size) ** 2)
        return cls(size, total, scatter, nonzero, leasts.min(), greatests.max(), roots)

    @classmethod
    def of_successes(cls, trials: float, successes: float) -> Self:
        """Summarise binary rewards from the numbers of trials and of successes."""
        scatter = successes * (trials - successes) / trials
        return cls(trials, successes, scatter, successes, successes == trials, successes > 0)

    @property
    def mean(self) -> float:
        return self.total / self.size


class Sums(Recorded):
    """A running count and sum of values for each arm."""

    count: Stored[Floats]
    total: Stored[Floats]

    def __init__(self, size: int) -> None:
        self.count = np.zeros(size)
        self.total = np.zeros(size)

    def grow(self) -> None:
        """Add zeroed entries for one more arm."""
        for column in self.stored.values():
            setattr(self, column, np.append(getattr(self, column), 0.0))

    def amend(self, arm: int, count: float, total: float, weight: float = 1.0) -> None:
        """Add a count and a sum, which may be negative, to an arm. Both are scaled by `weight`."""
        self.count[arm] = max(self.count.item(arm) + weight * count, 0.0)
        self.total[arm] += weight * total

    def fade(self, factor: float) -> None:
        """Discount all counts and sums by this factor."""
        self.count *= factor
        self.total *= factor

    def means(self, missing: float = np.nan) -> Floats:
        """Return each arm's mean, or `missing` for an arm with no values."""
        means = np.full(len(self.count), missing)
        np.divide(self.total, self.count, out=means, where=self.count > 0)
        return means


class Tally(Sums):
    """Each arm's running count, sum, sum of squared deviations and number of non-zero rewards.

    Squares are taken about the mean (Welford's method), so that a large mean loses no precision.
    """

    scatter: Stored[Floats]
    nonzero: Stored[Floats]

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.scatter = np.zeros(size)
        self.nonzero = np.zeros(size)

    @classmethod
    def over(cls, rows: Floats) -> "Tally":
        """Return a tally that views, and updates in place, an array with a row for each sum."""
        tally = cls.__new__(cls)
        tally.count, tally.total, tally.scatter, tally.nonzero = rows
        return tally

    def add(self, arm: int, rewards: Totals) -> None:
        before, total_before = self.count.item(arm), self.total.item(arm)
        count, total, scatter = rewards.size, rewards.total, rewards.scatter
        if before:
            shift = total / count - total_before / before
            scatter += shift * shift * before * count / (before + count)
        self.count[arm] = before + count
        self.total[arm] = total_before + total
        self.scatter[arm] += scatter
        self.nonzero[arm] += rewards.nonzero

    def replace(self, arm: int, old: float | None, new: float | None) -> None:
        """Replace one of an arm's rewards. An `old` of None only adds; a `new` of None removes."""
        if old is not None:
            self._remove(arm, old)
        if new is not None:
            self.add(arm, Totals.of([new]))

    def _remove(self, arm: int, reward: float) -> None:
        count, total = self.count.item(arm), self.total.item(arm)
        if count <= 1:
            self.count[arm] = self.total[arm] = self.scatter[arm] = self.nonzero[arm] = 0.0
            return
        removed = (reward - total / count) ** 2 * count / (count - 1)
        self.scatter[arm] = max(self.scatter[arm] - removed, 0.0)
        self.count[arm] -= 1
        self.total[arm] -= reward
        self.nonzero[arm] -= reward != 0

    def sigmas(self, among: Ints) -> Floats:
        """Estimate each arm's standard deviation, as the larger of its own and the pooled one.

        If no arm's rewards have varied yet, the spread between the arms is used instead.
        """
        freedom, scatter = np.maximum(self.count - 1, 0), self.scatter.sum()
        if scatter <= self.rounding():
            return np.full(len(among), self.spread() if freedom.any() else 0.0)
        own = self.scatter[among] / np.maximum(freedom[among], 1)
        sigmas: Floats = np.sqrt(np.maximum(own, scatter / max(freedom.sum(), 1)))
        return sigmas

    def pooled_variance(self) -> float:
        """Return the variance of the rewards about their own arms' means."""
        return float(self.scatter.sum() / max(self.count.sum() - np.count_nonzero(self.count), 1))

    def spread(self) -> float:
        """Return the standard deviation of all the rewards, whichever arm they belong to."""
        count = max(self.count.sum(), 1)
        between = self.count @ (self.means(0.0) - self.total.sum() / count) ** 2
        scatter = between + self.scatter.sum()
        return float(np.sqrt(scatter / count)) if scatter > self.rounding() else 0.0

    def rounding(self) -> float:
        """Return the threshold below which a sum of squares is only floating-point error."""
        return ROUNDING_VARIANCE * float(self.total @ (self.total / np.maximum(self.count, 1)))
