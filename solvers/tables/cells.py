"""The raw cells of a file or a data frame, before any header or column role is worked out."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import accumulate, pairwise
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from solvers.errors import ProblemTooLarge
from solvers.numerics.arrays import Numbers
from solvers.sizes import MAX_COLUMNS, MAX_NUMBERS
from solvers.tables.escaping import unescape_cell
from solvers.tables.notation import EMPTY, PLAIN, TEXT, Kinds, read_numbers, tidy

if TYPE_CHECKING:
    import polars as pl

    Values = Numbers | Sequence[Any] | pl.Series
    """A column, or a matrix of numbers. A series holds text."""

_MAX_CELLS = 1.25 * MAX_NUMBERS  # room for names and margins


@dataclass(frozen=True)
class TextBlock:
    """The cells' original text for a range of rows, by column position.

    A column that holds only numbers may be absent.
    """

    rows: range
    columns: "dict[int, pl.Series]"


@dataclass(frozen=True, eq=False)
class Cells:
    """A raw rectangle of cells from a file or a data frame: each cell's number, kind and text.

    A kind is one of the flags in `notation`, such as EMPTY or TEXT.
    """

    numbers: Numbers  # NaN where a cell holds none; single precision only if they came so
    kinds: Kinds
    text_blocks: Sequence[TextBlock]
    separator: str = ""  # of a CSV file
    written_widths: Sequence[int] = ()  # cells in each of a CSV file's first rows, empty or not
    headings: Sequence[str] | None = None  # of a frame or a list; a file's are among its cells
    text_columns: frozenset[int] = frozenset()  # which a frame or a list gave as text
    notes: Sequence[str] = ()
    rows_above: int = 0  # the rows in earlier batches of the same table
    is_literal: bool = False  # a program has stated each cell's type, and which columns there are
    merged_columns: frozenset[int] = frozenset()  # in which one cell stood for several rows

    @classmethod
    def of_columns(
        cls, columns: "Sequence[Values]", headings: Sequence[str] | None = None
    ) -> "Cells":
        """Make cells from columns of Python values, NumPy arrays or Polars text series.

        Text is parsed for numbers as a CSV file's would be. A matrix stands for as many columns as
        it has.
        """
        parts = list(map(_read_values, columns))
        edges = [0, *accumulate(part.numbers.shape[1] for part in parts)]
        shape = len(columns[0]) if columns else 0, edges[-1]
        has_matrix = edges[-1] > len(parts)
        numbers = np.empty(shape, _precision(parts), order="C" if has_matrix else "F")
        kinds = np.empty_like(numbers, dtype=np.uint16)
        texts, text_columns = {}, set()
        for part, (at, end) in zip(parts, pairwise(edges), strict=True):
            numbers[:, at:end], kinds[:, at:end] = part.numbers, part.kinds
            if part.texts is not None:
                texts[at] = part.texts
            if part.is_text and headings is not None:
                text_columns.add(at)
        blocks = [TextBlock(range(shape[0]), texts)]
        return cls(numbers, kinds, blocks, headings=headings, text_columns=frozenset(text_columns))

    @classmethod
    def joined(cls, pieces: "Iterable[Cells]", likely_rows: "Callable[[Cells], int]") -> "Cells":
        """Concatenate batches of rows into one set of cells, without holding any number twice.

        `likely_rows` estimates the total number of rows from the first batch, so that room is made
        at once.
        """
        text_blocks, text_columns, count = list[TextBlock](), frozenset[int](), 0
        for piece in pieces:
            rows, width = range(count, count + len(piece.kinds)), piece.kinds.shape[1]
            if not text_blocks:
                room = min(likely_rows(piece), int(_MAX_CELLS) // max(width, 1))
                numbers = np.empty((room, width), piece.numbers.dtype)
                kinds = np.empty((room, width), np.uint16)
            if piece.numbers.itemsize > numbers.itemsize:
                numbers, single = np.empty(numbers.shape), numbers
                numbers[:count] = single[:count]
            if rows.stop > len(numbers):
                numbers.resize((rows.stop, width), refcheck=False)
                kinds.resize((rows.stop, width), refcheck=False)
            numbers[count : rows.stop], kinds[count : rows.stop] = piece.numbers, piece.kinds
            text_blocks.append(TextBlock(rows, piece.text_blocks[0].columns))
            text_columns, count = text_columns | piece.text_columns, rows.stop
        numbers.resize((count, width), refcheck=False)
        kinds.resize((count, width), refcheck=False)
        return replace(
            piece,
            numbers=numbers,
            kinds=kinds,
            text_blocks=text_blocks,
            text_columns=text_columns,
            rows_above=0,
        )

    def text(self, row: int, column: int) -> str:
        """Return one cell's text, without surrounding spaces; "" if the cell is empty."""
        block = next(block for block in self.text_blocks if row in block.rows)
        kept = block.columns.get(column)
        written = None if kept is None else kept[row - block.rows.start]
        return self._shown(written, self.numbers.item(row, column))

    def texts(self, column: int) -> list[str]:
        """Return the text of every cell in a column, as a list."""
        written: list[str | None] = []
        for block in self.text_blocks:
            kept = block.columns.get(column)
            written += [None] * len(block.rows) if kept is None else kept.to_list()
        return list(map(self._shown, written, self.numbers[:, column].tolist()))

    def series(self, column: int) -> "pl.Series":
        """Return the text of every cell in a column as a Polars series."""
        import polars as pl

        if (self.separator or column in self.text_columns) and len(self.text_blocks) == 1:
            written = self.text_blocks[0].columns.get(column)
            if written is not None and not written.str.contains("['\0]").any():
                return written.str.strip_chars().fill_null("")
        if not any(column in block.columns for block in self.text_blocks):
            numbers = self.numbers[:, column]
            if ((np.abs(numbers) < 2**53) & (numbers == np.trunc(numbers))).all():  # such as ids
                return pl.Series(numbers.astype(np.int64)).cast(pl.String)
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
    """Refuse a table that has more columns or more cells than the limits allow."""
    if columns > MAX_COLUMNS + 100 or rows * columns > _MAX_CELLS:
        raise ProblemTooLarge(
            f"{field}: a table may have at most {MAX_COLUMNS:,} columns and {MAX_NUMBERS:,} cells."
        )


class _Part(NamedTuple):
    """The parsed cells of one input to `Cells.of_columns`: a column, or a matrix."""

    numbers: Numbers
    kinds: Kinds | int
    texts: "pl.Series | None" = None
    is_text: bool = False


def _read_values(values: "Values") -> _Part:
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiu":
        return _read_array(values if values.ndim > 1 else values[:, None])
    import polars as pl

    if isinstance(values, np.ndarray) and values.dtype.kind == "b":
        # They are 1 and 0 as numbers, but True and False as names.
        words = pl.Series(["False", "True"]).gather(values.astype(np.uint8))
        return _Part(values[:, None], PLAIN, words)
    if isinstance(values, pl.Series) or set(map(type, values)) <= {str, type(None)}:
        texts = pl.Series(values, dtype=pl.String)
        return _Part(*read_numbers([texts]), texts, is_text=True)
    texts = pl.Series(list(map(_words, values)), dtype=pl.String)
    numbers, kinds = read_numbers([texts])
    reals = _read_array(
        np.array([[float(cell) if _is_real(cell) else np.nan for cell in values]]).T
    )
    is_real = ~np.isnan(reals.numbers)
    numbers, kinds = (
        np.where(is_real, reals.numbers, numbers),
        np.where(is_real, reals.kinds, kinds),
    )
    return _Part(numbers, kinds, texts, is_text=not is_real.any())


def _read_array(matrix: Numbers) -> _Part:
    if np.isfinite(matrix).all():
        return _Part(matrix, PLAIN)
    is_infinite = np.isinf(matrix)
    kinds = np.select([is_infinite, np.isnan(matrix)], [TEXT, EMPTY], PLAIN).astype(np.uint16)
    return _Part(np.where(is_infinite, np.inf, matrix), kinds)


def _precision(parts: Sequence[_Part]) -> type[np.floating[Any]]:
    """Return the float type in which to store these columns: float32 or float64.

    It is float32 if some column already is float32 or float16, and the others convert exactly.
    """
    others = [part.numbers for part in parts if part.numbers.dtype.char not in "ef"]
    with np.errstate(over="ignore"):
        is_single = len(others) < len(parts) and all(
            np.array_equal(numbers.astype(np.float32), numbers, equal_nan=True)
            for numbers in others
        )
    return np.float32 if is_single else np.float64


def _is_real(cell: object) -> bool:
    return type(cell) is float or (isinstance(cell, Real | Decimal) and not isinstance(cell, bool))


def _words(cell: Any) -> str | None:
    """Return a Python value as a cell's text, or None if it is None or an ordinary number.

    An integer too large for a float to hold exactly, such as a long id, is returned as text.
    """
    if cell is None or type(cell) is float:
        return None
    if _is_real(cell) and not (isinstance(cell, Integral | Decimal) and abs(float(cell)) >= 2**53):
        return None
    if hasattr(cell, "total_seconds"):  # a duration, which would print as 1 day, 6:00:00
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    return str(cell)
