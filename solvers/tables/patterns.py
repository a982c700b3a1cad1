"""Statistical checks that infer a column's role in a table of experimental runs from its values."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import scipy
from scipy.linalg import orth

from solvers.numerics.arrays import Floats, Ints, distinct_rows
from solvers.tables.headings import loose
from solvers.tables.notation import EMPTY, MISSING, TEXT
from solvers.tables.quantities import is_date
from solvers.tables.table import Table

_MOST_ROWS = 20_000  # a longer table is sampled
_MOST_FITTED = 2000, 200  # rows and columns, in a test of an effect
_MOST_LEVELS = 7  # that a design may give a factor unevenly; a central composite gives five
_BY_CHANCE = 0.07  # four plots of two runs hold a factor of two levels constant once in 16
_WRITTEN_DIGITS = 0.015  # of a blend's total: thirds may be written 0.33


def counts_rows(table: Table, column: int, rows: int, gone: float = 0.2) -> bool:
    """Return whether a column holds row numbers: distinct whole numbers that start at 0 or 1.

    The largest may exceed `rows`, the number of rows, by the share `gone`, as some rows may have
    been deleted.
    """
    if len(table) < 4 or not table.has_whole_numbers(column):
        return False
    values = table.raw_column(column)
    if values.min() not in (0, 1) or values.max() > (1 + gone) * rows:
        return False
    return len(np.unique(values)) == len(values)


def constant_sum(amounts: Floats) -> tuple[list[int], float] | None:
    """Find columns that add up to the same total in every row, as a mixture's components do.

    Return their positions and the total, or None if there are no such columns.
    """
    among = np.flatnonzero(amounts.min(axis=0) >= 0)
    sample = amounts[:: 1 + len(amounts) // 500, among]
    if len(among) < 2 or len(distinct_rows(sample)[0]) <= len(among) or sample.max() > 1e40:
        return None
    weights = np.linalg.lstsq(sample, np.ones(len(sample)))[0]
    # A column that takes no part adds next to nothing to the sum.
    own = among[weights * sample.max(axis=0) > _WRITTEN_DIGITS]
    if len(own) < 2 or (total := usual_total(parts := amounts[:, own])) < 1e-40:
        return None
    slack = min(_WRITTEN_DIGITS * total, 0.1 * float(np.ptp(parts, axis=0).min()))
    if np.abs(parts.sum(axis=1) - total).max() > slack or parts.max() > total:
        return None
    return own.tolist(), total


def usual_total(amounts: Floats) -> float:
    """Return the median of a matrix's row sums, rounded to ten significant digits."""
    return float(f"{np.median(amounts.sum(axis=1)):.10g}")


class ColumnPatterns:
    """Statistical checks on the columns of a table of runs, which help to infer their roles.

    Columns are given by position. In a long table, the checks use a fixed sample of the rows.
    """

    def __init__(self, table: Table, is_labels: Callable[[int], bool]) -> None:
        """Sample the table's rows if it is long, for the checks to use.

        `is_labels(column)` says whether a column is known to be categorical, even if it is numeric.
        """
        self._table, self._rows, self._is_labels = table, np.arange(len(table)), is_labels
        if len(table) > _MOST_ROWS:
            self._rows = np.random.default_rng(0).choice(len(table), _MOST_ROWS, replace=False)
        self._basis = cache(self._basis_of)
        self.groups = cache(self._groups)
        """Returns each row's group, from 0. A group's rows agree in all the given columns."""

    def __len__(self) -> int:
        return len(self._rows)

    def _groups(self, *columns: int) -> Ints:
        if len(columns) != 1:
            groups = np.zeros(len(self), dtype=np.int64)
            for column in columns:
                groups = np.unique(groups * len(self) + self.groups(column), return_inverse=True)[1]
            return groups
        if self.is_numeric(columns[0]):
            return np.unique(self.values(columns[0]), return_inverse=True)[1]
        texts = self._table.series(columns[0])[self._rows]
        spellings = {text: loose(text) for text in texts.unique()}
        return np.asarray(texts.replace(spellings).rank("dense").to_numpy(), dtype=np.int64) - 1

    def levels(self, *columns: int) -> int:
        """Count the distinct values in a column, or the combinations in several columns."""
        return int(self.groups(*columns).max()) + 1

    def is_numeric(self, column: int) -> bool:
        """Return whether every cell in a column is a number."""
        return not self._table.seen[column] & (EMPTY | MISSING | TEXT)

    def values(self, column: int) -> Floats:
        """Return a column's numbers in the sampled rows, with NaN for any other cell."""
        return self._table.raw_column(column)[self._rows]

    def is_dates(self, column: int) -> bool:
        """Return whether a column holds dates or weekdays, judging by 20 of its cells."""
        rows = self._rows[:20].tolist()
        return all(is_date(self._table.text(row, column)) for row in rows)

    def is_numbered(self, column: int) -> bool:
        """Return whether a column's values are the consecutive whole numbers from 0 or from 1."""
        if not self._table.has_whole_numbers(column):
            return False
        values = self.values(column)
        return values.min() in (0, 1) and np.ptp(values) + 1 == self.levels(column)

    def has_few_levels(self, column: int) -> bool:
        """Return whether a column keeps to a few levels, as a factor that was set does."""
        return 1 < self.levels(column) <= max(len(self) / 2, min(3, len(self) - 1))

    def is_balanced(self, column: int) -> bool:
        """Return whether a column has a few levels, used as in a designed experiment.

        The levels' counts must be about equal, or symmetric about the middle level.
        """
        repeats = np.bincount(self.groups(column))
        slack = len(self) // 12  # for runs that failed
        is_symmetric = np.abs(repeats - repeats[::-1]).max() <= min(slack, 1 + len(self) // 50)
        return self.has_few_levels(column) and bool(
            is_symmetric or np.ptp(repeats) <= min(slack, 1)
        )

    def scatters(self, column: int) -> bool:
        """Return whether a column has many different numbers, as a measurement does.

        A factor that was set keeps to a few levels, or mostly to the ends of its range.
        """
        values = self.values(column)
        levels, repeats = np.unique(values := values[np.isfinite(values)], return_counts=True)
        if len(levels) < 5 or repeats[0] + repeats[-1] > max(2, 0.3 * len(values)):
            return False
        is_irregular = len(levels) > _MOST_LEVELS and 3 * repeats.min() <= repeats.max()
        return bool(len(levels) >= 0.8 * len(values) or is_irregular)

    def is_series(self, column: int) -> bool:
        """Return whether a column's sorted values form a series such as 10, 20, 30 or 1, 2, 4.

        Steps of exactly 1 do not count, since row numbers have them.
        """
        values = np.sort(self.values(column))
        with np.errstate(all="ignore"):
            steps = np.diff(values), np.diff(np.log(values[values > 0]))
        is_even = any(len(s) > 2 and np.allclose(s, s[0], rtol=0.01, atol=0) for s in steps)
        return is_even and bool(steps[0].all() and (steps[0] != 1).any())

    def depends_on(self, column: int, factors: Sequence[int], level: float) -> bool:
        """Return whether a column depends on the given factors, but is not fixed by them.

        Dependence is judged by an F test at the significance `level`.
        """
        is_fixed = self.levels(*factors) == self.levels(*factors, column) < len(self) - 1
        values = (
            self.values(column) if self.is_numeric(column) else self.groups(column).astype(float)
        )
        if is_fixed or not np.isfinite(values).all():
            return False
        basis = self._basis(tuple(factors), 1)
        scaled = _standardised(values[: len(basis)])
        explained, (rows, rank) = float(np.sum((basis.T @ scaled) ** 2)), basis.shape
        return _f_test(explained, rank - 1, float(scaled @ scaled) - explained, rows - rank) < level

    def copies_results(self, column: int, results: Floats, factors: Sequence[int]) -> bool:
        """Return whether a column is nearly a copy of the results, and so is another response.

        Its correlation with the results must be at least 0.98 in size, and the other factors must
        explain the results too.
        """
        results, values = results[self._rows], self.values(column)
        is_given = np.isfinite(results)
        if abs(np.mean(_standardised(results[is_given]) * _standardised(values[is_given]))) < 0.98:
            return False
        others = self._model([factor for factor in factors if factor != column])
        return _p_value(results, others[:, :1], others) < 1e-3

    def held_constant(self, by: Sequence[int], factors: Sequence[int]) -> list[int]:
        """Return the factors that never change within the groups that the columns `by` define.

        A factor is left out if it could well have stayed constant by chance.
        """
        groups, count = self.groups(*by), self.levels(*by)
        firsts = np.unique(groups, return_index=True)[1][groups]
        held = []
        for factor in factors if 2 * count <= len(self) + 2 else ():
            own = self.groups(factor)
            if factor in by or not 1 < self.levels(factor) < count:
                continue
            if np.array_equal(own[-50:], own[firsts[-50:]]) and np.array_equal(own, own[firsts]):
                alike = np.sum((np.bincount(own) / len(self)) ** 2)
                held += [factor] if alike ** (len(self) - count) < _BY_CHANCE else []
        return held

    def marks_centre(self, column: int, factors: Sequence[int]) -> bool:
        """Return whether a column only flags the design's centre points."""
        if self.levels(column) != 2:
            return False
        others = [f for f in factors if f != column and self.is_numeric(f) and self.levels(f) == 3]
        if len(others) < 2:
            return False
        is_centre = np.all([self.groups(factor) == 1 for factor in others], axis=0)
        return len(np.unique(is_centre ^ (self.groups(column) == 1))) == 1

    def zigzags(self, column: int, results: Floats, factors: Sequence[int]) -> bool:
        """Return whether the results rise and fall irregularly along a numeric column.

        That suggests that its numbers are labels. A separate mean for each level must fit
        significantly better than a parabola, and those means must both rise and fall.
        """
        if np.bincount(self.groups(column)).min() < 2 or len(np.unique(results)) < 4:
            return False
        results, basis = results[self._rows], self._basis(tuple(factors), 2, False)
        # A quick look first, at what parabolas in all the factors leave.
        left = np.nan_to_num(results[: len(basis)] - np.nanmean(results))
        left = _standardised(left - basis @ (basis.T @ left))
        groups, count = self.groups(column)[: len(basis)], self.levels(column)
        between = np.sum(np.bincount(groups, left) ** 2 / np.maximum(np.bincount(groups), 1))
        if (
            len(left) > 200
            and _f_test(between, count - 3, len(left) - between, len(left) - count) > 0.01
        ):
            return False
        known = self._model([f for f in factors if f != column])
        parabola, levels = self._parabola(column), self._indicators(column)
        if _p_value(results, np.hstack([known, parabola]), levels) > 1e-3:
            return False
        rows = np.flatnonzero(np.isfinite(results[: len(known)]))
        effects = np.linalg.lstsq(np.hstack([levels, known])[rows], results[rows])[0]
        steps = np.diff(effects[: levels.shape[1]])
        return bool(min(steps.max(), -steps.min()) > 0.2 * np.abs(steps).max())

    def effect_p_value(self, column: int, results: Floats, factors: Sequence[int]) -> float:
        """Return the p-value of a column's effect on the results, given the other factors."""
        known = self._model([factor for factor in factors if factor != column])
        return _p_value(results[self._rows], known, self._model([column]))

    def _basis_of(self, columns: tuple[int, ...], degree: int, by_groups: bool = True) -> Floats:
        """Return an orthonormal basis of the model matrix for a regression on these columns."""
        return np.asarray(orth(self._model(columns, degree, by_groups), 1e-9), dtype=float)

    def _model(self, columns: Sequence[int], degree: int = 2, by_groups: bool = True) -> Floats:
        """Return a model matrix of these columns: powers of numbers, and indicators of labels.

        With `by_groups`, a column of the numbers 1 to k counts as labels.
        """
        parts, room = [np.ones((min(len(self), _MOST_FITTED[0]), 1))], _MOST_FITTED[1]
        for column in columns:
            is_labels = self._has_groups(column) if by_groups else self._is_labels(column)
            is_curve = self.is_numeric(column) and not is_labels
            if (width := degree if is_curve else self.levels(column)) <= room:
                own = self._parabola(column)[:, :degree] if is_curve else self._indicators(column)
                parts.append(own)
                room -= width
        return np.hstack(parts)

    def _has_groups(self, column: int) -> bool:
        """Return whether a column's numbers are labels, or may be: 1 to k, each in several rows."""
        is_numbered = self.is_numbered(column) and 2 * self.levels(column) <= len(self)
        return is_numbered or self._is_labels(column)

    def _parabola(self, column: int) -> Floats:
        coded = _standardised(self.values(column)[: _MOST_FITTED[0]])
        return np.column_stack([coded, coded**2])

    def _indicators(self, column: int) -> Floats:
        groups = self.groups(column)[: _MOST_FITTED[0], None]
        return np.asarray(groups == np.arange(self.levels(column)), dtype=float)


def _standardised(values: Floats) -> Floats:
    scaled = values / (np.abs(values).max() or 1)
    return np.asarray((scaled - scaled.mean()) / (scaled.std() or 1))


def _p_value(results: Floats, known: Floats, more: Floats) -> float:
    """Return the p-value of the F test that `more` columns add nothing to the `known` ones."""
    rows = np.flatnonzero(np.isfinite(results[: len(known)]))
    if not len(rows):
        return 1.0
    scaled, fits = _standardised(results[rows]), []
    for model in (known[rows], np.hstack([known, more])[rows]):
        theta, _, rank, _ = np.linalg.lstsq(model, scaled, rcond=1e-9)
        fits.append((float(np.sum((scaled - model @ theta) ** 2)), int(rank)))
    (before, fewer), (after, more_rank) = fits
    return _f_test(before - after, more_rank - fewer, after, len(rows) - more_rank)


def _f_test(explained: float, degrees: int, left: float, left_degrees: int) -> float:
    """Return an F test's p-value, from the sums of squares of standardised values."""
    if min(degrees, left_degrees) < 1 or explained < 1e-18:
        return 1.0
    ratio = explained / degrees / max(left / left_degrees, 1e-100)
    return float(scipy.special.fdtrc(degrees, left_degrees, ratio))
