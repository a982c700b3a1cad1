"""Estimates each arm's mean and its variance, for one response of a finished test.

Each row has a result y and a size x, which is 1, a count of units, or a ratio's denominator. Its
importance weight is a = m/p, where p is the probability of the row's arm and m is the smallest
probability among the compared arms. An arm's mean is Σa·y/Σa·x. The variance comes from each unit's
Σa·(y − mean·x). That is the delta method for a ratio, and the cluster-robust variance for units
that have many rows.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import TypeVar

import numpy as np

from bandit.inference.confidence_sequences import FEWEST_NONZERO
from bandit.rewards.families import RewardFamily
from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Flags, Floats, Ints
from solvers.sizes import MAX_NUMBERS
from solvers.tables.ab_tests.finished_test import FinishedTest, Response
from solvers.tables.ab_tests.proofs import fits_as_probability
from solvers.tables.dataset import Column

Array = TypeVar("Array", Floats, Ints)


@dataclass(frozen=True)
class _Noise:
    """The sums of weights and squared errors from which the variance of an arm's mean is found.

    They are over the arm's independent units, and are scaled by the average unit's size.
    """

    count: float  # Kish's (Σa)²/Σa²
    weight_squares: float  # Σa²
    squares: float  # Σa²·(y − mean)²
    squares_about_level: float
    step: float  # the largest a·|y − mean|
    nonzero: float  # how many had a result other than 0
    nonzero_weight: float
    roots: float  # Σa·√|y|


@dataclass(frozen=True)
class ArmMean(_Noise):
    """One arm's weighted mean in a finished test, with the sums that give its uncertainty."""

    value: float
    level: float  # the mean of all the arms, under the same weights
    weight: float  # Σa
    left_out: tuple[float, float]  # Σa and Σa² of the rows that have no result

    @property
    def variance(self) -> float:
        """The unbiased estimate of the mean's variance, or NaN for a single unit."""
        if self.count <= 1 + 1e-9:
            return np.nan
        return self.squares / self.weight**2 * self.count / (self.count - 1)


@dataclass(frozen=True)
class _Rows:
    """One arm's rows of a finished test's table, as arrays of results, sizes, periods and so on."""

    sums: Floats  # 0 where there is no result
    surprises: Floats  # less the period's mean, and less what the covariates predict
    sizes: Floats
    is_missing: Flags
    scatter: Floats | None
    periods: Ints
    chances: Floats | None
    units: Ints | None


class Sample:
    """One response's data in a finished test, from which the arms' weighted means are computed.

    Arms are given by index. `period` is the column to stratify by, in place of the table's own.
    """

    def __init__(
        self, test: FinishedTest, response: Response, family: RewardFamily, period: Column | None
    ) -> None:
        dataset, rows, self._family = test.dataset, response.rows, family
        arms, self.arm_count = test.arms[rows], len(test.names)
        unit, chance = dataset.one("unit"), dataset.one("probability")
        covariates = dataset.all("covariate")
        units = unit.codes[rows] if unit else None
        self._chances = chance.values[rows] if chance else None
        self._are_complementary = (
            self.arm_count == 2
            and self._chances is not None
            and (response.counts is None and fits_as_probability(self._chances, arms))
        )
        scatter = None if unit else response.scatter
        self.is_adjusted = bool(unit or chance or covariates or response.per) or (
            response.counts is not None and scatter is None
        )
        """Whether a unit's part in a mean can lie outside the range of the results."""

        is_missing = np.isnan(response.sums)
        sums = np.where(is_missing, 0, response.sums) if is_missing.any() else response.sums
        counts = np.broadcast_to(1.0, len(arms)) if response.counts is None else response.counts
        sizes = response.per.values if response.per else counts
        sizes = np.where(is_missing, 0, sizes) if is_missing.any() else sizes
        periods = period.codes[rows] if period else np.broadcast_to(np.int64(0), len(arms))
        self._weigh_periods(periods, arms, counts, sums, sizes)
        surprises = None
        if covariates:
            if scatter is not None:
                raise InvalidProblem("covariates: they need a row for each unit, not totals.")
            values = _centred(covariates, rows, periods, is_missing)
            surprises = sums - self._levels[periods] * sizes
            surprises -= values @ _slopes(values, surprises, units)

        def rows_of(arm: int) -> _Rows:
            """Return one arm's rows of the table. They are not cached, to save memory."""
            own = np.flatnonzero(arms == arm)
            own_sums, own_sizes, own_periods = sums[own], _picked(sizes, own), _picked(periods, own)
            return _Rows(
                own_sums,
                own_sums - self._levels[own_periods] * own_sizes
                if surprises is None
                else surprises[own],
                own_sizes,
                is_missing[own],
                None if scatter is None else scatter[own],
                own_periods,
                None if self._chances is None else self._chances[own],
                None if units is None else units[own],
            )

        self._rows_of = rows_of
        wholes, lost, totals = (
            np.bincount(arms, each, self.arm_count) for each in (response.counts, is_missing, sums)
        )
        self.observed: list[int] = np.rint(wholes - lost).astype(np.int64).tolist()
        self.totals: list[float] = totals.tolist()
        self.pulls = [
            round(whole)
            if units is None
            else int(np.count_nonzero(np.bincount(units[arms == arm])))
            for arm, whole in enumerate(wholes.tolist())
        ]
        given = sum(self.observed) if scatter is not None else len(arms) - int(is_missing.sum())
        independent = given if units is None else sum(self.pulls)
        self._usual_size = float(sizes.sum()) / max(independent, 1) or 1.0
        # Each further period's mean has used up a degree of freedom.
        self._inflation = independent / max(
            independent - int(np.count_nonzero(self._volumes)) + 1, 1
        )
        self._mean = cache(self._weighted_mean)

    def _weigh_periods(
        self, periods: Ints, arms: Ints, counts: Floats, sums: Floats, sizes: Floats
    ) -> None:
        count = int(periods.max(initial=0)) + 1
        units = np.bincount(periods * self.arm_count + arms, counts, count * self.arm_count)
        units = units.reshape(count, self.arm_count)
        self._shares = units / np.maximum(units.sum(axis=1, keepdims=True), 1)
        self._volumes = np.bincount(periods, sizes, count)
        self._levels = np.bincount(periods, sums, count) / np.maximum(self._volumes, 1e-300)

    def own_mean(self, arm: int) -> ArmMean | None:
        """Return an arm's mean, reweighted for unequal traffic, or None if it has no results."""
        return self._mean(arm, None) or self._mean(arm, arm)

    def pair(self, arm: int, rival: int) -> tuple[ArmMean, ArmMean] | None:
        """Return two arms' means over the visitors who could have been given either of them.

        Returns None if there were no such visitors.
        """
        is_same = self._chances is not None or self.arm_count == 2
        own, other = (
            self._mean(a, None if is_same else b) for a, b in ((arm, rival), (rival, arm))
        )
        return (own, other) if own and other else None

    def _weights(self, rows: _Rows, arm: int, rival: int | None) -> tuple[Floats, float]:
        """Return each row's importance weight, and all arms' mean under the same weighting."""
        shares = self._shares
        if rows.chances is not None:
            chances, level = rows.chances, self._levels.item()  # there are no periods
            overlap = np.minimum(chances, 1 - chances) if self._are_complementary else 1.0
            weights = overlap / chances
            # So that they add up to the effective count.
            return weights * (weights.sum() / max(weights @ weights, 1e-300)), level
        if rival is not None:
            overlaps = shares[:, [arm, rival]].min(axis=1)
        elif self.arm_count == 2:
            overlaps = shares.min(axis=1)
        else:
            overlaps = np.where(shares > 0, shares, 1).min(axis=1)
        volumes = overlaps * self._volumes
        weights = overlaps / np.maximum(shares[:, arm], 1e-300) * (shares[:, arm] > 0)
        return weights[rows.periods], float(self._levels @ volumes / max(volumes.sum(), 1e-300))

    def _weighted_mean(self, arm: int, rival: int | None) -> ArmMean | None:
        weights, level = self._weights(rows := self._rows_of(arm), arm, rival)
        if (weight := float(np.sum(weights * rows.sizes))) <= 0:
            return None
        lead = float(np.sum(weights * rows.surprises)) / weight
        lost = weights[rows.is_missing] / self._usual_size
        noise = (self._of_units if rows.scatter is None else self._of_totals)(rows, weights, lead)
        return ArmMean(
            **asdict(replace(noise, squares=noise.squares * self._inflation)),
            value=level + lead,
            level=level,
            weight=weight / self._usual_size,
            left_out=(float(lost.sum()), float(lost @ lost)),
        )

    def _of_units(self, rows: _Rows, weights: Floats, lead: float) -> _Noise:
        def by_unit(values: Floats) -> Floats:
            return values if rows.units is None else np.bincount(rows.units, values).astype(float)

        own = by_unit(np.where(rows.is_missing, 0, weights))
        if rows.units is not None:
            own /= np.maximum(by_unit((~rows.is_missing).astype(float)), 1)
        about_level = by_unit(weights * rows.surprises) / self._usual_size
        errors = about_level - lead / self._usual_size * by_unit(weights * rows.sizes)
        sums = by_unit(rows.sums)
        nonzero = float(np.count_nonzero(sums * own))
        if self._family.has_heavy_tail and nonzero >= FEWEST_NONZERO:
            # The amounts that may be unseen are single orders, and not a unit's sums of them.
            nonzero = max(nonzero, float(rows.sizes @ (rows.sums * weights != 0)))
        return _Noise(
            count=float(own.sum() ** 2 / (own @ own)),
            weight_squares=float(own @ own),
            squares=float(errors @ errors),
            squares_about_level=float(about_level @ about_level),
            step=float(np.abs(errors).max()),
            nonzero=nonzero,
            nonzero_weight=float(own @ (sums != 0)),
            roots=float(own @ np.sqrt(np.abs(sums))) / self._usual_size**0.5,
        )

    def _of_totals(self, rows: _Rows, weights: Floats, lead: float) -> _Noise:
        assert rows.scatter is not None
        sizes, divisors, squared = rows.sizes, np.maximum(rows.sizes, 1), weights**2
        count, weight = float(sizes.sum()), float(weights @ sizes)
        squares, about_level = (
            max(float(squared @ (rows.scatter + gaps**2 / divisors)), 0.0)
            for gaps in (rows.surprises - lead * sizes, rows.surprises)
        )
        nonzero = count
        if self._family.is_amount:
            # Totals do not say how many were not 0, but prove that (Σy)²/Σy² of them were.
            raw_squares = float(np.sum(rows.scatter + rows.sums**2 / divisors))
            nonzero = float(rows.sums.sum()) ** 2 / max(raw_squares, 1e-300)
        return _Noise(
            count=weight**2 / float(squared @ sizes),
            weight_squares=float(squared @ sizes),
            squares=squares,
            squares_about_level=about_level,
            # They hide their largest result too. σ·n^¼ is far beyond a normal one's.
            step=(squares / count) ** 0.5 * count**0.25,
            nonzero=nonzero,
            nonzero_weight=weight * nonzero / count,
            roots=0.0,
        )


def _picked(values: Array, rows: Ints) -> Array:
    """Return `values[rows]`, without copying if `values` is one number broadcast to an array."""
    return values[: len(rows)] if values.strides == (0,) else values[rows]


def _centred(
    covariates: Sequence[Column], rows: Ints | slice, periods: Ints, is_missing: Flags
) -> Floats:
    """Return the covariates as a matrix whose columns are scaled, and centred within each period.

    A categorical covariate gets a column for each level. Missing cells are 0, which is the mean.
    """
    width = sum(len(each.levels) if each.levels else 1 for each in covariates)
    if width * len(periods) > MAX_NUMBERS:
        raise InvalidProblem(
            f"covariates: their columns times the rows may be at most {MAX_NUMBERS:,}."
        )
    matrix = np.empty((len(periods), width), order="F")
    columns = (
        own == level if each.levels else own
        for each in covariates
        for own in [each.values[rows]]
        for level in range(len(each.levels) if each.levels else 1)
    )
    for at, values in enumerate(columns):
        is_known = ~(np.isnan(values) | is_missing)
        values = np.where(is_known, values, 0)
        means = np.bincount(periods, values) / np.maximum(np.bincount(periods, is_known), 1)
        matrix[:, at] = (values - means[periods]) * is_known / (np.abs(values).max() or 1)
    return matrix


def _slopes(covariates: Floats, surprises: Floats, units: Ints | None) -> Floats:
    """Return the CUPED coefficients: a least-squares regression of the results on the covariates.

    It pools all the arms, and first sums the rows of each unit.
    """
    if units is not None:
        covariates = np.column_stack([np.bincount(units, column) for column in covariates.T])
        surprises = np.bincount(units, surprises).astype(float)
    gram = covariates.T @ covariates
    scales = np.sqrt(np.where(np.diag(gram) > 1e-24 * len(surprises), np.diag(gram), np.inf))
    slopes = np.linalg.lstsq(
        gram / np.outer(scales, scales), covariates.T @ surprises / scales, 1e-10
    )[0]
    return np.asarray(slopes / scales)
