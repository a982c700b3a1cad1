"""Detects rows of totals or averages under a table, which would pass for extreme rows of data."""

import re
import warnings
from collections.abc import Callable

import numpy as np

from solvers.errors import InvalidProblem
from solvers.numerics.arrays import Floats
from solvers.quoting import quoted
from solvers.tables.notation import TEXT
from solvers.tables.table import Table

_LABEL = re.compile(
    r"(?i)\b((sub)?totals?|sums?|summe|gesamt|average|avg|mean|mittel(wert)?|moyenne|media|median"
    r"|sd|st\.? ?dev|std|standard deviation|min(imum)?|max(imum)?)\b"
)
_MOST_ROWS = 8
_LEAST_DATA = 3


def is_summary_label(text: str) -> bool:
    """Return whether text has a word such as "total", "mean" or "max", as a summary row does."""
    return bool(_LABEL.search(text))


def refuse_summary_rows(table: Table, least_data: int = _LEAST_DATA) -> None:
    """Refuse a table that ends in a row of totals, averages or other summary statistics.

    Such a row is among the last few, has a label such as "Total", and most of its numbers match
    that statistic of the rows above. The first `least_data` rows are never suspected.
    """
    for row in range(max(len(table) - _MOST_ROWS, least_data), len(table)):
        texts = (table.text(row, column) for column in table.columns_of(row, TEXT))
        label = next(filter(is_summary_label, texts), None)
        if label is not None and _sums_up(table, row):
            raise InvalidProblem(
                f"{table.row_place(row)}: {quoted(label[:40])} sums up the others; delete the row."
            )


def _sums_up(table: Table, row: int) -> bool:
    """Return whether most of a row's numbers equal the sum, mean or the like of the rows above."""
    numbers = table.raw_numbers()
    own = numbers[row][np.isfinite(numbers[row])]
    above = numbers[:row, np.isfinite(numbers[row])]
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # NumPy warns about columns with no numbers
        statistics: list[Callable[..., Floats]] = [
            np.nansum,
            np.nanmean,
            np.nanmedian,
            np.nanmin,
            np.nanmax,
        ]
        figures = [*(each(above, axis=0) for each in statistics), np.nanstd(above, 0, ddof=1)]
        return any(2 * np.isclose(own, figure, rtol=0.01).sum() > len(own) for figure in figures)
