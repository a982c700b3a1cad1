"""The baseline c that is subtracted from each reward to reduce variance (a control variate).

It is the mean of the earlier rewards, plus an effect δ that the visitor's attributes predict
(CUPED). Both are held fixed over blocks of consecutive decisions. A late reward can therefore look
up the baseline that its decision had, and the log need not store it.
"""

from collections.abc import Callable, Sequence

import numpy as np

from bandit.arms.choice import Choice, Cohort, Propensities, Revision
from bandit.inference.pair_sums import Increment
from bandit.records import Recorded, Stored
from bandit.rewards.families import RewardFamily
from solvers.numerics.arrays import Floats

_BLOCK_BITS = 2  # four blocks for each doubling of the decisions; it is part of the stored format
_UNSET = 1e300  # beyond any reward
_COUNT, _TOTAL, _FIRST_BLOCK = range(3)

Effects = Callable[[Choice], float]
"""A function that returns δ, the effect that a decision's attributes predict."""


def block_of(serial: int) -> int:
    """Return the index of the block of consecutive decisions that holds decision `serial`.

    A block's decisions share one baseline (control variate). Blocks grow with the traffic: there
    are four for each doubling of the number of decisions.
    """
    shift = _shift(serial)
    return (shift << _BLOCK_BITS) + (serial >> shift)


def block_end(serial: int) -> int:
    """Return the number of the first decision after the block that holds decision `serial`."""
    shift = _shift(serial)
    return (serial >> shift) + 1 << shift


def _shift(serial: int) -> int:
    return max(serial.bit_length() - 1 - _BLOCK_BITS, 0)


class Baseline(Recorded):
    """The mean of earlier rewards, which is subtracted from new ones to reduce variance.

    It is held fixed over each block of consecutive decisions, and excludes what the visitors'
    attributes predict. Each row tracks one group of visitors: all of them, or one segment.
    """

    _rows: Stored[Floats]  # each has the count and the sum so far, and then each block's mean

    def __init__(self, family: RewardFamily, sign: int, first: int, rows: int = 1) -> None:
        """Create an empty running mean for each of `rows` groups, from decision `first` on."""
        self._family, self._first = family, first
        self._worst = family.low if sign > 0 else family.high
        self._rows = np.zeros((rows, _FIRST_BLOCK))

    def grow(self, rows: int) -> None:
        """Add empty running means for new groups of visitors, up to `rows` in all."""
        added = np.full((rows - len(self._rows), self._rows.shape[1]), _UNSET)
        added[:, :_FIRST_BLOCK] = 0
        self._rows = np.vstack([self._rows, added])

    def clear(self, row: int) -> None:
        self._rows[row, :_FIRST_BLOCK], self._rows[row, _FIRST_BLOCK:] = 0, _UNSET

    def next_cut(self, serial: int) -> int:
        """Return the number of the first decision after `serial` that gets a new baseline."""
        return self._first + block_end(serial - self._first)

    def increments(
        self, cohorts: Sequence[Cohort], effects: Effects | None, row: int = 0
    ) -> dict[Propensities | None, list[Increment]]:
        """Subtract the baseline from a batch's rewards, and return their sums by traffic split.

        The sums are ready to be added to the arms' pairwise comparisons. The rewards also update
        the running mean that later baselines come from.
        """
        shifts = [effects(each.choice) for each in cohorts] if effects else [0.0] * len(cohorts)
        size = total = 0.0
        for (_, _, rewards), effect in zip(cohorts, shifts, strict=True):
            if rewards:
                size, total = size + rewards.size, total + rewards.total - rewards.size * effect
        mean = self._mean(cohorts[0].choice.serial, size, total, row) if size else 0.0
        self._learn(size, total, row)
        by_split: dict[Propensities | None, list[Increment]] = {}
        for cohort, effect in zip(cohorts, shifts, strict=True):
            increment = Increment.of(cohort, self._family.clip(mean + effect), effect)
            by_split.setdefault(cohort.choice.propensities, []).append(increment)
        return by_split

    def revising(self, revision: Revision, effects: Effects | None, row: int = 0) -> Increment:
        """Return how a corrected reward changes the sums that compare arms, and update the mean."""
        effect, (count, total) = effects(revision.choice) if effects else 0.0, revision.change
        mean = self._mean(revision.choice.serial, 1, (revision.new or 0.0) - effect, row)
        self._learn(count, total - count * effect, row)
        return Increment.revising(revision, self._family.clip(mean + effect), effect)

    def _learn(self, count: float, total: float, row: int) -> None:
        self._rows[row, _COUNT] += count
        self._rows[row, _TOTAL] += total

    def _mean(self, serial: int, count: float, total: float, row: int) -> float:
        """Return the baseline (mean of earlier rewards) for the block that holds this decision.

        It is fixed on first use. If there are no earlier rewards, it is this batch's own mean.
        Bounded rewards take their worst possible value instead, unless the batch outruns its block,
        since an exact bound needs a baseline that was known beforehand.
        """
        block = _FIRST_BLOCK + block_of(serial - self._first)
        if (missing := block + 1 - self._rows.shape[1]) > 0:
            self._rows = np.hstack([self._rows, np.full((len(self._rows), missing), _UNSET)])
        if (mean := self._rows.item(row, block)) == _UNSET:
            if (earlier := self._rows.item(row, _COUNT)) > 0:
                mean = self._rows.item(row, _TOTAL) / earlier
            else:
                is_exact = self._family.is_bounded and serial + count <= self.next_cut(serial)
                mean = self._worst if is_exact else total / count
            self._rows[row, block] = mean
        return float(mean)
