"""Tables of cells under headings, read as numbers or as text, with errors that name the cell."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NoReturn

import numpy as np

from solvers.errors import InvalidProblem, Question, UnclearRoles
from solvers.numerics.arrays import Flags, Floats, Ints, Numbers
from solvers.quoting import printable, quoted
from solvers.tables.cells import Cells
from solvers.tables.dataset import Places
from solvers.tables.header_row import find_header
from solvers.tables.headings import is_headed, loose
from solvers.tables.notation import (
    DECIMAL,
    EMPTY,
    GROUPED,
    MISSING,
    NUMBER,
    OTHER_MARK,
    PLAIN,
    TEXT,
    UNCLEAR,
    Kinds,
    is_almost_number,
)
from solvers.tables.quantities import is_quantity, read_quantities

if TYPE_CHECKING:
    import polars as pl

Mark = Literal[".", ","]

# Semicolons exist to allow decimal commas. Tabs and workbooks say nothing either way.
_USUAL_MARK = {",": ".", " ": ".", ";": ","}
_LONGEST_UNIT = 16


class Table:
    """A user's table, with its header found, whose columns can be read as numbers or as text.

    Empty rows and columns are left out, and so is a title, which `notes` then mentions. Methods
    take positions among the rows and columns that remain, and errors name the cell as the user sees
    it.
    """

    def __init__(
        self,
        cells: Cells,
        field: str,
        header: bool | None = None,
        decimal: Mark | None = None,
        wanted: Sequence[str] = (),
        above: "Table | None" = None,
    ) -> None:
        """Find the header, any row of units, and the data in the cells.

        `field` names the table in messages. `header` and `decimal` are inferred if None. A row with
        any of the `wanted` headings is the header. `above` is the previous batch, if the cells
        continue a table.
        """
        self.field, self._cells, self._decimal = field, cells, decimal
        self.is_file, self.is_literal = cells.headings is None, cells.is_literal
        self.separator = cells.separator
        self.may_have_our_decimal_points = False
        """Whether nextarm may have written some cells, with decimal points whatever the locale."""
        self.notes = list(cells.notes)
        self._rows = np.arange(len(cells.kinds))
        self._units: dict[int, str] = {} if above is None else dict(above._units)
        headings = list(cells.headings or ())
        if self.is_file and cells.kinds.size:
            self._rows = np.flatnonzero(np.bitwise_or.reduce(cells.kinds, axis=1) != EMPTY)
            headings = self._cut_top(header, wanted) if len(self._rows) and above is None else []
        self._all_headings: list[str] = headings if above is None else above._all_headings
        headings = self._all_headings
        if not len(self._rows) and above is None:
            hint = "; with curl, send it with --data-binary" if cells.separator else ""
            raise InvalidProblem(f"{field}: it has no rows of data{hint}.")
        self.has_header = bool(headings)
        headings = headings or [""] * cells.kinds.shape[1]
        if self.has_header and self.is_file and above is None:
            self._cut_row_of_units()
        seen = np.bitwise_or.reduce(cells.kinds[_as_slice(self._rows)], axis=0)
        self._columns = np.flatnonzero((seen != EMPTY) | [bool(heading) for heading in headings])
        self.headings = [headings[column] for column in self._columns.tolist()]
        self.seen: Kinds = seen[self._columns]
        """For each column, the bitwise `or` of its cells' kinds."""
        if not cells.is_literal:
            self._read_quantities()

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def row_numbers(self) -> Ints:
        """The number of each data row in the user's file, as a spreadsheet shows it."""
        return self._cells.rows_above + self._rows + 1

    def label(self, column: int) -> str:
        """Return a column's name: its heading, or `column 3` if that is missing or repeated."""
        heading = self.headings[column]
        is_clear = heading and len(self._by_heading[heading]) == 1
        return heading if is_clear else f"column {self._columns[column] + 1}"

    def unit(self, column: int) -> str | None:
        """Return a column's unit of measurement, from a row of units or from its cells, or None."""
        return self._units.get(int(self._columns[column]))

    @property
    def places(self) -> Places:
        """The position of each data row in the user's input, for error messages."""
        return self._places(self.row_numbers)

    def row_place(self, row: int) -> str:
        """Return a row's position as an error message gives it, such as `row 7` or `arms[6]`."""
        return self._places(self._cells.rows_above + self._rows[[row]] + 1)(0)

    def _places(self, numbers: Ints) -> Places:
        return Places(numbers, "row" if self.is_file else "", self.field)

    def column_place(self, column: int) -> str:
        """Return the text that names a column in a message, such as `, column 3 (temp)`."""
        heading = printable(self.headings[column][:40])
        within = f", column {self._columns[column] + 1}" + (f" ({heading})" if heading else "")
        return within if self.is_file else f".{heading}"

    def refuse(self, row: int, column: int, cause: str) -> NoReturn:
        """Raise `InvalidProblem` about one cell, with its row and column before the cause."""
        raise InvalidProblem(f"{self.row_place(row)}{self.column_place(column)}: {cause}.")

    def find(self, heading: str) -> int | None:
        """Return the position of the column with this heading, or None if there is none.

        If no heading matches exactly, letter case and spacing are ignored. Two matches are refused.
        """
        found = self._by_heading.get(heading.strip()) or self._by_loose.get(loose(heading), [])
        if len(found) > 1:
            raise InvalidProblem(f"{self.field}: more than one column is headed {quoted(heading)}.")
        return found[0] if found else None

    def need(self, heading: str, hint: str = "") -> int:
        """Return the position of the column with this heading, and refuse a table with none."""
        column = self.find(heading)
        if column is None:
            raise InvalidProblem(f"{self.field}: no column is headed {quoted(heading)}{hint}.")
        return column

    def keep_rows(self, kept: Flags) -> None:
        """Drop from the table, in place, every row that the mask `kept` does not mark."""
        self._rows = self._rows[kept]
        self.seen = np.bitwise_or.reduce(self._cells.kinds[self._rows], axis=0)[self._columns]

    def has_whole_numbers(self, column: int) -> bool:
        """Return whether every cell of a column is a whole number, written as 2 or as 2.0.

        The column must keep to one decimal mark.
        """
        if int(self.seen[column]) & ~PLAIN not in (0, *DECIMAL.values()):
            return False
        values = self._cells.numbers[:, self._columns[column]]
        # The first row rules out most columns of a large pool.
        return not any((values[rows] % 1).any() for rows in (self._rows[:1], self._rows))

    def is_given_as_text(self, column: int) -> bool:
        """Return whether a data frame or a list gave this column the type of text."""
        return int(self._columns[column]) in self._cells.text_columns

    def has_merged_cells(self, column: int) -> bool:
        """Return whether a column came from a workbook with a cell merged over several rows."""
        return int(self._columns[column]) in self._cells.merged_columns

    def columns_of(self, row: int, kind: int) -> list[int]:
        """Return the positions of the columns whose cell in this row is of a kind, such as TEXT."""
        return np.flatnonzero(self._cells.kinds[self._rows[row], self._columns] & kind).tolist()

    def raw_numbers(self) -> Floats:
        """Return all the cells as a matrix of numbers, unchecked, with NaN where a cell has none.

        An ambiguous cell such as 1,250 is read as if its mark were decimal.
        """
        numbers = self._cells.numbers[_as_slice(self._rows)][:, _as_slice(self._columns)]
        return np.asarray(numbers, dtype=float)

    def raw_column(self, column: int) -> Floats:
        """Return one column as numbers, unchecked, with NaN where a cell has none."""
        numbers = self._cells.numbers[_as_slice(self._rows), self._columns[column]]
        return np.asarray(numbers, dtype=float)

    def kinds(self, column: int) -> Kinds:
        """Return the kind of each cell in a column, as flags such as EMPTY, TEXT or PLAIN."""
        return self._cells.kinds[_as_slice(self._rows), self._columns[column]]

    def text(self, row: int, column: int) -> str:
        """Return one cell's text, without surrounding spaces; "" if the cell is empty."""
        return self._cells.text(int(self._rows[row]), int(self._columns[column]))

    def texts(self, column: int) -> list[str]:
        """Return the text of every cell in a column, as a list."""
        texts = self._cells.texts(int(self._columns[column]))
        return [texts[row] for row in self._rows.tolist()]

    def series(self, column: int) -> "pl.Series":
        """Return the text of every cell in a column as a Polars series."""
        return self._cells.series(int(self._columns[column]))[_as_slice(self._rows)]

    def take_as_counts(self, column: int) -> None:
        """Infer the table's decimal mark, if still unknown, from a column that holds whole counts.

        For example, a count of 10,000 shows that the table's commas separate thousands.
        """
        marks = [mark for mark, kind in UNCLEAR.items() if self.seen[column] & kind]
        if len(marks) == 1 and not self._decimal and not _decimal_marks(self._seen_anywhere):
            self._decimal = "." if marks == [","] else ","

    def numbers(self, columns: Sequence[int], hint: str = "", may_lack: bool = False) -> Floats:
        """Read the given columns as a matrix of floats, and refuse any cell that is not a number.

        With `may_lack`, an empty or missing cell is NaN. `hint` is added to the error about a cell
        that holds a word.
        """
        return np.asarray(self.matrix(columns, hint, may_lack), dtype=float)

    def matrix(self, columns: Sequence[int], hint: str = "", may_lack: bool = False) -> Numbers:
        """Read the given columns as a matrix, as `numbers` does, but keep float32 data as it is."""
        wrong = TEXT if may_lack else EMPTY | MISSING | TEXT
        if faulty := [column for column in columns if self.seen[column] & wrong]:
            row, column = min((int((self.kinds(c) & wrong > 0).argmax()), c) for c in faulty)
            text = self.text(row, column)
            if self.kinds(column)[row] != TEXT:
                hint = ""
            if is_quantity(text):
                hint = f"; write a whole column in one unit, or in none{hint}"
            cause = f"{quoted(text[:40])} is not a number{hint}" if text else "the cell is empty"
            if not self.columns_of(row, NUMBER):
                cause += "; if the row holds only a remark, delete it"
            self.refuse(row, column, cause)
        picked = _as_slice(self._columns[list(columns)])
        values = self._cells.numbers[_as_slice(self._rows)][:, picked]
        grouping = [(at, m) for at, c in enumerate(columns) for m in self._grouping_marks(c)]
        values = values.astype(float, "C") if grouping else np.ascontiguousarray(values)
        for at, mark in grouping:
            thousands = self.kinds(columns[at]) == UNCLEAR[mark]
            values[thousands, at] = np.round(1000 * values[thousands, at])
        return values

    def _cut_top(self, stated: bool | None, wanted: Sequence[str]) -> list[str]:
        """Drop any title and header from the rows, and return the headings (none if no header)."""
        cells, rows = self._cells, self._rows
        header = find_header(cells, rows, stated, wanted)
        title = rows[rows < (header.first_data_row if header.row is None else header.row)]
        if len(title):
            above = f"Rows 1 to {title[-1] + 1} were" if title[-1] else "Row 1 was"
            self.notes.append(f"{above} read as a title.")
        self._rows = rows[rows >= header.first_data_row]
        if header.row is None:
            return []
        headings = [cells.text(header.row, column) for column in range(cells.kinds.shape[1])]
        return ["", *headings[:-1]] if header.is_shifted else headings

    def _cut_row_of_units(self) -> None:
        """Drop the first row, and record its units, if it only gives the numeric columns' units."""
        cells, below = self._cells, self._cells.kinds[self._rows[1:200]]
        if not len(below) or (cells.kinds[row := int(self._rows[0])] & NUMBER).any():
            return
        is_numeric = (below & NUMBER > 0).sum(axis=0) > (below == TEXT).sum(axis=0)
        units = {}
        for column in np.flatnonzero(cells.kinds[row] == TEXT).tolist():
            text = cells.text(row, column)
            unit = re.sub(r"^[(\[](.*)[)\]]$", r"\1", text).strip()
            if not is_numeric[column] and unit == text and loose(text) not in ("unit", "units"):
                return
            if len(unit) > _LONGEST_UNIT or is_almost_number(unit):
                return
            if is_numeric[column] and unit.strip("-–"):
                units[column] = unit
        filled = np.flatnonzero(cells.kinds[row] != EMPTY).tolist()
        if units or all(cells.text(row, column) in "-–" for column in filled):
            self._rows, self._units = self._rows[1:], units
            self.notes.append(f"Row {row + 1} was read as units.")

    def _read_quantities(self) -> None:
        """Convert to numbers each column whose cells share one unit. A 0 may lack the unit."""
        original = self._cells
        for column in np.flatnonzero(self.seen & TEXT).tolist():
            is_text, at = self.kinds(column) == TEXT, int(self._columns[column])
            first = int(is_text.argmax())
            if not is_quantity(self.text(first, column)) or is_headed(
                self.headings[column], "remarks"
            ):
                continue
            found = read_quantities(self.series(column).filter(is_text))
            if found is None or np.nan_to_num(self.raw_column(column)).any():
                continue
            if (unit := self._units.setdefault(at, found.unit)) != found.unit:
                self.refuse(first, column, f"the cells above are in {quoted(unit)}")
            if self._cells is original:
                numbers, kinds = original.numbers.astype(float), original.kinds.copy("K")
                self._cells = replace(original, numbers=numbers, kinds=kinds)
            self._cells = cells = replace(self._cells, text_columns=self._cells.text_columns - {at})
            rows = self._rows[is_text]
            cells.numbers[rows, at], cells.kinds[rows, at] = found.numbers, found.kinds
            self.seen[column] = np.bitwise_or.reduce(self.kinds(column))

    def _grouping_marks(self, column: int) -> list[str]:
        """Return the marks that separate thousands in a column's ambiguous cells, such as 1,250.

        Refuse a cell that stays ambiguous.
        """
        seen = int(self.seen[column])
        shown = _decimal_marks(seen)
        if len({*shown, *(self._decimal or "")}) > 1 and not self.may_have_our_decimal_points:
            self._refuse_mixed_marks(column)
        marks = []
        for mark in (mark for mark, kind in UNCLEAR.items() if seen & kind):
            is_decimal = self._is_decimal(mark, seen)
            if is_decimal is None:
                row = int((self.kinds(column) == UNCLEAR[mark]).argmax())
                raise UnclearRoles(
                    f"{self.row_place(row)}{self.column_place(column)}: the "
                    f"{'point' if mark == '.' else 'comma'} in {quoted(self.text(row, column))} is "
                    "ambiguous: it could mark thousands or decimals; set decimal to '.' or ','.",
                    [Question(self.label(column), ["decimal"])],
                )
            marks += [] if is_decimal else [mark]
        return marks

    def _is_decimal(self, mark: str, seen: int) -> bool | None:
        """Return whether `mark` in a cell such as 1.250 is a decimal mark, or None if unclear.

        A stated decimal mark decides first, then the other cells of the column, and then the rest
        of the table. `seen` has the flags for the notations that occur in the column.
        """
        other, separator = OTHER_MARK[mark], self._cells.separator
        if self._decimal:
            return mark == self._decimal
        ours = DECIMAL["."] if self.may_have_our_decimal_points else 0
        has_comma = seen & (DECIMAL[","] | UNCLEAR[","])
        shown = _decimal_marks(seen & ~ours if has_comma else seen)
        elsewhere = _decimal_marks(self._seen_anywhere & ~ours)
        if mark in shown:
            return True
        if seen & GROUPED[other] or (mark == separator and elsewhere == other):
            return False
        if shown or seen & UNCLEAR[other] or other in elsewhere:
            return None
        usual = _USUAL_MARK.get(separator) if self.is_file else "."
        # Among whole numbers, such as 950, it may well be thousands whatever other columns do.
        return True if mark == usual or (elsewhere and not seen & PLAIN) else None

    def _refuse_mixed_marks(self, column: int) -> NoReturn:
        """Raise an error about the first cell of a column that uses the wrong decimal mark.

        The right mark is the one that the user stated, or else the column's commonest.
        """
        kinds = self.kinds(column)
        uses = {mark: kinds & (DECIMAL[mark] | GROUPED[mark]) > 0 for mark in ".,"}
        everywhere = {mark: int((self._cells.kinds == DECIMAL[mark]).sum()) for mark in uses}
        usual = max(uses, key=lambda mark: (int(uses[mark].sum()), everywhere[mark]))
        mark = self._decimal or usual
        row = int(uses[OTHER_MARK[mark]].argmax())
        source = "decimal says" if self._decimal else "other cells do"
        cause = f"does not use the decimal mark {quoted(mark)} as {source}"
        self.refuse(row, column, f"{quoted(self.text(row, column))} {cause}")

    @cached_property
    def _seen_anywhere(self) -> int:
        return int(np.bitwise_or.reduce(self.seen[self.seen & TEXT == 0]))

    @cached_property
    def _by_heading(self) -> dict[str, list[int]]:
        return _positions(self.headings)

    @cached_property
    def _by_loose(self) -> dict[str, list[int]]:
        return _positions(list(map(loose, self.headings)))


def _decimal_marks(seen: int) -> str:
    return "".join(mark for mark in ".," if seen & (DECIMAL[mark] | GROUPED[mark]))


def _positions(texts: Sequence[str]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position, text in enumerate(texts):
        positions.setdefault(text, []).append(position)
    return positions


def _as_slice(ascending: Ints) -> Ints | slice:
    """Return consecutive indices as a slice, so that indexing copies nothing."""
    is_run = len(ascending) and (np.diff(ascending) == 1).all()
    return slice(int(ascending[0]), int(ascending[-1]) + 1) if is_run else ascending
