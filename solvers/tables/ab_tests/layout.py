"""Works out what an A/B test's rows stand for, and which columns say how units were assigned."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Flags, Floats, Ints
from solvers.quoting import quoted
from solvers.tables.ab_tests import proofs
from solvers.tables.ab_tests.gathering import KeyedColumn, KeyedTable
from solvers.tables.dataset import Role
from solvers.tables.headings import Kind, is_headed
from solvers.tables.roles import Questions


class Layout:
    """Works out the structure of an A/B test's table, from its headings and its values.

    It finds the columns, if any, of unit counts, unit ids, metric names, periods and assignment
    probabilities. Each is stated by the request, known by its heading or shown by the data;
    otherwise the user is asked.
    """

    def __init__(self, table: KeyedTable, results: Floats) -> None:
        """Start from the roles that the request states. `results` is the first response."""
        self.table, self._arms, self._results = table, table.arms, results
        self._unassigned = list(table.unassigned)
        self.questions, self.notes = Questions(table.places.field), list(table.notes)
        self.count, self.unit, self.metric, self.period = map(
            table.stated, ("count", "unit", "metric", "period")
        )
        self.period = self.period.by_day() if self.period else None
        self.chances: Floats | None = None
        self.is_frequency_table = proofs.is_frequency_table(results, self._arms)
        """Whether each row has one possible result, and a count of the units that had it."""
        self.perhaps_periods: list[KeyedColumn] = []
        """Columns between whose values the split differs: periods, or effects of the arm."""

    def settle(self, may_be_totals: bool, cumulative: bool | None) -> None:
        """Find an A/B table's columns of counts, units, metrics, probabilities and periods.

        An unclear column adds a question for the user to `questions`. If it is unclear whether each
        row is one unit or a total of many, `UnclearRoles` is raised at once.
        """
        is_unit_stated = self.unit is not None
        self.unit = self.unit or self.take_headed("unit", "unit")
        if self.count is None and may_be_totals and self.unit is None:
            self._find_count()
        self.questions.refuse_if_any()
        self.metric = self.metric or self.take_headed("metric", "metric")
        if not is_unit_stated:
            self._find_unit()
        if self.metric is None:
            self._ask_about_metrics()
        if self.count and (counts := self.counts) is not None:
            self._refuse_subtotals(counts)
            if cumulative is None and not self.is_frequency_table:
                self._ask_if_cumulative(self.count)
        self._find_chances()
        if self.period is None and self.chances is None:
            self._find_period()

    @property
    def counts(self) -> Floats | None:
        """The number of units that each row stands for, or None if the rows are not totals."""
        if self.count is None:
            return None
        counts = self.count.numbers()
        self.refuse_any(
            ~((counts >= 0) & (counts % 1 == 0)),
            self.count,
            "a count of units must be a whole number from 0 up",
        )
        return counts

    def take(self, keys: KeyedColumn, role: Role) -> KeyedColumn:
        """Give a role to a column that has none yet, and return the column."""
        keys.column = replace(keys.column, role=role)
        self._unassigned.remove(keys)
        return keys

    def take_headed(self, kind: Kind, role: Role) -> KeyedColumn | None:
        """Give `role` to the first unassigned column with a known heading of this kind.

        Return that column, or None if there is none.
        """
        found = next(iter(self.headed(kind)), None)
        return self.take(found, role) if found else None

    def headed(self, *kinds: Kind) -> list[KeyedColumn]:
        """Return the unassigned columns that have a known heading of any of these kinds."""
        return [keys for keys in self._unassigned if is_headed(keys.name, *kinds)]

    def _groupings(self, by_day: bool = False) -> list[KeyedColumn]:
        """Return the unassigned columns with a few values that the arms share, such as days."""
        columns = map(KeyedColumn.by_day, self._unassigned) if by_day else self._unassigned
        return [
            keys
            for keys in columns
            if proofs.is_grouping(keys, in_totals=self.count is not None)
            and (np.count_nonzero(proofs.by_arm(keys.codes(), self._arms), axis=1) > 1).any()
        ]

    def _find_count(self) -> None:
        """Find the column that says how many units each row stands for, or ask the user."""
        results, is_one_row = self._results, len(self._arms) == len(self.table.names)
        is_yes_or_no = bool(np.isin(results[~np.isnan(results)], (0, 1)).all()) and not is_one_row
        if self.table.stated("variance"):  # only rows of totals have a variance
            self.count, is_yes_or_no = self.take_headed("count", "count"), False
            if self.count:
                return
        below = [keys for keys in self.table.columns if keys.column.role == "denominator"]
        for keys in below:  # as in revenue per visitor, by day
            if is_headed(keys.name, "count") and keys.values.min() >= proofs.MANY:
                self.count = keys
                return
        if self.is_frequency_table and not below:
            self._find_frequencies()
            return
        for keys in self.headed("count") + self.headed("visits"):
            numbers = keys.values[keys.values < 1e100]
            if not len(numbers):
                continue
            is_many, is_count = numbers.min() >= proofs.MANY, is_headed(keys.name, "count")
            is_within = not (results > keys.values).any() and not (results % 1 > 0).any()
            if is_yes_or_no and is_count and is_many:
                self._ask_if_count([keys])
            elif not is_yes_or_no and (is_many or (is_count and (is_within or is_one_row))):
                self.count = self.take(keys, "count")
                return
        if is_yes_or_no or below or any(map(self._names_every_row, self._unassigned)):
            return
        self._ask_if_count(
            keys
            for keys in self._unassigned
            if _could_be_counts(keys) and proofs.could_count_units(keys.values, results, self._arms)
        )

    def _find_frequencies(self) -> None:
        """Find the column that says how many units had each row's result, or ask the user."""
        self.count = self.take_headed("count", "count")
        for keys in self._unassigned if self.count is None else ():
            if _could_be_counts(keys) and proofs.could_be_frequencies(keys.values):
                choices = {"count": "so many units had that result", "ignore": "a row is one unit"}
                self.questions.ask(keys.name, "could say how often each result came", choices)

    def _names_every_row(self, keys: KeyedColumn) -> bool:
        """Return whether a column of a long table has a different text in each row, as ids do."""
        is_many = len(keys.distinct) == len(self._arms) > 100 * len(self.table.names)
        return is_many and keys.has_texts and not keys.is_dates

    def _ask_if_count(self, columns: Iterable[KeyedColumn]) -> None:
        when = "a row is the total of so many units, and the response says how many converted"
        for keys in columns:
            doubt = "could say how many units a row stands for"
            self.questions.ask(keys.name, doubt, {"count": when, "ignore": "it does not"})

    def _find_unit(self) -> None:
        """Find the column that identifies the unit of randomisation, such as a user or a store.

        Among the columns whose repeated values each occur in only one arm, it is the one with the
        fewest values. If it has very few, the user is asked.
        """
        labels = [
            keys
            for keys in self._unassigned
            if not proofs.correlates_with_counts(keys, self.counts)
        ]
        nestings = {keys: proofs.nesting(keys, self._arms) for keys in labels}
        nested = [keys for keys, how in nestings.items() if how and not keys.is_dates]
        keys = min(nested, key=lambda keys: len(keys.distinct), default=None)
        if keys is None and not (self.unit or self.count):
            self._ask_about_numbered_units()
        if keys is None or (self.unit and len(self.unit.distinct) <= len(keys.distinct)):
            return
        if nestings[keys] == "few":
            self._ask_if_unit(keys, "has a few values, each of which keeps to one arm")
            return
        if self.unit:
            self.unit.column = replace(self.unit.column, role="ignored")
        self.unit = self.take(keys, "unit")

    def _ask_about_numbered_units(self) -> None:
        """Ask the user about a column that may hold unit ids which restart at 1 in each arm.

        Store 7 of one arm would then be mistaken for store 7 of another.
        """
        for keys in self._groupings():
            is_numbered = keys.distinct[-1] == len(keys.distinct) or is_headed(keys.name, "id")
            if is_numbered and len(keys.distinct) >= 4 and not is_headed(keys.name, "time"):
                is_apart = proofs.interacts_with_arm(keys.codes(), self._arms, self._results)
                if is_apart:
                    self._ask_if_unit(keys, "may be numbered anew in each arm")

    def _ask_if_unit(self, keys: KeyedColumn, doubt: str) -> None:
        choices = {"unit": "those were assigned as wholes", "ignore": "each visitor was"}
        self.questions.ask(keys.name, doubt, choices)

    def ask_about_clusters(self, counts: Floats, conversions: Floats) -> None:
        """Ask the user whether each row of totals is a randomised cluster, such as a store.

        The question is asked if the conversion rates within an arm vary by more than chance, since
        clusters that differ make a test less certain.
        """
        if self.unit or self.period or self.metric or self.is_frequency_table or self._groupings():
            return
        labels = [keys for keys in self._unassigned if len(keys.distinct) == len(self._arms)]
        labels = [keys for keys in labels if keys.has_texts] or [k for k in labels if k.is_whole]
        if labels and proofs.is_overdispersed(counts, conversions, self._arms):
            self._ask_if_unit(labels[0], "has rows whose rates differ beyond chance within an arm")

    def _ask_about_metrics(self) -> None:
        """Ask about a column that may name metrics, with the same units repeated under each."""
        for keys in self._groupings() if self.count or self.unit else ():
            if keys.is_dates or is_headed(keys.name, "time"):
                continue
            codes, results = keys.codes(), np.nan_to_num(self._results)
            units, sums = (
                proofs.by_arm(codes, self._arms, each) for each in (self.counts, results)
            )
            if self.count:
                is_long = not self.is_frequency_table and proofs.could_be_metrics(
                    units, sums, keys.has_texts
                )
            else:
                is_long = keys.has_texts and self._has_each_unit_once(codes, units, sums)
            if is_long:
                choices = {"metric": "it says what each row measures", "ignore": "they add up"}
                self.questions.ask(keys.name, "may have the same units under each value", choices)

    def _has_each_unit_once(self, codes: Ints, rows: Floats, sums: Floats) -> bool:
        """Return whether groups of rows look like different metrics measured on the same units.

        Units must recur across the groups, and never within one. In addition, either every unit is
        in every group, or the groups' mean results differ more than twofold.
        """
        assert self.unit is not None
        units = len(self.unit.distinct)
        if 1.05 * units > len(codes) or rows.sum(axis=1).max() > units:
            return False
        means = np.abs(sums.sum(axis=1)) / rows.sum(axis=1)
        is_telling = units * len(rows) == len(codes) or means.max() > 2 * means.min()
        return is_telling and len(np.unique(self.unit.codes() * len(rows) + codes)) == len(codes)

    def _refuse_subtotals(self, counts: Floats) -> None:
        """Refuse rows that total the others, such as all devices, whatever their label."""
        results = np.nan_to_num(self._results)
        labelled = [(keys.codes(), keys.labels()) for keys in self._groupings() if keys.has_texts]
        for codes, labels in [(self._arms, self.table.names), *labelled]:
            units, sums = (np.bincount(codes, each).astype(float) for each in (counts, results))
            if (found := proofs.subtotal(units, sums)) is not None and not self.is_frequency_table:
                place, label = self.table.places(int((codes == found).argmax())), labels[found][:40]
                raise InvalidProblem(f"{place}: {quoted(label)} sums up the others; delete it.")

    def days(self) -> KeyedColumn | None:
        """Return the column that most likely holds the date of each row of totals, or None."""
        days = self.period or max(self._groupings(), key=lambda k: len(k.distinct), default=None)
        return days if days and days.is_complete and days.texts is not None else None

    def _ask_if_cumulative(self, count: KeyedColumn) -> None:
        """Ask whether the rows are running totals, if their counts only grow."""
        rows = np.ones(len(self._arms), dtype=bool)
        if self.metric:
            rows = self.metric.values == self.metric.distinct[0]
        if days := self.days():
            days = KeyedColumn(days.column, [days.values[rows]], days.texts, is_dates=days.is_dates)
        if proofs.could_be_cumulative(count.numbers()[rows], self._arms[rows], days):
            self.questions.ask_whether(
                count.name,
                "only grows; set cumulative to true if each row has the totals so far, or else to "
                "false",
                "cumulative",
            )

    def _find_chances(self) -> None:
        """Check a stated column of assignment probabilities, or look for one among the others."""
        if keys := self.table.stated("probability"):
            values = keys.numbers()
            self.refuse_any(
                ~((values >= 0) & (values <= 1)), keys, "a probability is a number from 0 to 1"
            )
            found = None if self.count else proofs.as_probability(values, self._arms)
            self.chances = values if found is None else found
            self.refuse_any(
                self.chances < proofs.LEAST_CHANCE, keys, "the row had no chance of its arm"
            )
            if found is None and not proofs.has_balanced_weights(values, self._arms, self.counts):
                raise InvalidProblem(
                    f"probability: {quoted(keys.name)} is not each row's chance of its own arm, as "
                    "the arms do not come up as often as it says."
                )
            return
        for keys in self._unassigned if not (self.count or self.period) else ():
            if keys.fault or keys.is_whole or not keys.is_complete or keys.distinct[-1] > 1:
                continue
            chances = proofs.as_probability(keys.values, self._arms)
            if chances is None or not proofs.predicts_arms(chances, self._arms):
                continue
            # Beyond two arms, only precise sums prove it.
            is_proven = len(self.table.names) == 2 or proofs.fits_as_probability(
                chances, self._arms, 0.1
            )
            if is_proven or is_headed(keys.name, "probability"):
                self.chances = chances
                self.take(keys, "probability")
                self.notes.append(f"{quoted(keys.name)} is read as the chance of the arm.")
                return

    def _find_period(self) -> None:
        """Look for columns that mark periods with different traffic splits, as in a ramp-up.

        In a table of totals, such a column of dates or times is taken as the period. Any other is
        only recorded as a candidate, in `perhaps_periods`.
        """
        for keys in sorted(
            self._groupings(by_day=not self.count), key=lambda keys: -len(keys.distinct)
        ):
            if not proofs.split_differs(proofs.by_arm(keys.codes(), self._arms, self.counts)):
                continue
            is_time = keys.is_dates or is_headed(keys.name, "time")
            if self.count and is_time:
                self.period, self.perhaps_periods = self.take(keys, "period"), []
                return
            if self.count or is_time or not proofs.is_outcome(keys, self._arms, self._results):
                self.perhaps_periods.append(keys)

    def refuse_any(
        self, is_wrong: Flags, keys: KeyedColumn, cause: str, rows: Ints | slice = slice(None)
    ) -> None:
        """Raise an error about the first cell of a column that the mask `is_wrong` marks.

        `is_wrong` has an entry for each of `rows`. Nothing is raised if none is marked.
        """
        if is_wrong.any():
            place = self.table.places(np.arange(len(self._arms))[rows].item(is_wrong.argmax()))
            raise InvalidProblem(f"{place}{keys.column.place}: {cause}.")


def _could_be_counts(keys: KeyedColumn) -> bool:
    """Return whether a column could hold counts: whole numbers in every row.

    A heading that suggests ids, row numbers, times or names rules it out.
    """
    is_whole = not keys.fault and keys.is_complete and keys.is_whole
    return is_whole and not is_headed(keys.name, "id", "counter", "time", "names")
