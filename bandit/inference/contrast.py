"""The result of comparing two arms: the difference and the lift, with confidence intervals."""

import math
from typing import NamedTuple

import numpy as np

from bandit.records import Recorded, Stored
from solvers.numerics.arrays import Floats, Ints

_NOBODY = -1


class Interval(NamedTuple):
    """An estimate with its confidence interval. NaN is no estimate, and ±inf is no bound."""

    estimate: float
    lower: float = -math.inf
    upper: float = math.inf

    @classmethod
    def holding(cls, estimate: float, lower: float, upper: float) -> "Interval":
        """Return an interval with these ends, widened if need be to contain the estimate."""
        if math.isnan(estimate):
            return cls(estimate, lower, upper)
        return cls(estimate, min(lower, estimate), max(upper, estimate))

    def signed(self, sign: int) -> "Interval":
        """Return the interval unchanged if `sign` is 1, or negated if it is −1."""
        return self if sign > 0 else Interval(-self.estimate, -self.upper, -self.lower)


class Contrast(NamedTuple):
    """The difference and the relative lift of an arm's mean over a rival's, with intervals.

    Both are positive when the arm's mean is higher, even if lower is better.
    """

    difference: Interval
    lift: Interval  # the ratio, less 1

    @classmethod
    def of(
        cls, mean: float, rival_mean: float, gaps: tuple[float, float], ratios: tuple[float, float]
    ) -> "Contrast":
        """Build a contrast from two means, and bounds on their difference and their ratio."""
        lift = mean / rival_mean - 1 if rival_mean > 0 else math.nan
        return cls(
            Interval.holding(mean - rival_mean, *gaps),
            Interval.holding(lift, ratios[0] - 1, ratios[1] - 1),
        )


class FrozenFigures(Recorded):
    """The final mean and lift of retired arms whose detailed sums were dropped to save space."""

    _counts: Stored[Floats]
    _means: Stored[Floats]
    _controls: Stored[Ints]
    _differences: Stored[Floats]  # an estimate, a lower and an upper bound
    _lifts: Stored[Floats]

    def __init__(self) -> None:
        self._counts = np.zeros(0)
        self._means = np.zeros(0)
        self._controls = np.zeros(0, dtype=np.int64)
        self._differences = np.zeros((0, 3))
        self._lifts = np.zeros((0, 3))

    def keep(
        self, arm: int, count: float, mean: float, control: int, contrast: Contrast | None
    ) -> None:
        """Save an arm's effective count, its mean, and its contrast with the control."""
        if (missing := arm + 1 - len(self._counts)) > 0:
            for name in self.stored.values():
                rows = getattr(self, name)
                setattr(self, name, np.pad(rows, [(0, missing), (0, 0)][: rows.ndim]))
        self._counts[arm], self._means[arm] = count, mean
        self._controls[arm] = control if contrast else _NOBODY
        if contrast:
            self._differences[arm], self._lifts[arm] = contrast

    def drop(self, arms: list[int]) -> None:
        self._counts[[arm for arm in arms if arm < len(self._counts)]] = 0

    def mean(self, arm: int) -> tuple[float, float] | None:
        """Return the arm's saved effective count and mean, or None if none were saved."""
        if arm >= len(self._counts) or not self._counts.item(arm):
            return None
        return self._counts.item(arm), self._means.item(arm)

    def contrast(self, arm: int, control: int) -> Contrast | None:
        """Return the arm's saved contrast, or None unless it was against this control."""
        if self.mean(arm) is None or self._controls.item(arm) != control:
            return None
        return Contrast(
            Interval(*self._differences[arm].tolist()), Interval(*self._lifts[arm].tolist())
        )
