"""Parses the text of cells as numbers, in the notations of any country's spreadsheets."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Final

import numpy as np
from numpy.typing import NDArray

from solvers.numerics.arrays import Flags, Floats, Ints

if TYPE_CHECKING:
    import polars as pl

Kinds = NDArray[np.uint16]

# A cell's kind is one bit, so that a bitwise `or` gives all the kinds in a column.
EMPTY: Final = 1
MISSING: Final = 2  # NA and the like
TEXT: Final = 4
PLAIN: Final = 8  # a number with no decimal mark, or one that never was text
DECIMAL: Final = {".": 16, ",": 32}  # this mark is plainly the decimal one
GROUPED: Final = {".": 64, ",": 128}  # and the other one groups thousands
UNCLEAR: Final = {".": 256, ",": 512}  # such as 1.250; it is held as if the mark were decimal
NUMBER: Final = PLAIN + sum(sum(kind.values()) for kind in (DECIMAL, GROUPED, UNCLEAR))
OTHER_MARK: Final = {".": ",", ",": "."}

_GAPS = " \u00a0\u202f'’"
_SYNTAX = {
    mark: re.compile(
        rf"[-+−]?(?:(?:\d+|[1-9]\d{{0,2}}([{group}{_GAPS}])\d{{3}}(?:\1\d{{3}})*)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:[eE][-+−]?\d+)?",
        re.ASCII,
    )
    for mark, group in OTHER_MARK.items()
}
_TO_PYTHON = {
    mark: str.maketrans({mark: ".", "−": "-"} | dict.fromkeys(group + _GAPS))
    for mark, group in OTHER_MARK.items()
}
_UNCLEAR = r"^[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_MISSING_WORDS = (
    *("-", "–", "—", "?", ".", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none"),
    r"\n",  # PostgreSQL's \N
)
# Such as 1.2.3, 5% or $7: more likely a number gone wrong than a name.
_ALMOST_NUMBER = re.compile(r"[^\w#]{0,2}\d[\d.,]*\s?(?:[^\w\s]?\w{0,2}|min|[a-zµ]+/\w+)|[-+]?inf")


_MANY_CELLS, _SAMPLED_CELLS = 20_000, 1000


def read_number(text: str) -> tuple[float, int]:
    """Parse one cell's text as a number, with either decimal mark, and return its value and kind.

    The kind is a flag such as PLAIN or DECIMAL[","]. Text that is not a number gives NaN and TEXT.
    """
    readings = {mark: found for mark in ".," if (found := _SYNTAX[mark].fullmatch(text))}
    if not readings:
        return math.nan, TEXT
    mark = "," if "," in readings and "," in text else next(iter(readings))
    value = float(text.translate(_TO_PYTHON[mark]))
    if math.isinf(value):
        return math.nan, TEXT
    if len(readings) == 2:
        return value, UNCLEAR[mark] if mark in text else PLAIN
    return value, GROUPED[mark] if readings[mark][1] == OTHER_MARK[mark] else DECIMAL[mark]


def read_numbers(columns: "Sequence[pl.Series]", may_hold: str = "., ") -> tuple[Floats, Kinds]:
    """Parse columns of text as numbers, and return matrices of the cells' values and kinds.

    This is a fast form of `read_number`, for millions of cells. `may_hold` has the decimal marks
    that occur, and a space if many cells are padded; each costs a pass over the cells.
    """
    import polars as pl

    repeating = [len(cells) > _MANY_CELLS and _has_few_texts(cells) for cells in columns]
    if not any(repeating):
        return _read_each(columns, may_hold)
    numbers = np.empty((len(columns[0]), len(columns)), order="F")
    kinds = np.empty_like(numbers, dtype=np.uint16)
    for at, cells in enumerate(columns):
        codes: Ints | slice = slice(None)
        if repeating[at]:  # then each different text need be read only once
            cells = (filled := cells.fill_null("")).unique()
            codes = filled.cast(pl.Enum(cells)).to_physical().to_numpy()
        numbers[:, at], kinds[:, at] = (own[:, 0][codes] for own in _read_each([cells], may_hold))
    return numbers, kinds


def _has_few_texts(cells: "pl.Series") -> bool:
    sample = cells.gather_every(len(cells) // _SAMPLED_CELLS)
    return 10 * sample.n_unique() < len(sample)


def _read_each(columns: "Sequence[pl.Series]", may_hold: str) -> tuple[Floats, Kinds]:
    """Parse every cell with Polars, and only the unusual numbers one by one with `read_number`."""
    import polars as pl

    def flags(series: pl.Series) -> Flags:
        return series.fill_null(False).to_numpy()

    cells, shape = pl.concat(columns, rechunk=False), (len(columns), len(columns[0]))
    cells = cells.str.strip_chars() if " " in may_hold else cells
    pointed = cells.str.replace(",", ".", literal=True) if "," in may_hold else cells
    values = pointed.cast(pl.Float64, strict=False).to_numpy(writable=True)
    kinds = np.full(len(cells), PLAIN, dtype=np.uint16)
    marks = set(may_hold) & DECIMAL.keys()
    for mark in marks:
        # A fraction has the only mark that there is, or at least does not contradict it.
        has_mark = (values != np.trunc(values)) & (len(marks) == 1)
        unknown = np.flatnonzero(~has_mark)
        has_mark[unknown] = flags(_picked(cells, unknown).str.contains(mark, literal=True))
        has_mark = has_mark.reshape(shape)
        kinds += has_mark.ravel() * np.uint16(DECIMAL[mark] - PLAIN)
        # One cell such as 0.5 settles its whole column.
        is_settled = (has_mark & (np.abs(values) < 1).reshape(shape)).any(axis=1, keepdims=True)
        unsettled = np.flatnonzero(has_mark & ~is_settled)
        kinds[unsettled[flags(_picked(cells, unsettled).str.contains(_UNCLEAR))]] = UNCLEAR[mark]

    rest = np.flatnonzero(~np.isfinite(values))
    if len(rest):
        values[rest] = np.nan
        texts = _picked(cells, rest).fill_null("").str.strip_chars()
        is_missing = flags(texts.str.to_lowercase().is_in(_MISSING_WORDS))
        kinds[rest] = np.select([flags(texts == ""), is_missing], [EMPTY, MISSING], TEXT)
        unusual = flags(texts.str.contains(rf"^[-+−]?[.,]?[0-9][-+−0-9.,eE{_GAPS}]*$"))
        for at, text in zip(rest[unusual].tolist(), texts.filter(unusual), strict=True):
            values[at], kinds[at] = read_number(text)
    return values.reshape(shape).T, kinds.reshape(shape).T


def _picked(cells: "pl.Series", ascending: Ints) -> "pl.Series":
    if len(ascending) in (0, len(cells)):
        return cells.head(len(ascending))
    return cells.gather(ascending)


def is_almost_number(text: str) -> bool:
    """Return whether text looks like a mistyped or decorated number, such as 1.2.3, 5% or $7."""
    return bool(_ALMOST_NUMBER.fullmatch(text))


def written_plainly(number: float) -> str:
    """Format a number for CSV so that no spreadsheet can take its point for a thousands mark.

    1.125 is written 1.1250, since a spreadsheet with decimal commas opens 1.125 as 1125.
    """
    text = str(number)
    return f"{text}0" if text[-4:-3] == "." and re.match(_UNCLEAR, text) else text


def tidy(number: float) -> int | float:
    """Return a whole number as an int, to print as 150 and not 150.0; any other unchanged."""
    return int(number) if abs(number) <= 2**53 and number == int(number) else number
