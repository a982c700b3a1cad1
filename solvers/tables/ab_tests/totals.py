"""Reads rows that stand for many units each: conversions, rates, and means or sums."""

from dataclasses import replace

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats
from solvers.quoting import quoted
from solvers.tables.ab_tests import proofs
from solvers.tables.ab_tests.finished_test import Asked, Response
from solvers.tables.ab_tests.gathering import KeyedColumn
from solvers.tables.ab_tests.layout import Layout
from solvers.tables.headings import is_headed, loose

_FEWEST_SUMS = 5  # rows of each arm, for their scatter to stand in for a variance


class TotalsReader:
    """Reads one response from rows that each total many units, as conversions, means or sums."""

    def __init__(self, layout: Layout, asked: Asked, keys: KeyedColumn, response: Response) -> None:
        assert response.counts is not None and layout.count is not None
        self._layout, self._asked, self._keys = layout, asked, keys
        self._counts, self._count_name = response.counts, layout.count.name
        self._values = np.where(self._counts == 0, np.nan_to_num(response.sums), response.sums)
        self._response, self._name = replace(response, sums=self._values), response.column.name
        layout.refuse_any(np.isnan(self._values), keys, "the cell is empty", response.rows)

    def read(self, is_binary: bool | None) -> Response:
        """Convert rows of totals to each row's sum and, if known, its sum of squared deviations.

        `is_binary` is the response's type as the request states it. If it is None, the type is
        inferred from the heading and the values.
        """
        if spread := self._spread():
            return self._with_spread(spread)
        values, unit = self._values, "%" if "%" in self._name else self._keys.column.unit
        if self._layout.is_frequency_table:
            self._note_reading("the result of each of them")
            sums, is_binary = values * self._counts, bool(np.isin(values, (0, 1)).all())
            return replace(self._response, sums=sums, scatter=0 * sums, is_conversions=is_binary)
        shares = values / 100 if unit == "%" else values
        is_rate = 0 <= shares.min() <= shares.max() <= 1 and (unit == "%" or (values % 1).any())
        is_within = (values % 1 == 0) & (values >= 0) & (values <= self._counts)
        is_known_rate = unit == "%" or is_headed(self._name, "rate")
        if is_binary is None:
            is_amount = is_headed(self._name, "amount", "mean") or unit not in (None, "%")
            is_binary = not is_amount and bool(is_rate or (is_within.all() and not is_known_rate))
            # An amount can well be under 1 for each unit, but most units rarely convert.
            is_plain = is_known_rate if is_rate else 2 * values.sum() <= self._counts.sum()
            if is_binary and not is_plain and (is_rate or not is_headed(self._name, "conversions")):
                self._ask_if_conversions("the share" if is_rate else "how many")
        if not is_binary:
            return self._as_amounts()
        if not is_rate:
            cause = "it must be how many of the row's units converted, or which share of them"
            self._layout.refuse_any(~is_within, self._keys, cause, self._response.rows)
        return self._as_conversions(np.round(shares * self._counts) if is_rate else values)

    def _note_reading(self, reading: str) -> None:
        """Add a note that tells the user how the response's column was read."""
        self._layout.notes.append(
            f"Each row stands for its {quoted(self._count_name)}, and {quoted(self._name)} is read "
            f"as {reading}."
        )

    def _ask_if_conversions(self, what: str) -> None:
        if self._asked.columns.get("count"):
            return
        name = quoted(self._name)
        doubt = f"may be each row's units, but {name} may be an amount, which also needs variance"
        choices = {"count": f"{name} is {what} of them that converted", "ignore": "a row is a unit"}
        self._layout.questions.ask(self._count_name, doubt, choices)

    def _as_conversions(self, sums: Floats) -> Response:
        self._note_reading("those that converted")
        scatter = sums * (self._counts - sums) / np.maximum(self._counts, 1)
        return replace(self._response, sums=sums, scatter=scatter, is_conversions=True)

    def _as_amounts(self) -> Response:
        """Read a response whose rows are sums, such as revenue, with no column of variances.

        The noise will be estimated from the differences between rows. So the user is asked for a
        variance if an arm has too few rows, or if the values may not be plain sums.
        """
        arms = self._layout.table.arms[self._response.rows]
        is_known = is_headed(self._name, "amount") and not is_headed(self._name, "mean")
        are_sums = is_known or proofs.grow_with_counts(self._values, self._counts)
        if self._asked.cumulative or np.bincount(arms).min() < _FEWEST_SUMS or not are_sums:
            self._layout.questions.ask_whether(
                self._name,
                f"is no count of the {quoted(self._count_name)} that converted, and amounts cannot "
                "be compared without their spread; give each row's mean and name a column in "
                "variance (a standard deviation squared), or add a column sum_squares, or set per "
                "if each row is a day's sum, or set count to false if it is one unit",
                *("variance", "per"),
            )
        self._note_reading("their sum, whose noise is judged from row to row")
        return self._response

    def _with_spread(self, spread: KeyedColumn) -> Response:
        """Read rows of totals whose variability is given in the column `spread`.

        The rows hold means if that column has variances or standard deviations, and sums if it has
        sums of squares.
        """
        values, counts, rows = self._values, self._counts, self._response.rows
        given = spread.numbers()[rows]
        given = np.where(counts <= 1, np.nan_to_num(given), given)
        self._layout.refuse_any(~(given >= 0), spread, "it must be a number from 0 up", rows)
        if spread.column.role != "sum_squares":
            self._note_reading("their mean")
            is_deviation = is_headed(spread.name, "standard_deviation")
            if is_deviation:
                spread.column = replace(spread.column, role="standard_deviation")
            variances = given**2 if is_deviation else given
            scatter = variances * np.maximum(counts - 1, 0)
            return replace(self._response, sums=values * counts, scatter=scatter)
        if np.array_equal(given, values) and (values <= counts).all():
            return self._as_conversions(values)
        scatter = given - values**2 / np.maximum(counts, 1)
        cause = "it is less than the square of the sum, over the count"
        self._layout.refuse_any(scatter < -1e-9 * given, spread, cause, rows)
        self._note_reading("their sum")
        return replace(self._response, scatter=np.maximum(scatter, 0))

    def _spread(self) -> KeyedColumn | None:
        """Return the column of the response's variances, deviations or sums of squares, or None."""
        layout, table, stated = self._layout, self._layout.table, self._asked.variance
        is_alone = sum(keys.column.role == "response" for keys in table.columns) == 1
        if isinstance(stated, str) and not is_alone:
            raise InvalidProblem('variance: say whose it is, as in {"revenue": "revenue_var"}.')
        heading = stated if isinstance(stated, str) else stated.get(loose(self._name))
        found = table.named(heading) if heading else None
        for role in ("variance", "standard_deviation", "sum_squares") if is_alone else ():
            found = found or table.stated(role) or layout.take_headed(role, role)
        # In a long table, the rows of a conversion need none.
        return None if found is None or np.isnan(found.values[self._response.rows]).all() else found


def increments(layout: Layout, response: Response) -> Response:
    """Convert cumulative totals to increments: what each row adds to its arm's previous row."""
    assert response.counts is not None
    rows = np.arange(len(layout.table.arms))[response.rows]
    arms, counts, sums = layout.table.arms[rows], response.counts, response.sums
    # Results may still change when no more units come, so of equal counts the latest holds.
    order = np.lexsort((days.ranks()[rows] if (days := layout.days()) else sums, counts, arms))
    order = order[np.append((np.diff(arms[order]) != 0) | (np.diff(counts[order]) != 0), True)]
    is_first = np.append(True, np.diff(arms[order]) != 0)

    def added(totals: Floats) -> Floats:
        return np.asarray(np.where(is_first, totals[order], np.diff(totals[order], prepend=0)))

    if response.is_conversions and (added(sums) < 0).any():
        raise InvalidProblem(
            f"cumulative: {layout.table.places(int(rows[order][added(sums).argmin()]))} has fewer "
            "conversions than a row of fewer units; each arm needs one row for each time."
        )
    scatter, per = response.scatter, response.per
    if scatter is not None:
        # Take squares about the overall mean, so that a large offset costs no digits.
        offsets = sums - counts * (sums.sum() / max(counts.sum(), 1))
        squares = added(scatter + offsets**2 / np.maximum(counts, 1))
        scatter = squares - added(offsets) ** 2 / np.maximum(added(counts), 1)
    per = replace(per, values=added(per.values)) if per else None
    return replace(
        response, rows=rows[order], sums=added(sums), counts=added(counts), scatter=scatter, per=per
    )
