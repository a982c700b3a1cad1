"""CUPED variance reduction: predicts the reward from a visitor's attributes, whatever the arm."""

import math
from collections.abc import Sequence

import numpy as np

from bandit.arms.choice import Choice, Cohort, Revision
from bandit.inference.baseline import block_of
from bandit.records import Recorded, Stored
from bandit.rewards.totals import Totals
from solvers.numerics.arrays import Floats

MOST_COLUMNS = 128  # segments beyond this many columns get no effect of their own
_FEWEST_REWARDS = 30
_PRIOR_REWARDS = 10.0  # the ridge penalty, as a number of imaginary rewards with no effect
_EVIDENCE = 6.0  # among k columns, one is used once its t² passes this plus 2·log k
_ROUNDING = 1e-12
# The sums begin with these two columns. A fit has its constant and its limit in their places.
_ONE, _REWARD, _FIRST = range(3)


def coarsened(value: float) -> float:
    """Round to three significant digits, so that a visitor's exact value is not stored."""
    return float(f"{value:.3g}")


class Covariates(Recorded):
    """The CUPED regression of earlier rewards on visitors' attributes, refitted periodically.

    A numeric attribute has two columns, its value and a missing flag, and each category has a
    one-hot column. Only columns that clearly predict the reward are used, so that the others add no
    noise.
    """

    _products: Stored[Floats]  # Σzzᵀ, where z is 1, the reward and the visitor's columns
    # Near the first value of each number, and last of the reward, so that offsets cost no digits.
    _origins: Stored[list[float | None]]
    _ends: Stored[list[float]]  # the least and the greatest reward so far
    _fits: Stored[Floats]  # by block: the constant, the largest effect, and the coefficients

    def __init__(self, numbers: int, first: int) -> None:
        """Create an empty regression on `numbers` numeric attributes, from decision `first` on."""
        self._numbers, self._first = numbers, first
        self._products = np.zeros((_FIRST + 2 * numbers,) * 2)
        self._origins, self._ends = [None] * (numbers + 1), []
        self._fits = np.zeros((0, _FIRST))
        self._last_fit: tuple[int, list[float]] = -1, []

    def is_due(self, serial: int) -> bool:
        """Return whether the regression must be refitted before decision `serial` is counted."""
        return block_of(serial - self._first) >= len(self._fits)

    def effect(self, choice: Choice) -> float:
        """Return by how much this visitor's reward is expected to exceed the average visitor's."""
        if (block := block_of(choice.serial - self._first)) != self._last_fit[0]:
            if block >= len(self._fits):
                self._fit(block)
            self._last_fit = block, self._fits[block].tolist()
        fit = self._last_fit[1]
        if not (limit := fit[_REWARD]):
            return 0.0
        terms = (fit[at] * value for at, value in self._columns(choice) if at < len(fit))
        return min(max(fit[_ONE] + sum(terms), -limit), limit)

    def learn(self, cohorts: Sequence[Cohort]) -> None:
        """Add these decisions' rewards and attributes to the regression's sums."""
        self._add([(choice, rewards, 1) for choice, _, rewards in cohorts if rewards])

    def revise(self, revision: Revision) -> None:
        """Replace a decision's old reward with its new one in the regression's sums."""
        signed = (revision.old, -1), (revision.new, 1)
        self._add([(revision.choice, Totals.of([y]), sign) for y, sign in signed if y is not None])

    def clear(self, segment: int) -> None:
        """Remove a segment from the regression, so that another category can have its column."""
        if (at := _FIRST + 2 * self._numbers + segment) >= len(self._products):
            return
        if (own := self._products[at].copy())[at]:
            self._products -= np.outer(own, own / own[at])
        self._products[at] = self._products[:, at] = 0
        self._fits[:, at : at + 1] = 0
        self._last_fit = -1, []

    def _columns(self, choice: Choice) -> list[tuple[int, float]]:
        """Return the visitor's row of the regression in sparse form, as (column, value) pairs."""
        found = []
        for at, value in enumerate(choice.numbers or [None] * self._numbers):
            origin, place = self._origins[at], _FIRST + 2 * at
            if value is None:
                found.append((place + 1, 1.0))
            elif origin is not None:
                found.append((place, value - origin))
        room = MOST_COLUMNS - 2 * self._numbers
        first = _FIRST + 2 * self._numbers
        return found + [(first + segment, 1.0) for segment in choice.segments if segment < room]

    def _add(self, groups: Sequence[tuple[Choice, Totals, int]]) -> None:
        if not groups:
            return
        if None in self._origins:
            for choice, rewards, _ in groups:
                for at, value in (*enumerate(choice.numbers), (-1, rewards.mean)):
                    if self._origins[at] is None and value is not None:
                        self._origins[at] = coarsened(value)
        columns = [self._columns(choice) for choice, _, _ in groups]
        width = max([len(self._products), *(at + 1 for each in columns for at, _ in each)])
        rows = np.zeros((len(groups), width))
        rows[:, _ONE] = 1
        rows[:, _REWARD] = [rewards.mean - (self._origins[-1] or 0.0) for _, rewards, _ in groups]
        for row, own in zip(rows, columns, strict=True):
            for at, value in own:
                row[at] = value
        if width > len(self._products):
            self._products = np.pad(self._products, (0, width - len(self._products)))
        self._products += (rows.T * [rewards.size * sign for _, rewards, sign in groups]) @ rows
        self._products[_REWARD, _REWARD] += sum(rewards.scatter for _, rewards, _ in groups)
        seen = [*self._ends, *(end for _, each, _ in groups for end in (each.least, each.greatest))]
        self._ends = [float(min(seen)), float(max(seen))]

    def _fit(self, block: int) -> None:
        """Fit the regression to the rewards so far, and store it for this block of decisions.

        Earlier blocks that were never fitted get zero coefficients.
        """
        products, done = self._products, len(self._fits)
        self._fits = np.pad(
            self._fits, ((0, block + 1 - done), (0, len(products) - self._fits.shape[1]))
        )
        if (count := products.item(_ONE, _ONE)) < _FEWEST_REWARDS:
            return
        means = products[_ONE] / count
        centred = products - count * np.outer(means, means)
        spreads, links = centred.diagonal(), centred[_REWARD]
        least = (_EVIDENCE + 2 * math.log(len(products))) * spreads[_REWARD] / count
        is_used = (spreads > _ROUNDING * products.diagonal()) & (links**2 > least * spreads)
        is_used[:_FIRST] = False
        if least <= 0 or not len(used := np.flatnonzero(is_used)):
            return
        # A prior reward is one standard deviation along a number, and one visitor of a segment.
        is_number = (used < _FIRST + 2 * self._numbers) & ((used - _FIRST) % 2 == 0)
        ridge = _PRIOR_REWARDS * np.where(is_number, spreads[used] / count, 1.0)
        scales = np.sqrt(spreads[used] + ridge)
        system = (centred[np.ix_(used, used)] + np.diag(ridge)) / np.outer(scales, scales)
        slopes = np.linalg.lstsq(system, links[used] / scales)[0] / scales
        fit = self._fits[block]
        fit[used], fit[_ONE] = slopes, -slopes @ means[used]
        fit[_REWARD] = self._ends[1] - self._ends[0]
