"""Finds a file's header row and its first row of data. Any rows above them are a title."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Flags, Ints
from solvers.tables.cells import Cells
from solvers.tables.headings import is_headed, loose
from solvers.tables.notation import EMPTY, NUMBER, PLAIN, TEXT, is_almost_number

_SAMPLE_ROWS = 200
_TITLE_ROWS = 50


@dataclass(frozen=True)
class Header:
    """The position of a file's header row (None if it has none), and of its first row of data."""

    row: int | None
    first_data_row: int
    is_shifted: bool = False  # R's write.table gives the row names no heading


def find_header(cells: Cells, rows: Ints, stated: bool | None, wanted: Sequence[str]) -> Header:
    """Find which row of a file is the header, if any, and where the data start.

    `rows` has the indices of the rows that are not empty. `stated` says whether there is a header,
    if the user has said so. A row that holds any of the `wanted` headings is the header.
    """
    top = _TopRows(cells, rows[:_SAMPLE_ROWS])
    if wanted:
        keys = set(map(loose, wanted))
        found = [len(keys & set(map(loose, top.texts(at)))) for at in range(top.title_rows)]
        if max(found):
            return top.header(found.index(max(found)))

    first = top.first_full_row()
    above = first - 1
    if stated is False:
        return top.no_header(first)
    if top.has_headings(first):
        while top.is_title_over_header(first):
            first += 1
        return top.header(first)
    if above >= 0 and top.filled[above].sum() == top.width - 1:
        left = int(top.filled[first].argmax())
        is_counting = top.texts(above) == [str(number) for number in range(top.width - 1)]
        if not top.filled[above, left] and (stated or is_counting or top.has_headings(above)):
            return top.header(above)
        if top.width > 2 and top.has_headings(above) and top.has_row_names(first, left):
            return Header(int(rows[above]), int(rows[first]), is_shifted=True)
    if stated or top.has_numeric_headings(first):
        return top.header(first)
    return top.no_header(first)


class _TopRows:
    """The first non-empty rows of a file, with tests for which of them is the header.

    The methods take a row's index among these rows, and not its position in the file.
    """

    def __init__(self, cells: Cells, rows: Ints) -> None:
        self._cells, self._rows = cells, rows
        self._kinds = cells.kinds[rows]
        self.filled: Flags = self._kinds != EMPTY
        self._is_number: Flags = self._kinds & NUMBER > 0
        self.title_rows = min(len(rows), _TITLE_ROWS)
        counts, has_numbers = self.filled.sum(axis=1), self._is_number.any(axis=1)
        widths = Counter((counts[has_numbers] if has_numbers.any() else counts).tolist())
        self.width: int = max(widths, key=lambda width: (widths[width], width))

    def header(self, at: int) -> Header:
        return Header(int(self._rows[at]), int(self._rows[at]) + 1)

    def no_header(self, first: int) -> Header:
        """Return where the data start in a file with no header, whose first full row is `first`.

        Shorter rows above `first` are skipped as a title, unless they look like data with cells
        missing.
        """
        left = int(self.filled[first].argmax())
        is_named = not self._is_number[first:, left].any()
        widths = self._cells.written_widths
        for at, row in enumerate(self._rows[:first].tolist()):
            is_padded = row < len(widths) and widths[row] >= self.width
            adjoins = self._rows[first] - row == first - at
            if self._is_number[at].any() or (is_named and is_padded and adjoins):
                return Header(None, row)
        return Header(None, int(self._rows[first]))

    def texts(self, at: int, among: Flags | None = None) -> list[str]:
        columns = np.flatnonzero(self.filled[at] if among is None else among)
        return [self._cells.text(int(self._rows[at]), column) for column in columns.tolist()]

    def first_full_row(self) -> int:
        return int((self.filled.sum(axis=1) >= self.width).argmax())

    def has_headings(self, at: int) -> bool:
        """Return whether a row has words (not just a typo) where those below have numbers."""
        numeric = self._numeric_below(at) & self.filled[at]
        if not numeric.any():
            return not self._is_number[at].any()
        words = self.texts(at, numeric & (self._kinds[at] == TEXT))
        labels = sum(not is_almost_number(word) for word in words)
        count = int(numeric.sum())
        return 2 * labels > count or len(words) == count > 1

    def is_title_over_header(self, at: int) -> bool:
        """Return whether a row of words is a title, because the next row is a better header."""
        below = at + 1
        if below >= self.title_rows or not self._numeric_below(below).any():
            return False
        counts = self.filled[[at, below]].sum(axis=1)
        is_apart = self._rows[below] > self._rows[at] + 1 or counts[1] > counts[0]
        is_all_text = not (self.filled[below] & (self._kinds[below] != TEXT)).any()
        return bool(is_apart and is_all_text and counts[1] >= self.width) and self.has_headings(
            below
        )

    def has_row_names(self, first: int, column: int) -> bool:
        """Return whether a column has distinct words or whole numbers, from row `first` down."""
        names = [self._cells.text(row, column) for row in self._rows[first:].tolist()]
        is_whole_or_text = np.isin(self._kinds[first:, column], (PLAIN, TEXT)).all()
        return bool(is_whole_or_text) and len(set(names)) == len(names)

    def has_numeric_headings(self, at: int) -> bool:
        """Return whether a row of numbers is a header. Raise `InvalidProblem` if that is unclear.

        It is a header if it begins with a heading such as `name`, as in a table of spectra, or if
        it is pandas' default 0, 1, 2, … above rows of decimals.
        """
        texts = self.texts(at)
        if is_headed(texts[0], "names"):
            return True
        if texts != [str(number) for number in range(len(texts))] or len(texts) < 2:
            return False
        below = self._kinds[at + 1 :][:, self.filled[at]]
        if not below.size:
            return False
        all_decimals = not (below == PLAIN).any()
        if all_decimals and len(texts) > 2:
            return True
        if all_decimals or len(texts) > 2:
            raise InvalidProblem(
                f"row {self._rows[at] + 1}: {', '.join(texts[:3])} could be an arm or the column "
                "numbers that pandas writes; say whether it is a header (`header=true` or `false`)."
            )
        return False

    def _numeric_below(self, at: int) -> Flags:
        """Return a mask of the columns that hold mostly numbers below this row."""
        words = (self._kinds[at + 1 :] == TEXT).sum(axis=0)
        numbers = self._is_number[at + 1 :].sum(axis=0)
        return np.asarray((numbers >= words) & (numbers > 0))
