"""A rectangle of cells, as a file or a frame holds it, before anything is made of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from solvers.errors import ProblemTooLarge
from solvers.numerics.arrays import Floats, Numbers
from solvers.sizes import MAX_COLUMNS, MAX_NUMBERS
from solvers.tables.escaping import unescape_cell
from solvers.tables.notation import EMPTY, PLAIN, TEXT, Kinds, read_numbers, tidy

if TYPE_CHECKING:
    import polars as pl

_MAX_CELLS = 1.25 * MAX_NUMBERS  # room for names and margins


@dataclass(frozen=True)
class TextBlock:
    """The text of some rows, by the column's position. A column of mere numbers may be absent."""

    rows: range
    columns: "dict[int, pl.Series]"


@dataclass(frozen=True, eq=False)
class Cells:
    numbers: Floats  # NaN where a cell holds none
    kinds: Kinds
    text_blocks: Sequence[TextBlock]
    separator: str = ""  # of a CSV file
    written_widths: Sequence[int] = ()  # of a CSV file's first rows, with their empty cells
    headings: Sequence[str] | None = None  # of a frame or a list; a file's are among its cells
    text_columns: frozenset[int] = frozenset()  # which a frame or a list gave as text
    notes: Sequence[str] = ()
    rows_above: int = 0  # if it is a later piece of a table
    is_literal: bool = False  # a program has stated each cell's type, and which columns there are
    merged_columns: frozenset[int] = frozenset()  # in which one cell stood for several rows

    @classmethod
    def of_columns(
        cls, columns: Sequence[Numbers | Sequence[Any]], headings: Sequence[str] | None = None
    ) -> "Cells":
        """From values that have types already. Text is read as a CSV file's would be."""
        import polars as pl

        count = len(columns[0]) if columns else 0
        numbers = np.empty((count, len(columns)), order="F")
        kinds = np.empty_like(numbers, dtype=np.uint16)
        texts, text_columns = {}, set()
        for at, column in enumerate(columns):
            if isinstance(column, np.ndarray) and column.dtype.kind in "fiub":
                numbers[:, at], kinds[:, at] = np.nan, EMPTY
                if column.dtype.kind == "b":  # 1 and 0 as numbers, but True and False as names
                    texts[at] = pl.Series(["False", "True"]).gather(column.astype(np.uint8))
            elif set(map(type, column)) <= {str, type(None)}:
                texts[at] = pl.Series(column, dtype=pl.String)
                numbers[:, [at]], kinds[:, [at]] = read_numbers([texts[at]])
                text_columns |= {at} if headings is not None else set()
                continue
            else:
                texts[at] = pl.Series(list(map(_words, column)), dtype=pl.String)
                numbers[:, [at]], kinds[:, [at]] = read_numbers([texts[at]])
                column = np.array([float(cell) if _is_real(cell) else np.nan for cell in column])
                if headings is not None and np.isnan(column).all():
                    text_columns.add(at)
            is_number = np.isfinite(column)
            np.copyto(numbers[:, at], column, where=is_number)
            np.copyto(kinds[:, at], PLAIN, where=is_number)
            numbers[np.isinf(column), at], kinds[np.isinf(column), at] = np.inf, TEXT
        blocks = [TextBlock(range(count), texts)]
        return cls(numbers, kinds, blocks, headings=headings, text_columns=frozenset(text_columns))

    def text(self, row: int, column: int) -> str:
        block = next(block for block in self.text_blocks if row in block.rows)
        kept = block.columns.get(column)
        written = None if kept is None else kept[row - block.rows.start]
        return self._shown(written, self.numbers.item(row, column))

    def texts(self, column: int) -> list[str]:
        written: list[str | None] = []
        for block in self.text_blocks:
            kept = block.columns.get(column)
            written += [None] * len(block.rows) if kept is None else kept.to_list()
        return list(map(self._shown, written, self.numbers[:, column].tolist()))

    def series(self, column: int) -> "pl.Series":
        """Return the same as `texts`, and for a long column of text far sooner."""
        import polars as pl

        if (self.separator or column in self.text_columns) and len(self.text_blocks) == 1:
            written = self.text_blocks[0].columns.get(column)
            if written is not None and not written.str.contains("['\0]").any():
                return written.str.strip_chars().fill_null("")
        return pl.Series(self.texts(column), dtype=pl.String)

    def _shown(self, written: str | None, number: float) -> str:
        if written is None:
            return str(tidy(number)) if number == number else ""
        text = written.strip()
        if self.separator and ("'" in text or "\0" in text):
            # The CSV reader hides stray quotes from its parser as NULs.
            return unescape_cell(text.replace("\0", '"')).strip()
        return text


def check_cells(rows: int, columns: int, field: str) -> None:
    if columns > MAX_COLUMNS + 100 or rows * columns > _MAX_CELLS:
        raise ProblemTooLarge(
            f"{field}: a table may have at most {MAX_COLUMNS:,} columns and {MAX_NUMBERS:,} cells."
        )


def _is_real(cell: object) -> bool:
    return type(cell) is float or (isinstance(cell, Real | Decimal) and not isinstance(cell, bool))


def _words(cell: Any) -> str | None:
    """Return a cell's text, or None if a float says it all. A long id would lose digits as one."""
    if cell is None or type(cell) is float:
        return None
    if _is_real(cell) and not (isinstance(cell, Integral | Decimal) and abs(float(cell)) >= 2**53):
        return None
    if hasattr(cell, "total_seconds"):  # a duration, which would print as 1 day, 6:00:00
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    return str(cell)
