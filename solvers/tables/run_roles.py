"""Infers which columns in a table of runs are factors, blocks, measurements or mere labels."""

from collections.abc import Sequence

import numpy as np

from solvers.numerics.arrays import Floats
from solvers.quoting import listed, quoted
from solvers.tables.columns import read_yes_and_no
from solvers.tables.factor_roles import is_remarks
from solvers.tables.headings import is_headed
from solvers.tables.notation import EMPTY, TEXT
from solvers.tables.patterns import ColumnPatterns, constant_sum, counts_rows
from solvers.tables.roles import Roles

_SET = {"numbers": "it is a quantity that you set"}
_LABELS = {"categories": "its values are labels of what you compare"}
_BLOCK = {"block": "it marks days, batches or plots"}
_ORDER = {"order": "it is the order of the runs"}
_IGNORE = {"ignore": "it is only bookkeeping"}
_MEASURED = {"response": "it is a result", "covariates": "it was measured beforehand"}
_MOST_TESTED = 100  # columns, of those that a test must pair with all the others
_FEWEST_RUNS = 6  # among which a column can show itself to be a measurement
_MOST_NUMBERED = 30  # people, machines or weeks


class RunRoleFinder:
    """Infers the roles of the columns in a table of runs that neither request nor formula names.

    Each numeric or categorical column is taken for a factor, unless its data show it to be row
    numbers, a measurement, a label or a block. Unclear columns become questions for the user.
    """

    def __init__(
        self, roles: Roles, results: Floats, rows: int, remarks: Sequence[int] = ()
    ) -> None:
        """Prepare to infer the roles that `roles` leaves open.

        `results` has the first response's values, and `rows` is the number of rows, including those
        with no result. The columns in `remarks` never become blocks by their heading alone.
        """
        self._roles, self._table = roles, roles.table
        self._data = ColumnPatterns(roles.table, self._is_labels)
        self._results, self._rows, self._remarks = results, rows, remarks
        self._free = [
            column
            for column in range(len(roles.table.headings))
            if column not in roles.stated
            and column not in roles.modelled
            and roles.of.get(column, "number") in ("number", "category", "names")
        ]
        self.notes: list[str] = []

    def settle(self) -> None:
        """Run every check on the columns, to update their roles or ask the user about them."""
        self._settle_parts_of_blocks()
        self._drop_row_numbers()
        self._ask_about_measurements()
        self._drop_labels_of_settings()
        self._find_blocks()
        self._settle_numbered_columns()

    @property
    def _factors(self) -> list[int]:
        return self._roles.having("number", "category")

    def _guessed(self) -> list[int]:
        """Return the columns that are factors only because no other role was found for them."""
        return sorted(set(self._factors) & set(self._free))

    def _is_labels(self, column: int) -> bool:
        return self._roles.of.get(column) in ("block", "category") or column in self._roles.labels

    def _is_headed_block(self, column: int) -> bool:
        is_known = is_headed(self._table.headings[column], "block") or self._data.is_dates(column)
        return is_known and column not in self._remarks

    def _settle_parts_of_blocks(self) -> None:
        """Decide whether each column in a nested block term, as x in `rep/x`, is also a factor.

        x only labels blocks if its heading says so, if each of its values occurs in one rep only,
        or if another factor is constant within its groups. Otherwise it stays a factor.
        """
        roles, data = self._roles, self._data
        for term in roles.blocks:
            for column in (column for column in term if column in self._free):
                outer = [other for other in term if other != column]
                others = [factor for factor in self._factors if factor not in term]
                given = set(data.held_constant(term, others))
                if (
                    column not in self._factors
                    or is_headed(self._table.headings[column], "block", "batch", "id", "counter")
                    or data.levels(column) == data.levels(*term)
                    or (column == term[-1] and given - set(data.held_constant(outer, others)))
                ):
                    roles.of[column], roles.stated[column] = "block", "block"
                    self._free.remove(column)
            # In `diet:tank` both cannot be factors, or nothing would tell the plots from them.
            numbered = [c for c in term if c in self._free and data.is_numbered(c)]
            if len(term) > 1 and numbered and set(term) <= set(self._factors):
                roles.of[numbered[-1]], roles.stated[numbered[-1]] = "block", "block"
                self._free.remove(numbered[-1])

    def _drop_row_numbers(self) -> None:
        """Treat a column that counts 1 to n as row names, unless it affects the results."""
        counters = [c for c in self._guessed() if counts_rows(self._table, c, self._rows)]
        others = [factor for factor in self._factors if factor not in counters]
        for column in counters if others else ():
            known = [*others, *self._roles.having("block", "covariate")]
            if self._data.effect_p_value(column, self._results, known) >= 0.01:
                self._roles.of[column] = "names"
            elif 3 * min(map(self._data.levels, others)) <= len(self._data):
                choices = _SET | _ORDER | _IGNORE
                self._roles.ask(column, "counts the rows, and the results follow it", choices)

    def _ask_about_measurements(self) -> None:
        """Ask about each column that looks measured rather than set, unless it is in a mixture."""
        data, factors = self._data, self._factors
        if len(data) < _FEWEST_RUNS or not (doubted := self._like_measurements()):
            return
        complete = list(filter(data.is_numeric, factors))
        blend = complete and constant_sum(np.column_stack(list(map(data.values, complete))))
        for column in doubted:
            if blend and column in [complete[at] for at in blend[0]]:
                continue
            choices = _MEASURED | (_LABELS if self._table.seen[column] & TEXT else _SET)
            if data.levels(column) == len(data) and self._table.has_whole_numbers(column):
                choices |= _ORDER
            self._roles.ask(
                column, "does not vary as a factor that was set does", choices | _IGNORE
            )

    def _like_measurements(self) -> list[int]:
        """Return the columns that seem to have been measured, rather than set as factors.

        Such a column has many irregular values while the others have few levels, or stands after
        the results, or depends on the designed factors, or is nearly a copy of the results.
        """
        data, factors = self._data, self._factors
        with_levels = list(filter(data.has_few_levels, factors[:_MOST_TESTED]))
        designed = list(filter(data.is_balanced, with_levels))
        guessed = [c for c in self._guessed() if c not in designed and not self._is_batch(c)]
        guessed = [c for c in guessed if not counts_rows(self._table, c, self._rows)]
        numeric = [column for column in guessed if not self._table.seen[column] & TEXT]
        scattered = list(filter(data.scatters, numeric)) if with_levels else []
        if len(scattered) > len(with_levels):  # as in observations, or a space-filling design
            scattered = []
        found = {c for c in scattered if len(with_levels) > 1 or not data.is_series(c)}
        found |= set(self._after_the_results(designed))
        for column in guessed[:_MOST_TESTED]:
            is_numeric = data.is_numeric(column)
            is_figure = is_numeric or read_yes_and_no(self._table, column) is not None
            if is_figure and designed and data.depends_on(column, designed, 0.005 / len(guessed)):
                found.add(column)
            if (
                is_numeric
                and data.scatters(column)
                and data.copies_results(column, self._results, factors)
            ):
                found.add(column)
        return sorted(found)

    def _after_the_results(self, designed: Sequence[int]) -> list[int]:
        """Return the numeric columns right of the results that may be further results.

        Sheets tend to have their factors first. These columns have more levels than any designed
        factor on the left, and do not use them equally often.
        """
        data, result = self._data, min(self._roles.having("response"))
        if not (levels := [data.levels(column) for column in designed if column < result]):
            return []
        return [
            column
            for column in self._guessed()
            if column > result
            and data.is_numeric(column)
            and data.levels(column) > max(levels)
            and np.ptp(np.bincount(data.groups(column)))
            and not self._is_batch(column)
        ]

    def _drop_labels_of_settings(self) -> None:
        """Ignore columns that only restate the settings, such as `+−+` or a centre-point flag."""
        for column in self._guessed()[:_MOST_TESTED]:
            if self._data.marks_centre(column, self._factors) or self._names_settings(column):
                self._roles.of[column] = "ignored"

    def _names_settings(self, column: int) -> bool:
        """Return whether a column is just a label for each combination of the other factors."""
        data, heading = self._data, self._table.headings[column]
        others = [f for f in self._factors if f != column and not self._is_batch(f)]
        fewest = 1 if is_headed(heading, "names") else 2
        is_labels = not data.is_numeric(column) or data.is_numbered(column)
        if len(others) < fewest or not is_labels or self._is_batch(column):
            return False
        if fewest > 1 and data.levels(column) <= max(map(data.levels, others)):
            return False
        return data.levels(column) == data.levels(*others) == data.levels(*others, column)

    def _is_batch(self, column: int) -> bool:
        """Return whether a column marks days, batches or replicates, by its heading or its dates.

        A quantity such as a batch size does not count.
        """
        if column not in self._free or column in self._remarks:
            return False
        is_labels = not self._data.is_numeric(column) or self._data.is_numbered(column)
        is_known = is_headed(self._table.headings[column], "batch") and is_labels
        return is_known or self._is_headed_block(column)

    def _groupings(self) -> list[int]:
        """Return the columns with no stated role that group the runs, the finest first."""
        table, data = self._table, self._data
        found = [
            column
            for column in self._free
            if self._roles.of.get(column) != "ignored"
            and not (table.seen[column] & EMPTY or is_remarks(table, column))
            and (not data.is_numeric(column) or table.has_whole_numbers(column))
            and 1 < data.levels(column) < len(data)
        ]
        return sorted(found[:_MOST_TESTED], key=data.levels, reverse=True)

    def _find_blocks(self) -> None:
        """Find the columns that group the runs, and give them the role of block or covariate.

        A grouping within which some factor is constant becomes the whole plots of a split plot. A
        column of days or batches becomes the block if there is none yet, and otherwise a covariate.
        """
        roles, groupings = self._roles, self._groupings()
        batches = list(filter(self._is_batch, groupings))
        if not set(self._factors) - set(batches):
            return
        roles.of |= dict.fromkeys(batches, "covariate")
        for column in groupings:
            self._test_for_plots(column, [*roles.having("block"), *batches])
        for column in [column for column in batches if roles.of[column] == "covariate"]:
            if roles.blocks:
                roles.labels.add(column)
                self._nest_blocks_in(column)
            else:
                roles.add_block(column)
        for column in self._guessed() if len(self._factors) > 1 else ():
            heading = self._table.headings[column]
            # As a category it is allowed for rightly in any case, but as a slope it is not.
            is_doubtful = self._data.is_numbered(column) and is_headed(
                heading, "id", "counter", "time"
            )
            if is_doubtful and column in groupings and not self._restarts(column):
                roles.ask(column, "groups the runs", _BLOCK | _LABELS | _SET | _IGNORE)

    def _nest_blocks_in(self, outer: int) -> None:
        """Nest the blocks in the column `outer`, if their labels recur in several of its groups.

        Block 1 of one replicate is then distinct from block 1 of the next. This is skipped if a
        factor is constant within each label, or if the nested blocks would average under two runs,
        as in a Latin square.
        """
        roles, data, label = self._roles, self._data, self._table.label
        if len(roles.blocks) > 1 or len(own := roles.blocks[0]) > 1:
            return
        recurs = data.levels(*own) < data.levels(outer, *own) <= len(data) / 2
        if recurs and not data.held_constant(own, self._factors):
            roles.blocks = [(outer, *own)]
            self.notes.append(
                f"The names in {quoted(label(own[0]))} recur in each {quoted(label(outer))}, and "
                "are read as different blocks there. If they are the same, mark both columns as "
                "blocks (`block`)."
            )

    def _test_for_plots(self, column: int, batches: list[int]) -> None:
        """Check whether a column marks the whole plots of a split plot, and record them if so.

        It does if some factor is constant within each of its groups. In an unclear case, the user
        is asked.
        """
        roles, data, label = self._roles, self._data, self._table.label
        factors = self._factors
        by, held = self._constant_factors(column, batches)
        is_known = self._is_batch(column) or is_headed(
            self._table.headings[column], "id", "counter", "time"
        )
        if not held or (not is_known and len(by) > 1 and column not in factors):
            return
        is_label = data.levels(*by) == data.levels(*factors) == data.levels(*by, *factors)
        if is_label and not is_known and column not in factors:
            return  # it only names the settings
        if any(column in term for term in roles.blocks):
            return
        for term in roles.blocks:  # do the blocks that are known hold those factors constant too?
            is_around = is_known and data.levels(*by) < data.levels(*term)  # as around subplots
            if data.levels(*term) == data.levels(*term, *held) and not is_around:
                if is_known or data.levels(*term, column) == data.levels(*by):
                    roles.of[column] = "ignored"  # the blocks allow for it already
                return
        self._add_plots(by, listed(list(map(label, held))), is_known)

    def _constant_factors(self, column: int, batches: list[int]) -> tuple[list[int], list[int]]:
        """Return the columns that define possible plots, and the factors constant in each plot.

        The plots are the groups of `column`, or else its groups within one of the `batches`, since
        plots may be numbered anew in each block.
        """
        data, factors = self._data, self._factors
        by, held = [column], data.held_constant([column], factors)
        if held:
            return by, held
        for outer in batches:
            inside = data.held_constant([outer], factors)
            found = [f for f in data.held_constant([column, outer], factors) if f not in inside]
            is_inner = not 0 < self._depth(column) < self._depth(outer)
            if found and is_inner and data.levels(column, outer) > data.levels(column):
                by, held = [column, outer], found
        return by, held

    def _add_plots(self, by: list[int], names: str, is_known: bool) -> None:
        """Make the groups of the columns `by` whole plots, or ask the user if that is doubtful.

        `names` lists the factors that are constant in each plot. `is_known` says that the first
        column's heading or dates show it to be a grouping, and not a factor.
        """
        roles, data, label = self._roles, self._data, self._table.label
        column, factors = by[0], self._factors
        for term in list(roles.blocks):
            if roles.stated.keys() & term:
                roles.ask(column, f"marks groups in which {names} never changed", _BLOCK | _IGNORE)
                return
            # Plots that were found stay random, as a factor that they hold needs them to be.
            if len(term) == 1 and not data.held_constant(term, factors):
                roles.blocks.remove(term)
                roles.of[term[0]] = "covariate"
                roles.labels.add(term[0])
        if column in factors and not is_known:
            choices = _BLOCK | (_SET if data.is_numeric(column) else _LABELS) | _IGNORE
            roles.ask(column, f"marks groups of runs in which {names} never changed", choices)
            return
        roles.add_block(*by)
        self.notes.append(
            f"{quoted(label(column))} is read as whole plots, since {names} never changed in one."
        )

    def _depth(self, column: int) -> int:
        """Return 1, 2 or 3 if a column's heading names replicates, blocks or plots; otherwise 0."""
        heading = self._table.headings[column].lower()
        words = enumerate(("rep", "block", "plot"), 1)
        return max((depth for depth, word in words if word in heading), default=0)

    def _restarts(self, column: int) -> list[int]:
        """Return the grouping columns within which this column just counts the rows: 1, 2, 3, ….

        A grouping qualifies only if the count adds nothing, as when other factors already tell its
        rows apart.
        """
        data, factors = self._data, self._factors
        if not data.is_numbered(column):
            return []
        found = []
        for outer in sorted({*self._roles.having("block", "covariate"), *factors} - {column}):
            is_full = len(data) <= data.levels(outer) * data.levels(column) <= 1.2 * len(data)
            if is_full and data.levels(outer, column) == len(data):
                settings = data.levels(outer, *(f for f in factors if f != column))
                is_counter = is_headed(self._table.headings[column], "counter", "id")
                is_block = self._roles.of[outer] == "block"
                if settings == len(data) or (
                    is_block and (is_counter or settings > data.levels(outer))
                ):
                    found.append(outer)
        return found

    def _settle_numbered_columns(self) -> None:
        """Decide whether each numeric column with the values 1 to k is really a quantity.

        One that only counts runs becomes row names. If its numbers may be labels, such as those of
        machines, the user is asked. Any other stays a numeric factor.
        """
        roles, data = self._roles, self._data
        numbered = [c for c in roles.having("number") if c not in roles.stated]
        for column in list(filter(data.is_numbered, numbered))[:_MOST_TESTED]:
            levels, is_free = data.levels(column), column in self._free
            if is_free and self._counts_repeats(column):
                roles.of[column] = "names"
                continue
            if levels < (3 if is_free else 4) or levels == len(data):
                continue
            others = [*self._factors, *roles.having("block", "covariate")]
            outers = self._restarts(column) if len(self._factors) > 1 else []
            in_blocks = bool(set(outers) & set(roles.having("block", "covariate")))
            is_counter = is_headed(self._table.headings[column], "counter", "id")
            is_idle = in_blocks and data.effect_p_value(column, self._results, others) > 0.05
            is_latin = self._lies_in_latin_square(column)
            if is_free and outers and ((is_counter and not is_latin) or is_idle):
                self._roles.of[column] = "names"
                continue
            if outers and (is_free or is_latin):
                doubt = f"has the numbers 1 to {levels}, each once in every group of runs"
            elif levels <= _MOST_NUMBERED and data.zigzags(column, self._results, others):
                doubt = f"has the numbers 1 to {levels}, and the results zigzag along them"
            else:
                continue
            self._roles.questions.ask(
                self._table.label(column), doubt, _LABELS | _SET | (_IGNORE if is_free else {})
            )

    def _counts_repeats(self, column: int) -> bool:
        """Return whether a column only numbers the repeats within each combination of blocks.

        An example is the trial number for each part and operator in a gauge study.
        """
        data, blocks = self._data, self._roles.having("block")
        is_named = is_headed(self._table.headings[column], "counter", "id")
        return is_named and len(blocks) > 1 and data.levels(*blocks, column) == len(data)

    def _lies_in_latin_square(self, column: int) -> bool:
        """Return whether a column is crossed with two others, as in a Latin square."""
        data, levels = self._data, self._data.levels(column)
        others = self._roles.having("number", "category", "block", "covariate")
        crossed = [c for c in others if data.levels(c) == levels < data.levels(c, column)]
        return len(data) <= levels**2 and len(crossed) > 1
